"""Tests that need a new process: imports, the kernel cache, memory limits and installation."""

import os
import re
import shutil
import site
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DRAW_SCRIPT = "import fastboot as fb; print(fb.Resamples(1000, 1, random_state=0).indices()[0, :5])"
pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="These use Linux's paths and limits."
)


def run_command(*command, cwd=None, **environment):
    """Run `command` with the extra `environment` variables, and return its standard output."""
    inherited = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    options = {"cwd": cwd, "env": inherited | environment, "capture_output": True, "text": True}
    process = subprocess.run(list(map(str, command)), check=False, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_python(code, **options):
    return run_command(sys.executable, "-c", code, **options)


@pytest.fixture
def source_copy(tmp_path):
    """A directory with the package's source and no cache."""
    shutil.copytree(
        ROOT / "fastboot", tmp_path / "fastboot", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path


@pytest.fixture(scope="module")
def cache_template(tmp_path_factory):
    """The cache directory that DRAW_SCRIPT fills, and the script's output."""
    directory = tmp_path_factory.mktemp("cache")
    return directory, run_python(DRAW_SCRIPT, NUMBA_CACHE_DIR=str(directory))


@pytest.fixture
def expected_draws(cache_template):
    return cache_template[1]


@pytest.fixture
def warm_cache(cache_template, tmp_path):
    """A copy of the filled cache directory, which the test may corrupt."""
    return shutil.copytree(cache_template[0], tmp_path / "cache")


def test_import_compiles_nothing_and_defers_slow_imports(tmp_path):
    code = "import sys, fastboot; print(*sys.modules)"
    loaded_modules = run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).split()
    assert not {"sklearn", "scipy.stats", "pandas", "matplotlib"} & set(loaded_modules)
    assert not list(tmp_path.rglob("*.nbi"))


def test_call_with_warm_cache_does_not_import_compiler():
    code = "import sys, fastboot; fastboot.bootstrap(range(999)); print(*sys.modules)"
    run_python(code)
    assert "numba.np.arraymath" not in run_python(code).split()


@pytest.mark.slow
def test_cache_is_reused_until_callee_in_another_file_changes(source_copy):
    first_output = run_python(DRAW_SCRIPT, cwd=source_copy)
    cache_files = sorted(source_copy.rglob("*.nbc"))
    assert cache_files
    assert run_python(DRAW_SCRIPT, cwd=source_copy) == first_output
    assert sorted(source_copy.rglob("*.nbc")) == cache_files

    # Make the generator return 0 at every even index.
    generator = source_copy / "fastboot" / "resampling" / "rng" / "generator.py"
    source, match_count = re.subn(r"\+ \((even\w* >> \w+)\)", r"+ 0 * (\1)", generator.read_text())
    assert match_count
    generator.write_text(source)
    assert run_python(DRAW_SCRIPT, cwd=source_copy).strip("[] \n").split()[::2] == ["0"] * 3


@pytest.mark.slow
def test_cache_is_invalidated_for_every_form_of_import(source_copy):
    modules = {
        "relative": ("from .constant import VALUE", "VALUE"),
        "submodule": ("from fastboot import constant", "constant.VALUE"),
        "module_alias": ("import fastboot.constant as other", "other.get_value()"),
        "function_alias": ("from fastboot.constant import (get_value as renamed)", "renamed()"),
    }
    header = "from fastboot.arrays.jit import inline_kernel, kernel\n"
    for name, (statement, expression) in modules.items():
        source = f"{header}{statement}\n@kernel\ndef read_value(): return {expression}\n"
        (source_copy / "fastboot" / f"{name}.py").write_text(source)
    code = "\n".join(f"from fastboot import {name}; print({name}.read_value())" for name in modules)
    for value in ("1", "22"):
        source = f"{header}VALUE = {value}\n@inline_kernel\ndef get_value(): return VALUE\n"
        (source_copy / "fastboot" / "constant.py").write_text(source)
        actual = dict(zip(modules, run_python(code, cwd=source_copy).split(), strict=True))
        assert actual == dict.fromkeys(modules, value)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("length", [0, 50])
@pytest.mark.slow
def test_truncated_cache_file_is_rewritten(pattern, length, warm_cache, expected_draws):
    for file in warm_cache.rglob(pattern):
        file.write_bytes(file.read_bytes()[:length])
    assert run_python(DRAW_SCRIPT, NUMBA_CACHE_DIR=str(warm_cache)) == expected_draws
    assert min(file.stat().st_size for file in warm_cache.rglob(pattern)) > 100


@pytest.mark.slow
def test_cache_file_with_corrupt_machine_code_is_rewritten(warm_cache, expected_draws):
    corrupted = {}
    for file in warm_cache.rglob("*.nbc"):
        content = bytearray(file.read_bytes())
        start = content.index(b"\x7fELF") + 64  # The code follows the object file's header.
        content[start : start + 400] = bytes(400)
        file.write_bytes(content)
        corrupted[file] = content
    assert run_python(DRAW_SCRIPT, NUMBA_CACHE_DIR=str(warm_cache)) == expected_draws
    assert {file.read_bytes() == content for file, content in corrupted.items()} == {False}


@pytest.mark.slow
def test_call_succeeds_when_cache_write_fails(tmp_path, expected_draws):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    options = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    assert run_python(f"import fastboot; {limit}; {DRAW_SCRIPT}", **options) == expected_draws


@pytest.mark.slow
def test_numba_disable_jit_does_not_change_results(tmp_path):
    code = (
        "import fastboot as fb; from sklearn.tree import DecisionTreeRegressor as Tree\n"
        "print(fb.bootstrap(range(2000), ['mean', 'median'], n_resamples=99, random_state=0))\n"
        "print(fb.evaluate(Tree(), [[k % 7] for k in range(60)], range(60), random_state=0))"
    )
    assert run_python(code, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path)) == run_python(
        code
    )


@pytest.mark.slow
def test_quantiles_of_large_sample_need_at_most_seven_times_its_memory():
    code = (
        "import resource, numpy as np, psutil, fastboot as fb\n"
        "levels = fb.statistics.quantile(np.arange(1, 100) / 100)\n"
        "x = np.random.default_rng(0).random(10**7)\n"
        "fb.bootstrap(x[: 10**5], levels, n_resamples=40)\n"
        "limit = psutil.Process().memory_info().vms + 7 * x.nbytes\n"
        "resource.setrlimit(resource.RLIMIT_AS, (limit, limit))\n"
        "print(fb.bootstrap(x, levels, n_resamples=40).estimate[49].round(2))"
    )
    assert run_python(code).strip() == "0.5"


@pytest.mark.slow
def test_call_succeeds_in_read_only_installation(source_copy, expected_draws):
    # A regular file at the path of each cache directory blocks root too, unlike permissions.
    for package in source_copy.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    assert (
        run_python(DRAW_SCRIPT, cwd=source_copy, HOME=os.devnull, XDG_CACHE_HOME=os.devnull)
        == expected_draws
    )


@pytest.mark.slow
def test_script_without_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, fastboot as fb\n"
        "from sklearn.svm import SVC\n"
        "multiprocessing.set_start_method('spawn')\n"
        "fb.evaluate(SVC(), [[k] for k in range(60)], [0, 1] * 30, n_resamples=9, progress=True)\n"
        "fb.bootstrap(range(999))\n"
        "print('done', multiprocessing.active_children())\n"
    )
    assert run_command(sys.executable, tmp_path / "script.py") == "done []\n"


def test_allocation_above_memory_limit_raises_memory_error():
    code = (
        "import resource, fastboot as fb\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))\n"
        "run_bootstrap = lambda: fb.bootstrap([1, 2], n_resamples=10**9)\n"
        "for call in (fb.Resamples(10**5, 15_000).counts, run_bootstrap):\n"
        "    try: call()\n"
        "    except MemoryError as error: print(error)\n"
    )
    counts_error, replicates_error = run_python(code).splitlines()
    assert "5.6 GiB" in counts_error
    assert "batches()" in counts_error
    assert "Lower n_resamples" in replicates_error


def test_plot_without_matplotlib_names_the_extra():
    code = (
        "import sys, fastboot as fb; sys.modules['matplotlib'] = None\n"
        "try: fb.bootstrap([1, 2, 4]).plot()\n"
        "except ImportError as error: print(error)"
    )
    assert "[plot]" in run_python(code)


@pytest.mark.slow
def test_concurrent_processes_fill_one_empty_cache(tmp_path):
    code = f"{DRAW_SCRIPT}; print(fb.bootstrap(range(99), ['mean', 'median'], random_state=0))"
    with ThreadPoolExecutor(4) as pool:
        outputs = set(pool.map(lambda _: run_python(code, NUMBA_CACHE_DIR=str(tmp_path)), range(5)))
    assert outputs == {run_python(code)}


@pytest.fixture
def repository(source_copy):
    """A git repository of the working tree."""
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source_copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        run_command("git", *command, cwd=source_copy)
    return source_copy


@pytest.mark.slow
def test_readme_and_quickstart_run_from_wheel_and_git_url(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("install")
    venv.create(directory / "env", with_pip=True)
    interpreter = directory / "env" / "bin" / "python"
    (site_packages,) = (directory / "env").glob("lib/*/site-packages")
    run_command(interpreter, "-m", "pip", "wheel", "--no-deps", "-w", directory, repository)
    (wheel,) = directory.glob("*.whl")
    (site_packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    quickstart = shutil.copy(ROOT / "examples" / "quickstart.py", directory)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    options = {"cwd": directory, "NUMBA_CACHE_DIR": str(directory / "cache")}

    for source in (wheel, f"git+{repository.as_uri()}"):
        run_command(interpreter, "-m", "pip", "install", "--no-deps", "--force-reinstall", source)
        assert (site_packages / "fastboot" / "py.typed").exists()
        output = run_command(
            interpreter, "-c", "\n".join([*blocks, "print(fb.__file__)"]), **options
        )
        assert str(site_packages) in output
        assert output.count("95% confidence interval") == 2
        assert "compiled code" in run_command(interpreter, quickstart, **options)
