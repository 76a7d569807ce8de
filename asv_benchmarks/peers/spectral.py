"""LLE and diffusion maps."""

import numpy as np
from pydiffmap.diffusion_map import DiffusionMap as PyDiffMap
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist
from sklearn import manifold

import fastmanifold as fm

from ..benchmarks.checks import diffusion_residual, lle_residual
from .data import fashion, roll
from .graph import faiss_neighbors
from .harness import Row, case, peak_gigabytes, race

LLE = fm.LocallyLinearEmbedding


def angle(a, b):
    return subspace_angles(a.astype(float), b.astype(float)).max()


def race_lle(X, method="standard"):
    peer = manifold.LocallyLinearEmbedding(n_neighbors=12, method=method, n_jobs=-1, random_state=0)
    return race(lambda: LLE(method=method).fit(X), lambda: peer.fit(X))


def lle_row(work, ours, peer, target):
    error = angle(ours.result.embedding_, peer.result.embedding_)
    return Row(work, "scikit-learn", peer.seconds, ours.seconds, target, "angle", error, 1e-3)


def residual_of(model, X):
    return lle_residual(model, X, fm.graph.nearest_neighbors(X, 12)[1])


@case
def lle_roll():
    ours, peer = race_lle(roll(100_000))
    yield lle_row("LLE, roll, 100,000", ours, peer, 8)

    new = roll(10_000, seed=1)
    mine, theirs = race(lambda: ours.result.transform(new), lambda: peer.result.transform(new))
    # The peer's own eigenvectors are looser than the limit, so its weights are applied to ours.
    peer.result.embedding_ = ours.result.embedding_
    error = np.abs(mine.result - peer.result.transform(new)).max() / np.ptp(mine.result)
    work = "Its `transform`, 10,000 points"
    yield Row(work, "scikit-learn", theirs.seconds, mine.seconds, 10, "coordinates", error, 1e-6)

    X = roll(1_000_000)
    (large,) = race(lambda: LLE().fit(X))
    yield Row(
        "LLE, roll, 1,000,000", "scikit-learn on 100,000", peer.seconds, large.seconds, 1 / 3,
        "residual", residual_of(large.result, X), 1e-3,
        peak_gigabytes("fm.LocallyLinearEmbedding().fit(roll(1_000_000))"),
    )  # fmt: skip


@case
def lle_variants():
    yield lle_row("LTSA, roll, 10,000", *race_lle(roll(10_000), "ltsa"), 10)
    yield lle_row("Modified LLE, roll, 10,000", *race_lle(roll(10_000), "modified"), 10)


@case
def lle_fashion():
    X = fashion()
    yield lle_row("LLE, Fashion-MNIST, 10,000", *race_lle(X[:10_000].astype(float)), 3)
    ours, peer = race(lambda: LLE().fit(X), lambda: faiss_neighbors(X, 12), rounds=1)
    yield Row(
        "LLE, Fashion-MNIST, 70,000", "faiss's search alone", peer.seconds, ours.seconds, 2,
        "residual", residual_of(ours.result, X), 1e-3,
    )  # fmt: skip


@case
def diffusion_curve():
    X, epsilon = fm.datasets.make_s_curve(30_000)[0], 50 / 30_000
    other = PyDiffMap.from_sklearn(
        n_evecs=5, epsilon=epsilon / 4, alpha=0, k=64, neighbor_params={"n_jobs": -1}
    )
    model = fm.DiffusionMap(5, epsilon=epsilon, alpha=0, n_neighbors=63)
    ours, peer = race(lambda: model.fit_transform(X), lambda: other.fit_transform(X))
    work = "Diffusion map, S-curve, 30,000, 5 components, 63 neighbours"
    error = angle(ours.result, peer.result)
    yield Row(work, "pydiffmap", peer.seconds, ours.seconds, 8, "angle", error, 1e-4)


@case
def diffusion_formula():
    X = fm.datasets.make_s_curve(1000)[0]

    def formula():
        kernel = np.exp(-cdist(X, X, "sqeuclidean") / 0.05)
        scales = kernel.sum(axis=1)[:, None] ** -0.5
        values, vectors = np.linalg.eigh(scales * kernel * scales.T)
        return scales * vectors[:, -3:-1] * values[-3:-1]

    ours, peer = race(lambda: fm.DiffusionMap(epsilon=0.05, alpha=0).fit_transform(X), formula)
    work, error = "Diffusion map, S-curve, 1,000, all pairs", angle(ours.result, peer.result)
    yield Row(work, "NumPy's dense `eigh`", peer.seconds, ours.seconds, 8, "angle", error, 1e-5)


@case
def diffusion_large():
    X = roll(1_000_000)
    other = manifold.SpectralEmbedding(
        n_neighbors=15, eigen_solver="amg", n_jobs=-1, random_state=0
    )
    ours, peer = race(lambda: fm.DiffusionMap().fit(X), lambda: other.fit(X))
    yield Row(
        "Default diffusion map, roll, 1,000,000", "`SpectralEmbedding` with pyamg", peer.seconds,
        ours.seconds, 2, "residual", diffusion_residual(ours.result), 1e-4,
        peak_gigabytes("fm.DiffusionMap().fit(roll(1_000_000))"),
    )  # fmt: skip
