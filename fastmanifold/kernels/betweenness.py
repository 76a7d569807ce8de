"""How many shortest paths use each edge, and how many neighbours its ends share."""

from fastmanifold.kernels.csr import Graph
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array


@kernel
def add_tree_loads(
    graph: Graph, parents: Array, root: int, below: Array, waiting: Array, loads: Array
) -> None:
    """Add to each edge of a spanning tree the vertices below it, in its lower end's row."""
    for v in range(len(parents)):
        below[v], waiting[v] = 1, 0
    for v in range(len(parents)):
        if v != root:
            waiting[parents[v]] += 1
    for leaf in range(len(parents)):
        v = leaf
        while waiting[v] == 0 and v != root:
            parent = parents[v]
            edge = graph.indptr[min(v, parent)]
            while graph.indices[edge] != max(v, parent):
                edge += 1
            loads[edge] += below[v]
            below[parent] += below[v]
            waiting[v], waiting[parent] = -1, waiting[parent] - 1
            v = parent


@kernel
def discount_shared(graph: Graph, loads: Array, marks: Array, start: int, stop: int) -> None:
    """Divide the loads in the rows start:stop by one plus the shared neighbours."""
    for v in range(start, stop):
        for edge in range(graph.indptr[v], graph.indptr[v + 1]):
            marks[graph.indices[edge]] = v
        for edge in range(graph.indptr[v], graph.indptr[v + 1]):
            if loads[edge]:
                u, shared = graph.indices[edge], 0
                for other in range(graph.indptr[u], graph.indptr[u + 1]):
                    shared += marks[graph.indices[other]] == v
                loads[edge] /= 1 + shared
