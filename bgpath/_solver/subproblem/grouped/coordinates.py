"""Coordinates in which Newton's method sees grouped outputs as an ordinary problem.

A Householder reflection (Golub and Van Loan, 2013, Matrix Computations, 5.1) turns each non-zero feature's variables
into one radial coordinate, along W_j, and others that are tangential to it. To second order, the feature's norm is

    radial + |tangential|^2 / (2 a_j).

So the penalty's own manifold describes the radial coordinates, and each tangential one has slope 0 and curvature
f'_j / a_j. The radial coordinate takes the place of the feature's first variable.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Vector
from bgpath._solver.subproblem.grouped.norms import (
    EXPANDED,
    FEATURES,
    LOSS_CURVATURE,
    LOWER,
    MULTIPLIER,
    N_NONZERO,
    NONZERO,
    OLD_NORM,
    PIVOT,
    REFLECTOR,
    UPPER,
    VARIABLES,
    clip_to_signs,
    list_features,
    norm_of,
    rescale,
    variables_of,
)
from bgpath._solver.subproblem.state import NewtonSystem, Point, Step, Subproblem
from bgpath.interfaces.kernel_helpers import tangential_scale
from bgpath.interfaces.penalty_kernels import ActiveManifold, penalty_manifold
from bgpath.runtime.jit import inlined, kernel, routine, unsigned, virtual
from bgpath.runtime.simd import copy, fill

# As a fraction of the loss's. Where a concave penalty is flat, adding one number to a feature in every class changes
# nothing, and rounding would drive Newton's step far that way.
LEAST_TANGENTIAL_CURVATURE = 1e-8


@inlined
def _n_nonzero(sub: Subproblem) -> int:
    return sub.grouped.lists[N_NONZERO, 0]


@routine
def _choose_reflection(sub: Subproblem, coef: Vector, first: int, norm: float) -> None:
    """Find the v for which I - vv' turns a feature's coefficients onto the axis of their largest, the pivot.

    A coefficient of zero then keeps its own axis, so one that a sign constraint holds is easily left out.
    """
    reflector = sub.grouped.reals[REFLECTOR]
    pivot = first
    for j in range(first, first + sub.n_outputs):
        if abs(coef[j]) > abs(coef[pivot]):
            pivot = j
    scale = 1 / math.sqrt(1 + abs(coef[pivot]) / norm)
    for j in range(first, first + sub.n_outputs):
        reflector[j] = coef[j] / norm * scale
    reflector[pivot] += math.copysign(scale, coef[pivot])
    sub.grouped.lists[PIVOT, first] = pivot


@inlined
def _reflect(sub: Subproblem, values: Vector, first: int) -> None:
    reflector = sub.grouped.reals[REFLECTOR]
    product = 0.0
    for j in range(unsigned(first), unsigned(first + sub.n_outputs)):
        product += reflector[j] * values[j]
    for j in range(unsigned(first), unsigned(first + sub.n_outputs)):
        values[j] -= product * reflector[j]


@routine
def _to_coordinates(sub: Subproblem, values: Vector) -> None:
    """In place, for every non-zero feature: reflect, and swap the radial coordinate to the front."""
    for first in sub.grouped.lists[NONZERO, : _n_nonzero(sub)]:
        pivot = sub.grouped.lists[PIVOT, first]
        _reflect(sub, values, first)
        radial = -math.copysign(1.0, sub.grouped.reals[REFLECTOR, pivot]) * values[pivot]
        values[pivot] = values[first]
        values[first] = radial


@inlined
def _from_coordinates(sub: Subproblem, values: Vector, first: int) -> None:
    """The inverse, for one feature."""
    pivot = sub.grouped.lists[PIVOT, first]
    radial = values[first]
    values[first] = values[pivot]
    values[pivot] = -math.copysign(1.0, sub.grouped.reals[REFLECTOR, pivot]) * radial
    _reflect(sub, values, first)


@inlined
def _set_multipliers(
    sub: Subproblem, gradient: Vector, manifold: ActiveManifold, n_active: int, n_tied: int, lam: float
) -> None:
    """Set MULTIPLIER to f'_j. Where norms are tied, f has no such derivative, and the gradient estimates it."""
    multiplier = sub.grouped.reals[MULTIPLIER]
    for first in manifold.active[:n_active]:
        multiplier[first] = manifold.slope[first]
    for tied in manifold.tied[:n_tied]:
        for first in (tied, manifold.representative[tied]):
            multiplier[first] = max(gradient[first] / lam, sub.penalty.threshold[first])


@inlined
def _add_tangential(sub: Subproblem, step: Step, manifold: ActiveManifold, first: int, n_active: int) -> int:
    """List a feature's tangential coordinates after `n_active` others, and return the new number."""
    reals = sub.grouped.reals
    pivot = sub.grouped.lists[PIVOT, first]
    least_curvature = LEAST_TANGENTIAL_CURVATURE * reals[LOSS_CURVATURE, first]
    for variable in range(first, first + sub.n_outputs):
        is_held = step.swept[variable] == 0 and (reals[LOWER, variable] == 0 or reals[UPPER, variable] == 0)
        if variable == pivot or is_held:
            continue
        j = pivot if variable == first else variable  # `_to_coordinates` has swapped these two places
        manifold.active[n_active] = j
        manifold.slope[j] = 0.0
        manifold.curvature[j] = max(reals[MULTIPLIER, first] / step.origin[first], least_curvature)
        manifold.lower[j] = -math.inf
        manifold.upper[j] = math.inf
        n_active += 1
    return n_active


@inlined
def n_variables_in_use(sub: Subproblem) -> int:
    """The length of the list in VARIABLES, once the coordinates have been chosen."""
    return sub.n_free + sub.n_outputs * _n_nonzero(sub)


@inlined
def _list_variables(sub: Subproblem) -> None:
    """Put in VARIABLES the unpenalised ones, and those of the non-zero features."""
    variables = sub.grouped.lists[VARIABLES]
    for j in range(sub.n_free):
        variables[j] = j
    for at in range(_n_nonzero(sub)):
        for k in range(sub.n_outputs):
            variables[sub.n_free + at * sub.n_outputs + k] = sub.grouped.lists[NONZERO, at] + k


@virtual
def enter_coordinates(
    at: int, sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, penalised: Indices, lam: float
) -> tuple[int, int]:
    raise NotImplementedError


@kernel
def enter(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, penalised: Indices, lam: float
) -> tuple[int, int]:
    """Choose coordinates at `step.swept`, and describe the manifold there. Returns its numbers of active and tied.

    It puts `step.origin`, `step.base` and `point.gradient` in the new coordinates.
    """
    nonzero = sub.grouped.lists[NONZERO]
    features = sub.grouped.lists[FEATURES, : list_features(sub, penalised)]
    copy(step.swept[: sub.n_free], step.origin)
    n_nonzero = 0
    for first in features:
        norm = norm_of(step.swept[variables_of(sub, first)])
        fill(step.origin[variables_of(sub, first)], 0.0)
        step.origin[first] = norm
        copy(step.origin[variables_of(sub, first)], step.base[first:])
        if norm > 0:
            _choose_reflection(sub, step.swept, first, norm)
            nonzero[n_nonzero] = first
            n_nonzero += 1
    sub.grouped.lists[N_NONZERO, 0] = n_nonzero
    _to_coordinates(sub, point.gradient)
    _list_variables(sub)

    n_active, n_tied, _ = penalty_manifold(sub.penalty.manifold, sub.penalty, step.origin, features, True, manifold)
    _set_multipliers(sub, point.gradient, manifold, n_active, n_tied, lam)
    for first in sub.grouped.lists[NONZERO, : _n_nonzero(sub)]:
        sub.grouped.reals[OLD_NORM, first] = step.origin[first]
        sub.grouped.reals[LOSS_CURVATURE, first] = point.diagonal[first] / lam
        n_active = _add_tangential(sub, step, manifold, first, n_active)
    return n_active, n_tied


@virtual
def leave_coordinates(at: int, sub: Subproblem, point: Vector) -> None:
    raise NotImplementedError


@kernel
def leave(sub: Subproblem, point: Vector) -> None:
    """Turn a point's coordinates into coefficients, in place."""
    reals = sub.grouped.reals
    for first in sub.grouped.lists[NONZERO, : _n_nonzero(sub)]:
        radial = point[first]
        scale = tangential_scale(reals[OLD_NORM, first], radial, reals[MULTIPLIER, first], reals[LOSS_CURVATURE, first])
        for j in range(first + 1, first + sub.n_outputs):
            point[j] *= scale
        _from_coordinates(sub, point, first)
        for j in range(first, first + sub.n_outputs):
            point[j] = clip_to_signs(sub, j, point[j])
        # A tangential move lengthens the norm a little, which would take a coupled penalty off its manifold.
        if radial <= 0 or not sub.grouped.separable:
            rescale(point[variables_of(sub, first)], radial)


@virtual
def expand_coordinates(
    at: int, sub: Subproblem, manifold: ActiveManifold, system: NewtonSystem, vector: Vector
) -> None:
    raise NotImplementedError


@kernel
def expand(sub: Subproblem, manifold: ActiveManifold, system: NewtonSystem, vector: Vector) -> None:
    """Put in EXPANDED the change in the coefficients that a change in the active coordinates makes."""
    expanded = sub.grouped.reals[EXPANDED]
    copy(vector, expanded)
    for j in system.tied:
        expanded[j] = manifold.ratio[j] * vector[manifold.representative[j]]
    for first in sub.grouped.lists[NONZERO, : _n_nonzero(sub)]:
        _from_coordinates(sub, expanded, first)


@virtual
def project_on_coordinates(
    at: int, sub: Subproblem, manifold: ActiveManifold, system: NewtonSystem, gradient: Vector
) -> None:
    raise NotImplementedError


@kernel
def project(sub: Subproblem, manifold: ActiveManifold, system: NewtonSystem, gradient: Vector) -> None:
    """The transpose of `expand`, in place."""
    _to_coordinates(sub, gradient)
    for j in system.tied:
        gradient[manifold.representative[j]] += manifold.ratio[j] * gradient[j]
