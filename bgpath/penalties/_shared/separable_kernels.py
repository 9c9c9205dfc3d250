"""Kernels for sum(factor * phi(|w|)), for any convex phi. They need its first two derivatives, not its conjugate."""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.interfaces.kernel_helpers import add_active, clip_to_bounds, is_inside_bounds, largest_size
from bgpath.interfaces.penalty_kernels import (
    KKT_MARGIN,
    ActiveManifold,
    Limits,
    PenaltyKernels,
    penalty_gap,
    penalty_manifold,
    penalty_sweep,
    penalty_value,
)
from bgpath.interfaces.quadratic_model import QuadraticModel, current_gradient, set_coef
from bgpath.runtime.jit import address, each, inlined, kernel, routine, virtual

TWO_ROUNDINGS = 4e-16
MAX_ROOT_STEPS = 200  # bisection alone needs fewer to reach rounding
MAX_NEWTON_STEPS = 8  # Newton's method has converged by then, unless it is cycling around a kink


@virtual
def shape_at(at: int, t: float, parameters: Vector) -> tuple[float, float, float]:
    """phi(t) - phi(0), phi'(t) and phi''(t), for t >= 0."""
    raise NotImplementedError


@inlined
def quadratic_shape(t: float, parameters: Vector) -> tuple[float, float, float]:
    linear, quadratic = parameters[0], parameters[1]
    return t * (linear + quadratic * t / 2), linear + quadratic * t, quadratic


@inlined
def _is_quadratic(penalty: PenaltyKernels) -> bool:
    """Then phi(t) is a t + b t^2 / 2, where `parameters` are a and b. It needs no call, and no search."""
    return penalty.function == 0


@inlined
def _phi(penalty: PenaltyKernels, t: float) -> tuple[float, float, float]:
    if _is_quadratic(penalty):
        return quadratic_shape(t, penalty.parameters)
    return shape_at(penalty.function, t, penalty.parameters)


@inlined
def _slope(penalty: PenaltyKernels, t: float) -> float:
    return _phi(penalty, t)[1]


@routine
def _prox(penalty: PenaltyKernels, z: float, curvature: float, guess: float) -> float:
    """The t > 0 at which curvature * t + phi'(t) = z, given that z > phi'(0). For the lasso it is soft thresholding.

    Otherwise it is found by Newton's method, safeguarded by bisection.
    """
    if _is_quadratic(penalty):
        return (z - penalty.parameters[0]) / (curvature + penalty.parameters[1])
    low = 0.0
    high = (z - _slope(penalty, 0.0)) / curvature
    t = guess if 0 < guess < high else high
    for attempt in range(MAX_ROOT_STEPS):
        _, slope, second = _phi(penalty, t)
        excess = curvature * t + slope - z
        if abs(excess) <= TWO_ROUNDINGS * z or high - low <= TWO_ROUNDINGS * high:
            break
        # As phi' increases, the root is within excess / curvature of t.
        if excess > 0:
            low = max(low, t - excess / curvature)
            high = t
        else:
            low = t
            high = min(high, t - excess / curvature)
        newton = t - excess / (curvature + second)
        makes_progress = low <= newton <= high and abs(newton - t) > 1e-3 * (high - low)
        t = newton if makes_progress and attempt < MAX_NEWTON_STEPS else (low + high) / 2
    return t


@kernel
def _sweep(penalty: PenaltyKernels, model: QuadraticModel, candidates: Indices, lam: float, full_sweep: bool) -> float:
    """Cyclic coordinate descent (Friedman, Hastie, Hoefling and Tibshirani, 2007, Ann. Appl. Stat. 1, 302)."""
    decrease = 0.0
    for j in candidates:
        old = model.coef[j]
        curvature = model.diagonal[j]
        left_to_newton = not full_sweep and old != 0 and is_inside_bounds(penalty, j, old)
        twin = model.duplicate_of[j]
        left_to_twin = twin != j and old == 0 and is_inside_bounds(penalty, twin, model.coef[twin])
        if left_to_newton or left_to_twin or not curvature > 0:
            continue
        gradient_at_zero = current_gradient(model, j) + curvature * old
        weight = lam * penalty.limits.factor[j]
        size = 0.0
        if abs(gradient_at_zero) > lam * penalty.threshold[j] * (1 + KKT_MARGIN):
            size = _prox(penalty, abs(gradient_at_zero) / weight, curvature / weight, abs(old))
        decrease += set_coef(model, j, clip_to_bounds(penalty, j, math.copysign(size, gradient_at_zero)))
    return decrease


@kernel
def _value(penalty: PenaltyKernels, coef: Vector, candidates: Indices) -> float:
    total = 0.0
    for j in each(candidates):
        if coef[j] != 0:
            total += penalty.limits.factor[j] * _phi(penalty, abs(coef[j]))[0]
    return total


@kernel
def _manifold(
    penalty: PenaltyKernels, coef: Vector, candidates: Indices, strict: bool, manifold: ActiveManifold
) -> tuple[int, int, bool]:
    """Each variable between its bounds is active, unless it sits on a kink at zero."""
    factor = penalty.limits.factor
    n_active = 0
    for j in each(candidates):
        kink_at_zero = penalty.threshold[j] > 0
        if (coef[j] == 0 and kink_at_zero) or not is_inside_bounds(penalty, j, coef[j]):
            continue
        n_active = add_active(penalty, manifold, n_active, j, coef[j], kink_at_zero)
        _, slope, second = _phi(penalty, abs(coef[j]))
        manifold.slope[j] = math.copysign(factor[j] * slope, coef[j])
        manifold.curvature[j] = factor[j] * second
    return n_active, 0, False


@routine
def _fenchel_gap(penalty: PenaltyKernels, t: float, z: float, end: float) -> float:
    """An upper bound on phi(t) + phi*(z) - z t, where phi is confined to [0, end].

    By convexity it is at most |z - phi'(t)| times the distance from t to any point at which phi' has passed z. That
    needs no conjugate, and has no cancellation.
    """
    _, slope, second = _phi(penalty, t)
    mismatch = z - slope
    sign = 1.0 if mismatch > 0 else -1.0
    furthest = end - t if mismatch > 0 else t
    if mismatch == 0 or furthest == 0:
        return abs(mismatch) * furthest

    # Start a little beyond Newton's estimate of the distance, and never at one that rounding would lose.
    distance = 1.5 * abs(mismatch) / second if second > 0 else 1e-3 * furthest
    distance = max(min(distance, furthest) + 1e-15 * t, 1e-15 * furthest)
    while distance < furthest and sign * (_slope(penalty, t + sign * distance) - z) < 0:
        distance *= 4
    distance = min(distance, furthest)
    # At a kink of phi the slope leaps past z at once, so a far shorter distance may do.
    negligible = 1e-12 * t * z
    while distance * abs(mismatch) > negligible > 0 and sign * (_slope(penalty, t + sign * distance / 8) - z) >= 0:
        distance /= 8
    return abs(mismatch) * distance


@kernel
def _gap(
    penalty: PenaltyKernels, coef: Vector, gradient: Vector, candidates: Indices, lam: float
) -> tuple[float, float]:
    """Scale the gradient until none is steeper than phi is at `far`, and add up each variable's Fenchel gap.

    phi* is finite up to the slope B, which phi may reach only at infinity. Stopping at the slope that it has beyond the
    largest coefficient keeps every search short, and costs nothing at the optimum.
    """
    factor = penalty.limits.factor
    far = 0.0
    for j in each(candidates):
        far = max(far, 2 * abs(coef[j]))
    steepest = _slope(penalty, far)
    scale = 1.0
    for j in each(candidates):
        is_held_by_bound = not largest_size(penalty, j, gradient[j]) > far  # then phi* is finite at any slope
        if not is_held_by_bound and scale * abs(gradient[j]) > lam * factor[j] * steepest:
            scale = lam * factor[j] * steepest / abs(gradient[j])

    share = 0.0
    for j in each(candidates):
        t = abs(coef[j])
        z = scale * abs(gradient[j])
        end = min(largest_size(penalty, j, gradient[j]), far)
        weight = lam * factor[j]
        if coef[j] * gradient[j] < 0:  # on the wrong side: first count the way back to zero
            share += weight * _phi(penalty, t)[0] + z * t
            t = 0.0
        if _is_quadratic(penalty):
            mismatch = z - weight * _slope(penalty, t)
            second = weight * penalty.parameters[1]
            distance = end - t if mismatch > 0 else -t  # to the maximum in the conjugate
            if abs(mismatch) < second * abs(distance):
                distance = mismatch / second
            share += distance * (mismatch - second * distance / 2)
        else:
            share += weight * _fenchel_gap(penalty, t, z / weight, end)
    return scale, share


@kernel
def tabulate(shape: int, parameters: Vector, sizes: Vector, out: Matrix) -> None:
    """Put `shape_at` each size in a column of `out`."""
    for i in range(len(sizes)):
        out[0, i], out[1, i], out[2, i] = shape_at(shape, sizes[i], parameters)


def bind(limits: Limits, slope_at_zero: float, parameters: Vector, shape: int) -> PenaltyKernels:
    """`shape` is the address of a kernel that answers `shape_at`, or 0 for `quadratic_shape`."""
    return PenaltyKernels(
        value=address(penalty_value, _value),
        gap=address(penalty_gap, _gap),
        sweep=address(penalty_sweep, _sweep),
        manifold=address(penalty_manifold, _manifold),
        limits=limits,
        threshold=slope_at_zero * limits.factor,
        piecewise_linear=shape == 0 and not parameters[1],
        parameters=parameters,
        function=shape,
    )
