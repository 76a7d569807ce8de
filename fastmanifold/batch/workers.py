"""Running tasks on joblib's workers, so that a death costs only the task that caused it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs

from fastmanifold.runtime.cluster import dask_client
from fastmanifold.runtime.threads import resolve_threads


class Workers:
    def __init__(self, n_jobs: int | None) -> None:
        self._is_cluster = dask_client() is not None
        self._cores = resolve_threads(n_jobs)
        self.count = max(2, effective_n_jobs(-1)) if self._is_cluster else self._cores

    def are_elsewhere(self, n_tasks: int) -> bool:
        return self._is_cluster or min(self.count, n_tasks) > 1

    def run(
        self, function: Callable[[Any, int], Any], items: Sequence[Any]
    ) -> Iterator[tuple[int, Any]]:
        """Yield (i, function(items[i], threads)) as they finish, or (i, the error that lost it)."""
        count = self.count if self._is_cluster else min(self.count, len(items))
        threads = 1 if self._is_cluster else self._cores // max(count, 1)
        waiting = dict(enumerate(items))

        def attempt(chosen: list[int]) -> Iterator[tuple[int, Any]]:
            tasks = [delayed(_numbered)(i, function, waiting[i], threads) for i in chosen]
            for i, result in Parallel(count, return_as="generator_unordered")(tasks):
                del waiting[i]
                yield i, result

        while waiting:
            try:
                yield from attempt(list(waiting))
            except Exception:  # joblib cannot say which task it was, so try the likeliest alone
                for i in list(waiting)[:count]:
                    try:
                        yield from attempt([i])
                    except Exception as error:
                        del waiting[i]
                        yield i, error


def _numbered(
    i: int, function: Callable[[Any, int], Any], item: Any, threads: int
) -> tuple[int, Any]:
    return i, function(item, threads)
