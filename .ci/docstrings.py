"""Validate the docstring of every public name, and of its public methods, with numpydoc."""

import inspect
import sys

from numpydoc.validate import validate

import fastboot
import fastboot.compat.scipy
import fastboot.compat.sklearn

# The summary starts right after the quotes, as in PEP 257, and needs no extended summary.
IGNORED_CHECKS = {"GL01", "GL02", "ES01"}
# A class's own docstring holds the examples and the cross-references for its methods.
IGNORED_METHOD_CHECKS = IGNORED_CHECKS | {"SA01", "EX01"}


def iter_public_objects():
    for module in (fastboot, fastboot.statistics, fastboot.metrics, fastboot.splitters):
        yield from ((f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__)
    yield "fastboot.compat.scipy.bootstrap", fastboot.compat.scipy.bootstrap
    yield "fastboot.compat.sklearn.resample", fastboot.compat.sklearn.resample


def iter_docstring_errors():
    for name, value in iter_public_objects():
        if inspect.ismodule(value):
            continue
        ignored_by_path = {name: IGNORED_CHECKS}
        for method_name, method in inspect.getmembers(value, inspect.isfunction):
            is_from_package = method.__module__.startswith("fastboot.")
            if inspect.isclass(value) and is_from_package and not method_name.startswith("_"):
                ignored_by_path[f"{name}.{method_name}"] = IGNORED_METHOD_CHECKS
        for path, ignored_checks in ignored_by_path.items():
            for code, message in validate(path)["errors"]:
                if code not in ignored_checks:
                    yield f"{path}: {code} {message}"


if __name__ == "__main__":
    sys.exit("\n".join(iter_docstring_errors()) or 0)
