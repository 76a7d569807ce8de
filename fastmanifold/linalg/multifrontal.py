"""A sparse factor in dissection order: subtrees side by side, then the levels above them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastmanifold.kernels import multifrontal
from fastmanifold.kernels.csr import Graph
from fastmanifold.kernels.multifrontal import PANEL, Factor, solve_downward, solve_upward
from fastmanifold.linalg.dissection import Dissection
from fastmanifold.runtime.arrays import offsets
from fastmanifold.runtime.threads import launch, thread_count
from fastmanifold.runtime.types import Array

_LARGEST_SUBTREE = 100_000  # vertices; keeps each task short
_SMALLEST_SHARED_FRONT = 500
_MOST_AT_ONCE = 16  # right-hand sides


def _panel_sizes(dissection: Dissection) -> Array:
    """The entries of each node's panels."""
    own = dissection.own_sizes
    last = own - own % PANEL
    return own * dissection.front_sizes - last * (last - PANEL) // 2 - last * (own - last)


def factor_bytes(dissection: Dissection, *, is_symmetric: bool) -> float:
    fronts = 6.0 * dissection.front_sizes.max() ** 2
    return 8 * (_panel_sizes(dissection).sum() * (1 if is_symmetric else 2) + fronts)


class SparseFactor:
    """Of a matrix given by rows and, unless it is symmetric, by columns, in dissection order."""

    def __init__(self, dissection: Dissection, rows: Graph, columns: Graph | None = None) -> None:
        self._fronts, self._sizes = dissection.fronts, dissection.front_sizes
        self._fill, self._levels = dissection.fill, dissection.levels
        self._own_sizes, starts = dissection.own_sizes, offsets(_panel_sizes(dissection))
        right = np.empty(starts[-1])
        left = right if columns is None else np.empty_like(right)
        self._factor = Factor(columns is None, starts, left, right)

        wanted = max(2 * thread_count() - 1, len(dissection.order) // _LARGEST_SUBTREE)
        cut = min(int(wanted).bit_length(), self._levels[-1]) if dissection.work > 1e6 else 0
        nodes = dissection.children_first()
        subtrees = nodes[self._levels[nodes] >= cut].reshape(1 << cut, -1)
        #: Each stage has a row of nodes for each task.
        self._stages = [subtrees, *(np.arange(1 << d, 2 << d)[:, None] for d in range(cut)[::-1])]
        eliminate = partial(self._eliminate, rows, rows if columns is None else columns, {})
        self._run(eliminate, self._stages, 0.05 * dissection.work, "Factoring")

    def solve(self, vectors: Array, *, transposed: bool = False) -> Array:
        """The solutions for right-hand sides given as rows."""
        factor, out = self._factor, np.empty_like(vectors)
        if transposed:
            factor = factor._replace(left=factor.right, right=factor.left)
        for first in range(0, len(vectors), _MOST_AT_ONCE):
            part = slice(first, first + _MOST_AT_ONCE)
            out[part] = self._solve_columns(factor, vectors[part].T.copy()).T
        return out

    def _solve_columns(self, factor: Factor, x: Array) -> Array:
        fronts, width = self._fronts, x.shape[1]
        carried, cost = np.empty((len(fronts.borders), width)), self._fill * (1 + width / 8)

        def downward(nodes: Array) -> None:
            solve_downward(fronts, factor, x, np.empty((self._sizes[nodes].max(), width)), nodes)

        self._run(partial(solve_upward, fronts, factor, x, carried), self._stages, cost)
        self._run(downward, self._stages[::-1], cost)
        return x

    def _run(
        self, task: Callable[[Array], None], stages: list[Array], cost: float, label: str = ""
    ) -> None:
        def run(stage: Array, start: int, stop: int) -> None:
            for nodes in stage[start:stop]:
                task(nodes)

        for stage in stages:
            share = 0.7 if stage is self._stages[0] else 0.1
            launch(partial(run, stage), len(stage), cost=1 + share * cost / len(stage), label=label)

    def _eliminate(self, rows: Graph, columns: Graph, done: dict[int, Array], nodes: Array) -> None:
        """Factor a subtree or one node, trading its children's fronts in `done` for its own."""
        top = nodes[-1]
        children = [child for child in (2 * top, 2 * top + 1) if child in done]
        present = np.r_[nodes, children].astype(np.int64)
        # A front is dead once its parent is assembled, so each level needs room for two.
        seats = 2 * self._levels[present] + present % 2
        room = np.zeros(seats.max() + 1, np.int64)
        np.maximum.at(room, seats, self._sizes[present] ** 2)
        work, work_start = np.empty(room.sum()), np.empty(len(self._sizes), np.int64)
        work_start[present] = offsets(room)[seats]

        def front_of(node: int) -> Array:
            return work[work_start[node] :][: self._sizes[node] ** 2]

        for child in children:
            front_of(child)[:] = done.pop(child)
        slot_of, pivots = np.empty(len(rows.indptr), np.int32), np.empty(PANEL + 1, np.int32)
        matrix, factor = (rows, columns, self._fronts), self._factor
        if len(nodes) > 1 or self._sizes[top] < _SMALLEST_SHARED_FRONT:
            multifrontal.factor_nodes(*matrix, factor, nodes, work, work_start, slot_of, pivots)
        else:
            multifrontal.assemble_front(
                *matrix, factor.is_symmetric, top, work, work_start, slot_of
            )
            self._eliminate_large(top, front_of(top), pivots)
        done[top] = front_of(top).copy()

    def _eliminate_large(self, node: int, front: Array, pivots: Array) -> None:
        """Near the root there are fewer fronts than threads, so several threads share one."""
        own, size = self._own_sizes[node], self._sizes[node]

        def update(first: int, after: int, start: int, stop: int) -> None:
            columns = after + start, after + stop
            multifrontal.update_front(self._fronts, self._factor, node, first, front, *columns)

        for first in range(0, own, PANEL):
            multifrontal.solve_panel(self._fronts, self._factor, node, first, front, pivots)
            after = min(first + PANEL, own)
            launch(partial(update, first, after), size - after, cost=2.0 * size, step=PANEL)
