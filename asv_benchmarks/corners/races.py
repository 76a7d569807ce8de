"""What is timed on each input. A family yields (the call, ours, the peers by name).

Rows of one family run in order, so a `transform` finds the models that its `fit` left.
"""

import faiss
import numpy as np
import scipy.sparse as sp
from pykdtree.kdtree import KDTree
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist
from sklearn import cluster, decomposition, manifold, neighbors

import fastmanifold as fm

from ..peers.graph import faiss_neighbors
from .data import LARGE, MEDIUM, SMALL

FAMILIES = []
SK = "scikit-learn"


def family(*inputs):
    def register(function):
        FAMILIES.append((function, [name for group in inputs for name in group]))
        return function

    return register


def new_points(X):
    return X[: max(200, X.shape[0] // 4)] * X.dtype.type(1.01)


def fit_and_use(label, X, ours, peer, *methods):
    yield f"{label}.fit", lambda: ours.fit(X), {SK: lambda: peer.fit(X)}
    new = new_points(X)
    for name in methods:
        mine, theirs = getattr(ours, name), getattr(peer, name)
        yield f"{label}.{name}", lambda f=mine: f(new), {SK: lambda f=theirs: f(new)}


def cores_for(X):
    """On small data, starting scikit-learn's threads costs more than they save."""
    return -1 if X.shape[0] > 3000 else None


def neighbor_peers(X, k, **metric):
    n, width = X.shape
    peers = {}
    if n <= 20_000:
        search = neighbors.NearestNeighbors(n_neighbors=k, n_jobs=cores_for(X), **metric)
        peers[SK] = lambda: search.fit(X).kneighbors()
    if metric or sp.issparse(X):
        return peers
    if n <= 20_000:
        peers["faiss"] = lambda: faiss_neighbors(X.astype("f4", copy=False), k)
    if width <= 12 or n > 20_000:
        peers["cKDTree"] = lambda: cKDTree(X).query(X, k + 1, workers=cores_for(X) or 1)
        peers["pykdtree"] = lambda: KDTree(X).query(X, k + 1)
    return peers


@family(SMALL, MEDIUM, LARGE)
def nearest(X):
    for k in (5, 100) if X.shape[0] <= 50_000 else (15,):
        ours = lambda k=k: fm.graph.nearest_neighbors(X, k)  # noqa: E731
        yield f"nearest_neighbors, k={k}", ours, neighbor_peers(X, k)


@family(SMALL[::2], ["tails 1100x25 f4", "sparse 1200x5000", "noise 8000x8"])
def metrics(X):
    choices = [{"metric": "manhattan"}, {"metric": "cosine"}]
    if not sp.issparse(X):
        choices += [{"metric": "chebyshev"}, {"metric": "correlation"}]
        choices += [{"metric": "minkowski", "p": 1.7}] * (X.size * len(X) < 1e8)
    for metric in choices:
        ours = lambda metric=metric: fm.graph.nearest_neighbors(X, 15, **metric)  # noqa: E731
        yield f"nearest_neighbors, {metric['metric']}", ours, neighbor_peers(X, 15, **metric)


@family(SMALL[::2], MEDIUM[1::2])
def graphs(X):
    options = {"mode": "distance", "n_jobs": cores_for(X)}
    peer = {SK: lambda: neighbors.kneighbors_graph(X, 10, **options)}
    yield "knn_graph", lambda: fm.graph.knn_graph(X, 10), peer
    radius = float(np.median(fm.graph.nearest_neighbors(X, 10)[0][:, -1]))
    peer = {SK: lambda: neighbors.radius_neighbors_graph(X, radius, **options)}
    yield "radius_graph", lambda: fm.graph.radius_graph(X, radius), peer


@family(["roll 200x3", "1-d 700x40", "digits 1797x64", "noise 8000x8", "2-d 200000x30"])
def paths(X):
    graph = fm.graph.knn_graph(X, 10)
    for count in (1, 20, 200)[: 3 if len(X) < 10_000 else 2]:
        sources = np.arange(count)
        yield (
            f"shortest_paths, {count} sources",
            lambda sources=sources: fm.graph.shortest_paths(graph, sources),
            {"SciPy": lambda sources=sources: dijkstra(graph, indices=sources)},
        )


@family(SMALL)
def isomap(X):
    for count, k in (2, 5), (50, 30) if X.shape[0] < 1500 else (10, 15):
        ours, peer = (
            kind(n_components=count, n_neighbors=k) for kind in (fm.Isomap, manifold.Isomap)
        )
        if not sp.issparse(X):  # the peer cannot join the parts of sparse data
            yield from fit_and_use(f"Isomap({count}, k={k})", X, ours, peer, "transform")


@family(SMALL, ["noise 5000x8", "3-d 7000x100 f4", "1-d 30000x5"])
def lle(X):
    settings = [("standard", 2, 12), ("standard", 10, 12), ("standard", 50, 60), ("ltsa", 2, 12)]
    for method, count, k in settings[: 4 if X.shape[0] < 2000 else 2]:
        if count <= X.shape[1] and not sp.issparse(X):  # the peer's limits
            options = {"n_components": count, "n_neighbors": k, "method": method}
            ours = fm.LocallyLinearEmbedding(**options)
            peer = manifold.LocallyLinearEmbedding(**options, random_state=0)
            label, uses = f"LLE({count}, k={k}, {method})", ["transform"] * (method == "standard")
            yield from fit_and_use(label, X, ours, peer, *uses)


@family(SMALL, ["noise 5000x8", "3-d 7000x100 f4", "1-d 30000x5", "mammoth_50k 50000x3"])
def diffusion(X):
    for count, k in (2, 10), (10, 30), (50, 10):
        peer = manifold.SpectralEmbedding(count, n_neighbors=k, n_jobs=cores_for(X), random_state=0)
        ours = fm.DiffusionMap(count, n_neighbors=k)
        yield from fit_and_use(f"DiffusionMap({count}, k={k})", X, ours, peer)


@family(SMALL[:9:2], ["noise 1500x130 f4"])
def scaling(X):
    for count, metric in (2, "euclidean"), (10, "manhattan"), (50, "cosine"):
        ours, peer = (
            kind(count, metric=metric) for kind in (fm.ClassicalMDS, manifold.ClassicalMDS)
        )
        yield from fit_and_use(f"ClassicalMDS({count}, {metric})", X, ours, peer)
    for count, is_metric in (2, True), (50, True), (2, False):
        options = {"metric_mds": is_metric, "init": "random", "n_init": 1, "max_iter": 10, "eps": 0}
        label = f"MDS({count}, {'metric' if is_metric else 'non-metric'})"
        yield from fit_and_use(label, X, fm.MDS(count, **options), manifold.MDS(count, **options))


def faiss_kmeans(X, centers, steps):
    model = faiss.Kmeans(
        X.shape[1], len(centers), niter=steps, min_points_per_centroid=1,
        max_points_per_centroid=len(X),
    )  # fmt: skip
    model.train(X, init_centroids=centers)
    return model.index.search(X, 1)


@family(SMALL, MEDIUM, LARGE)
def kmeans(X):
    for k in 8, 50:
        ours, peer = (kind(k, max_iter=20, random_state=0) for kind in (fm.KMeans, cluster.KMeans))
        yield from fit_and_use(f"KMeans({k})", X, ours, peer, *["predict", "transform"] * (k == 50))
    if X.dtype == np.float32 and not sp.issparse(X):
        start = X[:: len(X) // 20][:20].copy()
        ours, peer = (
            kind(20, init=start, max_iter=20, tol=0) for kind in (fm.KMeans, cluster.KMeans)
        )
        peers = {SK: lambda: peer.fit(X), "faiss": lambda: faiss_kmeans(X, start, ours.n_iter_)}
        yield "KMeans(20, given centres).fit", lambda: ours.fit(X), peers


@family(SMALL, MEDIUM, LARGE, ["noise 3000x3000"])
def pca(X):
    for count in (count for count in (2, 10, 50) if count <= min(X.shape)):
        uses = ["transform"] * (count != 10)
        peer = decomposition.PCA(count, random_state=0)
        ours = fm.PCA(count)
        yield from fit_and_use(f"PCA({count})", X, ours, peer, *uses)
    if not sp.issparse(X):
        Y = ours.transform(new_points(X))
        back = {SK: lambda: peer.inverse_transform(Y)}
        yield f"PCA({Y.shape[1]}).inverse_transform", lambda: ours.inverse_transform(Y), back


@family(SMALL[::2], ["noise 5000x8"])
def quality(X):
    Y = fm.PCA(2).fit_transform(X)
    for k in 5, 50:
        yield (
            f"trustworthiness, k={k}",
            lambda k=k: fm.quality.trustworthiness(X, Y, n_neighbors=k),
            {SK: lambda k=k: manifold.trustworthiness(X, Y, n_neighbors=k)},
        )
    peer = {SK: lambda: manifold.trustworthiness(Y, X)}
    yield "continuity", lambda: fm.quality.continuity(X, Y), peer
    peer = {"SciPy": lambda: np.square(pdist(X) - pdist(Y)).sum()}
    yield "stress", lambda: fm.quality.stress(X, Y), peer
