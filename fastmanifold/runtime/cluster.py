"""The Dask cluster that `joblib.parallel_config(backend="dask")` names, and tasks on it."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from joblib.parallel import get_active_backend

from fastmanifold.runtime.threads import execution, iterations

_TASKS_PER_THREAD = 4


class Shared(NamedTuple):
    """Names a value that every worker holds."""

    name: str

    def get(self) -> Any:
        from distributed import get_worker

        return get_worker().plugins[self.name].value  # type: ignore[attr-defined]


class Cluster(ExitStack):
    """What is shared stays on the workers until this is closed."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client

    def task_count(self) -> int:
        return _TASKS_PER_THREAD * max(1, sum(self._client.nthreads().values()))

    def share(self, value: Any) -> Shared:
        return self.enter_context(self.sharing(value))

    @contextmanager
    def sharing(self, value: Any) -> Iterator[Shared]:
        """As a plugin, which unlike scattered data also reaches a worker that joins or restarts."""
        from distributed import WorkerPlugin

        plugin: Any = type("SharedValue", (WorkerPlugin,), {})()
        plugin.value, name = value, f"fastmanifold-{uuid.uuid4().hex}"
        self._client.register_plugin(plugin, name)
        try:
            yield Shared(name)
        finally:
            # A worker that is just starting may not have it yet.
            with suppress(KeyError, OSError):
                self._client.unregister_worker_plugin(name)

    def map(self, task: Callable[[Any], Any], items: Sequence[Any], label: str) -> Iterator[Any]:
        """The results in order. Dask itself repeats the tasks of a worker that is lost."""
        futures = [
            self._client.submit(_run_on_one_thread, task, item, pure=False) for item in items
        ]
        try:
            for _ in iterations(len(futures), label):
                yield futures.pop(0).result()
        finally:
            self._client.cancel(futures)


def dask_client() -> Any:
    """None outside `parallel_config(backend="dask")`, and within a task that is on a worker."""
    client = getattr(get_active_backend()[0], "client", None)
    if client is None:
        return None
    from distributed import get_worker

    with suppress(ValueError):
        get_worker()
        return None
    return client


@contextmanager
def active_cluster() -> Iterator[Cluster | None]:
    client = dask_client()
    with nullcontext() if client is None else Cluster(client) as cluster:
        yield cluster


def _run_on_one_thread(task: Callable[[Any], Any], item: Any) -> Any:
    with execution(n_jobs=1, verbose=False):  # Dask runs a task on each of a worker's cores
        return task(item)
