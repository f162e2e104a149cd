"""A progress bar that is created lazily, so that short runs do not pay for it."""

import sys
import threading
import time
from typing import Any

lazy from tqdm import tqdm

from fastboot._types import Auto
from fastboot.inputs.options import check_choice

#: With progress="auto", the bar appears after this delay.
_DISPLAY_DELAY_SECONDS = 2.0


class ProgressBar:
    """Counts finished resamples. With "auto", a bar shows only on a terminal or in a notebook."""

    def __init__(self, total: int | None, show: Auto, unit: str = "resamples") -> None:
        self._show = check_choice(show, "progress", ["auto", True, False])
        delay_seconds = _DISPLAY_DELAY_SECONDS if show == "auto" else 0.0
        self._display_time = time.monotonic() + delay_seconds
        self._total = total
        self._completed_count = 0
        self._unit = unit
        self._bar: Any = None

    def advance(self, increment: int) -> None:
        """Add `increment` completed units, and display the bar once its delay has elapsed."""
        self._completed_count += increment
        if self._bar is not None:
            self._bar.update(increment)
        elif self._show and time.monotonic() >= self._display_time:
            # A text bar, because a notebook may lack the widgets that tqdm.auto needs.
            # tqdm's own lock would start a helper process if the start method is "spawn".
            bar_class = type("Bar", (tqdm,), {"_lock": threading.RLock(), "monitor_interval": 0})
            is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
            requires_terminal = self._show == "auto" and not is_notebook
            self._bar = bar_class(
                total=self._total,
                initial=self._completed_count,
                unit=f" {self._unit}",
                leave=False,
                disable=None if requires_terminal else False,
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
