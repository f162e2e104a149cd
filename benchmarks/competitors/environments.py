"""One virtual environment for each competitor that cannot be installed with fastboot."""

import contextlib
import os
import pickle
import subprocess
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[2]
ENVIRONMENTS_DIRECTORY = PROJECT_ROOT / "build" / "competitors"
#: What `runners` imports in every environment.
_COMMON_REQUIREMENTS = ["joblib", "numpy"]
REQUIREMENTS = {
    # It has no build for Python 3.15.
    "rapidstats": ["rapidstats>=0.4", "pyarrow"],
    # It requires pandas < 3.
    "lifelines": ["lifelines>=0.30"],
    # It has no working build for Python 3.15, and none at all for other processors than x86-64.
    # Its LogisticRegression raises TypeError with scikit-learn 1.10.
    "scikit-learn-intelex": [
        "scikit-learn-intelex>=2026.2",
        "scikit-learn<1.10",
        "pandas",
        "pyarrow",
    ],
}


def get_interpreter_path(name):
    """Return the path of the Python executable in the environment `name`."""
    executable = "Scripts/python.exe" if os.name == "nt" else "bin/python"
    return ENVIRONMENTS_DIRECTORY / name / executable


def create_environment(name, base_interpreter):
    """Create the environment `name` from the executable `base_interpreter`, replacing any other."""
    directory = ENVIRONMENTS_DIRECTORY / name
    subprocess.run([base_interpreter, "-m", "venv", "--clear", directory], check=True)
    install_command = [get_interpreter_path(name), "-m", "pip", "install", "-q", "--no-compile"]
    subprocess.run([*install_command, *_COMMON_REQUIREMENTS, *REQUIREMENTS[name]], check=True)


@contextlib.contextmanager
def start_worker(name, runner):
    """Yield a proxy that calls the picklable `runner` in one process of the environment `name`.

    The data are sent once. Each call then sends only `resample_count`, and returns no result.
    """
    interpreter = get_interpreter_path(name)
    if not interpreter.exists():
        raise ModuleNotFoundError(f"no environment; run `python -m benchmarks.competitors {name}`")

    def send_request(request):
        pickle.dump(request, worker.stdin)
        worker.stdin.flush()
        if error := pickle.load(worker.stdout):
            raise error

    command = [interpreter, "-m", "benchmarks.competitors.worker"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=PROJECT_ROOT, stdin=pipe, stdout=pipe) as worker:
        send_request(pickle.dumps(runner))
        yield send_request
