"""From Newton's target for one convex step to the fixed point of them all, with the signs held.

Reweighting converges only linearly, and very slowly where the penalty's concavity nearly cancels the loss's curvature.
So the loss's quadratic model plus the concave penalty itself is minimised by nonlinear conjugate gradients (Fletcher
and Reeves, 1964, Comput. J. 7, 149). The preconditioner is the convex step's Cholesky factor, with which
an iteration starts as one more reweighting would. Where that factor is exact, no column is read.

Along a line this objective is piecewise quadratic, so each step goes exactly to its first minimum, across any stretch
of negative curvature. A variable that reaches zero or a bound is held there.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Vector
from bgpath._solver.linalg.cholesky import Factor, add_solution, delete
from bgpath._solver.reweighting.weights import FIRST_KNOT, GAMMA, PENALTY_FACTOR, concavity, own_lambda, weight_at
from bgpath._solver.subproblem.hessian import add_image, finish_product, prepare_products
from bgpath._solver.subproblem.heuristics import has_constant_hessian
from bgpath._solver.subproblem.state import RIGHT_SIDE, NewtonSystem, Point, Step, Subproblem
from bgpath.interfaces.penalty_kernels import ActiveManifold, PenaltyKernels
from bgpath.runtime.jit import each, inlined, kernel, routine
from bgpath.runtime.simd import fill

# The rows of `PenaltyKernels.reals`. H is the convex step's Hessian.
(
    CONVEX_RESIDUAL,  # the negative gradient of the convex step's model, at the target
    RESIDUAL,  # the same, with the concave penalty
    PRECONDITIONED,
    PRODUCT,  # H times that
    SEARCH,
    SEARCH_PRODUCT,
    BEND_START,  # the step lengths between which a variable is between the knots
    BEND_END,
) = range(N_ROWS := 8)

# With an exact factor the model is the objective, and iterations are cheap. They go on to this fraction of lambda.
EXACT_RESIDUAL = 1e-11
MOST_EXACT_ITERATIONS = 200
# Otherwise they go on to this fraction of the largest residual that they have met.
FORCING = 0.01
MOST_ITERATIONS = 25


@inlined
def _is_penalised(penalty: PenaltyKernels, j: int) -> bool:
    """Of a grouped feature's coordinates, only the radial one is."""
    return penalty.constants[PENALTY_FACTOR, j] > 0


@inlined
def _slope_lost(penalty: PenaltyKernels, step: Step, manifold: ActiveManifold, j: int) -> float:
    """The convex step's slope less the penalty's own at the target, over lambda."""
    if not _is_penalised(penalty, j):
        return 0.0
    slope = math.copysign(weight_at(penalty, j, abs(step.target[j])), manifold.slope[j])
    return manifold.slope[j] - slope


@routine
def _list_moving(step: Step, manifold: ActiveManifold, system: NewtonSystem, factor: Factor, out: Indices) -> int:
    """List and count the variables that are free to move. -1 if the active-set step has yet to stop some."""
    count = 0
    for j in system.active:
        if system.factored and factor.position[j] < 0:
            continue
        if manifold.lower[j] <= step.target[j] <= manifold.upper[j]:
            out[count] = j
            count += 1
        elif system.factored:
            return -1
    return count


@routine
def _apply_hessian(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, system: NewtonSystem, vector: Vector
) -> None:
    """PRODUCT = H vector."""
    fill(step.rows, 0.0)
    add_image(sub, point, step, manifold, system, vector)
    finish_product(sub, point, step, manifold, system, vector, sub.penalty.reals[PRODUCT])
    point.control.n_iterations += 1


@routine
def _measure_convex_residual(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, system: NewtonSystem
) -> None:
    """Where the target is inexact. Without a factor, this first clips it, as the line search would."""
    reals = sub.penalty.reals
    change = reals[PRECONDITIONED]
    for j in each(system.active):
        step.target[j] = min(max(step.target[j], manifold.lower[j]), manifold.upper[j])
        change[j] = step.target[j] - step.base[j]
    prepare_products(sub, point, step, manifold, system)
    _apply_hessian(sub, point, step, manifold, system, change)
    for j in each(system.active):
        reals[CONVEX_RESIDUAL, j] = step.scratch[RIGHT_SIDE, j] - reals[PRODUCT, j]


@routine
def _precondition(
    sub: Subproblem, step: Step, manifold: ActiveManifold, system: NewtonSystem, factor: Factor, moving: Indices
) -> None:
    residual = sub.penalty.reals[RESIDUAL]
    out = sub.penalty.reals[PRECONDITIONED]
    fill(out, 0.0)
    if system.factored:
        add_solution(factor, residual, out)
        return
    for j in each(moving):
        diagonal = step.weight[j] + system.lam * manifold.curvature[j]
        out[j] = residual[j] / diagonal if diagonal > 0 else 0.0


@routine
def _first_edge(step: Step, manifold: ActiveManifold, moving: Indices, search: Vector) -> tuple[float, int]:
    """The longest step that stays on the manifold, and the place in `moving` of the variable that ends it."""
    longest = math.inf
    first = -1
    for place, j in enumerate(moving):
        if search[j] != 0:
            edge = manifold.upper[j] if search[j] > 0 else manifold.lower[j]
            length = max((edge - step.target[j]) / search[j], 0.0)
            if length < longest:
                longest = length
                first = place
    return longest, first


@routine
def _list_bending(penalty: PenaltyKernels, step: Step, manifold: ActiveManifold, moving: Indices, out: Indices) -> int:
    """List and count the variables that are between the knots somewhere along SEARCH, and note where."""
    reals = penalty.reals
    count = 0
    for j in moving:
        if not _is_penalised(penalty, j) or reals[SEARCH, j] == 0:
            continue
        growth = reals[SEARCH, j] if manifold.slope[j] > 0 else -reals[SEARCH, j]
        to_first = (penalty.parameters[FIRST_KNOT] * own_lambda(penalty, j) - abs(step.target[j])) / growth
        to_last = (penalty.parameters[GAMMA] * own_lambda(penalty, j) - abs(step.target[j])) / growth
        reals[BEND_START, j] = min(to_first, to_last)
        reals[BEND_END, j] = max(to_first, to_last)
        out[count] = j
        count += reals[BEND_END, j] > 0
    return count


@routine
def _first_minimum(
    penalty: PenaltyKernels, bending: Indices, descent: float, convex_curvature: float, longest: float
) -> tuple[float, bool]:
    """The step length along SEARCH, where the objective starts to fall at the rate `descent`.

    Also returns whether the step is within one quadratic piece.
    """
    reals = penalty.reals
    start = 0.0
    while start < longest:
        end = longest
        squares = 0.0
        for j in each(bending):
            if reals[BEND_START, j] > start:
                end = min(end, reals[BEND_START, j])
            elif reals[BEND_END, j] > start:
                end = min(end, reals[BEND_END, j])
                squares += reals[SEARCH, j] ** 2
        curvature = convex_curvature - concavity(penalty) * squares
        if curvature * (end - start) > descent:
            return start + descent / curvature, start == 0
        descent -= curvature * (end - start)
        start = end
    return longest, False


@routine
def _update_residual(
    penalty: PenaltyKernels, step: Step, manifold: ActiveManifold, moving: Indices, lam: float
) -> float:
    """Set RESIDUAL, and return its largest entry."""
    reals = penalty.reals
    largest = 0.0
    for j in each(moving):
        reals[RESIDUAL, j] = reals[CONVEX_RESIDUAL, j] + lam * _slope_lost(penalty, step, manifold, j)
        largest = max(largest, abs(reals[RESIDUAL, j]))
    return largest


@routine
def _next_direction(
    penalty: PenaltyKernels, moving: Indices, product: Vector, last_square: float
) -> tuple[float, float]:
    """Update SEARCH, given H times PRECONDITIONED. An infinite `last_square` forgets the earlier directions.

    Returns the residual's square in the preconditioner's norm, and the convex step's curvature along SEARCH.
    """
    reals = penalty.reals
    square = curvature = 0.0
    for j in each(moving):
        square += reals[RESIDUAL, j] * reals[PRECONDITIONED, j]
    momentum = square / last_square
    for j in each(moving):
        reals[SEARCH, j] = reals[PRECONDITIONED, j] + momentum * reals[SEARCH, j]
        reals[SEARCH_PRODUCT, j] = product[j] + momentum * reals[SEARCH_PRODUCT, j]
        curvature += reals[SEARCH, j] * reals[SEARCH_PRODUCT, j]
    return square, curvature


@kernel
def move_to_fixed_point(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    candidates: Indices,
) -> None:
    """The hook `refine_target`. It waits until the active-set step has brought the target onto the manifold."""
    penalty = sub.penalty
    reals = penalty.reals
    n_moving = _list_moving(step, manifold, system, factor, penalty.lists[1])
    if n_moving <= 0:
        return
    moving = penalty.lists[1, :n_moving]
    for row in (CONVEX_RESIDUAL, PRECONDITIONED, SEARCH, SEARCH_PRODUCT):
        fill(reals[row], 0.0)
    enough = EXACT_RESIDUAL * system.lam
    if not _update_residual(penalty, step, manifold, moving, system.lam) > enough:  # the weights have not changed
        return
    is_exact = system.factored and has_constant_hessian(sub)
    if not is_exact:
        _measure_convex_residual(sub, point, step, manifold, system)

    last_square = math.inf
    for _ in range(MOST_EXACT_ITERATIONS if is_exact else MOST_ITERATIONS):
        largest = _update_residual(penalty, step, manifold, moving, system.lam)
        if not largest > enough or point.control.interrupted:
            return
        if not is_exact:
            enough = max(enough, FORCING * largest)
        _precondition(sub, step, manifold, system, factor, moving)
        if not is_exact:
            _apply_hessian(sub, point, step, manifold, system, reals[PRECONDITIONED])
        square, curvature = _next_direction(penalty, moving, reals[RESIDUAL if is_exact else PRODUCT], last_square)
        if not (square > 0 and curvature > 0):
            return

        longest, place = _first_edge(step, manifold, moving, reals[SEARCH])
        bending = penalty.lists[0, : _list_bending(penalty, step, manifold, moving, penalty.lists[0])]
        length, is_quadratic = _first_minimum(penalty, bending, square, curvature, longest)
        if not length < math.inf:
            return
        for j in each(moving):
            moved = step.target[j] + length * reals[SEARCH, j]
            step.target[j] = min(max(moved, manifold.lower[j]), manifold.upper[j])
            reals[CONVEX_RESIDUAL, j] -= length * reals[SEARCH_PRODUCT, j]
        last_square = square if is_quadratic else math.inf
        if length == longest:
            held = moving[place]
            step.target[held] = manifold.upper[held] if reals[SEARCH, held] > 0 else manifold.lower[held]
            if system.factored:
                delete(factor, held)
            moving[place] = moving[-1]
            moving = moving[:-1]
