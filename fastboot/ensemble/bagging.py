"""The mixin that `BaggingClassifier` and `BaggingRegressor` share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import MetadataRouter, process_routing
from sklearn.utils.validation import check_is_fitted, validate_data
lazy from matplotlib.axes import Axes

from fastboot._types import Array, Data, Estimator, Features, Labels, Model, Seed, Table
from fastboot.ensemble.fitting import FittedTile, check_ensemble_size, fit_member_tile
from fastboot.ensemble.members import MemberSequence
from fastboot.ensemble.out_of_bag import OutOfBagAccumulator, OutOfBagScorer
from fastboot.ensemble.sampling import (
    draw_features,
    get_member_weights,
    make_row_design,
    read_weights,
)
from fastboot.execution.fit_log import FitLog
from fastboot.execution.scheduler import Scheduler
from fastboot.inputs.containers import as_container, check_row_alignment, describe_column, to_array
from fastboot.inputs.groups import check_group_columns
from fastboot.inputs.labels import (
    check_no_missing_labels,
    is_text_column,
    list_named_columns,
    read_labels,
    split_label_columns,
)
from fastboot.inputs.options import emit_warning
from fastboot.inputs.text import check_class_labels
from fastboot.learners.fallback import FittedModel
from fastboot.learners.problem import FitProblem
from fastboot.learners.protocol import ModelBatch, PredictionInputs
from fastboot.learners.selection import select_learner
from fastboot.learners.sklearn_internals import validate_parameters
from fastboot.model_evaluation.problems import (
    compute_max_row_count,
    encode_sorted_groups,
    resolve_strata,
)
from fastboot.model_evaluation.splits import ResampledSplits
from fastboot.resampling.design import Design
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.rng.generator import make_root_key
from fastboot.resampling.sampler import Scheme
lazy from fastboot.results.plotting.ensembles import plot_oob_curve

#: The parameter constraints that extend those of scikit-learn's bagging estimators.
PARAMETER_CONSTRAINTS: dict[str, Any] = {
    "oob_score": ["boolean", str, callable],
    "scheme": [Scheme, None],
    "random_state": ["random_state", np.random.Generator, np.random.SeedSequence],
}
#: The arguments of `fit` that the ensemble itself consumes under metadata routing.
FIT_METADATA_REQUESTS = {"sample_weight": True, "groups": True, "strata": True}


class BaggingMixin:
    """Fitting and averaging of the members. Subclasses also inherit from scikit-learn's classes."""

    estimator_: Estimator
    estimators_: Sequence[Estimator]
    estimators_features_: list[Array]
    classes_: Array
    # These come from the scikit-learn class that each subclass also inherits from.
    estimator: Estimator
    n_estimators: int
    max_samples: Any
    max_features: Any
    bootstrap: bool
    bootstrap_features: bool
    oob_score: Any
    warm_start: bool
    n_jobs: int | None
    random_state: Any
    verbose: int
    scheme: Scheme | None
    n_features_in_: int

    def __init__(
        self,
        estimator: Model | None = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | str | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        scheme: Scheme | None = None,
    ) -> None:
        super().__init__(  # type: ignore[call-arg]
            estimator,
            n_estimators,
            max_samples=max_samples,
            max_features=max_features,
            bootstrap=bootstrap,
            bootstrap_features=bootstrap_features,
            oob_score=oob_score,
            warm_start=warm_start,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.scheme = scheme

    def _get_base_estimator(self) -> Estimator:
        if self.estimator is not None:
            return self.estimator
        return DecisionTreeClassifier() if is_classifier(self) else DecisionTreeRegressor()

    def _validate_target(self, y: Array) -> Array:
        """Return y, without encoding its values, in the shape that the members are fitted on."""
        raise NotImplementedError

    def _store_oob_predictions(
        self, out_of_bag: OutOfBagAccumulator, problem: FitProblem, design: Design
    ) -> None:
        """Set the attributes that are derived from the out-of-bag predictions."""
        raise NotImplementedError

    def fit(
        self,
        X: Features,
        y: Table,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Labels | None = None,
        strata: Labels | Literal["y"] | None = None,
        **fit_params: Any,
    ) -> Self:
        """Fit each member on its own resample.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix
            The features. The members get a data frame unconverted.
        y : array-like
            The class labels or, for a regressor, the values of one output or several.
        sample_weight : array-like of shape (n,), optional
            Each row's relative probability of being drawn, and its weight in the out-of-bag score.
            With ``bootstrap=False``, its relative weight in the members' `fit`.
        groups : array-like, optional
            A label for each row. Groups are drawn whole, so a group is entirely in the bag or
            entirely out of bag.
        strata : array-like or "y", optional
            A label for each row, or "y" for the classes. Each stratum keeps its fraction of draws.
        **fit_params : dict
            Passed on to the members' `fit`.

        Returns
        -------
        self
            The fitted ensemble.
        """
        existing_batches, new_member_ids = self._plan_members()
        if not new_member_ids:
            emit_warning(
                "Warm-start fitting without increasing n_estimators does not fit new trees."
            )
            return self

        is_warm_start = bool(existing_batches)
        if not is_warm_start:  # If this fit fails, old members must not predict on the new shape.
            vars(self).pop("estimators_", None)
        self.estimator_ = self._get_base_estimator()
        strata = resolve_strata(strata, y)
        X, target = self._read_training_data(X, y, sample_weight, groups, strata, is_warm_start)
        n = X.shape[0]
        check_ensemble_size(self.n_estimators, self.n_features_in_)
        weights = None if sample_weight is None else read_weights(sample_weight, n)
        if not is_warm_start:
            seed = self.random_state
            self._key = make_root_key(check_random_state(None) if seed is None else seed)
            self._resamples_by_fit: list[Resamples] = []
        design = make_row_design(self, n, weights, groups, strata, self._key)
        problem = FitProblem(
            self.estimator_,
            X,
            target,
            n,
            self._key,
            weights=get_member_weights(self, weights),
            params=self._route_params("fit", "fit", fit_params),
            groups=encode_sorted_groups(design.units, groups),
            max_row_count=compute_max_row_count(design),
            is_classification=is_classifier(self),
            is_bagged=True,
            columns=draw_features(self, self._key),
        )
        self._store_output_metadata(problem, is_warm_start)
        scorer = OutOfBagScorer(self.oob_score, problem, weights) if self.oob_score else None
        out_of_bag = OutOfBagAccumulator(n, self._output_count, scorer)
        splits = ResampledSplits(design, new_member_ids)
        self._fit_members(problem, splits, existing_batches, out_of_bag)
        self._set_oob_attributes(out_of_bag, problem, design)
        return self

    def _plan_members(self) -> tuple[list[ModelBatch], range]:
        """Validate the parameters. Return the batches of a warm start, and the new members' ids."""
        validate_parameters(self)
        if self.oob_score and (self.warm_start or not self.bootstrap):
            raise ValueError(
                "Out of bag estimation needs bootstrap=True and warm_start=False, got "
                f"bootstrap={self.bootstrap} and warm_start={self.warm_start}."
            )
        existing_batches = []
        if self.warm_start and hasattr(self, "estimators_"):
            existing_batches = list(self._members.batches)
        existing_count = sum(map(len, existing_batches))
        if existing_count > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={existing_count} when warm_start==True"
            )
        return existing_batches, range(existing_count, self.n_estimators)

    def _read_training_data(
        self, raw_X: Data, y: Data, weights: Data, groups: Data, strata: Data, is_warm_start: bool
    ) -> tuple[Data, Array]:
        """Return X and y in the form that the members are fitted on."""
        if is_classifier(self):
            _check_text_classes(as_container(y, "y"))
        X, validated_y = self._validate_inputs(raw_X, y, reset=not is_warm_start)
        n = X.shape[0]
        check_row_alignment(
            [
                ("X", raw_X if hasattr(raw_X, "iloc") else X),
                ("y", y if hasattr(y, "iloc") else None),
                *list_named_columns(n, groups=groups, strata=strata),
                ("sample_weight", weights if hasattr(weights, "iloc") else None),
            ]
        )
        check_group_columns(
            split_label_columns(groups, "groups", n), split_label_columns(strata, "strata", n)
        )
        return X, self._validate_target(validated_y)

    def _store_output_metadata(self, problem: FitProblem, is_warm_start: bool) -> None:
        """Record the classes, or the number of outputs, which a warm start must not change."""
        classes = problem.classes
        output_count = problem.y.size // problem.n if classes is None else len(classes)
        if classes is not None:
            if is_warm_start and not np.array_equal(classes, self.classes_):
                raise ValueError(
                    "warm_start=True needs the same classes in y as the previous fit: expected "
                    f"{self.classes_}, got {classes}."
                )
            self.classes_, self.n_classes_ = classes, len(classes)
        if is_warm_start and output_count != self._output_count:
            raise ValueError(
                "warm_start=True needs as many outputs in y as the previous fit: expected "
                f"{self._output_count}, got {output_count}."
            )
        self._output_count: int = output_count

    def _fit_members(
        self,
        problem: FitProblem,
        splits: ResampledSplits,
        batches: list[ModelBatch],
        out_of_bag: OutOfBagAccumulator,
    ) -> None:
        """Fit a member on each of `splits`, and append them to the existing `batches`."""
        selection = select_learner(problem, "auto")
        is_warm_start = bool(batches)
        supports_intervals = not (problem.is_classification or is_warm_start)
        oob_output_count = self._output_count if self.oob_score or supports_intervals else 0
        task = functools.partial(
            fit_member_tile, selection.learner, splits, oob_output_count, bool(self.oob_score)
        )
        log = FitLog()

        def store_tile(_: range, tile: FittedTile) -> None:
            batches.extend(tile.batches)
            out_of_bag.add_members(tile.out_of_bag_rows, tile.predictions)
            log.merge_log(tile.log)

        batch_config = selection.learner.make_batch_config(len(splits))
        Scheduler(self.n_jobs, self.verbose > 0).run_task(
            task, len(splits), batch_config, store_tile
        )
        log.emit_warnings()
        self.estimators_ = MemberSequence(batches, problem.classes)
        self.compiled_ = not selection.fallback_reason
        self.why_not_compiled_ = selection.fallback_reason

        all_columns = np.tile(np.arange(self.n_features_in_), (self.n_estimators, 1))
        columns = all_columns if problem.columns is None else problem.columns.astype(np.intp)
        first_id = splits.resample_ids.start
        existing_columns = self.estimators_features_[:first_id] if is_warm_start else []
        self.estimators_features_ = [*existing_columns, *columns[first_id:]]
        resamples = Resamples._from_design(splits.design, splits.resample_ids)
        self._resamples_by_fit = [*self._resamples_by_fit, resamples]

    def _set_oob_attributes(
        self, out_of_bag: OutOfBagAccumulator, problem: FitProblem, design: Design
    ) -> None:
        for name in ("oob_score_", "oob_scores_", "oob_prediction_", "oob_decision_function_"):
            vars(self).pop(name, None)
        self._store_oob_predictions(out_of_bag, problem, design)
        if self.oob_score:
            self.oob_scores_ = np.array(out_of_bag.scores)
            self.oob_score_ = out_of_bag.scores[-1]
            out_of_bag.warn_of_unscored_rows()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    @property
    def _members(self) -> MemberSequence:
        """The members, also if the user has set `estimators_` to a list, as for pruning."""
        if isinstance(self.estimators_, MemberSequence):
            return self.estimators_
        classes = getattr(self, "classes_", None)
        batches = [
            FittedModel(model, classes, columns)
            for model, columns in zip(self.estimators_, self.estimators_features_, strict=False)
        ]
        return MemberSequence(batches, classes)

    def _validate_inputs(self, X: Data, y: Data = "no_validation", *, reset: bool = False) -> Any:
        """Return X, or (X, y), validated as by scikit-learn. A data frame is not converted."""
        X, y = as_container(X, "X"), as_container(y, "y")
        X, y = (
            to_array(values, name) if isinstance(values, np.ma.MaskedArray) else values
            for name, values in (("X", X), ("y", y))
        )
        is_frame = hasattr(type(X), "columns")
        if reset:
            self._is_fitted_on_frame = is_frame
        has_target = not isinstance(y, str)
        y_options = {"multi_output": True} if has_target else {}
        if not (self._is_fitted_on_frame and is_frame):
            X_options = {"accept_sparse": ["csr", "csc"], "dtype": None, "ensure_all_finite": False}
            return validate_data(self, X, y, reset=reset, **X_options, **y_options)
        if has_target:
            y = validate_data(self, y=y, reset=reset, **y_options)
            check_row_alignment([("X", X), ("y", y)])
        validate_data(self, X, reset=reset, skip_check_array=True)
        return (X, y) if has_target else X

    def _route_params(self, caller: str, callee: str, params: dict[str, Any]) -> dict[str, Any]:
        """Return the `params` of method `caller` that the members' method `callee` receives."""
        if params and get_config()["enable_metadata_routing"]:
            return dict(process_routing(self, caller, **params).estimator[callee])
        return params

    def _predict_mean(self, X: Data, params: dict[str, Any]) -> Array:
        check_is_fitted(self)
        inputs = PredictionInputs(self._validate_inputs(X), params)
        return self._members.predict_mean(inputs, self._output_count, Scheduler(self.n_jobs, False))

    @property
    def estimators_samples_(self) -> list[Array]:
        """The row indices of each member's resample, regenerated from the seed on each access."""
        return [rows for resamples in self._resamples_by_fit for rows in resamples.indices()]

    @property
    def feature_importances_(self) -> Array:
        """The members' mean feature importances, normalized to sum to 1."""
        check_is_fitted(self)
        importances = self._members.sum_importances(self.n_features_in_)
        return importances / (importances.sum() or 1)

    def plot_oob(self, ax: Axes | None = None) -> Axes:
        """Draw the out-of-bag score as members are added.

        The ensemble must have been fitted with `oob_score` set.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes with the curve.
        """
        if not hasattr(self, "oob_scores_"):
            raise ValueError("plot_oob needs an ensemble that was fitted with oob_score set.")
        default_name = "accuracy" if hasattr(self, "classes_") else "r2"
        name = getattr(self.oob_score, "__name__", self.oob_score)
        return plot_oob_curve(self.oob_scores_, name if isinstance(name, str) else default_name, ax)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route as scikit-learn's bagging does, and take groups and strata too.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
            Which arguments the ensemble takes itself, and which it passes on to its members.
        """
        return super().get_metadata_routing().add_self_request(self)  # type: ignore[misc]


def _check_text_classes(y: Data) -> None:
    """Validate `y` if its class labels are text. scikit-learn validates all other labels."""
    if y is not None and is_text_column(y, "y"):
        name = describe_column(y, "y")
        labels = read_labels(y, name)
        check_class_labels(labels, name)
        check_no_missing_labels(labels.codes, name)
