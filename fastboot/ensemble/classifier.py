"""`BaggingClassifier`."""

from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fastboot._types import Array, Features
from fastboot.ensemble.bagging import FIT_METADATA_REQUESTS, PARAMETER_CONSTRAINTS, BaggingMixin
from fastboot.ensemble.docstrings import insert_bagging_docs
from fastboot.ensemble.out_of_bag import OutOfBagAccumulator
from fastboot.learners.problem import FitProblem
from fastboot.learners.protocol import PredictionInputs
from fastboot.learners.sklearn_internals import extend_constraints
from fastboot.resampling.design import Design


@insert_bagging_docs
class BaggingClassifier(BaggingMixin, ensemble.BaggingClassifier):
    """A bagging classifier with the parameters, methods and attributes of scikit-learn's.

    It fits a member on each resample, and averages their class probabilities. Decision trees, the
    default, and logistic regression are fitted and predicted in compiled code.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    oob_decision_function_ : ndarray of shape (n, n_classes)
        With `oob_score`, each row's mean probabilities over the members for which it is out of
        bag. They are NaN for rows that were never out of bag.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_classes_ : int
        The number of classes.

    See Also
    --------
    BaggingRegressor : Bagging for numeric targets, with prediction intervals.
    evaluate : The out-of-bag score of a single model.

    Notes
    -----
    {notes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import fastboot as fb
    >>> from sklearn.datasets import load_iris
    >>> model = fb.BaggingClassifier(n_estimators=100, oob_score=True, random_state=0)
    >>> model.fit(*load_iris(return_X_y=True)).oob_score_ > 0.9
    True
    """

    _parameter_constraints = extend_constraints(ensemble.BaggingClassifier, **PARAMETER_CONSTRAINTS)
    __metadata_request__fit = FIT_METADATA_REQUESTS

    def _validate_target(self, y: Array) -> Array:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        return y

    def _store_oob_predictions(
        self, out_of_bag: OutOfBagAccumulator, problem: FitProblem, design: Design
    ) -> None:
        if self.oob_score:
            self.oob_decision_function_ = out_of_bag.compute_means()

    def predict_proba(self, X: Features, **params: Any) -> Array:
        """Return the members' mean probabilities or, if they have none, the vote fractions.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix
            The rows to predict, with the features that `fit` saw.
        **params : dict
            Passed on to the members.

        Returns
        -------
        ndarray of shape (n, n_classes)
            A column for each class, in the order of `classes_`.
        """
        callee = (
            "predict_proba" if hasattr(self._get_base_estimator(), "predict_proba") else "predict"
        )
        return self._predict_mean(X, self._route_params("predict_proba", callee, params))

    def predict_log_proba(self, X: Features, **params: Any) -> Array:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix
            The rows to predict, with the features that `fit` saw.
        **params : dict
            Passed on to the members.

        Returns
        -------
        ndarray of shape (n, n_classes)
            A column for each class, with -inf where the probability is 0.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, **params))

    def predict(self, X: Features, **params: Any) -> Array:
        """Return the class of the highest mean probability.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix
            The rows to predict, with the features that `fit` saw.
        **params : dict
            Passed on to the members.

        Returns
        -------
        ndarray of shape (n,)
            A label for each row. A tie goes to the first in `classes_`.
        """
        class_indices = self.predict_proba(X, **params).argmax(axis=1)
        return self.classes_[class_indices]

    @available_if(lambda self: hasattr(self._get_base_estimator(), "decision_function"))
    def decision_function(self, X: Features, **params: Any) -> Array:
        """Return each class's mean decision function, over the members fitted on that class.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix
            The rows to predict, with the features that `fit` saw.
        **params : dict
            Passed on to the members.

        Returns
        -------
        ndarray of shape (n, n_classes) or (n,)
            A column for each class or, for two classes, the score of the second.
        """
        check_is_fitted(self)
        X = self._validate_inputs(X)
        params = self._route_params("decision_function", "decision_function", params)
        inputs = PredictionInputs(X, params)
        members = self._members
        sums: Any = 0.0
        counts: Any = 0
        for batch in members.batches:
            for member in members.unpack_batch(batch):
                scores = member.compute_decision_function(inputs)
                sums = sums + np.nan_to_num(scores)
                counts = counts + ~np.isnan(scores)
        means = np.where(counts, sums / np.maximum(counts, 1), -np.inf)
        return means[:, 1] if self.n_classes_ == 2 else means
