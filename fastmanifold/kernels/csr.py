"""Rearranging graphs in compressed rows. Edges of length zero are edges like any other."""

from typing import NamedTuple

import numpy as np

from fastmanifold.kernels.simd import bits, count_bits, load, splat, store
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array

LONGEST_SORTED_ROW = 1024
_WIDTH = 32
SORT_SCRATCH = LONGEST_SORTED_ROW + _WIDTH


class Graph(NamedTuple):
    """Vertex v has the edges indptr[v]:indptr[v + 1]. The types are int64, int32 and float64."""

    indptr: Array
    indices: Array
    lengths: Array


@kernel(inline=True)
def _scramble(x: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def is_symmetric(graph: Graph) -> bool:
    """Whether the edges, which must be distinct, cancel in pairs in a 64-bit checksum."""
    checksum = np.uint64(0)
    for v in range(len(graph.indptr) - 1):
        for edge in range(np.uint64(graph.indptr[v]), np.uint64(graph.indptr[v + 1])):
            u, length = graph.indices[edge], np.float64(graph.lengths[edge]).view(np.uint64)
            term = _scramble(_scramble(np.uint64((min(u, v) << 32) + max(u, v) + 1)) + length)
            checksum += term if u < v else -term
    return checksum == 0


@kernel
def add_reverse_edges(graph: Graph, out: Graph, cursor: Array, slot: Array) -> None:
    """Write each edge both ways, once, with the lesser of its lengths; loops are dropped.

    `out` has room for twice the edges. `cursor` starts as zeros and `slot` as -1.
    """
    n = len(graph.indptr) - 1
    for edge in range(graph.indptr[n]):
        cursor[graph.indices[edge]] += 1
    end = 0
    for v in range(n):  # leave a gap before each row's reverse edges, for its own
        first = end + graph.indptr[v + 1] - graph.indptr[v]
        cursor[v], end = first, first + cursor[v]
    for v in range(n):
        for edge in range(graph.indptr[v], graph.indptr[v + 1]):
            u = graph.indices[edge]
            out.indices[cursor[u]], out.lengths[cursor[u]] = v, graph.lengths[edge]
            cursor[u] += 1
    begin, size = 0, 0
    for v in range(n):
        for i in range(graph.indptr[v + 1] - graph.indptr[v]):
            out.indices[begin + i] = graph.indices[graph.indptr[v] + i]
            out.lengths[begin + i] = graph.lengths[graph.indptr[v] + i]
        out.indptr[v] = first = size
        for edge in range(begin, cursor[v]):
            u, length = out.indices[edge], out.lengths[edge]
            if slot[u] >= first:
                out.lengths[slot[u]] = min(out.lengths[slot[u]], length)
            elif u != v:
                out.indices[size], out.lengths[size], slot[u] = u, length, size
                size += 1
        begin = cursor[v]
    out.indptr[n] = size


@kernel
def copy_rows(graph: Graph, rows: Array, names: Array, out: Graph, start: int, stop: int) -> None:
    """Row i of `out` begins with row rows[i] of `graph`, each vertex u renamed names[u]."""
    for i in range(start, stop):
        first, target = np.uint64(graph.indptr[rows[i]]), np.uint64(out.indptr[i])
        for j in range(np.uint64(graph.indptr[rows[i] + 1]) - first):
            out.indices[target + j] = names[np.uint32(graph.indices[first + j])]
            out.lengths[target + j] = graph.lengths[first + j]


@kernel
def sort_rows(graph: Graph, indices: Array, lengths: Array, start: int, stop: int) -> None:
    """Sort rows of at most LONGEST_SORTED_ROW distinct vertices, by counting the smaller ones."""
    for v in range(start, stop):
        first, size = graph.indptr[v], graph.indptr[v + 1] - graph.indptr[v]
        for i in range(size):
            indices[i], lengths[i] = graph.indices[first + i], graph.lengths[first + i]
        store(indices, size, splat(np.int32(2**31 - 1), _WIDTH))
        for i in range(size):
            edge = first
            for base in range(0, size, _WIDTH):
                edge += count_bits(bits(load(indices, base, _WIDTH) < indices[i]))
            graph.indices[edge], graph.lengths[edge] = indices[i], lengths[i]
