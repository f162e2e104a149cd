"""The properties that every generated call must have."""

import pickle
import re
import warnings
from contextlib import contextmanager

import numpy as np
import sklearn
from numpy.testing import assert_allclose, assert_array_equal

from . import reference, reference_models
from .calls import MODEL_FUNCTIONS
from .invocation import ESTIMATORS
from .tables import make_table

#: The first resample, and one that is in a later tile when there are several.
CHECKED_RESAMPLES = (0, -1)
#: The attributes of a result that are in the unit of its values.
VALUE_ATTRIBUTES = ("estimate", "replicates")
INTERVAL_ATTRIBUTES = ("low", "high", "standard_error")


@contextmanager
def configure_reference():
    """Silence the warnings of undefined values, and skip scikit-learn's slow validation."""
    with (
        warnings.catch_warnings(action="ignore"),
        sklearn.config_context(skip_parameter_validation=True),
    ):
        yield


def assert_matches_reference(call, result):
    """The estimates and some replicates equal the reference's, on `result.resamples`."""
    with configure_reference():
        if call.function in MODEL_FUNCTIONS:
            _assert_fits_match(call, make_table(call), result)
        else:
            _assert_statistics_match(call, make_table(call), result)


def _assert_statistics_match(call, table, result):
    estimands = reference.list_estimands(call, table)
    assert len(result.names) == len(estimands)
    for name, estimand in zip(result.names, estimands, strict=True):
        assert estimand.labels <= set(re.findall(r"\w+", str(name)))

    counts = reference.get_sample_counts(call, table)
    expected = [reference.compute_value(call, table, e, counts) for e in estimands]
    assert_allclose(result.estimate, expected, rtol=1e-6, atol=1e-7, err_msg="estimate")
    if call.is_lazy:  # The resamples of a lazy table are of buckets, not of rows.
        return
    used = reference.find_used_rows(call, table, estimands)
    is_constant = np.array(
        [reference.is_in_single_unit_strata(call, table, e, used) for e in estimands]
    )
    for index in CHECKED_RESAMPLES:
        counts = _get_counts(result, index, used)
        replicates = result.replicates[index]
        # A value that cannot vary is reported as having no interval, with undefined replicates.
        is_checked = ~(is_constant & np.isnan(replicates))
        expected = [reference.compute_replicate(call, table, e, counts) for e in estimands]
        expected = np.where(is_checked, expected, np.nan)
        assert_allclose(replicates, expected, rtol=1e-6, atol=1e-7, err_msg=f"replicate {index}")


def _assert_fits_match(call, table, result):
    used = ~np.isnan(table["y_true"])
    if call.function == "regress":
        used &= table.get("sample_weight", 1) > 0
    # A compiled logistic fit is documented to stop within a fraction of a standard error.
    tolerance = 0.03 if call.model == "logistic" else 1e-6

    def assert_values_match(actual, counts, test_mask, description):
        expected = _compute_fit_values(call, table, counts, test_mask)
        if expected is not None:
            assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=description)

    estimate = result.apparent if call.function == "evaluate" else result.estimate
    assert_values_match(estimate, used.astype(int), used, "estimate")
    if call.function == "regress" and not (call.scheme or call.strata):
        return  # The wild bootstrap draws multipliers, not rows.
    for index in CHECKED_RESAMPLES:
        counts = _get_counts(result, index, used)
        out_of_bag = used & (counts == 0)
        assert_values_match(result.replicates[index], counts, out_of_bag, f"replicate {index}")


def _compute_fit_values(call, table, counts, test_mask):
    if call.function == "regress":
        return reference_models.fit_formula(call, table, counts)
    model = reference_models.fit_estimator(ESTIMATORS[call.model], table, counts)
    if model is None:
        return None
    if call.function == "evaluate":
        return reference_models.score_model(call, table, model, test_mask)
    return reference_models.get_coefficients(model)


def _get_counts(result, index, used):
    """Return the counts of one resample for all rows of the table, with 0 where not `used`."""
    assert result.resamples.n == used.sum()
    counts_of_used_rows = result.resamples[index].counts()
    counts = np.zeros(len(used), counts_of_used_rows.dtype)
    counts[used] = counts_of_used_rows
    return counts


def assert_pickles_and_prints(result):
    restored = pickle.loads(pickle.dumps(result))
    assert str(restored) == str(result)
    assert_array_equal(restored.replicates, result.replicates)
    assert_array_equal(restored.resamples[0].counts(), result.resamples[0].counts())
    assert len(restored.to_frame()) == len(result.names)


def assert_interval_is_ordered(result):
    assert not np.any(result.low > result.high)


def assert_equivalent(actual, expected, factors=1.0, *, check_interval=True):
    """Both calls are rejected, or `actual` equals `expected` with its values times `factors`."""
    assert (actual is None) == (expected is None), "only one of the calls was rejected"
    if expected is None:
        return
    for name in VALUE_ATTRIBUTES + INTERVAL_ATTRIBUTES * check_interval:
        if hasattr(expected, name):  # An Evaluation has no standard_error.
            values = getattr(actual, name) / factors
            assert_allclose(values, getattr(expected, name), rtol=1e-6, atol=1e-7, err_msg=name)
    if not check_interval:
        return
    assert getattr(actual, "method", None) == getattr(expected, "method", None)
    if getattr(expected, "p_value", None) is not None:
        assert_allclose(actual.p_value, expected.p_value, rtol=1e-4, atol=1e-7, err_msg="p_value")
