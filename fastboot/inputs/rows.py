"""Joint validation of the per-row arguments, which stay aligned when rows are dropped."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from fastboot._types import Array, Data
from fastboot.inputs.containers import (
    as_container,
    check_row_alignment,
    count_rows,
    describe_column,
    find_missing_rows,
    get_frame_columns,
    take_rows,
)
from fastboot.inputs.groups import check_group_columns
from fastboot.inputs.labels import is_text_column, read_labels, split_label_columns
from fastboot.inputs.numbers import to_frequencies, to_weights
from fastboot.inputs.options import check_choice
from fastboot.inputs.segments import Segments, read_segments
from fastboot.inputs.text import check_class_labels, report_original_rows
from fastboot.inputs.totals import check_no_totals_row

#: (argument name, data) pairs.
NamedArguments = Sequence[tuple[str, Data]]


class ValidatedData(NamedTuple):
    """Per-row arguments that agree in length."""

    n: int
    data: list[Data]
    #: The arguments that are not checked for missing values, such as an estimator's X.
    passthrough: Sequence[Data] = ()
    weights: Array | None = None
    #: The number of identical observations that each row represents.
    frequencies: Array | None = None
    groups: tuple[Data, ...] | None = None
    strata: tuple[Data, ...] | None = None
    #: For each of `data`, a mask of the rows in which it has a missing value. Empty if none has.
    missing_masks: Sequence[Array] = ()
    #: A mask of the user's rows that were retained, or None if all were.
    retained_mask: Array | None = None
    #: The number of observations that were dropped because of missing values.
    n_dropped: int = 0
    #: The segments that are estimated separately, and the arms that are compared.
    by: Segments | None = None
    between: Segments | None = None
    #: The groups and the strata of all the user's rows, or None if no row has been dropped.
    original_design_labels: tuple[Data, Data] | None = None

    def filter_rows(self, mask: Array) -> ValidatedData:
        """Return the data restricted to the rows where `mask` is true."""
        if mask.all():
            return self
        rows = np.flatnonzero(mask)

        def take_from_each(arguments: Sequence[Data] | None) -> list[Data]:
            return [take_rows(argument, rows) for argument in arguments or ()]

        if self.retained_mask is None:
            retained_mask = np.ones(self.n, bool)
        else:
            retained_mask = self.retained_mask.copy()
        retained_mask[retained_mask] = mask
        missing_masks = take_from_each(self.missing_masks)
        has_missing = any(missing.any() for missing in missing_masks)
        dropped_counts = ~mask if self.frequencies is None else self.frequencies[~mask]
        return ValidatedData(
            n=len(rows),
            data=take_from_each(self.data),
            passthrough=take_from_each(self.passthrough),
            weights=take_rows(self.weights, rows),
            frequencies=take_rows(self.frequencies, rows),
            groups=tuple(take_from_each(self.groups)) or None,
            strata=tuple(take_from_each(self.strata)) or None,
            missing_masks=missing_masks if has_missing else (),
            retained_mask=retained_mask,
            n_dropped=self.n_dropped + int(dropped_counts.sum()),
            by=self.by and self.by.take_rows(rows),
            between=self.between and self.between.take_rows(rows),
            original_design_labels=self.original_design_labels or (self.groups, self.strata),
        )

    def find_complete_rows(self, data_indices: Sequence[int] | None = None) -> Array:
        """Return a mask of the rows with no missing value in `data[k]` for k in `data_indices`.

        By default, all of `data` is checked.
        """
        missing_masks = [
            missing
            for k, missing in enumerate(self.missing_masks)
            if data_indices is None or k in data_indices
        ]
        return ~np.any(missing_masks, axis=0) if missing_masks else np.ones(self.n, bool)

    def check_row_count(self, name: str, rows: Array | None = None) -> None:
        """Require two observations and a positive weight in `rows`, by default in all rows."""
        selection = slice(None) if rows is None else rows
        row_count = self.n if rows is None else len(rows)
        row_count = row_count if self.frequencies is None else self.frequencies[selection].sum()
        if row_count < 2:
            raise ValueError(f"{name} needs at least two rows to resample, but has {row_count}.")
        if self.weights is not None and not self.weights[selection].any():
            raise ValueError(f"sample_weight needs a value above zero in the rows of {name}.")

    def check_totals_row(self, arguments: NamedArguments) -> None:
        """Reject a totals row at the end of the user's `arguments`, unless it was dropped."""
        if self.retained_mask is None or self.retained_mask[-1]:
            for name, argument in arguments:
                check_no_totals_row(argument, name)


def read_rows(
    data: NamedArguments,
    *,
    passthrough: NamedArguments = (),
    sample_weight: Data = None,
    frequencies: Data = None,
    groups: Data = None,
    strata: Data = None,
    by: Data = None,
    between: Data = None,
    nan_policy: str = "raise",
    label_names: Collection[str] = (),
    class_names: Collection[str] = (),
) -> ValidatedData:
    """Check that the arguments describe the same rows, and find their missing values.

    `data` is checked for missing values, and `passthrough` only for alignment. Rows with a missing
    weight, frequency, segment or arm are dropped. Missing values in `data` are left to the caller,
    since each estimate omits only the rows that are missing in the columns that it uses. The `data`
    named in `label_names` are validated as labels, so their blank text is missing too. Those in
    `class_names` are validated as class labels.
    """
    check_choice(nan_policy, "nan_policy", ["raise", "omit"])
    data = _to_containers(data)
    passthrough = _to_containers(passthrough)
    weights = _to_containers([("sample_weight", sample_weight), ("frequencies", frequencies)])
    provided = (pair for pair in [*passthrough, *data] if pair[1] is not None)
    first_name, first_argument = next(provided, ("data", None))
    n = count_rows(first_argument, first_name)
    labels = {
        "groups": split_label_columns(groups, "groups", n),
        "strata": split_label_columns(strata, "strata", n),
        "by": split_label_columns(by, "by", n),
        "between": split_label_columns(between, "between", n),
    }
    columns = [(argument, column) for argument in labels for column in labels[argument]]
    check_row_alignment([*passthrough, *data, *weights, *columns])
    # Segments and arms are estimated separately, so here they count as strata.
    check_group_columns(labels["groups"], labels["strata"] + labels["by"] + labels["between"])

    missing_masks = [
        _check_missing_labels(name, argument, nan_policy, is_class=name in class_names)
        if name in label_names or name in class_names
        else check_missing_values(name, argument, nan_policy)
        for name, argument in data
    ]
    validated = ValidatedData(
        n,
        [argument for _, argument in data],
        [argument for _, argument in passthrough],
        groups=tuple(labels["groups"]) or None,
        strata=tuple(labels["strata"]) or None,
        missing_masks=_fill_missing_masks(missing_masks, n),
        by=read_segments(labels["by"], "by"),
        between=read_segments(labels["between"], "between"),
    )
    validated = _add_weights(validated, weights, nan_policy)
    validated = _drop_rows_without_segment(validated, nan_policy)
    validated.check_row_count(first_name)
    validated.check_totals_row(data)
    return validated


def _to_containers(arguments: NamedArguments) -> NamedArguments:
    return [(name, as_container(argument, name)) for name, argument in arguments]


def _fill_missing_masks(masks: Sequence[Array | None], n: int) -> Sequence[Array]:
    """Replace each None in `masks` by `n` false values, or return () if all are None."""
    if all(mask is None for mask in masks):
        return ()
    return [np.zeros(n, bool) if mask is None else mask for mask in masks]


def _add_weights(
    validated: ValidatedData, weights: NamedArguments, nan_policy: str
) -> ValidatedData:
    """Add `weights`, which are sample_weight and frequencies, and drop rows that lack either."""
    masks = (check_missing_values(name, argument, nan_policy) for name, argument in weights)
    missing_masks = [mask for mask in masks if mask is not None]
    sample_weight, frequencies = (argument for _, argument in weights)
    if missing_masks:
        is_complete = ~np.logical_or.reduce(missing_masks)
        validated = validated.filter_rows(is_complete)
        complete_rows = np.flatnonzero(is_complete)
        sample_weight = take_rows(sample_weight, complete_rows)
        frequencies = take_rows(frequencies, complete_rows)
    with report_original_rows(validated.retained_mask):
        if sample_weight is not None:
            validated = validated._replace(weights=to_weights(sample_weight, "sample_weight"))
        if frequencies is None:
            return validated
        counts = to_frequencies(frequencies)
    validated = validated._replace(frequencies=counts)
    # A group whose frequencies are all zero must not be drawn.
    return validated.filter_rows(counts > 0) if validated.groups else validated


def _drop_rows_without_segment(validated: ValidatedData, nan_policy: str) -> ValidatedData:
    """Apply `nan_policy` to the rows whose label in `by` or `between` is missing."""
    for argument in ("by", "between"):
        if (segments := getattr(validated, argument)) is not None:
            names = " or ".join(repr(name) for name in segments.names if name != argument)
            subject = f"Column {names} of {argument}" if names else argument
            missing = _apply_nan_policy(subject, segments.codes < 0, nan_policy)
            validated = validated if missing is None else validated.filter_rows(~missing)
    return validated


def check_missing_values(name: str, data: Data, nan_policy: str) -> Array | None:
    """Return a mask of the rows of `data` with a missing value, or None if there are none.

    With `nan_policy="raise"`, a missing value is a ValueError that names its column.
    """
    if data is None or not (missing := find_missing_rows(data, name)).any():
        return None
    if nan_policy == "raise":
        for key, column in (get_frame_columns(data) or {}).items():
            check_missing_values(f"Column {key!r} of {name}", column, nan_policy)
    return _apply_nan_policy(describe_column(data, name), missing, nan_policy)


def _check_missing_labels(
    name: str, data: Data, nan_policy: str, *, is_class: bool
) -> Array | None:
    """Validate a column of labels, and return a mask of the missing or blank ones, or None."""
    if data is None or not is_text_column(data, name):
        return check_missing_values(name, data, nan_policy)
    name = describe_column(data, name)
    labels = read_labels(data, name)
    if is_class:
        check_class_labels(labels, name)
    return _apply_nan_policy(name, labels.codes < 0, nan_policy)


def _apply_nan_policy(name: str, missing: Array, nan_policy: str) -> Array | None:
    """Return the mask `missing`, or None if it is all false. Raise if `nan_policy` forbids it."""
    if not missing.any():
        return None
    if nan_policy == "raise":
        raise ValueError(
            f"{name} has missing values in {missing.sum()} of {len(missing)} rows, first in row "
            f"{missing.argmax()}. Pass nan_policy='omit' to drop those rows."
        )
    return missing
