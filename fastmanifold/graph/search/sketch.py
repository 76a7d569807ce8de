"""Euclidean search with many features, through sketches as wide as the data's real dimension."""

from functools import partial

import numpy as np

from fastmanifold.graph.kdtree import build_tree, covering_nodes, label_nodes, sort_by_leaf
from fastmanifold.graph.metric import Metric
from fastmanifold.graph.search.index import PROGRESS_LABEL, Index
from fastmanifold.kernels.matches import Matches
from fastmanifold.kernels.sketch_search import GROUP, Group, Sketched, search_sketches
from fastmanifold.runtime.arrays import evenly_spaced, take_rows
from fastmanifold.runtime.memory import aligned_zeros
from fastmanifold.runtime.threads import launch, launch_with, slices
from fastmanifold.runtime.types import Array, Matrix
from fastmanifold.runtime.validation import read_only

_LEAF = 128
_GUIDE_WIDTH = 16
_WIDTHS = (16, 32, 64, 128)
_FEWEST_TO_PROJECT = 4000  # below this, all pairs cost less than finding principal axes
_AXES_SAMPLE, _PROBES = 1024, 64
_MEASURE_COST = 12  # a feature measured in full, in features of the matrix product
_FARTHEST = 1e9  # clipping a distant query only lowers its bounds, and keeps float32 finite


class SketchIndex(Index):
    """A sketch is a row's first principal components and the length of what they leave.

    Where the data has no such structure, it is the whole row, centred and rounded to float32.
    """

    def __init__(self, points: Array, metric: Metric, rows: Array) -> None:
        self.metric = metric
        sample = points[rows[evenly_spaced(len(rows), 15)]]
        self.center = np.sort(sample, axis=0)[len(sample) // 2]  # a median, as outliers move a mean
        self.scale = 1 / ((float(points.max()) - float(points.min())) or 1.0)
        self.axes: Array | None = None
        self.width: int | None = None
        if len(rows) >= _FEWEST_TO_PROJECT:
            sample = self._centered(points[rows[evenly_spaced(len(rows), _AXES_SAMPLE)]])
            self.axes, self.width = _choose_projection(sample)
        guides, sketches = self._summarize(points)
        self.tree, self.rows, self.guides = build_tree(guides, rows, _LEAF)
        self.points, self.sketches = take_rows(points, self.rows), take_rows(sketches, self.rows)
        self.squares = _squared_lengths(self.sketches)

    def _search(self, found: Matches, queries: Matrix | None, chosen: Array, labels: Array) -> None:
        data = Sketched(
            read_only(self.points), self.guides, self.sketches, self.squares, self.scale
        )
        asking, guides = data, None
        if queries is not None:
            guides, sketches = self._summarize(queries)
            squares = _squared_lengths(sketches)
            asking = Sketched(read_only(queries), guides, sketches, squares, self.scale)
        leaves, sequence = sort_by_leaf(self.tree, guides, len(found.counts), chosen)
        node_labels = label_nodes(self.tree, None if labels is self.rows else labels)
        homes = covering_nodes(self.tree).take(leaves)
        search = partial(
            search_sketches, self.tree, data, self.rows, labels, node_labels, asking, homes,
            sequence, found,
        )  # fmt: skip
        cost = 0.01 * self.sketches.size + 10 * self.points.shape[1]
        step = min(GROUP, 32 * (1 + len(sequence) // 256))
        launch_with(
            self._make_group, search, len(sequence), cost=cost, step=step, label=PROGRESS_LABEL
        )

    def _make_group(self) -> Group:
        return Group(
            guides=aligned_zeros((self.guides.shape[1], GROUP), np.float32),
            reach=aligned_zeros((GROUP,), np.float32),
            members=aligned_zeros((GROUP,), np.int64),
            sketches=aligned_zeros((GROUP, self.sketches.shape[1]), np.float32),
            thresholds=aligned_zeros((GROUP,), np.float32),
            products=aligned_zeros((_LEAF, GROUP), np.float32),
            stack=aligned_zeros((GROUP + 64,), np.int64),
        )

    def _centered(self, points: Array) -> Array:
        centered = np.subtract(points, self.center, dtype=float)
        centered *= self.scale
        return np.clip(centered, -_FARTHEST, _FARTHEST, out=centered)

    def _summarize(self, points: Array) -> tuple[Array, Array]:
        n, n_features = points.shape
        guides = np.empty((n, min(_GUIDE_WIDTH, n_features)), np.float32)
        sketches = np.empty((n, self.width or n_features), np.float32)
        block = 1 + (1 << 16) // n_features

        def summarize(start: int, stop: int) -> None:
            for part in slices(start, stop, block):
                centered = self._centered(points[part])
                projected = centered if self.axes is None else centered @ self.axes
                guides[part] = projected[:, :_GUIDE_WIDTH]
                sketches[part] = _sketch(centered, projected, self.width)

        launch(summarize, n, cost=4.0 * n_features)
        return guides, sketches


def _squared_lengths(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows).astype(float)


def _sketch(centered: Array, projected: Array, width: int | None) -> Array:
    if width is None:
        return centered
    leading = projected[:, : width - 1]
    remainder = _squared_lengths(centered) - _squared_lengths(leading)
    return np.column_stack([leading, np.sqrt(np.maximum(remainder, 0))])


def _choose_projection(sample: Array) -> tuple[Array, int | None]:
    """Rough principal axes of a sample, and the sketch width that would search it fastest."""
    n_features = sample.shape[1]
    probes, others = (
        sample[:: len(sample) // _PROBES],
        np.delete(sample, np.s_[:: len(sample) // _PROBES], 0),
    )
    axes = _rough_axes(others, min(_WIDTHS[-1], n_features))

    def squared_distances(width: int | None) -> Array:
        a, b = (_sketch(rows, rows @ axes if width else rows, width) for rows in (probes, others))
        return _squared_lengths(a)[:, None] + _squared_lengths(b) - 2 * a @ b.T

    limits = np.partition(squared_distances(None), 1, axis=1)[:, 1:2]
    costs: dict[int | None, float] = {None: n_features}
    for width in (width for width in _WIDTHS if width < n_features):
        needless = np.mean(squared_distances(width) < limits) - 1 / len(others)
        costs[width] = width + _MEASURE_COST * n_features * needless
    best = min(costs, key=costs.__getitem__)
    return np.ascontiguousarray(axes[:, : best or _GUIDE_WIDTH]), best


def _rough_axes(sample: Array, count: int) -> Array:
    """Orthonormal axes by falling variance, from one step of subspace iteration.

    Any orthonormal axes give valid bounds, so better ones would only cost time.
    """
    lengths = np.sqrt(_squared_lengths(sample))
    sample = sample / np.maximum(lengths, np.median(lengths) or 1.0)[:, None]  # tames outliers
    basis = np.linalg.qr(sample.T @ (sample @ sample[evenly_spaced(len(sample), count)].T))[0]
    projected = sample @ basis
    return basis @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
