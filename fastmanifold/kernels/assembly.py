"""Adding up small dense blocks, each over a patch of vertices, into one sparse matrix."""

from typing import NamedTuple

from fastmanifold.kernels.csr import Graph
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array


class Patches(NamedTuple):
    starts: Array  # patch p is members[starts[p] : starts[p + 1]]
    members: Array
    block_starts: Array  # and its square block begins here
    blocks: Array


@kernel
def assemble_rows(
    patches: Patches, seats: Graph, out: Graph, sizes: Array, slot: Array, start: int, stop: int
) -> None:
    """Sum the rows start:stop, or only count their `sizes` if `out` has no room.

    Row v of `seats` lists the patches that hold v, with its place in each as the length. `slot`
    is -1, before and after.
    """
    for v in range(start, stop):
        size = 0
        for clearing in range(2):
            for seat in range(seats.indptr[v], seats.indptr[v + 1]):
                patch = seats.indices[seat]
                members = patches.members[patches.starts[patch] : patches.starts[patch + 1]]
                row = patches.block_starts[patch] + int(seats.lengths[seat]) * len(members)
                for j in range(len(members)):
                    u = members[j]
                    if clearing:
                        slot[u] = -1
                        continue
                    if slot[u] < 0:
                        slot[u], size = size, size + 1
                    if len(out.indices):
                        out.indices[out.indptr[v] + slot[u]] = u
                        out.lengths[out.indptr[v] + slot[u]] += patches.blocks[row + j]
        sizes[v] = size
