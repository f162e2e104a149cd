"""Parameter descriptions that the docstrings of several public functions share."""

import re
import textwrap

_PARAMETER_DOCS = {
    "design": """\
scheme : Scheme, optional
    How units are drawn. The default is `Multinomial()`, the ordinary bootstrap.
groups : array-like, optional
    A label for each row, in one column or several. Each group is resampled as one unit.
strata : array-like, optional
    A label for each row, in one column or several. Each stratum keeps its size.""",
    "by": """\
by : array-like, or names of columns, optional
    A label for each row, in one column or several. Each segment is estimated separately.
    Segments are in sorted or categorical order.""",
    "comparison": """\
between : array-like, or names of columns, optional
    The label of the arm or subgroup of each row.
baseline : label, optional
    The arm or model that the others are compared with. The default is the first in order.
pairs : bool, default False
    Whether to compare all pairs instead of using a baseline. Each is labeled as "b - a", or as
    "b / a" with effect="ratio".
effect : {"difference", "ratio", "relative", "standardized"}, default "difference"
    "difference" is value - baseline, "ratio" is value / baseline, and "relative" is
    (value - baseline) / abs(baseline). For means, "standardized" is Hedges' g.""",
    "data": """\
data : data frame, optional
    A table whose columns the other arguments may name. For metrics it may be a lazy table.""",
    "resamples": """\
resamples : Resamples, optional
    Predefined resamples, which replace `n_resamples`, the design options and `random_state`.""",
    "interval": """\
confidence_level : float, default 0.95
    The confidence level of the interval, between 0 and 1.
method : str, default "auto"
    "percentile", "basic", "normal", "bca", "studentized", "student", "wilson" for proportions, or
    another from the manual's table. "auto" selects the method with the best coverage for each
    value. `Result.method` gives its name, which is also valid here.""",
    "alternative": """\
alternative : {"two-sided", "less", "greater"}, default "two-sided"
    "less" gives only an upper bound, and "greater" only a lower one.""",
    "nan_policy": """\
nan_policy : {"raise", "omit"}, default "raise"
    Whether a missing value is an error. With "omit", each estimate omits only the rows with a
    missing value in the columns that it uses.""",
    "sample_weight": """\
sample_weight : array-like of shape (n,), optional
    The weight of each row, such as a survey weight. A row is still one observation, and the
    weight never changes the draws. If a row represents several observations, as integer weights on
    a few rows suggest, that is a frequency and not a weight.""",
    "frequencies": """\
frequencies : array-like of shape (n,), optional
    The number of identical observations that each row represents, as in a table of counts. The
    result is that of the expanded table, and the cost is that of the distinct rows.""",
    "model": """\
estimator : estimator or Pipeline
    It is cloned and never modified. A `random_state` that is None is derived from the seed and the
    resample id.
X : array-like, data frame or sparse matrix
    The features, as for `sklearn.model_selection.cross_validate`.
y : array-like, optional
    The target. `nan_policy` applies to it, and not to X. ``strata="y"`` stratifies on it.""",
    "fitting": """\
params : dict, optional
    Arguments for `fit`. Those with a value for each row are resampled with the rows.
compiled : bool or "auto", default "auto"
    "auto" fits trees, forests, linear models and their preprocessing in compiled code where that
    gives the estimator's own fit. True raises an error if that is not possible.""",
    "threshold": """\
threshold : float, optional
    The decision threshold: a row is predicted positive if its score or probability is >= this.""",
    "pos_label": """\
pos_label : label, optional
    The positive class. As in scikit-learn, the default is 1 for precision, recall, F1,
    specificity and average precision, and the greater label otherwise. Text labels have no default,
    except that an evaluation of a model takes the greater one for its scores, and names it.""",
    "random_state": """\
random_state : int, Generator, RandomState or SeedSequence, optional
    The seed, which is read once. None uses entropy from the operating system.""",
    "execution": """\
n_jobs : int, optional
    By default compiled work uses all cores, and Python code follows joblib's configuration.
progress : bool or "auto", default "auto"
    "auto" shows a progress bar for a long run on a terminal or in a notebook.""",
}


def insert_shared_docs[T](documented: T) -> T:
    """Replace each placeholder line of a docstring, such as {design}, with the shared text."""
    if documented.__doc__:  # Python drops docstrings under -OO.
        documented.__doc__ = re.sub(
            r"^( *)\{(\w+)\}$",
            lambda match: textwrap.indent(_PARAMETER_DOCS[match[2]], match[1]),
            documented.__doc__,
            flags=re.MULTILINE,
        )
    return documented
