"""The ranks of a few points by distance from a query, without sorting."""

from typing import NamedTuple

from fastmanifold.kernels.norms import Euclidean, row_total
from fastmanifold.kernels.simd import bits, count_bits, first_bit, load
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array

LANES = 32


class Measured(NamedTuple):
    """For each point, its exact total from the query that last needed it."""

    totals: Array
    queries: Array


@kernel(inline=True)
def _exact_total(points: Array | None, query: int, point: int, measured: Measured) -> float:
    if points is None:
        return 0.0
    if measured.queries[point] != query:
        measured.totals[point] = row_total(points, query, points, point, Euclidean(2.0))
        measured.queries[point] = query
    return measured.totals[point]


@kernel
def count_nearer(
    block: Array,
    low: Array,
    high: Array,
    queries: Array,
    lists: Array,
    points: Array | None,
    measured: Measured,
    out: Array,
) -> None:
    """out[i, j] counts the points before lists[i, j], by distance from queries[i] and then by row.

    Row i of `block` measures all points, and is NaN past the last and at the query. An entry below
    low[i, j] is surely nearer, one above high[i, j] surely not. Those between are ties or, if the
    block is only approximate, are measured in `points`.
    """
    for i in range(len(queries)):
        for j in range(lists.shape[1]):
            count, listed = 0, lists[i, j]
            for base in range(0, block.shape[1], LANES):
                values = load(block, (i, base), LANES)
                nearer = bits(values < low[i, j])
                count += count_bits(nearer)
                unsure = bits(values <= high[i, j]) ^ nearer
                while unsure:
                    other, unsure = base + first_bit(unsure), unsure & (unsure - 1)
                    if other != listed:
                        total = _exact_total(points, queries[i], other, measured)
                        own = _exact_total(points, queries[i], listed, measured)
                        count += (total < own) | ((total == own) & (other < listed))
            out[i, j] = count
