"""How near given points are to each query, as ranks among all points, in memory linear in those."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from fastmanifold.graph.metric import Metric
from fastmanifold.kernels.norms import Euclidean
from fastmanifold.kernels.ranks import LANES, count_nearer
from fastmanifold.linalg.centering import rough_center
from fastmanifold.runtime.threads import launch_with, slices
from fastmanifold.runtime.types import Array, Matrix
from fastmanifold.runtime.validation import read_only

_BLOCK_ENTRIES = 1 << 22


def neighbor_ranks(points: Matrix, metric: Metric, queries: Array, lists: Array) -> Array:
    """The rank of row lists[i, j] by distance from row queries[i]: 1 is nearest, ties go by row."""
    n, width = points.shape
    ranks, exact_points = np.empty(lists.shape, np.int64), None
    if isinstance(metric.norm, Euclidean) and not sp.issparse(points):
        size, dtype = int(np.clip(_BLOCK_ENTRIES // n, 8, 32 + width)), np.float32
        measure, exact_points = partial(_bracket, *_rounded(points)), read_only(points)
    else:
        size, dtype, measure = LANES, np.float64, partial(_measure, points, metric)  # type: ignore[assignment]

    def count(buffer: Array, start: int, stop: int) -> None:
        for part in slices(start, stop, size):
            block = buffer[: part.stop - part.start]
            low, high = measure(queries[part], lists[part], block[:, :n])
            block[np.arange(len(block)), queries[part]] = np.nan
            count_nearer(block, low, high, queries[part], lists[part], exact_points, ranks[part])

    launch_with(
        lambda: np.full((size, n + -n % LANES), np.nan, dtype), count, len(queries),
        cost=n * (0.5 + width / 100), step=size, label="Ranking neighbours",
    )  # fmt: skip
    return ranks + 1


def _measure(
    points: Matrix, metric: Metric, queries: Array, lists: Array, out: Array
) -> tuple[Array, Array]:
    out[:] = (
        points[queries] if metric.is_precomputed else metric.pairwise(points, points[queries]).T
    )
    limits = np.take_along_axis(out, lists, axis=1)
    return limits, limits


def _rounded(points: Array) -> tuple[Array, Array]:
    """Float32 rows, centred, scaled and followed by their squared lengths; those lengths."""
    center, scale = (
        rough_center(points, float),
        1 / (float(points.max()) - float(points.min()) or 1),
    )
    rounded = np.empty((len(points), points.shape[1] + 1), np.float32)
    for part in np.array_split(np.arange(len(points)), 1 + points.size // _BLOCK_ENTRIES):
        rounded[part, :-1] = (points[part] - center) * scale
    rounded[:, -1] = np.vecdot(rounded[:, :-1], rounded[:, :-1])
    return rounded, rounded[:, -1].astype(float)


def _bracket(
    rounded: Array, squares: Array, queries: Array, lists: Array, out: Array
) -> tuple[Array, Array]:
    """Squared distances less the query's own square, and limits that allow for their rounding."""
    left = -2 * rounded[queries]
    left[:, -1] = 1
    np.matmul(left, rounded.T, out=out)
    values, own = np.take_along_axis(out, lists, axis=1).astype(float), squares[queries, None]
    # A point that is about as near has a square of at most twice the query's plus twice this.
    margin = (rounded.shape[1] + 16) * 2.0**-22 * (
        3 * own + 2 * np.maximum(values + own, 0)
    ) + 1e-30
    return values - margin, values + margin
