"""Real estimators and pipelines, which the tests check and the comparison times."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFECV, SelectFromModel, SelectKBest, SequentialFeatureSelector
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    KFold,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

# Optional: a case that uses a missing package raises ModuleNotFoundError in `make_estimator`.
lazy import pandas as pd
lazy from imblearn.over_sampling import SMOTE, RandomOverSampler
lazy from imblearn.pipeline import make_pipeline as make_sampling_pipeline
lazy from imblearn.under_sampling import RandomUnderSampler
lazy from lightgbm import LGBMClassifier, LGBMRegressor

COLUMNS = list("abcd")


class EstimatorCase(NamedTuple):
    make_estimator: Callable[[], Any]
    #: Whether it splits its own rows, so that duplicated rows would leak across its split.
    has_inner_split: bool = False
    #: Why duplicated rows lower its score by more than 0.03, if they do.
    duplicate_penalty_reason: str = ""
    #: Whether it needs metadata routing, and is given weights.
    needs_routing: bool = False


def make_data(is_classification, is_discrete, signal, row_count=600, seed=0):
    """Return a frame of four features, continuous or of eight levels each, and its target."""
    rng = np.random.default_rng(seed)
    X = (
        (rng.integers(8, size=(row_count, 4)) - 3.5) / 2.3
        if is_discrete
        else rng.normal(size=(row_count, 4))
    )
    y = signal * (X[:, 0] + 0.5 * X[:, 1]) + rng.normal(size=row_count)
    return pd.DataFrame(X, columns=COLUMNS), (y > 0.4).astype(int) if is_classification else y


def add_target_encoder(model):
    """Put a target encoder, on levels or on bins of a continuous feature, before a model."""
    bins = KBinsDiscretizer(8, encode="ordinal", strategy="uniform")
    return make_pipeline(bins, TargetEncoder(), model)


def make_frozen_scaler():
    return FrozenEstimator(StandardScaler().fit(make_data(True, False, 1, seed=1)[0]))


def make_frozen_search():
    return FrozenEstimator(
        make_search(LogisticRegression(), alpha=[10, 1]).fit(*make_data(True, False, 1, seed=1))
    )


def make_search(model, search_class=GridSearchCV, **grid):
    return search_class(model, grid, cv=2)


def add_imputer_and_encoder(model):
    numeric_steps = make_pipeline(SimpleImputer(), StandardScaler())
    categorical_steps = make_pipeline(
        KBinsDiscretizer(4, encode="ordinal", strategy="uniform"),
        OneHotEncoder(handle_unknown="ignore"),
    )
    return make_pipeline(
        make_column_transformer((numeric_steps, ["a", "b"]), (categorical_steps, ["c", "d"])), model
    )


def make_unweighted_scaler_pipeline():
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    return make_pipeline(scaler, LogisticRegression().set_fit_request(sample_weight=True))


def make_routed_search():
    ridge = Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    return make_search(ridge, alpha=[1, 100])


def make_neighbours_search(search_class=GridSearchCV):
    return make_search(KNeighborsClassifier(), search_class, n_neighbors=[1, 25])


def make_stacking_classifier():
    members = [("neighbours", KNeighborsClassifier(1)), ("linear", LogisticRegression())]
    return ensemble.StackingClassifier(members, cv=2)


_make_boosting = partial(ensemble.HistGradientBoostingClassifier, max_iter=15, max_depth=3)
_LIGHTGBM_OPTIONS = {"n_estimators": 15, "num_leaves": 6, "verbose": -1, "n_jobs": 1}
_NEIGHBOURS_REASON = "duplicates fill a neighbourhood, so it averages fewer rows"
_make_inner_split_case = partial(EstimatorCase, has_inner_split=True)

ESTIMATOR_SUITE = {
    "grid search": _make_inner_split_case(make_neighbours_search),
    "search with shuffled folds": _make_inner_split_case(
        lambda: GridSearchCV(
            KNeighborsRegressor(), {"n_neighbors": [1, 25]}, cv=KFold(2, shuffle=True)
        )
    ),
    "random search": _make_inner_split_case(
        lambda: RandomizedSearchCV(
            DecisionTreeClassifier(), {"max_depth": [2, 3, 20]}, n_iter=2, cv=2
        )
    ),
    "halving search": _make_inner_split_case(
        lambda: make_search(
            add_target_encoder(LogisticRegression()),
            HalvingGridSearchCV,
            logisticregression__alpha=[1],
        )
    ),
    "halving random search": _make_inner_split_case(
        lambda: HalvingRandomSearchCV(
            Ridge(), {"alpha": [1, 30, 1000]}, n_candidates=3, min_resources="exhaust", cv=2
        )
    ),
    "nested search": _make_inner_split_case(
        lambda: make_search(make_neighbours_search(), estimator__p=[2])
    ),
    "search over a target encoder": _make_inner_split_case(
        lambda: make_search(add_target_encoder(LogisticRegression()), logisticregression__alpha=[1])
    ),
    "search over estimators": _make_inner_split_case(
        lambda: make_search(
            make_pipeline(GaussianNB()),
            gaussiannb=[DecisionTreeClassifier(max_features=1), GaussianNB()],
        )
    ),
    "search in a pipeline": _make_inner_split_case(
        lambda: make_pipeline(StandardScaler(), make_neighbours_search())
    ),
    "calibration": _make_inner_split_case(
        lambda: CalibratedClassifierCV(KNeighborsClassifier(5), cv=2)
    ),
    "calibration in a search": _make_inner_split_case(
        lambda: make_search(CalibratedClassifierCV(GaussianNB(), cv=2), method=["isotonic"])
    ),
    "stacking": _make_inner_split_case(make_stacking_classifier),
    "stacking in a search": _make_inner_split_case(
        lambda: make_search(make_stacking_classifier(), passthrough=[False])
    ),
    "stacked regressors": _make_inner_split_case(
        lambda: ensemble.StackingRegressor([("a", KNeighborsRegressor(1)), ("b", Ridge())], cv=2)
    ),
    "threshold tuning": _make_inner_split_case(
        lambda: TunedThresholdClassifierCV(LogisticRegression(), thresholds=5, cv=2)
    ),
    "target encoding": _make_inner_split_case(lambda: add_target_encoder(LogisticRegression())),
    "target encoding for ridge": _make_inner_split_case(
        lambda: add_target_encoder(Ridge()).set_params(targetencoder__target_type="continuous")
    ),
    "recursive elimination": _make_inner_split_case(
        lambda: RFECV(LogisticRegression(), step=2, cv=2)
    ),
    "forward selection": _make_inner_split_case(
        lambda: make_pipeline(
            SequentialFeatureSelector(Ridge(), n_features_to_select=1, cv=2), Ridge()
        )
    ),
    "k best": EstimatorCase(lambda: make_pipeline(SelectKBest(k=2), LogisticRegression())),
    "selection by a lasso": EstimatorCase(
        lambda: make_pipeline(SelectFromModel(Lasso(0.01), max_features=3, threshold=0), Ridge())
    ),
    "LassoCV": _make_inner_split_case(lambda: linear_model.LassoCV(alphas=10, cv=3)),
    "RidgeCV": _make_inner_split_case(lambda: linear_model.RidgeCV(np.logspace(-1, 4, 6))),
    "early-stopped boosting": _make_inner_split_case(
        lambda: _make_boosting(early_stopping=True, n_iter_no_change=3)
    ),
    "early-stopped gradient boosting": _make_inner_split_case(
        lambda: ensemble.GradientBoostingRegressor(n_estimators=20, n_iter_no_change=2)
    ),
    "early-stopped SGD": _make_inner_split_case(
        lambda: linear_model.SGDRegressor(early_stopping=True)
    ),
    "early-stopped network": _make_inner_split_case(
        lambda: MLPClassifier([8], early_stopping=True, n_iter_no_change=3, learning_rate_init=0.05)
    ),
    "SVC with probabilities": _make_inner_split_case(
        lambda: CalibratedClassifierCV(SVC(), cv=2, ensemble=False)
    ),
    "forest with its own score": _make_inner_split_case(
        lambda: ensemble.RandomForestClassifier(15, min_samples_leaf=5, oob_score=True)
    ),
    "in-place MinMaxScaler": EstimatorCase(
        lambda: make_pipeline(MinMaxScaler(copy=False), LogisticRegression())
    ),
    "in-place StandardScaler": EstimatorCase(
        lambda: make_pipeline(StandardScaler(copy=False), Lasso(0.01))
    ),
    "in-place PCA and LinearSVC": EstimatorCase(
        lambda: make_pipeline(PCA(copy=False), LinearSVC())
    ),
    "frozen scaler": EstimatorCase(
        lambda: make_pipeline(make_frozen_scaler(), LogisticRegression())
    ),
    "frozen search": _make_inner_split_case(lambda: CalibratedClassifierCV(make_frozen_search())),
    "routing past a scaler": EstimatorCase(make_unweighted_scaler_pipeline, needs_routing=True),
    "routing into a search": _make_inner_split_case(make_routed_search, needs_routing=True),
    "pandas output": EstimatorCase(
        lambda: make_pipeline(StandardScaler(), LogisticRegression()).set_output(transform="pandas")
    ),
    "imputing and encoding": EstimatorCase(lambda: add_imputer_and_encoder(LogisticRegression())),
    "SMOTE and boosting": _make_inner_split_case(
        lambda: make_sampling_pipeline(SMOTE(), StandardScaler(), _make_boosting())
    ),
    "undersampling": _make_inner_split_case(
        lambda: make_sampling_pipeline(RandomUnderSampler(), LogisticRegression())
    ),
    "oversampling in a search": _make_inner_split_case(
        lambda: make_search(
            make_sampling_pipeline(RandomOverSampler(), GaussianNB()), gaussiannb__priors=[None]
        )
    ),
    "LightGBM classifier": EstimatorCase(lambda: LGBMClassifier(**_LIGHTGBM_OPTIONS)),
    "LightGBM regressor": EstimatorCase(lambda: LGBMRegressor(**_LIGHTGBM_OPTIONS)),
    "voting": EstimatorCase(
        lambda: ensemble.VotingClassifier(
            [("a", GaussianNB()), ("b", LogisticRegression())], voting="soft"
        )
    ),
    "transformed target": EstimatorCase(
        lambda: TransformedTargetRegressor(
            make_pipeline(SplineTransformer(3, 2), Ridge()), transformer=StandardScaler()
        )
    ),
    "neighbours": EstimatorCase(
        lambda: KNeighborsRegressor(15), duplicate_penalty_reason=_NEIGHBOURS_REASON
    ),
}
