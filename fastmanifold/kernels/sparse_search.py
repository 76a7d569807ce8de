"""Neighbour search among sparse rows, through an index of their columns."""

import numpy as np

from fastmanifold.kernels.matches import Matches, offer
from fastmanifold.kernels.norms import Norm, SparseRows, accumulate, row_distance, to_total
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array

_MARGIN = 1e-10


@kernel
def search_sparse(
    points: SparseRows,
    columns: SparseRows,
    alone: Array,
    rows: Array,
    labels: Array,
    norm: Norm,
    queries: SparseRows,
    sequence: Array,
    found: Matches,
    overlap: Array,
    start: int,
    stop: int,
) -> None:
    """Search for the queries sequence[start:stop]. `alone` holds each point's total from zero.

    A pair's total is the sum of the two from zero, corrected in the columns they share.
    That cancels digits, so it only picks the pairs to measure.
    """
    for i in range(start, stop):
        query, own = sequence[i], 0.0
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            column, value = queries.indices[entry], np.float64(queries.data[entry])
            term = accumulate(norm, 0.0, value)
            own += term
            for shared in range(columns.indptr[column], columns.indptr[column + 1]):
                other = np.float64(columns.data[shared])
                change = accumulate(norm, 0.0, value - other) - accumulate(norm, term, other)
                overlap[np.uint32(columns.indices[shared])] += change
        reach = to_total(norm, found.limits[query])
        for point in range(len(alone)):
            bound = (own + alone[point]) * (1 - _MARGIN) + overlap[point]
            overlap[point] = 0.0
            if bound <= reach and labels[point] != found.labels[query]:
                offer(found, query, rows[point], row_distance(queries, query, points, point, norm))
                reach = to_total(norm, found.limits[query])
