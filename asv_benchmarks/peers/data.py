"""The inputs. A case whose file is absent is skipped."""

import gzip
import os
from functools import cache
from pathlib import Path

import numpy as np

import fastmanifold as fm


def roll(n, seed=0):
    return fm.datasets.make_swiss_roll(n, random_state=seed)[0]


@cache
def fashion():
    """Fashion-MNIST (Zalando, MIT licence), by default from Debian's dataset-fashion-mnist."""
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    files = [folder / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
    pixels = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=16) for f in files]
    return np.concatenate(pixels).reshape(-1, 784) / np.float32(255)


def real(name):
    return np.load(Path(os.environ.get("FASTMANIFOLD_DATA", "."), f"{name}.npz"))["X"]
