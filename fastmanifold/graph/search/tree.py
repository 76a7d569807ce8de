"""Search by k-d tree: for few features, and for every norm but the Euclidean."""

from functools import partial

import numpy as np

from fastmanifold.graph.kdtree import build_tree, covering_nodes, label_nodes, sort_by_leaf
from fastmanifold.graph.metric import Metric
from fastmanifold.graph.search.index import PROGRESS_LABEL, Index
from fastmanifold.kernels.matches import Matches
from fastmanifold.kernels.pairwise import LANES, ROWS
from fastmanifold.kernels.tree_search import Lanes, search_tree
from fastmanifold.runtime.memory import aligned_zeros
from fastmanifold.runtime.threads import launch_with
from fastmanifold.runtime.types import Array, Matrix
from fastmanifold.runtime.validation import read_only

_DEEPEST_STACK = LANES + 64


class TreeIndex(Index):
    _draft_room = 0  # searching again costs less than copying

    def __init__(self, points: Array, metric: Metric, rows: Array) -> None:
        self.metric = metric
        self.tree, self.rows, self.points = build_tree(points, rows, LANES)

    def _search(self, found: Matches, queries: Matrix | None, chosen: Array, labels: Array) -> None:
        assert self.metric.norm is not None
        n, width = self.points.shape
        leaves, sequence = sort_by_leaf(self.tree, queries, len(found.counts), chosen)
        # The deepest level whose nodes can each fill a list.
        level = max(0, (n // max(LANES, found.k + 1)).bit_length() - 1)
        search = partial(
            search_tree,
            self.tree,
            read_only(self.points),
            self.rows,
            labels,
            label_nodes(self.tree, None if labels is self.rows else labels),
            self.metric.norm,
            read_only(self.points if queries is None else queries),
            covering_nodes(self.tree, level).take(leaves),
            sequence,
            found,
        )
        visited = min(n, (found.k + LANES) * 2.0 ** min(width, 30))
        cost = 100 + 0.1 * visited * width + 0.3 * found.k**2
        scratch = partial(_make_lanes, width, max(found.k, 1))
        launch_with(scratch, search, len(sequence), cost=cost, step=LANES, label=PROGRESS_LABEL)


def _make_lanes(width: int, slots: int) -> Lanes:
    return Lanes(
        tile=aligned_zeros((width, LANES)),
        totals=aligned_zeros((ROWS, LANES)),
        distances=aligned_zeros((slots, LANES)),
        rows=aligned_zeros((slots, LANES), np.int32),
        labels=aligned_zeros((LANES,), np.int32),
        homes=aligned_zeros((LANES,), np.int32),
        stack=aligned_zeros((_DEEPEST_STACK,), np.int64),
    )
