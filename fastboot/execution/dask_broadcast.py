"""Broadcast of a task and its data to each worker of a Dask cluster, once per worker.

A scattered future is not enough: Dask evicts its replicas from workers that are briefly idle, and
then sends them again. A worker plugin persists, and is also sent to workers that join later.
"""

import contextlib
import functools
import pickle
import threading
import uuid
from collections.abc import Iterator
from typing import Any

import cloudpickle
from distributed import Client, Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker

from fastboot.execution.threads import Task


class _TaskPlugin(WorkerPlugin):
    """Holds a pickled task. The first tile unpickles it, so the event loop is not blocked."""

    def __init__(self, task: Task) -> None:
        self._payload: Any = cloudpickle.dumps(task)

    def setup(self, worker: Worker) -> None:
        self._lock = threading.Lock()

    def load_task(self) -> Task:
        with self._lock:
            if isinstance(self._payload, bytes):
                self._payload = pickle.loads(self._payload)
        return self._payload


class _CleanupPlugin(SchedulerPlugin):
    """Unregisters the worker plugin `name` when the client `client_id` disconnects or is killed."""

    def __init__(self, name: str, client_id: str) -> None:
        self.name = name
        self._client_id = client_id

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self._client_id:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


class _TaskProxy:
    """A task that is pickled as only the name of the worker plugin that holds it.

    It is also callable locally, because joblib runs tasks in the calling process if the cluster has
    only one thread.
    """

    def __init__(self, task: Task, plugin_name: str) -> None:
        self._task = task
        self._plugin_name = plugin_name

    def __call__(self, tile: range) -> Any:
        return self._task(tile)

    def __reduce__(self) -> Any:
        return functools.partial, (_run_plugin_task, self._plugin_name)


@contextlib.contextmanager
def broadcast_to_workers(task: Task, client: Client) -> Iterator[Task]:
    """Register `task` on all workers of `client`, and yield a small proxy that runs it there."""
    plugin_name = f"fastboot-{uuid.uuid4().hex}"
    plugin = _TaskPlugin(task)
    client.register_plugin(_CleanupPlugin(plugin_name, client.id))
    try:
        client.register_plugin(plugin, plugin_name)
        yield _TaskProxy(task, plugin_name)
    finally:
        # A worker that has just died or joined does not have the plugin.
        with contextlib.suppress(OSError, KeyError):
            client.unregister_worker_plugin(plugin_name)
        client.unregister_scheduler_plugin(plugin_name)


def _run_plugin_task(plugin_name: str, tile: range) -> Any:
    plugin: Any = get_worker().plugins[plugin_name]
    return plugin.load_task()(tile)
