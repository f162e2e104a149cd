"""The asv suite, as asv itself discovers and runs it."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import throughput, tracked

ROOT = Path(__file__).parents[2]
AREAS = [
    "Indices",
    "Counts",
    "OutOfBagMasks",
    "WeightLimitedDraws",
    "Statistics",
    "Metrics",
    "JoblibDriver",
    "CompiledLearners",
    "Bagging",
    "StartUp",
    "PeakMemory",
]
# The competitors, and the optional packages that asv's environment lacks.
ABSENT_MODULES = """arch dask foostrap imblearn lifelines lightgbm matplotlib polars pyarrow
rapidstats sklearnex statsmodels wildboottest"""
DISCOVERY_SCRIPT = f"""
import sys
sys.modules.update(dict.fromkeys({ABSENT_MODULES.split()}))
from asv_runner.discovery import list_benchmarks
list_benchmarks({str(ROOT / "benchmarks")!r}, sys.stdout)
"""
SLOWDOWN_PATCH = """
import time

_original_indices = Resamples.indices
Resamples.indices = lambda *args, **kwargs: time.sleep(0.5) or _original_indices(*args, **kwargs)
"""


def run_command(*command, expected_exit_code=0, **options):
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert process.returncode == expected_exit_code, process.stdout + process.stderr
    return process.stdout


def test_discovery_needs_no_competitor_and_finds_only_times_and_sizes_in_each_area():
    benchmarks = json.loads(run_command(sys.executable, "-c", DISCOVERY_SCRIPT))
    assert {benchmark["name"].split(".")[1] for benchmark in benchmarks} == set(AREAS)
    # asv reports an increase as a regression, so a rate must not be tracked.
    assert {benchmark["unit"] for benchmark in benchmarks} == {"seconds", "bytes"}
    for area in AREAS:
        # `-b` searches the name and the parameter values.
        selected = [each for each in benchmarks if area in f"{each['name']}{each['params']}"]
        assert {benchmark["name"].split(".")[1] for benchmark in selected} == {area}
        assert any(benchmark["params"] for benchmark in selected)


def test_timeraw_scripts_print_nothing(capsys):
    startup = tracked.StartUp()
    exec(startup.timeraw_import())
    exec(startup.timeraw_first_mean(1000))
    exec(startup.timeraw_first_mean_with_empty_cache()[0])
    assert capsys.readouterr().out == ""


def test_throughput_prints_resamples_and_draws_per_second(monkeypatch, capsys):
    monkeypatch.setattr(throughput, "measure_seconds", lambda runner, resample_count: 0.01)
    throughput.print_throughput([tracked.OutOfBagMasks])
    expected_row = "| OutOfBagMasks | multinomial | 10,000 | 1,000 | 10 | 100,000 | 1,000 |"
    assert expected_row in capsys.readouterr().out


@pytest.fixture
def repository(tmp_path):
    """A git repository of the working tree, and a second commit that slows `Resamples.indices`."""
    directory = tmp_path / "repository"
    for name in ("fastboot", "benchmarks"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "asv.conf.json"):
        shutil.copy(ROOT / name, directory)
    git = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run_command(*git, "init")
    run_command(*git, "add", ".")
    run_command(*git, "commit", "-m", "Baseline")
    with (directory / "fastboot" / "__init__.py").open("a") as file:
        file.write(SLOWDOWN_PATCH)
    run_command(*git, "commit", "-am", "Slow down Resamples.indices")
    return directory


@pytest.mark.slow
def test_asv_reports_a_slowdown_as_a_regression_and_publishes(repository, tmp_path):
    def run_asv(*arguments, expected_exit_code=0):
        # asv writes its machine description to the home directory, but pip needs the real one.
        script = (
            "import sys, asv.machine, asv.main\n"
            "asv.machine.MachineCollection.get_machine_file_path = "
            f"staticmethod(lambda: {str(tmp_path / 'machine.json')!r})\n"
            "asv.main.main()"
        )
        command = sys.executable, "-c", script, *arguments

        return run_command(*command, expected_exit_code=expected_exit_code, cwd=repository)

    run_asv("machine", "--yes")
    selection = "--bench", r"Indices.*'uniform', 150\)", "--attribute", "rounds=1"
    sampling = "--attribute", "repeat=10", "--show-stderr"
    output = run_asv("continuous", *selection, *sampling, "HEAD~1", "HEAD", expected_exit_code=1)
    assert "PERFORMANCE DECREASED" in output
    assert re.search(r"^\| \+ .*tracked\.Indices", output, re.MULTILINE), output
    assert "failed" not in output
    run_asv("publish")
    index = json.loads((repository / ".asv" / "html" / "index.json").read_text())
    assert "tracked.Indices.time_call" in index["benchmarks"]
