"""What a call asks of its table, which may be in memory or lazy."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fastboot.estimation.partitions import SourcesByArm


class Query(NamedTuple):
    #: Makes the sources of a table in memory, given the options with a value for each row. With
    #: `for_scan`, it makes the same items of any of the table's rows.
    read: Callable[..., SourcesByArm]
    nan_policy: str
    #: The names of the columns that each argument asks for, and whether all others are data too.
    columns: Mapping[str, Any]
    uses_remaining_columns: bool = False
    #: The arguments that may hold classes.
    label_arguments: Sequence[str] = ()

    @property
    def read_lazily(self) -> Callable[..., SourcesByArm]:
        return functools.partial(self.read, for_scan=True)


def make_unsupported_scan_error(what: str) -> ValueError:
    return ValueError(
        f"{what} cannot be used with a lazy table, which is aggregated into sums by Buckets. Lazy "
        "tables support quantiles and functions of sums (see fastboot.statistics.from_sums). For "
        "other statistics, load the columns or a random sample of their rows."
    )
