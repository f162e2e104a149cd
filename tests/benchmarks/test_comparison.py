"""The comparison reports missing competitors, and runs others in a separate process."""

import os
import sys
from functools import partial
from pathlib import Path

import pytest

from benchmarks import comparison
from benchmarks.cases.published import PUBLISHED
from benchmarks.cases.registry import CASES
from benchmarks.competitors import environments


@pytest.fixture
def print_case(monkeypatch, tmp_path, capsys):
    """A function that returns a case's row, with no competitor environment and a fixed time."""

    def get_row(name):
        comparison.print_comparison({name: CASES[name]._replace(resample_count=50)})
        return capsys.readouterr().out.splitlines()[-1]

    monkeypatch.setattr(environments, "ENVIRONMENTS_DIRECTORY", tmp_path)
    monkeypatch.setattr(comparison, "measure_seconds", lambda *arguments: 0.001)
    monkeypatch.setattr(comparison, "run_on_all_cores", lambda runner, resample_count: None)
    return get_row


@pytest.fixture
def current_interpreter(monkeypatch):
    monkeypatch.setattr(environments, "get_interpreter_path", lambda name: Path(sys.executable))


def test_missing_competitors_are_reported_with_the_fastest_installed_one(print_case, monkeypatch):
    monkeypatch.setitem(sys.modules, "foostrap", None)
    row = print_case("statistics: mean, n=100")
    assert "| SciPy, batch=" in row
    assert "missing: foostrap" in row
    assert "missing: rapidstats" in row
    assert "python -m benchmarks.competitors rapidstats" in row


def test_case_with_no_installed_competitor_has_no_ratio(print_case):
    assert "| 1 |  |  |  | missing: rapidstats" in print_case("metrics: f1, n=200 (rapidstats)")


@pytest.mark.usefixtures("current_interpreter")
def test_worker_serves_all_calls_from_one_other_process(capfd):
    with environments.start_worker(
        "test", partial(eval, "print(__import__('os').getpid(), flush=True)")
    ) as run:
        run({})
        run({})
    first_pid, second_pid = capfd.readouterr().err.split()
    assert first_pid == second_pid != str(os.getpid())


@pytest.mark.usefixtures("current_interpreter")
def test_worker_propagates_errors():
    with environments.start_worker("test", exec) as run:
        with pytest.raises(ImportError, match="absent_competitor"):
            run("import absent_competitor")
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            run("1 / 0")


def test_every_published_job_is_a_case():
    assert set(PUBLISHED.values()) <= set(CASES)


@pytest.mark.parametrize("pattern", ["AUC, 200 rows", r"roc_auc, n=200 \(rapidstats"])
def test_pattern_selects_a_case_by_label_or_name(pattern, capsys):
    comparison.main(["--list", pattern])
    assert capsys.readouterr().out == "metrics: roc_auc, n=200 (rapidstats)\n"


def test_default_selection_excludes_the_sweep(capsys):
    comparison.main(["--list"])
    names = capsys.readouterr().out
    assert "statistics: mean, n=100\n" in names
    assert "sweep" not in names


@pytest.mark.parametrize(
    ("pattern", "message"), [("(", "not a regular expression"), ("absent case", "matches no case")]
)
def test_invalid_pattern_is_a_usage_error(pattern, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        comparison.main([pattern])
    assert message in capsys.readouterr().err
