"""The tests run on the versions that users install."""

import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_interpreter_and_python_version_file_satisfy_requires_python():
    pinned_version = (ROOT / ".python-version").read_text().strip()
    assert PROJECT["requires-python"] == f">={pinned_version}"
    assert "{}.{}".format(*sys.version_info) in SpecifierSet(PROJECT["requires-python"])


@pytest.mark.parametrize("requirement", [*map(Requirement, PROJECT["dependencies"])], ids=str)
def test_installed_version_satisfies_runtime_requirement(requirement):
    assert version(requirement.name) in requirement.specifier
