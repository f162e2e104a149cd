"""The options that the public calls share, checked once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboot._types import Alternative, Array, Name, ResolvedSeed, Seed
from fastboot.execution.scheduler import Scheduler
from fastboot.inputs.containers import take_rows
from fastboot.inputs.options import check_choice, check_confidence_level, check_integer
from fastboot.inputs.rows import ValidatedData
from fastboot.inputs.text import report_original_rows
from fastboot.intervals.intervals import ALTERNATIVES
from fastboot.intervals.registry import METHODS
from fastboot.resampling.design import Design
from fastboot.resampling.frequencies import FrequencySampler
from fastboot.resampling.resamples import Resamples, check_scheme, make_design
from fastboot.resampling.rng.generator import make_root_key
from fastboot.resampling.sampler import Scheme
from fastboot.resampling.schemes.multinomial import Multinomial
from fastboot.resampling.schemes.rao_wu import RaoWu
from fastboot.resampling.units import Units


class _Default(int):
    """A number of resamples that the user did not ask for, and so cannot contradict others."""


DEFAULT_STATISTIC_RESAMPLES, DEFAULT_MODEL_RESAMPLES, DEFAULT_EVALUATION_RESAMPLES = (
    _Default(9999),
    _Default(1999),
    _Default(200),
)


@dataclass(frozen=True)
class Request:
    """How to draw, which interval to give, and where to run."""

    n_resamples: int
    scheme: Scheme | None
    resamples: Resamples | None
    random_state: Seed
    confidence_level: float
    method: str
    alternative: Alternative
    scheduler: Scheduler
    #: Whether to warn of doubtful results. The SciPy drop-in has warnings of its own.
    warns: bool = True

    def __post_init__(self) -> None:
        check_integer(self.n_resamples, "n_resamples")
        check_scheme(self.scheme)
        check_confidence_level(self.confidence_level)
        if isinstance(self.method, str):  # SciPy spells it "BCa".
            object.__setattr__(self, "method", self.method.lower())
        check_choice(self.method, "method", ["auto", *METHODS])
        check_choice(self.alternative, "alternative", ALTERNATIVES)
        ready = self.resamples
        if ready is not None and not (isinstance(ready, Resamples) and len(ready)):
            raise TypeError(f"resamples must be a nonempty fastboot.Resamples; got {ready!r:.60}.")

    @property
    def is_automatic(self) -> bool:
        return self.method == "auto"

    @property
    def resample_ids(self) -> range:
        """The numbers of the resamples within their design."""
        return range(self.n_resamples) if self.resamples is None else self.resamples._resample_ids

    def ready_design(self, *samples: ValidatedData) -> Any:
        """Return the design of the `resamples` option, if there is one, once it fits the data."""
        if self.resamples is None:
            return None
        labels = [sample.groups or sample.strata for sample in samples]
        if any(option is not None for option in [self.scheme, self.random_state, *labels]):
            raise ValueError(
                "resamples determines the draws, so it cannot be combined with scheme, groups, "
                "strata or random_state. Pass those to Resamples."
            )
        if self.resamples.n != (n := sum(sample.n for sample in samples)):
            raise ValueError(f"resamples draws from {self.resamples.n} rows, but the data has {n}.")
        self.check_count(len(self.resamples), "resamples")
        return self.resamples._design

    def check_count(self, count: int, source: str) -> None:
        """Refuse an `n_resamples` that contradicts the number that another argument sets."""
        if not isinstance(self.n_resamples, _Default) and self.n_resamples != count:
            raise ValueError(
                f"n_resamples is {self.n_resamples}, but {source} has {count}. Omit n_resamples, "
                f"since {source} determines it."
            )

    def make_design(self, rows: ValidatedData, seed: ResolvedSeed | None = None) -> Design:
        """Return the design for one sample. One of several has a seed of its own."""
        if (ready := self.ready_design(rows)) is None:
            scheme, random_state = check_scheme(self.scheme), seed or self.random_state
            if rows.frequencies is not None and rows.groups is None:
                with report_original_rows(rows.retained_mask):
                    return _of_frequencies(rows, rows.frequencies, scheme, random_state)
            if (
                isinstance(scheme, RaoWu)
                and rows.retained_mask is not None
                and rows.original_design_labels is not None
            ):
                # The rows that are left are a domain. A unit with none of them is still drawn.
                whole = make_design(
                    len(rows.retained_mask), scheme, *rows.original_design_labels, random_state
                )
                return Design(whole.units.filter_rows(rows.retained_mask), whole.sampler, whole.key)
            scheme = (
                scheme if rows.retained_mask is None else scheme._filter_rows(rows.retained_mask)
            )
            scheme = scheme._resolve_from_data(rows.data, rows.strata)
            with report_original_rows(rows.retained_mask):
                return make_design(rows.n, scheme, rows.groups, rows.strata, random_state)
        if not isinstance(ready, Design):
            raise ValueError(
                "resamples was drawn for several samples or segments, so it requires a call with "
                "the same samples or segments."
            )
        check_frequencies(rows, ready)
        return ready


def _of_frequencies(
    rows: ValidatedData, frequencies: Array, scheme: Scheme, random_state: Seed
) -> Design:
    if repr(scheme) != repr(Multinomial()):
        raise ValueError(
            f"Without groups, frequencies supports only the default scheme; got {scheme!r:.60}. To "
            "use that scheme, repeat the rows instead."
        )
    units = Units.from_labels(rows.n, None, rows.strata)
    return Design(units, FrequencySampler(units, frequencies), make_root_key(random_state))


def check_frequencies(rows: ValidatedData, design: Design) -> None:
    """Refuse ready draws that were made for other frequencies than these rows have."""
    copies, order = design.sampler.multiplicity, design.units.rows
    if design.units.group_offsets is None and (rows.frequencies is not None or copies is not None):
        expected = rows.frequencies if order is None else take_rows(rows.frequencies, order)
        if not np.array_equal(expected, copies):  # type: ignore[arg-type]
            raise ValueError("resamples must come from a call with the same frequencies.")


def read_named_items(
    option: Any, argument: str, name_of: Callable[[Any], Name]
) -> tuple[dict[Name, Any], bool]:
    """Read one item, or a list or dict of them. Return them by name, and whether it came alone."""
    if isinstance(option, Mapping):
        items = dict(option)
    elif isinstance(option, list | tuple | set):
        items = {}
        for item in sorted(option, key=str) if isinstance(option, set) else option:
            name = stem = name_of(item)
            repeat = 1
            while name in items:
                repeat += 1
                name = f"{stem}_{repeat}"
            items[name] = item
    else:
        return {name_of(option): option}, True
    if not items:
        raise ValueError(f"{argument} is empty.")
    return items, False
