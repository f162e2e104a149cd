"""From the values of the things compared to their effects."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.estimation.contrast_options import Contrasts
from fastboot.estimation.labeled_estimates import LabeledEstimates
from fastboot.estimation.statistics import SPREAD
from fastboot.intervals.comparison import Effects, Side
from fastboot.intervals.gathering import check_replicate_memory
from fastboot.intervals.standardized import StandardizedEffects
from fastboot.results.comparison import ContrastSides
from fastboot.results.index import ValueLabel


def contrast(
    found: LabeledEstimates, versus: Contrasts, paired: bool, key: int, automatic: bool
) -> tuple[LabeledEstimates, ContrastSides]:
    """Return the effects, and where the two sides of each are among the values that are shown."""
    places = {label: k for k, label in enumerate(found.index.labels)}
    segments = dict.fromkeys(label.segment for label in places)
    inner = dict.fromkeys(label[2:5] for label in places if not label.role)
    compared = [
        (segment, pair, rest) for segment in segments for pair in versus.pairs for rest in inner
    ]
    check_replicate_memory(len(compared), found.estimation.distribution.replicates.shape[1])

    def locate(role: tuple[Any, ...], for_pair: bool) -> Array:
        """Return the places of both sides, in any form that was made for their pair."""
        sides = np.empty((2, len(compared)), np.intp)
        for k, (segment, pair, rest) in enumerate(compared):
            for side, thing in enumerate(pair):
                level = ValueLabel(segment, (thing,), *rest)
                plain = places.get(level._replace(role=role), places[level])
                sides[side, k] = (
                    places.get(level._replace(role=role + pair), plain) if for_pair else plain
                )
        return sides

    estimation, at = found.estimation, locate((), for_pair=True)
    sides = Side(estimation, at[0]), Side(estimation, at[1])
    effects = Effects(*sides, versus.effect, key, paired)
    if versus.is_standardized:
        effects = StandardizedEffects(
            *sides, versus.effect, key, paired, locate(SPREAD, True), found.n[at]
        )
    labels = tuple(
        ValueLabel(segment, versus.thing(*pair), *rest) for segment, pair, rest in compared
    )
    keeps_unit = not (versus.effect.divides or versus.is_standardized)
    by_zero = (
        ", or the control's value is zero" * versus.effect.divides
        + ", or both sides have zero variance" * versus.is_standardized
    )
    traits = [found.metadata[k] for k in at[0]]
    traits = [
        t._replace(
            is_duration=t.is_duration and keeps_unit, undefined_when=t.undefined_when + by_zero
        )
        for t in traits
    ]
    n = found.n[at[1]] if versus.same_rows else found.n[at].sum(axis=0)
    return (
        LabeledEstimates(
            replace(found.index, labels=labels), effects.estimation(automatic), traits, n
        ),
        ContrastSides(
            locate((), for_pair=False), estimation.distribution.estimates[at], found.n[at]
        ),
    )
