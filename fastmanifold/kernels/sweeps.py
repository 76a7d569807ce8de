"""Shortest paths from 32 sources at once: each vertex has a row of distances, one to a SIMD lane.

A source is a row of `seeds`: the vertices that it starts from, and its distances to them.
"""

import numpy as np

from fastmanifold.kernels.csr import Graph
from fastmanifold.kernels.simd import Vector, bits, load, minimum, splat, store
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array

SOURCES = 32


@kernel(inline=True)
def _plant(seeds: Graph, first: int, distances: Array, is_reached: Array) -> None:
    """Start a lane at each source from `first`; past the last source, that one repeats."""
    for lane in range(SOURCES):
        source = min(first + lane, len(seeds.indptr) - 2)
        for seed in range(seeds.indptr[source], seeds.indptr[source + 1]):
            v = seeds.indices[seed]
            if not is_reached[v]:
                is_reached[v] = True
                store(distances, v, splat(np.inf, SOURCES))
            distances[v, lane] = min(distances[v, lane], seeds.lengths[seed])


@kernel(inline=True)
def _through_neighbors(graph: Graph, distances: Array, v: int, best: Vector) -> Vector:
    for edge in range(np.uint64(graph.indptr[v]), np.uint64(graph.indptr[v + 1])):
        best = minimum(load(distances, graph.indices[edge], SOURCES) + graph.lengths[edge], best)
    return best


@kernel
def sweep_graph(
    graph: Graph, seeds: Graph, first: int, order: Array, distances: Array, is_stale: Array
) -> None:
    """Any graph: visit the vertices in `order` again and again, until no distance falls.

    Few sweeps are needed if the sources are close together and the order leads away from them.
    """
    n = len(graph.indptr) - 1
    for v in range(n):
        store(distances, v, splat(np.inf, SOURCES))
        is_stale[v] = True
    _plant(seeds, first, distances, is_stale)
    any_fell = True
    while any_fell:
        any_fell = False
        for i in range(len(order)):
            v = order[i]
            if is_stale[v]:
                is_stale[v] = False
                before = load(distances, v, SOURCES)
                after = _through_neighbors(graph, distances, v, before)
                if bits(after < before):
                    any_fell = True
                    store(distances, v, after)
                    for edge in range(np.uint64(graph.indptr[v]), np.uint64(graph.indptr[v + 1])):
                        is_stale[np.uint32(graph.indices[edge])] = True


@kernel
def sweep_hierarchy(
    upward: Graph, seeds: Graph, first: int, lowest: int, distances: Array, is_reached: Array
) -> None:
    """On a contraction hierarchy: a short search upward, then one sweep down to `lowest`.

    No seed may lie below `lowest`. `is_reached` is all False, before and after.
    """
    n = len(upward.indptr) - 1
    _plant(seeds, first, distances, is_reached)
    for v in range(lowest, n):
        if is_reached[v]:
            here = load(distances, v, SOURCES)
            for edge in range(upward.indptr[v], upward.indptr[v + 1]):
                u, via = upward.indices[edge], here + upward.lengths[edge]
                if is_reached[u]:
                    via = minimum(via, load(distances, u, SOURCES))
                store(distances, u, via)
                is_reached[u] = True
    for v in range(n - 1, lowest - 1, -1):
        best = load(distances, v, SOURCES) if is_reached[v] else splat(np.inf, SOURCES)
        is_reached[v] = False
        store(distances, v, _through_neighbors(upward, distances, v, best))


@kernel
def write_lanes(distances: Array, columns: Array, rows: Array, out: Array) -> None:
    """out[rows[lane], j] = distances[columns[j], lane], in tiles that stay in the cache."""
    for first in range(0, len(columns), 64):
        for lane in range(len(rows)):
            target = out[rows[lane]]
            for j in range(np.uint64(first), np.uint64(min(first + 64, len(columns)))):
                target[j] = distances[np.uint32(columns[j]), lane]
