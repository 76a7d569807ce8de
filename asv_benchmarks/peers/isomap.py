"""Isomap, classical MDS and the start of a process."""

import io
import os
import tempfile

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import procrustes
from sklearn import manifold

import fastmanifold as fm

from .data import fashion, real, roll
from .harness import Row, case, peak_gigabytes, race, run_python


def disparity(a, b):
    return procrustes(a, b)[2]


def race_exact(X, rounds=3):
    # One job is scikit-learn's faster setting on small inputs, and all cores on large.
    peer = manifold.Isomap(n_neighbors=12, n_jobs=-1 if len(X) > 2000 else None)
    return race(lambda: fm.Isomap(n_neighbors=12).fit(X), lambda: peer.fit(X), rounds=rounds)


def exact_row(data, ours, peer, target, gigabytes=None):
    error = disparity(ours.result.embedding_, peer.result.embedding_)
    return Row(
        f"Exact Isomap, {data}", "scikit-learn", peer.seconds, ours.seconds, target,
        "disparity", error, 1e-9, gigabytes,
    )  # fmt: skip


@case
def isomap_roll():
    yield exact_row("roll, 1,000", *race_exact(roll(1000)), 10)

    ours, peer = race_exact(roll(10_000))
    memory = peak_gigabytes("fm.Isomap(n_neighbors=12).fit(roll(10_000))")
    yield exact_row("roll, 10,000", ours, peer, 30, memory)

    new = roll(2000, seed=1)
    mine, theirs = race(lambda: ours.result.transform(new), lambda: peer.result.transform(new))
    error = np.abs(mine.result - theirs.result).max() / np.ptp(theirs.result)
    work = "Its `transform`, 2,000 points"
    yield Row(work, "scikit-learn", theirs.seconds, mine.seconds, 2, "coordinates", error, 1e-6)

    X, flat = fm.datasets.make_swiss_roll(1_000_000)
    (large,) = race(lambda: fm.Isomap().fit_transform(X))
    yield Row(
        "Default Isomap, roll, 1,000,000", "scikit-learn on 10,000", peer.seconds, large.seconds, 1,
        "disparity to the sheet", disparity(large.result, flat), 1e-3,
        peak_gigabytes("fm.Isomap().fit(roll(1_000_000))"),
    )  # fmt: skip


@case
def isomap_faces():
    yield exact_row("faces, 698", *race_exact(real("isomap_faces_32")), 4)


@case
def isomap_fashion():
    yield exact_row("Fashion-MNIST, 10,000", *race_exact(fashion()[:10_000]), 15)


@case
def isomap_exact_large():
    X, sources = roll(100_000), np.arange(64)
    graph = fm.graph.knn_graph(X, 12)
    fm.Isomap(n_landmarks=None).fit(X[:25_000])
    ours, peer = race(
        lambda: fm.Isomap(n_neighbors=12, n_landmarks=None).fit(X),
        lambda: dijkstra(graph, indices=sources),
        rounds=1,
    )
    model = ours.result
    rows = -(peer.result**2) @ model.embedding_ / model.eigenvalues_ / 2 - model.embedding_[sources]
    errors = (
        np.abs(model.geodesic_distances(sources) - peer.result).max() / peer.result.max(),
        np.ptp(rows, axis=0).max() / np.ptp(model.embedding_),  # centring adds a constant
    )
    yield Row(
        "Exact Isomap, roll, 100,000", "SciPy's Dijkstra, scaled up from 64 sources",
        peer.seconds * len(X) / 64, ours.seconds, 35, "sampled rows", max(errors), 1e-6,
        peak_gigabytes("fm.Isomap(n_neighbors=12, n_landmarks=None).fit(roll(100_000))"),
    )  # fmt: skip


@case
def classical_mds():
    X = roll(4000)
    ours, peer = race(
        lambda: fm.ClassicalMDS(metric="manhattan").fit_transform(X),
        lambda: manifold.ClassicalMDS(metric="manhattan").fit_transform(X),
    )
    error, work = disparity(ours.result, peer.result), "Classical MDS, Manhattan, roll, 4,000"
    yield Row(work, "scikit-learn", peer.seconds, ours.seconds, 20, "disparity", error, 1e-9)


@case
def new_process():
    def fit(module, **env):
        code = (
            f"import sys, numpy as np; from {module} import Isomap\n"
            "X = np.frombuffer(sys.stdin.buffer.read()).reshape(-1, 3)\n"
            "np.savetxt(sys.stdout, Isomap(n_neighbors=12).fit_transform(X))"
        )
        return np.loadtxt(
            io.BytesIO(run_python(code, input=roll(1000).tobytes(), env=os.environ | env))
        )

    def fit_uncached():
        with tempfile.TemporaryDirectory() as folder:
            return fit("fastmanifold", NUMBA_CACHE_DIR=folder)

    warm, cold, peer = race(
        lambda: fit("fastmanifold"), fit_uncached, lambda: fit("sklearn.manifold")
    )
    for work, ours, target in [
        ("New process: import, Isomap on 1,000", warm, 1 / 1.5),
        ("The same with nothing compiled yet", cold, 1 / 15),
    ]:
        error = disparity(ours.result, peer.result)
        yield Row(
            work, "scikit-learn", peer.seconds, ours.seconds, target, "disparity", error, 1e-9
        )
