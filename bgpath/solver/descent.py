"""Solve the working set for a run of lambdas. Each round measures the gap, sweeps, and takes a Newton step."""

from __future__ import annotations

import math

from bgpath.designs.columns import combine, dots, length, weighted_square
from bgpath.families.base import apply_hessian, evaluate_loss, loss_gap
from bgpath.penalties.base import Face, Model, penalty_face, penalty_gap, penalty_sweep, penalty_value
from bgpath.runtime.jit import Indices, Vector, kernel, reduction, routine
from bgpath.runtime.simd import copy, fill
from bgpath.solver.cholesky import Factor, add_solution, restart
from bgpath.solver.newton import aim, align
from bgpath.solver.state import (
    INTERRUPTED,
    LAMBDA_BEFORE,
    LAST_LAMBDA,
    ROOM_WANTED,
    STUBBORN,
    Point,
    Run,
    Step,
    Subproblem,
)

MAX_ROUNDS = 2000
PATIENCE = 10  # rounds that may improve neither the gap nor the objective
MAX_FACTOR = 6000  # variables; their factor takes 150 MB
RESOLUTION = 1e-15  # no gap below this share of the objective is claimed
ROUNDING = 1e-14  # objectives this near, relatively, cannot be told apart


@routine
def _evaluate(
    sub: Subproblem, point: Point, step: Step, coef: Vector, live: Indices, lam: float
) -> tuple[float, float]:
    """The loss and the objective at `coef`. The rows' state is computed from scratch, so no error builds up."""
    count = 0
    for j in live:
        step.listed[count] = j
        count += coef[j] != 0
    copy(sub.offset, point.eta)
    combine(sub.columns, step.listed[:count], coef, point.eta)
    loss = evaluate_loss(sub.loss.evaluate, sub.loss, point.eta, point.residual, point.curvature)
    return loss, loss + lam * penalty_value(sub.term.value, sub.term, coef, live)


@routine
def _project(sub: Subproblem, point: Point, step: Step, face: Face, free: Factor) -> None:
    """Set `dual` to the residual after a Newton step on the unpenalised variables, whose gradient must be 0."""
    copy(point.residual, point.dual)
    count, shift = 0, step.spare[0]
    for j in range(sub.n_free):
        step.base[j], face.bend[j], face.members[count] = point.coef[j], 0.0, j
        count += sub.term.limits.lower[j] < point.coef[j] < sub.term.limits.upper[j]
    members = face.members[:count]
    if not sub.loss.quadratic or free.size[0] == 0:
        restart(free, point.curvature)
    align(sub, point, step, free, members, face.bend, 0.0)
    for _ in range(min(count, 2)):  # the second pass removes what rounding left of the first
        dots(sub.columns, members, point.dual, point.gradient)
        fill(shift[: sub.n_free], 0.0)
        add_solution(free, point.gradient, shift)
        fill(step.rows, 0.0)
        combine(sub.columns, members, shift, step.rows)
        apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.rows)
        for i in range(len(step.rows)):
            point.dual[i] -= step.rows[i]
        for j in members:
            step.base[j] += shift[j]


@reduction
def _move_anchor(anchor: Vector, dual: Vector, gain: float) -> float:
    squares = 0.0
    for i in range(len(anchor)):
        squares += (gain * dual[i] - anchor[i]) ** 2
        anchor[i] = gain * dual[i]
    return math.sqrt(squares)


@routine
def _find_live(sub: Subproblem, point: Point, step: Step, lam: float) -> int:
    """Update the gradient wherever it can matter, and list the live variables."""
    moved, floor, doubtful = _move_anchor(point.anchor, point.dual, 1 / lam), sub.term.floor, 0
    for j in range(len(point.coef)):
        point.bound[j] += moved * sub.norm[j]
        step.listed[doubtful] = j
        doubtful += (point.coef[j] != 0) | (not point.bound[j] < floor[j])
    dots(sub.columns, step.listed[:doubtful], point.dual, point.gradient)
    count = 0
    for j in step.listed[:doubtful]:
        point.bound[j], step.live[count] = abs(point.gradient[j]) / lam, j
        count += (point.coef[j] != 0) | (not point.bound[j] < floor[j])
    return count


@routine
def _extrapolate(sub: Subproblem, point: Point, step: Step, face: Face, lam: float) -> int:
    """Set `trial` to the path's straight continuation, kept on the current face. Lists the support as live."""
    count = 0
    for j in range(len(point.coef)):
        step.live[count], step.trial[j] = j, point.coef[j]
        count += (point.coef[j] != 0) | (j < sub.n_free)
    last, before = point.notes[LAST_LAMBDA], point.notes[LAMBDA_BEFORE]
    if before > last > lam:
        stride = min((last - lam) / (before - last), 4.0)
        for j in face.members[: penalty_face(sub.term.face, sub.term, point.coef, step.live[:count], face)]:
            ahead = point.last[j] + stride * (point.last[j] - point.before[j])
            step.trial[j] = min(max(ahead, face.low[j]), face.high[j])
    return count


@routine
def _sweep(sub: Subproblem, point: Point, step: Step, live: Indices, lam: float, thorough: bool) -> float:
    """Coordinate descent from `base` to `swept`. Returns the decrease in the model."""
    _, lower, upper = sub.term.limits
    for j in live:
        if j >= sub.n_free:
            step.base[j] = point.coef[j]
        step.swept[j] = min(max(step.base[j], lower[j]), upper[j])
        if point.diagonal[j] < 0 or not sub.loss.quadratic:
            point.diagonal[j] = weighted_square(sub.columns, j, point.curvature[0])
    copy(point.dual, step.rows)
    model = Model(sub.columns, step.swept, step.rows, point.curvature[0], point.diagonal, point.gradient, sub.shadowed)
    decrease = penalty_sweep(sub.term.sweep, sub.term, model, live, lam, thorough)
    if thorough:  # so much has moved that Newton's method needs the gradient anew
        dots(sub.columns, live, step.rows, point.gradient)
        for j in live:
            step.base[j] = step.swept[j]
    return decrease


@routine
def _propose(point: Point, step: Step, face: Face, live: Indices, members: Indices, attempt: int) -> float:
    """Set `trial` for a line search, and return the share of the sweep that it includes.

    The search retreats from Newton's target to the swept point, and then from there to where the round began.
    """
    share = 0.5 ** max(attempt - 5, 0)
    for j in live:
        step.trial[j] = step.swept[j] if share == 1 else point.coef[j] + share * (step.swept[j] - point.coef[j])
    if attempt < 5:
        stride = 0.5 ** (attempt * (attempt + 1) // 2)
        for j in members:
            ahead = step.target[j] - (1 - stride) * (step.target[j] - step.swept[j])
            step.trial[j] = min(max(ahead, face.low[j]), face.high[j])
    return share


@routine
def _worth_factoring(sub: Subproblem, point: Point, live: Indices, was: bool) -> bool:
    """Solving with a factor reads size^2 values, and an iteration without one reads every column twice."""
    size = stored = 0
    for j in live:
        size += point.coef[j] != 0
        stored += length(sub.columns, j) if point.coef[j] != 0 else 0
    cheap = size * size <= (6 if was else 4) * stored
    return len(live) <= MAX_FACTOR and (cheap or point.notes[STUBBORN] > 0)


@routine
def _solve(
    sub: Subproblem, point: Point, step: Step, face: Face, factor: Factor, free: Factor, lam: float, tol: float
) -> tuple[float, float]:
    """Take rounds until the gap is within `tol` or progress stops. Returns the loss and the gap."""
    live = step.live[: _extrapolate(sub, point, step, face, lam)]
    loss, objective = _evaluate(sub, point, step, step.trial, live, lam)
    for j in live:
        point.coef[j] = step.trial[j]
    best_gap, best_objective, idle, thorough, gap = math.inf, math.inf, 0, False, math.inf
    for turn in range(MAX_ROUNDS + 1):
        _project(sub, point, step, face, free)
        live = step.live[: _find_live(sub, point, step, lam)]
        scale, gap = penalty_gap(sub.term.gap, sub.term, point.coef, point.gradient, live, lam)
        gap += loss_gap(sub.loss.gap, sub.loss, point.eta, point.dual, scale) + RESOLUTION * objective
        tol = max(tol, 2 * RESOLUTION * objective)
        idle = 0 if gap < 0.9 * best_gap or objective < best_objective * (1 - 100 * ROUNDING) else idle + 1
        best_gap, best_objective = min(gap, best_gap), min(objective, best_objective)
        if (gap <= tol and turn > 0) or idle > PATIENCE or turn == MAX_ROUNDS or point.notes[INTERRUPTED] > 0:
            break

        factored = _worth_factoring(sub, point, live, factor.size[0] > 0)
        thorough = thorough or not factored
        decrease = _sweep(sub, point, step, live, lam, thorough)
        if gap <= tol and decrease == 0:
            break
        members = face.members[: penalty_face(sub.term.face, sub.term, step.swept, live, face)]
        if factored and len(members) > len(factor.member):
            point.notes[ROOM_WANTED] = len(members)
            break
        if not factored:
            restart(factor, point.curvature)
        forcing = min(max(0.3 * tol / gap, 0.03 if turn == 0 else 0.003), 0.3)
        aim(sub, point, step, face, members, factor, factored, lam, forcing)

        for attempt in range(40):
            share = _propose(point, step, face, live, members, attempt)
            loss, value = _evaluate(sub, point, step, step.trial, live, lam)
            if value <= objective * (1 + ROUNDING) - 0.1 * share * decrease or point.notes[INTERRUPTED] > 0:
                for j in live:
                    point.coef[j] = step.trial[j]
                objective, thorough = value, attempt > 0 or idle > 1
                break
        else:
            loss, objective = _evaluate(sub, point, step, point.coef, live, lam)
            idle = PATIENCE if thorough else idle
            thorough = True
    return loss, gap


@kernel
def solve_run(
    sub: Subproblem, point: Point, step: Step, face: Face, factor: Factor, free: Factor, run: Run, first: int,
    enough: float,
) -> int:  # fmt: skip
    """Fill in `run` from row `first`, until the loss is below `enough`. Returns the number of rows then filled.

    It stops short if it wants a larger factor, and can then be called again.
    """
    for k in range(first, len(run.lambdas)):
        lam = run.lambdas[k]
        run.loss[k], run.gap[k] = _solve(sub, point, step, face, factor, free, lam, run.tolerances[k])
        if point.notes[ROOM_WANTED] > 0 or point.notes[INTERRUPTED] > 0:
            return k
        copy(point.last, point.before)
        copy(point.coef, point.last)
        point.notes[LAMBDA_BEFORE], point.notes[LAST_LAMBDA] = point.notes[LAST_LAMBDA], lam
        copy(point.coef, run.coef[k])
        copy(point.bound, run.bound[k])
        copy(point.anchor, run.duals[k])
        if run.loss[k] < enough:
            return k + 1
    return len(run.lambdas)
