"""Squared Euclidean distances from dense or sparse points to dense centres."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from fastmanifold.graph.metric import squared_distances
from fastmanifold.kernels.cluster_sums import measure_own
from fastmanifold.kernels.norms import Euclidean
from fastmanifold.kernels.sparse_product import sparse_squares
from fastmanifold.kernels.sparse_search import totals_from_zero
from fastmanifold.linalg.centering import shift_full_columns
from fastmanifold.linalg.sparse import as_kernel_rows, in_lanes
from fastmanifold.runtime.threads import launch, slices
from fastmanifold.runtime.types import Array, Matrix

Use = Callable[[slice, Array], object]

_BLOCK_ENTRIES = 1 << 16


def for_squared_distances(X: Matrix, centers: Array, use: Use) -> None:
    """Call `use(rows, their squared distances to all centres)` on blocks that cover X."""
    if sp.issparse(X):
        SparseDistances(X).for_blocks(centers, use)
        return

    def run(start: int, stop: int) -> None:
        for part in slices(start, stop, _block_rows(centers)):
            use(part, squared_distances(X[part], centers))

    launch(run, len(X), cost=max(len(centers), 16) * (1 + 0.05 * X.shape[1]), step=16)


class SparseDistances:
    """By products, with what does not depend on the centres worked out once."""

    def __init__(self, X: Matrix) -> None:
        shifted, self._shift = shift_full_columns(X)
        self._rows, self._squares = as_kernel_rows(shifted), np.empty(X.shape[0])
        totals_from_zero(self._rows, Euclidean(), self._squares)

    def for_blocks(self, centers: Array, use: Use) -> None:
        rows, n = self._rows, len(self._squares)
        centers = centers - self._shift if self._shift.any() else centers
        lanes = in_lanes(centers)
        center_squares = np.zeros(lanes.shape[1])
        center_squares[: len(centers)] = np.vecdot(centers, centers)

        def run(start: int, stop: int) -> None:
            for part in slices(start, stop, _block_rows(centers)):
                squares = np.empty((part.stop - part.start, lanes.shape[1]))
                sparse_squares(rows, self._squares, lanes, center_squares, part.start, squares)
                use(part, squares[:, : len(centers)])

        launch(run, n, cost=30 + lanes.shape[1] * (2 + 0.15 * len(rows.data) / n))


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


def _block_rows(centers: Array) -> int:
    return max(64, _BLOCK_ENTRIES // max(len(centers), 16))
