"""Validation of `groups` with several columns."""

from collections.abc import Sequence

from fastboot._types import Array, Data
from fastboot.arrays.grouping import factorize_rows
from fastboot.inputs.labels import encode_values


def check_group_columns(groups: Sequence[Data], strata: Sequence[Data] = ()) -> None:
    """Reject multicolumn `groups` unless all columns but the last are constant within `strata`.

    Otherwise rows that share an outer label would be resampled as if they were independent.
    """
    if len(groups) < 2:
        return
    strata_codes = [encode_values(column, "strata").codes for column in strata]
    outer_codes = [encode_values(column, "groups").codes for column in groups[:-1]]
    if _count_combinations(strata_codes + outer_codes) > _count_combinations(strata_codes):
        raise make_ambiguous_groups_error(len(groups))


def make_ambiguous_groups_error(column_count: int) -> ValueError:
    return ValueError(
        f"groups has {column_count} columns, which is ambiguous unless strata holds all but the "
        "last fixed. If they are nested, as cells in animals, pass only the outer column. If they "
        "are crossed, as firms by years, pass scheme=Crossed(first, second) in place of groups. If "
        "each combination is independent of all others, pass one combined label."
    )


def _count_combinations(codes: list[Array]) -> int:
    return len(factorize_rows(codes)[1]) if codes else 1
