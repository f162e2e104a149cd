"""Which methods a design allows, and which one "auto" takes."""

from fastboot.intervals.method import Method
from fastboot.intervals.registry import METHODS
from fastboot.resampling.design import Design
from fastboot.resampling.sampler import SchemeProperties
from fastboot.statistics.evaluator import Family

#: The method that covers best for each family of statistics, in the ordinary bootstrap.
FIRST_CHOICE: dict[Family, str] = {
    "rate": "wilson",
    "moment": "studentized",
    "signed ratio": "fieller",
    "quantile": "order_statistics",
    "weighted quantile": "expanded_percentile",
    "robust": "bca",
    "correlation": "expanded_percentile",
    "coefficient": "expanded_basic",
    "model": "expanded_percentile",
    "other": "expanded_bca",
}
#: What takes a method's place where the design or the replicates rule it out.
FALLBACK = {
    "studentized": "student",
    "student": "expanded_bca",
    "pooled_t": "welch",
    "pooled_fieller": "fieller",
    "bca": "expanded_bca",
    "expanded_bca": "expanded_percentile",
    "expanded_basic": "expanded_percentile",
    "order_statistics": "expanded_percentile",
}
#: Where this many units share a variance evenly, BCa covers as the studentized interval does, and
#: costs less.
STUDENTIZED_UP_TO = 700


def check_method(name: str, theory: SchemeProperties) -> None:
    """Refuse a method that is not valid for a design."""
    if theory.unsupported_reason:
        raise ValueError(
            f"There is no confidence interval for this scheme: {theory.unsupported_reason}"
        )
    if name == "wild_t" and not theory.is_wild:
        raise ValueError("method='wild_t' is supported only by regress with scheme=Wild().")
    if name != "auto" and not METHODS[name].allows(theory):
        raise ValueError(
            f"method={name!r} requires a scheme that makes n independent draws from n units. With "
            "this scheme, use method='auto', 'percentile', 'basic' or 'normal'."
        )


def plan(name: str, family: Family, design: Design) -> Method:
    """Return the method to prepare for, before any replicate is known."""
    if name == "auto":
        name = FIRST_CHOICE[family]
        while not _fits_design(name, design):
            name = FALLBACK.get(name, "expanded_percentile")
    elif METHODS[name].needs == "rates" and family != "rate":
        raise ValueError(f"method={name!r} supports only proportions. Use method='auto'.")
    return METHODS[name]


def _fits_design(name: str, design: Design) -> bool:
    if name in ("order_statistics", "bca"):
        return design.properties.is_ordinary and design.is_exchangeable
    return METHODS[name].allows(design.properties)
