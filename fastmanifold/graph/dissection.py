"""Ordering a graph by nested dissection, where its separators are small enough to be of use."""

from functools import partial

import numpy as np

from fastmanifold.graph import csr
from fastmanifold.kernels.csr import Graph
from fastmanifold.kernels.dissection import Cut, Parts, dissect_nodes, trace_borders
from fastmanifold.kernels.fronts import Fronts, place_borders
from fastmanifold.linalg.dissection import Dissection
from fastmanifold.runtime.arrays import offsets
from fastmanifold.runtime.threads import launch
from fastmanifold.runtime.types import Array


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
    fronts = Fronts(first, stop, border_start, borders, np.empty_like(borders))
    place_borders(fronts, np.empty(n, np.int32))
    return Dissection(parts.order, ordered, fronts)
