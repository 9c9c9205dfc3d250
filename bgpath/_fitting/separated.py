"""Where a concave penalty's path first meets separation.

The penalty is flat for large coefficients. If such features predict some rows perfectly, the loss falls for ever along
them at no cost, and neither the convex step nor the objective has a minimiser nearby. A gap then bounds the distance
to the infimum, and the size of those coefficients is set only by the tolerance.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bgpath._common.arrays import Indices
from bgpath._solver.path import PathSegment
from bgpath._solver.problem import Problem
from bgpath._solver.reweighting.weights import N_DRIFTS, STEP_OBJECTIVE
from bgpath._solver.unpenalised.separation import Margins
from bgpath._solver.working_set import WorkingSet
from bgpath.errors import ConvergenceWarning, warn
from bgpath.penalties.l1 import L1


def _flat_columns(problem: Problem, segment: PathSegment, k: int) -> Indices:
    """The columns that solution k leaves unpenalised, in any output."""
    variables, coef = segment.point(k)
    columns = problem.split(variables[variables >= 0])[1]
    sizes = np.abs(coef[variables >= 0])
    if problem.grouped:
        sizes = np.sqrt(np.bincount(columns, sizes * sizes))[columns]
    is_flat = sizes >= problem.penalty.flat_beyond * segment.lambdas[k] * problem.limits.factor[columns]
    return np.union1d(columns[is_flat], problem.free)


class SeparationWatch:
    """Follows one path. The solver counts signs of separation, and each is checked as for unpenalised columns."""

    def __init__(self, problem: Problem, has_found: bool = False) -> None:
        self._problem = problem
        self._n_drifts = 0.0
        self.has_found = has_found

    def _separates(self, segment: PathSegment, k: int) -> bool:
        """The solver has carried any separated rows far out, which guides the search for a proof."""
        problem = self._problem
        columns = _flat_columns(problem, segment, k)
        if len(columns) == len(problem.free):
            return False
        factor = np.ones(problem.design.shape[1])
        factor[columns] = 0
        working = WorkingSet(replace(problem, penalty=L1(), limits=problem.limits._replace(factor=factor)))
        variables, coef = segment.point(k)
        working.set(variables[working.holds[variables]], coef[working.holds[variables]])
        return Margins(working).separation_near(np.zeros(len(working))) is not None

    def _first_in(self, segment: PathSegment) -> int | None:
        for k, n_drifts in enumerate(segment.state[:, N_DRIFTS].tolist()):
            if n_drifts > self._n_drifts:
                self._n_drifts = n_drifts
                if self._separates(segment, k):
                    return k
        return None

    def follow(self, segment: PathSegment) -> tuple[PathSegment, int | None]:
        """The segment, and the place of the path's first separated solution if that is in it.

        From there on a projection would rest on rounding, so the dual point is 0, and a gap is the whole objective.
        """
        if not segment.state.size:
            return segment, None
        first = None if self.has_found else self._first_in(segment)
        if first is None and not self.has_found:
            return segment, None
        self.has_found = True
        gap = segment.gap.copy()
        gap[first:] = segment.state[first:, STEP_OBJECTIVE]
        return segment._replace(gap=gap), first


def warn_of_separation(lam: float) -> None:
    warn(
        ConvergenceWarning(
            f"at lambda = {lam:.4g}, features that are too large to be penalised predict some rows perfectly (this is "
            "separation), so from there on their coefficients would grow without end, and their size means nothing; "
            "use a larger lambda or gamma, or bounds"
        )
    )
