"""A balanced k-d tree whose leaves, but for the last, are exactly full."""

from typing import NamedTuple

import numpy as np

from fastmanifold.kernels.select import select
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array

_SAMPLE = 32


class Tree(NamedTuple):
    """Node 1 is the root, and node i has children 2i and 2i + 1. Unused nodes are empty."""

    leaf_size: int
    start: Array  # each node's range of positions
    stop: Array
    axis: Array  # the feature, and its value, that parts the children
    split: Array  # infinite at a leaf, so that a descent past it keeps left
    first_leaf: Array  # for the nodes where descents end, the leaf that they passed
    low: Array  # each node's bounding box
    high: Array


@kernel
def split_nodes(
    tree: Tree, points: Array, order: Array, keys: Array, first: int, last: int
) -> None:
    """Halve the nodes first:last of one level along their widest feature, permuting `order`."""
    for node in range(first, last):
        start, stop = tree.start[node], tree.stop[node]
        if stop - start <= tree.leaf_size:
            continue
        axis, widest, stride = 0, -1.0, 1 + (stop - start) // _SAMPLE
        for feature in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for i in range(start, stop, stride):
                low = min(low, points[order[i], feature])
                high = max(high, points[order[i], feature])
            if high - low > widest:
                axis, widest = feature, high - low
        for i in range(start, stop):
            keys[i] = points[order[i], axis]
        leaves = (stop - start + tree.leaf_size - 1) // tree.leaf_size
        middle = start + (leaves + 1) // 2 * tree.leaf_size
        select(keys, order, start, stop, middle)
        tree.axis[node], tree.split[node] = axis, keys[middle]
        tree.start[2 * node], tree.stop[2 * node] = start, middle
        tree.start[2 * node + 1], tree.stop[2 * node + 1] = middle, stop


@kernel
def fit_boxes(tree: Tree, points: Array) -> None:
    """Bound each node's points, which are in tree order."""
    low, high = tree.low, tree.high
    for node in range(len(tree.start) - 1, 0, -1):
        start, stop = tree.start[node], tree.stop[node]
        for feature in range(points.shape[1]):
            if stop - start > tree.leaf_size:
                least = min(low[2 * node, feature], low[2 * node + 1, feature])
                most = max(high[2 * node, feature], high[2 * node + 1, feature])
            else:
                least, most = np.inf, -np.inf
                for i in range(start, stop):
                    least, most = min(least, points[i, feature]), max(most, points[i, feature])
            low[node, feature], high[node, feature] = least, most


@kernel
def find_leaves(tree: Tree, queries: Array, leaves: Array, start: int, stop: int) -> None:
    """The leaf, counted from the left, in whose cell each query lies."""
    for first in range(start, stop, _SAMPLE):  # several at a time, so that their loads overlap
        batch = range(np.uint64(first), np.uint64(min(first + _SAMPLE, stop)))
        for query in batch:
            leaves[query] = 1
        level = 2
        while level < len(tree.split):
            for query in batch:
                node = np.uint32(leaves[query])
                is_right = queries[query, np.uint32(tree.axis[node])] >= tree.split[node]
                leaves[query] = 2 * node + is_right
            level *= 2
        for query in batch:
            leaves[query] = tree.first_leaf[np.uint32(leaves[query])]
