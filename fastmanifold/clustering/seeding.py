"""First centres."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from fastmanifold.kernels.seeding import BLOCK, Seeding, choose_and_draw, set_trial, try_trials
from fastmanifold.kernels.sparse_product import LANES
from fastmanifold.linalg.centering import shift_full_columns
from fastmanifold.linalg.sparse import as_kernel_rows
from fastmanifold.runtime.arrays import dense
from fastmanifold.runtime.memory import aligned_zeros
from fastmanifold.runtime.threads import iterations, launch
from fastmanifold.runtime.types import Array, Matrix


def random_rows(X: Matrix, weights: Array, k: int, rng: np.random.Generator) -> Array:
    repeat = bool(k > np.count_nonzero(weights))
    return _rows(X, rng.choice(len(weights), k, repeat, weights / weights.sum()))


def kmeans_plus_plus(X: Matrix, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """Arthur and Vassilvitskii's greedy rule: of a few rows drawn by squared distance, the best."""
    (n, width), n_trials = X.shape, min(2 + int(np.log(k)), LANES)
    points = as_kernel_rows(shift_full_columns(X)[0] if sp.issparse(X) else X)
    blocks = -(-n // BLOCK)
    seeding = Seeding(
        weights,
        closest=np.full(n, np.inf),
        gains=aligned_zeros((blocks * BLOCK,), np.uint8),
        costs=aligned_zeros((blocks, LANES)),
        trials=np.zeros(n_trials, np.int64),
        tile=aligned_zeros((width + 1, LANES)),
        winner=np.zeros(2, np.int64),
    )
    running = np.cumsum(weights)
    first = running.searchsorted(rng.random() * running[-1], "right")
    for lane in range(n_trials):
        set_trial(points, seeding, lane, first)

    draws, chosen, sums = np.sort(rng.random((k, n_trials))), np.empty(k, np.int64), np.empty(LANES)
    for step in iterations(k, "Seeding"):
        launch(partial(try_trials, points, seeding), blocks, cost=BLOCK * (1 + X.size / n / 2))
        chosen[step - 1] = choose_and_draw(points, seeding, sums, draws[step - 1])
    return _rows(X, chosen)


def _rows(X: Matrix, rows: Array) -> Array:
    return dense(X[rows]).astype(float)
