"""Attributes that depend on the order and signs of latent components.

A fit determines its components, clusters or hidden units only up to their order, sign or rotation.
The replicates of such an attribute mix different components.
"""

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, is_classifier
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

from fastboot._types import Estimator
from fastboot.inputs.containers import is_sparse
from fastboot.learners.nesting import get_final_step, get_transformers, iter_nested_objects

#: An estimator with one of these parameters has latent components.
_COMPONENT_COUNT_PARAMETERS = frozenset({"n_components", "n_clusters", "hidden_layer_sizes"})
#: The arrays of such an estimator that describe the features or outputs, or are sorted by size.
_INVARIANT_ARRAYS = frozenset({
    "coef_", "intercept_", "mean_", "noise_variance_", "xbar_",
    "eigenvalues_", "explained_variance_", "explained_variance_ratio_", "singular_values_",
})  # fmt: skip
#: In a classifier, such as linear discriminant analysis, these describe the classes.
_CLASS_ARRAYS = frozenset({"covariance_", "means_", "priors_"})


def check_identified(model: Estimator, name: str) -> None:
    """Raise a ValueError if attribute `name` of the fitted `model` is indexed by components."""
    final_step = get_final_step(model)
    value = getattr(final_step, name, None)
    if not (isinstance(value, np.ndarray | list) or is_sparse(value)):
        return
    if _has_component_axis(final_step, name):
        source = final_step
    elif getattr(value, "shape", ())[-1:] == (getattr(final_step, "n_features_in_", None),):
        source = _find_component_transformer(model) if name != "intercept_" else None
    else:
        return
    if source is not None:
        raise ValueError(
            f"statistic={name!r} depends on the components of {type(source).__name__}, whose order "
            "and signs change between fits. Pass a callable that aligns them with the fit on all "
            "rows, or that maps the values back to the columns of X."
        )


def _has_component_axis(estimator: Estimator, name: str) -> bool:
    if name in _INVARIANT_ARRAYS or (name in _CLASS_ARRAYS and is_classifier(estimator)):
        return False
    if isinstance(estimator, GaussianMixture | BayesianGaussianMixture):
        return bool(estimator.n_components > 1)  # One component has neither an order nor a sign.
    has_components = not _COMPONENT_COUNT_PARAMETERS.isdisjoint(estimator.get_params(deep=False))
    return has_components or name in ("components_", "cluster_centers_")


def _find_component_transformer(model: Estimator) -> Estimator | None:
    """Return a refitted transformer whose outputs are numbered components, or None."""
    for nested in iter_nested_objects(get_transformers(model)):
        # The `estimator` of a selector or an imputer does not produce the output columns.
        is_auxiliary = "estimator" in nested.path
        if isinstance(nested.value, ClassNamePrefixFeaturesOutMixin) and not is_auxiliary:
            return nested.value
    return None
