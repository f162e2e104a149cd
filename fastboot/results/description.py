"""Descriptions of the resampling design and the dropped rows, for the footer of a result."""

from collections.abc import Sequence

from fastboot.resampling.design import Design
from fastboot.resampling.units import BucketUnits


def describe_designs(
    designs: Sequence[Design], row_count: int = 0, by_segment: bool = False
) -> str:
    """Describe the resampled units, such as "200 groups (1,000 rows) in 4 strata".

    `row_count` overrides the row count of the design, which is too low if rows have frequencies.
    `by_segment` is whether `designs` belong to segments, as opposed to arms.
    """
    if len(designs) == 2 and not by_segment and row_count in (0, designs[0].n + designs[1].n):
        return " and ".join(describe_designs([design]) for design in designs)
    first_design = designs[0]
    unit_count = sum(int(design.stratum_sizes.sum()) for design in designs)
    text = f"{unit_count:,} rows"
    if first_design.units.group_offsets is not None:
        unit_name = "random buckets" if isinstance(first_design.units, BucketUnits) else "groups"
        text = f"{unit_count:,} {unit_name} ({row_count or first_design.n:,} rows)"
    if any(design.units.is_stratified for design in designs):
        text += f" in {sum(len(design.stratum_sizes) for design in designs):,} strata"
    if first_design.properties.block_length > 1:
        text += f" in blocks of {first_design.properties.block_length:.3g}"
    if first_design.properties.independent_unit_count is not None:
        text += " by the levels of two crossed factors"
    if len(designs) > 1:
        text += f", each {'segment' if by_segment else 'arm'} by itself"
    return text


def describe_dropped(dropped_count: int) -> str:
    """Return a sentence about the dropped rows, with a leading space, or "" if there are none."""
    if dropped_count == 1:
        return " 1 row with missing values was dropped."
    return f" {dropped_count:,} rows with missing values were dropped." if dropped_count else ""
