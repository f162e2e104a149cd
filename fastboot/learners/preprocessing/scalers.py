"""Compiled `StandardScaler`, `MinMaxScaler` and `RobustScaler`."""

import numpy as np
from scipy.special import ndtri

from fastboot._types import Array, Estimator
from fastboot.learners.preprocessing.maps import ColumnMaps
from fastboot.learners.preprocessing.resampled_statistics import ResampledTable
from fastboot.learners.preprocessing.step import CompiledStep, StepState
from fastboot.learners.preprocessing.table import Variable, VariableTable


class _ScalerStep(CompiledStep):
    def build_outputs(self, table: VariableTable) -> list[Variable]:
        return [variable._replace(is_scaled=True) for variable in self.inputs]


class StandardScalerStep(_ScalerStep):
    supported_parameters = frozenset({"copy", "with_mean", "with_std"})
    supports_sparse = True
    #: Whether the scaler receives the sample weights.
    is_weighted = False

    def fit_resamples(
        self, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> tuple[ColumnMaps, StepState]:
        total_weight, mean, variance = resampled_table.compute_moments(
            self.inputs, maps, self.is_weighted
        )
        # scikit-learn treats a column as constant if its variance is within this rounding error.
        relative_error = total_weight * np.finfo(np.float64).eps
        is_constant = variance <= relative_error * variance + (relative_error * mean) ** 2
        scale = np.where(is_constant, 1.0, np.sqrt(variance))
        output_maps = maps.with_standardization(
            center=mean if self.fitted.with_mean else 0.0,
            scale=scale if self.fitted.with_std else 1.0,
        )
        attributes = {"mean_": mean, "var_": variance, "scale_": scale}
        return output_maps, StepState(self, maps.retained_mask, attributes, total_weight)

    def restore_extra_state(self, estimator: Estimator, state: StepState, k: int) -> None:
        total_weights = state.auxiliary_state[k, state.input_mask[k]]
        estimator.n_samples_seen_ = total_weights if np.ptp(total_weights) else total_weights[0]


class MinMaxScalerStep(_ScalerStep):
    supported_parameters = frozenset({"copy", "feature_range"})

    def fit_resamples(
        self, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> tuple[ColumnMaps, StepState]:
        data_min, data_max = resampled_table.compute_quantiles(self.inputs, maps, [0, 1])
        resampled_table.require_condition(~maps.retained_mask | np.isfinite(data_min))
        output_min, output_max = self.fitted.feature_range
        data_range = data_max - data_min
        factor = (output_max - output_min) / _replace_zero_scale(data_range)
        offset = output_min - data_min * factor
        attributes = {
            "scale_": factor,
            "min_": offset,
            "data_range_": data_range,
            "data_min_": data_min,
            "data_max_": data_max,
        }
        state = StepState(self, maps.retained_mask, attributes, resampled_table.sample_sizes)
        return maps.with_rescaling(factor, offset), state

    def restore_extra_state(self, estimator: Estimator, state: StepState, k: int) -> None:
        estimator.n_samples_seen_ = int(state.auxiliary_state[k, 0])


class RobustScalerStep(_ScalerStep):
    supported_parameters = frozenset(
        {"copy", "with_centering", "with_scaling", "quantile_range", "unit_variance"}
    )

    def fit_resamples(
        self, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> tuple[ColumnMaps, StepState]:
        fitted = self.fitted
        low_probability, high_probability = np.divide(fitted.quantile_range, 100)
        probabilities = [low_probability, 0.5, high_probability]
        low, median, high = resampled_table.compute_quantiles(self.inputs, maps, probabilities)
        resampled_table.require_condition(~maps.retained_mask | np.isfinite(median))
        scale = _replace_zero_scale(high - low)
        if fitted.unit_variance:
            scale = scale / (ndtri(high_probability) - ndtri(low_probability))
        output_maps = maps.with_standardization(
            center=median if fitted.with_centering else 0.0,
            scale=scale if fitted.with_scaling else 1.0,
        )
        return output_maps, StepState(
            self, maps.retained_mask, {"center_": median, "scale_": scale}
        )


def _replace_zero_scale(scale: Array) -> Array:
    """Return `scale` with 1 for values near zero, so that a constant column is not scaled."""
    return np.where(scale < 10 * np.finfo(np.float64).eps, 1.0, scale)
