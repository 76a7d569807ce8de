"""Telling a new direction from a harmonic, which is a function of the coordinates before it."""

import numpy as np

from fastmanifold.graph.metric import Metric
from fastmanifold.graph.search import build_index
from fastmanifold.runtime.arrays import evenly_spaced
from fastmanifold.runtime.types import Array

_SAMPLE, _NEIGHBORS = 5000, 10
_LEAST_NEW = 0.5


def independent_columns(functions: Array, count: int) -> tuple[list[int], bool]:
    """Choose columns in turn, each the first that those chosen leave mostly unexplained.

    Where there is none, the least explained stands in, and the second result is False.
    """
    sample = functions[evenly_spaced(len(functions), _SAMPLE)]
    chosen, are_all_new = [0], True
    while len(chosen) < count:
        shares = _unexplained_shares(np.ascontiguousarray(sample[:, chosen]), sample)
        shares[chosen] = -1
        are_all_new &= bool(shares.max() >= _LEAST_NEW)
        best = int(np.argmax(shares >= min(_LEAST_NEW, shares.max())))
        # Eigenvalues that nearly tie mix a direction with a harmonic; take the purer of the two.
        if best + 1 < len(shares) and shares[best] < 0.8 and shares[best + 1] > shares[best]:
            best += 1
        chosen.append(best)
    return sorted(chosen), are_all_new


def _unexplained_shares(known: Array, functions: Array) -> Array:
    """Of each function's variance, what its mean over the nearest other rows fails to predict."""
    index = build_index(known, Metric.resolve(known, "euclidean"))
    _, near = index.nearest(min(_NEIGHBORS, len(known) - 1), places=index.rows)
    return (functions - functions[near].mean(axis=1)).var(axis=0) / functions.var(axis=0)
