"""`evaluate`: scoring, splits, weights and error handling."""

import pickle
import re

import joblib
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import (
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    SGDRegressor,
)
from sklearn.metrics import get_scorer
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    cross_val_score,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import fastboot as fb
from fastboot.metrics.registry import METRICS
from fastboot.splitters import BootstrapSplit, OutOfBagSplit
from tests.model_evaluation.shared_inputs import LABELS, VALUES, X, run_evaluation

FRAME = {"x": X[:, 0], "category": ["u", "v", "w"] * 30}
COLUMN_NAME_PIPELINE = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["category"]), (StandardScaler(), ["x"])),
    GaussianNB(),
)
TEXTS = [f"word{label} filler{k % 7}" if k % 4 else "blank" for k, label in enumerate(LABELS)]
CLASSIFICATION_METRICS = ["accuracy", "f1", "roc_auc", "average_precision", "jaccard"]


@pytest.mark.parametrize(
    ("model", "X", "y", "scoring"),
    [
        (
            KNeighborsClassifier(4),
            X,
            LABELS,
            [*CLASSIFICATION_METRICS, "neg_log_loss", "neg_brier_score"],
        ),
        (SVC(), sparse.coo_array(X), 2 * LABELS - 1, CLASSIFICATION_METRICS),
        (SVC(kernel="precomputed"), X @ X.T, LABELS, CLASSIFICATION_METRICS),
        (
            COLUMN_NAME_PIPELINE,
            pd.DataFrame(FRAME, index=np.arange(90)[::-1]).astype({"category": "category"}),
            LABELS,
            CLASSIFICATION_METRICS,
        ),
        (COLUMN_NAME_PIPELINE, pl.DataFrame(FRAME), pl.Series(LABELS), CLASSIFICATION_METRICS),
        (
            make_pipeline(CountVectorizer(), MultinomialNB()),
            TEXTS,
            [f"c{k}" for k in LABELS],
            ["f1_macro", "roc_auc"],
        ),
        (
            lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1, random_state=0),
            X,
            LABELS,
            CLASSIFICATION_METRICS,
        ),
        (Ridge(), X.tolist(), VALUES, ["r2", "neg_median_absolute_error", "explained_variance"]),
        (Ridge(), X, np.column_stack([VALUES, X[:, 1]]), ["r2", "neg_mean_squared_error"]),
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_scores_equal_cross_validate_on_the_same_splits(model, X, y, scoring):
    result = run_evaluation(model, X, y, scoring)
    expected = cross_validate(model, X, y, scoring=scoring, cv=OutOfBagSplit(6, random_state=0))
    for name in scoring:
        np.testing.assert_allclose(result[name].replicates, expected[f"test_{name}"], atol=1e-9)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("class_count", [2, 5])
# The reference calls use 2 resamples, and with 5 classes some probabilities are 0.
@pytest.mark.filterwarnings(
    "ignore:.*(Undefined replicates|no width|tails|is open|There is no interval)"
)
@pytest.mark.filterwarnings("ignore:.*probability of 0")
def test_metrics_of_a_tile_equal_score_predictions_of_each_model(compiled, class_count):
    y = (VALUES * 1.5).astype(int) % class_count
    binary_pattern = (
        r"precision|recall|f1|sensitivity|specificity|ppv|npv|roc_auc|.*(calibration|ratio).*"
    )
    names = [name for name in METRICS if class_count == 2 or not re.fullmatch(binary_pattern, name)]
    # Large leaves avoid probabilities of 0, for which the calibration metrics are undefined.
    tree = DecisionTreeClassifier(max_depth=3, min_samples_leaf=15 if class_count == 2 else 1)
    # The many compiled fits cover ranking metrics that are computed in several chunks.
    resample_count = 128 if compiled else 24
    result = run_evaluation(
        tree, X, y, names, n_resamples=resample_count, compiled=compiled, performance=False
    )
    assert result.compiled == compiled
    for b in (0, 1, 2 * resample_count // 5, resample_count - 1):
        model = result.estimator(b, X, y)
        test_mask = result.resamples[b].oob()
        outputs = {
            "y_pred": model.predict(X[test_mask]),
            "y_score": model.predict_proba(X[test_mask]),
        }
        expected = fb.score_predictions(y[test_mask], metrics=names, n_resamples=2, **outputs)
        np.testing.assert_allclose(result.replicates[b], expected.estimate, atol=1e-9)


def test_scoring_accepts_scorers_callables_and_the_score_method():
    scoring = {"a": "accuracy", "b": get_scorer("accuracy"), "c": lambda m, X, y: m.score(X, y)}
    result = run_evaluation(DecisionTreeClassifier(), X, LABELS, scoring)
    np.testing.assert_array_equal(result.replicates, result.replicates[:, [0, 0, 0]])
    assert run_evaluation(GaussianNB(), X, LABELS).names == ("accuracy",)
    assert run_evaluation(PoissonRegressor(), X, np.exp(VALUES)).names == ("score",)
    assert run_evaluation(GaussianMixture(), X).names == ("score",)
    multioutput = run_evaluation(Ridge(), X, X, ["mean_absolute_error", "neg_mean_absolute_error"])
    assert multioutput.estimate[0] == -multioutput.estimate[1] > 0


def test_metrics_share_one_predict_call_per_fit():
    class CountingRidge(Ridge):
        def predict(self, X):
            calls.append(len(X))
            return super().predict(X)

    calls = []
    run_evaluation(
        CountingRidge(), X, VALUES, ["r2", "mean_squared_error", "median_absolute_error"]
    )
    assert len(calls) == 6 + 1


@pytest.mark.parametrize(
    ("model", "compiled"),
    [(ExtraTreeClassifier(), False), (DecisionTreeClassifier(max_features=1), True)],
)
def test_replicates_do_not_depend_on_n_jobs_or_on_slicing_the_resamples(model, compiled):
    arguments = model, X, LABELS, ["accuracy", "r2"]
    options = {"compiled": compiled, "performance": False}
    expected = run_evaluation(*arguments, n_resamples=70, **options)
    assert expected.compiled == compiled
    with joblib.parallel_config(backend="threading"):
        parallel = run_evaluation(*arguments, n_resamples=70, n_jobs=2, **options)
    np.testing.assert_array_equal(parallel.replicates, expected.replicates)
    np.testing.assert_array_equal(parallel.oob_prediction, expected.oob_prediction)
    sliced = fb.evaluate(*arguments, resamples=expected.resamples[50::3], **options)
    np.testing.assert_array_equal(sliced.replicates, expected.replicates[50::3])
    assert model.random_state is None


@pytest.mark.parametrize("model", [ExtraTreeClassifier(), DecisionTreeClassifier()])
def test_estimator_refits_the_best_resample_after_pickling(model):
    scoring = ["accuracy", "brier_score"]
    result = pickle.loads(pickle.dumps(run_evaluation(model, X, LABELS, scoring, n_resamples=30)))
    best_indices = result.best("accuracy", k=3)
    assert result.replicates[best_indices, 0].tolist() == sorted(result.replicates[:, 0])[:-4:-1]
    assert result.best("brier_score")[0] == result.replicates[:, 1].argmin()
    b = best_indices[0]
    test_mask = result.resamples[b].oob()
    refitted = result.estimator(b, X, LABELS)
    assert refitted.score(X[test_mask], LABELS[test_mask]) == result.replicates[b, 0]
    assert X[0].tobytes() not in pickle.dumps(result)
    with pytest.raises(ValueError, match="89 rows"):
        result.estimator(0, X[1:], LABELS[1:])


@pytest.mark.parametrize(
    "cv", [4, ShuffleSplit(3), GroupKFold(3), BootstrapSplit(90), OutOfBagSplit(4)]
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_cv_accepts_any_splitter(cv):
    groups = np.arange(90) // 3 if isinstance(cv, GroupKFold) else None
    result = fb.evaluate(Ridge(), X, VALUES, cv=cv, groups=groups, random_state=0)
    if isinstance(cv, ShuffleSplit):
        cv = result._specification.split_source
    expected = cross_validate(Ridge(), X, VALUES, cv=cv, groups=groups, return_estimator=True)
    np.testing.assert_allclose(result.replicates, expected["test_score"])
    np.testing.assert_allclose(result.estimator(2, X, VALUES).coef_, expected["estimator"][2].coef_)


def test_sample_weight_and_params_are_resampled_with_their_rows(rng):
    weights = rng.random(90)
    model, cv = Ridge(solver="svd"), OutOfBagSplit(6, random_state=0)
    fit_only = run_evaluation(model, X, VALUES, params={"sample_weight": weights})
    np.testing.assert_allclose(
        fit_only.replicates,
        cross_val_score(model, X, VALUES, cv=cv, params={"sample_weight": weights}),
    )
    weighted = run_evaluation(model, X, VALUES, ["r2", get_scorer("r2")], sample_weight=weights)
    for scores, (train, test) in zip(weighted.replicates, cv.split(X), strict=True):
        model.fit(X[train], VALUES[train], weights[train])
        np.testing.assert_allclose(scores, model.score(X[test], VALUES[test], weights[test]))
    with pytest.raises(ValueError, match="same sample_weight"):
        weighted.estimator(0, X, VALUES)


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), make_pipeline(StandardScaler(), LogisticRegression())]
)
def test_rows_of_zero_weight_do_not_affect_the_score(model):
    x = np.tile(np.linspace(-1, 1, 40), 2)[:, None]
    is_mislabeled = np.arange(80) >= 40
    y = (np.arange(80) % 40 >= 20) ^ is_mislabeled
    result = run_evaluation(model, x, y, sample_weight=~is_mislabeled, n_resamples=40)
    assert result.estimate > 0.92


def test_groups_prevent_leakage_between_duplicate_rows():
    subject_ids, subject_labels = np.arange(200) // 5, np.arange(40) % 2
    data = np.random.default_rng(1).normal(size=(40, 30))[subject_ids], subject_labels[subject_ids]
    assert run_evaluation(DecisionTreeClassifier(), *data, n_resamples=200).estimate > 0.95
    grouped = run_evaluation(DecisionTreeClassifier(), *data, n_resamples=200, groups=subject_ids)
    assert 0.35 < grouped.estimate < 0.62
    assert 0.35 < grouped.point632_plus < 0.7 < grouped.apparent


@pytest.mark.parametrize("compiled", [True, False])
def test_warning_counts_failed_fits_and_reports_the_first_error(compiled):
    y = np.arange(40) < 2
    with pytest.warns(
        UserWarning, match=r"fits failed, the first with ValueError.*strata=y"
    ) as caught:
        result = run_evaluation(LogisticRegression(), X[:40], y, n_resamples=60, compiled=compiled)
    np.testing.assert_array_equal(
        np.isnan(result.replicates), result.resamples.oob()[:, :2].all(axis=1)
    )
    assert result.compiled == compiled
    assert len(caught) == 1
    assert result.oob_prediction.shape == (40, 2)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), KNeighborsClassifier(1)])
def test_score_is_undefined_for_an_empty_out_of_bag_set(model):
    with pytest.warns(UserWarning, match="Undefined replicates"):
        result = run_evaluation(model, X[:4], [0, 1, 0, 1], n_resamples=50)
    assert result.n_undefined == (~result.resamples.oob().any(axis=1)).sum() > 0


def test_oob_prediction_is_nan_for_rows_that_are_never_out_of_bag():
    result = run_evaluation(Ridge(), X, VALUES, n_resamples=2)
    np.testing.assert_array_equal(
        np.isnan(result.oob_prediction), ~result.resamples.oob().any(axis=0)
    )


@pytest.mark.slow
def test_worker_processes_give_the_serial_replicates_and_one_counted_warning():
    model = LogisticRegression(solver="sag", max_iter=1)  # Its fit depends on the seed.
    results = []
    for n_jobs in (None, 2):
        with pytest.warns(UserWarning, match=r"(?s)converge.*\[7 times\]") as caught:
            results.append(run_evaluation(model, X, LABELS, n_jobs=n_jobs, compiled=False))
        assert sum("converge" in str(warning.message) for warning in caught) == 1
    serial, parallel = results
    np.testing.assert_array_equal(parallel.replicates, serial.replicates)
    np.testing.assert_array_equal(parallel.oob_prediction, serial.oob_prediction)


@pytest.mark.parametrize(
    "y",
    [
        [None, *LABELS[1:].tolist()],
        np.ma.array(LABELS, mask=np.arange(90) == 0),
        pd.Series([None, *LABELS[1:]], dtype="Int64"),
    ],
)
def test_missing_targets_raise_or_are_dropped(y):
    with pytest.raises(ValueError, match="y has missing"):
        run_evaluation(GaussianNB(), X, y)
    np.testing.assert_array_equal(
        run_evaluation(GaussianNB(), X, y, nan_policy="omit").replicates,
        run_evaluation(GaussianNB(), X[1:], LABELS[1:]).replicates,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"estimator": LogisticRegression(alpha=-1)}, "'alpha' parameter"),
        ({"y": np.arange(90) % 3, "scoring": "f1"}, "f1_macro"),
        ({"y": LABELS[1:]}, "y has 89 rows"),
        ({"scheme": fb.Bayesian()}, "Bayesian"),
        ({"cv": 3, "strata": LABELS}, "cannot be combined"),
        ({"cv": 3, "optimism": True}, "optimism"),
        ({"compiled": "yes"}, "compiled"),
        ({"cv": OutOfBagSplit(7)}, "n_resamples is 6, but cv has 7"),
        ({"cv": 5}, "n_resamples is 6, but cv has 5"),
        ({"strata": "z"}, "strata='z'"),
        ({"strata": "y", "y": VALUES}, "class labels"),
    ],
)
def test_evaluate_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        run_evaluation(**{"estimator": GaussianNB(), "X": X, "y": LABELS} | arguments)


def test_evaluate_scores_an_estimator_that_has_predict_only_after_fit():
    assert run_evaluation(StackingRegressor([("ridge", Ridge())]), X, VALUES).estimate > 0.2


def test_sample_weight_is_passed_to_a_callable_scorer():
    def call_score(model, X, y, sample_weight):
        return model.score(X, y, sample_weight)

    result = run_evaluation(Ridge(), X, VALUES, ["r2", call_score], sample_weight=X[:, 1] ** 2)
    np.testing.assert_allclose(*result.replicates.T)


@pytest.mark.parametrize("weights", [None, np.ones(90)])
def test_scorer_error_makes_only_that_score_of_that_resample_undefined(weights):
    def score_or_raise(model, X, y, sample_weight=None):
        return 1 / (len(X) % 3 + (len(X) == 90))

    with pytest.warns(UserWarning, match="scorer failed with ZeroDivisionError"):
        result = run_evaluation(
            Ridge(), X, VALUES, ["r2", score_or_raise], n_resamples=20, sample_weight=weights
        )
    assert result.n_undefined.tolist() == [0, (result.resamples.oob().sum(axis=1) % 3 == 0).sum()]


def test_best_selects_the_minimum_of_a_multioutput_loss():
    result = run_evaluation(Ridge(), X[:, :1], X, "mean_squared_error")
    assert result.best(k=1) == result.replicates.argmin()


def test_nan_policy_omit_drops_rows_and_columns_of_a_precomputed_kernel():
    model, kernel = SVC(kernel="precomputed"), X @ X.T
    dropped = run_evaluation(model, kernel, [None, *LABELS[1:]], nan_policy="omit")
    assert dropped.estimate == run_evaluation(model, kernel[1:, 1:], LABELS[1:]).estimate


def test_evaluate_rejects_a_dict_of_estimators_and_suggests_compare_models():
    with pytest.raises(TypeError, match="compare_models"):
        run_evaluation({"a": Ridge(), "b": Ridge()}, X, VALUES)


def test_strata_y_stratifies_by_the_class_labels():
    actual, expected = (
        run_evaluation(GaussianNB(), X, LABELS, strata=strata) for strata in ("y", LABELS)
    )
    np.testing.assert_array_equal(actual.replicates, expected.replicates)


def test_pos_label_selects_the_positive_class():
    scoring, text_labels = (
        ["recall", "average_precision", "jaccard"],
        np.array(["well", "ill"])[LABELS],
    )
    np.testing.assert_allclose(
        run_evaluation(GaussianNB(), X, text_labels, scoring, pos_label="ill").replicates,
        run_evaluation(GaussianNB(), X, LABELS, scoring).replicates,
    )


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_transformer_that_overwrites_its_input_changes_neither_scores_nor_data(container):
    data = container(100 * X + 7)
    scoring = ["accuracy", "roc_auc", "jaccard", get_scorer("roc_auc"), get_scorer("neg_log_loss")]
    in_place, copying = (
        run_evaluation(
            make_pipeline(MinMaxScaler(copy=copy), LogisticRegression()), data, LABELS, scoring
        )
        for copy in (False, True)
    )
    np.testing.assert_allclose(in_place.replicates, copying.replicates)
    np.testing.assert_allclose(in_place.apparent, copying.apparent)
    np.testing.assert_array_equal(data, 100 * X + 7)


def test_fit_does_not_overwrite_params():
    initial_coef = np.zeros(3)
    run_evaluation(SGDRegressor(), X, VALUES, params={"coef_init": initial_coef})
    assert not initial_coef.any()


def test_pipeline_transforms_the_test_rows_once():
    sizes = []
    counting = FunctionTransformer(lambda rows: sizes.append(len(rows)) or rows)
    run_evaluation(
        make_pipeline(counting, LogisticRegression()), X, LABELS, ["f1", "roc_auc", "log_loss"]
    )
    assert len(sizes) == 2 * (6 + 1) + 1  # The last is the check of compiled preprocessing.


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (GridSearchCV(GaussianNB(), {}, cv=2), LABELS),
        (GridSearchCV(GaussianNB(), {}, cv=2, scoring="neg_log_loss"), LABELS),
        (GridSearchCV(make_pipeline(Ridge()), {"ridge": [PoissonRegressor()]}, cv=2), VALUES**2),
    ],
)
def test_default_scoring_of_a_search_equals_its_score_method(model, y):
    default, expected = (
        run_evaluation(model, X, y),
        run_evaluation(model, X, y, lambda m, X, y: m.score(X, y)),
    )
    np.testing.assert_allclose(default.replicates, expected.replicates)
    assert default.names == ("score",)
