"""The graph of all pairs within a radius, and the automatic choice of that radius."""

import numpy as np

from fastmanifold.graph import csr
from fastmanifold.graph.search import Index
from fastmanifold.kernels.csr import Graph
from fastmanifold.runtime.arrays import take_rows
from fastmanifold.runtime.types import Array

# Serving the last percent too would let one outlier stretch the radius across the data's folds.
_SHARE_SERVED = 0.99


def radius_edges(
    index: Index, radius: float | str, min_neighbors: int, vertex_of_row: Array
) -> tuple[Graph, float]:
    """The symmetric graph on the index's points, numbered by `vertex_of_row`, and its radius."""
    vertices = vertex_of_row[index.rows]
    is_automatic = isinstance(radius, str)
    if isinstance(radius, str):
        distances, nearest = index.nearest(min(min_neighbors, len(vertices) - 1), places=vertices)
        radius = np.quantile(distances[:, -1], _SHARE_SERVED, method="lower")
    remedy = "Use n_neighbors instead." if is_automatic else "Lower radius, or use n_neighbors."
    graph = index.within(float(radius), places=vertices, remedy=remedy)
    if not np.array_equal(vertices, index.rows):
        graph = graph._replace(indices=take_rows(vertex_of_row, graph.indices))
    needs_mirror = index.metric.norm is None  # given distances may differ in their last digits
    if is_automatic and len(alone := np.flatnonzero(distances[:, 0] > radius)):
        graph = csr.add_edges(graph, alone, vertex_of_row[nearest[alone, 0]], distances[alone, 0])
        needs_mirror = True
    return csr.symmetrize(graph) if needs_mirror else graph, float(radius)
