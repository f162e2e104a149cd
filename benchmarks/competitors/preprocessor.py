"""The preprocessor of the pipeline cases.

An environment with another version of scikit-learn cannot use a pickled one, and builds its own.
"""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def make_preprocessor():
    numeric_steps = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    categorical_steps = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    return make_column_transformer(
        (numeric_steps, make_column_selector(dtype_include="number")),
        (categorical_steps, make_column_selector(dtype_exclude="number")),
    )
