"""The grid's inputs, by name: a kind, then rows x columns, then "f4" for float32."""

from functools import lru_cache

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_digits

from ..peers.data import fashion, real, roll


def manifold(rng, n, width, dimension):
    """A cube, bent by random waves into more columns."""
    waves = rng.normal(size=(dimension, width)) * 2 / dimension**0.5
    return np.sin(rng.random((n, dimension)) @ waves + rng.uniform(0, 7, width))


def clusters(rng, n, width, apart):
    return (
        rng.normal(size=(n, width)) + apart * rng.normal(size=(8, width))[rng.integers(8, size=n)]
    )


def words(rng, n, width):
    """Sparse counts of 60 draws a row, from columns that are common and rare as words are."""
    columns = (width ** rng.random(60 * n)).astype(np.int32) - 1
    return sp.csr_array((rng.random(60 * n), (np.arange(n, dtype=np.int32).repeat(60), columns)))


_KINDS = {
    "roll": lambda rng, n, width: roll(n, seed=3),
    "noise": lambda rng, n, width: rng.normal(size=(n, width)),
    "tails": lambda rng, n, width: rng.standard_t(1.5, size=(n, width)),
    "clusters": lambda rng, n, width: clusters(rng, n, width, 3),
    "islands": lambda rng, n, width: clusters(rng, n, width, 1e3),
    "repeats": lambda rng, n, width: manifold(rng, n // 3, width, 3)[rng.integers(n // 3, size=n)],
    "sparse": words,
    "fashion": lambda rng, n, width: fashion()[:n].astype(float),
    "digits": lambda rng, n, width: load_digits().data,
}


@lru_cache(1)
def load(name):
    kind, shape, *single = name.split()
    n, width = map(int, shape.split("x"))
    rng = np.random.default_rng([n, width])
    if kind in _KINDS:
        X = _KINDS[kind](rng, n, width)
    elif kind.endswith("-d"):
        X = manifold(rng, n, width, int(kind[:-2]))
    else:
        X = real(kind)[:n]
    return X.astype(np.float32 if single else np.float64)


SMALL = [
    "roll 200x3", "noise 200x16 f4", "noise 250x900", "2-d 300x4096 f4", "guo2010 428x48",
    "isomap_faces_32 698x1024 f4", "1-d 700x40", "clusters 900x2 f4", "tails 1100x25",
    "sparse 1200x5000", "islands 1300x60", "coil20 1440x1024 f4", "noise 1500x130 f4",
    "digits 1797x64", "frey_faces 1965x560", "repeats 2000x12", "30-d 2200x300 f4", "6-d 2500x20",
]  # fmt: skip
MEDIUM = [
    "3-d 7000x2048 f4", "noise 8000x8", "sparse 9000x30000 f4", "fashion 12000x784 f4",
    "islands 13000x40 f4", "tails 14000x100", "noise 15000x400 f4", "10-d 16000x50",
    "noise 17000x20 f4", "mammoth_50k 50000x3",
]  # fmt: skip
LARGE = [
    "clusters 150000x6 f4", "2-d 200000x30", "alanine_dipeptide 400000x4", "tails 1000000x2 f4",
]  # fmt: skip
