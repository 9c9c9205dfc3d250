"""Coordinate descent over clusters, for the sorted L1 norm.

Plain coordinate descent stalls where magnitudes tie. So the unit of movement is a whole cluster, as in Larsson,
Klopfenstein, Massias and Wallin (2023, AISTATS 26), or the part of one that gains most by rising or falling. The
zeros count as a cluster too. A point is optimal when no such move gains, with or without bounds.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Vector
from bgpath.designs.column_lists import dots
from bgpath.designs.columns import length
from bgpath.interfaces.kernel_helpers import clip_to_bounds, curvature_by_trial, is_at_bound, largest_size
from bgpath.interfaces.penalty_kernels import KKT_MARGIN, PenaltyKernels
from bgpath.interfaces.quadratic_model import QuadraticModel, curvature_of_sum, move_residual, set_coef
from bgpath.penalties.slope.clusters import (
    DIRECTION,
    KEY,
    ORDER,
    OUTWARD,
    SIZE,
    cluster_end,
    n_outputs,
    rank_near_support,
    set_outward_gradient,
    weight_sum,
)
from bgpath.penalties.slope.sorting import sort_falling
from bgpath.runtime.jit import each, inlined, kernel, unsigned

# From this many variables, a Newton step costs as much as many passes, so a sweep makes several.
LARGE_SUPPORT = 250
PASSES_ON_LARGE_SUPPORT = 8
SAMPLED_COLUMNS = 8
LEAST_POSITIVE = 5e-324


@inlined
def _worth_summing(model: QuadraticModel, variables: Indices) -> bool:
    """Whether several columns hold so much that it pays to sum them first, and then to move along the sum."""
    if len(variables) == 1:
        return False
    stored = 0
    for j in variables[:SAMPLED_COLUMNS]:
        stored += length(model.columns, j)
    return stored > len(model.image)


@inlined
def _move_together(
    penalty: PenaltyKernels, model: QuadraticModel, order: Indices, first: int, stop: int, lam: float
) -> float:
    """Move the tied variables at `order[first:stop]` to their best common magnitude, keeping `order` sorted."""
    sizes = penalty.reals[SIZE]
    direction = penalty.reals[DIRECTION]
    weights = penalty.parameters
    moved = order[first:stop]
    gradient = 0.0
    highest = math.inf
    for j in each(moved):
        gradient += penalty.reals[OUTWARD, j]
        highest = min(highest, penalty.limits.factor[j] * largest_size(penalty, j, direction[j]))
    slope = weight_sum(penalty, first, stop)
    is_summed = _worth_summing(model, moved)
    if is_summed:
        curvature = curvature_of_sum(model, moved, direction)
    else:
        curvature = curvature_by_trial(model, moved, direction, gradient, abs(gradient) + lam * slope)

    # Pass one neighbour at a time, as each changes the ranks and so the slope.
    size = start = sizes[order[first]]
    is_rising = gradient > lam * slope
    while curvature > 0:
        best = start + (gradient - lam * slope) / curvature
        if is_rising:
            limit = min(sizes[order[first - 1]], highest) if first > 0 else highest
            size = min(max(best, size), limit)
            if size < limit or limit == highest:
                break
            first -= 1
            stop -= 1
            order[first], order[stop] = order[stop], order[first]
            slope += weights[first] - weights[stop]
        else:
            limit = sizes[order[stop]] if stop < len(order) else 0.0
            size = max(min(best, size), limit)
            if size > limit or limit == 0:
                break
            order[first], order[stop] = order[stop], order[first]
            slope += weights[stop] - weights[first]
            first += 1
            stop += 1

    if is_summed:
        move_residual(model, size - start)
    for j in order[first:stop]:
        sizes[j] = size
        new = clip_to_bounds(penalty, j, size * direction[j])
        if is_summed:
            model.coef[j] = new + 0.0  # the sum turns -0 into 0
        else:
            set_coef(model, j, new)
    return curvature * (size - start) ** 2 / 2


@inlined
def _best_part(
    penalty: PenaltyKernels, cluster: Indices, gradient: Vector, first: int, lam: float, rising: bool
) -> tuple[int, float]:
    """How many from the front of a sorted cluster gain most by rising, or from its back by falling, and a score.

    The score is the decrease that the move would make if the columns were orthonormal.
    """
    best_count = 0
    best_score = 0.0
    descent_rate = slope = 0.0
    for count in range(1, len(cluster) + 1):
        at = unsigned(count - 1 if rising else len(cluster) - count)
        own_slope = lam * penalty.parameters[unsigned(first) + at]
        descent_rate += (gradient[cluster[at]] - own_slope) * (1 if rising else -1)
        slope += own_slope
        score = (descent_rate / lam) ** 2 / count  # over lambda, so that no scale overflows
        is_better = (descent_rate > KKT_MARGIN * slope) & (score > best_score)
        best_count = count if is_better else best_count
        best_score = score if is_better else best_score
    return best_count, best_score


@inlined
def _improve_cluster(penalty: PenaltyKernels, model: QuadraticModel, order: Indices, first: int, lam: float) -> float:
    """Make the best move that the cluster starting at rank `first` has. Returns the decrease."""
    outward = penalty.reals[OUTWARD]
    rising_key = penalty.reals[KEY]  # OUTWARD, but for variables that a bound stops from rising
    stop = cluster_end(penalty, order, first)
    cluster = order[first:stop]
    dots(model.columns, cluster, model.residual, rising_key)
    any_at_bound = False
    for j in each(cluster):
        set_outward_gradient(penalty, j, model.coef[j], rising_key[j])
        at_bound = model.coef[j] != 0 and is_at_bound(penalty, j, model.coef[j])
        rising_key[j] = -math.inf if at_bound else outward[j]
        any_at_bound |= at_bound

    if len(cluster) > 1:
        sort_falling(penalty, cluster, outward)
    n_falling = 0
    falling_score = 0.0
    if model.coef[cluster[0]] != 0:
        n_falling, falling_score = _best_part(penalty, cluster, outward, first, lam, False)
    if any_at_bound:
        sort_falling(penalty, cluster, rising_key)
    n_rising, rising_score = _best_part(penalty, cluster, rising_key, first, lam, True)
    if n_rising == n_falling == 0:
        return 0.0

    if falling_score > rising_score:
        if any_at_bound:
            sort_falling(penalty, cluster, outward)
        first = stop - n_falling
    else:
        stop = first + n_rising
    return _move_together(penalty, model, order, first, stop, lam)


@kernel
def sweep(penalty: PenaltyKernels, model: QuadraticModel, candidates: Indices, lam: float, full_sweep: bool) -> float:
    """Visit the clusters from the largest magnitude down."""
    sizes = penalty.reals[SIZE]
    decrease = 0.0
    for output in range(n_outputs(penalty)):
        count = rank_near_support(penalty, model.coef, model.gradient, candidates, output, lam)
        order = penalty.lists[ORDER, :count]
        n_passes = 1 if len(order) < LARGE_SUPPORT else PASSES_ON_LARGE_SUPPORT
        for _ in range(n_passes):
            first = 0
            for _ in range(2 * len(order)):  # a cluster that moves down is met again, perhaps without end
                size = sizes[order[first]]
                own_decrease = _improve_cluster(penalty, model, order, first, lam)
                decrease += own_decrease
                # Go on to the next lower magnitude, or stay with the zeros while some of them rise.
                passed = size if size > 0 or own_decrease == 0 else LEAST_POSITIVE
                while first < len(order) and sizes[order[first]] >= passed:
                    first += 1
                if first == len(order):
                    break
    return decrease
