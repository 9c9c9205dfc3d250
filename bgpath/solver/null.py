"""The top of the path: the model with no penalised column, and the lambda at which the first one enters."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from bgpath.penalties.base import Limits, Penalty
from bgpath.solver.problem import Problem
from bgpath.solver.screen import Screen
from bgpath.solver.state import Run
from bgpath.solver.working_set import WorkingSet

_NOTHING = 1e-14  # a correlation with the residual that rounding alone could give


def _fit_free(working: WorkingSet) -> Run:
    return working.solve(np.ones(1), np.zeros(1))


class Null:
    """Fits the intercept and the unpenalised columns, and leaves a working set and a screen to go on from."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.working = WorkingSet(problem)
        self.variables = self.working.variables
        self.run = bare = _fit_free(self.working)
        if len(problem.free):
            penalised = Limits(np.broadcast_to(1.0, problem.design.shape[1]), *problem.limits[1:])
            bare = _fit_free(WorkingSet(replace(problem, limits=penalised)))
        self.objective = 0.0 if problem.response.constant else float(bare.loss[0])  # the unit of every gap

        # The screen works in residuals over lambda. Until there is a lambda, the residual's own size stands in.
        self.unit = math.sqrt(np.square(bare.duals).sum()) or 1.0
        self.residual = self.run.duals[0] / self.unit
        self.screen = Screen(problem, self.residual)
        stand_in = problem.penalty.stand_in()
        self.grid_start = self._lambda_max(stand_in) if self.objective > 0 else 0.0
        self.lambda_max = self.grid_start if stand_in is problem.penalty or not self.grid_start else math.inf

    def _lambda_max(self, penalty: Penalty) -> float:
        """Columns whose pressure is below a lower bound on lambda_max cannot change it."""
        pressure = penalty.pressure(self.screen.sizes)
        cut = 0.9 * pressure.max()
        while True:
            which = np.flatnonzero(pressure > cut)
            sizes = self.screen.exact(which, self.residual[None])[0]
            found = penalty.lambda_max(sizes * (sizes > _NOTHING * self.screen.norms[which]), which)
            if found >= cut:
                return found * self.unit
            cut = found
