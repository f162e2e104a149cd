"""Compiled `OneHotEncoder` and `OrdinalEncoder`."""

from typing import NamedTuple

import numpy as np

from fastboot._types import Array, Estimator
from fastboot.learners.preprocessing.maps import ColumnMaps
from fastboot.learners.preprocessing.resampled_statistics import CategoryCheck, ResampledTable
from fastboot.learners.preprocessing.step import CompiledStep, StepState
from fastboot.learners.preprocessing.table import Variable, VariableTable, find_category_indices
from fastboot.learners.protocol import UnsupportedError
from fastboot.learners.sklearn_internals import update_one_hot_encoder, update_ordinal_encoder


class _CategoryCounts(NamedTuple):
    """The categories of one feature in each resample."""

    #: Shape (resamples, categories).
    counts: Array
    #: Shape (resamples, categories): whether the category is in the encoder's `categories_`.
    known_mask: Array
    #: Shape (resamples,): the category index of a missing value after imputation, or -1.
    fill_indices: Array


class _EncoderStep(CompiledStep):
    supports_text = True

    def _read_categories(self, table: VariableTable) -> None:
        if any(variable.is_scaled or variable.is_derived for variable in self.inputs):
            raise UnsupportedError("an encoder is not compiled after a scaler or another encoder")
        #: For each input, the variable that holds each row's category index.
        self._encoded_inputs: list[Variable] = []
        for variable, labels in zip(self.inputs, self.fitted.categories_, strict=True):
            codes = tuple(table.encode_label(variable, label) for label in labels.tolist())
            self._encoded_inputs.append(variable._replace(categories=codes))

    def _count_categories(
        self, j: int, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> _CategoryCounts:
        """Count the categories of input `j` in each resample, after any imputation in `maps`."""
        variable = self.inputs[j]
        categories = self._encoded_inputs[j].categories or ()
        levels, _ = resampled_table.table.get_levels(variable)
        level_counts = resampled_table.count_levels(variable)
        fill_indices = find_category_indices(categories, maps.fill[:, j])
        # The extra column, at index -1, receives the values that are in no category.
        counts = np.zeros((len(level_counts), len(categories) + 1))
        counts[:, find_category_indices(categories, levels[:-1])] = level_counts[:, :-1]
        counts[np.arange(len(counts)), fill_indices] += level_counts[:, -1]
        has_explicit_categories = not isinstance(self.fitted.categories, str)
        if not has_explicit_categories:
            # A resample's imputed median may be a category that the fit on all rows lacks.
            is_complete = not len(resampled_table.table.get_missing_rows(variable))
            resampled_table.require_condition((fill_indices >= 0) | is_complete)
        resampled_table.require_condition(maps.retained_mask[:, j])
        known_mask = (counts[:, :-1] > 0) | has_explicit_categories
        return _CategoryCounts(counts[:, :-1], known_mask, fill_indices)

    def _add_category_check(
        self, j: int, categories: _CategoryCounts, resampled_table: ResampledTable, is_error: bool
    ) -> None:
        """Register a check for unknown categories of input `j`, to run at prediction."""
        known_mask = np.pad(categories.known_mask, [(0, 0), (0, 1)])
        resampled_table.category_checks.append(
            CategoryCheck(self._encoded_inputs[j], categories.fill_indices, known_mask, is_error)
        )

    def _restore_categories(self, estimator: Estimator, known_masks: list[Array], k: int) -> None:
        pairs = zip(estimator.categories_, known_masks, strict=True)
        estimator.categories_ = [labels[known_mask[k]] for labels, known_mask in pairs]


class OneHotEncoderStep(_EncoderStep):
    supported_parameters = frozenset(
        {"categories", "drop", "handle_unknown", "sparse_output", "dtype"}
    )

    def build_outputs(self, table: VariableTable) -> list[Variable]:
        self._read_categories(table)
        dropped = self.fitted.drop_idx_
        #: For each input, the index of the category that the fit on all rows drops, or None.
        self._baselines = [None] * len(self.inputs) if dropped is None else list(dropped)
        return [
            variable.source._replace(indicated_value=code, is_sparse=self.fitted.sparse_output)
            for variable, baseline in zip(self._encoded_inputs, self._baselines, strict=True)
            for index, code in enumerate(variable.categories or ())
            if index != baseline
        ]

    def fit_resamples(
        self, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> tuple[ColumnMaps, StepState]:
        fitted = self.fitted
        maps_by_input, known_masks, retained_masks = [], [], []
        for j, baseline in enumerate(self._baselines):
            categories = self._count_categories(j, maps, resampled_table)
            retained_mask = self._find_retained_categories(categories, baseline, resampled_table)
            category_count = retained_mask.shape[1]
            indicator_maps = ColumnMaps.make_identity(*retained_mask.shape)._replace(
                fill=np.equal.outer(categories.fill_indices, range(category_count)) * 1.0,
                retained_mask=retained_mask,
            )
            if fitted.sparse_output:
                density = categories.counts / resampled_table.sample_sizes
                indicator_maps = indicator_maps._replace(density=density)
            if baseline is not None:
                resampled_table.require_condition(~retained_mask[:, baseline])
                resampled_table.lacks_baseline |= categories.counts[:, baseline] == 0
                other_indices = np.delete(np.arange(category_count), baseline).tolist()
                indicator_maps = indicator_maps.take_columns(other_indices)
            elif fitted.drop is not None:
                resampled_table.lacks_baseline |= (retained_mask != categories.known_mask).any(
                    axis=1
                )
            if fitted.handle_unknown in ("error", "warn") or fitted.drop is not None:
                self._add_category_check(
                    j, categories, resampled_table, fitted.handle_unknown == "error"
                )
            maps_by_input.append(indicator_maps)
            known_masks.append(categories.known_mask)
            retained_masks.append(retained_mask)
        state = StepState(self, maps.retained_mask, {}, (known_masks, retained_masks))
        return ColumnMaps.from_parts(maps_by_input), state

    def _find_retained_categories(
        self, categories: _CategoryCounts, baseline: int | None, resampled_table: ResampledTable
    ) -> Array:
        """Return a mask of shape (resamples, categories) of those that get an output column."""
        drop = self.fitted.drop
        retained_mask = categories.known_mask.copy()
        if isinstance(drop, str):
            drops_first = (retained_mask.sum(axis=1) == 2) | (drop == "first")
            retained_mask[drops_first, retained_mask[drops_first].argmax(axis=1)] = False
        elif baseline is not None:
            # scikit-learn raises an error if the category in `drop` is absent.
            resampled_table.require_condition(retained_mask[:, baseline])
            retained_mask[:, baseline] = False
        return retained_mask

    def restore_extra_state(self, estimator: Estimator, state: StepState, k: int) -> None:
        known_masks, retained_masks = state.auxiliary_state
        self._restore_categories(estimator, known_masks, k)
        dropped_indices = []
        for known_mask, retained_mask in zip(known_masks, retained_masks, strict=True):
            dropped = np.flatnonzero(~retained_mask[k, known_mask[k]]).tolist()
            dropped_indices.append(dropped[0] if dropped else None)
        update_one_hot_encoder(estimator, dropped_indices)


class OrdinalEncoderStep(_EncoderStep):
    supported_parameters = frozenset(
        {"categories", "handle_unknown", "unknown_value", "encoded_missing_value", "dtype"}
    )

    def build_outputs(self, table: VariableTable) -> list[Variable]:
        self._read_categories(table)
        if not isinstance(self.fitted.categories, str):
            for variable in self._encoded_inputs:
                if (table.get_values(variable) < 0).any():
                    raise UnsupportedError(
                        "OrdinalEncoder's categories omit a value in column "
                        f"{variable.column_index} of X"
                    )
        return self._encoded_inputs

    def fit_resamples(
        self, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> tuple[ColumnMaps, StepState]:
        fitted = self.fitted
        unknown_value = np.nan if fitted.unknown_value is None else fitted.unknown_value
        output_maps = ColumnMaps.make_identity(*maps.fill.shape)
        known_masks = []
        for j, variable in enumerate(self._encoded_inputs):
            categories = self._count_categories(j, maps, resampled_table)
            _, known_mask, fill_indices = categories
            is_nan = np.isnan(variable.categories or ())
            codes = np.where(is_nan, fitted.encoded_missing_value, known_mask.cumsum(axis=1) - 1)
            codes = np.where(known_mask, codes, unknown_value)
            fill_codes = codes[np.arange(len(codes)), fill_indices]
            output_maps.fill[:, j] = np.where(fill_indices < 0, unknown_value, fill_codes)
            for k in np.flatnonzero(~known_mask[:, ~is_nan].all(axis=1)):
                output_maps.code_tables[k, j] = tuple(codes[k])
            if fitted.handle_unknown == "error":
                self._add_category_check(j, categories, resampled_table, is_error=True)
            known_masks.append(known_mask)
        return output_maps, StepState(self, maps.retained_mask, {}, known_masks)

    def restore_extra_state(self, estimator: Estimator, state: StepState, k: int) -> None:
        self._restore_categories(estimator, state.auxiliary_state, k)
        update_ordinal_encoder(estimator)
