"""Proximal gradient descent with momentum, which takes the place of a sweep where magnitudes tie in large numbers.

Under the sorted L1 norm, most of the many small clusters change at each lambda. Coordinate descent and the active-set
step find such changes one at a time, but one proximal map finds them all. So the quadratic model is descended by the
heavy-ball method (Polyak, 1964), with a proximal map after each step (Ochs, Chen, Brox and Pock, 2014, SIAM J. Imaging
Sci. 7, 1388). The gap is most sensitive to the few largest clusters, so Newton's method then finishes those alone.

Every column in use leans towards the residual, which gives the Hessian H one eigenvalue far above the others. So that
it does not limit the step, the metric is D / step + q q', where D is diagonal and q q' is H's part along the gradient.
The proximal map in that metric (Becker and Fadili, 2012, NIPS 25) is taken to first order from the one in D.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath._solver.linalg import parallel_ops, quantized
from bgpath._solver.subproblem.objective import evaluate_penalty
from bgpath._solver.subproblem.state import Control, Point, ProximalSpace, Step, Subproblem
from bgpath.designs.columns import Columns, weighted_square
from bgpath.interfaces.loss import apply_hessian
from bgpath.interfaces.penalty_kernels import ActiveManifold, list_movable, proximal_map
from bgpath.runtime.jit import address, each, inlined, kernel, reduction, routine, virtual
from bgpath.runtime.simd import aligned, fill, list_set, padded

FEWEST_MOVABLE = 30  # variables; fewer have too few ties for this to pay
LEADING = 80  # clusters that Newton's method moves. More would save few iterations, and their factor is seldom kept.
MOST_DESCENTS = 6  # for one lambda. Sweeps and full Newton steps then take over, and they always converge.
# Those take about as long for a lambda as twice this many iterations.
LEAST_ITERATIONS = 10
ITERATIONS_PER_DIMENSION = 0.75

# The step's length, in units of D^-1. It is cut if its product with a move's curvature nears 2 (1 + momentum).
LONGEST_STEP = 0.5  # which suits independent columns
UNSTABLE = 3.0
STABLE = 2.4
STEP_GROWTH = 1.05  # from one descent to the next
# One less the momentum, at the longest step. The flattest directions hardly affect the gap, and so need no more.
LEAST_FRICTION = 0.17
MOST_FRICTION = 0.4

# When to stop. The gap is about proportional to the KKT error, and the ratio is learnt along the path.
AIM = 0.8  # of the gap's goal
LEARNING_RATE = 0.4
NEWTON_GAIN = 3  # until then: how much further Newton's step is taken to cut the gap
LOOSEST_FORCING = 0.5
MODEL_FORCING = 0.01  # for a loss that is not quadratic, whose model holds no further

# The rows of `ProximalSpace.by_variable`. All are zero for the variables that do not move.
(
    INVERSE_METRIC,  # D^-1
    METRIC,
    STEEP,  # q
    STEEP_STEP,  # D^-1 q
    STEEP_IMAGE,  # that, times the derivative of the proximal map
    ITERATE,
    GRADIENT,  # of the model, there
    MOVE,  # from the iterate before
    PRODUCT,  # H times that
    PROPOSAL,
) = range(_ROWS := 10)

NO_PROXIMAL_SPACE = ProximalSpace(descend=0, quantized=quantized.UNUSED, by_variable=np.empty((0, 0)))


def proximal_space(columns: Columns, rounded: quantized.QuantizedColumns) -> ProximalSpace:
    by_variable = aligned((_ROWS, padded(len(columns.stop))))
    return ProximalSpace(descend=address(descend, _descend), quantized=rounded, by_variable=by_variable)


@virtual
def descend(
    at: int,
    sub: Subproblem,
    point: Point,
    step: Step,
    candidates: Indices,
    lam: float,
    gap: float,
    goal: float,
    turn: int,
) -> tuple[float, bool]:
    """A full `sweep`, which aims to take the gap to `goal`. If the model's decrease is 0, it has moved nothing.

    The flag says whether it got so far that Newton's method need only move the leading variables.
    """
    raise NotImplementedError


@routine
def _hessian_product(sub: Subproblem, point: Point, step: Step, moving: Indices, vector: Vector, out: Vector) -> None:
    rounded = sub.proximal.quantized
    fill(step.rows, 0.0)
    if len(rounded.codes) > 0:
        quantized.combine(sub.team, rounded, sub.columns, moving, vector, step.rows)
        apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.rows)
        quantized.dots(sub.team, rounded, sub.columns, moving, step.rows, out)
    else:
        parallel_ops.combine(sub.team, sub.columns, moving, vector, step.rows)
        apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.rows)
        parallel_ops.dots(sub.team, sub.columns, moving, step.rows, out)


@inlined
def _start(sub: Subproblem, point: Point, step: Step, moving: Indices) -> float:
    """Set the iterate, its gradient and D, which has H's diagonal on average. Returns D over the squared factors."""
    rows = sub.proximal.by_variable
    factor, lower, upper = sub.penalty.limits
    for row in range(_ROWS):
        fill(rows[row], 0.0)
    total = 0.0
    for j in each(moving):
        if point.diagonal[j] < 0 or not sub.loss.quadratic:
            point.diagonal[j] = weighted_square(sub.columns, j, point.curvature[0])
        total += point.diagonal[j] / factor[j] ** 2 if factor[j] > 0 else 0.0
    unit = total / (len(moving) - sub.n_free)
    for j in each(moving):
        rows[METRIC, j] = unit * factor[j] ** 2 if factor[j] > 0 else point.diagonal[j]
        can_move = rows[METRIC, j] > 0 and lower[j] < upper[j]  # a dependent unpenalised column is held at zero
        rows[INVERSE_METRIC, j] = 1 / rows[METRIC, j] if can_move else 0.0
        rows[ITERATE, j] = step.base[j]
        rows[GRADIENT, j] = point.gradient[j]
    return unit


@inlined
def _find_steep_direction(sub: Subproblem, point: Point, step: Step, moving: Indices) -> None:
    """q = H v / sqrt(v'Hv), where v is D^-1 times the support's gradient. Then H - q q' is positive semidefinite."""
    rows = sub.proximal.by_variable
    for j in each(moving):
        rows[PROPOSAL, j] = rows[INVERSE_METRIC, j] * rows[GRADIENT, j] * (rows[ITERATE, j] != 0)
    _hessian_product(sub, point, step, moving, rows[PROPOSAL], rows[STEEP])
    square = 0.0
    for j in each(moving):
        square += rows[PROPOSAL, j] * rows[STEEP, j]
    scale = 1 / math.sqrt(square) if square > 0 else 0.0
    for j in each(moving):
        rows[STEEP, j] *= scale
        rows[STEEP_STEP, j] = rows[INVERSE_METRIC, j] * rows[STEEP, j]


@reduction
def _propose(space: ProximalSpace, length: float, momentum: float) -> None:
    """The heavy ball's step, before the proximal map."""
    rows = space.by_variable
    iterate, move, gradient, inverse_metric = rows[ITERATE], rows[MOVE], rows[GRADIENT], rows[INVERSE_METRIC]
    proposal = rows[PROPOSAL]
    for j in range(len(proposal)):
        proposal[j] = iterate[j] + momentum * move[j] + length * inverse_metric[j] * gradient[j]


@reduction
def _steep_correction(space: ProximalSpace, length: float, momentum: float) -> float:
    """The multiple of STEEP_IMAGE that the term q q' of the metric takes from the mapped proposal."""
    rows = space.by_variable
    iterate, move, proposal, steep, image = rows[ITERATE], rows[MOVE], rows[PROPOSAL], rows[STEEP], rows[STEEP_IMAGE]
    along = curvature = 0.0
    for j in range(len(proposal)):
        along += steep[j] * (proposal[j] - iterate[j] - momentum * move[j])
        curvature += steep[j] * image[j]
    return length * along / (1 + length * curvature)


@reduction
def _accept(space: ProximalSpace, correction: float, momentum: float) -> float:
    """Move to the corrected proposal. Returns the squared distance, in D, from where momentum alone would have led."""
    rows = space.by_variable
    iterate, move, proposal, metric, image = rows[ITERATE], rows[MOVE], rows[PROPOSAL], rows[METRIC], rows[STEEP_IMAGE]
    square = 0.0
    for j in range(len(proposal)):
        new = proposal[j] - correction * image[j]
        new = new if new * proposal[j] > 0 else 0.0
        change = new - iterate[j]
        square += metric[j] * (change - momentum * move[j]) ** 2
        move[j] = change
        iterate[j] = new
    return square


@reduction
def _update_gradient(space: ProximalSpace) -> float:
    """Returns the curvature of H - q q' along the move, relative to D."""
    rows = space.by_variable
    move, gradient, product, metric, steep = rows[MOVE], rows[GRADIENT], rows[PRODUCT], rows[METRIC], rows[STEEP]
    curvature = along = square = 0.0
    for j in range(len(move)):
        gradient[j] -= product[j]
        curvature += move[j] * product[j]
        along += move[j] * steep[j]
        square += metric[j] * move[j] * move[j]
    return (curvature - along * along) / square


@inlined
def _list_moving(sub: Subproblem, point: Point, step: Step, candidates: Indices, lam: float) -> int:
    """List and count the unpenalised and the movable variables: in ascending order, so each thread keeps its own."""
    at = sub.penalty.hooks.list_movable
    n_movable = list_movable(at, sub.penalty, point.coef, point.gradient, candidates[sub.n_free :], lam, step.listed)
    fill(step.flags, False)
    fill(step.flags[: sub.n_free], True)
    for j in each(step.listed[:n_movable]):
        step.flags[j] = True
    return list_set(step.flags, step.listed)


@inlined
def _momentum(sub: Subproblem, dimension: int, length: float) -> float:
    """For independent columns, the best is the manifold's dimension over the rows. Correlation calls for more."""
    friction = min(max(1 - dimension / sub.magnitudes.n_rows, LEAST_FRICTION), MOST_FRICTION)
    return 1 - friction * math.sqrt(length / LONGEST_STEP)


@inlined
def _error_goal(sub: Subproblem, control: Control, first_error: float, gap: float, goal: float, turn: int) -> float:
    """The KKT error at which the gap is likely to be `goal`, after Newton's step."""
    if turn > 0:
        error = AIM * control.proximal_error * goal / gap
    elif control.gap_per_error > 0:
        error = AIM * goal / control.gap_per_error
    else:
        error = NEWTON_GAIN * first_error * goal / gap
    least = 0.0 if sub.loss.quadratic else MODEL_FORCING * first_error
    return min(max(error, least), LOOSEST_FORCING * first_error)


@inlined
def _iterate(
    sub: Subproblem, point: Point, step: Step, moving: Indices, lam: float, gap: float, goal: float, turn: int
) -> bool:
    """Returns whether the KKT errors became small enough, within the iterations that a Newton method would cost."""
    control = point.control
    space = sub.proximal
    rows = space.by_variable
    at = sub.penalty.hooks.proximal_map
    n_movable = len(moving) - sub.n_free
    proposal = rows[PROPOSAL, : len(point.coef)]
    unit = _start(sub, point, step, moving)
    _find_steep_direction(sub, point, step, moving)

    length = min(STEP_GROWTH * control.proximal_step, LONGEST_STEP) if control.proximal_step > 0 else LONGEST_STEP
    momentum = error_goal = 0.0
    iteration = 0
    while True:
        _propose(space, length, momentum)
        weight = lam * length / unit
        dimension = proximal_map(at, sub.penalty, n_movable, weight, proposal, rows[STEEP_STEP], rows[STEEP_IMAGE])
        correction = _steep_correction(space, length, momentum)
        error = math.sqrt(_accept(space, correction, momentum)) / length
        _hessian_product(sub, point, step, moving, rows[MOVE], rows[PRODUCT])
        curvature = _update_gradient(space)

        if iteration == 0:
            error_goal = _error_goal(sub, control, error, gap, goal, turn)
        iteration += 1
        limit = LEAST_ITERATIONS + ITERATIONS_PER_DIMENSION * dimension
        if not error > error_goal or iteration >= limit or control.interrupted:
            control.n_iterations += iteration
            control.proximal_step = length
            control.proximal_error = error
            return error <= error_goal
        momentum = _momentum(sub, dimension, length)
        if curvature * length > UNSTABLE:
            length = STABLE / curvature
            momentum = 0.0


@kernel
def _descend(
    sub: Subproblem, point: Point, step: Step, candidates: Indices, lam: float, gap: float, goal: float, turn: int
) -> tuple[float, bool]:
    space = sub.proximal
    for j in each(candidates[sub.n_free :]):  # the gap's projection has set the others
        step.base[j] = point.coef[j]
    moving = step.listed[: _list_moving(sub, point, step, candidates, lam)]
    if len(moving) - sub.n_free < FEWEST_MOVABLE:
        return 0.0, False
    if len(space.quantized.codes) > 0:
        quantized.load(sub.team, space.quantized, sub.columns, moving)
    has_converged = _iterate(sub, point, step, moving, lam, gap, goal, turn)

    # Momentum does not descend at every step, so the result has to be checked.
    gradient = space.by_variable[GRADIENT]
    decrease = 0.0
    for j in each(candidates):
        step.swept[j] = step.base[j]
    for j in each(moving):
        step.swept[j] = space.by_variable[ITERATE, j]
        decrease += (point.gradient[j] + gradient[j]) / 2 * (step.swept[j] - step.base[j])
    decrease += lam * (evaluate_penalty(sub, step.base, candidates) - evaluate_penalty(sub, step.swept, candidates))
    if not decrease > 0:
        return 0.0, False
    for j in each(moving):
        point.gradient[j] = gradient[j]
        step.base[j] = step.swept[j]
    return decrease, has_converged


@routine
def keep_leading(sub: Subproblem, step: Step, manifold: ActiveManifold, n_active: int, n_tied: int) -> tuple[int, int]:
    """Hold all but the LEADING penalised variables of the manifold. Returns its new numbers of active and of tied."""
    is_kept = step.listed  # by variable
    n_kept = 0
    for at in range(n_active):
        j = manifold.active[at]
        is_kept[j] = at < LEADING or j < sub.n_free
        manifold.active[n_kept] = j
        n_kept += is_kept[j]
    n_still_tied = 0
    for j in manifold.tied[:n_tied]:
        manifold.tied[n_still_tied] = j
        n_still_tied += is_kept[manifold.representative[j]]
    return n_kept, n_still_tied


@inlined
def learn_from_gap(control: Control, gap: float) -> None:
    """Take in the gap that followed a descent and a Newton step on the leading variables."""
    observed = gap / control.proximal_error
    if 0 < observed < math.inf:
        known = control.gap_per_error if control.gap_per_error > 0 else observed
        control.gap_per_error = known * (observed / known) ** LEARNING_RATE
