import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import fastboot as fb

X = np.random.default_rng(0).normal(size=(80, 3)) * [3, 2, 1]
Y = (X.sum(axis=1) > 0).astype(int)
OPTIONS = {"n_resamples": 40, "method": "normal", "random_state": 0}


@pytest.mark.parametrize(
    ("model", "attribute", "source"),
    [
        (make_pipeline(PCA(2), LinearRegression()), "coef_", "PCA"),
        (make_pipeline(KMeans(2), DecisionTreeRegressor()), "feature_importances_", "KMeans"),
        (
            make_pipeline(make_column_transformer((TruncatedSVD(1), [0, 1])), LinearRegression()),
            "coef_",
            "TruncatedSVD",
        ),
        (PLSRegression(), "x_loadings_", "PLSRegression"),
        (GaussianMixture(2), "means_", "GaussianMixture"),
        (KMeans(2), "cluster_centers_", "KMeans"),
        (LinearDiscriminantAnalysis(), "scalings_", "LinearDiscriminantAnalysis"),
    ],
)
def test_bootstrap_model_rejects_attributes_indexed_by_components(model, attribute, source):
    with pytest.raises(ValueError, match=f"{attribute}.*components of {source}"):
        fb.bootstrap_model(model, X, Y, attribute, **OPTIONS)


@pytest.mark.parametrize(
    ("model", "attribute"),
    [
        (make_pipeline(PCA(1), LinearRegression()), "intercept_"),
        (make_pipeline(FrozenEstimator(PCA(2).fit(X)), LinearRegression()), "coef_"),
        (
            make_pipeline(SelectFromModel(PLSRegression(), threshold=0), LinearRegression()),
            "coef_",
        ),
        (PLSRegression(), "coef_"),
        (PCA(2), "explained_variance_"),
        (GaussianMixture(), "means_"),
        (LinearDiscriminantAnalysis(), "means_"),
    ],
)
def test_bootstrap_model_accepts_attributes_that_are_invariant(model, attribute):
    result = fb.bootstrap_model(model, X, Y, attribute, **OPTIONS)
    assert np.all(np.abs(result.bias) < result.standard_error)
