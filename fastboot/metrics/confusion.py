"""Metrics of predicted labels, as functions of the counts in the confusion matrix.

For each class, `true_positives` counts the correctly predicted rows, `true_counts` the rows that
have the class in `y_true`, and `predicted_counts` the rows that have it in `y_pred`.
"""

from collections.abc import Callable

import numpy as np

from fastboot._types import Array
from fastboot.execution.memory import allocate_array
from fastboot.metrics.predictions import Predictions
from fastboot.statistics.evaluator import Evaluator, SumEvaluator, ValueMetadata
from fastboot.statistics.moments import (
    NO_WEIGHT_REASON,
    build_ratio_evaluator,
    make_proportion_metadata,
)

#: The coefficients of the true count and of the predicted count in each score's denominator.
DENOMINATOR_COEFFICIENTS = {"precision": (0.0, 1.0), "recall": (1.0, 0.0), "f1": (0.5, 0.5)}
#: The metrics that are another score applied to the negative class.
_NEGATIVE_CLASS_SCORES = {"specificity": "recall", "npv": "precision"}


def _make_metadata(
    predictions: Predictions, exposure: Array | None, is_binomial: bool, reason: str
) -> list[ValueMetadata]:
    """Return the metadata of one proportion. It is never binomial if the rows have weights."""
    is_binomial = is_binomial and predictions.weights is None
    return [
        make_proportion_metadata(
            exposure, len(predictions.true_class), is_binomial=is_binomial, undefined_when=reason
        )
    ]


def build_accuracy_evaluator(predictions: Predictions) -> Evaluator:
    return build_ratio_evaluator(
        predictions.correct_term,
        predictions.weight_term,
        _make_metadata(predictions, predictions.weights, True, NO_WEIGHT_REASON),
    )


def build_binary_evaluator(predictions: Predictions, name: str) -> Evaluator:
    """Return the evaluator of precision, recall, F1, specificity or NPV for two classes."""
    target_class = predictions.get_positive_class(name, defaults_to_label_one=True)
    if name in _NEGATIVE_CLASS_SCORES:
        target_class = 1 - target_class
        coefficients = DENOMINATOR_COEFFICIENTS[_NEGATIVE_CLASS_SCORES[name]]
    else:
        coefficients = DENOMINATOR_COEFFICIENTS[name]
    is_true = predictions.true_class == target_class
    is_predicted = predictions.predicted_class == target_class
    key = "true_positives", target_class
    if key not in predictions.term_cache:
        predictions.term_cache[key] = predictions.make_term(is_true & is_predicted)
    denominator = predictions.make_term(coefficients[0] * is_true + coefficients[1] * is_predicted)
    qualifier = "negative" if name in _NEGATIVE_CLASS_SCORES else "positive"
    if coefficients[0] == 0:
        qualifier = f"predicted {qualifier}"
    reason = f"a resample has no {qualifier} row"
    metadata = _make_metadata(predictions, denominator, name != "f1", reason)
    return build_ratio_evaluator(predictions.term_cache[key], denominator, metadata)


def build_class_average_evaluator(
    predictions: Predictions, name: str, is_weighted: bool
) -> Evaluator:
    """Return the evaluator of a macro average or, if `is_weighted`, a support-weighted average.

    The average is over the classes that occur in a resample's `y_true` or `y_pred`.
    """
    true_coefficient, predicted_coefficient = DENOMINATOR_COEFFICIENTS[name]
    is_multilabel = predictions.is_multilabel

    def combine_sums(
        true_positives: Array, true_counts: Array, predicted_counts: Array, total_weight: Array
    ) -> Array:
        denominator = true_coefficient * true_counts + predicted_coefficient * predicted_counts
        # A class with a zero denominator scores 0, as in scikit-learn.
        scores = true_positives / np.maximum(denominator, 1e-300)
        if is_weighted:
            weights = true_counts
        else:
            weights = ((true_counts + predicted_counts) > 0) | is_multilabel
        return (scores * weights).sum(axis=0) / weights.sum(axis=0)

    (metadata,) = _make_metadata(predictions, predictions.weights, False, NO_WEIGHT_REASON)
    terms = [*predictions.confusion_terms, predictions.weight_term]
    return SumEvaluator(terms, combine_sums, [metadata._replace(is_class_average=True)])


def build_per_class_evaluator(predictions: Predictions, name: str) -> Evaluator:
    """Return the evaluator of the one-vs-rest score `name` of each class."""
    true_coefficient, predicted_coefficient = DENOMINATOR_COEFFICIENTS[name]
    exposures = allocate_array(
        (len(predictions.classes), len(predictions.true_class)),
        np.float64,
        f"{name}_per_class has a value for each of {len(predictions.classes):,} classes. Use "
        f"{name}_macro or {name}_weighted, or merge the classes that are not of interest.",
    )
    true_masks = predictions.make_class_masks(predictions.true_class)
    predicted_masks = predictions.make_class_masks(predictions.predicted_class)
    qualifier = "predicted " if name == "precision" else ""
    reason = f"a resample has no {qualifier}row of the class"
    metadata = []
    for exposure, is_true, is_predicted in zip(exposures, true_masks, predicted_masks, strict=True):
        exposure[:] = predictions.make_term(
            true_coefficient * is_true + predicted_coefficient * is_predicted
        )
        metadata += _make_metadata(predictions, exposure, name != "f1", reason)

    def compute_denominators(
        true_positives: Array, true_counts: Array, predicted_counts: Array
    ) -> Array:
        return true_coefficient * true_counts + predicted_coefficient * predicted_counts

    def combine_sums(true_positives: Array, true_counts: Array, predicted_counts: Array) -> Array:
        return true_positives / compute_denominators(true_positives, true_counts, predicted_counts)

    evaluator = SumEvaluator(
        predictions.confusion_terms, combine_sums, metadata, exposures=compute_denominators
    )
    evaluator.value_labels = predictions.classes
    return evaluator


def build_row_average_evaluator(predictions: Predictions, name: str, is_micro: bool) -> Evaluator:
    """Return the evaluator of the micro average if `is_micro`, and otherwise the sample average."""
    if not predictions.is_multilabel:  # With one label per row, both equal the accuracy.
        return build_accuracy_evaluator(predictions)
    true_mask, predicted_mask = predictions.true_class, predictions.predicted_class
    true_positives = (true_mask & predicted_mask).sum(axis=1)
    denominators = DENOMINATOR_COEFFICIENTS[name] @ np.array(
        [true_mask.sum(axis=1), predicted_mask.sum(axis=1)]
    )
    if not is_micro:
        true_positives = true_positives / np.maximum(denominators, 1e-300)
        denominators = np.ones(len(denominators))
    denominator = predictions.make_term(denominators)
    reason = "a resample has no labels"
    return build_ratio_evaluator(
        predictions.make_term(true_positives),
        denominator,
        _make_metadata(predictions, denominator, False, reason),
    )


def build_likelihood_ratio_evaluator(
    predictions: Predictions, is_positive_result: bool
) -> Evaluator:
    """Return the evaluator of P(result | positive) / P(result | negative).

    The result is a positive prediction if `is_positive_result`, and otherwise a negative one. A
    resample in which no negative row has the result gives infinity. If no negative row of the
    sample has it, all values are NaN.
    """
    positive_class = predictions.get_positive_class(
        "A likelihood ratio", defaults_to_label_one=False
    )
    is_positive = predictions.true_class == positive_class
    has_result = (predictions.predicted_class == positive_class) == is_positive_result
    nan_factor = 1.0 if (~is_positive & has_result).any() else np.nan
    reason = "a resample lacks a class, or no negative row has that result"
    masks = is_positive & has_result, is_positive, ~is_positive & has_result, ~is_positive
    terms = [predictions.make_term(mask) for mask in masks]

    def combine_sums(
        positives_with_result: Array,
        positives: Array,
        negatives_with_result: Array,
        negatives: Array,
    ) -> Array:
        positive_rate = positives_with_result / positives
        negative_rate = negatives_with_result / negatives
        return nan_factor * positive_rate / negative_rate

    metadata = ValueMetadata("model", (0.0, np.inf), undefined_when=reason)
    return SumEvaluator(terms, combine_sums, [metadata])


def build_balanced_accuracy_evaluator(predictions: Predictions) -> Evaluator:
    """Return the evaluator of the mean recall of the classes present (Brodersen et al. 2010)."""

    def combine_sums(true_positives: Array, true_counts: Array) -> Array:
        recalls = true_positives / np.maximum(true_counts, 1e-300)
        return recalls.sum(axis=0) / (true_counts > 0).sum(axis=0)

    # All classes have equal weight, so each row of a rare class has more exposure.
    weights = predictions.confusion_terms[1].weights
    class_weights = np.bincount(predictions.true_class, weights * predictions.multiplicity)
    exposure = weights / np.maximum(class_weights, 1e-300)[predictions.true_class]

    def compute_exposures(true_positives: Array, true_counts: Array) -> Array:
        fractions = true_counts / np.maximum(true_counts.sum(axis=1, keepdims=True), 1e-300)
        return fractions.sum(axis=0, keepdims=True)

    metadata = _make_metadata(predictions, exposure, True, NO_WEIGHT_REASON)
    return SumEvaluator(
        predictions.confusion_terms[:2], combine_sums, metadata, exposures=compute_exposures
    )


def _build_agreement_evaluator(
    predictions: Predictions, compute_normalizer: Callable[[Array, Array], Array]
) -> Evaluator:
    """Return the evaluator of (observed agreement - expected agreement) / normalizer.

    `compute_normalizer` takes the true and the predicted class fractions.
    """

    def combine_sums(true_positives: Array, true_counts: Array, predicted_counts: Array) -> Array:
        total_weight = true_counts.sum(axis=0)
        true_fractions = true_counts / total_weight
        predicted_fractions = predicted_counts / predicted_counts.sum(axis=0)
        observed = true_positives.sum(axis=0) / total_weight
        expected = (true_fractions * predicted_fractions).sum(axis=0)
        normalizer = compute_normalizer(true_fractions, predicted_fractions)
        return np.where(normalizer > 0, (observed - expected) / normalizer, np.nan)

    reason = "a resample has only one class in y_true or in y_pred"
    metadata = ValueMetadata(bounds=(-1.0, 1.0), undefined_when=reason)
    return SumEvaluator(predictions.confusion_terms, combine_sums, [metadata])


def _compute_expected_disagreement(first: Array, second: Array) -> Array:
    """Return the probability that independent draws from two class distributions differ."""
    return (first * (1 - second)).sum(axis=0)


def build_matthews_evaluator(predictions: Predictions) -> Evaluator:
    """Return the evaluator of Matthews' (1975) correlation, in Gorodkin's (2004) general form."""

    def compute_normalizer(true_fractions: Array, predicted_fractions: Array) -> Array:
        return np.sqrt(
            _compute_expected_disagreement(true_fractions, true_fractions)
            * _compute_expected_disagreement(predicted_fractions, predicted_fractions)
        )

    return _build_agreement_evaluator(predictions, compute_normalizer)


def build_cohen_kappa_evaluator(predictions: Predictions) -> Evaluator:
    """Return the evaluator of Cohen's (1960) unweighted kappa."""
    return _build_agreement_evaluator(predictions, _compute_expected_disagreement)
