"""The one rule that fixes the sign of an eigenvector."""

import numpy as np

from fastmanifold.runtime.types import Array


def column_signs(vectors: Array, rows: Array | None = None) -> Array:
    """The signs that make positive each column's first entry within 1e-6 of its largest magnitude.

    `rows` gives the entries' order, if that is not the stored one.
    """
    signs = np.ones(vectors.shape[1])
    for j, column in enumerate(vectors.T):
        magnitudes = np.abs(column)
        largest = np.flatnonzero(magnitudes >= magnitudes.max() * (1 - 1e-6))
        if column[largest[0 if rows is None else rows[largest].argmin()]] < 0:
            signs[j] = -1
    return signs
