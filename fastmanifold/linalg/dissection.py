"""A sparse pattern in nested-dissection order, and the dense fronts that eliminating it takes."""

from typing import NamedTuple

import numpy as np

from fastmanifold.kernels.csr import Graph
from fastmanifold.kernels.fronts import Fronts
from fastmanifold.runtime.types import Array


class Dissection(NamedTuple):
    order: Array  # the original vertex at each position
    graph: Graph  # renumbered to that order
    fronts: Fronts

    @property
    def own_sizes(self) -> Array:
        return self.fronts.stop - self.fronts.first

    @property
    def front_sizes(self) -> Array:
        return self.own_sizes + np.diff(self.fronts.border_start)

    @property
    def fill(self) -> float:
        """The entries in one triangle of the factor."""
        return float(self.own_sizes @ self.front_sizes)

    @property
    def work(self) -> float:
        """About how many multiply-adds eliminating takes."""
        sizes = self.front_sizes.astype(float)
        return float((sizes**3 - (sizes - self.own_sizes) ** 3).sum() / 3)

    @property
    def levels(self) -> Array:
        """Each node's depth below the root."""
        return np.maximum(np.frexp(np.arange(len(self.fronts.first)))[1] - 1, 0)

    def children_first(self) -> Array:
        """The nodes in the order of their vertices: left subtree, right subtree, node."""
        heights = self.levels[-1] - self.levels[1:]
        nodes = np.arange(1, len(self.fronts.first))
        return nodes[np.lexsort((heights, (nodes + 1) << heights))]
