"""The Gram matrix of each point's neighbours, and the weights that rebuild the point from them."""

import numpy as np

from fastmanifold.kernels.norms import Euclidean, Rows, SparseRows, row_distance
from fastmanifold.kernels.simd import lane_sum, load, multiply_add, splat
from fastmanifold.runtime.compile import by_type, kernel
from fastmanifold.runtime.types import Array

WIDTH = 8


def _sparse_gram(
    centers: Rows, i: int, points: Rows, near: Array, offsets: Array, gram: Array
) -> None:
    """By the law of cosines, which needs no dense row."""
    for a in range(len(near)):
        gram[a, a] = row_distance(centers, i, points, near[a], Euclidean(2.0)) ** 2
        for b in range(a):
            apart = row_distance(points, near[a], points, near[b], Euclidean(2.0)) ** 2
            gram[a, b] = gram[b, a] = (gram[a, a] + gram[b, b] - apart) / 2


@by_type({SparseRows: _sparse_gram})
def _gram(centers: Rows, i: int, points: Rows, near: Array, offsets: Array, gram: Array) -> None:
    for a in range(len(near)):
        center, point, offset = centers[i], points[near[a]], offsets[a]
        for feature in range(len(point)):
            offset[feature] = np.float64(point[feature]) - center[feature]
    for a in range(len(near)):
        for b in range(a + 1):
            even = odd = splat(0.0, WIDTH)
            for j in range(0, offsets.shape[1], WIDTH):
                product = multiply_add(
                    load(offsets, (a, j), WIDTH), load(offsets, (b, j), WIDTH), even
                )
                even, odd = odd, product  # two sums, so that neither waits for the last step
            gram[a, b] = gram[b, a] = lane_sum(even + odd)


@kernel
def fill_grams(
    centers: Rows, rows: Array, points: Rows, lists: Array, offsets: Array, out: Array
) -> None:
    """out[i] = Z Z', where Z holds points[lists[i]] less centers[rows[i]].

    `offsets` is zeroed scratch of shape (k, features rounded up to WIDTH).
    """
    for i in range(len(rows)):
        _gram(centers, rows[i], points, lists[i], offsets, out[i])


@kernel
def solve_weights(grams: Array, weights: Array) -> None:
    """Solve G w = 1 by an LDL' factor, in place, and scale w to sum to one."""
    k = weights.shape[1]
    for i in range(len(grams)):
        gram, w = grams[i], weights[i]
        for a in range(k):  # row a becomes L's, and column a becomes that row times D
            right = 1.0
            for b in range(a + 1):
                entry = gram[a, b]
                for c in range(b):
                    entry -= gram[c, a] * gram[b, c]
                gram[b, a] = entry
                if b < a:
                    gram[a, b] = entry / gram[b, b]
                    right -= gram[a, b] * w[b]
            w[a] = right
        total = 0.0
        for a in range(k - 1, -1, -1):
            value = w[a] / gram[a, a]
            for b in range(a + 1, k):
                value -= gram[b, a] * w[b]
            w[a] = value
            total += value
        for a in range(k):
            w[a] /= total
