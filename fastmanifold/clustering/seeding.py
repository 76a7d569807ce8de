"""First centres."""

import numpy as np

from fastmanifold.clustering.distances import for_squared_distances
from fastmanifold.runtime.arrays import dense
from fastmanifold.runtime.types import Array, Matrix


def random_rows(X: Matrix, weights: Array, k: int, rng: np.random.Generator) -> Array:
    repeat = bool(k > np.count_nonzero(weights))
    return _rows(X, rng.choice(len(weights), k, repeat, weights / weights.sum()))


def kmeans_plus_plus(X: Matrix, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """Arthur and Vassilvitskii's greedy rule: of a few rows drawn by squared distance, the best."""
    most_trials = 2 + int(np.log(k))
    closest, chosen = np.full(len(weights), np.inf), list[int]()
    outcomes, gains = np.empty((most_trials, len(weights))), dict[int, Array]()

    def try_out(part: slice, squares: Array) -> None:
        outcome = np.minimum(squares.T, closest[part], out=outcomes[: squares.shape[1], part])
        gains[part.start] = outcome @ weights[part]

    trials = _draw(weights, rng.random(1))
    while True:
        for_squared_distances(X, _rows(X, trials), try_out)
        starts = sorted(gains)
        costs = np.array([gains[start] for start in starts])  # by block and trial
        best = costs.sum(axis=0).argmin()
        chosen.append(trials[best])
        if len(chosen) == k:
            return _rows(X, np.array(chosen))
        closest[:] = outcomes[best]
        # A block first, then a row in it, which spares a running sum over all rows.
        blocks = [
            slice(starts[b], [*starts, None][b + 1])
            for b in _draw(costs[:, best], rng.random(most_trials))
        ]
        trials = np.array(
            [b.start + _draw(closest[b] * weights[b], rng.random(1))[0] for b in blocks]
        )


def _draw(masses: Array, uniform: Array) -> Array:
    """Indices in proportion to their mass; the last, if there is none."""
    running = np.cumsum(masses)
    return np.minimum(running.searchsorted(uniform * running[-1], "right"), len(masses) - 1)


def _rows(X: Matrix, rows: Array) -> Array:
    return dense(X[rows]).astype(float)
