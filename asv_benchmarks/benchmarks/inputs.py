"""Generated inputs, so that the suite needs no file and no network."""

import numpy as np

import fastmanifold as fm


def roll(n):
    return fm.datasets.make_swiss_roll(n)[0]


def images(n, width=784):
    """Like image data: many columns, whose variance falls off slowly."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((n, width), np.float32) / np.arange(1, width + 1, dtype=np.float32)


def named(name):
    """For example "roll 10000"."""
    kind, n = name.split()
    return {"roll": roll, "images": images}[kind](int(n))
