"""The interval methods by name."""

from fastboot.intervals.bca import BCa
from fastboot.intervals.inversion import WildT
from fastboot.intervals.method import Method
from fastboot.intervals.order_statistics import OrderStatistics
from fastboot.intervals.pooled import PooledT
from fastboot.intervals.score import CombinedWilson, Tango, Wilson
from fastboot.intervals.simple import (
    Basic,
    BiasAware,
    ExpandedBasic,
    ExpandedPercentile,
    Normal,
    Percentile,
)
from fastboot.intervals.stabilized import Stabilized
from fastboot.intervals.student import Student
from fastboot.intervals.studentized import Studentized

METHODS: dict[str, Method] = {
    method.name: method
    for method in [
        Percentile("percentile"),
        Basic("basic"),
        Normal("normal"),
        ExpandedPercentile("expanded_percentile"),
        ExpandedBasic("expanded_basic"),
        BiasAware("bias_aware"),
        BCa("bca"),
        BCa("expanded_bca", expanded=True),
        Studentized("studentized"),
        Student("student"),
        Stabilized("stabilized_t"),
        Student("welch"),
        Student("fieller"),
        PooledT("pooled_t"),
        PooledT("pooled_fieller"),
        OrderStatistics("order_statistics"),
        Wilson("wilson"),
        Wilson("effective_wilson"),
        CombinedWilson("combined_wilson"),
        Tango("tango"),
        WildT("wild_t"),
    ]
}
