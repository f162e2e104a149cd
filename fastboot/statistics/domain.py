"""Domain estimation: evaluating a statistic on a subset of the rows that are resampled."""

import functools
from functools import cached_property

import numpy as np

from fastboot._types import Array
from fastboot.arrays.ragged import Ragged, compute_offsets
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.resampling.units import Units
from fastboot.statistics.evaluator import (
    Evaluator,
    OrderStatisticWindow,
    Reducer,
    SumEvaluator,
    ValueMetadata,
)
from fastboot.statistics.sums import ClassTerm, Term


class Domain:
    """A subset of `n` rows. `rows` is ascending, and each counts `repeats` times per draw."""

    def __init__(
        self, n: int, rows: Array, repeats: Array | None = None, is_aggregated: bool = False
    ) -> None:
        """If `is_aggregated`, the evaluators' terms already include `repeats`."""
        self.n, self.rows = n, rows
        self.repeats = None if is_aggregated else repeats
        self._aggregated_counts = repeats if is_aggregated else None
        self._embedded_terms: dict[int, tuple[Term, Term]] = {}

    def embed_evaluator(self, evaluator: Evaluator) -> Evaluator:
        """Convert an `evaluator` of the domain's rows to an evaluator of all `n` rows."""
        metadata = list(map(self._embed_metadata, evaluator.metadata))
        if not evaluator.terms:
            return _DomainEvaluator(evaluator, self, metadata)
        combine_sums = functools.partial(evaluator.make_reducer(None), None)  # type: ignore[arg-type]
        terms = list(map(self._embed_term, evaluator.terms))
        return SumEvaluator(terms, combine_sums, metadata, evaluator.gradient)

    def _embed_metadata(self, metadata: ValueMetadata) -> ValueMetadata:
        """Return `metadata` with its per-row fields indexed by all `n` rows."""
        exposure = None if metadata.exposure is None else self._scatter_values(metadata.exposure)
        if metadata.observations is not None:
            values, rows = metadata.observations
            sample_rows = self.rows if rows is None else self.rows[rows]
            metadata = metadata._replace(observations=(values, sample_rows))
        return metadata._replace(exposure=exposure, domain=self)

    def _embed_term(self, term: Term) -> Term:
        """Return `term` padded with zeros outside the domain, cached so that it stays shared."""
        if id(term) not in self._embedded_terms:
            embedded: Term
            if isinstance(term, ClassTerm):
                codes = np.zeros(self.n, term.codes.dtype)
                codes[self.rows] = term.codes
                embedded = ClassTerm(
                    codes, self._scatter_values(term.weights), term.component_count
                )
            else:
                values = np.ones((1, len(self.rows))) if term is None else term
                embedded = self._scatter_values(values)
            self._embedded_terms[id(term)] = term, embedded
        return self._embedded_terms[id(term)][1]

    def _scatter_values(self, values: Array) -> Array:
        """Return `values * repeats` at `rows` of a last axis of length `n`, and 0 elsewhere."""
        scattered = np.zeros((*values.shape[:-1], self.n))
        scattered[..., self.rows] = values if self.repeats is None else values * self.repeats
        return scattered

    @cached_property
    def multiplicity(self) -> Array:
        """The number of observations that each of the `n` rows represents; 0 outside the domain."""
        if self._aggregated_counts is None:
            return self._scatter_values(np.ones(len(self.rows)))
        return self._scatter_values(self._aggregated_counts)

    def extract_counts(self, unit_counts: Array, units: Units) -> Array:
        """Convert `unit_counts` (..., units) to counts of the domain's rows (..., rows)."""
        counts = unit_counts.take(units.get_row_units(self.rows), axis=-1)
        return counts if self.repeats is None else counts * self.repeats


class _DomainEvaluator(Evaluator):
    """Runs an evaluator that scans rows on the domain only, with each row as one unit."""

    def __init__(self, evaluator: Evaluator, domain: Domain, metadata: list[ValueMetadata]) -> None:
        self._evaluator, self._domain = evaluator, domain
        self.metadata = metadata
        self.nanoseconds_per_row = evaluator.nanoseconds_per_row
        self.copied_column_count = evaluator.copied_column_count
        self.is_smooth = evaluator.is_smooth
        self.supports_fractional_weights = evaluator.supports_fractional_weights

    def _make_domain_layout(self, layout: TileLayout) -> TileLayout:
        sample_counts = self._domain.extract_counts(layout.sample_counts, layout.units)
        return TileLayout(Units.from_labels(len(sample_counts)), sample_counts)

    def make_reducer(self, layout: TileLayout) -> Reducer:
        reducer = self._evaluator.make_reducer(self._make_domain_layout(layout))
        return lambda tile: reducer(_DomainTile(tile, self._domain, layout.units))

    def get_order_statistics(self, layout: TileLayout) -> OrderStatisticWindow | None:
        return self._evaluator.get_order_statistics(self._make_domain_layout(layout))


class _DomainTile(Tile):
    """A view of `full_tile` that is restricted to the rows of `domain`."""

    def __init__(self, full_tile: Tile, domain: Domain, units: Units) -> None:
        self._full_tile, self._domain, self._all_units = full_tile, domain, units
        self.resample_ids = full_tile.resample_ids

    @cached_property
    def counts(self) -> Array:
        return self._domain.extract_counts(self._full_tile.counts, self._all_units)

    @cached_property
    def rows(self) -> Ragged:
        resampled_rows, domain = self._full_tile.rows, self._domain
        repeats = domain.multiplicity.astype(np.intp)[resampled_rows.values]
        domain_indices = (domain.multiplicity > 0).cumsum(dtype=np.int32) - 1
        rows = domain_indices[resampled_rows.values].repeat(repeats)
        return Ragged(rows, compute_offsets(repeats)[resampled_rows.offsets])
