"""Conversion of durations, which are computed in seconds, to timedelta64 and to text."""

import math

import numpy as np

from fastboot._types import Array

_SECONDS_PER_UNIT = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9))


def to_timedelta(seconds: Array) -> Array:
    """Convert to the finest resolution that does not overflow. A non-finite value becomes NaT."""
    is_finite = np.isfinite(seconds)
    max_seconds = np.abs(seconds).max(where=is_finite, initial=0.0)
    # An int64 holds about 9.2e18 ticks.
    if max_seconds < 9e9:
        unit, ticks_per_second = "ns", 1e9
    elif max_seconds < 9e12:
        unit, ticks_per_second = "us", 1e6
    else:
        unit, ticks_per_second = "s", 1.0
    ticks = np.where(is_finite, np.rint(seconds * ticks_per_second), np.nan)
    return ticks.astype(f"timedelta64[{unit}]")


def format_duration(seconds: float, digits: int) -> str:
    """Format `seconds` to `digits` significant digits, as in "12.5 ms" or "2 d 3:04:05"."""
    if not math.isfinite(seconds):
        return str(seconds)
    sign = "-" if seconds < 0 else ""
    magnitude = abs(seconds)
    if magnitude < 60:
        smaller_units = (pair for pair in _SECONDS_PER_UNIT if magnitude >= pair[1])
        unit, seconds_per_unit = next(smaller_units, _SECONDS_PER_UNIT[0])
        return f"{sign}{magnitude / seconds_per_unit:.{digits}g} {unit}"
    decimals = max(0, digits - 1 - int(math.log10(magnitude)))
    minutes, remainder = divmod(round(magnitude, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    days, hours = divmod(hours, 24)
    field_width = 2 + decimals + bool(decimals)
    time_text = f"{hours}:{minutes:02}:{remainder:0{field_width}.{decimals}f}"
    return f"{sign}{days} d {time_text}" if days else sign + time_text
