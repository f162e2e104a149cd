"""The pools of a control and a treatment that come as two tables, and may have groups in common."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._types import Array, ResolvedSeed
from fastboot.arrays.grouping import factorize_rows
from fastboot.estimation.binding import Cell
from fastboot.estimation.partitions import Partition
from fastboot.estimation.request import Request, check_frequencies
from fastboot.estimation.source import Source
from fastboot.inputs.labels import encode_columns, encode_values, validate_labels
from fastboot.inputs.rows import ValidatedData
from fastboot.inputs.text import report_original_rows
from fastboot.resampling.design import Design, JoinedDesign
from fastboot.resampling.resamples import make_design
from fastboot.resampling.rng.generator import derive_keys, make_root_key
from fastboot.resampling.sampler import Scheme

SIDES = ("control", "treatment")


def build_sample_partitions(
    sides: Sequence[Source],
    apart: Callable[[int], Source],
    schemes: Sequence[Scheme | None],
    request: Request,
) -> list[Partition]:
    """Return a pool for each side or, if they are drawn together, one for both.

    `apart(side)` returns a side's statistics with a measure for each column, as pairing needs.
    """
    arms = [side.rows for side in sides]
    designs = _designs(arms, schemes, request)
    if len(designs) == 2:
        return [Partition(designs[k], [Cell([sides[k]], arm=(SIDES[k],))]) for k in range(2)]
    places = np.split(np.arange(arms[0].n + arms[1].n), [arms[0].n])
    return [
        Partition(designs[0], [Cell([apart(k)], arm=(SIDES[k],), at=places[k]) for k in range(2)])
    ]


def _designs(
    arms: list[ValidatedData], schemes: Sequence[Scheme | None], request: Request
) -> list[Design]:
    if (ready := request.ready_design(*arms)) is not None:
        return _split_ready(ready, arms)
    key = make_root_key(request.random_state)
    if (groups := _shared_groups(arms)) is not None:
        if repr(schemes[0]) != repr(schemes[1]):
            raise ValueError(
                "control and treatment have groups in common, which are drawn once for both, so "
                "scheme must be the same for both. If the samples are independent, give their "
                "groups distinct labels."
            )
        return [
            make_design(
                len(groups), schemes[0], groups, _shared_strata(arms, groups), ResolvedSeed(key)
            )
        ]
    return [
        replace(request, scheme=scheme).make_design(arm, ResolvedSeed(arm_key))
        for arm, scheme, arm_key in zip(
            arms, schemes, derive_keys(key, range(2)).tolist(), strict=True
        )
    ]


def _split_ready(ready: Any, arms: list[ValidatedData]) -> list[Design]:
    n = arms[0].n
    parts: Any = (
        ready.parts
        if isinstance(ready, JoinedDesign)
        else [ready.extract_rows(0, n), ready.extract_rows(n, ready.n)]
    )
    if [part and part.n for part in parts] == [arm.n for arm in arms]:
        for arm, part in zip(arms, parts, strict=True):
            check_frequencies(arm, part)
        return list(parts)
    groups = ready.units.group_of_row if isinstance(ready, Design) else None
    if groups is not None and np.isin(groups[:n], groups[n:]).any():
        return [ready]
    raise ValueError(
        "resamples must draw each sample independently. Use the resamples of an earlier "
        "comparison, or strata that separate the control's rows, which come first, from the "
        "treatment's."
    )


def _shared_groups(arms: list[ValidatedData]) -> Array | None:
    """Number the groups of both sides' rows, if some label occurs on both."""
    groups, n = _encode_together(arms, "groups"), arms[0].n
    # Groups are numbered as they first appear, so the control's have the lowest numbers.
    return groups if groups is not None and groups[n:].min() <= groups[:n].max() else None


def _shared_strata(arms: list[ValidatedData], groups: Array) -> Array | None:
    """Return each row's stratum. A group that is on both sides lies in the control's."""
    if not any(arm.strata for arm in arms):
        return None
    strata, n = _encode_together(arms, "strata"), arms[0].n
    if strata is None:
        raise ValueError(
            "control and treatment have groups in common, so strata must be given for both "
            "samples or for neither."
        )
    of_group = np.empty(groups.max() + 1, strata.dtype)
    for side in (slice(n, None), slice(n)):
        of_group[groups[side]] = strata[side]
        if (of_group[groups[side]] != strata[side]).any():
            raise ValueError(
                "Each group must lie within one stratum, but a label of groups occurs in more "
                "than one stratum."
            )
    return of_group[groups]


def _encode_together(arms: list[ValidatedData], name: str) -> Array | None:
    """Number the labels of both sides' rows, if both have as many columns of them."""
    labels = [getattr(arm, name) for arm in arms]
    if None in labels or len(labels[0]) != len(labels[1]):
        return None
    columns = []
    for pair in zip(*labels, strict=True):
        numbers: dict[Any, int] = {}
        parts = []
        for arm, column in zip(arms, pair, strict=True):
            with report_original_rows(arm.retained_mask):
                encode_columns([column], name)  # Refuses missing labels.
            codes, values = encode_values(column, name)
            values = values.astype("datetime64[us]") if values.dtype.kind == "M" else values
            renumbered = [numbers.setdefault(value, len(numbers)) for value in values.tolist()]
            parts.append(np.array(renumbered)[codes])
        validate_labels(numbers, name)  # Each sample may use one of two spellings.
        columns.append(np.concatenate(parts))
    return factorize_rows(columns)[0]
