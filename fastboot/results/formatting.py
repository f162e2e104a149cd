"""Formatting of a result's table as plain text and as HTML."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

from fastboot._types import Array
from fastboot.results.durations import format_duration

_MAX_PRINTED_ROWS = 60
_INTERVAL_COLUMNS = ("estimate", "low", "high")
#: The columns that have the same unit of measurement as the statistic.
COLUMNS_WITH_UNITS = (*_INTERVAL_COLUMNS, "standard_error")
_COUNT_COLUMNS = ("n", "baseline_n")


def format_cells(
    names: Sequence[str], columns: Mapping[str, Array], is_duration: Array
) -> list[list[str]]:
    """Return the header row and one row of text per name, truncated to `_MAX_PRINTED_ROWS`."""
    rows = [["", *columns]]
    for k, name in enumerate(names[:_MAX_PRINTED_ROWS]):
        digits = _choose_digits(*(columns[heading][k] for heading in _INTERVAL_COLUMNS))
        cells = (
            _format_cell(heading, column[k], digits, is_duration[k])
            for heading, column in columns.items()
        )
        rows.append([name, *cells])
    if len(names) > _MAX_PRINTED_ROWS:
        rows.append([f"... {len(names) - _MAX_PRINTED_ROWS} more", *[""] * len(columns)])
    return rows


def render_text(rows: list[list[str]], footer: Sequence[str]) -> str:
    """Return `rows` as aligned columns, followed by the lines of `footer`."""
    name_width, *cell_widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    padded_rows = (
        [name.ljust(name_width), *map(str.rjust, cells, cell_widths, strict=True)]
        for name, *cells in rows
    )
    return "\n".join([*("  ".join(row).rstrip() for row in padded_rows), *footer])


def render_html(rows: list[list[str]], footer: Sequence[str]) -> str:
    """Return `rows` as an HTML table, followed by one paragraph per line of `footer`."""
    header, *body = rows
    html_rows = [_wrap_in_tags("th", header)]
    html_rows += [_wrap_in_tags("th", row[:1]) + _wrap_in_tags("td", row[1:]) for row in body]
    table = "<table>" + "".join(f"<tr>{row}</tr>" for row in html_rows) + "</table>"
    # The CSS classes stop MathJax from parsing a name with dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{_wrap_in_tags("p", footer)}</div>'


def _wrap_in_tags(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)


def _choose_digits(estimate: float, low: float, high: float) -> int:
    """Return enough significant digits to distinguish `low` from `high`, between 4 and 16."""
    interval_width = float(high) - float(low)
    has_width = math.isfinite(interval_width) and interval_width > 0
    if not (has_width and math.isfinite(estimate) and estimate):
        return 4
    return min(max(4, 2 + math.ceil(math.log10(abs(estimate) / interval_width))), 16)


def _format_cell(heading: str, value: Any, interval_digits: int, is_duration: bool) -> str:
    if not isinstance(value, float):
        return f"{value:,}" if heading in _COUNT_COLUMNS else str(value)
    if math.isnan(value) and heading.startswith("point632"):
        return ""
    value += 0.0  # Converts -0.0, which a lasso coefficient can be, to 0.0.
    digits = interval_digits if heading in _INTERVAL_COLUMNS else 4
    if is_duration and heading in COLUMNS_WITH_UNITS:
        return format_duration(value, digits)
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"
