"""One fused pass of SMACOF: the stress of an embedding, and the pull of each pair on its points.

A pair at distance d with target t pulls its first point by weight * t / d times their difference,
and its second point by the opposite.
"""

from typing import NamedTuple

import numpy as np

from fastmanifold.kernels.simd import lane_sum, load, multiply_add, splat, sqrt, store, where, widen
from fastmanifold.kernels.triangle import PANEL
from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array


class Side(NamedTuple):
    """Points, with a column for each."""

    axes: Array
    weights: Array
    pulls: Array


@kernel
def pull_panel(
    targets: Array,
    rows: Side,
    first_row: int,
    lanes: Side,
    first_lane: int,
    halved: int,
    sums: Array,
) -> None:
    """Add the pairs of the points from `first_row` on with the PANEL points from `first_lane`.

    A target of NaN is missing. The first `halved` rows hold each of their pairs twice. Lane by
    lane, `sums` gathers the stress and the weighted squared distances.
    """
    stress = spread = splat(0.0, PANEL)
    lane_weights = load(lanes.weights, first_lane, PANEL)
    for i in range(len(targets)):
        row, square = first_row + i, splat(0.0, PANEL)
        for k in range(len(rows.axes)):
            gap = load(lanes.axes, (k, first_lane), PANEL) - rows.axes[k, row]
            square = multiply_add(gap, gap, square)
        target, distance = widen(load(targets, i, PANEL)), sqrt(square)
        weight = where(target >= 0.0, lane_weights * (rows.weights[row] / (1 + (i < halved))), 0.0)
        target = where(target >= 0.0, target, 0.0)
        stress = multiply_add(weight, (distance - target) * (distance - target), stress)
        spread = multiply_add(weight, square, spread)
        ratio = where(square > 0.0, weight * target / distance, 0.0)
        for k in range(len(rows.axes)):
            pull = ratio * (load(lanes.axes, (k, first_lane), PANEL) - rows.axes[k, row])
            store(lanes.pulls, (k, first_lane), load(lanes.pulls, (k, first_lane), PANEL) + pull)
            rows.pulls[k, row] -= lane_sum(pull)
    store(sums, 0, load(sums, 0, PANEL) + stress)
    store(sums, PANEL, load(sums, PANEL, PANEL) + spread)


@kernel
def measure_pairs(points: Array, ends: Array, distances: Array, start: int, stop: int) -> None:
    for pair in range(start, stop):
        i, j, square = ends[0, pair], ends[1, pair], 0.0
        for k in range(points.shape[1]):
            square += (points[i, k] - points[j, k]) ** 2
        distances[pair] = np.sqrt(square)


@kernel
def pull_pairs(
    points: Array,
    ends: Array,
    strengths: Array,
    distances: Array,
    pulls: Array,
    start: int,
    stop: int,
) -> None:
    """Add listed pairs, each with its weight times its target as `strengths`. Points are rows."""
    for pair in range(start, stop):
        if distances[pair] > 0:
            i, j, ratio = ends[0, pair], ends[1, pair], strengths[pair] / distances[pair]
            for k in range(points.shape[1]):
                pull = ratio * (points[i, k] - points[j, k])
                pulls[i, k] += pull
                pulls[j, k] -= pull
