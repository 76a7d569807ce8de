"""Each cluster's sum of points, kept up to date from the few points that change cluster."""

from typing import NamedTuple

from fastmanifold.kernels.norms import Euclidean, Rows, SparseRows, row_total
from fastmanifold.kernels.simd import bits, first_bit, load
from fastmanifold.kernels.tile_assign import LANES
from fastmanifold.runtime.compile import by_type, kernel
from fastmanifold.runtime.types import Array


class Sums(NamedTuple):
    """A row for each cluster. `errors` is what `values` lost."""

    values: Array  # the weighted sum of the points; then of the weights; then their count
    errors: Array


@kernel(inline=True)
def _add(values: Array, errors: Array, j: int, term: float) -> None:
    """Knuth's exact sum: a huge point that comes and goes leaves no trace."""
    total = values[j] + term
    absorbed = total - values[j]
    errors[j] += (values[j] - (total - absorbed)) + (term - absorbed)
    values[j] = total


def _add_sparse_row(points: Rows, row: int, weight: float, values: Array, errors: Array) -> None:
    for entry in range(points.indptr[row], points.indptr[row + 1]):
        _add(values, errors, points.indices[entry], weight * points.data[entry])


@by_type({SparseRows: _add_sparse_row})
def _add_row(points: Rows, row: int, weight: float, values: Array, errors: Array) -> None:
    point = points[row]
    for j in range(len(point)):
        _add(values, errors, j, weight * point[j])


@kernel
def list_moves(labels: Array, previous: Array, rows: Array, old: Array) -> int:
    """List the points whose label changed, bring `previous` up to date, and return their count.

    The labels fill whole vectors. `rows` and `old` have one entry more than there are points.
    """
    count = 0
    for base in range(0, len(labels), LANES):
        changed = bits(load(labels, base, LANES) != load(previous, base, LANES))
        while changed:
            i, changed = base + first_bit(changed), changed & (changed - 1)
            rows[count], old[count], previous[i] = i, previous[i], labels[i]
            count += i < len(rows) - 1
    return count


@kernel
def move_points(
    points: Rows,
    weights: Array,
    rows: Array,
    old: Array,
    new: Array,
    sums: Sums,
    first: int,
    stop: int,
) -> None:
    """Move each of `rows` from its old cluster to its new, in the sums of the clusters first:stop.

    Each cluster is one thread's, so its sum does not depend on how many there are.
    """
    for i in range(len(rows)):
        for sign in range(-1, 2, 2):
            cluster = new[i] if sign > 0 else old[i]
            if first <= cluster < stop and weights[rows[i]] > 0:
                weight = sign * weights[rows[i]]
                values, errors = sums.values[cluster], sums.errors[cluster]
                _add_row(points, rows[i], weight, values, errors)
                _add(values, errors, len(values) - 2, weight)
                values[-1] += sign


@kernel
def find_means(sums: Sums, centers: Array, out: Array, start: int, stop: int) -> None:
    """An empty cluster keeps its centre."""
    for cluster in range(start, stop):
        values, errors, mean = sums.values[cluster], sums.errors[cluster], out[cluster]
        center, weight, is_filled = centers[cluster], values[-2] + errors[-2], values[-1] > 0
        for j in range(len(mean)):
            mean[j] = (values[j] + errors[j]) / weight if is_filled else center[j]


@kernel
def measure_own(
    points: Array, centers: Array, labels: Array, out: Array, start: int, stop: int
) -> None:
    """Each point's squared distance to its centre."""
    for i in range(start, stop):
        out[i] = row_total(points, i, centers, labels[i], Euclidean(2.0))
