"""Lloyd's iteration."""

from functools import partial

import numpy as np

from fastmanifold.clustering.assign import Assigner
from fastmanifold.clustering.distances import squares_to_own
from fastmanifold.kernels.cluster_sums import Sums, find_means, list_moves, measure_own, move_points
from fastmanifold.linalg.sparse import as_kernel_rows
from fastmanifold.runtime.threads import iterations, launch, thread_count
from fastmanifold.runtime.types import Array, Matrix
from fastmanifold.runtime.validation import read_only

_FEWEST_FEATURES_TO_SHARE = 16  # with fewer, threads would mostly skip each other's points


def lloyd(
    assigner: Assigner, weights: Array, centers: Array, max_iter: int, least_shift: float
) -> tuple[Array, Array, int]:
    """The centres once their squared shifts sum to `least_shift`, the labels, and the steps."""
    X, weights, k = assigner.points, assigner.arrange(weights), len(centers)
    n, width = X.shape
    points, labels, previous = as_kernel_rows(X), assigner.blank_labels(), assigner.blank_labels()
    moved, origins = np.empty((2, n + 1), np.int32)
    sums = Sums(*np.zeros((2, k, width + 2)))
    share = -(-k // thread_count()) if X.size >= _FEWEST_FEATURES_TO_SHARE * n else k

    def move(sums: Sums, rows: Array, old: Array, new: Array) -> None:
        task = partial(move_points, points, weights, rows, old, new, sums)
        launch(task, k, cost=1 + len(rows) * (5 + X.size / n / 2) / k, step=share)

    step, clusters, shifts = 0, np.arange(k, dtype=np.int32), np.empty(k)
    for step in iterations(max_iter, "k-means"):  # noqa: B007
        assigner.assign(centers, labels)
        count = list_moves(labels, previous, moved, origins)
        move(sums, moved[:count], origins[:count], labels.take(moved[:count]))
        current, counts = sums, sums.values[:, -1]
        if not counts.all():  # an empty cluster takes over a point that is far from its centre
            rows, empty = _farthest_rows(X, weights, centers, labels[:n], counts)
            current = Sums(*(array.copy() for array in sums))
            move(current, rows, labels[rows], empty)
        before, centers = centers, np.empty_like(centers)
        launch(partial(find_means, current, before, centers), k, cost=width)
        launch(
            partial(measure_own, read_only(before), centers, clusters, shifts), k, cost=width / 2
        )
        if shifts.sum() <= least_shift:
            break
    centers = centers.astype(X.dtype, copy=False)  # before labelling, so that `predict` agrees
    assigner.assign(centers.astype(float, copy=False), labels)
    return centers, assigner.by_row(labels), step


def _farthest_rows(
    X: Matrix, weights: Array, centers: Array, labels: Array, counts: Array
) -> tuple[Array, Array]:
    """Rows for the empty clusters, and those clusters; fewer if the rest lie on their centres."""
    squares, empty = squares_to_own(X, centers, labels) * (weights > 0), np.flatnonzero(counts == 0)
    rows = np.argpartition(-squares, len(empty) - 1)[: len(empty)]
    rows = rows[np.lexsort((rows, -squares[rows]))]
    rows = rows[squares[rows] > 1e-28 * np.vecdot(centers, centers)[labels[rows]]]
    return rows.astype(np.int32), empty[: len(rows)].astype(np.int32)
