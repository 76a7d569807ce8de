"""Working through centred data a block at a time, so that no centred copy of it is ever whole."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastmanifold.runtime.arrays import evenly_spaced
from fastmanifold.runtime.threads import launch_with, slices, thread_count
from fastmanifold.runtime.types import Array, Matrix

_BLOCK_ENTRIES = 1 << 17


def column_means(X: Matrix) -> Array:
    if sp.issparse(X):
        return X.astype(float).mean(axis=0)
    center = rough_center(X, np.float64)
    return center + sum_over_blocks(
        X, center, center.shape, lambda rows: np.ones(len(rows)) @ rows
    ) / len(X)


def shift_full_columns(X: Matrix) -> tuple[Matrix, Array]:
    """Sparse X in float64 less a shift, and that shift, which is zero but for columns without gaps.

    Only those can lie far from zero beside their spread, and they can move without filling in.
    """
    is_full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    if not is_full.any():
        return X.astype(float, copy=False), np.zeros(X.shape[1])
    shift = X[:1].toarray()[0].astype(float) * is_full
    return sp.csr_array((X.data - shift[X.indices], X.indices, X.indptr), X.shape), shift


def total_scatter(X: Matrix, mean: Array) -> float:
    """The sum of squares about the mean."""
    if sp.issparse(X):
        unstored = X.shape[0] - np.bincount(X.indices, minlength=X.shape[1])
        return float(np.square(X.data - mean[X.indices]).sum() + unstored @ mean**2)
    return float(sum_over_blocks(X, mean, (), lambda rows: np.vdot(rows, rows)))


def project(X: Matrix, mean: Array, axes: Array, dtype: Any = np.float64) -> Array:
    """(X - mean) @ axes.T"""
    if sp.issparse(X):
        X, shift = shift_full_columns(X)
        return (X @ axes.T - axes @ (mean - shift)).astype(dtype, copy=False)
    out, center, columns = (
        np.empty((len(X), len(axes)), dtype),
        mean.astype(dtype),
        axes.T.astype(dtype),
    )
    remainder = (axes @ (mean - center)).astype(dtype)

    def multiply(_: None, part: slice, rows: Array) -> None:
        np.matmul(rows, columns, out=out[part])
        if remainder.any():
            out[part] -= remainder

    for_blocks(X, center, lambda: None, multiply)
    return out


def rough_center(X: Array, dtype: Any) -> Array:
    """Near the mean, and exactly a constant column's value."""
    sample = X[evenly_spaced(len(X), 32)].astype(float)
    return (sample[0] + (sample - sample[0]).mean(axis=0)).astype(dtype)


def sum_over_blocks(
    X: Array, center: Array, shape: tuple[int, ...], term: Callable[[Array], Any]
) -> Array:
    sums = for_blocks(
        X, center, lambda: np.zeros(shape), lambda s, _, rows: np.add(s, term(rows), out=s)
    )
    return np.sum(sums, axis=0)


def for_blocks(
    X: Array,
    center: Array,
    make_scratch: Callable[[], Any],
    use: Callable[[Any, slice, Array], object],
    least: int = 32,
) -> list[Any]:
    """Call `use(scratch, rows, those rows less the centre)`, in the centre's dtype."""
    n, width = X.shape
    size = min(n, max(min(least, -(-n // thread_count())), _BLOCK_ENTRIES // width))
    # With few columns, NumPy is far faster on flat arrays than on many short rows.
    tiled = np.tile(center, (size, 1)) if width < 32 else center[None]

    def run(scratch: tuple[Any, Array], start: int, stop: int) -> None:
        for part in slices(start, stop, size):
            count = part.stop - part.start
            use(scratch[0], part, np.subtract(X[part], tiled[:count], out=scratch[1][:count]))

    scratches = launch_with(
        lambda: (make_scratch(), np.empty((size, width), center.dtype)), run, n,
        cost=width * (1 + least / 1000), step=size, label="Principal axes",
    )  # fmt: skip
    return [scratch for scratch, _ in scratches]


def for_column_blocks(
    X: Array,
    center: Array,
    make_scratch: Callable[[], Any],
    use: Callable[[Any, slice, Array], object],
) -> list[Any]:
    size = min(-(-X.shape[1] // thread_count()), max(1024, _BLOCK_ENTRIES // len(X)))

    def run(scratch: Any, start: int, stop: int) -> None:
        for part in slices(start, stop, size):
            use(scratch, part, X[:, part] - center[part])

    return launch_with(make_scratch, run, X.shape[1], cost=len(X) * (1 + len(X) / 200), step=size)
