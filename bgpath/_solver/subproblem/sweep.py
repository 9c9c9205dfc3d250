"""One pass of coordinate descent on the loss's quadratic model. The penalty moves its own variables."""

from __future__ import annotations

from bgpath._common.arrays import Indices, Vector
from bgpath._solver.linalg.parallel_ops import combine, dots
from bgpath._solver.subproblem.approximate import update_gradient
from bgpath._solver.subproblem.grouped.sweep import sweep_features
from bgpath._solver.subproblem.state import Point, Step, Subproblem
from bgpath.designs.columns import weighted_square
from bgpath.interfaces.loss import apply_hessian
from bgpath.interfaces.penalty_kernels import penalty_sweep
from bgpath.interfaces.quadratic_model import QuadraticModel, current_gradient, set_coef
from bgpath.runtime.jit import each, inlined, routine
from bgpath.runtime.simd import copy, fill

REFRESHED_SHARE = 16  # one in this many of the resting variables' diagonal entries is brought up to date in each round


@inlined
def _expand_about_swept(
    sub: Subproblem,
    point: Point,
    step: Step,
    candidates: Indices,
    start: Vector,
    from_residual: bool,
    may_approximate: bool,
) -> None:
    """Once non-zero variables have moved, Newton's model is expanded about the swept point. Set its gradient there.

    `start` is the model's residual before the sweep, and `step.rows` the one after it.
    """
    n_moved = 0
    for j in each(candidates):
        step.trial[j] = step.swept[j] - step.base[j]
        step.base[j] = step.swept[j]
        step.listed[n_moved] = j
        n_moved += step.trial[j] != 0
    if n_moved == 0 and not from_residual:
        return
    if not sub.loss.diagonal:  # the sweep had only a diagonal bound on the Hessian
        fill(step.rows, 0.0)
        combine(sub.team, sub.columns, step.listed[:n_moved], step.trial, step.rows)
        apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.rows)
        for i in range(len(start)):
            step.rows[i] = start[i] - step.rows[i]
    if may_approximate and sub.reference.gradient and not point.control.ill_conditioned:
        update_gradient(sub.reference.update, sub, point, step, candidates)
    else:
        dots(sub.team, sub.columns, candidates, step.rows, point.gradient)


@routine
def sweep(
    sub: Subproblem,
    point: Point,
    step: Step,
    candidates: Indices,
    to_sweep: Indices,
    lam: float,
    full_sweep: bool,
    may_approximate: bool,
) -> float:
    """Descend from `step.base` to `step.swept`, and return a lower bound on the model's decrease.

    Unless `full_sweep`, only the variables at or near a kink or a bound move, and Newton's method moves the rest.
    A penalty on blocks also moves those that have not settled.
    `to_sweep` lists the unpenalised variables, and then some or all of the other candidates.
    """
    _, lower, upper = sub.penalty.limits

    # The gap's projection has already taken a Newton step in the unpenalised variables, and left it in `base`.
    # Start from there, unless that step has broken a bound.
    out_of_bounds = False
    for j in range(sub.n_free):
        out_of_bounds |= not lower[j] <= step.base[j] <= upper[j]
    full_sweep |= out_of_bounds
    start_residual = point.residual if out_of_bounds else point.dual
    copy(start_residual, step.rows)
    for j in candidates:
        if j >= sub.n_free or out_of_bounds:
            step.base[j] = point.coef[j]
        step.swept[j] = step.base[j]
        is_interior = point.coef[j] != 0 and lower[j] < point.coef[j] < upper[j]
        will_move = full_sweep or not is_interior
        if sub.penalty.unsteady_hessian and not full_sweep:
            will_move = (j + point.control.n_rounds) % REFRESHED_SHARE == 0
        if point.diagonal[j] < 0 or (will_move and not sub.loss.quadratic):
            point.diagonal[j] = weighted_square(sub.columns, j, point.curvature[0])

    model = QuadraticModel(
        columns=sub.columns,
        coef=step.swept,
        residual=step.rows,
        weights=point.curvature[0],
        diagonal=point.diagonal,
        gradient=point.gradient,
        duplicate_of=sub.duplicate_of,
        image=step.image,
    )
    penalised = to_sweep[sub.n_free :]
    if sub.is_grouped:
        decrease = sweep_features(sub.grouped.kernels.sweep, sub, model, penalised, lam, full_sweep)
    else:
        decrease = penalty_sweep(sub.penalty.sweep, sub.penalty, model, penalised, lam, full_sweep)
    for j in range(sub.n_free):
        if point.diagonal[j] > 0 and (full_sweep or not lower[j] < step.swept[j] < upper[j]):
            best = step.swept[j] + current_gradient(model, j) / point.diagonal[j]
            decrease += set_coef(model, j, min(max(best, lower[j]), upper[j]))

    if full_sweep or sub.penalty.unsteady_hessian:
        _expand_about_swept(sub, point, step, candidates, start_residual, out_of_bounds, may_approximate)
    return decrease
