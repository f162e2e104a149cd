"""The estimator, splits and seed of an evaluation, from which any of its fits can be repeated."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

from joblib import wrap_non_picklable_objects

from fastboot._types import Data, Estimator
from fastboot.estimation.request import Request
from fastboot.inputs.rows import ValidatedData
from fastboot.learners.problem import FitProblem
from fastboot.model_evaluation.problems import (
    compute_max_row_count,
    encode_sorted_groups,
    make_problem,
    read_training_data,
)
from fastboot.model_evaluation.splits import (
    ListedSplits,
    ResampledSplits,
    make_deterministic_splitter,
    make_resampled_splits,
)
from fastboot.resampling.rng.generator import make_root_key
from fastboot.resampling.units import Units


class TrainingArguments(NamedTuple):
    """The arguments of `evaluate` that must be passed again to repeat a fit."""

    X: Data
    y: Data
    sample_weight: Data
    params: Mapping[str, Any] | None

    @property
    def supplied_names(self) -> frozenset[str]:
        """The names of the optional arguments that hold data."""
        optional = {"y": self.y, "sample_weight": self.sample_weight, "params": self.params or None}
        return frozenset(name for name, value in optional.items() if value is not None)

    def read_data(self, **options: Any) -> tuple[ValidatedData, dict[str, Any]]:
        """Return the result of `read_training_data` with `options`."""
        return read_training_data(
            self.X, self.y, self.params, sample_weight=self.sample_weight, **options
        )


class RefitSpecification(NamedTuple):
    """Everything but the data that determines the fits of an evaluation."""

    estimator: Estimator
    #: A `ResampledSplits`, or a scikit-learn splitter.
    split_source: Any
    row_count: int
    key: int
    #: The keyword arguments of `FitProblem` that describe the splits.
    problem_options: dict[str, Any]
    nan_policy: str
    #: `TrainingArguments.supplied_names` in the original call.
    supplied_names: frozenset[str]

    def __reduce__(self) -> tuple[Any, ...]:
        """Serialize by value, since the estimator or the splitter may hold a lambda."""
        fields = wrap_non_picklable_objects(tuple(self), keep_wrapper=False)
        return RefitSpecification._make, (fields,)

    def make_splits(self, problem: FitProblem) -> ResampledSplits | ListedSplits:
        """Return the splits of `problem`, which are the same on every call."""
        if isinstance(self.split_source, ResampledSplits):
            return self.split_source
        return ListedSplits(copy.deepcopy(self.split_source), problem)

    def restore_problem(self, arguments: TrainingArguments) -> FitProblem:
        """Return the original `FitProblem`, after checking that `arguments` are consistent."""
        if mismatched_names := self.supplied_names ^ arguments.supplied_names:
            names = " and ".join(sorted(mismatched_names))
            raise ValueError(f"Pass the same {names} as in the call to evaluate.")
        validated, fit_params = arguments.read_data(nan_policy=self.nan_policy)
        if validated.n != self.row_count:
            raise ValueError(f"X has {validated.n} rows, but evaluate had {self.row_count}.")
        return make_problem(self.estimator, validated, fit_params, self.key, **self.problem_options)


def prepare_evaluation(
    estimator: Estimator,
    arguments: TrainingArguments,
    request: Request,
    *,
    cv: Any,
    groups: Data,
    strata: Data,
    nan_policy: str,
    optimism: bool,
) -> tuple[ValidatedData, FitProblem, RefitSpecification]:
    """Validate the data and the split options of `evaluate`, without fitting a model."""
    validated, fit_params = arguments.read_data(nan_policy=nan_policy, groups=groups, strata=strata)
    splits = make_resampled_splits(request, validated, cv)
    if optimism and (splits is None or splits.design.sampler.properties.sampling_fraction != 1):
        raise ValueError(
            "optimism=True requires resamples of the same size as the data, and no cv other than "
            "OutOfBagSplit."
        )
    if splits is None:
        units = Units.from_labels(validated.n, validated.groups)
        key = make_root_key(request.random_state)
    else:
        units, key = splits.design.units, splits.design.key
    problem_options = {
        "groups": encode_sorted_groups(units, validated.groups),
        "max_row_count": 0 if splits is None else compute_max_row_count(splits.design),
        "has_listed_splits": splits is None,
    }
    problem = make_problem(estimator, validated, fit_params, key, **problem_options)
    specification = RefitSpecification(
        estimator=problem.estimator,
        split_source=make_deterministic_splitter(cv, problem) if splits is None else splits,
        row_count=validated.n,
        key=key,
        problem_options=problem_options,
        nan_policy=nan_policy,
        supplied_names=arguments.supplied_names,
    )
    return validated, problem, specification
