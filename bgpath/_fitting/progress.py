"""A progress bar for paths that keep the user waiting."""

from __future__ import annotations

import math
import sys
import threading
import time
from typing import TYPE_CHECKING, Any

from bgpath import checks

if TYPE_CHECKING:
    from bgpath._fitting.path_builder import PathBuilder
    from bgpath._fitting.subset_path import SubsetPath

PATIENCE = 2.0  # seconds before an unasked-for bar appears


class Progress:
    """Always shown if `wanted`, never if not, and if None, on a terminal once the fit has proved long.

    It counts the lambdas of any number of paths, which may grow on several threads.
    """

    def __init__(self, wanted: bool | None, n_paths: int = 1) -> None:
        self.total: int | None = None  # the lambdas to be solved, if that is known
        self._n_paths = n_paths
        self._bar: Any = None
        self._counts: dict[object, int] = {}  # the lambdas solved on each path
        self._lock = threading.Lock()
        if wanted is None:
            delay = PATIENCE if sys.stderr is not None and sys.stderr.isatty() else math.inf
        else:
            delay = 0.0 if checks.flag("progress", wanted) else math.inf
        self._shown_from = time.monotonic() + delay

    def expect(self, n_lambdas: int) -> None:
        """Take every path to have a grid as long as the longest so far."""
        with self._lock:
            self.total = max(self.total or 0, n_lambdas * self._n_paths)

    def restart(self, n_lambdas: int) -> None:
        """Count only the next path, which has a grid of this length."""
        with self._lock:
            self.total = n_lambdas
            self._counts.clear()
            if self._bar is not None:
                self._bar.reset(n_lambdas)

    def show(self, builder: PathBuilder | SubsetPath) -> None:
        with self._lock:
            self._counts[builder.token] = builder.count
            if time.monotonic() < self._shown_from or not builder.added:
                return
            if self._bar is None:
                from tqdm.auto import tqdm

                self._bar = tqdm(total=self.total, unit="lambda", leave=False, mininterval=0, miniters=0)
            lam, features, gap = builder.latest()
            self._bar.total = self.total
            self._bar.set_postfix_str(f"lambda {lam:.3g}, {features} features, gap {gap:.0e}", refresh=False)
            self._bar.update(sum(self._counts.values()) - self._bar.n)

    def close(self) -> None:
        with self._lock:
            self._shown_from = math.inf
            if self._bar is not None:
                self._bar.close()
