"""Building a k-d tree, which also puts points in an order that keeps neighbours together."""

from functools import partial

import numpy as np

from fastmanifold.kernels.kdtree import Tree, find_leaves, fit_boxes, split_nodes
from fastmanifold.runtime.arrays import take_rows
from fastmanifold.runtime.threads import launch
from fastmanifold.runtime.types import Array
from fastmanifold.runtime.validation import read_only

MIXED = -2  # the label of a node whose points differ in theirs


def build_tree(points: Array, rows: Array, leaf_size: int) -> tuple[Tree, Array, Array]:
    """A tree over points[rows]; then those rows, and a copy of their points, in tree order."""
    order, keys, points = rows.astype(np.int32), np.empty(len(rows)), read_only(points)
    depth = ((len(rows) - 1) // leaf_size).bit_length()
    nodes = 2 << depth
    start, stop, axis = np.zeros((3, nodes), np.int64)
    low, high = np.empty((2, nodes, points.shape[1]), points.dtype)
    tree = Tree(
        leaf_size, start, stop, axis, np.full(nodes, np.inf), np.empty(nodes, np.int32), low, high
    )
    stop[1] = len(rows)

    def split_level(first: int, begin: int, end: int) -> None:
        split_nodes(tree, points, order, keys, first + begin, first + end)

    for level in range(depth):
        cost = 6.0 * (len(rows) >> level) + 32 * points.shape[1]
        launch(partial(split_level, 1 << level), 1 << level, cost=cost)
    tree.first_leaf[:] = np.maximum(start, start[np.arange(nodes) // 2]) // leaf_size
    arranged = take_rows(points, order)
    fit_boxes(tree, read_only(arranged))
    return tree, order, arranged


def sort_by_leaf(
    tree: Tree, queries: Array | None, count: int, chosen: Array
) -> tuple[Array, Array]:
    """Each query's leaf, counted from the left, and the `chosen` queries in that order.

    Without `queries`, they are the tree's own `count` points.
    """
    if queries is None:
        return np.arange(count, dtype=np.int32) // tree.leaf_size, chosen
    leaves = np.empty(count, np.int32)
    launch(partial(find_leaves, tree, read_only(queries), leaves), count, cost=25)
    return leaves, chosen[np.argsort(leaves[chosen])]


def covering_nodes(tree: Tree, level: int | None = None) -> Array:
    """For each leaf from the left, its ancestor at `level` (or itself, if that is not deeper)."""
    sizes = tree.stop - tree.start
    nodes = np.flatnonzero((sizes > 0) & (sizes <= tree.leaf_size))
    nodes = nodes[np.argsort(tree.start[nodes])]
    if level is not None:
        nodes >>= np.maximum(np.frexp(nodes)[1] - 1 - level, 0)
    return nodes.astype(np.int32)


def label_nodes(tree: Tree, labels: Array | None) -> Array:
    """The label that all of a node's points share, or MIXED. None stands for distinct labels."""
    if labels is None:
        return np.full(len(tree.start), MIXED, np.int32)
    run = np.r_[0, np.cumsum(labels[1:] != labels[:-1])]
    is_uniform = run[tree.start] == run[tree.stop - 1]
    return np.where(is_uniform, labels[tree.start], MIXED).astype(np.int32)
