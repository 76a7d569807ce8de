"""A block LU factor of a sparse matrix, front by front, and solves with it.

For a front [[A, B], [C, D]], a node keeps `right` = inv(A) [I, B] and `left` = inv(A') [I, C'], and
hands D - C inv(A) B to its parent. Solves are then plain products, and exchanging the two solves
with the transpose. Dense blocks are in Fortran order.
"""

from typing import NamedTuple

import numpy as np

from fastmanifold.kernels.blas import blas
from fastmanifold.kernels.csr import Graph
from fastmanifold.kernels.fronts import Fronts, find_slots, front_shape, front_vertex
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array


class Factor(NamedTuple):
    is_symmetric: bool  # then `left` is `right`
    starts: Array  # of each node's block
    left: Array
    right: Array


@kernel(inline=True)
def _assemble_children(fronts: Fronts, node: int, work: Array, work_start: Array) -> None:
    front, size = work[work_start[node] :], front_shape(fronts, node)[1]
    for i in range(size * size):
        front[i] = 0.0
    for child in range(2 * node, min(2 * node + 2, len(fronts.first))):
        skip, pitch = front_shape(fronts, child)
        places = fronts.places[fronts.border_start[child] : fronts.border_start[child + 1]]
        for j in range(len(places)):
            source = work[work_start[child] + (skip + j) * pitch + skip :]
            target = front[places[j] * size :]
            for i in range(len(places)):
                target[np.uint32(places[i])] += source[i]


@kernel(inline=True)
def _right_sides(front: Array, own: int, size: int, down: int, across: int, out: Array) -> None:
    """Set `out` to [I, the block beside the pivots], reading the front with the given steps."""
    for j in range(size):
        column = out[j * own :]
        for i in range(own):
            column[i] = (i == j) if j < own else front[i * down + j * across]


@kernel
def factor_nodes(
    rows: Graph,
    columns: Graph,
    fronts: Fronts,
    factor: Factor,
    nodes: Array,
    work: Array,
    work_start: Array,
    slot_of: Array,
    pivots: Array,
) -> None:
    """Eliminate `nodes`, children first. Each node's front lies in `work` from work_start[node].

    A singular block is not reported here: it leaves infinities, which fail the caller's check.
    """
    status = pivots[len(pivots) - 1 :]
    for node in nodes:
        own, size = front_shape(fronts, node)
        first, front = fronts.first[node], work[work_start[node] :]
        _assemble_children(fronts, node, work, work_start)
        if not own:
            continue
        find_slots(fronts, node, slot_of)
        for i in range(own):
            for entry in range(rows.indptr[first + i], rows.indptr[first + i + 1]):
                if rows.indices[entry] >= first:
                    front[i + slot_of[rows.indices[entry]] * size] += rows.lengths[entry]
            for entry in range(columns.indptr[first + i], columns.indptr[first + i + 1]):
                if columns.indices[entry] >= first + own:
                    front[slot_of[columns.indices[entry]] + i * size] += columns.lengths[entry]

        left, right = factor.left[factor.starts[node] :], factor.right[factor.starts[node] :]
        blas("dgetrf", (own, own, front, size, pivots, status))
        _right_sides(front, own, size, 1, size, right)
        blas("dgetrs", ("N", own, size, front, size, pivots, right, own, status))
        if factor.is_symmetric:  # and so must the solves be, even where rounding dominates them
            for j in range(own):
                for i in range(j):
                    mean = (right[j * own + i] + right[i * own + j]) / 2
                    right[j * own + i] = right[i * own + j] = mean
        else:
            _right_sides(front, own, size, size, 1, left)
            blas("dgetrs", ("T", own, size, front, size, pivots, left, own, status))
        blas(
            "dgemm",
            ("N", "N", size - own, size - own, own, -1.0, front[own:], size,
             right[own * own :], own, 1.0, front[own * size + own :], size),
        )  # fmt: skip


@kernel
def solve_upward(fronts: Fronts, factor: Factor, x: Array, carried: Array, nodes: Array) -> None:
    """The first half of a solve, children first. `carried` has a row for each border entry."""
    width = x.shape[1]
    for node in nodes:
        own, size = front_shape(fronts, node)
        mine, passed = x[fronts.first[node] :], carried[fronts.border_start[node] :]
        for i in range(size - own):
            for c in range(width):
                passed[i, c] = 0.0
        if 2 * node < len(fronts.first):
            for entry in range(fronts.border_start[2 * node], fronts.border_start[2 * node + 2]):
                slot = fronts.places[entry]
                target, source = mine[slot] if slot < own else passed[slot - own], carried[entry]
                for c in range(width):
                    target[c] += source[c]
        if own:
            beside = factor.left[factor.starts[node] + own * own :]
            blas(
                "dgemm",
                ("N", "N", width, size - own, own, -1.0, mine, width, beside, own,
                 1.0, passed, width),
            )  # fmt: skip


@kernel
def solve_downward(fronts: Fronts, factor: Factor, x: Array, known: Array, nodes: Array) -> None:
    """The second half, through `nodes` backwards. `known` is scratch for the largest front."""
    width = x.shape[1]
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        own, size = front_shape(fronts, node)
        if not own:
            continue
        for slot in range(size):
            source, sign = x[front_vertex(fronts, node, slot)], 1.0 if slot < own else -1.0
            for c in range(width):
                known[slot, c] = sign * source[c]
        block, mine = factor.right[factor.starts[node] :], x[fronts.first[node] :]
        blas("dgemm", ("N", "T", width, own, size, 1.0, known, width, block, own, 0.0, mine, width))
