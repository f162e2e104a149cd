"""Comparisons: from what is known of controls and of treatments to what is known of their effects.

The two sides are values of one sample, and so paired, or else values of two independent samples.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.intervals.distribution import Distribution, take_values
from fastboot.intervals.jackknife import Jackknife
from fastboot.intervals.method import Estimation, Method, Rates, StandardErrors
from fastboot.intervals.pooled import TwoSamples
from fastboot.intervals.reference_distributions import small_sample_factor
from fastboot.intervals.registry import METHODS
from fastboot.intervals.score import wilson_bound


class Effect(NamedTuple):
    """How a treatment's value is set against a control's."""

    of: Callable[[Any, Any], Any]
    #: Its derivatives by the control and by the treatment.
    gradient: Callable[[Any, Any], tuple[Any, Any]]
    #: Its value where the two are equal.
    null: float
    divides: bool
    #: How a sentence says it of a treatment and a baseline, and how an axis says it of a statistic.
    sentence: str
    axis: str
    #: What stands between the two names in the label of a pair.
    operator: str = "-"


def _difference(control: Any, treatment: Any) -> Any:
    change = treatment - control  # What differs only by rounding is a tie.
    return np.where(abs(change) < 2e-15 * abs(control), 0.0, change)


def _ratio(control: Any, treatment: Any) -> Any:
    return 1 + _difference(control, treatment) / np.where(control == 0, np.nan, control)


def _relative(control: Any, treatment: Any) -> Any:
    """Return the change as a share of the control's size, so that a rise is positive."""
    return _difference(control, treatment) / np.where(control == 0, np.nan, abs(control))


def _differentiate_difference(control: Any, treatment: Any) -> tuple[Any, Any]:
    return -1.0, 1.0


def _differentiate_ratio(control: Any, treatment: Any) -> tuple[Any, Any]:
    return -treatment / control / control, 1 / control


def _differentiate_relative(control: Any, treatment: Any) -> tuple[Any, Any]:
    return -treatment / control / abs(control), 1 / abs(control)


# A Comparison holds its effect and can be pickled, so these are not lambdas.
EFFECTS = {
    "difference": Effect(
        _difference, _differentiate_difference, 0.0, False, "{} minus {}", "difference in "
    ),
    "ratio": Effect(_ratio, _differentiate_ratio, 1.0, True, "{} divided by {}", "ratio of ", "/"),
    "relative": Effect(
        _relative,
        _differentiate_relative,
        0.0,
        True,
        "{} minus {}, divided by the absolute value of the latter",
        "relative change in ",
    ),
}
EFFECTS["standardized"] = EFFECTS["difference"]._replace(
    sentence="{} minus {}, in pooled standard deviations (Hedges' g)", axis="Hedges' g for "
)


class Side(NamedTuple):
    """The controls or the treatments: one value of a sample for each comparison."""

    estimation: Estimation
    places: Array


@dataclass
class Effects:
    """The effects of some treatments, each against its own control."""

    control: Side
    treatment: Side
    effect: Effect
    #: The seed of any simulation.
    key: int
    paired: bool

    def __post_init__(self) -> None:
        self.sides = self.control, self.treatment
        self.arms = [side.estimation.distribution.take(side.places) for side in self.sides]

    def distribution(self) -> Distribution:
        control, treatment = self.arms
        replicates = self.effect.of(control.replicates, treatment.replicates)
        rescaled = replicates
        if any(arm.rescaled is not arm.replicates for arm in self.arms):
            rescaled = self.effect.of(control.rescaled, treatment.rescaled)
        if self.paired:
            inflation = np.maximum(control.inflation, treatment.inflation)
            freedom = np.minimum(control.degrees_of_freedom, treatment.degrees_of_freedom)
        else:
            inflation, freedom = self._welch()
        plain = Distribution.from_replicates(
            self.effect.of(control.estimates, treatment.estimates), replicates
        )
        known = {
            "inflation": inflation,
            "degrees_of_freedom": freedom,
            "sample_range": self._span(),
        }
        known["max_confidence_level"] = np.minimum(
            treatment.max_confidence_level, control.max_confidence_level[:, ::-1]
        )
        return replace(plain, rescaled=rescaled, n_jobs=control.n_jobs, **known)

    def _span(self) -> Array:
        control, treatment = self.arms
        if not self.effect.divides:
            return treatment.bounds - control.bounds[:, ::-1]
        positive = (control.sample_range[:, 0] >= 0) & (treatment.sample_range[:, 0] >= 0)
        return np.where(positive[:, None], [self.effect.null - 1, np.inf], [-np.inf, np.inf])

    def _welch(self) -> tuple[Array, Array]:
        """Weigh each sample by its share of the variance (Welch 1947; Satterthwaite 1946)."""
        slopes = self.effect.gradient(*(arm.estimates for arm in self.arms))
        errors = np.abs([slopes[k] * self.arms[k].standard_error for k in range(2)])
        variances = np.where(errors.max(axis=0) > 0, (errors / errors.max(axis=0)) ** 2, 1.0)
        inflated = variances * [arm.inflation for arm in self.arms]
        uncertainty = inflated**2 / [arm.degrees_of_freedom for arm in self.arms]
        total = inflated.sum(axis=0)
        return total / variances.sum(axis=0), total**2 / uncertainty.sum(axis=0)

    def methods(self, difference: Distribution, automatic: bool) -> list[Method]:
        planned = ([side.estimation.methods[k] for k in side.places] for side in self.sides)
        families = (side.estimation.families[side.places] for side in self.sides)
        methods = []
        for k, (control, treatment, *kinds) in enumerate(zip(*planned, *families, strict=True)):
            agree = control is treatment or (self.paired and kinds[0] == kinds[1])
            name = treatment.name if agree else "expanded_percentile"
            if "too small" in kinds:
                name = "percentile"
            elif set(kinds) == {"rate"} and (automatic or control.needs == "rates"):
                name = self._method_for_rates(k, difference.standard_error[k], automatic)
            elif automatic and not self.paired and set(kinds) <= {"moment", "signed ratio", "rate"}:
                name = "pooled_fieller" if self.effect.divides else "pooled_t"
            elif automatic and name in ("order_statistics", "fieller"):
                name = "expanded_percentile"
            methods.append(METHODS[name])
        return methods

    def _method_for_rates(self, k: int, error: float, automatic: bool) -> str:
        rates: Any = self.control.estimation.rates
        place = self.control.places[k]
        if not self.paired:
            return "combined_wilson"
        if rates.ranks[place] or self.effect.divides:
            if not automatic:
                raise ValueError(
                    "Score intervals do not support paired ranking metrics or ratios of paired "
                    "proportions. Use method='auto'."
                )
            return "expanded_percentile"
        # Tango's interval allows for disagreements that are too rare to be seen. Once groups show a
        # dozen or so, their own spread says more.
        is_seen = error * rates.denominator[place] >= 3.5
        return (
            "expanded_percentile" if automatic and is_seen and not rates.exchangeable else "tango"
        )

    def samples(self) -> TwoSamples | None:
        if self.paired:
            return None
        slopes = self.effect.gradient(*(arm.estimates for arm in self.arms))
        return TwoSamples(
            [side.estimation for side in self.sides],
            [side.places for side in self.sides],
            np.array([slope + np.zeros(len(self.control.places)) for slope in slopes]),
            self.effect.divides,
            self.key,
        )

    def errors(self) -> StandardErrors | None:
        """Combine the errors by the delta method. A paired treatment's are the effect's already."""
        sides = []
        for estimation, places in self.sides:
            if estimation.errors is None:
                return None
            sides.append(StandardErrors(*(take_values(a, places) for a in estimation.errors)))
        if self.paired:
            return sides[1]

        def combine(values: list[Array], errors: list[Array]) -> Array:
            slopes = self.effect.gradient(*values)
            return np.hypot(slopes[0] * errors[0], slopes[1] * errors[1])

        return StandardErrors(
            combine([arm.estimates for arm in self.arms], [side.of_estimates for side in sides]),
            combine([arm.replicates for arm in self.arms], [side.of_replicates for side in sides]),
        )

    def rates(self, difference: Distribution) -> Rates | None:
        control, treatment = (side.estimation.rates for side in self.sides)
        if control is None or treatment is None:
            return None
        trials = np.array(
            [control.trials[self.control.places], treatment.trials[self.treatment.places]]
        )
        ranks, denominator = (
            control.ranks[self.control.places],
            control.denominator[self.control.places],
        )
        if self.paired:
            fewer, discordant = _discordance(difference, trials.min(axis=0), control.exchangeable)
            return Rates(fewer, ranks, control.exchangeable, denominator, discordant)

        def simulate(places: Array) -> Array:
            count = difference.replicates.shape[1]
            scores = np.random.default_rng(self.key).standard_normal((2, count))
            rates = (
                wilson_bound(arm.estimates[places, None], size[places, None], score)
                for arm, size, score in zip(self.arms, trials, scores, strict=True)
            )
            return self.effect.of(*rates)

        return Rates(trials.T, ranks, control.exchangeable, denominator, simulate=simulate)

    def jackknives(self, places: Array) -> Iterator[Jackknife]:
        sources = [side.places[places] for side in self.sides]
        if self.paired:
            for jackknife in self.control.estimation.jackknives(*sources):
                yield jackknife._replace(values=(self.effect.of(*jackknife.values),))
            return
        for k, side in enumerate(self.sides):  # Each sample loses a unit while the other is whole.
            for jackknife in side.estimation.jackknives(sources[k]):
                both = [arm.estimates[places][jackknife.rows, None] for arm in self.arms]
                both[k] = jackknife.values[0]
                yield jackknife._replace(values=(self.effect.of(*both),))

    def estimation(self, automatic: bool) -> Estimation:
        """Return what the resampling shows about the effects."""
        distribution, (control, treatment) = self.distribution(), self.sides
        methods = self.methods(distribution, automatic)
        families = control.estimation.families[control.places].astype(object)
        families[treatment.estimation.families[treatment.places] == "too small"] = "too small"
        return Estimation(
            distribution,
            methods,
            families,
            control.estimation.properties,
            self.jackknives,
            self.errors() if any(method.needs == "errors" for method in methods) else None,
            self.rates(distribution)
            if any(method.needs == "rates" for method in methods)
            else None,
            samples=self.samples(),
        )


def _discordance(
    difference: Distribution, trials: Array, exchangeable: bool
) -> tuple[Array, Array]:
    """Return the trials behind paired rates, and the share of them on which the two differ.

    Such a trial adds 1 or -1, so the variance says how common they are.
    """
    variance, gap = difference.standard_error**2, np.abs(difference.estimates)
    if not exchangeable:
        variance = (
            variance * difference.inflation * small_sample_factor(difference.degrees_of_freedom)
        )
    discordant = trials * variance + gap**2
    # Where that is above 1, only fewer trials can vary so much.
    trials = np.where(discordant > 1, np.maximum(1 - gap**2, 1e-9) / variance, trials)
    return trials, np.minimum(np.fmax(gap, discordant), 1.0)
