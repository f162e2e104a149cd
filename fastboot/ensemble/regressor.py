"""`BaggingRegressor`, with its prediction intervals."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import ensemble
from sklearn.utils.validation import check_is_fitted, column_or_1d
lazy from matplotlib.axes import Axes

from fastboot._types import Array, Features, Table
from fastboot.ensemble.bagging import FIT_METADATA_REQUESTS, PARAMETER_CONSTRAINTS, BaggingMixin
from fastboot.ensemble.docstrings import insert_bagging_docs
from fastboot.ensemble.out_of_bag import OutOfBagAccumulator
from fastboot.execution.threads import split_range
from fastboot.inputs.containers import count_rows, take_rows
from fastboot.inputs.options import check_confidence_level
from fastboot.intervals.prediction import (
    ResidualScale,
    compute_jackknife_plus_bounds,
    count_required_members,
)
from fastboot.learners.problem import FitProblem
from fastboot.learners.protocol import PredictionInputs
from fastboot.learners.sklearn_internals import extend_constraints
from fastboot.resampling.design import Design
lazy from fastboot.results.plotting.ensembles import plot_member_predictions
lazy from fastboot.results.plotting.grid import make_feature_grid


@insert_bagging_docs
class BaggingRegressor(BaggingMixin, ensemble.BaggingRegressor):
    """A bagging regressor with the parameters, methods and attributes of scikit-learn's.

    It fits a member on each resample, and averages their predictions. Decision trees, the default,
    least squares and ridge are fitted and predicted in compiled code. `predict_interval` gives
    intervals for new outcomes without further fits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    oob_prediction_ : ndarray of shape (n,) or (n, n_outputs)
        With `oob_score`, each row's mean prediction over the members for which it is out of bag.
        It is NaN for rows that were never out of bag.

    See Also
    --------
    BaggingClassifier : Bagging for class labels.
    bootstrap_model : Confidence intervals for a model's coefficients or predictions.

    Notes
    -----
    {notes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x = np.linspace(0, 10, 200)[:, None]
    >>> y = np.sin(x[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> model = fb.BaggingRegressor(n_estimators=100, random_state=0).fit(x, y)
    >>> low, high = model.predict_interval([[np.pi]])
    >>> bool(low[0] < 0 < high[0])
    True
    """

    _parameter_constraints = extend_constraints(ensemble.BaggingRegressor, **PARAMETER_CONSTRAINTS)
    __metadata_request__fit = FIT_METADATA_REQUESTS

    def _validate_target(self, y: Array) -> Array:
        if hasattr(y, "toarray"):
            y = y.toarray()
        if y.shape[1:] in ((), (1,)):
            y = column_or_1d(y, warn=True)
        return y

    def _store_oob_predictions(
        self, out_of_bag: OutOfBagAccumulator, problem: FitProblem, design: Design
    ) -> None:
        means = out_of_bag.compute_means()
        if self.oob_score:
            self.oob_prediction_ = means.reshape(problem.y.shape)
        self._residuals: Array | None = None
        if not design.properties.is_symmetric or design.units.is_stratified:
            self._unmet_interval_requirement = (
                "exchangeable rows or groups, which excludes strata, blocks and weighted draws"
            )
        elif len(self._resamples_by_fit) > 1 or self._output_count > 1:
            self._unmet_interval_requirement = "a single output in y, and no warm start"
        elif not out_of_bag.is_complete:
            self._unmet_interval_requirement = (
                "members that can predict their out-of-bag rows; oob_score=True raises their error"
            )
        else:
            predictions = means[:, 0]
            residuals = np.abs(problem.y.astype(np.float64) - predictions)
            self._residual_scale = ResidualScale.of(predictions, residuals)
            self._residuals = residuals / self._residual_scale.at(predictions)

    def predict(self, X: Features, **params: Any) -> Array:
        """Return the members' mean prediction.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix
            The rows to predict, with the features that `fit` saw.
        **params : dict
            Passed on to the members.

        Returns
        -------
        ndarray of shape (n,) or (n, n_outputs)
            The prediction for each row.
        """
        means = self._predict_mean(X, self._route_params("predict", "predict", params))
        return means[:, 0] if self._output_count == 1 else means

    def predict_interval(self, X: Features, confidence_level: float = 0.9) -> tuple[Array, Array]:
        """Return prediction intervals for new outcomes, by the jackknife+-after-bootstrap.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix
            The rows to predict, with the features that `fit` saw.
        confidence_level : float, default 0.9
            The fraction of new outcomes that the intervals are to cover.

        Returns
        -------
        low : ndarray of shape (n,)
            The lower bound of each row's interval.
        high : ndarray of shape (n,)
            The upper bound.

        Notes
        -----
        The jackknife+ [1]_ centers each training row's leave-one-out residual on the prediction
        made without that row. Here the members for which the row is out of bag replace that
        fit [2]_. So every row must be out of bag for some member. The method also needs one output,
        no warm start, and no strata, blocks or weighted draws. With groups, the interval is for a
        row of a new group. With 100 rows or more, its width is proportional to the mean absolute
        residual near the predicted value.

        At a level of 1 - alpha, the method's guarantee for exchangeable rows is 1 - 2 alpha. In
        practice it covers at about 1 - alpha. That coverage is marginal, not conditional on X.

        References
        ----------
        .. [1] Barber, R. F., Candès, E. J., Ramdas, A. and Tibshirani, R. J. (2021). Predictive
           inference with the jackknife+. Annals of Statistics 49, 486-507.
        .. [2] Kim, B., Xu, C. and Barber, R. F. (2020). Predictive inference is free with the
           jackknife+-after-bootstrap. Advances in Neural Information Processing Systems 33.
        """
        check_is_fitted(self)
        alpha = 1 - check_confidence_level(confidence_level)
        if self._residuals is None:
            raise ValueError(f"predict_interval needs {self._unmet_interval_requirement}.")
        n = len(self._residuals)
        out_of_bag_mask = self._resamples_by_fit[0].oob()
        member_count = len(out_of_bag_mask)
        if alpha * (n + 1) < 1 - 1e-9:
            min_row_count = math.ceil(1 / alpha - 1 - 1e-9)
            raise ValueError(
                f"confidence_level={confidence_level} needs {min_row_count} training rows, got {n}."
            )
        if not out_of_bag_mask.any():
            raise ValueError("predict_interval needs out-of-bag rows. Use bootstrap=True.")
        if not out_of_bag_mask.any(axis=0).all():
            required_count = count_required_members(n, out_of_bag_mask.mean())
            raise ValueError(
                "predict_interval needs every training row to be out of bag for some member. "
                f"Use n_estimators={max(required_count, member_count + 1)} or more."
            )
        X = self._validate_inputs(X)
        bounds = np.empty((2, count_rows(X, "X")))
        chunk_size = max(8, 2**21 // max(n, member_count))
        for chunk in split_range(bounds.shape[1], chunk_size):
            inputs = PredictionInputs(take_rows(X, np.array(chunk)))
            predictions = self._members.predict_by_member(inputs)
            bounds[:, chunk] = compute_jackknife_plus_bounds(
                out_of_bag_mask, self._residuals, predictions, self._residual_scale, alpha
            )
        return bounds[0], bounds[1]

    def plot_fit(
        self,
        X: Table,
        y: ArrayLike | None = None,
        feature: int | str = 0,
        confidence_level: float | None = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the members, their average and the prediction interval along one feature.

        Parameters
        ----------
        X : array-like or data frame
            Rows that set the feature's range. Other features are fixed at a typical row's values.
        y : array-like, optional
            Outcomes to draw as points. With several features, each is drawn as its residual about
            the curve, since its other features differ from those that are held.
        feature : int or str, default 0
            The index or the name of the feature on the horizontal axis.
        confidence_level : float or None, default 0.9
            The level of the prediction interval. None leaves the interval out.
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes with the plot.
        """
        check_is_fitted(self)
        name, x, grid_x, grid = make_feature_grid(X, feature)
        curves = self._members.predict_by_member(PredictionInputs(self._validate_inputs(grid)))
        band = None if confidence_level is None else self.predict_interval(grid, confidence_level)
        x_label = name if isinstance(name, str) else f"x{name}"
        y_label = str(getattr(y, "name", "") or "y")
        points = None if y is None else (x, np.asarray(y))
        if points is not None and self.n_features_in_ > 1:
            residuals = points[1] - self.predict(X)
            points = x, residuals + np.interp(x, grid_x, curves.mean(axis=0))
            y_label = f"{y_label}, with the other features held fixed"
        labels = x_label, y_label
        return plot_member_predictions(grid_x, curves, band, confidence_level, points, labels, ax)
