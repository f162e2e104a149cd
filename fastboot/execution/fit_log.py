"""The failures and warnings of many fits, aggregated so that each is reported once."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from fastboot.execution.warning_capture import WarningCounts
from fastboot.inputs.options import emit_warning

#: A `str.translate` table that deletes the characters of numbers, and spaces.
_DELETE_NUMBERS = str.maketrans("", "", "0123456789.+-e ")


@dataclass
class FitLog:
    """The number of failed fits, the first error messages, and the count of each warning."""

    failure_count: int = 0
    first_error: str = ""
    #: The first error of a scorer, which invalidates only that score and not the fit.
    scorer_error: str = ""
    warning_counts: WarningCounts = field(default_factory=Counter)

    def merge_log(self, other: FitLog) -> None:
        self.failure_count += other.failure_count
        self.first_error = self.first_error or other.first_error
        self.scorer_error = self.scorer_error or other.scorer_error
        self.warning_counts.update(other.warning_counts)

    def record_failure(self, error: Exception) -> None:
        self.merge_log(FitLog(1, f"{type(error).__name__}: {error}"))

    def emit_warnings(self) -> None:
        """Emit each warning once, with its count. Messages that differ only in numbers merge."""
        first_messages: dict[Any, str] = {}
        counts: Counter[Any] = Counter()
        for (category, message), occurrence_count in self.warning_counts.items():
            key = category, message.translate(_DELETE_NUMBERS)
            first_messages.setdefault(key, message)
            counts[key] += occurrence_count
        for key, message in first_messages.items():
            category, occurrence_count = key[0], counts[key]
            try:
                category(message)
            except TypeError:  # This category cannot be constructed from a message alone.
                category = UserWarning
            suffix = "" if occurrence_count == 1 else f" [{occurrence_count} times]"
            emit_warning(message + suffix, category)

    def describe_failures(self, is_classifier: bool) -> str:
        """Return the failure count and the first error as text, or "" if no fit failed."""
        if not self.failure_count:
            return ""
        advice = "; if a class was missing, strata=y prevents this" if is_classifier else ""
        return f"{self.failure_count} fits failed, the first with {self.first_error}{advice}"
