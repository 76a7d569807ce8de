"""Each route that only size selects, forced on small random inputs and held against a plain one."""

import naive
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import fastmanifold as fm
from fastmanifold.clustering.seeding import kmeans_plus_plus
from fastmanifold.graph import csr
from fastmanifold.graph.search import index, projection, shortlist, sketch
from fastmanifold.kernels.csr import is_symmetric
from fastmanifold.linalg import krylov, multifrontal
from fastmanifold.linalg.sparse import multiply_rows
from fastmanifold.runtime import threads
from fastmanifold.runtime.validation import read_only

each_seed = pytest.mark.parametrize("seed", range(12))


@pytest.fixture(params=[1, 7], ids=["one thread", "seven threads"])
def any_threads(request, monkeypatch):
    """However few cores there are, and however little the work."""
    monkeypatch.setattr(threads, "_usable_cores", lambda: request.param)
    monkeypatch.setattr(threads, "_SHORTEST_SHARE_NS", 100)
    monkeypatch.setattr(shortlist, "_PRODUCTS_PER_THREAD", 1)
    monkeypatch.setattr(multifrontal, "_SMALLEST_SHARED_FRONT", 20)


def lattice(rng, n, width):
    """Whole numbers, whose sums are exact: with ties, repeats and sometimes distant groups."""
    X = rng.integers(0, rng.integers(2, 30), (n, width)) * (rng.random(width) < rng.random() + 0.2)
    X = X + rng.integers(0, 2, (n, 1)) * rng.choice([0, 0, 10**5])
    return X[rng.integers(0, n, n)].astype(rng.choice([np.float32, np.float64]))


@each_seed
@pytest.mark.parametrize("route", ["all pairs", "probed", "walked", "projected"])
@pytest.mark.usefixtures("any_threads")
def test_every_wide_search_finds_the_nearest(route, seed, monkeypatch):
    monkeypatch.setattr(shortlist, "_LARGEST_TILE", 40 + 9 * seed)
    monkeypatch.setattr(index, "_DRAFT_ENTRIES", 500 * seed)
    if route != "all pairs":
        monkeypatch.setattr(sketch, "_FEWEST_TO_PROJECT", 0)
        monkeypatch.setattr(sketch, "_MOST_LEAVES_VISITED", {"probed": -1}.get(route, 2))
        monkeypatch.setattr(projection, "_WHOLE_ROW_COST", np.inf if route == "projected" else 0)
    rng = np.random.default_rng(seed)
    X = lattice(rng, rng.integers(150, 700), rng.integers(17, 80))
    X, queries, k = X[40:], X[:40], rng.integers(1, 100)
    among, between = cdist(X, X), cdist(queries, X)
    assert_array_equal(fm.graph.nearest_neighbors(X, k)[1], naive.nearest(among, k)[1])
    found = fm.graph.nearest_neighbors(X, k, queries=queries)[1]
    assert_array_equal(found, naive.nearest(between, k, skip_self=False)[1])
    radius = np.quantile(among, 0.1)
    assert_allclose(
        naive.edges_of(fm.graph.radius_graph(X, radius)), naive.radius_edges(among, radius), 1e-6
    )


@pytest.mark.parametrize("count", range(1, 12))
def test_rounds_hold_each_pair_once_and_no_range_twice(count):
    rounds = [list(zip(*pairs, strict=True)) for pairs in shortlist._round_robin(count)]
    assert sorted(pair for pairs in rounds for pair in pairs) == [
        (i, j) for i in range(count) for j in range(i, count)
    ]
    for pairs in rounds:
        members = [member for pair in pairs for member in set(pair)]
        assert len(members) == len(set(members))


@each_seed
@pytest.mark.usefixtures("any_threads")
def test_sparse_products_match_dense(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 200, 2)
    matrix = sp.random_array(shape, density=rng.random() ** 3, format="csr", rng=rng)
    vectors = rng.normal(size=(rng.integers(1, 30), shape[1]))
    with threads.execution():
        assert_allclose(multiply_rows(matrix, vectors), vectors @ matrix.toarray().T, atol=1e-12)


@each_seed
def test_the_checksum_notices_any_asymmetry(seed):
    rng = np.random.default_rng(seed)
    graph = fm.graph.knn_graph(rng.integers(0, 4, (60, 3)), 4)
    assert is_symmetric(csr.from_scipy(graph))
    edge = rng.integers(graph.nnz)
    assert not is_symmetric(csr.keep_edges(csr.from_scipy(graph), np.arange(graph.nnz) != edge))
    graph.data[edge] = np.nextafter(graph.data[edge], 9)
    assert not is_symmetric(csr.from_scipy(graph))


@each_seed
@pytest.mark.parametrize("form", [read_only, sp.csr_array])
@pytest.mark.usefixtures("any_threads")
def test_seeding_is_the_greedy_rule(form, seed):
    rng = np.random.default_rng(seed)
    n, width, k = rng.integers(100, 400), rng.integers(3, 70), rng.integers(1, 20)
    X = rng.integers(0, 40, (n, width)).astype(rng.choice([np.float32, np.float64]))
    X, weights = X[rng.integers(0, n, n)], read_only(rng.integers(0, 4, n).astype(float))
    with threads.execution():
        centers = kmeans_plus_plus(form(X), weights, k, np.random.default_rng(seed))
    assert_array_equal(centers, naive.kmeans_plus_plus(X, weights, k, np.random.default_rng(seed)))


@each_seed
@pytest.mark.parametrize("stride", [None, 4, 8])
def test_every_copy_of_a_repeated_eigenvalue_is_found(stride, seed):
    rng = np.random.default_rng(seed)
    levels = 10.0 ** -np.sort(rng.uniform(0, rng.choice([1, 9]), 600))
    values = levels.repeat(rng.choice([1, 1, 1, 2, 5, 13], 600))[:600]
    values[rng.choice([10, 45, 600]) :] = 0
    count = rng.integers(6, 40)
    start, accuracy = rng.uniform(-1, 1, (count + 2, 600)), krylov.Accuracy(1e-8, 1e-14)
    pairs = krylov.largest_eigenpairs(
        lambda rows: rows * values, start, count, accuracy, krylov.SolverOptions(), stride=stride
    )
    assert_allclose(pairs.values, values[:count], rtol=1e-7, atol=1e-13)
    assert_allclose(pairs.vectors @ pairs.vectors.T, np.eye(count), atol=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_sparse_pca_by_products_matches_the_svd(seed):
    rng = np.random.default_rng(seed)
    shape, count = rng.integers(400, 900, 2), rng.integers(1, 25)
    X = sp.random_array(shape, density=0.02, format="csr", rng=rng)
    _, values, axes = np.linalg.svd(X.toarray() - X.mean(axis=0), full_matrices=False)
    model = fm.PCA(count).fit(X)
    assert_allclose(model.singular_values_, values[:count])
    assert_allclose(np.abs(model.components_ @ axes[:count].T), np.eye(count), atol=1e-4)


@pytest.mark.filterwarnings("ignore::fastmanifold.FastManifoldWarning")
@pytest.mark.parametrize(
    "model",
    [
        fm.Isomap(), fm.Isomap(n_landmarks=40, mds="smacof"), fm.LocallyLinearEmbedding(),
        fm.LocallyLinearEmbedding(method="ltsa"), fm.DiffusionMap(20), fm.DiffusionMap(epsilon=3.0),
        fm.ClassicalMDS(metric="manhattan"), fm.MDS(max_iter=5), fm.KMeans(), fm.PCA(3),
    ],
    ids=repr,
)  # fmt: skip
@pytest.mark.parametrize("any_threads", [7, 64], indirect=True)
def test_many_threads_change_only_rounding(model, any_threads):
    X = np.pad(fm.datasets.make_s_curve(1600)[0], ((0, 0), (0, 20)))
    many, one = (model.set_params(n_jobs=n).fit(X).transform(X[:99] + 0.01) for n in (None, 1))
    assert_allclose(many, one, atol=1e-5 * np.ptp(one))


@pytest.mark.parametrize("width", [30, 200_000])  # the larger is prefetched
def test_sparse_products_equal_scipys(width, rng):
    matrix = sp.random_array((50, width), density=10 / width, format="csr", rng=rng)
    vectors = rng.normal(size=(11, width))
    assert_allclose(multiply_rows(matrix, vectors), vectors @ matrix.T, atol=1e-13)
