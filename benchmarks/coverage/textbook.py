"""The textbook 95% interval for each kind of cell, written without fastboot."""

import numpy as np
from scipy import special, stats

Z = special.ndtri(0.975)


def compute_t_interval(estimate, variance, degrees_of_freedom=np.inf):
    margin = special.stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance)
    return estimate - margin, estimate + margin


def compute_student_interval(x):
    return compute_t_interval(x.mean(), x.var(ddof=1) / len(x), len(x) - 1)


def _compute_welch_degrees_of_freedom(variances, sizes):
    return np.sum(variances) ** 2 / np.sum(np.square(variances) / (np.array(sizes) - 1))


def compute_welch_interval(control, treatment):
    variances = [x.var(ddof=1) / len(x) for x in (control, treatment)]
    degrees_of_freedom = _compute_welch_degrees_of_freedom(
        variances, [len(control), len(treatment)]
    )
    return compute_t_interval(treatment.mean() - control.mean(), sum(variances), degrees_of_freedom)


def compute_fieller_interval(numerator, denominator, covariance, degrees_of_freedom):
    """Return the hull of Fieller's set for a ratio of two means."""
    terms = (
        np.outer([numerator, denominator], [numerator, denominator])
        - special.stdtrit(degrees_of_freedom, 0.975) ** 2 * covariance
    )
    if not terms[1, 1] > 0:
        return -np.inf, np.inf
    margin = np.sqrt(terms[0, 1] ** 2 - terms[0, 0] * terms[1, 1])
    return (terms[0, 1] - margin) / terms[1, 1], (terms[0, 1] + margin) / terms[1, 1]


def compute_paired_fieller_interval(x, y):
    return compute_fieller_interval(x.mean(), y.mean(), np.cov(x, y) / len(x), len(x) - 1)


def compute_independent_fieller_interval(control, treatment):
    variances = [x.var(ddof=1) / len(x) for x in (treatment, control)]
    degrees_of_freedom = _compute_welch_degrees_of_freedom(
        variances, [len(treatment), len(control)]
    )
    return compute_fieller_interval(
        treatment.mean(), control.mean(), np.diag(variances), degrees_of_freedom
    )


def compute_wilson_interval(successes):
    n, proportion = len(successes), np.mean(successes)
    centre = proportion + Z**2 / (2 * n)
    margin = Z * np.sqrt(proportion * (1 - proportion) / n + Z**2 / (4 * n * n))
    return (centre - margin) / (1 + Z**2 / n), (centre + margin) / (1 + Z**2 / n)


def compute_newcombe_interval(control, treatment):
    (c_low, c_high), (t_low, t_high) = (
        compute_wilson_interval(control),
        compute_wilson_interval(treatment),
    )
    c, t = control.mean(), treatment.mean()
    return t - c - np.hypot(t - t_low, c_high - c), t - c + np.hypot(t_high - t, c - c_low)


def compute_chi_square_interval(x):
    degrees_of_freedom = len(x) - 1
    return np.sqrt(
        degrees_of_freedom
        * x.var(ddof=1)
        / special.chdtri(degrees_of_freedom, np.array([0.025, 0.975]))
    )


def compute_fisher_interval(x, y):
    return np.tanh(compute_t_interval(np.arctanh(np.corrcoef(x, y)[0, 1]), 1 / (len(x) - 3)))


def compute_order_statistic_interval(x, level):
    low, high = stats.binom.ppf([0.025, 0.975], len(x), level).astype(int)
    padded = np.concatenate([[-np.inf], np.sort(x), [np.inf]])
    return padded[low], padded[high + 1]


def compute_taylor_interval(x, weights=None, groups=None, strata=None):
    """Return the survey interval for a weighted mean, with the design's degrees of freedom."""
    weights = np.ones(len(x)) if weights is None else weights
    groups = np.arange(len(x)) if groups is None else groups
    estimate = np.average(x, weights=weights)
    totals = np.bincount(groups, weights * (x - estimate)) / weights.sum()
    stratum = np.zeros(len(totals), int)
    stratum[groups] = 0 if strata is None else strata
    sizes = np.bincount(stratum)
    sum_of_squares = np.bincount(stratum, totals**2) - np.bincount(stratum, totals) ** 2 / sizes
    return compute_t_interval(
        estimate, (sum_of_squares * sizes / (sizes - 1)).sum(), (sizes - 1).sum()
    )


def compute_batch_means_interval(x, length):
    return compute_student_interval(x[: len(x) // length * length].reshape(-1, length).mean(axis=1))


def compute_delong_interval(y_true, y_score):
    wins = (y_score[y_true, None] > y_score[~y_true]) * 1.0
    placements = wins.mean(axis=1), wins.mean(axis=0)
    return compute_t_interval(
        wins.mean(), sum(placement.var(ddof=1) / len(placement) for placement in placements)
    )


def compute_wald_interval(X, y, is_logistic):
    """Return the model-based interval for the first coefficient."""
    design = np.column_stack([X, np.ones(len(X))])
    if not is_logistic:
        coefficients, (sum_of_squares,), *_ = np.linalg.lstsq(design, y)
        degrees_of_freedom = len(y) - design.shape[1]
        return compute_t_interval(
            coefficients[0],
            np.linalg.inv(design.T @ design)[0, 0] * sum_of_squares / degrees_of_freedom,
            degrees_of_freedom,
        )
    coefficients = np.zeros(design.shape[1])
    for _ in range(10):
        probabilities = special.expit(design @ coefficients)
        covariance = np.linalg.pinv((design.T * probabilities * (1 - probabilities)) @ design)
        coefficients += covariance @ (design.T @ (y - probabilities))
    return compute_t_interval(coefficients[0], covariance[0, 0])
