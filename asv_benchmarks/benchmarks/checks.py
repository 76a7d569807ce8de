"""Errors of fitted models, measured with NumPy and SciPy alone."""

import numpy as np
import scipy.sparse as sp


def diffusion_residual(model):
    """The largest residual of P y = eigenvalue y, relative to (1 - eigenvalue) y."""
    kernel, Y = model.affinity_matrix_.astype(float), model.embedding_
    loads = kernel.sum(axis=1)[:, None] ** -model.alpha
    residuals = kernel @ (loads * Y) / (kernel @ loads) - Y * model.eigenvalues_
    return (
        np.linalg.norm(residuals, axis=0) / np.linalg.norm(Y, axis=0) / (1 - model.eigenvalues_)
    ).max()


def lle_residual(model, X, neighbors):
    """For A = I - W built afresh: how far each |A y|^2 is from its eigenvalue, relatively."""
    n, k = neighbors.shape
    weights = np.empty((n, k))
    for rows in np.array_split(np.arange(n), n * X.shape[1] // 10**6 + 1):
        offsets = X[neighbors[rows]].astype(float) - X[rows, None]
        grams = offsets @ offsets.mT
        grams += model.reg * np.trace(grams, axis1=1, axis2=2)[:, None, None] * np.eye(k)
        weights[rows] = np.linalg.solve(grams, np.ones((len(rows), k, 1)))[..., 0]
    weights /= weights.sum(axis=1, keepdims=True)
    W = sp.csr_array((weights.ravel(), neighbors.ravel(), np.arange(n + 1) * k), (n, n))
    Y = model.embedding_.astype(float)
    return np.abs(((Y - W @ Y) ** 2).sum(axis=0) / model.eigenvalues_ - 1).max()
