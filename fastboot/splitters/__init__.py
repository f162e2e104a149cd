"""Cross-validation splitters and index iterators."""

from fastboot.splitters.iterators import (
    Bootstrap,
    BootstrapSplit,
    WeightLimitedBootstrap,
    WeightLimitedBootstrapSplit,
)
from fastboot.splitters.out_of_bag import OutOfBagSplit

__all__ = [
    "Bootstrap",
    "BootstrapSplit",
    "OutOfBagSplit",
    "WeightLimitedBootstrap",
    "WeightLimitedBootstrapSplit",
]
