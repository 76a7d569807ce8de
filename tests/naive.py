"""Slow, obvious references. None of them calls the library."""

import numpy as np
from scipy.spatial.distance import cdist


def nearest(distances, k, skip_self=True):
    distances = distances.copy()
    if skip_self:
        np.fill_diagonal(distances, np.inf)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, indices, axis=1), indices


def knn_edges(distances, k):
    """Edge lengths, infinite where there is no edge."""
    listed = np.zeros(distances.shape, bool)
    np.put_along_axis(listed, nearest(distances, k)[1], True, axis=1)
    return np.where(listed | listed.T, distances, np.inf)


def radius_edges(distances, radius):
    return np.where((distances <= radius) & ~np.eye(len(distances), dtype=bool), distances, np.inf)


def edges_of(sparse):
    edges, entries = np.full(sparse.shape, np.inf), sparse.tocoo()
    edges[entries.row, entries.col] = entries.data
    return edges


def floyd_warshall(edges):
    paths = np.minimum(edges, edges.T)
    np.fill_diagonal(paths, 0)
    for via in range(len(paths)):
        paths = np.minimum(paths, paths[:, [via]] + paths[via])
    return paths


def joining_lengths(distances, labels):
    """The edge lengths of a minimum spanning tree of the parts, by Prim's method."""
    joined, lengths = labels == labels[0], []
    while not joined.all():
        reach = distances[joined].min(axis=0) + np.where(joined, np.inf, 0)
        lengths.append(reach.min())
        joined |= labels == labels[reach.argmin()]
    return np.sort(lengths)


def centered_kernel(distances):
    centering = np.eye(len(distances)) - 1 / len(distances)
    return -centering @ distances**2 @ centering / 2


def fix_signs(vectors):
    largest = np.argmax(np.abs(vectors) >= np.abs(vectors).max(axis=0) * (1 - 1e-6), axis=0)
    return vectors * np.sign(vectors[largest, np.arange(vectors.shape[1])])


def classical_scaling(distances, k):
    values, vectors = np.linalg.eigh(centered_kernel(distances))
    values, vectors = values[::-1][:k], vectors[:, ::-1][:, :k]
    return fix_signs(vectors) * np.sqrt(values), values


def residual_variance(distances, embedding):
    i, j = np.triu_indices(len(distances), 1)
    embedded = np.sqrt(np.cumsum((embedding[i] - embedding[j]) ** 2, axis=1))
    return [1 - np.corrcoef(distances[i, j], column)[0, 1] ** 2 for column in embedded.T]


def lle_residual(X, k, reg=1e-3):
    """I - W, for standard LLE."""
    residual = np.eye(len(X))
    for i, near in enumerate(nearest(cdist(X, X), k)[1]):
        gram = (X[near] - X[i]) @ (X[near] - X[i]).T
        weights = np.linalg.solve(gram + reg * np.trace(gram) * np.eye(k), np.ones(k))
        residual[i, near] -= weights / weights.sum()
    return residual


def hessian_cost(X, k, d):
    """Donoho and Grimes's quadratic form; a point that nobody lists joins its own patch."""
    lists, cost = nearest(cdist(X, X), k)[1], np.zeros((len(X), len(X)))
    for i, patch in enumerate(lists):
        patch = patch if i in lists else np.r_[patch, i]
        tangent = np.linalg.svd(X[patch] - X[patch].mean(axis=0))[0][:, :d]
        squares = [tangent[:, a] * tangent[:, b] for a in range(d) for b in range(a, d)]
        hessian = np.linalg.qr(np.column_stack([np.ones(len(patch)), tangent, *squares]))[0][
            :, d + 1 :
        ]
        cost[np.ix_(patch, patch)] += hessian @ hessian.T
    return cost


def markov_matrix(kernel, alpha):
    """The transition matrix and its equilibrium."""
    kernel = kernel / np.outer(kernel.sum(axis=1), kernel.sum(axis=1)) ** alpha
    return kernel / kernel.sum(axis=1, keepdims=True), kernel.sum(axis=1) / kernel.sum()


def diffusion_modes(kernel, alpha, count):
    transition, equilibrium = markov_matrix(kernel, alpha)
    root = np.sqrt(equilibrium)[:, None]
    values, vectors = np.linalg.eigh(root * transition / root.T)
    return values[::-1][1 : count + 1], fix_signs((vectors / root)[:, ::-1][:, 1 : count + 1])


def local_kernel(distances, k):
    reach = nearest(distances, k)[0][:, -1]
    return np.exp(-4 * (knn_edges(distances, k) / np.maximum.outer(reach, reach)) ** 2) + np.eye(
        len(reach)
    )


def lloyd(X, centers, weights, steps):
    for _ in range(steps):
        labels = cdist(X, centers, "sqeuclidean").argmin(axis=1)
        shares = (labels == np.arange(len(centers))[:, None]) * weights
        centers = shares @ X / shares.sum(axis=1, keepdims=True)
    return centers


def kmeans_plus_plus(X, weights, k, rng):
    def draw(masses, uniform):
        return np.cumsum(masses).searchsorted(uniform * masses.sum(), "right")

    squares, chosen = cdist(X, X, "sqeuclidean"), [draw(weights, rng.random())]
    for uniform in np.sort(rng.random((k, 2 + int(np.log(k)))))[:-1]:
        closest = squares[chosen].min(axis=0)
        trials = draw(closest * weights, uniform)
        chosen.append(trials[(np.minimum(squares[trials], closest) @ weights).argmin()])
    return X[chosen]


def smacof(distances, weights, start, steps):
    """The embedding after so many Guttman transforms, and its stress."""

    def laplacian(matrix):
        return np.diag(matrix.sum(axis=1)) - matrix

    Y, inverse = start, np.linalg.pinv(laplacian(weights), hermitian=True, rtol=1e-10)
    for _ in range(steps):
        embedded = cdist(Y, Y)
        Y = inverse @ laplacian(weights * distances / np.where(embedded, embedded, np.inf)) @ Y
    return Y, (weights * (cdist(Y, Y) - distances) ** 2).sum() / 2


def trustworthiness(given, embedded, k):
    n = len(given)
    ranks = np.zeros((n, n), int)
    np.put_along_axis(ranks, nearest(given, n - 1)[1], np.arange(1, n), axis=1)
    excess = np.maximum(np.take_along_axis(ranks, nearest(embedded, k)[1], axis=1) - k, 0)
    return 1 - 2 * excess.sum() / (n * k * (2 * n - 3 * k - 1))
