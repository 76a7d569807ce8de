"""Centres in float32, for products that bound squared distances; near ties are measured exactly."""

from typing import NamedTuple

from fastmanifold.runtime.compile import kernel
from fastmanifold.runtime.types import Array

FARTHEST = 1e9  # offsets are clipped here, which keeps float32 finite
FAR_SQUARE = 1e16  # past this, something may have been clipped
UNDERFLOW = 1e-30


class Centers(NamedTuple):
    """The last three are padded, by at least one centre that is infinitely far away."""

    exact: Array
    origin: Array
    scale: float
    rounded: Array  # (exact - origin) * scale
    squares: Array  # of those
    drifts: Array  # how far each has moved since the last call, times `scale`


@kernel(inline=True)
def rounding_margin(centers: Centers) -> float:
    """Bounds the error of a squared distance, relative to the two squared offsets."""
    return (centers.exact.shape[1] + 16) * 2.0**-23
