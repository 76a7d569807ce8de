"""Neighbours, neighbour graphs and shortest paths."""

from fastmanifold.graph.geodesics import shortest_paths
from fastmanifold.graph.neighbors import knn_graph, nearest_neighbors, radius_graph

__all__ = ["knn_graph", "nearest_neighbors", "radius_graph", "shortest_paths"]
