"""`regress`: intervals and p-values for the coefficients of least squares."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fastboot._docs import insert_shared_docs
from fastboot._types import Alternative, Auto, Frame, Labels, MethodName, NanPolicy, Seed
from fastboot.estimation.binding import check_design
from fastboot.estimation.labeled_estimates import LabeledEstimates
from fastboot.estimation.pipeline import Report, build_result, infer_sample
from fastboot.estimation.request import DEFAULT_STATISTIC_RESAMPLES, Request
from fastboot.estimation.sample import Sample
from fastboot.execution.blas import limit_blas_threads
from fastboot.execution.scheduler import Scheduler
from fastboot.inputs.options import check_choice
from fastboot.inputs.rows import ValidatedData
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.method import Estimation
from fastboot.intervals.registry import METHODS
from fastboot.regression.fit import LeastSquaresFit, fit_least_squares
from fastboot.regression.formula import ModelMatrices, read_formula
from fastboot.regression.pairs import build_coefficient_evaluator
from fastboot.regression.wild import compute_wild_pivots
from fastboot.resampling.design import Design
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.sampler import Scheme, SchemeProperties
from fastboot.resampling.schemes.wild import MultiplierSampler, Wild, WildDesign
from fastboot.results.description import describe_designs, describe_dropped
from fastboot.results.index import DEFAULT_LEVEL_NAMES, ValueIndex, ValueLabel
from fastboot.results.result import Result
from fastboot.statistics.evaluator import ValueMetadata
from fastboot.statistics.evaluator_set import EvaluatorSet


@insert_shared_docs
def regress(
    formula: str,
    data: Frame,
    *,
    n_resamples: int = DEFAULT_STATISTIC_RESAMPLES,
    scheme: Scheme | None = None,
    groups: Labels | None = None,
    strata: Labels | None = None,
    resamples: Resamples | None = None,
    confidence_level: float = 0.95,
    method: MethodName = "auto",
    alternative: Alternative = "two-sided",
    nan_policy: NanPolicy = "raise",
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Auto = "auto",
) -> Result:
    """Fit least squares, with intervals and p-values robust to clusters and heteroskedasticity.

    Parameters
    ----------
    formula : str
        In formulaic's language, such as "np.log(wage) ~ law + C(sector)". Columns after a bar, as
        in "wage ~ law | state + year", are fixed effects, which are absorbed and not reported.
        The inference is that of the same model with `C(state) + C(year)`.
    data : data frame
        The table. `groups`, `strata` and `sample_weight` may name its columns.
    n_resamples : int, default 9999
        The number of resamples.
    scheme : Scheme, optional
        The default is `Wild()` or, with `strata`, `Multinomial()`. All but `Wild` resample rows.
    groups : array-like, optional
        The cluster of each row.
    strata : array-like, optional
        A label for each row. Each stratum keeps its size.
    {resamples}
    confidence_level : float, default 0.95
        The interval's level, between 0 and 1.
    method : str, default "auto"
        The wild bootstrap has only "wild_t". Other schemes take methods as `bootstrap_model` does.
    {alternative}
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a missing value in a column that is used is an error, or drops its row.
    sample_weight : array-like of shape (n,), optional
        The weights of weighted least squares.
    {random_state}
    {execution}

    Returns
    -------
    Result
        Each term's coefficient, with its interval and the p-value for zero.

    See Also
    --------
    bootstrap_model : The coefficients of any scikit-learn estimator.

    Notes
    -----
    The default is the wild cluster bootstrap-t with the null imposed, in the variant WCR-S. The
    interval contains the values that its symmetric test does not reject. A term that is identified
    by one cluster, such as a single treated cluster, has an unbounded interval and no p-value.

    References
    ----------
    MacKinnon, Nielsen and Webb (2023), "Fast and reliable jackknife and bootstrap methods for
    cluster-robust inference".

    Roodman, MacKinnon, Nielsen and Webb (2019), "Fast and wild".

    Examples
    --------
    >>> import pandas as pd, fastboot as fb
    >>> table = pd.DataFrame({"x": range(20), "y": [2 * x + x % 3 for x in range(20)]})
    >>> slope = fb.regress("y ~ x", table, random_state=0)["x"]
    >>> slope.low < 2 < slope.high, slope.p_value < 0.01
    (True, True)
    """
    if scheme is None and resamples is None and strata is None:
        scheme = Wild()
    request = Request(
        n_resamples, scheme, resamples, random_state,
        confidence_level, method, alternative, Scheduler(n_jobs, progress),
    )  # fmt: skip
    row_options = {"groups": groups, "strata": strata, "sample_weight": sample_weight}
    matrices = read_formula(formula, data, nan_policy, **row_options)
    # The matrices are small or have few columns, so BLAS threads would mostly synchronize.
    with limit_blas_threads():
        fit = fit_least_squares(matrices)
        design = _make_design(fit, matrices.rows, request)
        if isinstance(design.sampler, MultiplierSampler):
            return _infer_by_wild_bootstrap(fit, matrices, design, request)
        return _infer_by_pairs_bootstrap(fit, matrices, design, request)


def _make_design(fit: LeastSquaresFit, rows: ValidatedData, request: Request) -> Design:
    # An automatic block length is estimated from the series of each row's influence on the
    # coefficients, since blocks must preserve the autocorrelation of that series.
    influence = []
    if getattr(request.scheme, "length", None) == "auto":
        influence = [fit.basis @ fit.basis_to_terms.T * fit.residuals[:, None]]
    return request.make_design(rows._replace(data=influence))


def _infer_by_pairs_bootstrap(
    fit: LeastSquaresFit, matrices: ModelMatrices, design: Design, request: Request
) -> Result:
    """Refit on each resample of `design`, and compute intervals as for any smooth statistic."""
    check_design(design, request.method)
    if not request.is_automatic and METHODS[request.method].needs == "errors":
        raise ValueError(
            f"regress does not support method={request.method!r} with a scheme that resamples "
            "rows. Use method='auto' or 'bca', or omit scheme for the wild bootstrap-t."
        )
    index = _make_term_index(matrices)
    layout = design.make_layout()
    evaluator = build_coefficient_evaluator(fit, layout)
    evaluators = EvaluatorSet([evaluator], layout, {})
    value_order = np.arange(len(index))
    sample = Sample(
        evaluators,
        index,
        evaluator.metadata,
        value_order,
        design,
        design,
        layout,
        design.properties,
    )
    return infer_sample(
        sample,
        request,
        notes=_describe_fixed_effects(matrices),
        n_dropped=matrices.rows.n_dropped,
        _null=np.zeros(len(index)),
    )


def _infer_by_wild_bootstrap(
    fit: LeastSquaresFit, matrices: ModelMatrices, multiplier_design: Design, request: Request
) -> Result:
    """Compute intervals and p-values by inverting the wild cluster bootstrap-t test."""
    check_choice(request.method, "method", ["auto", "wild_t"])
    design = WildDesign(multiplier_design, request.resample_ids)
    check_design(design, "auto")
    index = _make_term_index(matrices)
    term_count = len(index)
    replicates, standard_errors, pivots = compute_wild_pivots(fit, design, request.scheduler)
    estimation = Estimation(
        Distribution.from_replicates(fit.coefficients, replicates),
        [METHODS["wild_t"]] * term_count,
        np.full(term_count, "coefficient"),
        SchemeProperties(is_wild=True),
        lambda *indices: (),
        pivots=[standard_errors, pivots],
    )
    estimates = LabeledEstimates(
        index, estimation, [ValueMetadata()] * term_count, np.full(term_count, design.n)
    )
    notes = (
        design.describe_draws(),
        f"Reweighted {describe_designs([design])}.{describe_dropped(matrices.rows.n_dropped)}",
        *_describe_fixed_effects(matrices),
    )
    report = Report(Resamples._from_design(design, design.resample_ids), notes)
    result: Result = build_result(
        estimates, replace(request, method="wild_t"), report, _null=np.zeros(term_count)
    )
    return result


def _make_term_index(matrices: ModelMatrices) -> ValueIndex:
    labels = tuple(ValueLabel(point=(name,)) for name in matrices.term_names)
    level_names = DEFAULT_LEVEL_NAMES._replace(point=("term",))
    return ValueIndex(labels, levels=level_names, single_name="coefficient")


def _describe_fixed_effects(matrices: ModelMatrices) -> list[str]:
    """Return the note that names the absorbed factors, or an empty list if there are none."""
    names = ", ".join(matrices.absorbed_codes)
    return [f"Absorbed fixed effects: {names}."] if matrices.absorbed_codes else []
