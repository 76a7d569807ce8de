"""Products of blocks of long row vectors, on all threads."""

import numpy as np

from fastmanifold.runtime.threads import launch, launch_sum, slices
from fastmanifold.runtime.types import Array

_FEWEST_TO_SHARE = 500_000  # multiply-adds
_STRETCH = 4096


def overlaps(a: Array, b: Array) -> Array:
    """a @ b.T"""
    if len(a) * b.size < _FEWEST_TO_SHARE:
        return a @ b.T

    def add(sums: Array, start: int, stop: int) -> None:
        for part in slices(start, stop, _STRETCH):
            sums += a[:, part] @ b[:, part].T

    return launch_sum((len(a), len(b)), add, a.shape[1], cost=_cost(a, b))


def combine(weights: Array, rows: Array, out: Array | None = None) -> Array:
    """weights @ rows; `out` may overlap `rows`."""
    if len(weights) * rows.size < _FEWEST_TO_SHARE:
        return np.matmul(weights, rows, out=out)
    result = np.empty((len(weights), rows.shape[1])) if out is None else out

    def multiply(start: int, stop: int) -> None:
        for part in slices(start, stop, _STRETCH):
            np.matmul(weights, rows[:, part], out=result[:, part])

    launch(multiply, rows.shape[1], cost=_cost(weights, rows))
    return result


def row_norms(block: Array) -> Array:
    return np.sqrt(np.vecdot(block, block))


def orthonormalize(block: Array, basis: Array) -> Array:
    """An orthonormal basis of what the rows of `block` add to the orthonormal `basis`."""
    block = block / np.maximum(row_norms(block), 1e-300)[:, None]
    if not np.isfinite(block).all():
        return block[:0]
    for _ in range(3):
        block -= combine(overlaps(block, basis), basis)
        squares, rotation = np.linalg.eigh(overlaps(block, block))
        is_new = squares > 1e-14 * max(squares.max(initial=0), 1e-12)
        block = combine((rotation[:, is_new] / np.sqrt(squares[is_new])).T, block)
        if not len(block) or squares[is_new][0] > 1e-2:  # little cancelled, so little was lost
            break
    return block


def orthonormal_in_order(vectors: Array) -> Array:
    """Gram-Schmidt, for rows that are nearly orthogonal already."""
    vectors = vectors / row_norms(vectors)[:, None]
    return combine(np.linalg.inv(np.linalg.cholesky(overlaps(vectors, vectors))), vectors)


def _cost(a: Array, b: Array) -> float:
    return len(b) * (0.3 + len(a) / 40)
