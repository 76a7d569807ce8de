"""The ranks of a few points by distance from a query, without sorting."""

from fastmanifold.kernels.norms import Euclidean, row_total
from fastmanifold.kernels.simd import bits, count_bits, first_bit, load
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array

LANES = 16


@kernel
def count_nearer(
    block: Array,
    low: Array,
    high: Array,
    queries: Array,
    lists: Array,
    points: Array | None,
    out: Array,
) -> None:
    """out[i, j] counts the points before lists[i, j], by distance from queries[i] and then by row.

    Row i of `block` measures all points, and is NaN past the last and at the query. An entry below
    low[i, j] is surely nearer, one above high[i, j] surely not. Those between are ties or, if the
    block is only approximate, are measured in `points`.
    """
    for i in range(len(queries)):
        for j in range(lists.shape[1]):
            count, listed, exact = 0, lists[i, j], 0.0
            if points is not None:
                exact = row_total(points, queries[i], points, listed, Euclidean(2.0))
            for base in range(0, block.shape[1], LANES):
                values = load(block, (i, base), LANES)
                nearer = bits(values < low[i, j])
                count += count_bits(nearer)
                unsure = bits(values <= high[i, j]) ^ nearer
                while unsure:
                    other, unsure, total = base + first_bit(unsure), unsure & (unsure - 1), exact
                    if points is not None:
                        total = row_total(points, queries[i], points, other, Euclidean(2.0))
                    count += total < exact or (total == exact and other < listed)
            out[i, j] = count
