"""Plots of results, evaluations and ensembles."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import fastboot as fb

OPTIONS = {"n_resamples": 199, "random_state": 0}
RNG = np.random.default_rng(0)
MARKUP_COLUMNS = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["$a_b$", r"$\frac$", "<b>x</b>"])


@pytest.fixture(autouse=True)
def rendered_figures():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()  # This fails if a name is parsed as mathtext.
    plt.close("all")


def test_histogram_shows_replicates_estimate_and_interval():
    result = fb.bootstrap(MARKUP_COLUMNS, **OPTIONS)[r"$\frac$"]
    _, ax = plt.subplots()
    assert result.plot(ax=ax) is ax
    assert sum(bar.get_height() for bar in ax.patches) == 199
    assert [line.get_xdata()[0] for line in ax.lines] == [
        result.estimate,
        result.low,
        result.high,
    ]


@pytest.mark.parametrize("n", [20, 700])
def test_histogram_of_discrete_replicates_has_no_empty_interior_bins(n):
    heights = [
        bar.get_height() for bar in fb.bootstrap(np.arange(n) % 2, random_state=0).plot().patches
    ]
    assert (np.diff(heights[len(heights) // 5 : len(heights) * 2 // 5]) > 0).all()


@pytest.mark.parametrize("data", [[5.0] * 9, [1, 2, np.inf], [[1, 2], [3, 5], [4, 4]]])
def test_degenerate_and_one_sided_results_have_finite_axes(data):
    assert np.isfinite(fb.bootstrap(data, alternative="less").plot().get_xlim()).all()


def test_forest_plot_has_one_row_per_name_without_overlap(rng):
    result = fb.bootstrap(
        MARKUP_COLUMNS.join(pd.DataFrame(rng.normal(size=(60, 47)))), n_resamples=99
    )
    ax = result.plot()
    ax.figure.canvas.draw()
    labels = ax.get_yticklabels()
    assert [label.get_text() for label in labels] == list(map(str, result.names))
    boxes = [label.get_window_extent() for label in labels]
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


def test_plot_best_shows_best_resamples_with_scores(iris):
    scores = fb.evaluate(
        DecisionTreeClassifier(),
        *iris,
        {r"$\frac$": "accuracy", "b": "brier_score"},
        n_resamples=20,
        random_state=0,
    )
    ax = scores.plot_best(k=3)
    assert [bar.get_width() for bar in ax.patches[3:]] == sorted(scores["b"].replicates)[:3]
    assert len(ax.texts) == 6
    assert "performance" in scores["b"].plot().get_legend().get_texts()[0].get_text()


@pytest.mark.parametrize(
    ("X", "feature"),
    [(MARKUP_COLUMNS, r"$\frac$"), (MARKUP_COLUMNS, 1), (MARKUP_COLUMNS.to_numpy(), 1)],
)
def test_bagging_plots_show_oob_curve_and_average_prediction(X, feature):
    y = 3 * MARKUP_COLUMNS.iloc[:, 1]
    model = fb.BaggingRegressor(n_estimators=40, oob_score=True, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.plot_oob().lines[0].get_ydata(), model.oob_scores_)
    (average,) = (
        line for line in model.plot_fit(X, y, feature).lines if line.get_label() == "average"
    )
    assert np.corrcoef(*average.get_data())[0, 1] > 0.95


def test_plot_has_one_labeled_panel_per_statistic(rng):
    table = pd.DataFrame({"x": rng.normal(size=90), "site": np.arange(90) % 3})
    figure = (
        fb.bootstrap(table, {"level": ("x", "mean"), "$a_b$": ("x", "std")}, by="site", **OPTIONS)
        .plot()
        .figure
    )
    assert [ax.get_xlabel() for ax in figure.axes] == ["level", "$a_b$"]
    assert [label.get_text() for label in figure.axes[1].get_yticklabels()] == ["0", "1", "2"]


@pytest.mark.parametrize(
    "labels", [[1, 2, 4], ["b", r"$\frac$", "c"], pd.date_range("2024", periods=3)]
)
def test_plot_maps_segment_levels_to_x_and_hue(labels, rng):
    table = pd.DataFrame(
        {"y": rng.normal(size=120), "when": list(labels) * 40, "kind": ["_u", r"$\frac$"] * 60}
    )
    result = fb.bootstrap(table, by=["when", "kind"], **OPTIONS)
    ax = result.plot(x="when", hue="kind")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("when", "y, mean")
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), result.estimate[1::2])
    assert len(ax.get_legend().get_texts()) == 2


def test_plot_draws_vector_statistic_as_band_over_x(rng):
    result = fb.bootstrap(rng.normal(size=50), fb.statistics.quantile([0.3, 0.5, 0.7]), **OPTIONS)
    np.testing.assert_array_equal(
        result.plot(x=[3, 5, 7]).lines[0].get_data(), [[3, 5, 7], result.estimate]
    )
