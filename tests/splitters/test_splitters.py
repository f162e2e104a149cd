import lightgbm
import numpy as np
import pytest
import sklearn
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GridSearchCV, cross_validate, learning_curve
from sklearn.naive_bayes import GaussianNB

import fastboot as fb
from fastboot.splitters import (
    Bootstrap,
    BootstrapSplit,
    OutOfBagSplit,
    WeightLimitedBootstrap,
    WeightLimitedBootstrapSplit,
)

X, y = load_iris(return_X_y=True)
WEIGHTS = np.random.default_rng(0).integers(1, 10, 150)
SPLITTERS = [
    OutOfBagSplit(4, random_state=0),
    OutOfBagSplit(4, strata="y"),
    BootstrapSplit(150, 4, random_state=0),
    WeightLimitedBootstrapSplit(WEIGHTS, 4, random_state=0),
]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
def test_splitters_work_as_cv_in_scikit_learn(cv, routing):
    expected = [
        GaussianNB().fit(X[train], y[train]).score(X[test], y[test])
        for train, test in cv.split(X, y)
    ]
    with sklearn.config_context(enable_metadata_routing=routing):
        assert cross_validate(GaussianNB(), X, y, cv=cv)["test_score"].tolist() == expected
        search = GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9]}, cv=cv).fit(X, y)
        assert search.best_score_ == pytest.approx(np.mean(expected))
        assert LassoCV(cv=cv, alphas=3).fit(X, y).mse_path_.shape[1] == 4
        # Iris is sorted by class, so a sorted prefix would hold one class and score a third.
        scores = learning_curve(GaussianNB(), X, y, cv=cv, train_sizes=[30])[2]
        assert scores.mean() > 0.7


@pytest.mark.parametrize("routing", [False, True])
def test_out_of_bag_split_receives_groups_from_grid_search(routing):
    groups, group_sizes = np.arange(150) // 5, []

    def record_group_sizes(model, X_test, y_test):
        group_sizes.append(np.bincount(X_test[:, 0].astype(int)))
        return 0.0

    search = GridSearchCV(GaussianNB(), {}, cv=OutOfBagSplit(5), scoring=record_group_sizes)
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(np.column_stack([groups, X]), y, groups=groups)
    assert set(np.concatenate(group_sizes)) == {0, 5}


@pytest.mark.parametrize("groups", [None, np.arange(442) // 2])
def test_out_of_bag_split_works_as_folds_in_lightgbm_cv(groups):
    data, cv = load_diabetes(return_X_y=True), OutOfBagSplit(3, groups=groups, random_state=0)
    options = {"objective": "regression", "verbose": -1, "num_threads": 1}
    result = lightgbm.cv(options, lightgbm.Dataset(*data), 3, folds=cv, return_cvbooster=True)
    for booster, (_, test) in zip(result["cvbooster"].boosters, cv.split(*data), strict=True):
        assert booster.valid_sets[0].num_data() == len(test)


def test_out_of_bag_split_matches_resamples_with_same_seed():
    resamples = fb.Resamples(150, 6, strata=y, random_state=3)
    splits = OutOfBagSplit(6, strata="y", random_state=3).split(X, y)
    for resample, (train, test) in zip(resamples, splits, strict=True):
        np.testing.assert_array_equal(train, resample.indices())
        np.testing.assert_array_equal(test, np.flatnonzero(resample.oob()))
    with pytest.raises(ValueError, match="needs the target"):
        next(OutOfBagSplit(strata="y").split(X))


@pytest.mark.parametrize("iterator_class", [Bootstrap, WeightLimitedBootstrap])
def test_iterators_are_repeatable_and_match_indices(iterator_class):
    iterator = iterator_class(150 if iterator_class is Bootstrap else WEIGHTS, n_iter=7)
    assert len(iterator) == len(list(iterator)) == 7
    assert repr(iterator).startswith(f"{iterator_class.__name__}(150, n_iter=7")
    np.testing.assert_array_equal(np.concatenate(iterator.indices()), np.concatenate([*iterator]))


def test_weight_limited_bootstrap_reaches_limit_beyond_n_draws():
    for rows in WeightLimitedBootstrap(WEIGHTS, 20, max_weight=3000):
        assert 3000 - 9 < WEIGHTS[rows].sum() <= 3000
    assert WeightLimitedBootstrap([1, 2, 4], max_weight=0.5).max_weight == 4
    assert WeightLimitedBootstrap([1, 2, 4], max_weight=1).max_weight == 1
    assert WeightLimitedBootstrap([0.25, 0.25], max_weight=0.5).max_weight == 0.25


@pytest.mark.parametrize(
    ("n", "train", "test", "sizes"),
    [(13, 0.5, None, (7, 6)), (13, 0.5, 0.5, (7, 6)), (100, 0.07, 0.3, (7, 30)), (9, 1, 2, (1, 2))],
)
def test_bootstrap_split_sides_are_disjoint_with_requested_sizes(n, train, test, sizes):
    splitter = BootstrapSplit(n, 4000, train, test, random_state=0)
    train_indices, test_indices = splitter.indices()
    assert (train_indices.shape[1], test_indices.shape[1]) == sizes
    for b, (train_rows, test_rows) in enumerate(splitter):
        assert not set(train_rows) & set(test_rows)
        assert np.array_equal(train_rows, train_indices[b])
    np.testing.assert_allclose(np.bincount(train_indices.ravel()), train_indices.size / n, rtol=0.3)
    assert (len(set(train_indices[0])) < 7 or len(set(train_indices[1])) < 7) or sizes[0] == 1


@pytest.mark.parametrize("weights", [WEIGHTS, WEIGHTS / 7, [0, 0, 0, 5, 5], [100, 1, 1, 1]])
@pytest.mark.parametrize(("train", "test"), [(0.5, None), (0.7, 0.3), (0.2, 0.1)])
def test_weight_limited_split_sides_are_disjoint_and_within_limits(weights, train, test):
    splitter, weights = WeightLimitedBootstrapSplit(weights, 60, train, test, 0), np.array(weights)
    for sides, bulk_sides in zip(splitter, zip(*splitter.indices(), strict=True), strict=True):
        assert not set(sides[0]) & set(sides[1])
        limits = splitter.train_size, splitter.test_size
        for rows, bulk_rows, limit in zip(sides, bulk_sides, limits, strict=True):
            assert limit - weights.max() <= weights[rows].sum() <= limit + 1e-9
            assert np.array_equal(rows, bulk_rows)


def test_weight_limited_split_side_is_empty_when_limit_is_below_every_weight():
    for _, test in WeightLimitedBootstrapSplit([5, 6, 7], train_size=12, test_size=4):
        assert (test.shape, test.dtype.kind) == ((0,), "i")


def test_bootstrap_split_rejects_invalid_sizes():
    with pytest.raises(ValueError, match="total is only 10"):
        BootstrapSplit(10, train_size=8, test_size=3)
    with pytest.raises(ValueError, match="train_size"):
        BootstrapSplit(10, train_size=2.5)
    with pytest.raises(ValueError, match="X has 150 rows"):
        BootstrapSplit(10).split(X)


def test_weight_limited_split_raises_when_draw_count_exceeds_memory():
    with pytest.raises(ValueError, match="fit in memory"):
        WeightLimitedBootstrapSplit([1e-12, 2, 2], 50, random_state=0).indices()


@pytest.mark.parametrize("train_size", [0.8, 0.2])
def test_weight_limited_split_skips_row_heavier_than_limit(train_size):
    weights = np.array([1] * 90 + [30])
    splitter = WeightLimitedBootstrapSplit(weights, 1000, train_size, random_state=0)
    smaller_side = min(splitter.indices(), key=lambda side: len(side.values))
    lengths = np.diff(smaller_side.offsets)
    assert set(lengths) <= {0, 24}
    # No light row remains only where the heavy row is shuffled to the end, once in 91 splits.
    assert np.mean(lengths == 0) < 2 / 91
    assert not any(set(train) & set(test) for train, test in splitter)


@pytest.mark.parametrize(
    ("splitter_class", "rows"), [(BootstrapSplit, 200), (WeightLimitedBootstrapSplit, [1] * 200)]
)
def test_split_iterators_draw_lazily(splitter_class, rows):
    actual = next(iter(splitter_class(rows, 10**12, random_state=0)))
    expected = next(iter(splitter_class(rows, 1, random_state=0)))
    np.testing.assert_array_equal(actual, expected)
