"""The neighbour and shortest-path kernels, through the public functions that pick them."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

import fastmanifold as fm

from .inputs import images, named, roll


class Neighbors:
    params = ("tree", "sketch", "manhattan", "sparse")
    param_names = ("search",)

    def setup(self, search):
        self.metric = "cityblock" if search == "manhattan" else "euclidean"
        self.X = {
            "tree": lambda: roll(1_000_000),
            "sketch": lambda: images(30_000),
            "manhattan": lambda: images(3000),
            "sparse": lambda: sp.random_array((10_000, 2000), density=0.01, format="csr", rng=0),
        }[search]()
        fm.graph.nearest_neighbors(self.X[:200], 12, metric=self.metric)

    def search(self):
        return fm.graph.nearest_neighbors(self.X, 12, metric=self.metric)[0]

    def time_search(self, search):
        self.search()

    def peakmem_search(self, search):
        self.search()

    def track_distance_error(self, search):
        X = self.X.toarray() if search == "sparse" else self.X
        expected = np.sort(cdist(X[:20], X, self.metric), axis=1)[:, 1:13]
        return float(np.abs(self.search()[:20] / expected - 1).max())


class Graphs:
    params = ("knn", "radius")
    param_names = ("rule",)

    def setup(self, rule):
        self.X = roll(1_000_000)
        self.build = fm.graph.knn_graph if rule == "knn" else fm.graph.radius_graph
        self.size = 12 if rule == "knn" else 0.11
        self.build(self.X[:200], self.size)

    def time_build(self, rule):
        self.build(self.X, self.size)

    def peakmem_build(self, rule):
        self.build(self.X, self.size)

    def track_asymmetry(self, rule):
        graph = self.build(self.X, self.size)
        return float(abs(graph - graph.T).max())


class ShortestPaths:
    params = ("hierarchy", "sweeps", "single")
    param_names = ("method",)

    def setup(self, method):
        data, count = {
            "hierarchy": ("roll 50000", 1000),
            "sweeps": ("images 5000", 5000),
            "single": ("roll 200000", 16),
        }[method]
        self.graph, self.sources = fm.graph.knn_graph(named(data), 12), np.arange(count)
        fm.graph.shortest_paths(self.graph, self.sources)

    def time_paths(self, method):
        fm.graph.shortest_paths(self.graph, self.sources)

    def peakmem_paths(self, method):
        fm.graph.shortest_paths(self.graph, self.sources)

    def track_error(self, method):
        found = fm.graph.shortest_paths(self.graph, self.sources)[:4]
        return float(np.abs(found - dijkstra(self.graph, indices=range(4))).max() / found.max())
