"""The steps of `evaluate` after validation: score the splits, and build the `Evaluation`."""

from dataclasses import dataclass, replace

import numpy as np

from fastboot._types import Array
from fastboot.arrays.ragged import Ragged
from fastboot.estimation.pipeline import Report, build_result
from fastboot.estimation.request import Request
from fastboot.execution.scheduler import Scheduler, broadcast_tasks
from fastboot.inputs.options import emit_warning
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.intervals import Intervals
from fastboot.learners.selection import LearnerSelection
from fastboot.model_evaluation.corrections import (
    Corrections,
    compute_point632_scores,
    compute_row_nanmeans,
    subtract_optimism,
)
from fastboot.model_evaluation.cross_validation import FOLD_COUNT, CrossValidationTask
from fastboot.model_evaluation.evaluation import Evaluation
from fastboot.model_evaluation.memorization import compute_squared_errors, is_memorizing
from fastboot.model_evaluation.performance import (
    PERFORMANCE_NOTE,
    estimate_performance,
    find_unsupported_reason,
    is_better_than_interval,
    to_labeled_estimates,
)
from fastboot.model_evaluation.problems import describe_fits
from fastboot.model_evaluation.scoring import ApparentScores, ScoreSet
from fastboot.model_evaluation.specification import RefitSpecification
from fastboot.model_evaluation.split_scoring import ScoreAccumulator, SplitScoringTask
from fastboot.model_evaluation.splits import ListedSplits, ResampledSplits
from fastboot.resampling.resamples import Resamples
from fastboot.results.description import describe_designs, describe_dropped
from fastboot.results.index import DEFAULT_LEVEL_NAMES, ValueIndex


@dataclass(frozen=True)
class SplitResults:
    """The scores of all splits, and of the cross-validation for `Evaluation.performance`."""

    selection: LearnerSelection
    task: SplitScoringTask
    accumulator: ScoreAccumulator
    cv_scores: Array | None
    #: Why `cv_scores` is None, and otherwise empty.
    no_performance_reason: str


def score_splits(
    selection: LearnerSelection,
    score_set: ScoreSet,
    splits: ResampledSplits | ListedSplits,
    request: Request,
    *,
    optimism: bool,
    performance: bool,
) -> SplitResults:
    """Fit and score all `splits` and, with `performance`, the cross-validation folds."""
    learner = selection.learner
    has_predict = hasattr(selection.get_full_fit().model, "predict")
    can_predict = has_predict and learner.problem.target is not None
    task = SplitScoringTask(learner, score_set, splits, optimism, can_predict)
    request.check_count(len(splits), "cv")
    accumulator = ScoreAccumulator(task, selection.log)
    no_performance_reason = find_unsupported_reason(task) if performance else "performance=False"
    if isinstance(splits, ResampledSplits) and not no_performance_reason:
        cv_task = CrossValidationTask(learner, score_set, splits.design)
        cv_scores = _run_with_cross_validation(task, cv_task, accumulator, request.scheduler)
    else:
        batch_config = task.make_batch_config()
        request.scheduler.run_task(task, len(splits), batch_config, accumulator.add_tile)
        cv_scores = None
    return SplitResults(selection, task, accumulator, cv_scores, no_performance_reason)


def _run_with_cross_validation(
    task: SplitScoringTask,
    cv_task: CrossValidationTask,
    accumulator: ScoreAccumulator,
    scheduler: Scheduler,
) -> Array:
    """Run `task` into `accumulator`, and return the mean scores over repetitions of `cv_task`."""
    split_count = len(task.splits)
    repetition_count = 1 if split_count < 100 else 2
    batch_config = task.make_batch_config()
    nanoseconds_per_fit = batch_config.nanoseconds_per_resample
    cv_batch_config = batch_config._replace(
        tile_size=1,
        nanoseconds_per_resample=nanoseconds_per_fit and FOLD_COUNT * nanoseconds_per_fit,
    )
    repetition_scores: list[Array] = []
    # One broadcast sends the data that both tasks share to the workers only once.
    with broadcast_tasks(task, cv_task) as (shared_task, shared_cv_task):
        scheduler.run_task(shared_task, split_count, batch_config, accumulator.add_tile)
        scheduler.run_task(
            shared_cv_task,
            repetition_count,
            cv_batch_config,
            lambda _, scores: repetition_scores.extend(scores),
            "cross-validations",
        )
    return compute_row_nanmeans(np.transpose(repetition_scores))


def build_evaluation(
    results: SplitResults,
    apparent: ApparentScores,
    specification: RefitSpecification,
    request: Request,
    dropped_row_count: int,
) -> Evaluation:
    """Summarize `results` as an `Evaluation`."""
    score_set, splits = results.task.score_set, results.task.splits
    row_count = specification.row_count
    replicates = results.accumulator.scores[0].copy()
    out_of_bag = Distribution.from_replicates(compute_row_nanmeans(replicates), replicates)
    metadata = score_set.build_metadata(apparent)
    level_names = DEFAULT_LEVEL_NAMES._replace(statistic=("metric",))
    index = ValueIndex(tuple(score_set.labels), score_set.is_scalar, levels=level_names)
    corrections = _compute_corrections(results, apparent)

    resamples = performance = None
    sample_description = f"{row_count:,} rows"
    class_notes = score_set.describe_positive_class()
    if isinstance(splits, ResampledSplits):
        resamples = Resamples._from_design(splits.design, splits.resample_ids)
        sample_description = describe_designs([splits.design])
        if results.cv_scores is not None:
            unit_count = splits.design.units.unit_count
            distribution = estimate_performance(results.cv_scores, out_of_bag, metadata, unit_count)
            performance = build_result(
                to_labeled_estimates(index, distribution, metadata, row_count),
                replace(request, warns=False),
                Report(resamples, (PERFORMANCE_NOTE, *class_notes)),
            )
            # This detects a model that memorizes only part of its training rows.
            corrected_scores = corrections.optimism_corrected
            if is_better_than_interval(corrected_scores, distribution, metadata).any():
                corrected_scores[:] = np.nan
    split_note = f"Split {sample_description}.{describe_dropped(dropped_row_count)}"
    return Evaluation._from_fields(
        confidence_level=request.confidence_level,
        alternative=request.alternative,
        resamples=resamples,
        oob_prediction=results.accumulator.compute_oob_predictions(),
        compiled=not results.selection.fallback_reason,
        _index=index,
        _intervals=Intervals.percentiles(out_of_bag),
        _row_counts=np.full(len(metadata), row_count),
        _is_duration=np.zeros(len(metadata), bool),
        _notes=(split_note, *describe_fits(results.selection), *class_notes),
        _performance=performance,
        _no_performance_reason=results.no_performance_reason,
        _loss_mask=np.array([score.is_loss for score in metadata]),
        _optimal_values=np.array(score_set.optimal_values, np.float64),
        _corrections=corrections,
        _specification=specification,
    )


def _compute_corrections(results: SplitResults, apparent: ApparentScores) -> Corrections:
    """Return the `apparent` scores with their corrections, which are NaN where undefined."""
    task, accumulator = results.task, results.accumulator
    point632, point632_plus, optimism_corrected = np.full((3, len(apparent.scores)), np.nan)
    if task.is_ordinary_bootstrap and apparent.predictions is not None:
        for k, metric in task.score_set.metrics.items():
            row_losses = accumulator.compute_row_losses(k)
            point632[k], point632_plus[k] = compute_point632_scores(
                metric,
                apparent.scores[k],
                accumulator.scores[0, k],
                row_losses,
                apparent.predictions,
            )
    if task.optimism and isinstance(task.splits, ResampledSplits):
        scale_factor = 1.0
        if task.learner.problem.inner_split_name:  # Each fit used only the distinct rows.
            scale_factor = task.splits.design.compute_distinct_scale_factor()
        optimism_corrected = subtract_optimism(apparent.scores, accumulator.scores, scale_factor)
        if _detect_memorization(results, apparent):
            optimism_corrected[:] = np.nan
    return Corrections(apparent.scores, point632, point632_plus, optimism_corrected)


def _detect_memorization(results: SplitResults, apparent: ApparentScores) -> bool:
    """Apply `is_memorizing` to the squared errors or, for a model without them, to each score."""
    accumulator, targets = results.accumulator, results.task.squared_error_targets
    if targets is None or not accumulator.squared_errors:
        return any(map(is_memorizing, apparent.scores, *accumulator.scores[:2], strict=True))
    learner = results.selection.learner
    all_rows = np.arange(learner.problem.n)
    with learner.problem.capture_fit_log():
        full_fit = results.selection.get_full_fit()
        response = full_fit.predict(learner.inputs, Ragged.from_arrays([all_rows]))
    error = compute_squared_errors(response, targets, learner.problem.weights, [[all_rows]])
    return is_memorizing(error.item(), *np.hstack(accumulator.squared_errors))


def emit_evaluation_warnings(
    evaluation: Evaluation, results: SplitResults, apparent: ApparentScores
) -> None:
    """Emit the warnings of the fits, and those for undefined corrections and scores."""
    task, log = results.task, results.accumulator.log
    log.emit_warnings()
    is_uncorrected = task.optimism and np.isnan(evaluation.optimism_corrected).all()
    if is_uncorrected and np.isfinite(evaluation.estimate).any():
        emit_warning(
            "optimism_corrected is NaN. Harrell's correction fails for a model that memorizes some "
            "or all of its training rows, as this one does, and would overestimate its "
            "performance. Use Evaluation.performance."
        )
    undefined_counts = evaluation._undefined_counts
    if not undefined_counts.any():
        return
    fit_reason = log.describe_failures(task.learner.problem.labels is not None)
    score_reasons = task.score_set.describe_undefined_scores(apparent, log)
    reasons = []
    for undefined_count, score_reason in zip(undefined_counts, score_reasons, strict=True):
        causes = [fit_reason, score_reason] if undefined_count > log.failure_count else [fit_reason]
        reasons.append("; ".join(filter(None, causes)))
    evaluation._warn_undefined_replicates(reasons)
