"""All the values of a call, with what the resampling has shown about each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastboot._types import Array, Name
from fastboot.estimation.request import Request
from fastboot.estimation.running import Draw, run_draws
from fastboot.estimation.sample import Sample
from fastboot.intervals.gathering import Gathering
from fastboot.intervals.method import Estimation
from fastboot.results.index import ValueIndex, ValueLabel
from fastboot.statistics.evaluator import ValueMetadata
from fastboot.statistics.evaluator_set import TileValues


@dataclass(frozen=True)
class LabeledEstimates:
    index: ValueIndex
    estimation: Estimation
    metadata: Sequence[ValueMetadata]
    #: The rows behind each value.
    n: Array

    @classmethod
    def of(
        cls, sample: Sample, request: Request, resampled: TileValues | None = None
    ) -> LabeledEstimates:
        """Return those of one sample, whose replicates may have been computed already."""
        with np.errstate(all="ignore"):
            estimation = sample.run(request, resampled or sample.replicate(request))
        return cls(sample.index, estimation, sample.metadata, sample.n)


def gather(
    draws: Sequence[Draw],
    cells: Sequence[tuple[tuple[Name, ...], tuple[Name, ...]]],
    request: Request,
) -> LabeledEstimates:
    """Run the samples. Each of some (segment, thing) gets every value that any of them has."""
    samples = [sample for draw in draws for sample in draw.samples]
    if not samples:
        raise ValueError("Every segment of by has too few rows for an estimate.")
    fullest_first = sorted(samples, key=lambda sample: -len(sample.order))
    inner = {
        label[2:]: traits
        for sample in fullest_first
        for label, traits in zip(sample.index.labels, sample.metadata, strict=True)
        if not label.role
    }
    shown = (ValueLabel(*cell, *rest) for cell in cells for rest in inner)
    hidden = (label for sample in samples for label in sample.index.labels if label.role)
    empty = (label for sample in samples for label in sample.empty_labels)
    slots = {label: k for k, label in enumerate([*shown, *hidden, *empty])}
    traits = [inner.get(label[2:], ValueMetadata()) for label in slots]
    gathering = Gathering(len(slots), len(request.resample_ids), request.scheduler.n_jobs)
    n = np.zeros(len(slots), np.int64)

    def add(sample: Sample, resampled: TileValues) -> None:
        places = np.array([slots[label] for label in sample.index.labels])
        n[places] = sample.n
        for place, of_value in zip(places.tolist(), sample.metadata, strict=True):
            traits[place] = of_value
        with np.errstate(all="ignore"):
            gathering.add(places, sample.run(request, resampled), sample.has_units)

    lone = [sample for sample in samples if not sample.has_units.any()]
    for sample in lone:
        places = np.array([slots[label] for label in sample.index.labels])
        gathering.add_estimates(places, sample.estimand.compute_estimates().values[sample.order, 0])
        n[places] = sample.n
    run_draws(
        [d._replace(samples=[s for s in d.samples if s.has_units.any()]) for d in draws],
        request,
        add,
    )
    theory = max(
        (draw.design.properties for draw in draws),
        key=lambda t: (t.block_length, not t.supports_acceleration),
    )
    return LabeledEstimates(ValueIndex(tuple(slots)), gathering.estimation(theory), traits, n)
