"""Finding the edges that cut across a fold."""

from functools import partial

import numpy as np

from fastmanifold.graph.dijkstra import Dijkstra
from fastmanifold.graph.geodesics import PROGRESS_LABEL, Geodesics
from fastmanifold.kernels.betweenness import add_tree_loads, discount_shared
from fastmanifold.runtime.arrays import evenly_spaced
from fastmanifold.runtime.threads import launch_with
from fastmanifold.runtime.types import Array

_SOURCES = 64


def rank_short_circuits(geodesics: Geodesics, count: int) -> tuple[Array, Array]:
    """The ends and scores of the edges with most shortest paths for their shared neighbours."""
    graph, n = geodesics.graph, geodesics.size
    sources = evenly_spaced(n, _SOURCES)

    def trace(scratch: tuple[Dijkstra, Array], start: int, stop: int) -> None:
        (search, loads), (parents, below, waiting) = scratch, np.empty((3, n), np.int32)
        for source in sources[start:stop]:
            search.run(source, parents)
            add_tree_loads(graph, parents, source, below, waiting, loads)

    parts = launch_with(
        lambda: (geodesics.searcher(), np.zeros(len(graph.indices))), trace, len(sources),
        cost=5.0 * len(graph.indices), label=PROGRESS_LABEL, scratch_bytes=8 * len(graph.indices),
    )  # fmt: skip
    scores = sum((loads for _, loads in parts[1:]), parts[0][1]) / (len(sources) * (n - 1))
    launch_with(lambda: np.full(n, -1), partial(discount_shared, graph, scores), n, cost=100)

    used = np.flatnonzero(scores)
    if count < len(used):
        used = used[np.argpartition(-scores[used], count)[:count]]
    edges = used[np.argsort(-scores[used], kind="stable")]
    return np.c_[graph.indptr.searchsorted(edges, "right") - 1, graph.indices[edges]], scores[edges]
