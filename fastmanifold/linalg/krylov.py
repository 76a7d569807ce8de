"""The largest eigenpairs of a symmetric operator, checked by their residuals.

The method works on blocks, so it finds every copy of a repeated eigenvalue, which Lanczos on one
vector can miss without a sign. Vectors are rows throughout.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from fastmanifold.runtime.memory import require_memory
from fastmanifold.runtime.messages import ConvergenceError
from fastmanifold.runtime.types import Array
from fastmanifold.runtime.validation import check_choice, check_integer, check_number

Operator = Callable[[Array], Array]

_ALWAYS_DENSE = 100
_MOST_BLOCKS = 8
_TIE = 1e-10
_DEFAULT_STEPS = 500


class Eigenpairs(NamedTuple):
    values: Array  # descending
    vectors: Array
    images: Array  # the operator times each vector
    steps: int = 1


class SolverOptions(NamedTuple):
    """The user's `eigen_solver`, `tol` and `max_iter`; 0 and None leave them to the method."""

    name: str = "auto"
    tol: float = 0.0
    max_iter: int | None = None

    def checked(self) -> "SolverOptions":
        check_choice(self.name, "eigen_solver", ["auto", "dense", "arpack"])
        check_number(self.tol, "tol")
        check_integer(self.max_iter, "max_iter", also=[None])
        return self

    def check_room(self, size: int) -> None:
        if self.name == "dense":
            purpose = f"A dense eigenproblem of size {size:,}"
            require_memory(48.0 * size**2, purpose, "Use eigen_solver='auto'.")


def largest_eigenpairs(
    apply: Operator,
    start: Array,
    count: int,
    options: SolverOptions,
    rng: np.random.Generator,
    *,
    tol: float,
    noise: float = 1e-12,
) -> Eigenpairs:
    """The `count` largest by value, from a `start` block of at least that many vectors.

    Each residual ends below `tol` times its eigenvalue, or `noise` times the operator's norm.
    """
    width, size = start.shape
    if options.name == "dense" or size <= max(_ALWAYS_DENSE, 10 * width):
        matrix = apply(np.eye(size))
        values, vectors = dense_eigenpairs(matrix, min(width, size))
        return _leading(Eigenpairs(values, vectors, vectors @ matrix), count)
    tol = max(options.tol, 1e-13) if options.tol else tol
    if options.name == "arpack":  # its answer is checked, and completed, like any other start
        start = np.vstack([_arpack(apply, size, count, options, rng), start[count:]])
    steps = options.max_iter or _DEFAULT_STEPS
    return _leading(_block_krylov(apply, start, count, tol, noise, steps), count)


def _leading(pairs: Eigenpairs, count: int) -> Eigenpairs:
    """The first pairs. Among equal eigenvalues, a fixed rule and not rounding picks the vectors."""
    values, vectors, images, steps = pairs
    differs = -np.diff(values) > _TIE * np.abs(values[1:])
    for tied in np.split(np.arange(len(values)), np.flatnonzero(differs) + 1):
        if len(tied) > 1 and tied[0] < count:
            fixed = np.random.default_rng(0).uniform(-1, 1, (len(tied), vectors.shape[1]))
            turn = np.linalg.qr(vectors[tied] @ fixed.T)[0].T
            vectors[tied], images[tied] = turn @ vectors[tied], turn @ images[tied]
    return Eigenpairs(values[:count], vectors[:count], images[:count], steps)


def dense_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues, descending, and their vectors as rows."""
    size = len(matrix)
    if count > size // 6:  # then all of them come faster
        values, vectors = np.linalg.eigh(matrix)
    else:
        wanted = size - count, size - 1
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=wanted, check_finite=False)
        if len(values) < count:  # LAPACK can lose some of a tight cluster
            values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], np.ascontiguousarray(vectors.T[::-1][:count])


def orthonormalize(block: Array, basis: Array) -> Array:
    """An orthonormal basis of what the rows of `block` add to the orthonormal `basis`."""
    lengths = np.sqrt(np.einsum("ij,ij->i", block, block))
    block = block / np.maximum(lengths, 1e-300)[:, None]
    for _ in range(3):
        block -= (block @ basis.T) @ basis
        squares, rotation = np.linalg.eigh(block @ block.T)
        is_new = squares > 1e-14
        block = (rotation[:, is_new] / np.sqrt(squares[is_new])).T @ block
        if not len(block) or squares[is_new][0] > 1e-2:  # little cancelled, so little was lost
            break
    return block


def _block_krylov(
    apply: Operator, block: Array, count: int, tol: float, noise: float, max_steps: int
) -> Eigenpairs:
    """Grow a basis by the residuals of its best Ritz pairs; when full, restart from those."""
    width, size = block.shape
    capacity = min(size, width * _MOST_BLOCKS)
    require_memory(
        16.0 * (capacity + 2 * width) * size, f"Finding {count} eigenvectors", "Lower n_components."
    )
    basis, images = np.empty((2, capacity, size))
    projected, used = np.zeros((capacity, capacity)), 0
    for step in range(1, max_steps + 1):
        block = orthonormalize(block, basis[:used])
        new, used = slice(used, used + len(block)), used + len(block)
        basis[new], images[new] = block, apply(block)
        projected[new, :used] = images[new] @ basis[:used].T
        values, rotation = np.linalg.eigh(projected[:used, :used])
        values, rotation = values[::-1], np.ascontiguousarray(rotation.T[::-1])

        vectors, mapped = rotation[:width] @ basis[:used], rotation[:width] @ images[:used]
        block = mapped - values[:width, None] * vectors
        residuals = np.linalg.norm(block[:count], axis=1)
        allowed = np.maximum(tol * np.abs(values[:count]), noise * np.abs(values).max())
        if (residuals <= allowed).all():
            return Eigenpairs(values[:width], vectors, mapped, step)
        if used + width > capacity:
            best = rotation[: capacity // 2]
            basis[: len(best)], images[: len(best)] = best @ basis[:used], best @ images[:used]
            used = len(best)
            projected[:used, :used] = np.diag(values[:used])
    raise ConvergenceError(
        f"The eigensolver did not converge in {max_steps} steps: eigenvector "
        f"{np.argmax(residuals > allowed)} is among eigenvalues that nearly tie. Raise max_iter or "
        "tol, or lower n_components."
    )


def _arpack(
    apply: Operator, size: int, count: int, options: SolverOptions, rng: np.random.Generator
) -> Array:
    operator = LinearOperator((size, size), lambda x: apply(x.reshape(1, -1))[0], dtype=float)
    try:
        _, vectors = eigsh(
            operator, count, which="LA", v0=rng.normal(size=size), tol=options.tol,
            maxiter=options.max_iter, rng=rng,
        )  # fmt: skip
    except ArpackError as error:
        raise ConvergenceError(
            f"{error}. Eigenvalues probably nearly tie: raise max_iter, or use eigen_solver='auto'."
        ) from None
    return vectors.T
