"""Reading of the sources of a call, from a table in memory or from a lazy table."""

from collections.abc import Mapping
from typing import Any

from fastboot._types import Data
from fastboot.estimation.partitions import SourcesByArm
from fastboot.estimation.query import Query
from fastboot.estimation.request import Request
from fastboot.inputs.containers import get_lazy_loader
lazy from fastboot.streaming.passes import scan_table


def read_sources(
    query: Query, data: Data, row_options: Mapping[str, Any], request: Request
) -> tuple[SourcesByArm, Request]:
    """Return the sources that `query` reads from `data`, and the request that resamples them.

    `row_options` holds the arguments with a value for each row, such as `by` and `groups`. A lazy
    table is aggregated into buckets, so the returned request then has a `Buckets` scheme.
    """
    if get_lazy_loader(data) is None:
        return query.read(data, **row_options), request
    return scan_table(data, query, row_options, request)
