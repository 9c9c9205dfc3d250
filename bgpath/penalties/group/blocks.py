"""The value and the gap of l1 * sum(u) + the sum over blocks of weight * norm_p(u), where u = factor * |w|.

A variable's label is the number of its block.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Vector
from bgpath.interfaces.kernel_helpers import is_at_bound, largest_size
from bgpath.interfaces.penalty_kernels import PenaltyKernels
from bgpath.penalties.group.norms import dual_norm, power, thresholded_norm
from bgpath.runtime.jit import each, inlined, kernel, routine, unsigned
from bgpath.runtime.simd import fill

L1, P = range(2)  # `parameters`
# The rows of `reals`, by variable unless they say otherwise.
(
    WEIGHT,  # of its block
    SIZE,  # u, or |gradient| / factor
    GRADIENT,
    SAVED,  # the sweep: a coefficient to go back to
    DIRECTION,
    NORM_GRADIENT,  # Newton's method
    MOVING_NORM,  # of its block, if that is Euclidean and no bound holds a part of it; else 0
    RANK_ONE,
    CORRECTION,
    BLOCK_SUM,  # by block
) = range(REAL_ROWS := 10)
ORDER, STOP = range(LIST_ROWS := 2)  # the rows of `lists`: the candidates block by block, and where each block ends


@routine
def sort_into_blocks(penalty: PenaltyKernels, coef: Vector, candidates: Indices) -> int:
    """A counting sort of the candidates, which also sets their SIZE to u. Returns how many blocks have any."""
    order = penalty.lists[ORDER]
    stop = penalty.lists[STOP]
    n_blocks = 0
    is_sorted = True  # as it is when each block has entered the working set whole
    last_label = -1
    for at, j in enumerate(each(candidates)):
        penalty.reals[SIZE, j] = penalty.limits.factor[j] * abs(coef[j])
        order[at] = j
        n_blocks += penalty.labels[j] != last_label
        stop[unsigned(n_blocks - 1)] = at + 1
        is_sorted &= penalty.labels[j] >= last_label
        last_label = penalty.labels[j]
    if is_sorted:
        return n_blocks

    fill(stop, 0)
    for j in each(candidates):
        stop[penalty.labels[j]] += 1
    start = 0
    for label in range(len(stop)):
        count = stop[label]
        stop[label] = start
        start += count
    for j in each(candidates):
        order[stop[penalty.labels[j]]] = j
        stop[penalty.labels[j]] += 1
    n_blocks = 0
    previous_stop = 0
    for label in range(len(stop)):
        if stop[label] > previous_stop:
            previous_stop = stop[n_blocks] = stop[label]
            n_blocks += 1
    return n_blocks


@inlined
def span_of(penalty: PenaltyKernels, b: int) -> slice:
    """Where in ORDER the b-th block that `sort_into_blocks` found lies."""
    start = penalty.lists[STOP, b - 1] if b > 0 else 0
    return slice(start, penalty.lists[STOP, b])


@inlined
def block_norm(penalty: PenaltyKernels, block: Indices) -> float:
    """The p-norm of its SIZE."""
    return thresholded_norm(penalty.reals[SIZE], block, penalty.parameters[P], 0.0)


@inlined
def gradient_dual_norm(penalty: PenaltyKernels, block: Indices) -> float:
    """The dual norm of a block's GRADIENT, less any entry that a bound of 0 forbids. It overwrites SIZE."""
    sizes = penalty.reals[SIZE]
    gradient = penalty.reals[GRADIENT]
    for j in each(block):
        can_follow = largest_size(penalty, j, gradient[j]) > 0
        sizes[j] = abs(gradient[j]) / penalty.limits.factor[j] if can_follow else 0.0
    return dual_norm(sizes, block, penalty.parameters[L1], penalty.reals[WEIGHT, block[0]], penalty.parameters[P])


@kernel
def value(penalty: PenaltyKernels, coef: Vector, candidates: Indices) -> float:
    total = 0.0
    for b in range(sort_into_blocks(penalty, coef, candidates)):
        block = penalty.lists[ORDER][span_of(penalty, b)]
        total += penalty.reals[WEIGHT, block[0]] * block_norm(penalty, block)
    for j in each(candidates):
        total += penalty.parameters[L1] * penalty.reals[SIZE, j]
    return total


@kernel
def gap(
    penalty: PenaltyKernels, coef: Vector, gradient: Vector, candidates: Indices, lam: float
) -> tuple[float, float]:
    """f is a norm, so s = min(1, lam / the dual norm of g), and the share is lam f(w) - s g . w.

    Where a coefficient is at a bound, the bound's multiplier first takes what the gradient has beyond f's slope.
    """
    l1 = penalty.parameters[L1]
    p = penalty.parameters[P]
    sizes = penalty.reals[SIZE]
    remaining = penalty.reals[GRADIENT]
    largest_dual_norm = lam
    f = inner_product = 0.0
    for b in range(sort_into_blocks(penalty, coef, candidates)):
        block = penalty.lists[ORDER][span_of(penalty, b)]
        norm = block_norm(penalty, block)
        weight = penalty.reals[WEIGHT, block[0]]
        f += weight * norm
        for j in each(block):
            remaining[j] = gradient[j]
            if coef[j] * gradient[j] > 0 and is_at_bound(penalty, j, coef[j]):
                slope = lam * penalty.limits.factor[j] * (l1 + weight * power(sizes[j] / norm, p - 1))
                remaining[j] = math.copysign(min(abs(gradient[j]), slope), coef[j])
            f += l1 * sizes[j]
            if coef[j] != 0 or largest_size(penalty, j, remaining[j]) > 0:
                inner_product += remaining[j] * coef[j]
        largest_dual_norm = max(largest_dual_norm, gradient_dual_norm(penalty, block))
    scale = lam / largest_dual_norm
    return scale, lam * f - scale * inner_product
