"""The four kernels of a concave penalty. The value is its own, and the others are those of the convex step."""

from __future__ import annotations

import math

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath._common.quick import filled
from bgpath._solver.reweighting import acceleration
from bgpath._solver.reweighting.solve import solve_to_fixed_point
from bgpath._solver.reweighting.weights import (
    FIRST_KNOT,
    GAMMA,
    LARGEST_SIZE,
    LASSO_GAP,
    LASSO_MANIFOLD,
    LASSO_SWEEP,
    PENALTY_FACTOR,
    own_lambda,
    rise,
    weight_at,
)
from bgpath._solver.subproblem.active_set import refine_target
from bgpath._solver.subproblem.solve import solve_one, take_rounds
from bgpath.interfaces.kernel_helpers import clip_to_bounds, is_at_bound, is_inside_bounds
from bgpath.interfaces.penalty_kernels import (
    KKT_MARGIN,
    ActiveManifold,
    NewtonHooks,
    PenaltyKernels,
    penalty_gap,
    penalty_manifold,
    penalty_sweep,
    penalty_value,
)
from bgpath.interfaces.quadratic_model import QuadraticModel, set_coef
from bgpath.runtime.jit import address, each, inlined, kernel, routine

FLAT = 1e-100  # stands for a weight of 0, which the lasso's kernels would divide by
# Among correlated columns, nearly all may violate at once, and Newton's method would have to stop most of them again.
MOST_ENTRANTS = 32  # in a round, besides a share of the variables in use
ENTRANTS_PER_VARIABLE = 0.25
MOST_HALVINGS = 20  # of the range of gains that may enter. Equal gains cannot be told apart by any number.


@routine
def _reweight(penalty: PenaltyKernels, coef: Vector, candidates: Indices) -> None:
    """Make the lasso's kernels answer for the convex step at `coef`."""
    for j in each(candidates):
        weight = max(weight_at(penalty, j, abs(coef[j])), FLAT)
        penalty.limits.factor[j] = weight
        penalty.threshold[j] = weight


@kernel
def _value(penalty: PenaltyKernels, coef: Vector, candidates: Indices) -> float:
    total = 0.0
    for j in each(candidates):
        if abs(coef[j]) > penalty.constants[LARGEST_SIZE, j]:
            return math.inf
        if coef[j] != 0:
            lam = own_lambda(penalty, j)
            at_unit_lambda = rise(abs(coef[j]) / lam, penalty.parameters[FIRST_KNOT], penalty.parameters[GAMMA])
            total += penalty.constants[PENALTY_FACTOR, j] * lam * at_unit_lambda
    return total


@kernel
def _gap(
    penalty: PenaltyKernels, coef: Vector, gradient: Vector, candidates: Indices, lam: float
) -> tuple[float, float]:
    """The convex step's, once the flat variables have no gradient left, as `certificate` sees to.

    Until then it only tells the solver when to stop, and counts each such gradient times its coefficient.
    """
    _reweight(penalty, coef, candidates)
    weighted = penalty.lists[0]
    n_weighted = 0
    flat_share = 0.0
    for j in candidates:
        if penalty.threshold[j] > FLAT:
            weighted[n_weighted] = j
            n_weighted += 1
        elif not (is_at_bound(penalty, j, coef[j]) and coef[j] * gradient[j] > 0):
            flat_share += abs(coef[j] * gradient[j])
    scale, share = penalty_gap(penalty.labels[LASSO_GAP], penalty, coef, gradient, weighted[:n_weighted], lam)
    return scale, share + flat_share


@inlined
def _move_alone(penalty: PenaltyKernels, model: QuadraticModel, j: int, lam: float) -> float:
    """How far a variable at zero or at a bound would move in the convex step, if no other did. 0 for the rest."""
    old = model.coef[j]
    twin = model.duplicate_of[j]
    is_left_to_newton = old != 0 and is_inside_bounds(penalty, j, old)
    is_left_to_twin = twin != j and old == 0 and is_inside_bounds(penalty, twin, model.coef[twin])
    if is_left_to_newton or is_left_to_twin or not model.diagonal[j] > 0:
        return 0.0
    gradient_at_zero = model.gradient[j] + model.diagonal[j] * old
    threshold = lam * penalty.threshold[j]
    if not abs(gradient_at_zero) > threshold * (1 + KKT_MARGIN):
        return -old
    size = (abs(gradient_at_zero) - threshold) / model.diagonal[j]
    return clip_to_bounds(penalty, j, math.copysign(size, gradient_at_zero)) - old


@routine
def _let_in_strongest(penalty: PenaltyKernels, model: QuadraticModel, candidates: Indices, lam: float) -> float:
    """Move to the mean of the best single moves, which descends by convexity. Newton's method takes them further.

    Unlike a cycle of coordinate descent, this does not favour the columns that come first.
    """
    moves = penalty.reals[0]
    best_gain = 0.0
    most = float(MOST_ENTRANTS)
    for j in candidates:
        moves[j] = _move_alone(penalty, model, j, lam)
        best_gain = max(best_gain, model.diagonal[j] * moves[j] ** 2)
        most += ENTRANTS_PER_VARIABLE * (model.coef[j] != 0)
    chosen = penalty.lists[0]
    count = 0
    for halvings in range(MOST_HALVINGS):
        count = 0
        for j in candidates:
            if model.diagonal[j] * moves[j] ** 2 > best_gain * (1 - 0.5**halvings):
                chosen[count] = j
                count += 1
        if count <= most:
            break
    decrease = 0.0
    for j in chosen[:count]:
        decrease += set_coef(model, j, clip_to_bounds(penalty, j, model.coef[j] + moves[j] / count))
    return decrease


@kernel
def _sweep(penalty: PenaltyKernels, model: QuadraticModel, candidates: Indices, lam: float, full_sweep: bool) -> float:
    """The convex step lies above the objective and touches it here, so whatever descends it descends both."""
    _reweight(penalty, model.coef, candidates)
    if full_sweep:
        return penalty_sweep(penalty.labels[LASSO_SWEEP], penalty, model, candidates, lam, True)
    return _let_in_strongest(penalty, model, candidates, lam)


@kernel
def _manifold(
    penalty: PenaltyKernels, coef: Vector, candidates: Indices, strict: bool, manifold: ActiveManifold
) -> tuple[int, int, bool]:
    """It leaves out the penalty's negative curvature, so Newton's system stays positive definite."""
    _reweight(penalty, coef, candidates)
    return penalty_manifold(penalty.labels[LASSO_MANIFOLD], penalty, coef, candidates, strict, manifold)


def reweighted(lasso: PenaltyKernels, first_knot: float, gamma: float) -> PenaltyKernels:
    """The kernels of a concave penalty, from the lasso's for the same variables."""
    factor = lasso.limits.factor
    return lasso._replace(
        value=address(penalty_value, _value),
        gap=address(penalty_gap, _gap),
        sweep=address(penalty_sweep, _sweep),
        manifold=address(penalty_manifold, _manifold),
        limits=lasso.limits._replace(factor=factor.copy()),
        hooks=NewtonHooks(
            refine_target=address(refine_target, acceleration.move_to_fixed_point),
            solve_one=address(solve_one, solve_to_fixed_point),
        ),
        parameters=np.array([*lasso.parameters, first_knot, gamma]),
        constants=np.array([factor, filled(len(factor), math.inf)]),
        labels=np.array([lasso.gap, lasso.sweep, lasso.manifold, address(solve_one, take_rounds)]),
        reals=np.zeros((acceleration.N_ROWS, len(factor))),
        lists=np.empty((2, len(factor)), np.int64),
    )
