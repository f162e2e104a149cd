"""The fraction of the fits that select each feature (Sauerbrei and Schumacher 1992)."""

import numpy as np

from fastboot._types import Array, Name
from fastboot.learners.nesting import find_source_column
from fastboot.learners.selection import LearnerSelection
from fastboot.model_evaluation.attributes import PER_FEATURE_ATTRIBUTES
from fastboot.results.index import ValueIndex

#: A coefficient below this fraction of a fit's largest one is zero up to rounding error.
_ZERO_TOLERANCE = 1e-10


def compute_selection_frequency(
    selection: LearnerSelection,
    statistics: dict[Name, object],
    index: ValueIndex,
    replicates: Array,
) -> dict[str, float] | None:
    """Return, for each column of X, the fraction of fits with a nonzero coefficient or importance.

    Return None if `statistics` has neither attribute, or if a feature combines several columns.
    """
    keys = [key for key, statistic in statistics.items() if statistic in PER_FEATURE_ATTRIBUTES]
    model = selection.get_full_fit().model
    default_names = [f"x{k}" for k in range(getattr(model, "n_features_in_", 0))]
    columns = list(map(str, getattr(model, "feature_names_in_", default_names)))
    value_indices = [
        value_index
        for value_index, label in enumerate(index.labels)
        if keys and label.point and label.statistic in ((), (keys[0],))
    ]
    feature_names = [str(index.labels[k].point[-1]) for k in value_indices]
    source_columns = np.array(
        [
            name if name in columns else find_source_column(name.rpartition("__")[2], columns)
            for name in feature_names
        ]
    )
    if not value_indices or not set(source_columns) <= set(columns):
        return None
    magnitudes = np.abs(replicates[value_indices])
    magnitudes = np.nan_to_num(magnitudes[:, ~np.isnan(magnitudes).all(axis=0)])
    selected_mask = magnitudes > _ZERO_TOLERANCE * magnitudes.max(axis=0)
    fit_count = selected_mask.shape[1] or np.nan
    return {
        column: float(selected_mask[source_columns == column].any(axis=0).sum() / fit_count)
        for column in columns
    }
