"""A progress bar for paths that keep the user waiting."""

from __future__ import annotations

import sys
import time
from typing import Any

from bgpath import checks

PATIENCE = 2.0  # seconds before an unasked-for bar appears


class Progress:
    """Always shown if `wanted`, never if not, and if None, on a terminal once the run has proved long."""

    def __init__(self, wanted: bool | None) -> None:
        self._bar: Any = None
        self._from = time.monotonic()
        if wanted is None:
            self._from += PATIENCE if sys.stderr is not None and sys.stderr.isatty() else float("inf")
        elif not checks.flag("progress", wanted):
            self._from = float("inf")

    def show(self, done: int, total: int, lam: float, features: int, gap: float) -> None:
        if time.monotonic() < self._from:
            return
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=total, unit="lambda", leave=False, mininterval=0)
        self._bar.set_postfix_str(f"lambda {lam:.3g}, {features} features, gap {gap:.0e}", refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
