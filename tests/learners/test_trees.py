"""Tests that the compiled trees equal scikit-learn's, node for node."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_digits
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import (
    BaseDecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    export_text,
)

import fastboot as fb
from fastboot.learners.trees.mersenne_twister import allocate_twister_state, draw_seeds

NODE_FIELDS = [
    "children_left",
    "children_right",
    "feature",
    "threshold",
    "n_node_samples",
    "weighted_n_node_samples",
]


def make_random_data(rng, class_count):
    n, p = int(rng.choice([20, 150, 900])), int(rng.choice([1, 4, 40]))
    column_generators = [
        lambda: rng.normal(size=n),
        lambda: rng.integers(0, rng.integers(1, 9), n),
        lambda: rng.normal(size=n).round(1) * (rng.random(n) < 0.4),
        lambda: rng.integers(0, 30, n) * 6e-8,
        lambda: 1e5 + rng.integers(0, 99, n) / 128,
    ]
    X = np.column_stack([column_generators[rng.integers(5)]() for _ in range(p)]).astype(float)
    signal = np.argsort(np.argsort(X[:, 0] + X[:, -1])) / n + rng.normal(0, 0.3, n)
    return X, signal if class_count is None else (signal * class_count).astype(int) % class_count


def draw_tree_options(rng):
    choices = {
        "max_depth": [1, 3, 6],
        "min_samples_split": [5, 0.1],
        "min_samples_leaf": [2, 7, 0.05],
        "max_features": ["sqrt", "log2", 1, 0.5],
        "min_impurity_decrease": [0.00123, 0.0111],
    }
    return {
        key: values[rng.integers(len(values))]
        for key, values in choices.items()
        if rng.random() < 0.35
    }


def assert_same_tree(actual, expected):
    for field in NODE_FIELDS:
        np.testing.assert_array_equal(getattr(actual.tree_, field), getattr(expected.tree_, field))
    splits = actual.tree_.children_left > 0
    np.testing.assert_array_equal(*(m.tree_.missing_go_to_left[splits] for m in (actual, expected)))
    np.testing.assert_allclose(actual.tree_.value, expected.tree_.value)
    np.testing.assert_allclose(actual.tree_.impurity, expected.tree_.impurity, atol=1e-12)
    np.testing.assert_array_equal(actual.classes_, expected.classes_)
    assert (actual.get_depth(), actual.get_params()) == (
        expected.get_depth(),
        expected.get_params(),
    )


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.filterwarnings("ignore:Undefined replicates")
def test_classification_tree_matches_sklearn(seed, run_compiled_and_reference):
    rng = np.random.default_rng(seed)
    X, y = make_random_data(rng, [2, 3, 9][seed % 3])
    model = DecisionTreeClassifier(
        criterion=["gini", "entropy"][seed % 2], **draw_tree_options(rng)
    )
    scheme = fb.Poisson() if seed % 7 == 0 else None
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X, y, scoring=["accuracy", "log_loss"], scheme=scheme, n_resamples=4
    )
    np.testing.assert_array_equal(actual.replicates, expected.replicates)
    np.testing.assert_array_equal(actual.oob_prediction, expected.oob_prediction)
    assert_same_tree(actual.estimator(3, X, y), expected.estimator(3, X, y))


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.filterwarnings("ignore:Undefined replicates")
def test_classification_forest_matches_sklearn(seed, run_compiled_and_reference):
    rng = np.random.default_rng(seed)
    X, y = make_random_data(rng, [2, 5][seed % 2])
    sampling_options = [{}, {"bootstrap": False}, {"max_samples": 0.6}, {"random_state": 7}][
        seed // 2 % 4
    ]
    model = RandomForestClassifier(5, **draw_tree_options(rng), **sampling_options)
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X, y, scoring=["accuracy", "brier_score"], n_resamples=3
    )
    np.testing.assert_array_equal(actual.replicates, expected.replicates)
    forests = actual.estimator(2, X, y), expected.estimator(2, X, y)
    for pair in zip(*forests, strict=True):
        assert_same_tree(*pair)
    np.testing.assert_array_equal(*(forest.predict_proba(X) for forest in forests))
    np.testing.assert_array_equal(*(forest.estimators_samples_ for forest in forests))


def draw_extended_options(rng, X, y):
    """Return `X` with random missing values, model options, and `sample_weight` options."""
    if rng.random() < 0.6:
        X = np.where(rng.random(X.shape) < rng.choice([0, 0.05, 0.5], X.shape[1]), np.nan, X)
    choices = {
        "max_leaf_nodes": [2, 9, 60],
        "ccp_alpha": [0.001, 0.01, 1 / 150],
        "class_weight": [{y[0]: 3}],
        "criterion": ["entropy"],
    }
    options = {
        key: values[rng.integers(len(values))]
        for key, values in choices.items()
        if rng.random() < 0.35
    }
    weights = {"sample_weight": rng.integers(4, size=len(y))} if rng.random() < 0.3 else {}
    return X, options | draw_tree_options(rng), weights


@pytest.mark.parametrize("seed", range(150))
@pytest.mark.filterwarnings("ignore:Undefined replicates")
def test_tree_matches_sklearn_with_missing_values_weights_and_pruning(
    seed, run_compiled_and_reference
):
    rng = np.random.default_rng(seed)
    X, y = make_random_data(rng, [2, 4][seed % 2])
    X, options, weights = draw_extended_options(rng, X, y)
    model = (DecisionTreeClassifier if seed % 3 else ExtraTreeClassifier)(**options)
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X, y, scoring="brier_score", n_resamples=3, **weights
    )
    np.testing.assert_array_equal(actual.replicates, expected.replicates)
    assert_same_tree(*(result.estimator(2, X, y, **weights) for result in (actual, expected)))


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.filterwarnings("ignore:Undefined replicates")
def test_forest_matches_sklearn_with_missing_values_weights_and_pruning(
    seed, run_compiled_and_reference
):
    rng = np.random.default_rng(seed)
    X, y = make_random_data(rng, [2, 4][seed % 2])
    X, options, weights = draw_extended_options(rng, X, y)
    options |= [{}, {"bootstrap": True, "max_samples": 0.7}][seed // 4 % 2]
    model = (RandomForestClassifier if seed // 2 % 2 else ExtraTreesClassifier)(4, **options)
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X, y, scoring="brier_score", n_resamples=3, **weights
    )
    np.testing.assert_array_equal(actual.replicates, expected.replicates)
    forests = [result.estimator(2, X, y, **weights) for result in (actual, expected)]
    np.testing.assert_array_equal(*(forest.estimators_samples_ for forest in forests))


def test_forest_matches_sklearn_with_balanced_class_weight(rng, run_compiled_and_reference):
    X, y = rng.normal(size=(300, 4)), rng.random(300) < 0.15
    model = RandomForestClassifier(5, class_weight="balanced")
    options = {"scoring": "brier_score", "n_resamples": 8, "random_state": 0}
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X, y, compiled="auto", **options
    )
    np.testing.assert_array_equal(actual.replicates, expected.replicates)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(min_samples_leaf=20),
        DecisionTreeRegressor(max_leaf_nodes=8, min_samples_leaf=10),
        DecisionTreeRegressor(ccp_alpha=0.05, min_samples_leaf=10),
        RandomForestRegressor(3, min_samples_leaf=20),
        ExtraTreesRegressor(3, min_samples_leaf=20),
    ],
    ids=repr,
)
def test_weighted_regression_tree_matches_sklearn_without_ties(
    model, rng, run_compiled_and_reference
):
    X = rng.normal(size=(400, 3))
    y = X[:, 0] + rng.normal(size=400)
    X[rng.random(X.shape) < 0.1] = np.nan
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X, y, sample_weight=rng.lognormal(size=400), n_resamples=6
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-10)


def test_tree_matches_sklearn_on_digits_dataframe(run_compiled_and_reference):
    X, y = load_digits(return_X_y=True, as_frame=True)
    actual, expected = run_compiled_and_reference(
        fb.evaluate, DecisionTreeClassifier(), X, y, n_resamples=3
    )
    assert export_text(actual.estimator(1, X, y)) == export_text(expected.estimator(1, X, y))
    assert actual.estimator(1, X, y).feature_names_in_.tolist() == X.columns.tolist()


@pytest.mark.parametrize("seed", range(30))
def test_regression_tree_chooses_optimal_splits(seed):
    rng = np.random.default_rng(seed)
    X, y = make_random_data(rng, None)
    X, y, min_samples_leaf = X[:200].astype(np.float32), y[:200], int(rng.choice([1, 4]))
    result = fb.evaluate(
        DecisionTreeRegressor(min_samples_leaf=min_samples_leaf),
        X,
        y,
        n_resamples=2,
        compiled=True,
        random_state=seed,
    )
    model, rows = result.estimator(1, X, y), result.resamples[1].indices()
    oob_rows = result.resamples[1].oob()
    assert model.score(X[oob_rows], y[oob_rows]) == pytest.approx(result.replicates[1])
    tree, paths = model.tree_, model.decision_path(X[rows]).toarray().T > 0
    weighted_impurity = tree.impurity * tree.weighted_n_node_samples
    for node in range(0, tree.node_count, 1 + tree.node_count // 25):
        node_rows = rows[paths[node]]
        stump = DecisionTreeRegressor(max_depth=1, min_samples_leaf=min_samples_leaf).fit(
            X[node_rows], y[node_rows]
        )
        children = [tree.children_left[node], tree.children_right[node]]
        remaining = (
            weighted_impurity[node] if children[0] < 0 else weighted_impurity[children].sum()
        )
        assert remaining == pytest.approx(
            ((stump.predict(X[node_rows]) - y[node_rows]) ** 2).sum(), abs=1e-9
        )
        assert tree.value[node].item() == pytest.approx(y[node_rows].mean())


def compute_best_improvement(X, y):
    """Return the largest decrease in the sum of squares over all valid splits, or -1 if none."""
    improvements = [-1]
    for column in X.T:
        levels = np.unique(column)
        for threshold in levels[:-1][levels[1:] > levels[:-1] + np.float32(1e-7)]:
            children = y[column <= threshold], y[column > threshold]
            improvements.append(len(y) * y.var() - sum(len(side) * side.var() for side in children))
    return max(improvements)


@pytest.mark.parametrize("feature_count", [1, 3, 16, 17, 40])
@pytest.mark.parametrize("step", [1.0, 6e-8])
def test_pairwise_split_is_optimal_among_the_member_columns(rng, feature_count, step):
    X = (step * rng.integers(6, size=(45, 2 * feature_count))).astype(np.float32)
    y = rng.normal(size=45) + 1e4
    bagged = fb.BaggingRegressor(n_estimators=3, max_features=feature_count, random_state=0).fit(
        X, y
    )
    members = bagged.estimators_, bagged.estimators_samples_, bagged.estimators_features_
    for model, rows, columns in zip(*members, strict=True):
        X_member, tree = X[rows][:, columns], model.tree_
        weighted_impurity = tree.impurity * tree.weighted_n_node_samples
        for node, is_in_node in enumerate(model.decision_path(X_member).toarray().T > 0):
            best = compute_best_improvement(X_member[is_in_node], y[rows][is_in_node])
            if (left := tree.children_left[node]) < 0:
                assert best == -1
            else:
                improvement = (
                    weighted_impurity[node]
                    - weighted_impurity[left]
                    - weighted_impurity[tree.children_right[node]]
                )
                assert improvement == pytest.approx(best, abs=1e-8)


def test_pairwise_split_breaks_feature_ties_uniformly(rng):
    x = rng.normal(size=(30, 1))
    X = x * np.resize([1, -1, 2], 20)
    bagged = fb.BaggingRegressor(n_estimators=1000, random_state=0).fit(X, rng.normal(size=30))
    split_features = np.concatenate([tree.tree_.feature for tree in bagged.estimators_])
    np.testing.assert_allclose(
        np.bincount(split_features[split_features >= 0]) / (split_features >= 0).sum(),
        1 / 20,
        rtol=0.12,
    )


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(), RandomForestRegressor(4, max_features=3)]
)
def test_mean_regression_scores_agree_within_monte_carlo_error(model, run_compiled_and_reference):
    X, y = load_diabetes(return_X_y=True)
    actual, expected = run_compiled_and_reference(fb.evaluate, model, X, y, n_resamples=100)
    assert actual.estimate == pytest.approx(expected.estimate, abs=0.3 * expected.std)
    oob_rows = actual.resamples[7].oob()
    assert actual.estimator(7, X, y).score(X[oob_rows], y[oob_rows]) == pytest.approx(
        actual.replicates[7]
    )


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(4)])
def test_feature_importances_match_sklearn(model, iris, run_compiled_and_reference):
    options = {"statistic": "feature_importances_", "n_resamples": 40}
    actual, expected = run_compiled_and_reference(fb.bootstrap_model, model, *iris, **options)
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-12)


def test_draw_seeds_matches_numpy_random_state():
    actual = np.empty((2, 1500), np.int64)
    draw_seeds(np.array([0, 2**32 - 1]), allocate_twister_state(), actual)
    expected = [
        np.random.RandomState(seed).randint(2**31 - 1, size=1500) for seed in (0, 2**32 - 1)
    ]
    np.testing.assert_array_equal(actual, expected)


def patch_tree_parameters(monkeypatch, **changes):
    """Make scikit-learn fit trees with `changes` applied, to simulate a different release."""
    fit = BaseDecisionTree._fit

    def fit_with_changes(self, *arguments, **options):
        original_values = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        fit(self, *arguments, **options)
        vars(self).update(original_values)
        return self

    monkeypatch.setattr(BaseDecisionTree, "_fit", fit_with_changes)


@pytest.mark.parametrize("changes", [{"splitter": "random"}, {"min_samples_split": 5}], ids=str)
@pytest.mark.parametrize(
    ("tree", "forest", "bagging"),
    [
        (DecisionTreeClassifier, RandomForestClassifier, fb.BaggingClassifier),
        (DecisionTreeRegressor, RandomForestRegressor, fb.BaggingRegressor),
    ],
)
def test_learner_falls_back_when_sklearn_grows_different_trees(
    tree, forest, bagging, changes, monkeypatch, rng
):
    X = rng.normal(size=(200, 4))
    y = rng.integers(3, size=200) if tree is DecisionTreeClassifier else rng.normal(size=200)

    def get_compiled_flags():
        models = tree(), forest(3)
        evaluated = [fb.evaluate(model, X, y, n_resamples=2).compiled for model in models]
        return [*evaluated, bagging(n_estimators=2).fit(X, y).compiled_]

    assert get_compiled_flags() == [True] * 3
    patch_tree_parameters(monkeypatch, **changes)
    assert get_compiled_flags() == [False] * 3


def test_learner_falls_back_when_sklearn_internals_change(monkeypatch, iris):
    monkeypatch.setattr("fastboot.learners.sklearn_internals._fit_stump", lambda n_features: None)
    result = fb.evaluate(DecisionTreeClassifier(), *iris, n_resamples=5)
    assert (result.compiled, result.estimate > 0.9) == (False, True)


@pytest.mark.parametrize("seed", range(40))
def test_check_same_tree_accepts_tied_regression_splits(seed):
    rng = np.random.default_rng(seed)
    X, y = make_random_data(rng, None)
    y, options = y.round(1) if seed % 2 else y, draw_tree_options(rng)
    assert fb.evaluate(RandomForestRegressor(3, **options), X, y, n_resamples=1).compiled
    assert fb.BaggingRegressor(DecisionTreeRegressor(**options), 1).fit(X, y).compiled_


@pytest.mark.parametrize("seed", range(3))
def test_complementary_columns_have_equal_importances(seed):
    rng = np.random.default_rng(seed)
    dummy = rng.integers(2, size=500)
    X, y = np.column_stack([dummy, 1 - dummy, rng.normal(size=500)]), dummy + rng.normal(size=500)
    result = fb.bootstrap_model(DecisionTreeRegressor(), X, y, "feature_importances_")
    assert np.divide(*result.replicates.mean(axis=0)[:2]) == pytest.approx(1, abs=0.15)


def test_fractional_max_samples_matches_sklearn_when_resample_sizes_vary(
    iris, rng, run_compiled_and_reference
):
    model, groups = RandomForestClassifier(3, max_samples=0.5), rng.integers(40, size=150)
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, *iris, scoring="brier_score", groups=groups, n_resamples=30
    )
    np.testing.assert_array_equal(actual.replicates, expected.replicates)
