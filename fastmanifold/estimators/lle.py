"""Locally linear embedding: coordinates in which each patch keeps its linear relations."""

from functools import partial
from typing import Any, Self

import numpy as np

from fastmanifold.estimators.graph_embedding import GraphEmbedding
from fastmanifold.graph import csr, lle_cost
from fastmanifold.graph.closed_groups import connect_lists
from fastmanifold.graph.connectivity import hops_across
from fastmanifold.graph.metric import MetricName
from fastmanifold.graph.neighborhood import build_neighborhood
from fastmanifold.graph.patches import Grams, NearPairs, distance_grams, feature_grams
from fastmanifold.graph.search.blocks import PrecomputedIndex
from fastmanifold.graph.spectrum import lowest_modes
from fastmanifold.graph.vertices import Vertices
from fastmanifold.kernels.csr import Graph
from fastmanifold.linalg.alignment import hessian_blocks, tangent_blocks
from fastmanifold.linalg.inverses import Cost
from fastmanifold.linalg.signs import column_signs
from fastmanifold.runtime.parameters import check_choice, check_integer, check_number, check_seed
from fastmanifold.runtime.types import Array, Matrix, MatrixLike, Seed, Verbosity

DEFAULT_NEIGHBORS = 12
# About what iterating takes for each eigenvector, by the edges that it takes to cross the graph.
_PRODUCTS_PER_SQUARED_HOP, _FEWEST_PRODUCTS = 7, 300
_PAIRS_KEPT = 8  # times n_neighbors: enough to hold the pairs within a new point's patch


class LocallyLinearEmbedding(GraphEmbedding):
    """Embed points so that each keeps its linear relation to its neighbours.

    Parameters
    ----------
    n_components : int, default=2
    n_neighbors : int, optional
        By default 12, or as many more as the method needs for `n_components`, or all if there are
        fewer.
    reg : float, default=1e-3
        Added to the diagonal of each local Gram matrix, as a share of its trace.
    method : {"standard", "modified", "ltsa", "hessian"}, default="standard"
        Roweis and Saul's; Zhang and Wang's multiple weights; Zhang and Zha's local tangent space
        alignment; Donoho and Grimes's Hessian eigenmaps.
    hessian_tol : float, default=1e-4
        A patch ignores quadratics that differ from affine functions by less than this share.
    modified_tol : float, default=1e-12
        Below this, a patch's flat directions count as orthogonal to the constant.
    metric, p, metric_params
        As for `Isomap`. They choose the neighbours; patches are fitted by least squares on the
        features (of unit length, for "cosine" and "correlation"). Precomputed distances must be
        dense.
    neighbors_algorithm, on_disconnected, eigen_solver, tol, max_iter, n_jobs, random_state, verbose
        As for `Isomap`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Columns have mean zero and unit length.
    eigenvalues_ : ndarray of shape (n_components,)
        The cost of each column, ascending.
    reconstruction_error_ : float
        Their sum.
    graph_, component_labels_, n_features_in_, feature_names_in_
        As for `Isomap`.
    """

    _accepts_graph = False

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = None,
        reg: float = 1e-3,
        method: str = "standard",
        hessian_tol: float = 1e-4,
        modified_tol: float = 1e-12,
        metric: MetricName = "euclidean",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        neighbors_algorithm: str = "auto",
        on_disconnected: str = "connect",
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: Verbosity = "auto",
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.method = method
        self.hessian_tol = hessian_tol
        self.modified_tol = modified_tol
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.neighbors_algorithm = neighbors_algorithm
        self.on_disconnected = on_disconnected
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Embed X, of shape (n_samples, n_features). `y` is ignored."""
        with self._fitting(X):
            fewest = self._check_parameters()
            options, rng = self._solver_options(), check_seed(self.random_state)
            vertices, k = self._find_vertices(X, max(DEFAULT_NEIGHBORS, fewest))
            if k < fewest:
                raise ValueError(
                    f"method={self.method!r} needs at least {fewest} neighbours for "
                    f"n_components={self.n_components}, but has {k}."
                )

            neighborhood = build_neighborhood(vertices, k)
            lists, core = connect_lists(neighborhood, self.on_disconnected)
            cost = self._cost(lists, _training_grams(vertices), vertices.counts)
            graph, count = neighborhood.graph, self.n_components
            products = max(_PRODUCTS_PER_SQUARED_HOP * hops_across(graph) ** 2, _FEWEST_PRODUCTS)
            modes = lowest_modes(cost, graph, count, options, rng, products=products, pin=core)
            coordinates = (modes.vectors / np.sqrt(vertices.counts)).T
            coordinates = coordinates * column_signs(coordinates, vertices.rows)

            self._store(neighborhood, coordinates)
            self._warn_of_spikes()
            self.eigenvalues_ = modes.values
            self.reconstruction_error_ = float(modes.values.sum())
            if vertices.index.metric.is_precomputed:
                kept = min(_PAIRS_KEPT * k, len(vertices) - 1)
                self._near_pairs = NearPairs.of_lists(*vertices.neighbor_lists(kept))
        return self

    def _cost(self, lists: Graph, grams: Grams, counts: Array) -> Cost:
        dimension = self.n_components
        if self.method == "standard":
            return lle_cost.standard_cost(lists, grams, counts, self.reg)
        if self.method == "modified":
            return lle_cost.modified_cost(
                lists, grams, counts, dimension, self.reg, self.modified_tol
            )
        blocks = partial(tangent_blocks, dimension=dimension)
        if self.method == "hessian":
            blocks = partial(hessian_blocks, dimension=dimension, tol=self.hessian_tol)
        return lle_cost.tangent_cost(lists, grams, counts, dimension, blocks)

    def _place(self, queries: Matrix, links: Graph) -> Array:
        index = self._neighborhood.vertices.index
        if index.metric.is_precomputed:
            reach = links.lengths.reshape(queries.shape[0], -1)
            grams = distance_grams(lambda rows, _: reach[rows[:, 0]], self._near_pairs.between)
        else:
            grams = feature_grams(queries, index.points)
        weights = lle_cost.rebuilding_weights(links, grams, self.reg)
        return csr.to_scipy(weights, len(index.rows)) @ self._coordinates

    def _check_parameters(self) -> int:
        """Return the fewest neighbours that leave the method something to align."""
        check_integer(self.n_components, "n_components")
        for name in "reg", "hessian_tol", "modified_tol":
            check_number(getattr(self, name), name)
        d = self.n_components
        fewest = {"standard": 1, "modified": d + 1, "ltsa": d + 2, "hessian": d * (d + 3) // 2 + 1}
        check_choice(self.method, "method", fewest)
        return fewest[self.method]


def _training_grams(vertices: Vertices) -> Grams:
    if isinstance(vertices.index, PrecomputedIndex):
        return distance_grams(vertices.index.between, vertices.index.between)
    return feature_grams(vertices.index.points, vertices.index.points)
