"""Coordinate descent for a sum of block norms.

A norm has a kink only where its whole block is zero. Elsewhere coordinate descent is exact, so a sweep needs just two
more moves: setting a block to zero, and starting one from zero. See Friedman, Hastie and Tibshirani (2010,
arXiv:1001.0736).
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices
from bgpath.interfaces.kernel_helpers import clip_to_bounds, curvature_by_trial, is_inside_bounds, largest_size
from bgpath.interfaces.penalty_kernels import KKT_MARGIN, SETTLED, PenaltyKernels
from bgpath.interfaces.quadratic_model import QuadraticModel, current_gradient, set_coef
from bgpath.penalties.group.blocks import (
    DIRECTION,
    GRADIENT,
    L1,
    ORDER,
    SAVED,
    SIZE,
    WEIGHT,
    P,
    block_norm,
    gradient_dual_norm,
    sort_into_blocks,
    span_of,
)
from bgpath.penalties.group.norms import power, thresholded_norm
from bgpath.runtime.jit import each, inlined, kernel, routine

NEGLIGIBLE = 1e-15  # a size, beside its block's norm
MAX_ROOT_STEPS = 100
ROOT_PRECISION = 1e-7  # of Newton's last step; the error after it is the square of this
NEARLY_ZERO_BLOCK = 1.05  # an estimated KKT ratio below which a non-zero block is tested for being zero


@inlined
def _start_block(penalty: PenaltyKernels, model: QuadraticModel, block: Indices, lam: float) -> float:
    """Move a zero block in its direction of steepest descent, as far as is best. Its SIZE is |gradient| / factor."""
    l1 = penalty.parameters[L1]
    p = penalty.parameters[P]
    sizes = penalty.reals[SIZE]
    gradient = penalty.reals[GRADIENT]
    direction = penalty.reals[DIRECTION]
    norm = thresholded_norm(sizes, block, p / (p - 1), lam * l1)
    gradient_along = 0.0
    slope_along = penalty.reals[WEIGHT, block[0]]  # the direction's p-norm is 1
    longest = math.inf
    for j in each(block):
        size = power(max(sizes[j] - lam * l1, 0.0) / norm, 1 / (p - 1))
        direction[j] = math.copysign(size, gradient[j]) / penalty.limits.factor[j] if size > NEGLIGIBLE else 0.0
        gradient_along += gradient[j] * direction[j]
        slope_along += l1 * size
        if direction[j] != 0:
            longest = min(longest, largest_size(penalty, j, gradient[j]) / abs(direction[j]))
    curvature = curvature_by_trial(model, block, direction, gradient_along, gradient_along)
    length = min(max(gradient_along - lam * slope_along, 0.0) / curvature, longest) if curvature > 0 else 0.0
    for j in block:
        set_coef(model, j, clip_to_bounds(penalty, j, length * direction[j]))
    return curvature * length * length / 2


@routine
def _try_zero(penalty: PenaltyKernels, model: QuadraticModel, block: Indices, lam: float, was_zero: bool) -> float:
    """Leave a block at zero if that is optimal. If not, put it back where it was, or start it. Returns the decrease."""
    for j in block:
        penalty.reals[SAVED, j] = model.coef[j]
        set_coef(model, j, 0.0)
    for j in block:
        penalty.reals[GRADIENT, j] = current_gradient(model, j)
    if not gradient_dual_norm(penalty, block) > lam * (1 + KKT_MARGIN):
        return 0.0
    if was_zero:
        return _start_block(penalty, model, block, lam)
    for j in block:
        set_coef(model, j, penalty.reals[SAVED, j])
    return 0.0


@inlined
def _norm_of_two(one: float, other: float, p: float) -> float:
    larger = max(one, other)
    return larger * power(1 + power(min(one, other) / larger, p), 1 / p) if larger > 0 else 0.0


@inlined
def _best_size(z: float, curvature: float, weight: float, p: float, rest: float, guess: float) -> float:
    """The u >= 0 at which curvature * u + weight * (u / norm_p(u, rest))^(p - 1) = z, by safeguarded Newton steps."""
    low = max(z - weight, 0.0) / curvature
    high = z / curvature
    if rest == 0 or weight == 0:
        return low
    if z < weight:
        ratio = power(z / weight, 1 / (p - 1))
        high = min(high, rest * ratio / power(1 - power(ratio, p), 1 / p))
    if high < NEGLIGIBLE * rest:
        return 0.0
    u = guess if low < guess < high else high
    for _ in range(MAX_ROOT_STEPS):
        norm = _norm_of_two(u, rest, p)
        slope = power(u / norm, p - 1)
        excess = curvature * u + weight * slope - z
        if excess > 0:
            high = u
        else:
            low = u
        step = excess / (curvature + weight * (p - 1) * slope / u * (1 - slope * u / norm))
        if abs(step) <= ROOT_PRECISION * u:
            return min(max(u - step, low), high)
        u = u - step if low < u - step < high else (low + high) / 2
    return u


@inlined
def _descend_within(
    penalty: PenaltyKernels, model: QuadraticModel, block: Indices, lam: float, full_sweep: bool
) -> float:
    """Coordinate descent within a block, unless it is zero."""
    factor = penalty.limits.factor
    sizes = penalty.reals[SIZE]
    p = penalty.parameters[P]
    for j in each(block):
        sizes[j] = factor[j] * abs(model.coef[j])
    norm = block_norm(penalty, block)
    if not norm > 0:
        return 0.0
    decrease = 0.0
    for j in block:
        old = model.coef[j]
        left_to_newton = not full_sweep and old != 0 and is_inside_bounds(penalty, j, old)
        if left_to_newton or not model.diagonal[j] > 0:
            continue
        # The norm of the rest of the block: by subtraction, unless that would cancel.
        old_size = sizes[j]
        sizes[j] = 0.0
        fraction = power(old_size / norm, p) if old_size > 0 else 0.0
        rest = norm * power(1 - fraction, 1 / p) if fraction < 0.5 else block_norm(penalty, block)

        gradient_at_zero = current_gradient(model, j) + model.diagonal[j] * old
        size = 0.0
        if abs(gradient_at_zero) > lam * penalty.threshold[j] * (1 + KKT_MARGIN):
            unit = lam * factor[j]
            z = abs(gradient_at_zero) / unit - penalty.parameters[L1]
            size = _best_size(z, model.diagonal[j] / (unit * factor[j]), penalty.reals[WEIGHT, j], p, rest, old_size)
        decrease += set_coef(model, j, clip_to_bounds(penalty, j, math.copysign(size / factor[j], gradient_at_zero)))
        sizes[j] = factor[j] * abs(model.coef[j])
        norm = _norm_of_two(sizes[j], rest, p)
    return decrease


@inlined
def _kkt_ratio(penalty: PenaltyKernels, model: QuadraticModel, block: Indices, lam: float, shrinkage: float) -> float:
    """A block's KKT ratio if it shrank by this fraction, estimated as if its columns were orthogonal."""
    for j in each(block):
        penalty.reals[GRADIENT, j] = model.gradient[j] + shrinkage * model.diagonal[j] * model.coef[j]
    return gradient_dual_norm(penalty, block) / lam


@kernel
def sweep(penalty: PenaltyKernels, model: QuadraticModel, candidates: Indices, lam: float, full_sweep: bool) -> float:
    decrease = 0.0
    for b in range(sort_into_blocks(penalty, model.coef, candidates)):
        block = penalty.lists[ORDER][span_of(penalty, b)]
        is_zero = True
        for j in each(block):
            is_zero &= model.coef[j] == 0
        moves_whole = full_sweep
        if full_sweep or is_zero or penalty.unsteady_hessian:
            ratio_at_zero = _kkt_ratio(penalty, model, block, lam, 1.0)
            if is_zero and not ratio_at_zero > 1:
                continue
            if penalty.unsteady_hessian and not full_sweep:
                ratio = _kkt_ratio(penalty, model, block, lam, 0.0)
                moves_whole = not abs(ratio - 1) < SETTLED * (ratio_at_zero - ratio)
            if is_zero or (moves_whole and ratio_at_zero < NEARLY_ZERO_BLOCK):
                decrease += _try_zero(penalty, model, block, lam, is_zero)
        if moves_whole or penalty.parameters[L1] > 0 or not penalty.unsteady_hessian:
            decrease += _descend_within(penalty, model, block, lam, moves_whole)
    return decrease
