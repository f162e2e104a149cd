"""The docstring sections that the two bagging estimators share."""

import inspect

_PARAMETERS = """\
estimator : estimator or Pipeline, optional
    The model that each member is a clone of. The default is a fully grown decision tree.
n_estimators : int, default 10
    The number of members.
max_samples : int or float, optional
    Draws for each member: a count, or a fraction that is rounded down. The fraction is of the rows,
    of the groups if there are any, or else of the total of weights that are frequencies. The
    default is as many draws as there are rows or groups. Without replacement, only those of
    positive weight count.
max_features : int or float, default 1.0
    Features for each member: a count, or a fraction of all features that is rounded down.
bootstrap : bool, default True
    Whether rows are drawn with replacement.
bootstrap_features : bool, default False
    Whether features are drawn with replacement.
oob_score : bool, str or callable, default False
    Whether to score the out-of-bag predictions, by accuracy for classes and by R squared for
    values. It may also be the name of another metric, or a function of (y_true, y_pred). A
    function of (y_true, y_score) gets probabilities: for two classes, those of its `pos_label` or
    else of ``classes_[1]``. It needs ``bootstrap=True`` and ``warm_start=False``.
warm_start : bool, default False
    Whether `fit` keeps the members that it has, and adds new ones up to `n_estimators`.
n_jobs : int, optional
    By default compiled work uses all cores, and Python code follows joblib's configuration.
random_state : int, Generator, RandomState or SeedSequence, optional
    The seed of the rows, the features and the members. None follows `np.random.seed`.
verbose : int, default 0
    Above 0, `fit` shows a progress bar.
scheme : Scheme, optional
    How rows are drawn, instead of `max_samples`, `bootstrap` and `sample_weight`."""

_ATTRIBUTES = """\
estimator_ : estimator
    The unfitted model that the members are clones of.
estimators_ : sequence of estimators
    The fitted members. Compiled ones are converted to scikit-learn estimators on access.
estimators_samples_ : list of ndarray
    The rows that each member drew.
estimators_features_ : list of ndarray
    The columns that each member reads.
n_features_in_ : int
    The number of columns that `fit` saw.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if X was a data frame with strings for names.
feature_importances_ : ndarray of shape (n_features_in_,)
    The members' mean importances, if they have any, normalized to sum to 1. The output columns of
    an encoder or an imputer count toward their source column.
compiled_ : bool
    Whether the members were fitted in compiled code.
why_not_compiled_ : str
    The reason if they were not, and otherwise empty.
oob_score_ : float
    With `oob_score`, the score of the out-of-bag predictions. It is NaN, with a warning, if the
    rows that were out of bag do not represent the classes or the weights.
oob_scores_ : ndarray of shape (n_estimators,)
    With `oob_score`, that score as members are added. The last is `oob_score_`."""

_NOTES = """\
Bagging [1]_ lowers the variance of a model that is sensitive to its training rows, such as a
deep tree. Drawing features and not rows is the random subspace method [2]_.

Members get the labels of y, and a data frame X, unconverted.

A member that takes `sample_weight` gets the counts of its resample as weights. One that splits its
training rows, as a cross-validated search does, gets only the distinct rows. The draws are not
those that scikit-learn makes from the same seed."""

_REFERENCES = """\
.. [1] Breiman, L. (1996). Bagging predictors. Machine Learning 24, 123-140.
.. [2] Ho, T. K. (1998). The random subspace method for constructing decision forests. IEEE
   Transactions on Pattern Analysis and Machine Intelligence 20, 832-844."""


def insert_bagging_docs[T](estimator_class: T) -> T:
    """Fill in {parameters}, {attributes}, {notes} and {references} in a class's docstring."""
    if estimator_class.__doc__:  # Python drops docstrings under -OO.
        estimator_class.__doc__ = inspect.cleandoc(estimator_class.__doc__).format(
            parameters=_PARAMETERS, attributes=_ATTRIBUTES, notes=_NOTES, references=_REFERENCES
        )
    return estimator_class
