"""The objective and the duality gap at given coefficients, whoever found them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bgpath._common.arrays import Matrix
from bgpath._solver.null_model import NullModel
from bgpath._solver.problem import Problem, SparseCoef
from bgpath._solver.screening.kkt_check import check_kkt
from bgpath._solver.subproblem.state import SolutionBatch
from bgpath._solver.working_set import WorkingSet

_LEAST_SLOPE = 1e-100  # of h, in a penalty h(f). That of a squared norm is 0 at zero, where no gap can be formed.


class Audit(NamedTuple):
    gradient: Matrix  # the scaled columns times the dual residual: (d,), or (outputs, d) for several outputs
    gap: float  # over all columns, as a fraction of the null objective


def evaluate(working: WorkingSet, point: SparseCoef) -> SolutionBatch:
    """Move the working set to `point`, and return the loss, the penalty f and the linear predictor there."""
    working.restart_from(np.empty(0))
    working.set(*point)
    return working.measure(1.0)


def audit(problem: Problem, coef: Any, intercept: Any, lam: float) -> Audit:
    """`coef`, `intercept` and `lam` are in the user's units. `coef` is within the bounds, and `lam` is positive.

    The dual residual is the residual after a Newton step on the intercept and any unpenalised columns.
    """
    null = NullModel(problem)
    problem = null.problem
    working = null.working
    coef = np.reshape(coef, (problem.n_outputs, -1))
    at_point = evaluate(working, problem.in_solver_units(coef, intercept))
    effective_lambda = lam / problem.response.unit
    if problem.transform is not None:
        effective_lambda *= max(problem.transform.slope(at_point.penalty[0]), _LEAST_SLOPE)
    while True:
        solution = working.measure(effective_lambda)
        if working.complete:
            break
        violators = check_kkt(null.screen, working, solution, solution.duals[[0, 0]]).violators
        if not len(violators):
            break
        working.add(violators)
    residual = solution.duals * solution.lambdas[0]
    gradient = null.screen.gradient(np.arange(coef.size), residual)[0] * problem.response.unit
    problem.design.check_unchanged()
    return Audit(
        gradient=gradient.reshape(coef.shape) if len(coef) > 1 else gradient,
        gap=float(solution.gap[0]) / null.objective if null.objective else 0.0,
    )
