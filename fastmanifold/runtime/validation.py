"""All checks of users' data and parameters. Kernels trust what passes through here."""

from collections.abc import Collection
from datetime import date, timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from fastmanifold.runtime.types import Array, Matrix, MatrixLike, Seed

#: Beyond this and its inverse, high powers of distances leave the range of float64.
LARGEST_MAGNITUDE = 1e30
MOST_ROWS = 2**31 - 2  # row numbers are int32

_BLOCK_ENTRIES = 1 << 16


def check_matrix(X: MatrixLike, *, name: str = "X", min_rows: int = 1) -> Matrix:
    """Return finite float32 or float64 rows: a read-only C array, or a canonical `csr_array`."""
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    given = getattr(X, "dtype", None)
    is_single = isinstance(given, np.dtype) and given.type is np.float32  # of either byte order
    try:
        X = check_array(
            X,
            accept_sparse=True,
            dtype=np.float32 if is_single else [np.float64, np.float32],
            order="C",
            ensure_all_finite=False,
            ensure_min_samples=min_rows,
            input_name=name,
        )
    except (ValueError, TypeError):
        _refuse_text(X, name)
        raise
    if max(X.shape) > MOST_ROWS:
        raise ValueError(f"{name} has shape {X.shape}; the limit is {MOST_ROWS:,} either way.")
    X = _canonical_csr(X) if sp.issparse(X) else read_only(X)
    largest = _largest_magnitude(X, name)
    if min_rows > 1 and 0 < largest < 1 / LARGEST_MAGNITUDE:  # new points may lie anywhere
        raise ValueError(
            f"The largest magnitude in {name} is {largest:g}; it must reach "
            f"{1 / LARGEST_MAGNITUDE:g}. Rescale the data."
        )
    return X


def read_only(array: Array) -> Array:
    """A view with the one layout that kernels are compiled for, which also guards the original."""
    view = np.require(array, requirements=["C", "A", "E"]).view()
    view.flags.writeable = False
    return view


def check_distances(distances: Matrix, *, square: bool, name: str = "X") -> None:
    """Refuse a precomputed matrix or graph that cannot hold distances."""
    if square and distances.shape[0] != distances.shape[1]:
        raise ValueError(
            f"Precomputed distances must be square, but {name} has shape {distances.shape}."
        )
    values = _stored_values(distances)
    if values.min(initial=0) < 0:
        where = _locate(distances, int(np.argmax(values < 0)))
        raise ValueError(f"Negative values in data: {name} has a negative distance at {where}.")
    if square and not sp.issparse(distances):
        _refuse_asymmetry(distances, name)


def check_rows(rows: Any, n_rows: int, name: str) -> Array:
    """Return row numbers as a 1-D array; negative ones count from the end."""
    array = np.atleast_1d(rows)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"{name} must be a row number or a list of them; got {rows!r}.")
    outside = (array < -n_rows) | (array >= n_rows)
    if outside.any():
        raise ValueError(f"{name} holds {array[outside][0]}, but there are {n_rows} rows.")
    return array.astype(np.int64) % n_rows


def check_weights(weights: Any, n_rows: int) -> Array:
    """Return a weight for each row; a single number serves all."""
    array = np.asarray(weights, dtype=float)
    array = np.full(n_rows, array) if array.ndim == 0 else array
    if array.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {array.shape}, but X has {n_rows} rows.")
    if not (is_valid := (array >= 0) & (array <= LARGEST_MAGNITUDE)).all():
        row = np.argmin(is_valid)
        raise ValueError(
            f"sample_weight must be finite and not negative; row {row} has {array[row]}."
        )
    if not array.any():
        raise ValueError("Every weight in sample_weight is zero.")
    return read_only(array)


def check_integer(value: Any, name: str, *, least: int = 1, also: Collection[Any] = ()) -> None:
    if not _is_one_of(value, also) and not (_is_a(value, Integral) and value >= least):
        _refuse(value, name, [f"an integer of at least {least}", *map(repr, also)])


def check_number(
    value: Any, name: str, *, positive: bool = False, also: Collection[Any] = ()
) -> None:
    """Accept a finite number that is not negative (nor zero, if `positive`), or one of `also`."""
    valid = _is_a(value, Real) and 0 <= value < np.inf and (value > 0 or not positive)
    if not valid and not _is_one_of(value, also):
        kind = "a positive number" if positive else "a number of at least 0"
        _refuse(value, name, [kind, *map(repr, also)])


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    if not _is_one_of(value, choices):
        _refuse(value, name, [repr(choice) for choice in choices])


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and not (_is_a(n_jobs, Integral) and n_jobs != 0):
        _refuse(n_jobs, "n_jobs", ["None", "an integer other than 0"])


def check_seed(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if not isinstance(random_state, np.random.Generator):
        check_integer(random_state, "random_state", least=0, also=[None])
    return np.random.default_rng(random_state)


def _is_a(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_one_of(value: Any, choices: Collection[Any]) -> bool:
    return isinstance(value, str | bool | np.bool_ | None) and value in choices


def _refuse(value: Any, name: str, allowed: list[str]) -> None:
    raise ValueError(f"{name} must be {' or '.join(allowed)}; got {value!r}.")


def _canonical_csr(X: Matrix) -> Matrix:
    X = sp.csr_array(X, copy=True)
    X.check_format()  # kernels do not check indices
    X.sum_duplicates()
    return X


def _stored_values(X: Matrix) -> Array:
    return X.data if sp.issparse(X) else X.reshape(-1)


def _locate(X: Matrix, position: int) -> str:
    if sp.issparse(X):
        return (
            f"row {np.searchsorted(X.indptr, position, 'right') - 1}, column {X.indices[position]}"
        )
    return "row {}, column {}".format(*divmod(position, X.shape[1]))


def _refuse_text(X: MatrixLike, name: str) -> None:
    """Name the first cell that holds text or a date, if that is why the conversion failed."""
    cells = np.asarray(X, dtype=object)
    if cells.ndim != 2:
        return
    labels = list(getattr(X, "columns", range(cells.shape[1])))
    for (row, column), cell in np.ndenumerate(cells):
        if isinstance(cell, str | bytes | date | timedelta):
            try:
                float(cell)  # type: ignore[arg-type]
            except (ValueError, TypeError):
                kind = "text" if isinstance(cell, str | bytes) else "times"
                raise ValueError(
                    f"{name} has {kind} in column {labels[column]!r} ({cell!r} in row {row}). "
                    "Drop that column, or turn it into numbers."
                ) from None


def _largest_magnitude(X: Matrix, name: str) -> float:
    """Raises if that is NaN, infinite or past the limit."""
    values, largest = _stored_values(X), 0.0
    for start in range(0, len(values), _BLOCK_ENTRIES):  # blocks are read twice from the cache
        block = values[start : start + _BLOCK_ENTRIES]
        magnitude = max(float(block.max()), -float(block.min()))
        if not magnitude <= LARGEST_MAGNITUDE:
            position = start + int(np.argmin(np.abs(block, dtype=float) <= LARGEST_MAGNITUDE))
            value, where = values[position], _locate(X, position)
            if np.isfinite(value):
                raise ValueError(
                    f"{name} has {value:g} at {where}; the limit is {LARGEST_MAGNITUDE:g}. "
                    "Rescale the data."
                )
            kind = "NaN" if np.isnan(value) else "infinity"
            raise ValueError(f"{name} contains {kind}, first at {where}. Drop or fill such rows.")
        largest = max(largest, magnitude)
    return largest


def _refuse_asymmetry(distances: Array, name: str, tile: int = 256) -> None:
    # Distances computed through dot products are only good to the root of the precision.
    slack = 4 * np.sqrt(np.finfo(distances.dtype).eps) * distances.max()
    if distances.diagonal().max() > slack:
        row = int(np.argmax(distances.diagonal() > slack))
        raise ValueError(
            f"Precomputed distances must have a zero diagonal, but {name}[{row}, {row}] is "
            f"{distances[row, row]:g}. Are these similarities?"
        )
    for top in range(0, len(distances), tile):
        for left in range(top, len(distances), tile):
            rows, columns = slice(top, top + tile), slice(left, left + tile)
            differs = np.abs(distances[rows, columns] - distances[columns, rows].T) > slack
            if differs.any():
                i, j = np.argwhere(differs)[0] + (top, left)
                raise ValueError(
                    f"Precomputed distances must be symmetric, but {name}[{i}, {j}] is "
                    f"{distances[i, j]:g} and {name}[{j}, {i}] is {distances[j, i]:g}."
                )
