"""Two ways to find the distances from 32 sources at once: on a hierarchy, or on the graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fastmanifold.graph import csr
from fastmanifold.graph.dijkstra import Dijkstra, find_strides
from fastmanifold.graph.dissection import dissect
from fastmanifold.graph.kdtree import build_tree
from fastmanifold.kernels import contraction
from fastmanifold.kernels.csr import Graph
from fastmanifold.kernels.sweeps import SOURCES, sweep_graph, sweep_hierarchy
from fastmanifold.linalg.dissection import Dissection
from fastmanifold.runtime.arrays import inverse_permutation, offsets
from fastmanifold.runtime.memory import aligned_zeros, fits_in_memory
from fastmanifold.runtime.types import Array

#: sweep(seeds, first, lowest) gives the distances from the 32 sources from `first` on, a row for
#: each position from `lowest` on, in a buffer that the next call reuses.
Sweep = Callable[[Graph, int, int], Array]

_LEAF_SIZE = 24


class Sweeper(ABC):
    """Holds the graph in an order of its own, in which consecutive vertices are close."""

    def __init__(self, graph: Graph, order: Array, sweeps: float) -> None:
        self.graph, self.order, self.position_of = graph, order, inverse_permutation(order)
        self.cost = sweeps * (2.0 * len(graph.indices) + 10 * len(order))
        self.scratch_bytes = 8 * SOURCES * len(order)

    @abstractmethod
    def make_sweep(self) -> Sweep:
        """A sweep with its own scratch, for one thread."""

    def _buffers(self) -> tuple[Array, Array]:
        n = len(self.order)
        return aligned_zeros((n + -n % SOURCES, SOURCES)), np.zeros(n, bool)


class GraphSweeper(Sweeper):
    def __init__(self, graph: Graph, coordinates: Array) -> None:
        _, order, _ = build_tree(coordinates, np.arange(len(coordinates)), SOURCES)
        super().__init__(csr.renumber(graph, order), order, sweeps=5)
        self.strides = find_strides(self.graph)

    def make_sweep(self) -> Sweep:
        distances, is_stale = self._buffers()
        search = Dijkstra(self.graph, self.strides)

        def sweep(seeds: Graph, first: int, lowest: int) -> Array:
            starts = seeds.indices[seeds.indptr[:-1][first : first + SOURCES]]
            order = search.run(starts[len(starts) // 2])
            if len(order) < len(is_stale):  # other sources may lie in other parts of the graph
                order = np.r_[order, np.flatnonzero(search.distances == np.inf).astype(order.dtype)]
            sweep_graph(self.graph, seeds, first, order, distances, is_stale)
            return distances[lowest:]

        return sweep


class HierarchySweeper(Sweeper):
    def __init__(self, dissection: Dissection) -> None:
        super().__init__(_contract(dissection), dissection.order, sweeps=1)

    @classmethod
    def try_on(cls, graph: Graph, coordinates: Array, n_sources: int) -> "HierarchySweeper | None":
        """Build a hierarchy, unless that would cost more than it saves on so many sources."""
        affordable = 0.5 * n_sources * len(graph.indices)  # in (min, +) steps
        dissection = dissect(graph, coordinates, _LEAF_SIZE, int(affordable ** (1 / 3)))
        if dissection is None:
            return None
        is_worth_it = dissection.work / 2 < affordable and fits_in_memory(40 * dissection.fill)
        return cls(dissection) if is_worth_it else None

    def make_sweep(self) -> Sweep:
        distances, is_reached = self._buffers()

        def sweep(seeds: Graph, first: int, lowest: int) -> Array:
            sweep_hierarchy(self.graph, seeds, first, lowest, distances, is_reached)
            return distances[lowest:]

        return sweep


def _contract(dissection: Dissection) -> Graph:
    """The upward edges of the contraction hierarchy."""
    order, graph, fronts = dissection
    sizes, levels = dissection.front_sizes, dissection.levels
    pitch = sizes + -sizes % contraction.WIDTH
    level_start = offsets(np.maximum.reduceat(sizes * pitch, 1 << np.arange(levels[-1] + 1)))
    shortcut_start = offsets(dissection.own_sizes * pitch)
    capacity = int(shortcut_start[-1])
    space = contraction.Workspace(
        work=aligned_zeros((level_start[-1],)),
        work_start=level_start[levels],
        pitch=pitch,
        shortcuts=aligned_zeros((capacity,)),
        shortcut_start=shortcut_start,
        slot_of=np.empty(len(order), np.int32),
    )
    out = Graph(np.full(len(order) + 1, capacity), np.empty(capacity, np.int32), np.empty(capacity))
    # In batches, so that Ctrl-C gets through.
    batches = np.array_split(dissection.children_first(), 1 + len(order) // 5000)
    for nodes in batches:
        contraction.eliminate(graph, fronts, space, nodes)
    for nodes in reversed(batches):
        contraction.prune(fronts, space, nodes[::-1].copy(), out)
    unused = out.indptr[0]
    return Graph(out.indptr - unused, out.indices[unused:].copy(), out.lengths[unused:].copy())
