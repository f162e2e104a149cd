"""`Evaluation.performance` and `compare_models`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.metrics import make_scorer, r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import fastboot as fb


def make_linear_data(rng, n):
    X = rng.normal(size=(n, 4))
    return X, X @ [2, 1, 0, 0] + rng.normal(size=n)


@pytest.mark.slow
def test_performance_interval_covers_the_true_score_of_the_final_fit(rng):
    is_covered = []
    for _ in range(150):
        X, y = make_linear_data(rng, 120)
        model = LinearRegression().fit(X, y)
        true_error = 1 + ((model.coef_ - [2, 1, 0, 0]) ** 2).sum() + model.intercept_**2
        performance = fb.evaluate(model, X, y, "mean_squared_error", random_state=rng).performance
        is_covered.append(performance.low < true_error < performance.high)
    assert 0.89 < np.mean(is_covered) < 0.995


@pytest.mark.parametrize(
    "scorer",
    [
        make_scorer(r2_score),
        lambda m, X, y: r2_score(y, m.predict(X)),
        lambda m, X, y: m.score(X, y),
    ],
)
def test_performance_pools_the_folds_for_a_scorer_as_for_a_compiled_metric(rng, scorer):
    scoring = {"metric": "r2", "scorer": scorer}
    performance = fb.evaluate(
        LinearRegression(), *make_linear_data(rng, 50), scoring, n_resamples=20
    ).performance
    assert performance["scorer"].estimate == pytest.approx(performance["metric"].estimate)


def test_scorer_that_reorders_its_rows_gets_only_held_out_predictions(rng):
    def score_reversed_rows(model, X, y):
        return np.mean((model.predict(X[::-1]) - y[::-1]) ** 2)

    scoring = {"metric": "mean_squared_error", "scorer": score_reversed_rows}
    performance = fb.evaluate(
        DecisionTreeRegressor(), *make_linear_data(rng, 50), scoring, n_resamples=20
    ).performance
    assert performance["scorer"].estimate == pytest.approx(performance["metric"].estimate)


def test_folds_keep_groups_whole(rng):
    groups = np.arange(40).repeat(5)
    X, y = rng.normal(size=(40, 3))[groups], rng.normal(size=40)[groups]
    assert fb.evaluate(DecisionTreeRegressor(), X, y, groups=groups).performance.estimate < 0


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cv": 5}, "Omit cv"),
        ({"scheme": fb.Subsample(0.5)}, "default scheme"),
        ({"performance": False}, "=False"),
    ],
)
def test_unavailable_performance_reports_the_reason(rng, options, reason):
    evaluation = fb.evaluate(LinearRegression(), *make_linear_data(rng, 50), **options)
    assert reason in repr(evaluation)
    with pytest.raises(ValueError, match=reason):
        _ = evaluation.performance


def test_performance_is_in_the_repr_the_frame_and_the_plot_after_pickling(rng):
    evaluation = fb.evaluate(
        LinearRegression(), *make_linear_data(rng, 80), ["r2", "mean_absolute_error"]
    )
    evaluation = pickle.loads(pickle.dumps(evaluation))
    assert repr(evaluation).startswith("Performance")
    assert evaluation["r2"].performance.low == evaluation.to_frame().loc["r2", "performance_ci_low"]
    assert len(evaluation.plot().figure.axes) == 2


def test_performance_has_an_interval_for_a_perfect_score():
    X = np.r_[-5 - np.arange(25), 5 + np.arange(25)][:, None] / 10
    performance = fb.evaluate(LogisticRegression(), X, X[:, 0] > 0, random_state=0).performance
    assert (performance.estimate, performance.high) == (1, 1)
    assert 0.9 < performance.low < 0.95


def test_optimism_corrected_is_nan_for_a_model_that_partly_memorizes(rng):
    model = RandomForestClassifier(20, max_depth=4)
    X, y = rng.normal(size=(300, 10)), rng.random(300) < 0.5
    with pytest.warns(UserWarning, match="optimism_corrected is NaN"):
        evaluation = fb.evaluate(
            model, X, y, "roc_auc", optimism=True, n_resamples=40, random_state=0
        )
    assert np.isnan(evaluation.optimism_corrected)


def test_compare_models_contrasts_the_performance_of_each_model(rng):
    X, y = make_linear_data(rng, 150)
    models = {
        "neighbors": KNeighborsRegressor(1),
        "linear": LinearRegression(),
        "duplicate": LinearRegression(),
    }
    options = {"scoring": "mean_squared_error", "n_resamples": 100, "random_state": 0}
    result = fb.compare_models(models, X, y, pairs=True, **options)
    expected = fb.evaluate(models["neighbors"], X, y, **options).performance
    assert result.levels["neighbors"].interval() == pytest.approx(expected.interval())
    assert result["linear - neighbors"].high < 0
    assert result["linear - neighbors"].p_adjusted < 0.005
    assert result["duplicate - linear"].p_value == 1
    assert list(result.ranks().values()) == [(3, 3), (1, 2), (1, 2)]


def test_scorer_may_return_a_dict_of_scores(rng):
    def compute_named_scores(model, X, y):
        return {"r2": model.score(X, y), "slope": model.coef_[0]}

    evaluation = fb.evaluate(
        LinearRegression(),
        *make_linear_data(rng, 80),
        {"custom": compute_named_scores, "r2": "r2"},
        n_resamples=20,
    )
    assert evaluation.names == (("custom", "r2"), ("custom", "slope"), "r2")
    np.testing.assert_allclose(evaluation["custom", "r2"].replicates, evaluation["r2"].replicates)


@pytest.mark.filterwarnings("ignore:Undefined replicates", "ignore:.*(no width|tails)")
@pytest.mark.parametrize("has_selector", [False, True])
def test_selection_frequency_is_the_fraction_of_nonzero_coefficients(rng, has_selector):
    X, y = make_linear_data(rng, 60)
    X = pd.DataFrame(X, columns=list("abcd"))
    model = (
        make_pipeline(SelectKBest(f_regression, k=3), Lasso(0.1)) if has_selector else Lasso(0.1)
    )
    result = fb.bootstrap_model(model, X, y, n_resamples=20)
    coefficients = []
    for rows in result.resamples.indices():
        fit = model.fit(X.iloc[rows], y[rows])
        coefficients.append(
            fit[0].inverse_transform(fit[1].coef_[None])[0] if has_selector else fit.coef_
        )
    assert result.selection_frequency == pytest.approx(
        dict(zip("abcd", np.mean(np.array(coefficients) != 0, axis=0), strict=True))
    )
