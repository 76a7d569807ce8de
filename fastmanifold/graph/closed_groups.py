"""Neighbour lists for LLE, in which each group that lists only itself would add a null vector."""

import numpy as np

from fastmanifold.graph import csr
from fastmanifold.graph.connectivity import closed_groups, describe_sizes, shortest_bridges
from fastmanifold.graph.neighborhood import Neighborhood
from fastmanifold.kernels.csr import Graph


def connect_lists(neighborhood: Neighborhood, on_disconnected: str) -> tuple[Graph, int]:
    """Join parts and closed groups; return the lists, and a vertex at the core of the one left."""
    vertices = neighborhood.vertices
    plain = csr.from_lists(*vertices.neighbor_lists(neighborhood.n_neighbors))
    groups = closed_groups(plain)
    problem = ""
    if groups.max() > 0:
        sizes = np.bincount(groups[vertices.of_row] + 1)[1:]
        problem = (
            f"has {len(sizes):,} closed groups that list only themselves, {describe_sizes(sizes)}"
        )
    neighborhood.connect(on_disconnected, "Raise n_neighbors", problem)

    lists = neighborhood.bridges.added_to(plain)
    if problem and (groups := closed_groups(lists)).max() > 0:
        members = vertices.index.restricted_to(np.flatnonzero(groups >= 0))
        neighborhood.add_bridges(shortest_bridges(members, groups[vertices.of_row[members.rows]]))
        lists = neighborhood.bridges.added_to(plain)
    listed_by = np.bincount(lists.indices, minlength=len(vertices))
    return lists, int(np.argmax(listed_by * (groups >= 0)))
