"""Shortest paths from one source, by Dijkstra's method with rounds in place of a heap.

Each round scans every frontier vertex that lies within a short stride of the nearest. The few that
are scanned too early are scanned again, so the result is exact. A round's vertices are known in
advance, so their edges can be prefetched, and no branch depends on a distance.
"""

from typing import NamedTuple

import numpy as np

from fastmanifold.kernels.csr import Graph
from fastmanifold.kernels.simd import minimum, prefetch
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array

_LOOK_AHEAD = 8


class Search(NamedTuple):
    """Scratch with an entry for each vertex, and one spare in the lists."""

    distances: Array
    frontier: Array
    ready: Array
    order: Array  # the vertices that were reached, roughly nearest first
    is_queued: Array
    is_listed: Array


@kernel
def dijkstra(graph: Graph, strides: Array, search: Search, size: int, parents: Array | None) -> int:
    """Lower the distances along paths from search.frontier[:size]; return how many fell."""
    distances, frontier, ready, order, is_queued, is_listed = search
    indptr, indices, lengths = graph
    for i in range(size):
        is_queued[frontier[i]] = True
    reached = 0
    while size:
        horizon = np.inf
        for i in range(size):
            horizon = min(horizon, distances[frontier[i]] + strides[frontier[i]])
        due, waiting = 0, 0
        for i in range(size):
            v = frontier[i]
            prefetch(indptr, v)
            ready[np.uint32(due)], frontier[np.uint32(waiting)] = v, v
            is_due = distances[v] <= horizon
            due, waiting = due + is_due, waiting + (not is_due)
        size = waiting
        for i in range(due):
            ahead = indptr[ready[min(i + _LOOK_AHEAD, due - 1)]]
            prefetch(indices, ahead)
            prefetch(lengths, ahead)
            prefetch(lengths, ahead + 8)
            v = ready[i]
            order[reached] = v
            reached += not is_listed[v]
            is_queued[v], is_listed[v], here = False, True, distances[v]
            for edge in range(np.uint64(indptr[v]), np.uint64(indptr[v + 1])):
                u, via = np.uint32(indices[edge]), here + lengths[edge]
                falls = via < distances[u]
                distances[u] = minimum(via, distances[u])
                frontier[np.uint32(size)] = u
                size += falls > is_queued[u]
                is_queued[u] |= falls
                if parents is not None and falls:
                    parents[u] = v
    for i in range(reached):
        is_listed[order[i]] = False
    return reached
