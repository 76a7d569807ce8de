"""Finding the edges that cut across a fold."""

from functools import partial

import numpy as np

from fastmanifold.graph.dijkstra import Dijkstra
from fastmanifold.graph.geodesics import PROGRESS_LABEL, Geodesics
from fastmanifold.kernels.betweenness import add_tree_loads, discount_shared
from fastmanifold.runtime.arrays import evenly_spaced
from fastmanifold.runtime.threads import add_up, launch_with
from fastmanifold.runtime.types import Array

_SOURCES = 64


def rank_short_circuits(geodesics: Geodesics, count: int) -> tuple[Array, Array]:
    """The ends and scores of the edges with most shortest paths for their shared neighbours."""
    graph, n = geodesics.graph, geodesics.size
    sources, edges = evenly_spaced(n, _SOURCES), len(graph.indices)

    def trace(scratch: tuple[Dijkstra, Array], start: int, stop: int) -> None:
        (search, loads), (parents, below, waiting) = scratch, np.empty((3, n), np.int32)
        for source in sources[start:stop]:
            search.run(source, parents)
            add_tree_loads(graph, parents, source, below, waiting, loads)

    def make_scratch() -> tuple[Dijkstra, Array]:
        return geodesics.searcher(), np.zeros(edges)

    parts = launch_with(
        make_scratch,
        trace,
        len(sources),
        cost=5 * edges,
        label=PROGRESS_LABEL,
        scratch_bytes=8 * edges,
    )
    scores = add_up([loads for _, loads in parts]) / (len(sources) * (n - 1))
    launch_with(lambda: np.full(n, -1), partial(discount_shared, graph, scores), n, cost=100)

    used = np.flatnonzero(scores)
    if count < len(used):
        used = used[np.argpartition(-scores[used], count)[:count]]
    ranked = used[np.argsort(-scores[used], kind="stable")]
    return np.c_[graph.indptr.searchsorted(ranked, "right") - 1, graph.indices[ranked]], scores[
        ranked
    ]
