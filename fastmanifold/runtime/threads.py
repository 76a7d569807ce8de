"""Running chunks of work on several threads, with progress and Ctrl-C between chunks."""

import math
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import joblib
import numba

from fastmanifold.runtime.blas_threads import single_threaded_blas
from fastmanifold.runtime.memory import aligned_zeros, fits_in_memory
from fastmanifold.runtime.parameters import check_n_jobs
from fastmanifold.runtime.progress import Progress
from fastmanifold.runtime.types import Array, Verbosity

Scratch = TypeVar("Scratch")

BLOCK_ENTRIES, FEWEST_ROWS = 1 << 16, 128  # of a block that goes through a matrix product
_SHORTEST_SHARE_NS = 100_000  # less work than this does not repay waking a thread
_LONGEST_CHUNK_NS = 10_000_000
_CHUNKS_PER_THREAD = 4


class _Settings(NamedTuple):
    threads: int
    progress: Progress


_SERIAL = _Settings(1, Progress(False))
_settings = ContextVar("fastmanifold_settings", default=_SERIAL)
_idle_helpers: list[SimpleQueue[Any]] = []
_FIRST_PROCESS = os.getpid()
if hasattr(os, "register_at_fork"):  # a child has none of its parent's helpers
    os.register_at_fork(after_in_child=_idle_helpers.clear)


@contextmanager
def execution(n_jobs: int | None = None, verbose: Verbosity = "auto") -> Iterator[None]:
    """Set the threads and progress bars of one public call. Outside one, launches are serial."""
    token = _settings.set(_Settings(resolve_threads(n_jobs), Progress(verbose)))
    try:
        with single_threaded_blas():
            yield
    finally:
        _settings.reset(token)


def thread_count() -> int:
    return _settings.get().threads


def may_be_forked() -> bool:
    """Then a library's pool of threads may be waiting for threads that only the parent has."""
    is_worker = multiprocessing.parent_process() is not None
    by_fork = multiprocessing.get_start_method(allow_none=True) == "fork"
    return os.getpid() != _FIRST_PROCESS or (is_worker and by_fork)


def slices(start: int, stop: int, size: int) -> Iterator[slice]:
    """A chunk in blocks of `size`, for tasks whose temporary arrays should stay in the cache."""
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def block_rows(n: int, width: int, least: int = FEWEST_ROWS) -> int:
    """Even blocks that stay in the cache; if they are several, as many for each thread."""
    count = -(-n // max(least, BLOCK_ENTRIES // width))
    if n * width > BLOCK_ENTRIES:
        count += -count % thread_count()
    return -(-n // count)


def iterations(most: int, label: str) -> Iterator[int]:
    """The steps 1 to `most` of a loop that may stop early, with a progress bar."""
    with _settings.get().progress.bar(label, most) as report:
        for step in range(1, most + 1):
            yield step
            if report:
                report(step)


def launch(
    task: Callable[[int, int], object], count: int, *, cost: float, step: int = 1, label: str = ""
) -> None:
    """Call `task(start, stop)` on chunks that cover `range(count)`, on whichever thread is free.

    `cost` is a rough number of nanoseconds per item. Chunks start at multiples of `step`.
    """
    if 0 < count * cost < _SHORTEST_SHARE_NS:
        task(0, count)
        return
    threads, chunks = _plan(count, cost, step)
    shared = iter(chunks)
    _run([(task, shared)] * threads, count, label)


def launch_with(
    make_scratch: Callable[[], Scratch],
    task: Callable[[Scratch, int, int], object],
    count: int,
    *,
    cost: float,
    step: int = 1,
    label: str = "",
    scratch_bytes: int = 0,
    most_threads: int = sys.maxsize,
) -> list[Scratch]:
    """Like `launch`, for `task(scratch, start, stop)` with one scratch a thread, all returned.

    Chunks are dealt in turn, so sums gathered in the scratches are the same on every run.
    Fewer threads work if their scratches, of `scratch_bytes` each, would not fit in memory.
    """
    threads, chunks = _plan(count, cost, step)
    threads = min(threads, most_threads)
    while threads > 1 and not fits_in_memory(2 * threads * scratch_bytes):
        threads //= 2
    scratches = [make_scratch() for _ in range(threads)]
    shares = [
        (partial(task, scratch), iter(chunks[turn::threads]))
        for turn, scratch in enumerate(scratches)
    ]
    _run(shares, count, label)
    return scratches


def launch_sum(
    shape: tuple[int, ...], task: Callable[[Array, int, int], object], count: int, **plan: Any
) -> Array:
    """Like `launch_with`, for `task(sums, start, stop)` that adds to an array of this shape."""
    size = 8 * math.prod(shape)
    return add_up(
        launch_with(partial(aligned_zeros, shape), task, count, scratch_bytes=size, **plan)
    )


def add_up(parts: list[Array]) -> Array:
    """The sum of the threads' arrays, in the first."""
    total, *others = (part.reshape(-1) for part in parts)

    def add(start: int, stop: int) -> None:
        for other in others:
            total[start:stop] += other[start:stop]

    if others:
        launch(add, len(total), cost=len(others))
    return parts[0]


def resolve_threads(n_jobs: int | None) -> int:
    check_n_jobs(n_jobs)
    cores = _usable_cores()
    if n_jobs is None:
        return cores
    return min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@cache
def _usable_cores() -> int:
    # joblib sees a container's quota; its workers get their share in NUMBA_NUM_THREADS.
    return min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)


def _plan(count: int, cost: float, step: int) -> tuple[int, list[tuple[int, int]]]:
    threads = max(1, min(thread_count(), int(count * cost / _SHORTEST_SHARE_NS)))
    even_share = count if threads == 1 else count / (threads * _CHUNKS_PER_THREAD)
    size = min(max(even_share, _SHORTEST_SHARE_NS / cost), _LONGEST_CHUNK_NS / cost)
    size = step * math.ceil(size / step)
    chunks = [(start, min(start + size, count)) for start in range(0, count, size)]
    return max(1, min(threads, len(chunks))), chunks


def _run(shares: Sequence[tuple[Any, Iterator[tuple[int, int]]]], count: int, label: str) -> None:
    """Work through the first share here and the others on helpers; the first error stops all."""
    errors: list[BaseException] = []
    finished: SimpleQueue[None] = SimpleQueue()

    # A task's own launches may use the threads that this one leaves idle.
    inner = _SERIAL._replace(threads=thread_count() // len(shares))

    def work(task: Any, chunks: Iterator[tuple[int, int]], report: Any = None) -> None:
        token = _settings.set(inner)
        try:
            for start, stop in chunks:
                if errors:
                    break
                task(start, stop)
                if report:
                    report(stop)
        except BaseException as error:
            errors.append(error)
        finally:
            _settings.reset(token)

    with _settings.get().progress.bar(label, count) as report:
        try:
            for share in shares[1:]:
                _submit(partial(work, *share), finished)
            work(*shares[0], report)
            for _ in shares[1:]:
                finished.get()
        except BaseException as error:  # Ctrl-C while waiting
            errors.append(error)
    if errors:
        raise errors[0]


def _submit(job: Callable[[], None], finished: SimpleQueue[None]) -> None:
    """Hand a job to a sleeping helper thread, or to a new one."""
    try:
        inbox = _idle_helpers.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name=__name__, daemon=True).start()
    inbox.put((job, finished))


def _serve(inbox: SimpleQueue[Any]) -> None:
    while True:
        job, finished = inbox.get()
        with single_threaded_blas():
            job()
        del job  # or its arrays would live until the next one
        _idle_helpers.append(inbox)
        finished.put(None)
