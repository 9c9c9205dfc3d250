"""Ranks and clusters for the sorted L1 norm of u = factor * |w|. A cluster is a set of equal, non-zero magnitudes.

The penalty's `parameters` are its weights, and a variable's label is its output.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Vector
from bgpath.interfaces.kernel_helpers import largest_size
from bgpath.interfaces.penalty_kernels import PenaltyKernels
from bgpath.penalties.slope.sorting import SORTING_LISTS, SORTING_REALS, sort_from_ranks
from bgpath.runtime.jit import each, inlined, kernel, routine, unsigned

# The other rows of `reals`, by variable unless they say otherwise.
(
    SIZE,  # u
    DIRECTION,  # the change in w that raises u by 1
    OUTWARD,  # the gradient along DIRECTION
    KEY,  # to sort by
    SIGNED_FACTOR,  # Newton's method: u / w
    POOL_SIZE,  # by pool of adjacent violators
    POOL_WEIGHT,
) = range(SORTING_REALS, REAL_ROWS := SORTING_REALS + 7)
# The other rows of `lists`: a sorted list, and each variable's last rank in three orders.
ORDER, SIZE_RANK, GRADIENT_RANK, ZERO_RANK = range(SORTING_LISTS, LIST_ROWS := SORTING_LISTS + 4)
NEAR_ENTRY = 0.99  # a zero may move only if its gradient has this fraction of its rank's weight
TIE = 1e-14  # with penalty factors, equal magnitudes differ by this much rounding


@inlined
def n_outputs(penalty: PenaltyKernels) -> int:
    return len(penalty.state)


@routine
def rank_nonzero(penalty: PenaltyKernels, coef: Vector, candidates: Indices, output: int) -> int:
    """Put one output's non-zero variables in ORDER, by falling SIZE, and count them. Near ties are made exact."""
    sizes = penalty.reals[SIZE]
    order = penalty.lists[ORDER]
    count = 0
    for j in each(candidates):
        sizes[j] = penalty.limits.factor[j] * abs(coef[j])
        order[unsigned(count)] = j
        count += (coef[j] != 0) & (penalty.labels[j] == output)
    order = order[:count]
    sort_from_ranks(penalty, order, sizes, penalty.lists[SIZE_RANK])
    above = math.inf
    for j in each(order):
        if sizes[j] >= above * (1 - TIE):
            sizes[j] = above
        above = sizes[j]
    return count


@inlined
def set_outward_gradient(penalty: PenaltyKernels, j: int, coef: float, gradient: float) -> None:
    """Set DIRECTION and OUTWARD. From zero, the direction is the gradient's, unless a bound of 0 forbids that."""
    direction = math.copysign(1 / penalty.limits.factor[j], coef if coef != 0 else gradient)
    can_move = coef != 0 or largest_size(penalty, j, gradient) > 0
    penalty.reals[DIRECTION, j] = direction
    penalty.reals[OUTWARD, j] = gradient * direction if can_move else 0.0


@routine
def append_zeros(
    penalty: PenaltyKernels, coef: Vector, gradient: Vector, candidates: Indices, output: int, count: int
) -> int:
    """Put one output's zero candidates in ORDER after `count` others, with their OUTWARD. Returns the new count."""
    for j in each(candidates):
        if coef[j] == 0 and penalty.labels[j] == output:
            set_outward_gradient(penalty, j, 0.0, gradient[j])
            penalty.lists[ORDER, count] = j
            count += 1
    return count


@routine
def rank_near_support(
    penalty: PenaltyKernels, coef: Vector, gradient: Vector, candidates: Indices, output: int, lam: float
) -> int:
    """Put in ORDER one output's non-zero variables, and then the zeros that are near to entering. Returns how many."""
    n_nonzero = rank_nonzero(penalty, coef, candidates, output)
    n_candidates = append_zeros(penalty, coef, gradient, candidates, output, n_nonzero)
    zeros = penalty.lists[ORDER, n_nonzero:n_candidates]
    sort_from_ranks(penalty, zeros, penalty.reals[OUTWARD], penalty.lists[ZERO_RANK])
    count = n_nonzero
    for at, j in enumerate(zeros):
        if penalty.reals[OUTWARD, j] > NEAR_ENTRY * lam * penalty.parameters[n_nonzero + at]:
            count = n_nonzero + at + 1
    return count


@inlined
def cluster_end(penalty: PenaltyKernels, order: Indices, first: int) -> int:
    """The first rank after `first` that has another SIZE."""
    stop = first + 1
    while stop < len(order) and penalty.reals[SIZE, order[stop]] == penalty.reals[SIZE, order[first]]:
        stop += 1
    return stop


@inlined
def weight_sum(penalty: PenaltyKernels, first: int, stop: int) -> float:
    """The norm's slope along a cluster that holds these ranks."""
    total = 0.0
    for weight in penalty.parameters[first:stop]:
        total += weight
    return total


@kernel
def value(penalty: PenaltyKernels, coef: Vector, candidates: Indices) -> float:
    total = 0.0
    for output in range(n_outputs(penalty)):
        order = penalty.lists[ORDER, : rank_nonzero(penalty, coef, candidates, output)]
        for rank, j in enumerate(order):
            total += penalty.parameters[rank] * penalty.reals[SIZE, j]
    return total
