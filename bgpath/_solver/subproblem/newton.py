"""Newton's method on the active manifold, where the signs are fixed and the objective is smooth.

The system is (X'HX + lambda f'') step = X'r - lambda f', in the active variables. A Cholesky factor solves it outright
while the factor is exact. Where the Hessian has changed since, the old factor preconditions conjugate gradients. Where
the manifold is too large to factor, the diagonal does, for norms of blocks with the help of `deflation`.
"""

from __future__ import annotations

from bgpath._common.arrays import Indices
from bgpath._solver.linalg.cholesky import Factor, add_solution, restart
from bgpath._solver.subproblem import cost_model, heuristics
from bgpath._solver.subproblem.conjugate_gradients import FIRST_CONTRACTION, iterate_to_target
from bgpath._solver.subproblem.deflation import iterate_with_deflation
from bgpath._solver.subproblem.factoring import update_factor
from bgpath._solver.subproblem.hessian import uses_quantized_columns
from bgpath._solver.subproblem.state import RIGHT_SIDE, SOLUTION, NewtonSystem, Point, Step, Subproblem
from bgpath._solver.subproblem.tied_columns import sum_tied_columns
from bgpath.interfaces.penalty_kernels import ActiveManifold, coupling_product
from bgpath.runtime.jit import each, routine
from bgpath.runtime.simd import fill


@routine
def _set_right_side(sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, system: NewtonSystem) -> None:
    """The model's negative gradient at `step.base`. The penalty's derivatives were taken at `step.origin`."""
    right_side = step.scratch[RIGHT_SIDE]
    swept_change = step.scratch[SOLUTION]
    for j in each(system.active):
        swept_change[j] = step.origin[j] - step.base[j]
        right_side[j] = point.gradient[j] - system.lam * (manifold.slope[j] - manifold.curvature[j] * swept_change[j])
    if sub.penalty.hooks.coupling_product:
        at = sub.penalty.hooks.coupling_product
        coupling_product(at, sub.penalty, system.active, system.lam, swept_change, right_side)
    for j in each(system.tied):
        right_side[manifold.representative[j]] += manifold.ratio[j] * point.gradient[j]


@routine
def newton_target(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    candidates: Indices,
    forcing: float,
    damping: float,
    turn: int,
) -> None:
    """Set `step.target` to the minimum of the quadratic model on the manifold, as if that had no bounds.

    `forcing` is the fraction of the right-hand side that conjugate gradients may leave. `damping` times the loss's
    diagonal is added to the Hessian, as in the Levenberg-Marquardt method.
    """
    control = point.control
    factor_is_exact = system.factored and heuristics.has_constant_hessian(sub)
    for j in each(candidates):
        step.target[j] = step.origin[j]
        step.weight[j] = point.diagonal[j]
    for j in each(system.tied):
        step.weight[manifold.representative[j]] += manifold.ratio[j] ** 2 * point.diagonal[j]
    for j in each(system.active):
        step.target[j] = step.base[j]
        if not factor_is_exact:
            manifold.curvature[j] += damping * step.weight[j] / system.lam

    if sub.kernels.sum_tied_columns:
        at = sub.kernels.sum_tied_columns
        sum_tied_columns(at, sub.columns, manifold, system.active, system.tied, step.listed, sub.active_columns)
        fill(sub.quantized.step, 0.0)  # the copies are out of date
    fresh_factor = heuristics.needs_fresh_factor(sub, point, turn)
    if system.factored:
        if fresh_factor or factor.size[0] == 0 or cost_model.worth_refactoring(sub, point, len(system.active)):
            restart(factor, point.curvature)
            control.excess_iterations = 0.0
            control.contraction = FIRST_CONTRACTION
            control.step_length = 1.0
            factor_is_exact = True
        is_quantized = uses_quantized_columns(sub, point) and not heuristics.has_constant_hessian(sub)
        is_quantized &= turn < heuristics.PROVISIONAL_ROUNDS and not control.has_small_pivots
        update_factor(sub, sub.active_columns, point, step, manifold, system, factor, is_quantized)

    _set_right_side(sub, point, step, manifold, system)
    if factor_is_exact and (fresh_factor or not heuristics.may_have_near_copies(sub, point)):
        add_solution(factor, step.scratch[RIGHT_SIDE], step.target)
        return
    if cost_model.worth_deflating(sub, point, system):
        iterations = iterate_with_deflation(control.deflation_kernel, sub, point, step, manifold, system, forcing)
        if iterations >= 0:
            control.n_iterations += iterations
            cost_model.note_deflated_iterations(point, system, iterations)
            return
    at = sub.kernels.conjugate_gradients
    iterations = iterate_to_target(at, sub, point, step, manifold, system, factor, forcing)
    control.n_iterations += iterations
    cost_model.note_iterations(point, system, iterations)
