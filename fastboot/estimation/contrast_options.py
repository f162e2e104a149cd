"""Which things are set against which."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastboot._types import Name
from fastboot.execution.memory import get_memory_limit
from fastboot.inputs.options import check_choice
from fastboot.intervals.comparison import EFFECTS, Effect
from fastboot.intervals.gathering import BYTES_PER_REPLICATE

#: A lower bound on the Python objects of one comparison, which dominate with few resamples.
_BYTES_PER_COMPARISON = 1024


class Contrasts(NamedTuple):
    effect: Effect
    #: Each baseline, with the thing that is set against it.
    pairs: list[tuple[Name, Name]]
    #: Whether those are all the pairs that there are.
    all_pairs: bool = False
    #: Whether the things are columns or models on the same rows, and not arms.
    same_rows: bool = False
    #: Whether a label says which thing it is for. With just a control and a treatment it does not.
    is_labelled: bool = True

    @classmethod
    def from_options(
        cls,
        things: Sequence[Name],
        kind: str,
        effect: str,
        baseline: Any,
        pairs: bool,
        n_resamples: int = 1,
    ) -> Contrasts:
        """Read the user's options. `kind` is what errors and notes call the things."""
        check_choice(effect, "effect", EFFECTS)
        if len(things) < 2:
            raise ValueError(f"A comparison requires at least two {kind}s; got {list(things)}.")
        if check_choice(pairs, "pairs", [True, False]) and baseline is not None:
            raise ValueError(
                "pairs=True compares all pairs, so it takes no baseline; got "
                f"baseline={baseline!r}."
            )
        if baseline is not None and baseline not in things:
            raise ValueError(f"baseline={baseline!r} is not among the {kind}s {list(things)}.")
        count = len(things)
        subject = f"{'pairs=True on' if pairs else 'Comparing'} {count:,} {kind}s"
        _check_comparison_count(math.comb(count, 2) if pairs else count - 1, n_resamples, subject)
        first = things[0 if baseline is None else things.index(baseline)]
        chosen = (
            itertools.combinations(things, 2)
            if pairs
            else ((first, t) for t in things if t != first)
        )
        return cls(EFFECTS[effect], list(chosen), bool(pairs), kind != "arm")

    @property
    def is_standardized(self) -> bool:
        return self.effect is EFFECTS["standardized"]

    def get_arm_indices(self, things: Sequence[Name]) -> list[tuple[int, int]]:
        indices = {thing: index for index, thing in enumerate(things)}
        return [(indices[first], indices[second]) for first, second in self.pairs]

    def check_memory(self, values_per_pair: int, n_resamples: int) -> None:
        """Raise if the comparisons of all the segments and statistics cannot fit in memory."""
        subject = f"Comparing {len(self.pairs):,} pairs on {values_per_pair:,} values each"
        _check_comparison_count(len(self.pairs) * values_per_pair, n_resamples, subject)

    def thing(self, first: Name, second: Name) -> tuple[Name, ...]:
        """Return the label of one comparison."""
        if not self.is_labelled:
            return ()
        return (f"{second} {self.effect.operator} {first}",) if self.all_pairs else (second,)

    def describe(self) -> str:
        names = "the first in its label", "the second"
        if not self.all_pairs:
            names = "the row's value", f"the baseline {self.pairs[0][0]!r}"
        if not self.is_labelled:
            names = "treatment", "control"
        return f"Each effect is {self.effect.sentence.format(*names)}."


def _check_comparison_count(count: int, n_resamples: int, subject: str) -> None:
    size = count * (_BYTES_PER_COMPARISON + BYTES_PER_REPLICATE * n_resamples)
    if size > get_memory_limit():
        raise MemoryError(
            f"{subject} gives {count:,} comparisons, which need at least {size / 2**30:,.1f} GiB; "
            f"the memory limit is {get_memory_limit() / 2**30:,.1f} GiB. Pass baseline instead of "
            "pairs=True, lower n_resamples, or split the comparison into several calls. Pass a "
            "subject identifier as groups, not as between."
        )
