"""The cells: a data generator, the true value, fastboot's call and the textbook interval."""

import hashlib
import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import signal, special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression

import fastboot as fb
from benchmarks.coverage import textbook


class Cell(NamedTuple):
    family: str
    case: str
    true_value: float
    #: Takes a random generator, and returns the arguments of `run_fastboot` and `textbook`.
    draw_sample: Callable
    run_fastboot: Callable
    textbook: Callable | None = None
    #: The method closest to SciPy's default that the design supports.
    competitor_method: str = "bca"
    #: The fraction of the requested runs to simulate, which is below 1 for a slow cell.
    run_fraction: float = 1.0

    @property
    def name(self):
        """The name determines the seed and `is_held_out`, so renaming a cell changes its data."""
        return f"{self.family}: {self.case}"

    @property
    def is_held_out(self):
        return hashlib.sha256(self.name.encode()).digest()[0] % 3 == 0


class Distribution(NamedTuple):
    draw_values: Callable
    mean: float
    std: float = np.nan
    quantile: Callable | None = None


def _from_scipy(distribution):
    return Distribution(
        lambda rng, n: 1.0 * distribution.rvs(n, random_state=rng),
        distribution.mean(),
        distribution.std(),
        distribution.ppf,
    )


def make_revenue_distribution(buyer_fraction):
    def draw_values(rng, n):
        return (rng.random(n) < buyer_fraction) * rng.lognormal(3, 1.5, n)

    return Distribution(draw_values, buyer_fraction * np.exp(3 + 1.5**2 / 2))


DISTRIBUTIONS = {
    "normal": _from_scipy(stats.norm(5)),
    "exponential": _from_scipy(stats.expon()),
    "lognormal": _from_scipy(stats.lognorm(1)),
    "heavy-tailed": _from_scipy(stats.t(3, 5)),
    "bounded": _from_scipy(stats.beta(0.5, 2)),
    "counts": _from_scipy(stats.poisson(3)),
}


def _make_sampler(distribution, n):
    return lambda rng: (distribution.draw_values(rng, n),)


def _get_run_fraction(row_count):
    return 0.4 if row_count > 20_000 else 1.0


def generate_mean_cells():
    for (name, distribution), n in itertools.product(
        DISTRIBUTIONS.items(), (2, 3, 5, 7, 8, 20, 100, 1000, 3000)
    ):
        if name != "counts" or n > 3:
            yield Cell(
                "mean",
                f"{name}, {n}",
                distribution.mean,
                _make_sampler(distribution, n),
                fb.bootstrap,
                textbook.compute_student_interval,
            )
    for name in ("normal", "lognormal"):
        distribution = DISTRIBUTIONS[name]
        yield Cell(
            "mean",
            f"{name}, 100000",
            distribution.mean,
            _make_sampler(distribution, 10**5),
            fb.bootstrap,
            textbook.compute_student_interval,
            run_fraction=0.4,
        )
    for buyer_fraction, n in [
        (0.3, 100),
        (0.05, 1000),
        (0.005, 2000),
        (0.005, 2001),
        (0.05, 10_000),
    ]:
        distribution = make_revenue_distribution(buyer_fraction)
        yield Cell(
            "mean",
            f"{buyer_fraction:.1%} buyers, {n}",
            distribution.mean,
            _make_sampler(distribution, n),
            fb.bootstrap,
            textbook.compute_student_interval,
        )
    for proportion, n in itertools.product((0.02, 0.13, 0.43), (10, 30, 200, 1500, 100_000)):
        distribution = Distribution(
            lambda rng, n, proportion=proportion: rng.random(n) < proportion, proportion
        )
        yield Cell(
            "rate",
            f"{proportion}, {n}",
            proportion,
            _make_sampler(distribution, n),
            fb.bootstrap,
            textbook.compute_wilson_interval,
        )


def generate_std_cells():
    std = partial(fb.bootstrap, statistic="std")
    for name, n in itertools.product(
        ("normal", "exponential", "lognormal", "bounded"), (4, 10, 20, 200, 3000)
    ):
        yield Cell(
            "std",
            f"{name}, {n}",
            DISTRIBUTIONS[name].std,
            _make_sampler(DISTRIBUTIONS[name], n),
            std,
            textbook.compute_chi_square_interval,
        )


def generate_quantile_cells():
    sizes = {0.5: (4, 7, 20, 200, 5000), 0.9: (20, 50, 300), 0.99: (50, 100, 300, 1000, 20_000)}
    for name, level in itertools.product(("normal", "lognormal"), sizes):
        distribution = DISTRIBUTIONS[name]
        run_fastboot = partial(fb.bootstrap, statistic=fb.statistics.quantile(level))
        exact = partial(textbook.compute_order_statistic_interval, level=level)
        for n in sizes[level]:
            yield Cell(
                "quantile",
                f"{level}, {name}, {n}",
                distribution.quantile(level),
                _make_sampler(distribution, n),
                run_fastboot,
                exact,
            )
    median = partial(fb.bootstrap, statistic="median")
    exact = partial(textbook.compute_order_statistic_interval, level=0.5)
    yield Cell(
        "quantile", "0.5, counts, 30", 3, _make_sampler(DISTRIBUTIONS["counts"], 30), median, exact
    )
    trimmed = partial(fb.bootstrap, statistic=fb.statistics.trimmed_mean(0.2))
    for name, n in itertools.product(("normal", "heavy-tailed"), (10, 30, 200)):
        yield Cell(
            "trimmed mean", f"{name}, {n}", 5, _make_sampler(DISTRIBUTIONS[name], n), trimmed
        )


def _make_pair_sampler(n, transform):
    def draw_sample(rng):
        x, noise = rng.normal(size=(2, n))
        return transform(x), transform(0.6 * x + 0.8 * noise)

    return draw_sample


def _make_pair_call(statistic):
    return lambda x, y, **options: fb.bootstrap((x, y), statistic, **options)


def generate_two_column_cells():
    shapes = {
        "normal": (lambda z: 5 + z, 0.6),
        "lognormal": (lambda z: np.exp(0.6 * z), np.expm1(0.216) / np.expm1(0.36)),
    }
    for (name, (shape, correlation)), n in itertools.product(shapes.items(), (5, 10, 50, 500)):
        yield Cell(
            "correlation",
            f"{name}, {n}",
            correlation,
            _make_pair_sampler(n, shape),
            _make_pair_call("pearson"),
            textbook.compute_fisher_interval,
        )
        yield Cell(
            "ratio",
            f"{name}, {n}",
            1,
            _make_pair_sampler(n, shape),
            _make_pair_call("ratio"),
            textbook.compute_paired_fieller_interval,
        )
    for z_score in (0.5, 3, 5, 15):

        def draw_sample(rng, z_score=z_score):
            return rng.normal(1, 1, 100), rng.normal(z_score / 10, 1, 100)

        case = f"denominator {z_score} errors from 0"
        yield Cell(
            "ratio",
            case,
            10 / z_score,
            draw_sample,
            _make_pair_call("ratio"),
            textbook.compute_paired_fieller_interval,
        )
        yield Cell(
            "two samples",
            f"ratio, {case}",
            10 / z_score,
            lambda rng, draw_sample=draw_sample: draw_sample(rng)[::-1],
            partial(fb.compare_samples, effect="ratio"),
            textbook.compute_independent_fieller_interval,
        )


def _make_arm_sampler(distribution, sizes, factor):
    return lambda rng: (
        distribution.draw_values(rng, sizes[0]),
        factor * distribution.draw_values(rng, sizes[1]),
    )


def _compute_relative_interval(control, treatment):
    return np.subtract(textbook.compute_independent_fieller_interval(control, treatment), 1)


def generate_two_sample_cells():
    small = [(3, 3), (10, 10), (100, 10), (100, 100), (1000, 100)]
    settings = [
        (name, DISTRIBUTIONS[name], sizes)
        for name in ("normal", "exponential", "lognormal")
        for sizes in small
    ]
    settings += [
        (f"{buyer_fraction:.0%} buyers", make_revenue_distribution(buyer_fraction), sizes)
        for buyer_fraction, sizes in [
            (0.05, (1000, 1000)),
            (0.01, (5000, 5000)),
            (0.05, (5000, 500)),
            (0.05, (2000, 200)),
            (0.05, (30_000, 30_000)),
        ]
    ]
    for (name, distribution, sizes), factor in itertools.product(settings, (1, 2)):
        case = f"{name}, {sizes[0]} and {sizes[1]}"
        draw_sample = _make_arm_sampler(distribution, sizes, factor)
        family = "like arms" if factor == 1 else "two samples"
        run_fraction = _get_run_fraction(sum(sizes))
        yield Cell(
            family,
            f"difference, {case}",
            (factor - 1) * distribution.mean,
            draw_sample,
            fb.compare_samples,
            textbook.compute_welch_interval,
            run_fraction=run_fraction,
        )
        if sizes[1] > 3:
            effect, true_value, fieller = (
                ("relative", 0, _compute_relative_interval)
                if factor == 1
                else ("ratio", 2, textbook.compute_independent_fieller_interval)
            )
            yield Cell(
                family,
                f"{effect}, {case}",
                true_value,
                draw_sample,
                partial(fb.compare_samples, effect=effect),
                fieller,
                run_fraction=run_fraction,
            )
    for proportions, sizes in itertools.product(
        [(0.05, 0.05), (0.3, 0.5)], [(30, 30), (2000, 200), (5000, 5000)]
    ):

        def draw_sample(rng, proportions=proportions, sizes=sizes):
            return tuple(
                rng.random(n) < proportion for proportion, n in zip(proportions, sizes, strict=True)
            )

        yield Cell(
            "two samples",
            f"rates {proportions}, {sizes}",
            proportions[1] - proportions[0],
            draw_sample,
            fb.compare_samples,
            textbook.compute_newcombe_interval,
        )
    for level, n in [(0.5, 15), (0.5, 300), (0.95, 100), (0.95, 1000)]:
        run_fastboot = partial(fb.compare_samples, statistic=fb.statistics.quantile(level))
        yield Cell(
            "two samples",
            f"quantile {level}, lognormal, {n}",
            0,
            _make_arm_sampler(DISTRIBUTIONS["lognormal"], (n, n), 1),
            run_fastboot,
        )


def _compare_accuracy(old, new, groups, **options):
    models = {"old": old, "new": new}
    return fb.compare_predictions(
        np.ones(len(old), bool), models, metrics="accuracy", groups=groups, **options
    )


def _compute_paired_t_interval(old, new, groups):
    return textbook.compute_taylor_interval(1.0 * new - old, groups=groups)


def _compare_paired_samples(before, after, **options):
    ids = np.arange(len(before))
    return fb.compare_samples(before, after, groups=(ids, ids), **options)


def generate_paired_cells():
    for (gained, lost), n in itertools.product(
        [(0.02, 0), (0.05, 0.05), (0.15, 0.05)], (50, 200, 2000)
    ):

        def draw_sample(rng, gained=gained, lost=lost, n=n):
            uniforms = rng.random(n)
            return (uniforms >= gained) & (uniforms < 0.9), uniforms < 0.9 - lost, None

        yield Cell(
            "paired",
            f"accuracy, +{gained} -{lost}, {n}",
            gained - lost,
            draw_sample,
            _compare_accuracy,
            _compute_paired_t_interval,
        )
    for count, size in [(12, 300), (40, 20)]:

        def draw_sample(rng, groups=np.arange(count).repeat(size), count=count):  # noqa: B008
            accuracy, uniforms = rng.uniform(0.6, 0.85, count), rng.random(len(groups))
            new_accuracy = (accuracy + rng.uniform(-0.02, 0.06, count))[groups]
            return (
                uniforms < accuracy[groups],
                np.where(rng.random(len(groups)) < 0.3, rng.random(len(groups)), uniforms)
                < new_accuracy,
                groups,
            )

        yield Cell(
            "paired",
            f"accuracy, {count} groups of {size}",
            0.02,
            draw_sample,
            _compare_accuracy,
            _compute_paired_t_interval,
        )
    for name, n in itertools.product(("normal", "lognormal"), (4, 10, 100)):
        yield Cell(
            "paired",
            f"before and after, {name}, {n}",
            0,
            _make_arm_sampler(DISTRIBUTIONS[name], (n, n), 1),
            _compare_paired_samples,
            lambda before, after: textbook.compute_student_interval(after - before),
        )


def _bootstrap_survey(x, weights, groups, strata, statistic="mean", **options):
    return fb.bootstrap(
        x, statistic, sample_weight=weights, groups=groups, strata=strata, **options
    )


def _make_design_sampler(kind, groups=None, strata=None, weights=None, n=None):
    """Return a sampler of rows with group effects. Their mean is 1, or 0.3 for a proportion."""
    n = n or len(strata if groups is None else groups)
    units = np.arange(n) if groups is None else groups

    def draw_sample(rng):
        count = units.max() + 1
        if kind == "rate":
            x = rng.random(n) < rng.beta(3, 7, count)[units]
        else:
            effects = rng.normal(1, 1, count) if kind == "normal" else rng.exponential(size=count)
            x = effects[units] + (0 if groups is None else rng.normal(size=n))
        return x, weights(rng) if callable(weights) else weights, groups, strata

    return draw_sample


def generate_design_cells():
    layouts = {
        f"{count} groups of 10": {"groups": np.arange(count).repeat(10)}
        for count in (2, 3, 4, 8, 30)
    }
    layouts |= {
        "20 groups of 1 to 58": {"groups": np.arange(20).repeat(1 + 3 * np.arange(20))},
        "one of 50 groups has half the rows": {"groups": np.arange(50).repeat([490] + [10] * 49)},
        "30 strata of 2 groups": {"groups": np.arange(300) // 5, "strata": np.arange(300) // 10},
        "100 strata of 2 rows": {"strata": np.arange(200) // 2},
        "strata of 3 and 2100, weighed alike": {
            "strata": np.repeat([0, 1], [3, 2100]),
            "weights": np.repeat([700.0, 1], [3, 2100]),
        },
        "lognormal weights, 50": {"n": 50, "weights": lambda rng: rng.lognormal(0, 1, 50)},
        "wild weights, 500": {"n": 500, "weights": lambda rng: rng.lognormal(0, 2, 500)},
    }
    for (name, layout), kind in itertools.product(layouts.items(), ("normal", "skewed", "rate")):
        yield Cell(
            "design",
            f"{kind}, {name}",
            0.3 if kind == "rate" else 1,
            _make_design_sampler(kind, **layout),
            _bootstrap_survey,
            textbook.compute_taylor_interval,
        )
    for name in ("8 groups of 10", "30 strata of 2 groups", "lognormal weights, 50"):
        yield Cell(
            "design",
            f"median, {name}",
            1,
            _make_design_sampler("normal", **layouts[name]),
            partial(_bootstrap_survey, statistic="median"),
        )
    for (autocorrelation, n, length), kind in itertools.product(
        [(0.0, 200, 6), (0.5, 200, 10), (0.8, 300, 18), (0.8, 3000, 40)], ("circular", "stationary")
    ):

        def draw_sample(rng, autocorrelation=autocorrelation, n=n):
            return (signal.lfilter([1], [1, -autocorrelation], rng.normal(size=n + 50))[50:],)

        run_fastboot = partial(fb.bootstrap, scheme=fb.Blocks(length, kind))
        batches = partial(textbook.compute_batch_means_interval, length=length)
        yield Cell(
            "series",
            f"AR {autocorrelation}, {n}, {kind} {length}",
            0,
            draw_sample,
            run_fastboot,
            batches,
            "percentile",
        )


def _make_metric_call(name):
    return lambda y_true, scores, **options: fb.score_predictions(
        y_true, scores > 1, y_score=scores, metrics=name, **options
    )


def _make_multiclass_cell(name, class_count, size):
    """A prediction is `y_true` with probability 0.7, else uniform, so all averages are equal."""

    def draw_sample(rng):
        y_true = rng.integers(class_count, size=class_count * size)
        return y_true, np.where(
            rng.random(len(y_true)) < 0.7, y_true, rng.integers(class_count, size=len(y_true))
        )

    run_fastboot = partial(fb.score_predictions, metrics=name)
    return Cell(
        "many classes",
        f"{name}, {class_count} of {size}",
        0.7 + 0.3 / class_count,
        draw_sample,
        run_fastboot,
        run_fraction=0.3 if class_count > 100 else 1,
    )


def generate_metric_cells():
    recall, false_positive_rate = special.ndtr(0.5), special.ndtr(-1)
    for prevalence, n in [(0.5, 20), (0.5, 200), (0.15, 50), (0.02, 1000)]:

        def draw_sample(rng, prevalence=prevalence, n=n):
            while (y_true := rng.random(n) < prevalence).sum() < 2:
                pass  # The metrics need at least two positives.
            return y_true, rng.normal(size=n) + 1.5 * y_true

        true_positives = prevalence * recall
        false_positives = (1 - prevalence) * false_positive_rate
        predicted_positives = true_positives + false_positives
        mcc_denominator = np.sqrt(
            prevalence * (1 - prevalence) * predicted_positives * (1 - predicted_positives)
        )
        for name, true_value, textbook_interval in [
            (
                "recall",
                recall,
                lambda y_true, scores: textbook.compute_wilson_interval(scores[y_true] > 1),
            ),
            ("f1", 2 * true_positives / (prevalence + predicted_positives), None),
            (
                "matthews_corrcoef",
                (true_positives - prevalence * predicted_positives) / mcc_denominator,
                None,
            ),
            ("roc_auc", special.ndtr(1.5 / np.sqrt(2)), textbook.compute_delong_interval),
        ]:
            yield Cell(
                "metric",
                f"{name}, {prevalence:.0%} of {n}",
                true_value,
                draw_sample,
                _make_metric_call(name),
                textbook_interval,
            )
    for positives, shift in itertools.product((1, 2, 5), (0.5, 1.5)):

        def draw_sample(rng, y_true=np.arange(100) < positives, shift=shift):  # noqa: B008
            return y_true, rng.normal(size=100) + shift * y_true

        yield Cell(
            "metric",
            f"roc_auc, {positives} positive, shift {shift}",
            special.ndtr(shift / np.sqrt(2)),
            draw_sample,
            _make_metric_call("roc_auc"),
            textbook.compute_delong_interval,
        )
    for (name, true_value), n in itertools.product(
        [("mean_squared_error", 1), ("r2", 0.5)], (20, 200)
    ):

        def draw_sample(rng, n=n):
            return (y_pred := rng.normal(size=n)) + rng.normal(size=n), y_pred

        yield Cell(
            "metric",
            f"{name}, {n}",
            true_value,
            draw_sample,
            partial(fb.score_predictions, metrics=name),
        )
    for name in ("f1_macro", "precision_weighted"):
        yield from (
            _make_multiclass_cell(name, *shape)
            for shape in [(5, 10), (30, 10), (100, 20), (1000, 5), (300, 50)]
        )


def generate_coefficient_cells():
    for is_logistic, n, feature_count in [
        (0, 20, 2),
        (0, 100, 20),
        (0, 500, 5),
        (1, 100, 2),
        (1, 300, 10),
        (1, 1000, 50),
    ]:

        def draw_sample(rng, is_logistic=is_logistic, n=n, feature_count=feature_count):
            X = rng.normal(size=(n, feature_count))
            return X, X[:, 0] + (rng.logistic if is_logistic else rng.normal)(size=n)

        def run_fastboot(X, y, is_logistic=is_logistic, **options):
            model = LogisticRegression(alpha=0) if is_logistic else LinearRegression()
            options["n_resamples"] = 399
            return fb.bootstrap_model(model, X, y > 0 if is_logistic else y, **options)["x0"]

        def compute_textbook_interval(X, y, is_logistic=is_logistic):
            return textbook.compute_wald_interval(X, y > 0 if is_logistic else y, is_logistic)

        case = f"{'logistic' if is_logistic else 'least squares'}, {n} x {feature_count}"
        yield Cell(
            "coefficient",
            case,
            1,
            draw_sample,
            run_fastboot,
            compute_textbook_interval,
            "percentile",
            0.15 if feature_count > 20 else 0.4,
        )


def _compute_proportion_range(*columns, axis):
    return np.ptp([column.mean(axis) for column in columns], axis=0)


def generate_callable_cells():
    def make_call(function):
        return lambda *columns, **options: fb.bootstrap(columns, function, **options)

    for n in (10, 100):
        log_mean = make_call(lambda x, axis: np.log(x).mean(axis))
        yield Cell(
            "callable",
            f"mean of logs, {n}",
            0,
            _make_sampler(DISTRIBUTIONS["lognormal"], n),
            log_mean,
            lambda x: textbook.compute_student_interval(np.log(x)),
        )
        yield Cell(
            "callable",
            f"variation, {n}",
            0.2,
            _make_sampler(DISTRIBUTIONS["normal"], n),
            make_call(lambda x, axis: x.std(axis, ddof=1) / x.mean(axis)),
        )
        yield Cell(
            "callable", f"maximum, {n}", 1, lambda rng, n=n: (rng.random(n),), make_call(np.max)
        )
    distinct = make_call(lambda x, axis: 1 + np.count_nonzero(np.diff(np.sort(x)), axis))
    yield Cell(
        "callable",
        "distinct values, 100",
        100,
        lambda rng: (rng.integers(100, size=100),),
        distinct,
    )
    yield Cell(
        "callable",
        "range of four equal rates, 100",
        0,
        lambda rng: tuple(rng.random((4, 100)) < 0.3),
        make_call(_compute_proportion_range),
    )


CELL_GENERATORS = (
    generate_mean_cells,
    generate_std_cells,
    generate_quantile_cells,
    generate_two_column_cells,
    generate_two_sample_cells,
    generate_paired_cells,
    generate_design_cells,
    generate_metric_cells,
    generate_coefficient_cells,
    generate_callable_cells,
)
