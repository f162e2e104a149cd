"""Threads, joblib backends, interrupts and progress bars."""

import io
import multiprocessing
import os
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_info

import fastboot as fb
from fastboot.execution import progress
from fastboot.execution.threads import count_threads, run_on_threads, split_range

X = np.random.default_rng(0).normal(size=(3000, 4))
LABELS = X.sum(axis=1) + np.random.default_rng(1).normal(size=3000) > 0


def get_library_thread_counts():
    return {info["filepath"]: info["num_threads"] for info in threadpool_info()}


def run_mixed_workload(seed):
    """Return the replicates of compiled statistics, compiled fits and Python fits."""
    options = {"n_resamples": 40, "random_state": seed}
    statistics = fb.bootstrap(X, ["mean", "median"], n_resamples=500, random_state=seed)
    compiled_fits = fb.evaluate(Ridge(), X, LABELS * 1.0, **options)
    python_fits = fb.evaluate(GaussianNB(), X[:99], LABELS[:99], n_resamples=12, random_state=seed)
    assert compiled_fits.compiled
    assert not python_fits.compiled
    results = [statistics, compiled_fits, python_fits]
    return np.concatenate([result.replicates.ravel() for result in results])


@pytest.fixture(scope="module")
def expected_replicates():
    return run_mixed_workload(0)


def test_concurrent_calls_match_serial_calls_and_preserve_global_state():
    expected = [run_mixed_workload(seed) for seed in range(8)]
    before = list(warnings.filters), warnings.showwarning, get_library_thread_counts()
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_allclose(
            list(pool.map(run_mixed_workload, range(8))), expected, rtol=1e-12
        )
    assert (warnings.filters, warnings.showwarning, get_library_thread_counts()) == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This platform has no os.fork.")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_work_in_forked_child(expected_replicates):
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(run_mixed_workload(0)))
    child.start()
    np.testing.assert_allclose(queue.get(timeout=60), expected_replicates, rtol=1e-12)
    child.join()


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_count_threads_returns_one_inside_joblib_worker(backend):
    calls = [joblib.delayed(count_threads)(None, 1e9)] * 2
    assert joblib.Parallel(2, backend)(calls) == [1, 1]


def test_count_threads_follows_work_size_and_joblib_config():
    assert count_threads(None, 1e3) == 1
    assert count_threads(2, 1e9) == min(2, joblib.cpu_count())
    with joblib.parallel_config(n_jobs=1):
        assert count_threads(None, 1e9) == 1


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
@pytest.mark.slow
def test_configured_backend_gives_same_replicates(backend, expected_replicates):
    # For speed: "multiprocessing" starts new workers for each call, and each would import this.
    multiprocessing.set_forkserver_preload(["fastboot.api.evaluate", "sklearn.naive_bayes"])
    with joblib.parallel_config(backend, n_jobs=2):
        np.testing.assert_allclose(run_mixed_workload(0), expected_replicates, rtol=1e-12)


def test_compiled_statistic_and_callable_run_together_on_processes():
    statistics = {"mean": "mean", "mean_square": lambda x: np.mean(x**2)}
    options = {"n_resamples": 199, "random_state": 0}
    expected = fb.bootstrap(X[:50, 0], statistics, **options)
    with joblib.parallel_config(backend="loky"):
        actual = fb.bootstrap(X[:50, 0], statistics, n_jobs=2, **options)
    np.testing.assert_array_equal(actual.replicates, expected.replicates)


def test_run_on_threads_consumes_in_order_and_stops_on_error():
    def run_tile(tile):
        time.sleep(0.002 * (tile.start % 3))
        started_ids.append(tile.start)
        return 1 / (tile.start - 20)

    consumed_ids, started_ids = [], []
    with pytest.raises(ZeroDivisionError):
        run_on_threads(
            run_tile, split_range(500, 1), 2, lambda tile, _: consumed_ids.append(tile.start)
        )
    assert consumed_ids == list(range(20))
    assert len(started_ids) < 100


@pytest.mark.parametrize(
    "call",
    [
        lambda resample_count: fb.bootstrap(np.resize(X, 10**6), n_resamples=resample_count),
        lambda resample_count: fb.evaluate(
            RandomForestClassifier(5), X, LABELS, n_resamples=resample_count
        ),
        lambda resample_count: fb.bootstrap_model(
            LogisticRegression(), X, LABELS, n_resamples=resample_count
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Exception ignored:pytest.PytestUnraisableExceptionWarning")
@pytest.mark.slow
def test_sigint_cancels_long_run(call):
    def send_interrupt():
        # Python drops an interrupt that arrives in a finalizer, so a second one may be needed.
        for delay in (0.3, 10):
            if not finished.wait(delay):
                signal.raise_signal(signal.SIGINT)

    before = call(40)
    assert before.compiled is not False  # It is None for a statistic.
    finished = threading.Event()
    threading.Thread(target=send_interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call(3_000_000)
    finally:
        finished.set()
    assert call(40).replicates.shape == before.replicates.shape


def test_evaluate_raises_runtime_error_when_worker_crashes():
    class CrashingClassifier(GaussianNB):  # A local class is pickled by value.
        def fit(self, X, y):
            if multiprocessing.parent_process() is not None:
                os._exit(1)
            return super().fit(X, y)

    with pytest.raises(RuntimeError, match="unexpectedly terminated"):
        fb.evaluate(CrashingClassifier(), X, LABELS, n_resamples=4, n_jobs=2)


@pytest.mark.parametrize(
    ("show", "is_terminal", "is_shown"),
    [("auto", True, True), ("auto", False, False), (False, True, False), (True, False, True)],
)
def test_progress_bar_depends_on_option_and_terminal(
    show, is_terminal, is_shown, capsys, monkeypatch
):
    monkeypatch.setattr(progress, "_DISPLAY_DELAY_SECONDS", 0.0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    fb.bootstrap(X[:100, 0], progress=show)
    assert ("resamples" in capsys.readouterr().err) == is_shown


def test_auto_progress_bar_is_shown_in_notebook(monkeypatch):
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(progress, "_DISPLAY_DELAY_SECONDS", 0.0)
    monkeypatch.setattr("sys.stderr", stream)
    fb.bootstrap(X[:100, 0])
    assert "resamples" in stream.getvalue()


def test_threading_backend_restores_warning_hook_and_filters():
    before = warnings.showwarning, list(warnings.filters)
    with joblib.parallel_config("threading", n_jobs=4):
        for _ in range(5):
            fb.evaluate(GaussianNB(), X[:300], LABELS[:300], n_resamples=32)
            assert (warnings.showwarning, warnings.filters) == before
