"""Small moves and look-ups for writing a penalty's kernels."""

from __future__ import annotations

from bgpath._common.arrays import Indices, Vector
from bgpath.interfaces.penalty_kernels import ActiveManifold, PenaltyKernels
from bgpath.interfaces.quadratic_model import QuadraticModel, current_gradient, set_coef
from bgpath.runtime.jit import each, inlined, routine

AT_BOUND = 1e-14  # a coefficient within this fraction of its bound is short of it by rounding alone
LEAST_CURVATURE = 1e-13  # as a fraction of the diagonal's: what a difference of two gradients can resolve


@inlined
def largest_size(penalty: PenaltyKernels, j: int, direction: float) -> float:
    """How large a variable's bounds let it be, on the side that `direction` points to."""
    return penalty.limits.upper[j] if direction > 0 else -penalty.limits.lower[j]


@inlined
def is_at_bound(penalty: PenaltyKernels, j: int, coef: float) -> bool:
    """For a non-zero coefficient."""
    return abs(coef) >= largest_size(penalty, j, coef) * (1 - AT_BOUND)


@inlined
def is_inside_bounds(penalty: PenaltyKernels, j: int, coef: float) -> bool:
    return penalty.limits.lower[j] < coef < penalty.limits.upper[j]


@inlined
def clip_to_bounds(penalty: PenaltyKernels, j: int, coef: float) -> float:
    return min(max(coef, penalty.limits.lower[j]), penalty.limits.upper[j])


@inlined
def add_active(
    penalty: PenaltyKernels, manifold: ActiveManifold, n_active: int, j: int, coef: float, kink_at_zero: bool
) -> int:
    """List j after `n_active` others, to move between its bounds and any kink at zero. Returns the new number."""
    manifold.active[n_active] = j
    manifold.lower[j] = 0.0 if kink_at_zero and coef > 0 else penalty.limits.lower[j]
    manifold.upper[j] = 0.0 if kink_at_zero and coef < 0 else penalty.limits.upper[j]
    return n_active + 1


@routine
def _gradient_along(model: QuadraticModel, variables: Indices, direction: Vector) -> float:
    total = 0.0
    for j in variables:
        if direction[j] != 0:
            total += direction[j] * current_gradient(model, j)
    return total


@inlined
def curvature_by_trial(
    model: QuadraticModel, variables: Indices, direction: Vector, gradient: float, typical_gradient: float
) -> float:
    """The model's curvature in a direction, from how a trial step changes the `gradient` along it.

    This reads only the rows that the columns have, which suits sparse ones. The step is as long as `typical_gradient`
    would call for. It is not undone, so the caller must then `set_coef` each variable to where it belongs.
    """
    diagonal = 0.0
    for j in each(variables):
        diagonal += model.diagonal[j] * direction[j] * direction[j]
    if len(variables) == 1 or not diagonal > 0:
        return diagonal
    for j in variables:
        set_coef(model, j, model.coef[j] + typical_gradient / diagonal * direction[j])
    fall = gradient - _gradient_along(model, variables, direction)
    return max(fall / typical_gradient, LEAST_CURVATURE) * diagonal


@inlined
def tangential_scale(old_norm: float, new_norm: float, stiffness: float, curvature: float) -> float:
    """What to multiply Newton's step across a block's direction by, given that the step changes its Euclidean norm.

    The penalty's gradient is `stiffness` times the direction. It keeps to Newton's prediction if the step across grows
    with the norm, and the loss's gradient does if the step is left alone. This weighs the two by their curvatures.
    """
    penalty_share = stiffness / (stiffness + curvature * old_norm) if stiffness > 0 else 0.0
    return 1 + penalty_share * (new_norm / old_norm - 1)
