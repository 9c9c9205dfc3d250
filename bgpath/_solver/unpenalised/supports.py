"""Unpenalised fits on a sequence of supports, each of which differs little from the one before.

One Cholesky factor follows the supports by updates. It holds X'H0 X, where H0 is the loss's Hessian when the factor
began. For least squares it gives each fit in one step. For other losses it preconditions nonlinear conjugate gradients
(Nocedal and Wright, 2006, Numerical Optimization, section 5.2), and is rebuilt when their steps have cost as much.

The same solve gives the dual point u = r - H0 v, which is orthogonal to the columns. A finite gap there also shows
that a minimiser exists. Dependent columns and separation are only noticed here, and are left to `minimiser`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Flags, Indices, Matrix, Vector
from bgpath._solver.linalg import cholesky
from bgpath._solver.linalg.cholesky import Factor, add_solution, append, delete, list_entrants, make_room, restart
from bgpath._solver.linalg.parallel_ops import ThreadTeam, combine, cross, dots, single_thread_team
from bgpath._solver.problem import Problem
from bgpath._solver.subproblem.duality_gap import LONGEST_CHANGE, RESOLUTION
from bgpath._solver.subproblem.factoring import hessian_times_entrants
from bgpath._solver.subproblem.line_search import rounding_of_sum
from bgpath._solver.subproblem.rounding import ERROR, SAFETY, constant_term, loss_error, uncentred, uncentred_y
from bgpath._solver.subproblem.state import Control
from bgpath._solver.subproblem.workspace import team_for
from bgpath._solver.working_set import WorkingSet
from bgpath.designs.columns import Columns, total_length, weighted_square
from bgpath.interfaces.loss import DualPoint, LossKernels, apply_hessian, evaluate_loss, loss_gap
from bgpath.runtime.jit import address, each, kernel, reduction, routine
from bgpath.runtime.simd import aligned, copy, fill, inner, total
from bgpath.runtime.structs import by_reference
from bgpath.runtime.thread_team import run_part, with_workers

_MOST_STEPS = 150  # for one support
_MOST_BACKTRACKS = 20
_ARMIJO_FRACTION = 1e-4
_MOST_UNPROVED = 2  # points at which a fresh factor sees nothing left to gain, and yet proves no gap
_USUAL_STEPS = 2  # that a support would take even with a fresh factor
_FACTOR_STEPS = 3  # a fresh factor costs this many steps, and one more for every so many variables
_VARIABLES_PER_STEP = 12
_STALEST = 1e3  # times a row's curvature. An older one that is larger could hide a row that is predicted perfectly.
_QUICK_WORK = 1 << 26  # values read, over all supports, that take too little time for Ctrl-C to matter


@by_reference
class _Iterate(NamedTuple):
    """The current point of the fit on one support, and its scratch."""

    loss: LossKernels
    columns: Columns
    offset: Vector
    team: ThreadTeam
    control: Control
    constant_term: float  # of eta, whose rounding a recheck has too
    # By variable.
    coef: Vector
    gradient: Vector
    solution: Vector  # the factor's, for the gradient
    direction: Vector
    square: Vector  # of its column, weighted by the factor's curvature
    mean: Vector  # that a recheck may leave in its column
    active: Indices
    entering: Indices
    # By row.
    eta: Vector
    trial: Vector
    residual: Vector
    change: Vector  # X solution, which is v
    search: Vector  # X direction
    image: Vector
    curvature: Matrix


@routine
def _dot_over(active: Indices, one: Vector, other: Vector) -> float:
    result = 0.0
    for j in each(active):
        result += one[j] * other[j]
    return result


@routine
def _complete_factor(at: _Iterate, factor: Factor, active: Indices) -> bool:
    """Add the active variables that the factor lacks. Returns whether their pivots can be trusted."""
    n_missing = 0
    for j in each(active):
        if factor.position[j] < 0:
            at.entering[n_missing] = j
            n_missing += 1
    make_room(factor, len(active), n_missing)
    for first in range(0, n_missing, len(factor.right_sides)):
        entrants = at.entering[first : min(first + len(factor.right_sides), n_missing)]
        members = factor.variable_at[: list_entrants(factor, entrants)]
        hessian_times_entrants(at.loss, at.columns, factor, entrants)
        cross(at.team, at.columns, members, factor.hessian_columns[: len(entrants)], factor.right_sides)
        append(at.team, factor, entrants, cholesky.RIDGE)
        for j in entrants:
            at.square[j] = weighted_square(at.columns, j, factor.curvature[0])
            inverse_pivot = factor.inverse_diagonal[factor.position[j]] ** 2
            if not 0 < cholesky.LEAST_ACCURATE_PIVOT * at.square[j] * inverse_pivot < 1 or at.control.interrupted:
                return False
    return True


@reduction
def _decrement_at_new_curvature(change: Vector, old: Vector, new: Vector) -> float:
    """v'Hv for the v that has H v = H0 `change`, with diagonal Hessians. It is infinite if that v is long."""
    decrement = 0.0
    n_doubtful = 0
    for i in range(len(change)):
        pull = old[i] * change[i]
        n_doubtful += (abs(pull) > LONGEST_CHANGE * new[i]) | (old[i] > _STALEST * new[i])
        decrement += pull * (pull / new[i]) if new[i] > 0 else 0.0
    return math.inf if n_doubtful else decrement


@routine
def _allowance(at: _Iterate, active: Indices, loss: float) -> float:
    """For the rounding of eta, as in `subproblem.rounding`."""
    curvature = at.curvature[0]
    total_curvature = total(curvature)
    squares = total_curvature * at.constant_term**2
    for i in range(len(curvature)):
        squares += curvature[i] * at.offset[i] ** 2
    for j in each(active):
        squares += at.coef[j] ** 2 * (at.square[j] + total_curvature * at.mean[j] ** 2)
    return SAFETY * (RESOLUTION * abs(loss) + loss_error(loss, ERROR * math.sqrt(squares)))


@routine
def _gap(at: _Iterate, factor: Factor, active: Indices, loss: float, square: float, is_fresh: bool) -> float:
    """The duality gap at u = r - H0 v. `square` is v'H0 v, as the factor has it."""
    copy(at.change, at.image)
    apply_hessian(at.loss.hessian, at.loss, factor.curvature, at.image)
    decrement = inner(at.change, at.image)
    if not at.loss.quadratic:
        if not (is_fresh or at.loss.diagonal):
            return math.inf
        bound = _decrement_at_new_curvature(at.change, factor.curvature[0], at.curvature[0])
        if at.loss.diagonal or bound == math.inf:
            decrement = bound
    for i in range(len(at.image)):
        at.image[i] = at.residual[i] - at.image[i]
    dual = DualPoint(residual=at.residual, projected=at.image, scale=1.0, loss=loss, decrement=max(decrement, square))
    return loss_gap(at.loss.gap, at.loss, at.curvature, dual, False) + _allowance(at, active, loss)


@routine
def _step(at: _Iterate, active: Indices, loss: float) -> float:
    """Take Newton's step along `at.direction`, with backtracking. Returns the new loss, or NaN if none is lower."""
    copy(at.search, at.image)
    apply_hessian(at.loss.hessian, at.loss, at.curvature, at.image)
    slope = _dot_over(active, at.gradient, at.direction)
    length = slope / inner(at.search, at.image)
    if not math.isfinite(length):
        return math.nan
    highest = loss + rounding_of_sum(loss, len(at.eta), at.loss)
    for _ in range(_MOST_BACKTRACKS):
        for i in range(len(at.eta)):
            at.trial[i] = at.eta[i] + length * at.search[i]
        new_loss = evaluate_loss(at.loss.evaluate, at.loss, at.trial, at.residual, at.curvature)
        if at.loss.quadratic or new_loss <= highest - _ARMIJO_FRACTION * length * slope:
            copy(at.trial, at.eta)
            for j in each(active):
                at.coef[j] += length * at.direction[j]
            return new_loss
        length /= 4
    return math.nan


@routine
def _minimise(at: _Iterate, factor: Factor, active: Indices, tol: float) -> float:
    """Move the active variables until the gap is within `tol`, and return it. It is infinite if that fails."""
    control = at.control
    copy(at.offset, at.eta)
    combine(at.team, at.columns, active, at.coef, at.eta)
    loss = evaluate_loss(at.loss.evaluate, at.loss, at.eta, at.residual, at.curvature)
    wants_fresh = factor.size[0] == 0
    previous_square = math.inf
    n_unproved = 0
    for turn in range(_MOST_STEPS):
        is_fresh = wants_fresh or control.excess_iterations > _FACTOR_STEPS + len(active) / _VARIABLES_PER_STEP
        if is_fresh:
            restart(factor, at.curvature)
            control.excess_iterations = 0.0
            previous_square = math.inf
        if not _complete_factor(at, factor, active) or control.interrupted:
            break

        dots(at.team, at.columns, active, at.residual, at.gradient)
        overlap = _dot_over(active, at.gradient, at.solution)
        for j in each(active):
            at.solution[j] = 0.0
        add_solution(factor, at.gradient, at.solution)
        square = _dot_over(active, at.gradient, at.solution)
        fill(at.change, 0.0)
        combine(at.team, at.columns, active, at.solution, at.change)

        wants_fresh = False
        if square <= tol and (turn > 0 or square == 0):  # one step makes least squares exact
            gap = _gap(at, factor, active, loss, square, is_fresh)
            if gap <= tol:
                return gap
            n_unproved += is_fresh or at.loss.quadratic
            if n_unproved > _MOST_UNPROVED:
                break
            if not (is_fresh or gap < math.inf):
                wants_fresh = True
                continue

        momentum = max((square - overlap) / previous_square, 0.0)  # Polak and Ribiere's
        previous_square = square
        for j in each(active):
            at.direction[j] = at.solution[j] + momentum * at.direction[j]
        for i in range(len(at.search)):
            at.search[i] = at.change[i] + momentum * at.search[i]
        loss = _step(at, active, loss)
        if math.isnan(loss):
            break
        if not at.loss.quadratic:
            control.n_iterations += 1
            control.excess_iterations += turn >= _USUAL_STEPS
    return math.inf


@kernel
def _follow(at: _Iterate, factor: Factor, supports: Flags, tol: float, coef: Matrix, gaps: Vector) -> int:
    """Fit each row of `supports` in turn, and return how many come before the first that fails."""
    for k in range(len(supports)):
        n_active = 0
        is_same = k > 0
        for j in range(len(at.coef)):
            is_same &= supports[k, j] == (factor.position[j] >= 0)
            if supports[k, j]:
                at.active[n_active] = j
                n_active += 1
            else:
                at.coef[j] = 0.0
                if factor.position[j] >= 0:
                    delete(factor, j)
        if n_active > len(factor.variable_at):
            at.control.wanted_capacity = n_active
            return k
        gaps[k] = gaps[k - 1] if is_same else _minimise(at, factor, at.active[:n_active], tol)
        at.control.n_rounds += not is_same
        if not gaps[k] <= tol:
            restart(factor, at.curvature)
            return k
        copy(at.coef, coef[k])
    return len(supports)


class SupportFollower:
    """Fits one support after another, on the columns of one working set. It ignores bounds."""

    def __init__(self, problem: Problem) -> None:
        response = problem.response
        self.working = WorkingSet(problem)
        self._problem = problem
        self._control = Control()
        self._by_row = aligned((6 + response.curvature_rows, response.offset.size))
        self._coef = np.zeros(0)  # the latest fit that was proved
        self._square = np.zeros(0)
        self._factor: Factor | None = None
        self._team = single_thread_team(forward=address(run_part, cholesky.forward_task))
        self._constant_term = constant_term(response.loss, uncentred_y(problem))

    def _iterate(self) -> _Iterate:
        """At the latest fit, with room for every variable of the working set."""
        problem = self._problem
        columns = self.working.columns
        size = len(self.working)
        coef, gradient, solution, direction, square = np.zeros((5, size))
        coef[: len(self._coef)] = self._coef
        square[: len(self._square)] = self._square
        self._square = square
        active, entering = np.empty((2, size), np.int64)
        eta, trial, residual, change, search, image = self._by_row[:6]
        search[:] = 0  # a failed fit may have left NaN
        features = problem.split(self.working.variables)[1]
        centre, inv_scale = problem.scaling
        mean = uncentred(centre[features], problem.spread[features], problem.tol) * inv_scale[features]
        return _Iterate(
            loss=problem.response.loss,
            columns=columns,
            offset=problem.response.offset.ravel(),
            team=team_for(total_length(columns), problem.threads, self._team, len(eta)),
            control=self._control,
            constant_term=self._constant_term,
            coef=coef,
            gradient=gradient,
            solution=solution,
            direction=direction,
            square=square,
            mean=mean * (features >= 0),
            active=active,
            entering=entering,
            eta=eta,
            trial=trial,
            residual=residual,
            change=change,
            search=search,
            image=image,
            curvature=self._by_row[6:],
        )

    def _factor_for(self, largest_support: int) -> Factor:
        size = len(self.working)
        factor = self._factor
        if factor is not None and len(factor.position) < size:
            factor = cholesky.with_more_variables(factor, size - len(factor.position))
        if factor is None or len(factor.variable_at) < largest_support:
            factor = cholesky.allocate(largest_support * 9 // 8, size, self._by_row[6:], factor)
        self._factor = factor
        return factor

    def _interrupt(self) -> None:
        self._control.interrupted = True

    def fit(self, supports: Flags, tol: float) -> tuple[Matrix, Vector]:
        """The coefficients and gaps of the supports before the first that cannot be proved within `tol`.

        `supports` has a row for each, and a column for each variable of the working set.
        """
        control = self._control
        at = self._iterate()
        sizes = supports.sum(axis=1)
        coef = np.empty(supports.shape)
        gaps = np.empty(len(supports))
        is_quick = total_length(at.columns) * len(supports) + len(self.working) ** 3 // 8 < _QUICK_WORK
        count = 0

        def follow() -> int:
            assert self._factor is not None
            return _follow(at, self._factor, supports[count:], tol, coef[count:], gaps[count:])

        # The factor grows only as it must, since the larger supports may never be reached.
        control.wanted_capacity = int(sizes[0]) + 1
        while control.wanted_capacity:
            self._factor_for(min(2 * control.wanted_capacity + 100, int(sizes.max())))
            control.wanted_capacity = 0
            count += (
                follow() if is_quick else with_workers(follow, self._interrupt, at.team.task_slot, at.team.size - 1)
            )

        if count:
            self._coef = coef[count - 1]
        self._problem.counter.rounds += control.n_rounds
        self._problem.counter.iterations += control.n_iterations
        control.n_rounds = control.n_iterations = 0
        return coef[:count], gaps[:count]
