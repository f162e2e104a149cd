"""Validation of scalar options, and warnings that are attributed to the user's code."""

import difflib
import numbers
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

_PACKAGE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"


def check_integer(value: Any, name: str, *, minimum: int = 1, expected: str = "an int") -> int:
    """Return `value` as an int, after checking that it is an integer of at least `minimum`.

    `expected` describes the allowed types in the error message.
    """
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be {expected}, got {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}.")
    return int(value)


def check_number(value: Any, name: str) -> float:
    """Return `value` as a float, after checking that it is finite and non-negative."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be finite and not negative, got {value}.")
    return float(value)


def check_confidence_level(value: Any) -> float:
    """Return the confidence level `value` as a float, after checking that it is in (0, 1)."""
    level = check_number(value, "confidence_level")
    if not 0 < level < 1:
        hint = f" Did you mean {level / 100:g}?" if 1 < level < 100 else ""
        raise ValueError(f"confidence_level must be between 0 and 1, got {value}.{hint}")
    return level


def check_choice(value: Any, name: str, choices: Iterable[Any]) -> Any:
    """Return `value` if it is in `choices`, or raise an error that suggests the closest match."""
    choices = list(choices)
    if isinstance(value, str | bool | np.bool_) and value in choices:
        return value
    close_matches = difflib.get_close_matches(str(value).lower(), map(str, choices), n=1)
    hint = f"Did you mean {close_matches[0]!r}?" if close_matches else f"Choose from {choices}."
    raise ValueError(f"{name}={value!r} is not known. {hint}")


def emit_warning(message: str, category: type[Warning] = UserWarning) -> None:
    """Emit a warning that is attributed to the first stack frame outside this package."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
