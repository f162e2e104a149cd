"""Compiled `SimpleImputer`."""

import numpy as np

from fastboot._types import Array, Estimator
from fastboot.inputs.containers import is_missing
from fastboot.learners.preprocessing.maps import ColumnMaps
from fastboot.learners.preprocessing.resampled_statistics import ResampledTable
from fastboot.learners.preprocessing.step import CompiledStep, StepState
from fastboot.learners.preprocessing.table import Variable, VariableTable
from fastboot.learners.protocol import UnsupportedError
from fastboot.learners.sklearn_internals import update_missing_indicator


class SimpleImputerStep(CompiledStep):
    supported_parameters = frozenset(
        {"copy", "strategy", "fill_value", "missing_values", "add_indicator", "keep_empty_features"}
    )
    supports_text = True

    def build_outputs(self, table: VariableTable) -> list[Variable]:
        fitted = self.fitted
        if not isinstance(fitted.strategy, str) or not is_missing(fitted.missing_values):
            raise UnsupportedError(
                "SimpleImputer is compiled only with a string strategy and missing_values of NaN, "
                "None or pandas.NA"
            )
        if not isinstance(fitted.missing_values, float):  # None or pandas.NA.
            self.inputs = [
                variable if variable.is_derived else variable._replace(is_none_missing=True)
                for variable in self.inputs
            ]
        for variable in self.inputs:
            if len(table.get_missing_rows(variable)) == table.row_count:
                raise UnsupportedError(
                    f"column {variable.column_index} of X is missing in every row"
                )
        #: For each text input, its labels in code order. None for a numeric input.
        self._labels = [
            list(table.vocabularies[variable.column_index]) if table.is_text(variable) else None
            for variable in self.inputs
        ]
        if fitted.strategy == "constant":
            self._constants = np.array(
                list(map(table.encode_label, self.inputs, fitted.statistics_, strict=True))
            )
        #: The indices of the inputs that have a missing-value indicator in the fit on all rows.
        self._indicated_inputs = (
            fitted.indicator_.features_ if fitted.add_indicator else np.empty(0, int)
        )
        indicators = [
            self.inputs[j].source._replace(indicated_value=np.nan) for j in self._indicated_inputs
        ]
        return self.inputs + indicators

    def fit_resamples(
        self, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> tuple[ColumnMaps, StepState]:
        missing_counts = resampled_table.count_missing(self.inputs, maps)
        # scikit-learn drops a column whose values are all missing, and warns.
        resampled_table.require_condition(missing_counts < resampled_table.sample_sizes)
        statistics = self._compute_statistics(maps, resampled_table)
        fill = np.where(np.isnan(maps.fill), maps.invert_values(statistics), maps.fill)
        indicator_mask = (maps.retained_mask & (missing_counts > 0))[:, self._indicated_inputs]
        indicator_maps = ColumnMaps.make_identity(*indicator_mask.shape)._replace(
            fill=np.ones(indicator_mask.shape), retained_mask=indicator_mask
        )
        output_maps = ColumnMaps.from_parts([maps._replace(fill=fill), indicator_maps])
        return output_maps, StepState(self, maps.retained_mask, {}, (statistics, indicator_mask))

    def _compute_statistics(self, maps: ColumnMaps, resampled_table: ResampledTable) -> Array:
        """Return the imputer's `statistics_`, with shape (resamples, inputs)."""
        strategy = self.fitted.strategy
        if strategy == "mean":
            return resampled_table.compute_moments(self.inputs, maps)[1]
        if strategy == "median":
            return resampled_table.compute_quantiles(self.inputs, maps, [0.5])[0]
        if strategy == "constant":
            return np.broadcast_to(self._constants, maps.fill.shape)
        # Values imputed by an earlier step would count toward the mode.
        resampled_table.require_condition(np.isnan(maps.fill))
        modes = []
        for variable in self.inputs:
            levels, _ = resampled_table.table.get_levels(variable)
            # Ties go to the smallest value, as in scikit-learn.
            modes.append(levels[resampled_table.count_levels(variable)[:, :-1].argmax(axis=1)])
        return maps.transform_values(np.column_stack(modes))

    def restore_extra_state(self, estimator: Estimator, state: StepState, k: int) -> None:
        statistics, indicator_mask = state.auxiliary_state
        input_mask = state.input_mask[k]
        values = estimator.statistics_
        if estimator.strategy != "constant":
            for j, labels in enumerate(self._labels):
                values[j] = statistics[k, j] if labels is None else labels[int(statistics[k, j])]
        estimator.statistics_ = values[input_mask]
        if estimator.add_indicator:
            features = (input_mask.cumsum() - 1)[self._indicated_inputs[indicator_mask[k]]]
            update_missing_indicator(estimator.indicator_, features, int(input_mask.sum()))
            if hasattr(estimator.indicator_, "feature_names_in_"):
                estimator.indicator_.feature_names_in_ = estimator.feature_names_in_
