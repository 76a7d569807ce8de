"""Ordering a graph by nested dissection, where its separators are small enough to be of use."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastmanifold.graph import csr
from fastmanifold.kernels.csr import Graph
from fastmanifold.kernels.dissection import Cut, Parts, dissect_nodes, trace_borders
from fastmanifold.kernels.fronts import Fronts
from fastmanifold.runtime.arrays import offsets
from fastmanifold.runtime.threads import launch
from fastmanifold.runtime.types import Array


class Dissection(NamedTuple):
    order: Array  # the original vertex at each position
    graph: Graph  # renumbered to that order
    fronts: Fronts

    @property
    def own_sizes(self) -> Array:
        return self.fronts.stop - self.fronts.first

    @property
    def front_sizes(self) -> Array:
        return self.own_sizes + np.diff(self.fronts.border_start)

    @property
    def levels(self) -> Array:
        """Each node's depth below the root."""
        return np.maximum(np.frexp(np.arange(len(self.fronts.first)))[1] - 1, 0)

    def children_first(self) -> Array:
        """The nodes in the order of their vertices: left subtree, right subtree, node."""
        heights = self.levels[-1] - self.levels[1:]
        nodes = np.arange(1, len(self.fronts.first))
        return nodes[np.lexsort((heights, (nodes + 1) << heights))]


def dissect(graph: Graph, coordinates: Array, leaf_size: int, largest: int) -> Dissection | None:
    """Dissect a symmetric graph; None as soon as a separator has more than `largest` vertices."""
    n = csr.vertex_count(graph)
    depth = (n // leaf_size).bit_length()
    start, first, stop = np.zeros((3, 2 << depth), np.int64)
    stop[1] = n
    parts = Parts(start, first, stop, np.arange(n, dtype=np.int32), np.ones(n, np.int32))
    cut = Cut(np.empty(n), *np.empty((3, n), np.int32))

    def split(base: int, begin: int, end: int) -> None:
        dissect_nodes(graph, coordinates, parts, cut, largest, base + begin, base + end)

    for level in range(depth):
        count = 1 << level
        launch(partial(split, count), count, cost=2.0 * len(graph.indices) / count + 100)
        if (stop - first)[count : 2 * count].max() > largest:
            return None

    ordered, node_of = csr.renumber(graph, parts.order), parts.node_of[parts.order]
    sizes = np.zeros(len(start), np.int64)
    trace_borders(ordered, node_of, np.full(len(start), -1), sizes, np.empty(0, np.int32))
    border_start = offsets(sizes)
    borders = np.empty(border_start[-1], np.int32)
    trace_borders(ordered, node_of, np.full(len(start), -1), border_start.copy(), borders)
    return Dissection(parts.order, ordered, Fronts(first, stop, border_start, borders))
