"""Choose the next run of lambdas, and guess the columns it will need. A wrong guess costs only time."""

from __future__ import annotations

import math

import numpy as np

from bgpath.runtime.jit import Indices, Vector
from bgpath.solver.screen import Screen
from bgpath.solver.working_set import WorkingSet

LONGEST = 24  # lambdas in a run


class Lookahead:
    """Extrapolates each column's gradient in a straight line, and adds a margin learnt from its own misses.

    Long runs share the cost of a scan between many lambdas, but need a wide margin and so many candidates.
    """

    def __init__(self, screen: Screen, working: WorkingSet) -> None:
        self._screen, self._working = screen, working
        self._length = LONGEST if screen.problem.design.scan_cost > 1 else 8
        self._miss_rate = 0.3  # the forecast's worst shortfall in pressure, for each unit of log lambda
        self._pressure, self._span = np.empty(0), 0.0

    def plan(self, lambdas: Vector, here: float, last: float, previous: float) -> int:
        """Fill the working set for a run from `here`, and return how many of `lambdas` it should take.

        The screen's latest two residuals were divided by `last` and `previous`.
        """
        working, penalty = self._working, self._screen.problem.penalty
        support = int(np.count_nonzero(working.coef))
        design = self._screen.problem.design
        n, d = design.shape
        spare = min(design.scan_cost * max(support // 2, d // 64, 400), design.working_memory / (8 * n) - support)
        budget = support + max(int(spare), 16)
        length = min(self._length, len(lambdas))
        while True:
            end = lambdas[length - 1]
            stride = min((last - end) / (previous - last), 2 * LONGEST) if previous > last else 0.0
            pressure = penalty.pressure(self._screen.forecast((1 + stride) * last / end, -stride * previous / end))
            self._span = max(math.log(here / end), 0.01)
            candidates = np.flatnonzero(pressure > 1 - min(0.02 + 1.5 * self._miss_rate * self._span, 0.5))
            if len(candidates) <= budget or length == 1 or pressure[candidates[0]] == math.inf:
                break
            length = min(length - 1, max(1, round(length * max(budget / len(candidates), 0.1) ** 0.35)))
        self._length = min(length + (length if 3 * len(candidates) < 2 * budget else 1), LONGEST)
        self._pressure = pressure
        candidates = strongest(candidates, pressure[candidates], budget + budget // 4)
        wanted = np.zeros(len(working.holds), bool)
        wanted[candidates] = True
        working.retain(wanted[working.variables])
        working.add(candidates[~working.holds[candidates]])
        return length

    def learn(self, used: Indices) -> None:
        """Note the columns that the run turned out to need."""
        if not self._span:
            return  # no forecast was made
        miss = 1 - self._pressure[used].min(initial=1)
        self._miss_rate = max(miss / self._span, (miss / self._span + 2 * self._miss_rate) / 3)


def strongest(which: Indices, pressure: Vector, count: int) -> Indices:
    """The `count` columns under most pressure, or all those under infinite pressure, in ascending order."""
    count = max(count, int(np.count_nonzero(pressure == math.inf)))
    return which if len(which) <= count else np.sort(which[np.argpartition(pressure, -count)[-count:]])
