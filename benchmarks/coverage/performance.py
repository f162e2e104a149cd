"""How often `Evaluation.performance` covers the final fit's true score, against two competitors.

Run ``python -m benchmarks.coverage.performance [SECONDS] [--held-out]``. Each problem runs for
SECONDS, up to 1,000 times. Nested cross-validation is only for accuracy, in every fourth run.
"""

import argparse
import time
import warnings
import zlib

import joblib
import numpy as np
from scipy import stats
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import fastboot as fb
from benchmarks.coverage.problems import MODELS, POPULATIONS, PROBLEMS, get_metrics, is_held_out


def compute_corrected_t_interval(scores):
    """Nadeau and Bengio's (2003) interval, from the scores of 25 splits at 90%."""
    margin = stats.t.ppf(0.975, 24) * np.sqrt(1 / 25 + 1 / 9) * np.nanstd(scores, axis=0, ddof=1)
    return np.nanmean(scores, axis=0) + np.array([-margin, margin])


def score_subsamples(model, X, y, metrics, **options):
    scheme = fb.Subsample(0.9)
    return fb.evaluate(model, X, y, metrics, scheme=scheme, n_resamples=25, **options).replicates


def compute_nested_cv_interval(model, X, y, rng, fold_count=5, repeat_count=8):
    """The interval of Bates, Hastie and Tibshirani (2024), for accuracy."""
    splits, n = [], len(y)
    for _ in range(repeat_count):
        fold = rng.permutation(n) % fold_count
        splits += [
            (np.flatnonzero((fold != outer) & (fold != inner)), np.flatnonzero(fold == inner))
            for outer, inner in np.ndindex(fold_count, fold_count)
        ]
    scores = fb.evaluate(model, X, y, cv=splits, n_jobs=1).replicates.reshape(
        repeat_count, fold_count, fold_count
    )
    outer = np.einsum("rkk->rk", scores)
    inner = (scores.sum(axis=2) - outer) / (fold_count - 1)
    squared_error = np.mean((inner - outer) ** 2 - outer * (1 - outer) / (n / fold_count - 1))
    naive = inner.mean() * (1 - inner.mean()) / n
    standard_error = np.sqrt(
        np.clip(squared_error * (fold_count - 1) / fold_count, naive, fold_count * naive)
    )
    centre = inner.mean() + (2 - 2 / fold_count) * (outer.mean() - inner.mean())
    return centre - 1.96 * standard_error, centre + 1.96 * standard_error


def compute_true_scores(model, metrics, X, y):
    scores = model.predict_proba(X)[:, 1] if is_classifier(model) else None
    options = {"y_score": scores, "metrics": metrics, "n_resamples": 2, "method": "percentile"}
    return fb.score_predictions(y, model.predict(X), n_jobs=1, **options).estimate


def simulate_problem(name, case, seconds):
    """Return each metric's runs, and the coverage and the median width of the three intervals."""
    warnings.simplefilter("ignore")
    model, population, metrics = MODELS[name][0], POPULATIONS[case], get_metrics(name)
    rng = np.random.default_rng(zlib.crc32(f"{case}{name}".encode()))
    is_classification = is_classifier(model)
    true_scores, bounds, start = [], [], time.perf_counter()
    while len(true_scores) < 1000 and time.perf_counter() - start < seconds:
        X, y, groups = population.draw_sample(rng, is_classification)
        test = population.draw_sample(rng, is_classification, max(3000, 20 * population.n))[:2]
        true_scores.append(compute_true_scores(clone(model).fit(X, y), metrics, *test))
        options = {"groups": groups, "random_state": rng, "n_jobs": 1}
        run_bounds = np.full((3, 2, len(metrics)), np.nan)
        run_bounds[0] = fb.evaluate(
            model, X, y, metrics, n_resamples=100, **options
        ).performance.interval()
        run_bounds[1] = compute_corrected_t_interval(
            score_subsamples(model, X, y, metrics, **options)
        )
        if is_classification and groups is None and len(true_scores) % 4 == 1:
            run_bounds[2, :, 0] = compute_nested_cv_interval(model, X, y, rng)
        bounds.append(run_bounds)
    low, high = np.moveaxis(bounds, 2, 0)
    true_scores = np.array(true_scores)[:, None]
    covered = np.where(np.isnan(low), np.nan, (low <= true_scores) & (true_scores <= high))
    return len(bounds), 100 * np.nanmean(covered, axis=0), np.nanmedian(high - low, axis=0)


def simulate_model_comparison(name, coefficient, seconds):
    """Compare two models. Return the run count, and fastboot's and the t test's rejection rates."""
    warnings.simplefilter("ignore")
    rng, model, rejections = np.random.default_rng(zlib.crc32(name.encode())), MODELS[name][0], []
    models = {
        k: make_pipeline(make_column_transformer(("passthrough", [k, k + 2, k + 4])), model)
        for k in range(2)
    }
    start = time.perf_counter()
    while len(rejections) < 1000 and time.perf_counter() - start < seconds:
        X = rng.normal(size=(300, 6))
        y = X[:, 0] + coefficient * X[:, 1] + rng.normal(size=300)
        y = y > 0 if is_classifier(model) else y
        options = {"random_state": len(rejections), "n_jobs": 1}
        is_significant = (
            fb.compare_models(models, X, y, n_resamples=100, **options).p_value[0] < 0.05
        )
        first, second = (score_subsamples(each, X, y, None, **options) for each in models.values())
        rejections.append((is_significant, compute_corrected_t_interval(second - first).prod() > 0))
    return len(rejections), *np.mean(rejections, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=30)
    parser.add_argument("--held-out", action="store_true", help="also run the held-out problems")
    options, parallel = parser.parse_args(), joblib.Parallel(-1)
    problems = [problem for problem in PROBLEMS if options.held_out or not is_held_out(*problem)]
    results = parallel(
        joblib.delayed(simulate_problem)(*problem, options.seconds) for problem in problems
    )
    print(
        "| cell | runs | fastboot | corrected t | nested | width over t's |\n"
        "|---|--:|--:|--:|--:|--:|"
    )
    subsets = {"development": [], "held out": []}
    for problem, (run_count, coverage, width) in zip(problems, results, strict=True):
        for k, metric in enumerate(get_metrics(problem[0])):
            row = [*coverage[:, k], width[0, k] / width[1, k]]
            subsets["held out" if is_held_out(*problem) else "development"].append(row)
            figures = " | ".join(f"{figure:.3g}" for figure in row).replace("nan", "")
            print(f"| {', '.join(problem)}, {metric} | {run_count} | {figures} |")
    for name, rows in filter(lambda item: item[1], subsets.items()):
        coverage, width = np.array(rows)[:, :3], np.median(np.array(rows)[:, 3])
        distance, min_coverage = np.nanmean(abs(coverage - 95), axis=0), np.nanmin(coverage, axis=0)
        print(f"{name}: {len(rows)} cells, distance {distance.round(1)}")
        print(f"  below 90% {(coverage < 90).sum(axis=0)}, min {min_coverage.round()}")
        print(f"  median width {width:.2f}")
    comparisons = [
        (name, coefficient)
        for name in ("tree classifier", "logistic", "ridge")
        for coefficient in (1, 1.4)
    ]
    results = parallel(
        joblib.delayed(simulate_model_comparison)(*comparison, 2 * options.seconds)
        for comparison in comparisons
    )
    for (name, coefficient), (run_count, fastboot_rate, corrected_t_rate) in zip(
        comparisons, results, strict=True
    ):
        print(
            f"{name}, coefficients 1 and {coefficient}, {run_count} runs: "
            f"fastboot {fastboot_rate:.1%}, corrected t {corrected_t_rate:.1%}"
        )


if __name__ == "__main__":
    main()
