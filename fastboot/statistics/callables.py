"""Evaluators for user-defined statistics: plain, vectorized (`axis`) and Numba functions."""

import contextlib
import inspect
import math
import re
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numba
import numpy as np
from numba.extending import is_jitted, overload

from fastboot._types import Array, Data, Name
from fastboot.inputs.containers import get_frame_columns, take_rows, to_array
from fastboot.inputs.numbers import is_duration, to_floats
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.statistics.evaluator import Evaluator, Reducer, ValueMetadata
from fastboot.statistics.group_labels import Grouping, GroupRelabeler, find_relabeler


def get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of `function` by name, or an empty dict without a signature.

    Annotations are not evaluated, since they may use names imported under `TYPE_CHECKING`.
    """
    with contextlib.suppress(TypeError, ValueError):
        return inspect.signature(function, annotation_format=Format.STRING).parameters
    return {}


def get_prediction_kind(metric: Callable[..., Any]) -> Literal["scores", "labels"] | None:
    """Infer the input of `metric` from its second parameter's name, or return None if ambiguous."""
    parameter = "".join(list(get_parameters(metric))[1:2]).lower()
    if re.search("score|prob|risk|decision|logit|^p_?(hat)?$", parameter):
        return "scores"
    return "labels" if re.search("pred|label|y_?hat", parameter) else None


def get_function_name(function: Any) -> str:
    """Return the display name of `function`, unwrapping a `functools.partial`."""
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", type(function).__name__)
    return "statistic" if name == "<lambda>" else name


def _split_labels(output: Any) -> tuple[list[Name] | None, Any]:
    """Return the labels of a mapping, Series or named tuple (otherwise None), and the values."""
    if isinstance(output, Mapping) or (hasattr(output, "iloc") and output.ndim == 1):
        return list(output.keys()), [value for _, value in output.items()]
    return list(output._fields) if hasattr(output, "_fields") else None, output


def read_output(output: Any) -> tuple[list[Name] | None, Array]:
    """Return the labels (or None) and the float values of a statistic's `output`."""
    labels, values = _split_labels(output)
    try:
        array = np.asarray(values)
        if values is None or array.dtype.kind in "cM":
            raise TypeError
        # The output may mix durations and numbers.
        if array.dtype == object:
            converted = [to_floats(np.array([value]), "output")[0] for value in array.flat]
            return labels, np.reshape(converted, array.shape)
        return labels, np.asarray(to_floats(array, "output"))
    except (TypeError, ValueError) as error:
        raise TypeError(f"statistic must return real numbers; got {values!r:.80}.") from error


def _find_durations(output: Any) -> list[bool]:
    """Return, for each value of `output`, whether it is a duration."""
    array = np.asarray(_split_labels(output)[1])
    return [is_duration(np.array([value])) for value in array.flat]


def get_output_labels(output: Any) -> list[Name] | None:
    """Return a label for each value of a statistic's `output`, or None for a scalar."""
    labels, values = read_output(output)
    if labels is not None and values.ndim == 1:
        return labels
    if values.ndim < 2:
        return list(range(len(values))) if values.ndim else None
    return list(np.ndindex(values.shape))


def align_output(output: Any, labels: list[Name] | None) -> Array:
    """Return the values of `output` in the order of `labels`, with NaN for absent labels."""
    output_labels, values = read_output(output)
    if (
        output_labels is not None
        and labels is not None
        and output_labels != labels
        and values.ndim == 1
    ):
        value_by_label = dict(zip(output_labels, values.tolist(), strict=True))
        return np.array([value_by_label.get(label, np.nan) for label in labels])
    value_count = 1 if labels is None else len(labels)
    if values.size != value_count:
        raise ValueError(
            f"statistic returned {value_count} values on the data but {values.size} on a resample. "
            "Return a dict or a Series, so that values are aligned by label."
        )
    return values.ravel()


class CallableEvaluator(Evaluator):
    """Calls a function once per resample, passing the container types that the user supplied."""

    nanoseconds_per_row: float | None = None
    #: Whether the output has one value per column of the input table.
    is_columnwise = False

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Data],
        weights: Array | None,
        grouping: Grouping | None,
    ) -> None:
        self._function, self._arguments, self._weights = function, arguments, weights
        self.copied_column_count = sum(
            math.prod(getattr(argument, "shape", ())[1:]) for argument in arguments
        )
        self._relabeler: GroupRelabeler | None = None
        self.labels, duration_flags = self._describe_output()
        self.metadata = [ValueMetadata(is_duration=duration) for duration in duration_flags]
        if grouping is not None:
            self._relabeler = find_relabeler(list(arguments), grouping, self._evaluate_full_sample)

    def _describe_output(self) -> tuple[list[Name] | None, list[bool]]:
        """Return the labels of the output values, and whether each value is a duration."""
        output = self._evaluate_rows(np.arange(len(self._arguments[0])))
        return get_output_labels(output), _find_durations(output)

    def _evaluate_full_sample(self, relabeler: GroupRelabeler | None, group_ids: Array) -> Array:
        """Evaluate the function on all rows, after `relabeler` (if any) inserts `group_ids`."""
        rows = np.arange(group_ids.size).reshape(group_ids.shape)
        arguments = [take_rows(data, rows) for data in self._arguments]
        if relabeler is not None:
            arguments = relabeler.replace_labels(arguments, group_ids)
        return align_output(self._call_function(arguments, rows), self.labels)

    def _take_arguments(self, rows: Array, offsets: Array | None = None) -> list[Data]:
        """Return copies of `rows` of each argument, since the function may modify its input.

        `offsets` delimits the resamples in `rows`. By default each is one run along the last axis.
        """
        arguments = [take_rows(data, rows) for data in self._arguments]
        if self._relabeler is None:
            return arguments
        offsets = np.arange(0, rows.size + 1, rows.shape[-1]) if offsets is None else offsets
        return self._relabeler(arguments, rows, offsets)

    def _call_function(self, arguments: list[Data], rows: Array, **options: Any) -> Any:
        if self._weights is not None:
            options["sample_weight"] = self._weights[rows]
        return self._function(*arguments, **options)

    def _evaluate_rows(self, rows: Array) -> Any:
        return self._call_function(self._take_arguments(rows), rows)

    def make_reducer(self, layout: TileLayout) -> Reducer:
        return self._reduce_tile

    def _reduce_tile(self, tile: Tile) -> Array:
        rows, offsets = tile.rows.values, tile.rows.offsets
        out = np.full((len(offsets) - 1, len(self.metadata)), np.nan)
        self._fill_replicates(rows, offsets, out)
        return out.T

    def _fill_replicates(self, rows: Array, offsets: Array, out: Array) -> None:
        """Write the values of the resample `rows[offsets[b]:offsets[b + 1]]` to `out[b]`."""
        bounds = offsets.tolist()
        for b in range(len(out)):
            if bounds[b] < bounds[b + 1]:
                value = self._evaluate_rows(rows[bounds[b] : bounds[b + 1]])
                is_scalar = isinstance(value, float) and self.labels is None
                out[b] = value if is_scalar else align_output(value, self.labels)


class VectorizedEvaluator(CallableEvaluator):
    """Calls a function that has an `axis` parameter on resamples stacked along axis 0."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Data],
        weights: Array | None,
        grouping: Grouping | None,
    ) -> None:
        self._columns = get_frame_columns(arguments[0]) if len(arguments) == 1 else None
        arrays = [np.ascontiguousarray(to_array(data, "data")) for data in arguments]
        self._axis = -1 if all(array.ndim == 1 for array in arrays) else 1
        super().__init__(function, arrays, weights, grouping)

    def _evaluate_full_sample(self, relabeler: GroupRelabeler | None, group_ids: Array) -> Array:
        return super()._evaluate_full_sample(relabeler, group_ids[None])

    def _call_function(self, arguments: list[Data], rows: Array, **options: Any) -> Any:
        return super()._call_function(arguments, rows, axis=self._axis)

    def _describe_output(self) -> tuple[list[Name] | None, list[bool]]:
        # Comparing batches of one and two resamples identifies the resample axis of the output.
        all_rows = np.arange(len(self._arguments[0]))
        outputs = [self._evaluate_rows(np.tile(all_rows, (size, 1))) for size in (1, 2)]
        labels, single_output = read_output(outputs[0])
        _, pair_output = read_output(outputs[1])
        shape_difference = np.zeros(0)
        if single_output.ndim == pair_output.ndim:
            shape_difference = np.subtract(pair_output.shape, single_output.shape)
        is_one_axis_longer = np.abs(shape_difference).sum() == 1
        if not is_one_axis_longer or single_output.shape[shape_difference.argmax()] != 1:
            raise ValueError(
                "A statistic with an axis parameter must reduce only along that axis; got shape "
                f"{single_output.shape} for one resample and {pair_output.shape} for two."
            )
        self._resample_axis = int(shape_difference.argmax())
        values = single_output.take(0, axis=self._resample_axis)
        if labels is None and len(self._arguments) == 1 and values.ndim == 1:
            self.is_columnwise = values.shape == self._arguments[0].shape[1:]
        if self.is_columnwise and self._columns is not None:
            labels = list(self._columns)
        return labels or get_output_labels(values), _find_durations(outputs[0])

    def _fill_replicates(self, rows: Array, offsets: Array, out: Array) -> None:
        lengths = np.diff(offsets)
        if (lengths == lengths[0]).all():
            batches = [slice(0, len(out))]
        else:
            batches = [slice(b, b + 1) for b in range(len(out))]
        for batch in batches:
            if size := lengths[batch.start]:
                resampled = rows[offsets[batch.start] : offsets[batch.stop]].reshape(-1, size)
                values = read_output(self._evaluate_rows(resampled))[1]
                out[batch] = np.moveaxis(values, self._resample_axis, 0).reshape(len(resampled), -1)


class JittedEvaluator(CallableEvaluator):
    """Calls a Numba function inside a compiled loop that releases the GIL."""

    nanoseconds_per_row = 3.0

    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Data], grouping: Grouping | None
    ) -> None:
        arrays = [np.ascontiguousarray(to_array(data, "data")) for data in arguments]
        super().__init__(function, arrays, None, grouping)

    def _fill_replicates(self, rows: Array, offsets: Array, out: Array) -> None:
        _evaluate_resamples(
            self._function, tuple(self._take_arguments(rows, offsets)), offsets, out
        )


def _slice_arrays(arrays: tuple[Array, ...], start: int, stop: int) -> tuple[Array, ...]:
    return tuple(array[start:stop] for array in arrays)


@overload(_slice_arrays, strict=False)
def _overload_slice_arrays(arrays: Any, start: Any, stop: Any) -> Callable[..., Any]:
    if len(arrays) == 0:
        return lambda arrays, start, stop: ()
    return lambda arrays, start, stop: (
        (arrays[0][start:stop],) + _slice_arrays(arrays[1:], start, stop)  # noqa: RUF005
    )


# Not a cached kernel: it is compiled for each `function`, which may also allocate memory.
@numba.njit(nogil=True)
def _evaluate_resamples(
    function: Any, resampled: tuple[Array, ...], offsets: Array, out: Array
) -> None:
    """Write the values of `function` on each nonempty resample to `out` (resamples, values).

    `resampled` has one array per argument, with resample b at `offsets[b]:offsets[b + 1]`.
    """
    for b in range(len(out)):
        if offsets[b] < offsets[b + 1]:
            values = np.asarray(
                function(*_slice_arrays(resampled, offsets[b], offsets[b + 1]))
            ).ravel()
            if len(values) != out.shape[1]:
                raise ValueError(
                    "statistic must return the same number of values on every resample."
                )
            for k in range(len(values)):
                out[b, k] = values[k]


def build_callable_evaluator(
    function: Callable[..., Any],
    arguments: Sequence[Data],
    weights: Array | None,
    grouping: Grouping | None = None,
) -> CallableEvaluator:
    """Return the fastest evaluator that supports `function`."""
    parameters = get_parameters(function)
    if weights is not None and ("sample_weight" not in parameters or is_jitted(function)):
        raise ValueError(
            f"statistic={get_function_name(function)!r} does not support sample_weight. "
            "Pass the weights as another column of the data."
        )
    if is_jitted(function):
        return JittedEvaluator(function, arguments, grouping)
    # A method such as pandas.Series.median also has `axis`, but requires its own container type.
    if "axis" in parameters and next(iter(parameters)) != "self":
        try:
            return VectorizedEvaluator(function, arguments, weights, grouping)
        except Exception:  # An optional `axis` may have another meaning, as in SciPy's spearmanr.
            if parameters["axis"].default is inspect.Parameter.empty:
                raise
    return CallableEvaluator(function, arguments, weights, grouping)
