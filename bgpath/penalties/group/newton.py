"""Newton's method for a sum of block norms.

Where a block is not zero, its norm is smooth. Its Hessian is a diagonal less a term of rank one, v v', and v is kept in
RANK_ONE. That is zero for a variable with no penalty.
"""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp

from bgpath._common.arrays import Indices, Vector
from bgpath.interfaces.directions import Directions, stacked
from bgpath.interfaces.kernel_helpers import add_active, is_inside_bounds, tangential_scale
from bgpath.interfaces.penalty_kernels import ActiveManifold, PenaltyKernels
from bgpath.penalties.group.blocks import (
    BLOCK_SUM,
    CORRECTION,
    L1,
    MOVING_NORM,
    NORM_GRADIENT,
    ORDER,
    RANK_ONE,
    SIZE,
    WEIGHT,
    P,
    block_norm,
    sort_into_blocks,
    span_of,
)
from bgpath.penalties.group.norms import power
from bgpath.runtime.jit import each, inlined, kernel, unsigned
from bgpath.runtime.simd import fill

LEAST_DENOMINATOR = 1e-12  # in the Sherman-Morrison formula, where a norm's flat radial direction makes it vanish


@kernel
def describe_manifold(
    penalty: PenaltyKernels, coef: Vector, candidates: Indices, strict: bool, manifold: ActiveManifold
) -> tuple[int, int, bool]:
    """With r = u / norm, the norm has the gradient r^(p-1), and the Hessian (p - 1) / norm * (diag(r^(p-2)) - g g')."""
    factor = penalty.limits.factor
    l1 = penalty.parameters[L1]
    p = penalty.parameters[P]
    n_active = 0
    for b in range(sort_into_blocks(penalty, coef, candidates)):
        block = penalty.lists[ORDER][span_of(penalty, b)]
        norm = block_norm(penalty, block)
        if not norm > 0:
            continue
        weight = penalty.reals[WEIGHT, block[0]]
        kink_at_zero = l1 > 0 or len(block) == 1
        is_round = p == 2
        for j in block:
            is_round &= coef[j] == 0 or is_inside_bounds(penalty, j, coef[j])
        for j in block:
            if (coef[j] == 0 and kink_at_zero) or not is_inside_bounds(penalty, j, coef[j]):
                continue
            n_active = add_active(penalty, manifold, n_active, j, coef[j], kink_at_zero)
            penalty.reals[MOVING_NORM, j] = norm if is_round else 0.0
            ratio = penalty.reals[SIZE, j] / norm
            ratio_power = power(ratio, p - 2)
            signed_factor = math.copysign(factor[j], coef[j])
            hessian_scale = weight * (p - 1) / norm if ratio < 1 else 0.0  # a block of one is linear
            penalty.reals[NORM_GRADIENT, j] = signed_factor * ratio_power * ratio
            penalty.reals[RANK_ONE, j] = signed_factor * math.sqrt(hessian_scale) * ratio_power * ratio
            manifold.slope[j] = signed_factor * (l1 + weight * ratio_power * ratio)
            manifold.curvature[j] = hessian_scale * ratio_power * factor[j] ** 2
    return n_active, 0, False


@inlined
def _block_products(penalty: PenaltyKernels, active: Indices, one: Vector, other: Vector) -> None:
    """Set BLOCK_SUM to one . other for each block."""
    sums = penalty.reals[BLOCK_SUM]
    fill(sums, 0.0)
    if len(active) == 0:
        return
    label = penalty.labels[active[0]]
    total = 0.0
    for j in each(active):  # a block's variables mostly come together, so its sum can stay in a register
        if penalty.labels[j] != label:
            sums[label] += total
            label = penalty.labels[j]
            total = 0.0
        total += one[j] * other[j]
    sums[label] += total


@kernel
def rank_one_product(penalty: PenaltyKernels, active: Indices, lam: float, vector: Vector, out: Vector) -> None:
    """`coupling_product`."""
    _block_products(penalty, active, penalty.reals[RANK_ONE], vector)
    sums = penalty.reals[BLOCK_SUM]
    rank_one = penalty.reals[RANK_ONE]
    for j in each(active):
        out[j] -= lam * rank_one[j] * sums[unsigned(penalty.labels[j])]


@kernel
def rank_one_entries(penalty: PenaltyKernels, lam: float, i: int, others: Indices, out: Vector) -> None:
    """`coupling_entries`."""
    rank_one = penalty.reals[RANK_ONE]
    for p, j in enumerate(others):
        if penalty.labels[j] == penalty.labels[i]:
            out[p] -= lam * rank_one[i] * rank_one[j]


@kernel
def sherman_morrison(
    penalty: PenaltyKernels, active: Indices, lam: float, inverse_diagonal: Vector, first: bool, out: Vector
) -> None:
    """`precondition`, exactly: (D - lam v v')^-1 = D^-1 + lam D^-1 v v' D^-1 / (1 - lam v' D^-1 v), block by block."""
    correction = penalty.reals[CORRECTION]
    sums = penalty.reals[BLOCK_SUM]
    if first:
        for j in each(active):
            correction[j] = penalty.reals[RANK_ONE, j] * inverse_diagonal[j]
        _block_products(penalty, active, penalty.reals[RANK_ONE], correction)
        for j in each(active):
            denominator = max(1 - lam * sums[penalty.labels[j]], LEAST_DENOMINATOR)
            correction[j] = lam * correction[j] / denominator
    _block_products(penalty, active, penalty.reals[RANK_ONE], out)
    for j in each(active):
        out[j] += correction[j] * sums[unsigned(penalty.labels[j])]


@kernel
def follow_norms(penalty: PenaltyKernels, active: Indices, lam: float, weights: Vector, coef: Vector) -> None:
    """`retract`. A block that now points against its old direction has passed its kink, so it stops at zero.

    The step across a Euclidean block's direction is scaled as `tangential_scale` says.
    """
    factor = penalty.limits.factor
    norm_gradient = penalty.reals[NORM_GRADIENT]
    _block_products(penalty, active, norm_gradient, coef)
    for j in each(active):
        if factor[j] == 0:
            continue
        new_norm = penalty.reals[BLOCK_SUM, unsigned(penalty.labels[j])]  # to first order
        old_norm = penalty.reals[MOVING_NORM, j]
        if new_norm < 0:
            coef[j] = 0.0
        elif old_norm > 0:
            radial = new_norm * norm_gradient[j] / factor[j] ** 2
            stiffness = lam * penalty.reals[WEIGHT, j] * factor[j] ** 2
            coef[j] = radial + (coef[j] - radial) * tangential_scale(old_norm, new_norm, stiffness, weights[j])


def with_radial_directions(penalty: PenaltyKernels, active: Indices, directions: Directions) -> Directions:
    """One more direction for each block, which makes the Hessian diagonal.

    By the Sherman-Morrison formula, diag(curvature) - v v' has the inverse of a diagonal Hessian with the extra
    direction v / curvature. A norm is linear along it, unless a bound holds part of the block.
    """
    rank_one = penalty.reals[RANK_ONE, active]
    places = np.flatnonzero(rank_one * directions.curvature)
    if not len(places):
        return directions
    radial = rank_one[places] / directions.curvature[places]
    labels, row = np.unique(penalty.labels[active[places]], return_inverse=True)
    mixing = sp.csr_array((radial, (row, places)), (len(labels), len(active)))
    extra = Directions(mixing @ directions.vectors, np.maximum(1 - mixing @ rank_one, 0), mixing @ directions.slope)
    return stacked([directions, extra])
