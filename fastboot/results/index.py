"""`ValueIndex`: the hierarchical labels of a result's values."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from fastboot._types import Array, Name
from fastboot.inputs.options import check_choice

#: The escape sequences of the control characters and of the other Unicode line separators.
_ESCAPES = {code: repr(chr(code))[1:-1] for code in [*range(32), *range(127, 160), 0x2028, 0x2029]}


def format_label(parts: Iterable[Name]) -> str:
    """Join the parts of a label into one line of text."""
    text = ", ".join(map(str, parts))
    return text if text.isprintable() else text.translate(_ESCAPES)


class ValueLabel(NamedTuple):
    """The label of one value at each level, from outer to inner. An unused level is empty."""

    segment: tuple[Name, ...] = ()
    #: The compared arm, column or model.
    arm: tuple[Name, ...] = ()
    #: A column of the data or a model, unless columns or models are compared.
    column: tuple[Name, ...] = ()
    statistic: tuple[Name, ...] = ()
    #: One of the statistic's values, such as a quantile, a feature or a point on a curve.
    point: tuple[Name, ...] = ()
    #: The purpose of an auxiliary value, which a comparison uses but does not display.
    role: tuple[Name, ...] = ()

    @property
    def key(self) -> tuple[Name, ...]:
        """The concatenated labels of all levels. A single label that is a tuple is unpacked."""
        key = self.segment + self.arm + self.column + self.statistic + self.point
        return key[0] if len(key) == 1 and isinstance(key[0], tuple) else key


#: The level names, unless a call provides more specific ones.
DEFAULT_LEVEL_NAMES = ValueLabel((), ("arm",), ("column",), ("statistic",), ("point",))


@dataclass(frozen=True, eq=False)
class ValueIndex:
    """The label of each value, in the order of the table."""

    labels: tuple[ValueLabel, ...]
    #: Whether there is a single value, which the result returns as a scalar.
    is_scalar: bool = False
    #: The number of outer levels that `select` has consumed, which the names omit.
    depth: int = 0
    #: The name of each level.
    levels: ValueLabel = DEFAULT_LEVEL_NAMES
    #: The statistic's name, if only one was requested. Selecting a segment then gives a scalar.
    single_name: Name = None

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def _keys(self) -> list[tuple[Name, ...]]:
        return [label.key[self.depth :] for label in self.labels]

    @cached_property
    def names(self) -> tuple[Name, ...]:
        """The name of each value: its label, or a tuple if it has several levels."""
        return tuple(key[0] if len(key) == 1 else key for key in self._keys)

    @cached_property
    def display_names(self) -> list[str]:
        """The names formatted for tables and plots."""
        return [format_label(key) for key in self._keys]

    @cached_property
    def _indices_by_name(self) -> dict[Name, int]:
        return {name: index for index, name in enumerate(self.names)}

    def take_values(self, value_indices: Array) -> ValueIndex:
        return replace(self, labels=tuple(self.labels[k] for k in value_indices))

    def select(self, name: Name) -> tuple[Array, ValueIndex]:
        """Return the indices and the sub-index of the values with `name` as name or as prefix."""
        if name in self._indices_by_name:
            matches = np.array([self._indices_by_name[name]])
            return matches, replace(self.take_values(matches), is_scalar=True)
        # A tuple can be one label, or the labels of several levels.
        prefixes = [(name,), name] if isinstance(name, tuple) else [(name,)]
        for prefix in prefixes:
            matches = np.flatnonzero([key[: len(prefix)] == prefix for key in self._keys])
            if len(matches):
                has_point = bool(self.labels[matches[0]].point)
                is_scalar = len(matches) == 1 and self.single_name is not None and not has_point
                depth = self.depth + len(prefix)
                return matches, replace(self.take_values(matches), is_scalar=is_scalar, depth=depth)
        try:
            check_choice(str(name), "name", self.names[:60])
        except ValueError as error:
            raise KeyError(*error.args) from None
        raise KeyError(name)

    def to_pandas(self) -> object:
        """Return a pandas index, with named levels if all the values have the same levels."""
        is_nested = all(isinstance(name, tuple) for name in self.names)
        index = pd.Index(list(self.names), tupleize_cols=is_nested)
        first_names, *other_names = set(map(self.get_level_names, self.labels))
        level_names = first_names[self.depth :]
        if other_names or len(level_names) != index.nlevels:
            return index
        return index.set_names(level_names)

    def get_level_names(self, label: ValueLabel) -> tuple[Name, ...]:
        """Return the level name of each element of `label`, excluding its role."""
        pairs = zip(label[:-1], self.levels, strict=False)
        return tuple(
            names[min(k, len(names) - 1)] for part, names in pairs for k in range(len(part))
        )
