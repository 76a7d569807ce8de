"""Curved sheets in three dimensions, with the flat coordinates that a method should recover."""

import numpy as np

from fastmanifold.runtime.parameters import check_integer, check_number, check_seed
from fastmanifold.runtime.types import Array, Seed

__all__ = ["make_s_curve", "make_swiss_roll"]


def make_s_curve(
    n_samples: int = 1000, *, noise: float = 0.0, random_state: Seed = 0
) -> tuple[Array, Array]:
    """Sample an S-shaped sheet, 3 pi long and 2 wide, evenly.

    Parameters
    ----------
    n_samples : int, default=1000
    noise : float, default=0
        The standard deviation of Gaussian noise added to X.
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    X : ndarray of shape (n_samples, 3)
    flat : ndarray of shape (n_samples, 2)
        The distance along the sheet and across it.
    """
    rng = _start(n_samples, noise, random_state)
    along, across = 3 * np.pi * (rng.random(n_samples) - 0.5), 2 * rng.random(n_samples)
    X = np.c_[np.sin(along), across, np.sign(along) * (np.cos(along) - 1)]
    return _blur(X, noise, rng), np.c_[along, across]


def make_swiss_roll(
    n_samples: int = 1000, *, noise: float = 0.0, hole: bool = False, random_state: Seed = 0
) -> tuple[Array, Array]:
    """Sample a rolled sheet, 21 wide, evenly in angle as scikit-learn does.

    Takes and returns what `make_s_curve` does. With `hole`, the middle ninth is left empty.
    """
    rng = _start(n_samples, noise, random_state)
    square = rng.random((2, n_samples))
    while hole and (inside := (np.abs(square - 0.5) < 1 / 6).all(axis=0)).any():
        square[:, inside] = rng.random((2, inside.sum()))
    angle, across = 1.5 * np.pi * (1 + 2 * square[0]), 21 * square[1]
    X = np.c_[angle * np.cos(angle), across, angle * np.sin(angle)]
    arc_length = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    return _blur(X, noise, rng), np.c_[arc_length, across]


def _start(n_samples: int, noise: float, random_state: Seed) -> np.random.Generator:
    check_integer(n_samples, "n_samples")
    check_number(noise, "noise")
    return check_seed(random_state)


def _blur(X: Array, noise: float, rng: np.random.Generator) -> Array:
    return X + rng.normal(scale=noise, size=X.shape) if noise else X
