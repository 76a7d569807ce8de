"""Principal axes. Rows are centred in float64, a block at a time, before anything is multiplied."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastmanifold.linalg.krylov import Accuracy, SolverOptions, dense_eigenpairs, largest_eigenpairs
from fastmanifold.runtime.threads import launch_with
from fastmanifold.runtime.types import Array, Matrix

_BLOCK_ENTRIES = 1 << 17


class PrincipalAxes(NamedTuple):
    mean: Array
    axes: Array  # as rows
    scatters: Array  # the sum of squares along each


def principal_axes(X: Matrix, count: int, rng: np.random.Generator) -> PrincipalAxes:
    """The leading axes; there are fewer than `count` if X has fewer columns."""
    n, width = X.shape
    count, mean = min(count, width), column_means(X)
    block = count + 10

    def apply(vectors: Array) -> Array:
        if sp.issparse(X):
            scores = X @ vectors.T - vectors @ mean
            return scores.T @ X - np.outer(scores.sum(axis=0), mean)
        return _sum_over_blocks(X, mean, vectors.shape, lambda rows: (vectors @ rows.T) @ rows)

    if not sp.issparse(X) and width <= min(n, 40 * block):
        scatter = _sum_over_blocks(X, mean, (width, width), lambda rows: rows.T @ rows)
        scatters, axes = dense_eigenpairs(scatter, count)
    else:
        start = rng.uniform(-1, 1, (block, width))
        scatters, axes, *_ = largest_eigenpairs(
            apply, start, count, Accuracy(1e-8), SolverOptions()
        )
    return PrincipalAxes(mean, axes, scatters)


def column_means(X: Matrix) -> Array:
    """Summed as offsets from the first row, so that a constant column centres to exactly zero."""
    if sp.issparse(X):
        return X.astype(float).mean(axis=0)
    first = X[0].astype(float)
    return first + _sum_over_blocks(
        X, first, first.shape, lambda rows: np.ones(len(rows)) @ rows
    ) / len(X)


def project(X: Matrix, mean: Array, axes: Array) -> Array:
    """(X - mean) @ axes.T, in float64."""
    if sp.issparse(X):
        return X @ axes.T - axes @ mean
    out = np.empty((len(X), len(axes)))
    _for_blocks(X, mean, lambda: None, lambda _, part, rows: np.matmul(rows, axes.T, out=out[part]))
    return out


def _sum_over_blocks(
    X: Array, mean: Array, shape: tuple[int, ...], term: Callable[[Array], Array]
) -> Array:
    sums = _for_blocks(
        X, mean, lambda: np.zeros(shape), lambda s, _, rows: np.add(s, term(rows), out=s)
    )
    return sum(sums[1:], sums[0])


def _for_blocks(
    X: Array,
    mean: Array,
    make_scratch: Callable[[], Any],
    use: Callable[[Any, slice, Array], object],
) -> list[Any]:
    size = max(64, _BLOCK_ENTRIES // X.shape[1])

    def run(scratch: Any, start: int, stop: int) -> None:
        for first in range(start, stop, size):
            part = slice(first, min(first + size, stop))
            use(scratch, part, X[part] - mean)

    return launch_with(make_scratch, run, len(X), cost=3.0 * X.shape[1], step=size)
