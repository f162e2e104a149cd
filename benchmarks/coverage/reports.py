"""Cells for a test-set report: operating points, survival, and bands about whole curves."""

import itertools
from functools import partial

import numpy as np
from scipy import special

import fastboot as fb
from benchmarks.coverage.cells import Cell
from benchmarks.coverage.tables import SimultaneousInterval


def _draw_binormal(shift, positive_count, negative_count, rng):
    y_true = np.arange(positive_count + negative_count) < positive_count
    return y_true, rng.normal(size=len(y_true)) + shift * y_true


def _compute_true_roc(shift, false_positive_rate):
    return special.ndtr(shift + special.ndtri(false_positive_rate))


def _score_metric(metric, y_true, y_score, **options):
    return fb.score_predictions(y_true, y_score=y_score, metrics=metric, **options)


def generate_operating_point_cells():
    def compute_band(shift, y_true, y_score, **options):
        result = fb.curve(y_true, y_score, **options)
        return SimultaneousInterval(result, _compute_true_roc(shift, result.x))

    for shift, (positive_count, negative_count) in itertools.product(
        (1, 2), [(50, 50), (50, 500), (300, 700)]
    ):
        case = f"shift {shift}, {positive_count} and {negative_count}"
        draw_sample = partial(_draw_binormal, shift, positive_count, negative_count)
        area = _compute_true_roc(shift, (np.arange(2000) + 0.5) / 10_000).mean() * 0.2
        likelihood_ratio = special.ndtr(shift - 1) / special.ndtr(-1)
        for name, metric, true_value, options in [
            (
                "sensitivity at 0.9",
                fb.metrics.sensitivity_at(0.9),
                _compute_true_roc(shift, 0.1),
                {},
            ),
            ("partial AUC", fb.metrics.partial_auc(0.2), (1 + (area - 0.02) / 0.18) / 2, {}),
            ("likelihood ratio", "positive_likelihood_ratio", likelihood_ratio, {"threshold": 1}),
        ]:
            yield Cell(
                "report",
                f"{name}, {case}",
                true_value,
                draw_sample,
                partial(_score_metric, metric, **options),
            )
        yield Cell(
            "band",
            f"ROC, {case}",
            0,
            draw_sample,
            partial(compute_band, shift),
            competitor_method="percentile",
            run_fraction=0.5,
        )


def generate_calibration_cells():
    def compute_true_risk(slope, risk):
        return special.expit(slope * special.logit(risk))

    def draw_sample(slope, centre, n, rng):
        risk = special.expit(rng.normal(centre, 1.2, n))
        return rng.random(n) < compute_true_risk(slope, risk), risk

    def compute_band(slope, y_true, risk, **options):
        result = fb.curve(y_true, risk, "calibration", **options)
        return SimultaneousInterval(result, compute_true_risk(slope, result.x))

    for slope, (centre, n) in itertools.product((1, 0.6), [(0, 100), (-2.5, 450), (-1, 3000)]):
        case, draw_data = f"calibration, slope {slope}, {n}", partial(draw_sample, slope, centre, n)
        yield Cell(
            "band",
            case,
            0,
            draw_data,
            partial(compute_band, slope),
            competitor_method="percentile",
            run_fraction=0.5,
        )


def generate_survival_cells():
    def draw_sample(n, rng):
        risk = rng.normal(size=n)
        time, censoring_time = rng.exponential(np.exp(-risk)), rng.exponential(1.5, n)
        return np.minimum(time, censoring_time), risk, time <= censoring_time

    def run_fastboot(time, risk, event, **options):
        return _score_metric(fb.metrics.concordance(event), time, risk, **options)

    for n in (30, 100, 1000):
        yield Cell(
            "report", f"concordance, {n}", _CONCORDANCE, partial(draw_sample, n), run_fastboot
        )


def _compute_true_concordance():
    """A pair is comparable if the first row's event precedes the three other times."""
    risk = special.ndtri((np.arange(1000) + 0.5) / 1000)
    hazard = np.exp(risk)
    comparable = hazard[:, None] / (hazard[:, None] + hazard + 2 / 1.5)
    return (comparable * (1 + np.sign(risk[:, None] - risk)) / 2).sum() / comparable.sum()


_CONCORDANCE = _compute_true_concordance()
CELL_GENERATORS = (
    generate_operating_point_cells,
    generate_calibration_cells,
    generate_survival_cells,
)
