"""An unfitted estimator with its training data and fit options."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import is_classifier

from fastboot._types import Array, Data, Estimator
from fastboot.execution.fit_log import FitLog
from fastboot.execution.warning_capture import collect_warnings
from fastboot.inputs.containers import get_frame_columns, to_array
from fastboot.learners.nesting import find_inner_split
from fastboot.learners.template import EstimatorTemplate
from fastboot.resampling.rng.generator import derive_keys
from fastboot.resampling.rng.substreams import FIT_SEEDS

#: The resample id of the fit on all rows, and of any other fit that is not on a random resample.
FULL_SAMPLE_IDS = range(-1, 0)


@dataclass(eq=False)
class FitProblem:
    """An unfitted estimator, its data, and the random key from which all fit seeds derive."""

    estimator: Estimator
    X: Data
    y: Data
    n: int
    key: int
    weights: Array | None = None
    params: dict[str, Any] = field(default_factory=dict)
    #: The group of each row, as an integer code in the sort order of the group labels.
    groups: Array | None = None
    #: An upper bound on the row count of a resample.
    max_row_count: float = 0
    #: Whether the training rows come from the user's splitter, and so keep their order.
    has_listed_splits: bool = False
    #: Whether the caller may read fitted attributes, and not only predictions.
    is_inspected: bool = False
    #: Whether y holds class labels. None defers to the estimator's tags.
    is_classification: bool | None = None
    #: Whether the models are ensemble members. As in scikit-learn's bagging, they get counts as
    #: `sample_weight` if they accept it, each has its own seed, and a failed fit raises.
    is_bagged: bool = False
    #: Whether the estimator is the final step of a Pipeline, and X the output of the other steps.
    is_final_step: bool = False
    #: The column indices of X for each resample, indexed by resample id, or None for all columns.
    columns: Array | None = None
    #: scikit-learn's configuration, which other threads do not inherit.
    config: dict[str, Any] = field(default_factory=get_config)

    def __post_init__(self) -> None:
        self.template = EstimatorTemplate(self.estimator, overrides_seeds=self.is_bagged)
        self.estimator = self.template.estimator

    @property
    def counts_are_weights(self) -> bool:
        """Whether an estimator that accepts weights gets all rows, weighted by their counts."""
        return self.is_bagged and not self.is_final_step

    @cached_property
    def target(self) -> Array | None:
        """y as an array, which is 1-D unless there are several outputs."""
        if self.y is None:
            return None
        target = to_array(self.y.toarray() if hasattr(self.y, "toarray") else self.y, "y")
        return target[:, 0] if target.shape[1:] == (1,) else target

    @cached_property
    def labels(self) -> tuple[Array, Array] | None:
        """The sorted classes and each row's class index, for a single-output classifier."""
        has_labels = (
            is_classifier(self.estimator)
            if self.is_classification is None
            else self.is_classification
        )
        if self.target is None or self.target.ndim > 1 or not has_labels:
            return None
        target = np.asarray(self.y).reshape(-1) if isinstance(self.y, list) else self.target
        classes, codes = np.unique(target, return_inverse=True)
        return classes, codes.astype(np.int32)

    @property
    def classes(self) -> Array | None:
        return None if self.labels is None else self.labels[0]

    @cached_property
    def feature_names(self) -> Array | None:
        names = list(get_frame_columns(self.X) or [None])
        return np.array(names, object) if all(isinstance(name, str) for name in names) else None

    @cached_property
    def inner_split_name(self) -> str:
        """The class name of the nested object that splits its training rows, or "" if none."""
        return find_inner_split(self.template.nested_objects, max(self.n, self.max_row_count))

    def get_training_rows(self, resampled_rows: Array) -> Array:
        """Return the row indices to fit on: `resampled_rows`, deduplicated for an inner split.

        An inner split would put duplicates of a row in both its training and its test set, which
        rewards overfitting.
        """
        if not self.inner_split_name:
            return resampled_rows
        distinct_rows = np.unique(resampled_rows)
        keeps_order = self.has_listed_splits and len(distinct_rows) == len(resampled_rows)
        return resampled_rows if keeps_order else distinct_rows

    @cached_property
    def _seed_key(self) -> int:
        return int(derive_keys(self.key, range(FIT_SEEDS, FIT_SEEDS + 1))[0])

    def derive_seeds(self, resample_ids: range) -> Array:
        """Return the seed of each resample's fit. All negative `resample_ids` share one seed."""
        if resample_ids.start < 0:
            return self.derive_seeds(range(FIT_SEEDS, FIT_SEEDS + 1)).repeat(len(resample_ids))
        return (derive_keys(self._seed_key, resample_ids) >> np.uint64(33)).astype(np.int64)

    @contextlib.contextmanager
    def capture_fit_log(self) -> Iterator[FitLog]:
        """Apply the caller's scikit-learn configuration on this thread, and count warnings."""
        with config_context(**self.config), collect_warnings() as warning_counts:
            yield FitLog(warning_counts=warning_counts)
