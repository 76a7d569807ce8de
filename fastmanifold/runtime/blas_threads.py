"""Keeping BLAS to one thread. Tasks call it side by side, and its own threads would fight them."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401 - loads SciPy's BLAS before threadpoolctl looks for it
from threadpoolctl import ThreadpoolController

Counts = list[tuple[Any, int]]


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS for this thread, and afterwards leave it as it was."""
    process_wide, per_thread = _libraries()
    own = _limit(per_thread)
    try:
        with _shared.limit(process_wide):
            yield
    finally:
        _restore(own)


@cache
def _libraries() -> tuple[list[Any], list[Any]]:
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    process_wide = [
        library
        for library in found
        if library.internal_api == "openblas" and library.threading_layer != "openmp"
    ]
    return process_wide, [library for library in found if library not in process_wide]


def _limit(libraries: list[Any]) -> Counts:
    counts = [(library, count) for library in libraries if (count := library.num_threads or 1) > 1]
    for library, _ in counts:
        library.set_num_threads(1)
    return counts


def _restore(counts: Counts) -> None:
    while counts:
        library, count = counts.pop()
        library.set_num_threads(count)


class _SharedLimit:
    """Set by the first thread in and lifted by the last one out."""

    def __init__(self) -> None:
        self._counts: Counts = []
        self.reset()

    def reset(self) -> None:
        self._lock, self._users = threading.Lock(), set[object]()
        _restore(self._counts)

    @contextmanager
    def limit(self, libraries: list[Any]) -> Iterator[None]:
        ticket = object()
        try:
            with self._lock:
                self._users.add(ticket)
                if len(self._users) == 1:
                    self._counts = _limit(libraries)
            yield
        finally:
            with self._lock:
                self._users.discard(ticket)
                if not self._users:
                    _restore(self._counts)


_shared = _SharedLimit()
if hasattr(os, "register_at_fork"):  # the parent's other threads do not exist in a child
    os.register_at_fork(after_in_child=_shared.reset)
