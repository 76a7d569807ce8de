"""k-means, PCA, stress MDS and trustworthiness."""

import faiss
import numpy as np
from sklearn import cluster, decomposition, manifold
from sklearnex.cluster import KMeans as IntelKMeans

import fastmanifold as fm

from .data import fashion, real, roll
from .harness import Row, case, fastest, peak_gigabytes, race
from .isomap import disparity
from .spectral import angle


def lloyd_row(data, X, target):
    start = X[np.random.default_rng(0).choice(len(X), 100, replace=False)]
    options = {"n_clusters": 100, "init": start, "max_iter": 50, "tol": 0}
    by_faiss = faiss.Kmeans(X.shape[1], 100, niter=50, max_points_per_centroid=len(X))
    ours, *peers = race(
        lambda: fm.KMeans(**options).fit(X).inertia_,
        lambda: cluster.KMeans(**options).fit(X).inertia_,
        lambda: by_faiss.train(X, init_centroids=start),
        lambda: IntelKMeans(**options).fit(X),
    )
    name, peer = fastest(["scikit-learn", "faiss", "scikit-learn-intelex"], peers)
    work = f"k-means, {data}, 100 given centres, 50 steps"
    error = abs(ours.result / peers[0].result - 1)
    return Row(work, name, peer.seconds, ours.seconds, target, "inertia", error, 1e-4)


@case
def kmeans_roll():
    yield lloyd_row("roll, 1,000,000, float32", roll(1_000_000).astype(np.float32), 5)


@case
def kmeans_fashion():
    X = fashion()
    yield lloyd_row("Fashion-MNIST", X, 2)

    def ten_seeds(method):
        return min(method(random_state=seed).fit(X).inertia_ for seed in range(10))

    ours, peer = race(lambda: ten_seeds(fm.KMeans), lambda: ten_seeds(cluster.KMeans), rounds=1)
    yield Row(
        "Default k-means, Fashion-MNIST, mean of ten seeds", "scikit-learn", peer.seconds / 10,
        ours.seconds / 10, 2, "excess of the best inertia",
        max(ours.result / peer.result - 1, 0), 5e-3,
    )  # fmt: skip


def pca_row(data, X, count, target):
    ours, peer = race(lambda: fm.PCA(count).fit(X), lambda: decomposition.PCA(count).fit(X))
    axes = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)[2][:count]
    work, error = f"PCA, {data}, {count} components", angle(ours.result.components_.T, axes.T)
    return Row(
        work, "scikit-learn", peer.seconds, ours.seconds, target, "angle to an SVD", error, 1e-3
    )


@case
def pca_fashion():
    yield pca_row("Fashion-MNIST", fashion(), 50, 1)


@case
def pca_faces():
    yield pca_row("faces of 4,096 pixels", real("isomap_faces_64_binary").astype(np.float32), 10, 2)


@case
def smacof():
    X, start = roll(4000), np.random.default_rng(0).random((4000, 2))
    options = {"max_iter": 20, "eps": 0, "n_init": 1, "init": "random"}
    ours, peer = race(
        lambda: fm.MDS(**options).fit_transform(X, init=start),
        lambda: manifold.MDS(**options).fit_transform(X, init=start),
    )
    work, error = "SMACOF, roll, 4,000, 20 steps", disparity(ours.result, peer.result)
    yield Row(work, "scikit-learn", peer.seconds, ours.seconds, 30, "disparity", error, 1e-9)


@case
def trustworthiness():
    X = roll(10_000)
    ours, peer = race(
        lambda: fm.quality.trustworthiness(X, X[:, :2]),
        lambda: manifold.trustworthiness(X, X[:, :2]),
    )
    yield Row(
        "Trustworthiness, roll, 10,000", "scikit-learn", peer.seconds, ours.seconds, 20, "score",
        abs(ours.result - peer.result), 1e-12,
        peak_gigabytes("fm.quality.trustworthiness(X := roll(10_000), X[:, :2])"),
    )  # fmt: skip
