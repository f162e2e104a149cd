"""`Call`: the description of one call of a public function and of its data."""

from dataclasses import dataclass, fields

MODEL_FUNCTIONS = ("regress", "evaluate", "bootstrap_model")
METRIC_FUNCTIONS = ("score_predictions", "compare_predictions", "curve")
BIVARIATE_STATISTICS = ("ratio", "pearson", "spearman", "callable_cross_product")
CURVE_GRID = (0.13, 0.37, 0.71)


@dataclass(frozen=True, repr=False)
class Call:
    """Every field is a literal, so the repr of a failing call can be pasted into a test.

    `strategies.py` lists the values of each field. The defaults give the simplest call.
    """

    function: str = "bootstrap"
    #: The names of the statistics, metrics or curve, as `reference.py` lists them.
    statistics: tuple[str, ...] = ("mean",)
    #: The columns of data or, for metrics, the models' columns of predictions.
    columns: tuple[str, ...] = ("x",)
    #: The formula, or the name of the estimator.
    model: str | None = None

    # The data, which `tables.py` generates.
    seed: int = 0
    row_count: int = 30
    distribution: str = "normal"
    #: The type of y_true: "continuous", "binary" or "multiclass".
    target: str = "continuous"
    missing: str | None = None
    weights: str | None = None
    frequencies: str | None = None
    value_scale: float = 1.0
    weight_scale: float = 1.0
    container: str = "numpy"

    # The design.
    scheme: str | None = None
    groups: str | None = None
    strata: str | None = None
    segments: str | None = None

    # The comparison. If `arm_count` is 0, a comparison is between `columns`.
    arm_count: int = 0
    contrast: str = "default_baseline"
    effect: str = "difference"

    # The interval and the execution.
    method: str = "auto"
    alternative: str = "two-sided"
    confidence_level: float = 0.95
    n_resamples: int = 40
    backend: str = "default"

    @property
    def is_comparison(self):
        return self.function.startswith("compare")

    @property
    def is_bivariate(self):
        return self.statistics[0] in BIVARIATE_STATISTICS

    @property
    def is_lazy(self):
        return self.container.startswith("lazy")

    @property
    def compared_labels(self):
        """The arms or columns that a comparison contrasts, in order."""
        return ("a", "b", "c")[: self.arm_count] or self.columns

    def __repr__(self):
        arguments = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in fields(self)
            if getattr(self, field.name) != field.default
        ]
        return f"Call({', '.join(arguments)})"

    def _repr_pretty_(self, printer, cycle):
        """Make Hypothesis report the same repr."""
        printer.text(repr(self))
