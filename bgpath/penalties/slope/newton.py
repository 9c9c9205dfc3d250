"""Newton's method for the sorted L1 norm, which is linear while signs, clusters and their order stay the same.

Each cluster is one active variable, to which its others are tied. The active ones are listed by falling magnitude.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath.interfaces.kernel_helpers import add_active, is_at_bound, largest_size
from bgpath.interfaces.penalty_kernels import ActiveManifold, Collisions, PenaltyKernels
from bgpath.penalties.slope.clusters import (
    ORDER,
    POOL_SIZE,
    POOL_WEIGHT,
    SIGNED_FACTOR,
    SIZE,
    SPARE,
    cluster_end,
    n_outputs,
    rank_nonzero,
    weight_sum,
)
from bgpath.runtime.jit import each, inlined, kernel, unsigned


@inlined
def _keep_above(penalty: PenaltyKernels, coef: Vector, manifold: ActiveManifold, active: Indices, size: float) -> None:
    """End the manifold where any of these variables falls to this SIZE."""
    for j in each(active):
        if coef[j] > 0:
            manifold.lower[j] = size / penalty.limits.factor[j]
        else:
            manifold.upper[j] = -size / penalty.limits.factor[j]


@inlined
def _tie_cluster(
    penalty: PenaltyKernels, coef: Vector, manifold: ActiveManifold, cluster: Indices, representative: int, n_tied: int
) -> int:
    """List the cluster's other variables after `n_tied` others, and return the new number."""
    for j in cluster:
        if j != representative:
            signed_factor = math.copysign(penalty.limits.factor[j], coef[j])
            manifold.representative[j] = representative
            manifold.ratio[j] = penalty.reals[SIGNED_FACTOR, representative] / signed_factor
            manifold.tied[n_tied] = j
            n_tied += 1
    return n_tied


@kernel
def describe_manifold(
    penalty: PenaltyKernels, coef: Vector, candidates: Indices, strict: bool, manifold: ActiveManifold
) -> tuple[int, int, bool]:
    """A cluster that a bound holds is not active. The others' slopes change where they meet it: a slight kink."""
    factor = penalty.limits.factor
    n_active = n_tied = 0
    crosses_kinks = False
    for output in range(n_outputs(penalty)):
        order = penalty.lists[ORDER, : rank_nonzero(penalty, coef, candidates, output)]
        held_size = math.inf  # of the last cluster that a bound holds
        first_below_held = n_active
        stop = 0
        while stop < len(order):
            first = stop
            stop = cluster_end(penalty, order, first)
            representative = order[first]
            highest = held_size
            is_held = False
            for j in each(order[first:stop]):
                representative = min(representative, np.int64(j))
                highest = min(highest, factor[j] * largest_size(penalty, j, coef[j]))
                is_held |= is_at_bound(penalty, j, coef[j])
            if is_held and not strict:
                crosses_kinks = True
                continue
            if is_held:
                held_size = penalty.reals[SIZE, representative]
                _keep_above(penalty, coef, manifold, manifold.active[first_below_held:n_active], held_size)
                first_below_held = n_active
                continue

            n_active = add_active(penalty, manifold, n_active, representative, coef[representative], True)
            signed_factor = math.copysign(factor[representative], coef[representative])
            penalty.reals[SIGNED_FACTOR, representative] = signed_factor
            manifold.slope[representative] = signed_factor * weight_sum(penalty, first, stop)
            manifold.curvature[representative] = 0.0
            manifold.lower[representative] = max(manifold.lower[representative], -highest / factor[representative])
            manifold.upper[representative] = min(manifold.upper[representative], highest / factor[representative])
            n_tied = _tie_cluster(penalty, coef, manifold, order[first:stop], representative, n_tied)
    return n_active, n_tied, crosses_kinks


@kernel
def find_overtaking(
    penalty: PenaltyKernels, active: Indices, position: Indices, start: Vector, target: Vector, out: Collisions
) -> None:
    """`find_collisions`: a cluster meets the one above it, if its target is the higher."""
    signed_factor = penalty.reals[SIGNED_FACTOR]
    above = -1
    for variable in active:
        j = unsigned(variable)
        if penalty.limits.factor[j] == 0:  # the unpenalised variables come last
            break
        if position[j] < 0:
            continue
        if above >= 0 and penalty.labels[above] == penalty.labels[j]:
            lead_at_target = signed_factor[j] * target[j] - signed_factor[above] * target[above]
            if lead_at_target > 0:
                lag_at_start = signed_factor[above] * start[above] - signed_factor[j] * start[j]
                out.fraction[j] = lag_at_start / (lag_at_start + lead_at_target) if lag_at_start > 0 else 0.0
                out.partner[j] = above
                out.ratio[j] = signed_factor[above] / signed_factor[j]
        above = variable


@kernel
def merge_overtaken(penalty: PenaltyKernels, active: Indices, lam: float, weights: Vector, coef: Vector) -> None:
    """`retract`: restore the clusters' order by isotonic regression, with the pool-adjacent-violators algorithm."""
    factor = penalty.limits.factor
    pool_size = penalty.reals[POOL_SIZE]
    pool_weight = penalty.reals[POOL_WEIGHT]
    pool_stop = penalty.lists[SPARE]
    n_pools = 0
    for at, j in enumerate(active):
        if factor[j] == 0:  # the unpenalised variables come last
            break
        size = factor[j] * abs(coef[j])
        weight = weights[j] / factor[j] ** 2 + 1e-300
        while n_pools > 0 and pool_size[n_pools - 1] < size:
            if penalty.labels[active[pool_stop[n_pools - 1] - 1]] != penalty.labels[j]:
                break
            n_pools -= 1
            weight += pool_weight[n_pools]
            size += (pool_size[n_pools] - size) * pool_weight[n_pools] / weight
        pool_size[n_pools] = size
        pool_weight[n_pools] = weight
        pool_stop[n_pools] = at + 1
        n_pools += 1
    start = 0
    for pool in range(n_pools):
        for j in each(active[start : pool_stop[pool]]):
            coef[j] = math.copysign(pool_size[pool] / factor[j], penalty.reals[SIGNED_FACTOR, j])
        start = pool_stop[pool]
