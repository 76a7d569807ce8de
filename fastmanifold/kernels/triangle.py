"""Sums over a symmetric distance matrix, of which only the lower triangle is at hand.

It comes in panels of 32 columns. Panel b has the rows from 32 b on, and starts at row starts[b] of
`panels`. Rows and weights past the matrix's end are zero.
"""

from fastmanifold.kernels.simd import STRIP, Vector, load, multiply_add, splat, sqrt, store, widen
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array

PANEL = 32
VECTORS = 16


@kernel(inline=True)
def _add_product(
    tile: Array, down: int, across: int, vectors: Array, source: int, out: Array, target: int
) -> None:
    """out[target:] += tile @ vectors[source:], for a flat tile with the given steps."""
    for lane in range(0, VECTORS, STRIP):
        for i in range(0, PANEL, 4):
            a = b = c = d = splat(0.0, STRIP)
            for j in range(PANEL):
                x, entry = load(vectors, (source + j, lane), STRIP), i * down + j * across
                a = multiply_add(x, tile[entry], a)
                b = multiply_add(x, tile[entry + down], b)
                c = multiply_add(x, tile[entry + 2 * down], c)
                d = multiply_add(x, tile[entry + 3 * down], d)
            _add_to(out, (target + i, lane), a)
            _add_to(out, (target + i + 1, lane), b)
            _add_to(out, (target + i + 2, lane), c)
            _add_to(out, (target + i + 3, lane), d)


@kernel(inline=True)
def _add_to(out: Array, index: tuple[int, int], sums: Vector) -> None:
    store(out, index, load(out, index, STRIP) + sums)


@kernel
def multiply_squares(
    vectors: Array, out: Array, tile: Array, panels: Array, starts: Array, begin: int, end: int
) -> None:
    """Add the squared panels begin:end, and their mirror images, times `vectors` to `out`.

    Those two have the shape (groups, rows, VECTORS).
    """
    for panel in range(begin, end):
        column = panel * PANEL
        for row in range(column, vectors.shape[1], PANEL):
            for i in range(PANEL):
                distances = widen(load(panels, starts[panel] + row - column + i, PANEL))
                store(tile, i * PANEL, distances * distances)
            for group in range(len(vectors)):
                _add_product(tile, PANEL, 1, vectors[group], column, out[group], row)
                if row > column:
                    _add_product(tile, 1, PANEL, vectors[group], row, out[group], column)


@kernel
def sum_moments(
    axes: Array, weights: Array, sums: Array, panels: Array, starts: Array, begin: int, end: int
) -> None:
    """Weighted sums over the pairs of the panels begin:end, for correlating two distances.

    With d the given distance and e that over the first k + 1 `axes`, sums[k] gathers (e, e^2, d e),
    and the last entry (d, d^2, 1), lane by lane.
    """
    for panel in range(begin, end):
        column = panel * PANEL
        for row in range(column, len(weights)):
            mirrored = 1.0 if row < column + PANEL else 2.0
            weight = load(weights, column, PANEL) * (weights[row] * mirrored)
            given = widen(load(panels, starts[panel] + row - column, PANEL))
            square = splat(0.0, PANEL)
            for k in range(len(axes)):
                gap = load(axes, (k, column), PANEL) - axes[k, row]
                square = multiply_add(gap, gap, square)
                weighted = weight * sqrt(square)
                _gather(sums, k, weighted, weight * square, weighted * given)
            _gather(sums, len(axes), weight * given, weight * given * given, weight)


@kernel(inline=True)
def _gather(sums: Array, k: int, first: Vector, second: Vector, third: Vector) -> None:
    store(sums, (k, 0), load(sums, (k, 0), PANEL) + first)
    store(sums, (k, 1), load(sums, (k, 1), PANEL) + second)
    store(sums, (k, 2), load(sums, (k, 2), PANEL) + third)
