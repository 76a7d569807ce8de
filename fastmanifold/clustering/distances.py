"""Squared Euclidean distances from dense or sparse points to dense centres."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from fastmanifold.graph.metric import squared_distances
from fastmanifold.kernels.cluster_sums import measure_own
from fastmanifold.linalg.centering import shift_full_columns
from fastmanifold.runtime.threads import launch, slices
from fastmanifold.runtime.types import Array, Matrix

_BLOCK_ENTRIES = 1 << 16


def for_squared_distances(X: Matrix, centers: Array, use: Callable[[slice, Array], object]) -> None:
    """Call `use(rows, their squared distances to all centres)` on fixed blocks that cover X."""
    n, size = X.shape[0], max(64, _BLOCK_ENTRIES // max(len(centers), 16))
    if sp.issparse(X):
        X, shift = shift_full_columns(X)
        centers = centers - shift
        products, center_squares = np.ascontiguousarray(-2 * centers.T), np.vecdot(centers, centers)

    def run(start: int, stop: int) -> None:
        for part in slices(start, stop, size):
            if sp.issparse(X):
                rows = X[part]
                squares = rows @ products + center_squares
                squares += rows.power(2).sum(axis=1)[:, None]
                use(part, np.maximum(squares, 0, out=squares))
            else:
                use(part, squared_distances(X[part], centers))

    launch(run, n, cost=max(len(centers), 16) * (1 + 0.05 * X.size / n), step=size)


def squares_to_own(X: Matrix, centers: Array, labels: Array) -> Array:
    """Each row's squared distance to the centre of its label."""
    out = np.empty(X.shape[0])
    if sp.issparse(X):

        def pick(part: slice, squares: Array) -> None:
            out[part] = squares[np.arange(len(squares)), labels[part]]

        for_squared_distances(X, centers, pick)
    else:
        launch(partial(measure_own, X, centers, labels, out), len(X), cost=3 + X.shape[1] / 4)
    return out
