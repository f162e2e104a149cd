"""Tasks on a local Dask cluster: results, data transfer, cleanup and worker failures."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import dask
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import fastboot as fb
from fastboot.execution.dask_broadcast import broadcast_to_workers
from fastboot.execution.scheduler import BatchConfig, Scheduler

X = np.random.default_rng(0).normal(size=(400, 5))
LABELS = X[:, 0] > X[:, 1]
CLUSTER_OPTIONS = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    # Without a dashboard the scheduler still serves HTTP, and warns if its default port is in use.
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def client():
    # Dask evicts replicas at this interval, so a short run sees the evictions of a long one.
    with (
        dask.config.set({"distributed.scheduler.active-memory-manager.interval": "5ms"}),
        LocalCluster(n_workers=2, **CLUSTER_OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        yield client


def list_fastboot_plugins(client):
    scheduler = client.cluster.scheduler
    worker_plugins = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    plugin_lists = [list(scheduler.plugins), list(scheduler.worker_plugins), *worker_plugins]
    return [name for names in plugin_lists for name in names if name.startswith("fastboot")]


def test_cluster_results_match_local_results(client):
    def iter_results():
        yield fb.bootstrap(X, n_resamples=500, random_state=0).replicates
        for model in (DecisionTreeClassifier(), ExtraTreeClassifier()):
            result = fb.evaluate(model, X, LABELS, n_resamples=40, random_state=0)
            assert result.compiled
            yield result.oob_prediction

    with joblib.parallel_config(backend="dask"):
        cluster_results = list(iter_results())
    for actual, expected in zip(cluster_results, iter_results(), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_data_are_sent_to_each_worker_once(client, tmp_path):
    class TrackedArray(np.ndarray):
        def __reduce__(self):
            return record_arrival, (np.asarray(self),)

    def record_arrival(array):
        with open(tmp_path / "arrivals", "a") as log:
            print(os.getpid(), file=log)
        return array.view(TrackedArray)

    with joblib.parallel_config(backend="dask"):
        fb.evaluate(ExtraTreeClassifier(), X.view(TrackedArray), LABELS, n_resamples=200)
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert 0 < len(arrivals) == len(set(arrivals))
    assert not list_fastboot_plugins(client)


def test_failed_run_unregisters_plugins(client):
    def raise_error(tile):
        raise ZeroDivisionError

    with joblib.parallel_config(backend="dask"), pytest.raises(ZeroDivisionError):
        Scheduler().run_task(raise_error, 8, BatchConfig(1, None), print)
    assert not list_fastboot_plugins(client)


def test_task_proxy_runs_locally_and_on_workers(client):
    with broadcast_to_workers(len, client) as proxy:
        assert proxy(range(3)) == client.submit(proxy, range(3)).result() == 3


def test_single_thread_cluster_matches_local_result():
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", **CLUSTER_OPTIONS) as cluster,
        Client(cluster, set_as_default=False) as single_thread_client,
        joblib.parallel_config(backend="dask", client=single_thread_client),
    ):
        result = fb.bootstrap(X, random_state=0)
    np.testing.assert_array_equal(result.low, fb.bootstrap(X, random_state=0).low)


CRASH_SCRIPT = """
import os, sys
from distributed import Client
from fastboot.execution.dask_broadcast import broadcast_to_workers

client = Client(sys.argv[1])
with broadcast_to_workers(len, client) as proxy:
    os._exit(client.submit(proxy, range(7)).result())
"""


@pytest.mark.slow
def test_plugins_are_unregistered_when_client_crashes(client):
    crashed = subprocess.run(
        [sys.executable, "-c", CRASH_SCRIPT, client.scheduler.address], check=False
    )
    assert crashed.returncode == 7
    deadline = time.monotonic() + 30
    while list_fastboot_plugins(client) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not list_fastboot_plugins(client)


@pytest.mark.parametrize("kill_count", [1, 2])
@pytest.mark.slow
def test_evaluate_completes_after_workers_are_killed(client, kill_count, tmp_path):
    """If both workers are killed, their replacements must receive the data too."""
    client.wait_for_workers(2)
    original_pids = list(client.run(os.getpid).values())
    calls = []

    def score(model, X, y):
        calls.append(1)
        if os.getpid() in original_pids and len(calls) > 8:
            for kill_index in range(kill_count):
                with contextlib.suppress(FileExistsError):
                    (tmp_path / str(kill_index)).touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)
        return model.score(X, y)

    options = {"n_resamples": 200, "random_state": 0}
    with joblib.parallel_config(backend="dask"):
        result = fb.evaluate(ExtraTreeClassifier(), X, LABELS, score, **options)
    assert (tmp_path / "0").exists()
    np.testing.assert_array_equal(
        result.replicates, fb.evaluate(ExtraTreeClassifier(), X, LABELS, **options).replicates
    )
