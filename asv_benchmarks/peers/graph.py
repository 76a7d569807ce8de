"""Neighbours and graphs."""

import faiss
import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import radius_neighbors_graph

import fastmanifold as fm

from .data import fashion, roll
from .harness import Row, case, fastest, race


def faiss_neighbors(X, k):
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return index.search(X, k + 1)


@case
def neighbors_few_features():
    X = roll(1_000_000)
    ours, *peers = race(
        lambda: fm.graph.nearest_neighbors(X, 12),
        lambda: KDTree(X).query(X, 13),
        lambda: cKDTree(X).query(X, 13, workers=-1),
    )
    name, peer = fastest(["pykdtree", "cKDTree"], peers)
    error = np.abs(ours.result[0] / peer.result[0][:, 1:] - 1).max()
    work = "12 neighbours, roll, 1,000,000"
    yield Row(work, name, peer.seconds, ours.seconds, 2, "distances", error, 1e-12)


@case
def neighbors_many_features():
    X = fashion()
    ours, peer = race(lambda: fm.graph.nearest_neighbors(X, 12), lambda: faiss_neighbors(X, 12))
    # faiss rounds squared distances in float32, relative to the rows' squared lengths.
    error = np.abs(ours.result[0] ** 2 - peer.result[0][:, 1:]).max() / (X**2).sum(axis=1).max()
    work = "12 neighbours, Fashion-MNIST, 70,000"
    yield Row(work, "faiss, flat", peer.seconds, ours.seconds, 5, "distances", error, 1e-5)


@case
def radius_graph():
    X = roll(1_000_000)
    ours, peer = race(
        lambda: fm.graph.radius_graph(X, 0.11),
        lambda: radius_neighbors_graph(X, 0.11, mode="distance", n_jobs=-1),
    )
    error = abs(ours.result - peer.result).max()
    work = "Radius graph, roll, 1,000,000"
    yield Row(work, "scikit-learn", peer.seconds, ours.seconds, 10, "edges", error, 1e-12)
