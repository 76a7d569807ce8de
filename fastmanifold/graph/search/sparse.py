"""Search among sparse rows, at a cost set by the columns that they share."""

from functools import partial

import numpy as np

from fastmanifold.graph.metric import Metric
from fastmanifold.graph.search.index import PROGRESS_LABEL, Index
from fastmanifold.kernels.matches import Matches
from fastmanifold.kernels.sparse_search import LANES, search_sparse, totals_from_zero
from fastmanifold.linalg.sparse import as_kernel_rows
from fastmanifold.runtime.threads import launch_with
from fastmanifold.runtime.types import Array, Matrix


class SparseIndex(Index):
    def __init__(self, points: Matrix, metric: Metric, rows: Array) -> None:
        self.metric, self.rows, self.points = metric, rows, points[rows]
        self.columns = as_kernel_rows(self.points.T.tocsr())

    def _search(self, found: Matches, queries: Matrix | None, chosen: Array, labels: Array) -> None:
        assert self.metric.norm is not None
        points, n = as_kernel_rows(self.points), len(self.rows)
        alone = np.full(n + -n % LANES, np.nan)
        totals_from_zero(points, self.metric.norm, alone)
        asking = points if queries is None else as_kernel_rows(queries)
        among = points, self.columns, alone, self.rows, labels, self.metric.norm
        search = partial(search_sparse, *among, asking, chosen, found)
        cost = n + np.square(np.diff(self.columns.indptr), dtype=float).sum() / n
        launch_with(
            lambda: np.zeros_like(alone), search, len(chosen), cost=cost, label=PROGRESS_LABEL
        )
