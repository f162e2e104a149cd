"""Compiled Pipelines compared with scikit-learn's fits on the same resamples."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import fastboot as fb
from benchmarks.cases.pipelines import load_table
from benchmarks.competitors.preprocessor import make_preprocessor
from fastboot.learners.fallback import FallbackLearner

NUMERIC_COLUMNS = ["age", "visits", "dose"]
TEXT_COLUMNS = ["city", "plan"]
# The rows with city "a", with city "z" and with the only missing dose.
RARE_ROWS = [0, 1, -1]
# With this seed, four resamples cover the presence and the absence of each of RARE_ROWS.
RESAMPLE_OPTIONS = {"n_resamples": 4, "random_state": 147, "compiled": "auto"}
EVALUATE_OPTIONS = RESAMPLE_OPTIONS | {"performance": False}
# A 95% interval would warn that there are too few resamples.
BOOTSTRAP_OPTIONS = RESAMPLE_OPTIONS | {"confidence_level": 0.5}

# Whether these warnings occur depends on the preprocessing steps, so parametrized tests allow them.
allow_unknown_categories = pytest.mark.filterwarnings("ignore:Found unknown categories")
allow_undefined_replicates = pytest.mark.filterwarnings("ignore:.*undefined")
allow_zero_width = pytest.mark.filterwarnings("ignore:.*(no|zero).width")


@pytest.fixture
def dataset():
    """X and y, in which city "a", city "z" and a missing dose each occur in only one row."""
    rng = np.random.default_rng(0)
    n = 120
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.2, np.nan, rng.normal(50, 9, n)),
            "city": np.append(["a", "z"], rng.choice(["b", "c", "d"], n - 2)).astype(object),
            "visits": rng.poisson(2, n),
            "plan": pd.Categorical(rng.choice(["basic", "full", None], n, p=[0.42, 0.42, 0.16])),
            "dose": np.append(rng.lognormal(size=n - 1), np.nan),
            "note": "free text",
        },
        index=rng.permutation(n) + 7,
    )
    return X, (X.visits + (X.plan == "full") + rng.normal(size=n)).to_numpy()


def make_branches(numeric_steps, text_steps, **options):
    """Return a ColumnTransformer with one Pipeline for numeric and one for text columns."""
    return make_column_transformer(
        (make_pipeline(*numeric_steps), NUMERIC_COLUMNS),
        (make_pipeline(*text_steps), TEXT_COLUMNS),
        **options,
    )


def make_one_hot(**options):
    return OneHotEncoder(**{"handle_unknown": "ignore"} | options)


def make_ordinal():
    return OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )


MODE_IMPUTER = SimpleImputer(strategy="most_frequent")
CONSTANT_IMPUTER = SimpleImputer(strategy="constant")
PREPROCESSING_CASES = {
    "default": [make_branches([SimpleImputer(), StandardScaler()], [MODE_IMPUTER, make_one_hot()])],
    "indicators": [
        make_branches(
            [SimpleImputer(strategy="median", add_indicator=True), RobustScaler()],
            [CONSTANT_IMPUTER, make_one_hot(drop="first")],
        )
    ],
    "scaled first": [
        make_branches([MinMaxScaler((-1, 1)), CONSTANT_IMPUTER], [make_one_hot(drop="if_binary")])
    ],
    "scaled after": [
        make_branches([MODE_IMPUTER], [MODE_IMPUTER, make_one_hot(sparse_output=False)]),
        StandardScaler(),
        MinMaxScaler(),
    ],
    "sparse": [
        make_branches([SimpleImputer()], [make_one_hot()], sparse_threshold=1),
        StandardScaler(with_mean=False),
    ],
    "ordinal": [
        make_branches([RobustScaler(unit_variance=True), SimpleImputer()], [make_ordinal()])
    ],
    "strict": [make_branches([SimpleImputer()], [CONSTANT_IMPUTER, OneHotEncoder()])],
    "strict ordinal": [make_branches([SimpleImputer()], [MODE_IMPUTER, OrdinalEncoder()])],
    "explicit categories": [
        make_column_transformer(
            (make_one_hot(categories=[list("zdcbay")], drop="first"), ["city"]),
            (make_one_hot(), [2]),
            (SimpleImputer(strategy="constant", fill_value=-3.5), ["age"]),
        )
    ],
    "selectors": [
        ColumnTransformer(
            [
                ("text", make_one_hot(sparse_output=False), make_column_selector("city|plan")),
                ("dropped", "drop", ["note"]),
                ("unchanged", "passthrough", ["visits"]),
                ("empty", StandardScaler(), []),
            ],
            remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
        )
    ],
    "frames": [
        make_branches(
            [SimpleImputer(add_indicator=True)], [MODE_IMPUTER, make_one_hot(sparse_output=False)]
        ).set_output(transform="pandas"),
        make_column_transformer((StandardScaler(), [0, 1]), remainder="passthrough").set_output(
            transform="pandas"
        ),
    ],
}
LINEAR_CASE_NAMES = [name for name in PREPROCESSING_CASES if name != "sparse"]
TREE_MODELS = [DecisionTreeClassifier(), RandomForestClassifier(3), ExtraTreesClassifier(3)]
LINEAR_MODELS = [
    LinearRegression(),
    Ridge(),
    Ridge(fit_intercept=False),
    Lasso(0.02),
    LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-9),
]


class RecordingRegressor(RegressorMixin, BaseEstimator):
    """Stores its training X, and predicts a linear function that depends on every column."""

    def fit(self, X, y):
        self.X_ = X
        return self

    def predict(self, X):
        return to_dense(X) @ np.sqrt(np.arange(1, X.shape[1] + 1))


def to_dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X, float)


def assert_same_fit(actual, expected):
    """Assert that two fitted objects have equal attributes, recursively."""
    if isinstance(expected, BaseEstimator):
        assert type(actual) is type(expected)
        actual, expected = vars(actual), vars(expected)
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if sparse.issparse(expected) or isinstance(expected, pd.DataFrame):
        assert type(actual) is type(expected)
        assert list(getattr(actual, "columns", [])) == list(getattr(expected, "columns", []))
        actual, expected = to_dense(actual), to_dense(expected)
    if isinstance(expected, list | tuple) or getattr(expected, "dtype", None) == np.dtype(object):
        for pair in zip(actual, expected, strict=True):
            assert_same_fit(*pair)
    elif isinstance(expected, np.ndarray | float):
        np.testing.assert_allclose(actual, expected, 1e-10, 1e-12)
    elif not callable(expected):
        assert actual == expected


def test_resample_options_cover_presence_and_absence_of_rare_rows(dataset):
    resamples = fb.Resamples(
        len(dataset[0]),
        RESAMPLE_OPTIONS["n_resamples"],
        random_state=RESAMPLE_OPTIONS["random_state"],
    )
    is_absent = resamples.oob()[:, RARE_ROWS].astype(int)
    assert is_absent.tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 1], [0, 0, 0]]


def generate_pipeline_parameters(names, final_steps, quick_count):
    """Yield each (name, final step). All but `quick_count` per name, in rotation, are slow."""
    for i, name in enumerate(names):
        for j, final_step in enumerate(final_steps):
            marks = () if (i + j) % len(final_steps) < quick_count else pytest.mark.slow
            yield pytest.param(name, final_step, marks=marks, id=f"{final_step!r}-{name}")


def collect_fits(model, X, y, **options):
    """Return the fitted Pipelines that `bootstrap_model` passes to a callable statistic."""
    fits = []

    def record_fit(fit):
        fits.append(fit)
        return len(fits)

    fb.bootstrap_model(model, X, y, record_fit, **BOOTSTRAP_OPTIONS | options)
    return fits


@allow_unknown_categories
@allow_undefined_replicates
@pytest.mark.parametrize("name", PREPROCESSING_CASES)
def test_uncompiled_final_step_receives_reference_input(name, dataset, run_compiled_and_reference):
    model = make_pipeline(*PREPROCESSING_CASES[name], RecordingRegressor())
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, *dataset, expect_compiled=False, **EVALUATE_OPTIONS
    )
    assert "Only the preprocessing is compiled" in repr(actual)
    np.testing.assert_allclose(actual.replicates, expected.replicates, 1e-9)
    # The additional resamples lack two or all three of RARE_ROWS.
    actual_fits = collect_fits(model, *dataset, n_resamples=7)
    expected_fits = collect_fits(model, *dataset, n_resamples=7, compiled=False)
    assert_same_fit(actual_fits, expected_fits)


@allow_unknown_categories
@allow_undefined_replicates
@allow_zero_width
@pytest.mark.parametrize(
    ("name", "final_step"),
    list(generate_pipeline_parameters(PREPROCESSING_CASES, TREE_MODELS, quick_count=2)),
)
def test_tree_pipeline_equals_reference_exactly(
    name, final_step, dataset, run_compiled_and_reference
):
    X, y = dataset[0], dataset[1] > 2.5
    model = make_pipeline(*PREPROCESSING_CASES[name], final_step)
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X, y, scoring="brier_score", **EVALUATE_OPTIONS
    )
    np.testing.assert_array_equal(actual.replicates, expected.replicates)

    training_rows = X.iloc[actual.resamples[2].indices()]
    np.testing.assert_array_equal(
        actual.estimator(2, X, y).predict_proba(training_rows),
        expected.estimator(2, X, y).predict_proba(training_rows),
    )

    actual, expected = run_compiled_and_reference(
        fb.bootstrap_model, model, X, y, statistic="feature_importances_", **BOOTSTRAP_OPTIONS
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-12)


@allow_unknown_categories
@allow_undefined_replicates
@allow_zero_width
@pytest.mark.parametrize(
    ("name", "final_step"),
    list(generate_pipeline_parameters(LINEAR_CASE_NAMES, LINEAR_MODELS, quick_count=3)),
)
def test_linear_pipeline_matches_reference(name, final_step, dataset, run_compiled_and_reference):
    X, y = dataset
    is_classifier = isinstance(final_step, LogisticRegression)
    y = y > 2.5 if is_classifier else y
    model = make_pipeline(*PREPROCESSING_CASES[name], final_step)
    scoring = "brier_score" if is_classifier else "r2"
    tolerance = 5e-3 if is_classifier or name == "explicit categories" else 1e-6
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X, y, scoring=scoring, **EVALUATE_OPTIONS
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=tolerance)

    actual, expected = run_compiled_and_reference(
        fb.bootstrap_model, model, X, y, statistic=["coef_", "intercept_"], **BOOTSTRAP_OPTIONS
    )
    assert actual.names == expected.names
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=4 * tolerance)


@pytest.mark.parametrize("final_step", [Ridge(), DecisionTreeClassifier(), SVC()], ids=repr)
def test_resample_without_a_category_does_not_fall_back(final_step, dataset, monkeypatch):
    monkeypatch.setattr(FallbackLearner, "fit_tile", None)
    X, y = dataset
    model = make_pipeline(*PREPROCESSING_CASES["indicators"], final_step)
    with pytest.warns(UserWarning, match="Found unknown categories"):
        result = fb.evaluate(model, X, y > 2.5, n_resamples=20, random_state=147)
    assert result.n_undefined == 0


def test_only_resamples_with_an_all_missing_column_fall_back(rng, monkeypatch):
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    X[2:, 0] = np.nan
    fallback_rows = []
    fit_rows = FallbackLearner.fit_rows

    def record_rows(learner, rows, *args):
        fallback_rows.append(rows)
        return fit_rows(learner, rows, *args)

    monkeypatch.setattr(FallbackLearner, "fit_rows", record_rows)
    model = make_pipeline(SimpleImputer(strategy="median"), DecisionTreeClassifier())
    with pytest.warns(UserWarning, match="Skipping features"):
        result = fb.evaluate(model, X, y > 0, n_resamples=60, random_state=0)
    assert result.compiled
    all_missing_count = result.resamples.oob()[:, :2].all(axis=1).sum()
    assert all_missing_count > 0
    assert len(fallback_rows) == all_missing_count + 1  # The fit on all rows is the other one.


@pytest.mark.parametrize("container", ["polars", "numpy", "nullable"])
def test_scores_do_not_depend_on_container_type(container, dataset):
    X, y = dataset[0][NUMERIC_COLUMNS + TEXT_COLUMNS], dataset[1]

    def compute_scores(X, missing_values):
        imputer = SimpleImputer(strategy="most_frequent", missing_values=missing_values)
        text_steps = make_pipeline(imputer, make_one_hot())
        steps = make_column_transformer((SimpleImputer(), [0, 1, 2]), (text_steps, [3, 4]))
        model = make_pipeline(steps, Ridge())
        return fb.evaluate(model, X, y, compiled=True, random_state=0).replicates

    converted = {
        "polars": lambda: pl.from_pandas(X.astype({"plan": object})),
        "numpy": lambda: X.to_numpy(object),
        "nullable": lambda: X.astype({"age": "Float64", "visits": "Int8"}),
    }[container]()
    actual = compute_scores(converted, None if container == "polars" else np.nan)
    np.testing.assert_allclose(actual, compute_scores(X, np.nan), 1e-9)


def test_sample_weight_reaches_top_level_scaler_and_final_step(
    dataset, rng, run_compiled_and_reference
):
    model = make_pipeline(
        *PREPROCESSING_CASES["default"], StandardScaler(), Pipeline([("final", Ridge(30))])
    )
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, *dataset, sample_weight=rng.lognormal(size=120), **EVALUATE_OPTIONS
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, 1e-8)


def test_preprocessing_uses_distinct_rows_when_final_step_has_inner_split(
    dataset, run_compiled_and_reference
):
    X, y = dataset
    final_step = HistGradientBoostingClassifier(max_iter=3, early_stopping=True, min_samples_leaf=5)
    model = make_pipeline(*PREPROCESSING_CASES["scaled after"], final_step)
    actual, expected = run_compiled_and_reference(
        fb.evaluate,
        model,
        X,
        y > 2.5,
        scoring="log_loss",
        expect_compiled=False,
        **EVALUATE_OPTIONS,
    )
    assert "Only the preprocessing" in repr(actual)
    np.testing.assert_allclose(actual.replicates, expected.replicates)


def test_float32_scaling_before_tree_is_not_compiled(rng):
    X = rng.normal(size=(50, 2)).astype(np.float32)
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier())
    result = fb.evaluate(model, X, X[:, 0] > 0, n_resamples=2, performance=False)
    assert "Not compiled: scikit-learn preprocesses" in repr(result)


@allow_unknown_categories
@pytest.mark.parametrize("name", ["default", "indicators", "ordinal", "sparse"])
@pytest.mark.parametrize(
    "final_step",
    [DecisionTreeClassifier(), LogisticRegression(tol=1e-8, solver="newton-cholesky"), SVC()],
    ids=repr,
)
def test_bagged_pipeline_prediction_is_mean_of_member_predictions(name, final_step, dataset):
    X, y = dataset[0], dataset[1] > 2.5
    model = make_pipeline(*PREPROCESSING_CASES[name], final_step)
    ensemble = fb.BaggingClassifier(model, 4, random_state=147).fit(X, y)
    assert ensemble.compiled_ == (not isinstance(final_step, SVC))
    ensemble = pickle.loads(pickle.dumps(ensemble))
    for X_new in (X.assign(visits=np.nan), X.assign(city="unknown")):
        member_probabilities = [
            member.predict(X_new)
            if isinstance(final_step, SVC)
            else member.predict_proba(X_new)[:, 1]
            for member in ensemble.estimators_
        ]
        np.testing.assert_allclose(
            ensemble.predict_proba(X_new)[:, 1], np.mean(member_probabilities, axis=0), atol=1e-9
        )

    rows, member = ensemble.estimators_samples_[2], ensemble.estimators_[2]
    reference = clone(model)
    reference[-1].set_params(random_state=member[-1].random_state)
    reference.fit(X.iloc[rows], y[rows])
    np.testing.assert_array_equal(member.predict(X), reference.predict(X))


def test_pickled_bagged_pipeline_contains_no_training_rows(dataset):
    X, y = dataset
    ensemble = fb.BaggingRegressor(make_pipeline(*PREPROCESSING_CASES["default"], Ridge()), 3).fit(
        X, y
    )
    assert ensemble.compiled_
    pickled = pickle.dumps(ensemble)
    assert b"free text" not in pickled
    assert not any(value.tobytes() in pickled for value in X.dose.to_numpy()[:-1])


def test_bagged_pipeline_raises_on_unknown_category(dataset):
    X, y = dataset[0].iloc[2:], dataset[1][2:]
    ensemble = fb.BaggingRegressor(make_pipeline(*PREPROCESSING_CASES["strict"], Ridge()), 3).fit(
        X, y
    )
    assert ensemble.compiled_
    with pytest.raises(ValueError, match="unknown categories"):
        ensemble.predict(X.assign(city="unknown"))


@pytest.mark.parametrize(
    "final_step", [DecisionTreeClassifier(), RandomForestClassifier(3)], ids=repr
)
def test_tree_pipeline_equals_reference_on_credit_data(final_step, run_compiled_and_reference):
    X, y, _ = load_table("credit")
    model = make_pipeline(make_preprocessor(), final_step)
    actual, expected = run_compiled_and_reference(fb.evaluate, model, X, y, **EVALUATE_OPTIONS)
    np.testing.assert_array_equal(actual.replicates, expected.replicates)


def test_bagged_feature_importances_are_attributed_to_source_columns(dataset):
    X, _ = dataset
    model = make_pipeline(*PREPROCESSING_CASES["indicators"], DecisionTreeClassifier())
    ensemble = fb.BaggingClassifier(model, 5).fit(X, X.plan == "full")
    assert ensemble.compiled_
    assert dict(zip(X, ensemble.feature_importances_, strict=True))["plan"] == pytest.approx(1)


def test_interval_boolean_and_float32_columns_are_compiled(dataset, run_compiled_and_reference):
    X, y = dataset
    X = X.assign(band=pd.cut(X.visits, 3), flag=X.visits > 1, year=np.float32(2007 + X.visits % 3))
    text_steps = make_pipeline(SimpleImputer(strategy="constant", fill_value="?"), make_one_hot())
    steps = make_column_transformer(
        (make_one_hot(), ["band"]), (text_steps, ["city", "flag"]), (StandardScaler(), ["year"])
    )
    actual, expected = run_compiled_and_reference(
        fb.evaluate, make_pipeline(steps, Ridge()), X, y, **EVALUATE_OPTIONS
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-3)
