"""The dual point of a convex step: the residual, projected off the unpenalised columns and the flat ones.

It is `duality_gap.project_residual` for a set of columns that is large and keeps changing, so no factor is built for
it. Conjugate gradients take the Newton step, preconditioned by whatever factor the solver has. They read the exact
columns, and go on until each of those gradients is only rounding.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices
from bgpath._solver.linalg.cholesky import Factor, add_solution
from bgpath._solver.linalg.parallel_ops import combine, dots
from bgpath._solver.subproblem.duality_gap import gradient_noise, has_long_changes, long_changes_matter
from bgpath._solver.subproblem.state import Point, Step, Subproblem
from bgpath.designs.columns import weighted_square
from bgpath.interfaces.loss import apply_hessian
from bgpath.runtime.jit import each, routine
from bgpath.runtime.simd import copy, fill, inner

# Rows of `PenaltyKernels.reals`.
GRADIENT, PRECONDITIONED, SEARCH, CHANGE, DIAGONAL = range(5)

WELL_WITHIN_NOISE = 0.1  # the aim. The gradients of a feature's outputs add up to that of a redundant one.
LAST_ITERATIONS = 3  # that may be spent on that aim with the gradients already within their noise
MOST_FACTORED_ITERATIONS = 100
# With the diagonal. One for each variable would do in exact arithmetic, but near copies need far more.
LEAST_ITERATION_LIMIT = 2000
ITERATIONS_PER_VARIABLE = 5


@routine
def _largest_gradient(sub: Subproblem, point: Point, free: Indices) -> float:
    """Set GRADIENT from the dual point, and return the largest for a column of norm 1."""
    gradient = sub.penalty.reals[GRADIENT]
    dots(sub.team, sub.columns, free, point.dual, gradient)
    largest = 0.0
    for j in each(free):
        if sub.norm[j] > 0:
            largest = max(largest, abs(gradient[j]) / sub.norm[j])
    return largest


@routine
def _precondition(sub: Subproblem, point: Point, factor: Factor, free: Indices, use_factor: bool) -> float:
    """Set PRECONDITIONED, and return its product with GRADIENT. The diagonal serves where the factor does not."""
    reals = sub.penalty.reals
    fill(reals[PRECONDITIONED], 0.0)
    if use_factor:
        add_solution(factor, reals[GRADIENT], reals[PRECONDITIONED])
    square = 0.0
    for j in free:
        if not use_factor or factor.position[j] < 0:
            if reals[DIAGONAL, j] == 0:
                reals[DIAGONAL, j] = weighted_square(sub.columns, j, point.curvature[0])
            reals[PRECONDITIONED, j] = reals[GRADIENT, j] / reals[DIAGONAL, j] if reals[DIAGONAL, j] > 0 else 0.0
        square += reals[GRADIENT, j] * reals[PRECONDITIONED, j]
    return square


@routine
def _take_newton_step(
    sub: Subproblem, point: Point, step: Step, factor: Factor, free: Indices, use_factor: bool
) -> tuple[int, bool]:
    """Set `point.dual`, and CHANGE to the step. Returns the iterations, and whether only rounding is left."""
    reals = sub.penalty.reals
    for row in (GRADIENT, SEARCH, CHANGE, DIAGONAL):
        fill(reals[row], 0.0)
    copy(point.residual, point.dual)
    noise = gradient_noise(len(point.dual), inner(point.dual, point.dual))
    last_square = math.inf
    limit = MOST_FACTORED_ITERATIONS if use_factor else LEAST_ITERATION_LIMIT + ITERATIONS_PER_VARIABLE * len(free)
    iterations = n_within_noise = 0
    while True:
        largest = _largest_gradient(sub, point, free)
        n_within_noise += largest <= noise
        is_enough = largest <= WELL_WITHIN_NOISE * noise or n_within_noise > LAST_ITERATIONS
        if is_enough or iterations >= limit or point.control.interrupted:
            break
        square = _precondition(sub, point, factor, free, use_factor)
        descent = 0.0
        for j in each(free):
            reals[SEARCH, j] = reals[PRECONDITIONED, j] + square / last_square * reals[SEARCH, j]
            descent += reals[GRADIENT, j] * reals[SEARCH, j]
        fill(step.rows, 0.0)
        combine(sub.team, sub.columns, free, reals[SEARCH], step.rows)
        copy(step.rows, step.image)
        apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.image)
        curvature = inner(step.rows, step.image)
        if not (square > 0 and curvature > 0):
            break
        length = descent / curvature
        for j in each(free):
            reals[CHANGE, j] += length * reals[SEARCH, j]
        for i in range(len(point.dual)):
            point.dual[i] -= length * step.image[i]
        last_square = square
        iterations += 1
    return iterations, largest <= noise


@routine
def project_off(sub: Subproblem, point: Point, step: Step, factor: Factor, free: Indices) -> tuple[float, bool]:
    """Set `point.dual` to the residual less H v, where v is the change in eta of a Newton step on these variables.

    Returns v'Hv, or infinity if the dual point proves nothing; and whether v is long, as it stays under separation.
    """
    use_factor = factor.size[0] > 0 and not sub.is_grouped  # a factor for grouped outputs has other coordinates
    while True:
        iterations, is_projected = _take_newton_step(sub, point, step, factor, free, use_factor)
        point.control.n_iterations += iterations
        if is_projected or not use_factor:
            break
        use_factor = False  # it magnifies the rounding along a dependency between columns, and the diagonal does not
    if iterations == 0:
        return 0.0 if is_projected else math.inf, False
    fill(step.rows, 0.0)
    combine(sub.team, sub.columns, free, sub.penalty.reals[CHANGE], step.rows)
    copy(step.rows, step.image)
    apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.image)
    decrement = abs(inner(step.rows, step.image))
    is_long = not sub.loss.quadratic and has_long_changes(step.rows, point.curvature[0])
    if not is_projected or (is_long and long_changes_matter(sub, point, step, free)):
        return math.inf, is_long
    return decrement, is_long
