"""Finding rows that are equal up to rounding, from their order along one direction."""

from fastmanifold.kernels.norms import Euclidean, Rows, row_distance
from fastmanifold.kernels.simd import lane_sum, load, splat
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array

_WIDTH = 16


@kernel
def project_rows(points: Array, direction: Array, keys: Array, start: int, stop: int) -> None:
    """points @ direction, with the same rounding for every row, which BLAS does not promise."""
    width = len(direction)
    in_vectors = width - width % _WIDTH
    for row in range(start, stop):
        sums = splat(0.0, _WIDTH)
        for feature in range(0, in_vectors, _WIDTH):
            sums += load(direction, feature, _WIDTH) * load(points, (row, feature), _WIDTH)
        key = lane_sum(sums)
        for feature in range(in_vectors, width):
            key += points[row, feature] * direction[feature]
        keys[row] = key


@kernel
def follow_leaders(
    points: Rows,
    order: Array,
    keys: Array,
    window: float,
    tolerance: float,
    leaders: Array,
    seen: Array,
) -> None:
    """Point each row of `order` at an earlier one within `tolerance`, or else at itself.

    `keys` ascend with `order`. Rows that close have keys within `window` of each other.
    """
    count = 0
    for i in range(len(order)):
        row, back = order[i], count - 1
        leaders[row] = row
        while back >= 0 and keys[i] - keys[seen[back]] <= window:
            if row_distance(points, row, points, order[seen[back]], Euclidean(2.0)) <= tolerance:
                leaders[row] = order[seen[back]]
                break
            back -= 1
        if leaders[row] == row:
            seen[count], count = i, count + 1
