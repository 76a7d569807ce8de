"""Search through the products of all pairs, in tiles."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fastmanifold.graph.search.index import PROGRESS_LABEL
from fastmanifold.kernels import shortlists
from fastmanifold.kernels.matches import Matches
from fastmanifold.kernels.shortlists import EMPTY, LANES, SLOTS, Shortlists
from fastmanifold.kernels.sketch_search import Sketched
from fastmanifold.runtime.memory import aligned_empty, aligned_zeros
from fastmanifold.runtime.threads import iterations, launch, launch_with, thread_count
from fastmanifold.runtime.types import Array

_LARGEST_TILE, _SMALLEST_TILE = 384, 48
_PRODUCTS_PER_THREAD = 2e7  # multiply-adds; fewer do not repay a round on several threads


def search_all_pairs(data: Sketched, rows: Array, queries: Sketched, found: Matches) -> Array:
    """Fill the lists of k nearest. Return the queries that near ties leave open, lists emptied."""
    count, width = queries.sketches.shape
    length = found.k + found.k // 8 + 3
    keys = aligned_empty((count, length + -length % SLOTS), np.int64)
    keys.fill(EMPTY)
    lists = Shortlists(keys, np.full(count + LANES, np.inf, np.float32))

    threads = min(thread_count(), 1 + int(count * data.sketches.size / _PRODUCTS_PER_THREAD))
    if queries is data:
        across = down = _cut(count, 2 * threads if threads > 1 else 1)
        rounds = list(_round_robin(len(down)))
    else:
        across, down = _cut(len(rows), 1), _cut(count, threads)
        everyone = np.arange(len(down))
        rounds = [(everyone, np.full_like(everyone, j)) for j in range(len(across))]
    height, breadth = (int(np.diff(ranges).max()) for ranges in (down, across))
    buffers = [
        aligned_zeros((height + 1, breadth + -breadth % LANES), np.float32) for _ in range(threads)
    ]
    cost = height * breadth * (0.3 + width / 100) + 100 * found.k * height
    for step in iterations(len(rounds), PROGRESS_LABEL):
        tiles = np.hstack([down[rounds[step - 1][0]], across[rounds[step - 1][1]]])
        task = partial(shortlists.shortlist_tiles, data, queries, queries is data, tiles, lists)
        launch_with(iter(buffers).__next__, task, len(tiles), cost=cost, most_threads=threads)

    is_sure = np.zeros(count, bool)
    measure = partial(shortlists.measure_shortlists, data, rows, queries, lists, found, is_sure)
    launch(measure, count, cost=found.k * (10 + width / 10))
    found.counts[~is_sure] = 0
    return np.flatnonzero(~is_sure)


def _cut(count: int, multiple: int) -> Array:
    """The first and the end of even ranges, in a number that is a `multiple` if they stay long."""
    fewest = -(-count // _LARGEST_TILE)
    parts = max(fewest, min(fewest + -fewest % multiple, count // _SMALLEST_TILE))
    bounds = np.arange(parts + 1) * count // parts
    return np.column_stack([bounds[:-1], bounds[1:]])


def _round_robin(count: int) -> Iterator[tuple[Array, Array]]:
    """Each range against itself, then all pairs, in rounds in which no range comes twice."""
    everyone, circle = np.arange(count), count - 1 + count % 2
    yield everyone, everyone
    for turn in range(circle if count > 1 else 0):
        first = everyone[:circle]
        second = (turn - first) % circle
        second[second == first] = circle  # the one left over meets the last, if there is one
        is_due = (first < second) & (second < count)
        yield first[is_due], second[is_due]
