"""Backtracking on the true objective, with Armijo's rule (Nocedal and Wright, 2006, Numerical Optimization, 3.1).

The trials go from Newton's target back to the swept point, and then from there back to where the round began. The
second stage always ends in a decrease, since the sweep gives a descent direction.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Vector
from bgpath._solver.subproblem.grouped.coordinates import leave_coordinates
from bgpath._solver.subproblem.manifold import clip_to_manifold
from bgpath._solver.subproblem.objective import evaluate_exactly, evaluate_trial
from bgpath._solver.subproblem.state import SOLUTION, NewtonSystem, Point, Step, Subproblem
from bgpath.interfaces.loss import LossKernels, line_minimum
from bgpath.interfaces.penalty_kernels import ActiveManifold, retract
from bgpath.runtime.jit import each, reduction, routine
from bgpath.runtime.simd import copy, inner

NEWTON_TRIES = 5  # they take 1, 1/2, 1/8, 1/64 and 1/1024 of Newton's step
ALL_TRIES = 40
ARMIJO_FRACTION = 0.1  # of the decrease in the model, which the objective must match
ROUNDING = 1e-14  # objectives this near, relatively, cannot be told apart
# What each row can add to that. A loss is a plain sum, and its equal terms, as counts give, all round the same way.
ROUNDING_PER_ROW = 2e-17
ETA_ROUNDING = 4e-16  # the relative error of a row's linear predictor
APPROXIMATION = 1e-7  # relative: the usual error in an objective from `approximate` is well below this


@reduction
def _eta_noise(eta: Vector, residual: Vector) -> float:
    """How much the rounding of eta can change the loss."""
    total = 0.0
    for i in range(len(eta)):
        total += abs(eta[i] * residual[i])
    return ETA_ROUNDING * total


@routine
def rounding_of_sum(objective: float, n_rows: int, loss: LossKernels) -> float:
    """How much rounding can change an objective whose linear predictor is given."""
    return (ROUNDING + ROUNDING_PER_ROW * n_rows) * abs(objective) + loss.resolution


@routine
def _no_worse_than(sub: Subproblem, point: Point, candidates: Indices, objective: float) -> float:
    """The highest value that rounding alone could make of the current objective."""
    highest = objective + rounding_of_sum(objective, len(point.eta), sub.loss) + _eta_noise(point.eta, point.residual)
    if point.control.ill_conditioned:  # near copies take huge coefficients, whose cancellation blurs eta far more
        residual_norm = math.sqrt(inner(point.residual, point.residual))
        for j in each(candidates):
            highest += ETA_ROUNDING / 2 * abs(point.coef[j]) * sub.norm[j] * residual_norm
    return highest


@routine
def _try_newton(
    sub: Subproblem, step: Step, manifold: ActiveManifold, system: NewtonSystem, candidates: Indices, length: float
) -> None:
    """Set `step.trial` to the point at this fraction of the way from the swept point to Newton's target."""
    for j in each(candidates):
        step.trial[j] = step.origin[j]
    for j in each(system.active):
        step.trial[j] = step.target[j] - (1 - length) * (step.target[j] - step.origin[j])
    if sub.penalty.hooks.retract:
        clip_to_manifold(sub, manifold, system.active, system.tied[:0], step.trial)
        retract(sub.penalty.hooks.retract, sub.penalty, system.active, system.lam, step.weight, step.trial)
    clip_to_manifold(sub, manifold, system.active, system.tied, step.trial)
    if system.rotated:
        leave_coordinates(sub.grouped.kernels.leave_coordinates, sub, step.trial)


@routine
def _try_sweep(point: Point, step: Step, candidates: Indices, length: float) -> None:
    """Set `step.trial` to the point at this fraction of the way to the swept point. Both ends are met exactly."""
    for j in each(candidates):
        if length == 1:
            step.trial[j] = step.swept[j]
        elif length == 0:
            step.trial[j] = point.coef[j]
        else:
            step.trial[j] = point.coef[j] + length * (step.swept[j] - point.coef[j])


@routine
def _try_line_minimum(
    sub: Subproblem, point: Point, step: Step, candidates: Indices, lam: float, penalty: float
) -> None:
    """Replace the trial that was just evaluated by the best on the line to it. `penalty` is its lambda f."""
    refused = step.scratch[SOLUTION]
    copy(step.trial, refused)
    copy(point.eta, step.image)
    loss, objective = evaluate_exactly(sub, point, step, candidates, lam)
    for i in range(len(step.image)):
        step.image[i] -= point.eta[i]
    rise = penalty - (objective - loss)  # along the chord, which lies above the penalty
    at = sub.loss.line_minimum
    length = line_minimum(at, sub.loss, point.eta, step.image, rise, step.rows, point.residual, point.curvature)
    for j in each(candidates):
        step.trial[j] += length * (refused[j] - step.trial[j])


@routine
def line_search(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    candidates: Indices,
    objective: float,
    model_decrease: float,
    may_approximate: bool,
) -> tuple[float, float, int]:
    """Move the point to the first trial that is good enough. Returns its loss, its objective and the trials refused."""
    highest = _no_worse_than(sub, point, candidates, objective)
    is_inexact = point.control.eta_is_approximate or (may_approximate and sub.reference.eta != 0)
    if is_inexact:
        highest += APPROXIMATION * abs(objective)
    attempt = 0
    while True:
        sweep_length = 1.0
        if attempt < NEWTON_TRIES:
            _try_newton(sub, step, manifold, system, candidates, 0.5 ** (attempt * (attempt + 1) // 2))
        else:
            sweep_length = 0.5 ** (attempt - NEWTON_TRIES) if attempt < ALL_TRIES else 0.0
            _try_sweep(point, step, candidates, sweep_length)
        loss, new_objective = evaluate_trial(sub, point, step, candidates, system.lam, may_approximate and is_inexact)
        good_enough = new_objective <= highest - ARMIJO_FRACTION * sweep_length * model_decrease
        if not (good_enough or is_inexact) and attempt == 0 and sub.loss.line_minimum:
            _try_line_minimum(sub, point, step, candidates, system.lam, new_objective - loss)
            loss, new_objective = evaluate_trial(sub, point, step, candidates, system.lam, False)
            good_enough = new_objective < objective
        if good_enough or sweep_length == 0 or point.control.interrupted:
            for j in each(candidates):
                point.coef[j] = step.trial[j]
            return loss, new_objective, attempt
        if is_inexact:  # the comparison itself may be at fault, so start again without that shortcut
            is_inexact = False
            objective = evaluate_exactly(sub, point, step, candidates, system.lam)[1]
            highest = _no_worse_than(sub, point, candidates, objective)
        else:
            attempt += 1
