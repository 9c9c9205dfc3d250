"""The verdict on a batch of solutions: how many hold over all columns, and which variables the others need."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix
from bgpath._solver.memory import room_for_violators
from bgpath._solver.problem import norms_over_outputs
from bgpath._solver.screening.safe import Screen
from bgpath._solver.screening.strong_rule import strongest
from bgpath._solver.subproblem.state import SolutionBatch
from bgpath._solver.working_set import WorkingSet

# One check adds at most this many variables, or as many as the working set holds. Once the worst violators are in,
# most of the others stop violating.
_MOST_VIOLATORS = 400


class Verdict(NamedTuple):
    n_verified: int  # the solutions before the first that fails
    violators: Indices  # variables outside the working set whose KKT ratio is above 1 at some solution


def check_kkt(screen: Screen, working: WorkingSet, batch: SolutionBatch, residuals: Matrix) -> Verdict:
    """Check the variables outside the working set. `residuals` are two or more, and end with the batch's own.

    Where none has a KKT ratio above 1, the duality gap over the working set is the gap over all columns. Such a
    variable is zero, so it adds nothing to f(w) or to X'u . w. Its gradient stays within its threshold when the dual
    point u is scaled down, so it changes neither that scale nor f*. So u serves for all columns, with the same gap.
    """
    unscreened = screen.unscreened(residuals, batch.state)
    outside = unscreened[~working.holds[unscreened]]
    if not len(outside):
        return Verdict(len(batch.lambdas), outside)
    sizes = screen.exact(outside, batch.duals)
    if working.problem.penalty.is_separable:
        outside, kkt_ratio = _separable_ratios(working, batch, outside, sizes)
    else:
        kkt_ratio = _coupled_ratios(working, batch, outside, sizes)
    worst = kkt_ratio.max(axis=0)
    violating = (worst > 1).nonzero()[0]
    if not len(violating):
        return Verdict(len(batch.lambdas), violating)
    n_verified = int((kkt_ratio > 1).argmax()) // len(outside)
    most = max(max(len(working), _MOST_VIOLATORS) // working.problem.outputs_per_term, 1)
    most = int(min(most, room_for_violators(working.problem, working.coef, working.columns.n_stored)))
    return Verdict(n_verified, strongest(outside[violating], worst[violating], most))


def _separable_ratios(
    working: WorkingSet, batch: SolutionBatch, outside: Indices, sizes: Matrix
) -> tuple[Indices, Matrix]:
    """Those of the `outside` variables that are violators, and their KKT ratios, with a row for each solution."""
    problem = working.problem
    violating = (problem.kkt_ratio(sizes.max(axis=0), outside, batch.state) > 1).nonzero()[0]
    violators = outside[violating]
    sizes = sizes[:, violating]
    if not len(violators):
        return violators, sizes
    return violators, problem.kkt_ratio(sizes.ravel(), np.tile(violators, len(sizes)), batch.state).reshape(sizes.shape)


def _coupled_ratios(working: WorkingSet, batch: SolutionBatch, outside: Indices, sizes: Matrix) -> Matrix:
    """A row for each solution: the KKT ratios of the `outside` variables, or zeros if none of them is above 1.

    These depend on the gradients inside the working set too. Upper bounds stand in for those, which can only raise a
    ratio.
    """
    problem = working.problem
    inside = working.variables[working.n_free :: problem.outputs_per_term]
    by_output = batch.gradient_bound[:, working.n_free :].reshape(len(sizes), len(inside), problem.outputs_per_term)
    inside_bound = norms_over_outputs(by_output.swapaxes(1, 2) / problem.limits.factor[problem.split(inside)[1]])
    abs_gradient = np.hstack((sizes, inside_bound))
    variables = np.concatenate((outside, inside))
    kkt_ratio = np.zeros((len(abs_gradient), len(outside)))
    # Ratios grow with the gradients, so one test of their largest values usually clears the whole batch.
    if problem.any_violator(abs_gradient.max(axis=0), variables, batch.state, len(outside)):
        for k, (row, state) in enumerate(zip(abs_gradient, batch.state[:, None], strict=True)):
            if problem.any_violator(row, variables, state, len(outside)):
                kkt_ratio[k] = problem.kkt_ratio(row, variables, state)[: len(outside)]
    return kkt_ratio
