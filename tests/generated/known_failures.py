"""The calls whose intervals are known to break an invariance. Their replicates are still checked.

Each predicate has a strict expected failure in `test_known_failures.py`. Delete both together.
"""

from .reference_statistics import BINARY_METRICS

_RATE_METRICS = {"accuracy", "f1_macro", "recall_weighted", *BINARY_METRICS}


def is_paired_rate_difference(call):
    """Tell whether "auto" chooses between Tango's interval and a percentile interval."""
    is_rate = bool(_RATE_METRICS.intersection(call.statistics)) or (
        call.distribution == "binary" and "mean" in call.statistics
    )
    is_paired = not call.arm_count or call.groups == "crossed" or call.strata or call.scheme
    return call.is_comparison and is_rate and bool(is_paired) and call.effect == "difference"


def depends_on_weight_unit(call):
    """That choice compares a weighted number of disagreements with a constant."""
    return is_paired_rate_difference(call) and call.method == "auto"


def depends_on_layout(call):
    """The method for rates and trimmed means depends on whether a subject is a row or a group."""
    is_rate = is_paired_rate_difference(call) and call.method in ("auto", "wilson")
    return is_rate or "trimmed_mean" in call.statistics
