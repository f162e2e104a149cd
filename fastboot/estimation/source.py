"""What statistics and metrics have in common: they make measures on any of a table's rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Name
from fastboot.inputs.rows import ValidatedData
from fastboot.results.index import ValueLabel
from fastboot.statistics.evaluator import Evaluator


class Item(NamedTuple):
    """One statistic or metric, on columns that are missing in the same rows."""

    key: Name
    #: A mask of the rows that it can use, or None for all.
    present_mask: Array | None
    #: What errors call it.
    title: str
    #: Whatever its source needs to make the measure.
    specification: Any


class LabeledEvaluator(NamedTuple):
    """A measure with the label of each of its values."""

    evaluator: Evaluator
    labels: list[ValueLabel]
    #: Where each value's column stands in the table. Values are listed column by column.
    positions: Sequence[int]


class Dependence(NamedTuple):
    """All that some measures depend on, from which a shortcut follows."""

    columns: Sequence[Array]
    #: If they depend only on some quantiles of one column, the levels of those.
    levels: Sequence[float] = ()


class Standardization(NamedTuple):
    """A centre and a scale for each column, with shape (columns, 1) or (columns, rows)."""

    centre: Array
    scale: Array


class Source:
    """Statistics or metrics that have been checked against some of the data of `rows`."""

    rows: ValidatedData
    items: list[Item]
    #: The name of a statistic or a metric that was asked for alone, or None.
    single_name: Name = None
    #: Whether all its measures are compiled.
    compiled: bool
    #: Whether the data decide which of its values are rates.
    infers_rates = False
    #: Whether each row holds the sums of as many rows as its frequency says.
    is_summed = False

    def get_centered_columns(self) -> Array:
        """Return the columns that its measures centre, with NaN for their gaps."""
        raise NotImplementedError

    def get_dependence(self, rows: Array | None) -> Dependence:
        """Return what its compiled measures depend on, in some rows without gaps or in all."""
        raise NotImplementedError

    def make_evaluator_factory(
        self,
        rows: Array | None,
        copies: Array | None,
        groups: Array | None,
        anchor: Standardization | None = None,
    ) -> Callable[[Item], LabeledEvaluator]:
        """Return what makes the measures on some rows, or on all. Those may share their terms.

        Each of the rows stands for so many `copies`, and is in one of the `groups` that are drawn.
        With an `anchor` for the centred columns, the terms of several chunks of rows add up.
        """
        raise NotImplementedError


def make_sources_on_used_rows(
    make: Callable[[ValidatedData], list[Source]],
    rows: ValidatedData,
    name: str,
    pairs: Sequence[tuple[int, int]] = (),
) -> list[Source]:
    """Make the sources, on the rows that some value uses. The others are not drawn.

    Where `pairs` of the sources are compared on the same rows, both must have the row.
    """
    sources = make(rows)
    if not rows.missing_masks:
        return sources
    used = np.zeros(rows.n, bool)
    for pair in pairs or [(k, k) for k in range(len(sources))]:
        for items in zip(*(sources[k].items for k in pair), strict=True):
            masks = [item.present_mask for item in items if item.present_mask is not None]
            used |= np.all(masks, axis=0) if masks else True
    if used.all():
        return sources
    rows = rows.filter_rows(used)
    rows.check_row_count(name)
    return make(rows)


def simplify_mask(mask: Array) -> Array | None:
    return None if mask.all() else mask
