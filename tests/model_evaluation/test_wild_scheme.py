"""`bootstrap_model` with the wild bootstrap."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import fastboot as fb


def test_wild_scheme_gives_robust_standard_error_in_bootstrap_model(rng):
    x = rng.normal(size=400)
    y = x + x * rng.normal(size=400)
    result = fb.bootstrap_model(
        LinearRegression(), x[:, None], y, scheme=fb.Wild(), n_resamples=400
    )
    residuals = y - np.polyval(np.polyfit(x, y, 1), x)
    assert result.standard_error[0] == pytest.approx(
        np.linalg.norm(x * residuals) / (x @ x), rel=0.2
    )
    with pytest.raises(ValueError, match="for regress"):
        fb.bootstrap(y, scheme=fb.Wild())
