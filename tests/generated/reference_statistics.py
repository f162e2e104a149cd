"""Each statistic and metric as the manual defines it, in plain NumPy, SciPy and scikit-learn."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn import metrics


class Sample(NamedTuple):
    """The rows of one resample that a value reads."""

    #: The data or, for a metric, y_true.
    x: np.ndarray
    #: The second column or, for a metric, the predictions.
    y: np.ndarray | None
    sample_weight: np.ndarray | None
    #: A row that is drawn twice appears twice, so these are 1 unless the scheme draws weights.
    counts: np.ndarray

    @property
    def weights(self):
        return self.counts if self.sample_weight is None else self.counts * self.sample_weight

    def compute_mean(self, values):
        return np.average(values, weights=self.weights)

    def is_constant(self, values):
        return np.ptp(values[self.weights > 0]) == 0


def compute_variance(sample, ddof=1):
    """With `sample_weight`, this is `np.cov(x, aweights=sample_weight, ddof=ddof)`."""
    total = sample.weights.sum()
    correction = 1 - ddof * np.sum(sample.weights**2 / sample.counts) / total**2
    if correction < 1e-12:
        return np.nan
    if sample.is_constant(sample.x):
        return 0.0
    return sample.compute_mean((sample.x - sample.compute_mean(sample.x)) ** 2) / correction


def compute_quantile(sample, level):
    if sample.sample_weight is None:
        return np.quantile(sample.x, level)
    # The midpoint of the two one-sided limits is type 2 of Hyndman and Fan (1996).
    levels = [level - 1e-12, level + 1e-12]
    return np.quantile(sample.x, levels, weights=sample.weights, method="inverted_cdf").mean()


def compute_trimmed_mean(sample, proportion):
    if sample.sample_weight is None:
        return stats.trim_mean(sample.x, proportion)
    order = np.argsort(sample.x)
    cumulative = np.r_[0, sample.weights[order].cumsum()] / sample.weights.sum()
    retained_weights = np.diff(cumulative.clip(proportion, 1 - proportion))
    return np.average(sample.x[order], weights=retained_weights.round(14))


def compute_pearson(sample):
    if sample.is_constant(sample.x) or sample.is_constant(sample.y):
        return np.nan
    covariance = np.cov(sample.x, sample.y, aweights=sample.weights, ddof=0)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


def compute_spearman(sample):
    def compute_midranks(values):
        codes = np.unique(values, return_inverse=True)[1]
        totals = np.bincount(codes, sample.weights)
        return (totals.cumsum() - totals / 2)[codes]

    ranks = sample._replace(x=compute_midranks(sample.x), y=compute_midranks(sample.y))
    return compute_pearson(ranks)


def divide_or_nan(numerator, denominator):
    return numerator / denominator if denominator else np.nan


def call_sklearn(metric, sample, **options):
    """Rows of weight 0 are left out, since they add no class to an average."""
    mask = sample.weights > 0
    return metric(sample.x[mask], sample.y[mask], sample_weight=sample.weights[mask], **options)


def call_sklearn_if_varying(metric, sample):
    """scikit-learn substitutes a number where y_true is constant, and fastboot gives NaN."""
    return np.nan if sample.is_constant(sample.x) else call_sklearn(metric, sample)


def compute_conditional_rate(sample, event, condition):
    return divide_or_nan(sample.compute_mean(event & condition), sample.compute_mean(condition))


def compute_f1(sample):
    true_positives = sample.compute_mean(sample.x * sample.y)
    return divide_or_nan(2 * true_positives, sample.compute_mean(sample.x + sample.y))


def compute_matthews_corrcoef(sample):
    if sample.is_constant(sample.y):
        return np.nan
    return call_sklearn_if_varying(metrics.matthews_corrcoef, sample)


def compute_average_precision(sample):
    if not sample.compute_mean(sample.x):
        return np.nan
    return call_sklearn(metrics.average_precision_score, sample)


def compute_roc_point(sample, false_positive_rate):
    if sample.is_constant(sample.x):
        return np.nan
    x, y, _ = call_sklearn(metrics.roc_curve, sample, drop_intermediate=False)
    return y[x <= false_positive_rate].max()


def compute_net_benefit(sample, threshold):
    benefits = np.where(sample.x == 1, 1, -threshold / (1 - threshold))
    return sample.compute_mean(benefits * (sample.y >= threshold))


UNIVARIATE = {
    "mean": lambda s: s.compute_mean(s.x),
    "sum": lambda s: s.weights @ s.x,
    "var": compute_variance,
    "std": lambda s: np.sqrt(compute_variance(s)),
    "median": partial(compute_quantile, level=0.5),
    "quantile": partial(compute_quantile, level=0.8),
    "trimmed_mean": partial(compute_trimmed_mean, proportion=0.2),
    "numpy_std": lambda s: np.sqrt(compute_variance(s, ddof=0)),
    "from_sums": lambda s: s.compute_mean(np.abs(s.x)),
    "callable_mean_square": lambda s: s.compute_mean(s.x**2),
    "callable_range": lambda s: np.ptp(s.x),
}
BIVARIATE = {
    "ratio": lambda s: divide_or_nan(s.weights @ s.x, s.weights @ s.y),
    "pearson": compute_pearson,
    "spearman": compute_spearman,
    "callable_cross_product": lambda s: s.compute_mean(s.x * s.y),
}
REGRESSION_METRICS = {
    "mean_squared_error": lambda s: s.compute_mean((s.x - s.y) ** 2),
    "root_mean_squared_error": lambda s: np.sqrt(s.compute_mean((s.x - s.y) ** 2)),
    "neg_mean_absolute_error": lambda s: -s.compute_mean(np.abs(s.x - s.y)),
    "median_absolute_error": lambda s: compute_quantile(s._replace(x=np.abs(s.x - s.y)), 0.5),
    "r2": partial(call_sklearn_if_varying, metrics.r2_score),
    "callable_mean_error": lambda s: s.compute_mean(s.y - s.x),
}
MULTICLASS_METRICS = {
    "accuracy": lambda s: s.compute_mean(s.x == s.y),
    "f1_macro": partial(call_sklearn, metrics.f1_score, average="macro"),
    "recall_weighted": partial(call_sklearn, metrics.recall_score, average="weighted"),
    "matthews_corrcoef": compute_matthews_corrcoef,
    "cohen_kappa": partial(call_sklearn, metrics.cohen_kappa_score),
}
BINARY_METRICS = {
    "precision": lambda s: compute_conditional_rate(s, s.x == 1, s.y == 1),
    "recall": lambda s: compute_conditional_rate(s, s.y == 1, s.x == 1),
    "specificity": lambda s: compute_conditional_rate(s, s.y == 0, s.x == 0),
    "f1": compute_f1,
}
SCORE_METRICS = {
    "roc_auc": partial(call_sklearn_if_varying, metrics.roc_auc_score),
    "average_precision": compute_average_precision,
    "brier_score": lambda s: s.compute_mean((s.x - s.y) ** 2),
    "log_loss": lambda s: -s.compute_mean(np.log(np.where(s.x == 1, s.y, 1 - s.y))),
}
CURVES = {"roc": compute_roc_point, "net_benefit": compute_net_benefit}
_FUNCTIONS = (
    UNIVARIATE
    | BIVARIATE
    | REGRESSION_METRICS
    | MULTICLASS_METRICS
    | BINARY_METRICS
    | SCORE_METRICS
    | CURVES
)
STATISTIC_NAMES = tuple(_FUNCTIONS)


def compute_statistic(name, sample, *args):
    """Return one statistic of `sample`. Without any weight, only a sum is defined."""
    if not sample.weights.any() and name != "sum":
        return np.nan
    return float(_FUNCTIONS[name](sample, *args))
