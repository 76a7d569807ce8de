"""Choosing the origin and scale in which rows lose least by being rounded to float32."""

from functools import partial

import numpy as np

from fastmanifold.kernels.rounding import Frame, round_rows
from fastmanifold.runtime.threads import launch
from fastmanifold.runtime.types import Array
from fastmanifold.runtime.validation import read_only


def frame_around(X: Array) -> Frame:
    """From nine rows. The origin is a median of medians, since an outlier would move a mean."""
    sample = X[np.arange(9) * len(X) // 9].astype(float)
    origin = _median_of_three(*_median_of_three(*sample.reshape(3, 3, -1)))
    reach = np.sort(np.abs(sample - origin).max(axis=1))
    return Frame(origin, 1 / max(reach[4] or reach[-1] or 1.0, 1e-40))


def to_single(X: Array, frame: Frame, spare_columns: int = 0) -> tuple[Array, Array]:
    """The rounded rows, and their squared lengths."""
    rounded, squares = np.empty((len(X), X.shape[1] + spare_columns), np.float32), np.empty(len(X))
    task = partial(round_rows, read_only(X), frame, rounded, squares)
    launch(task, len(X), cost=5 + X.shape[1] / 2)
    return rounded, squares


def _median_of_three(a: Array, b: Array, c: Array) -> Array:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
