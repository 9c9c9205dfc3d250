"""The proximal map of the sorted L1 norm (Bogdan et al., 2015, Ann. Appl. Stat. 9, 1103), for one output.

It sorts the magnitudes, subtracts the weights, and restores the order by pooling adjacent violators.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath.interfaces.penalty_kernels import PenaltyKernels
from bgpath.penalties.slope.clusters import KEY, ORDER, OUTWARD, POOL_SIZE, POOL_WEIGHT, rank_near_support
from bgpath.penalties.slope.sorting import SORTED, SPARE, sort_falling
from bgpath.runtime.jit import inlined, kernel, unsigned


@kernel
def list_near_support(
    penalty: PenaltyKernels, coef: Vector, gradient: Vector, candidates: Indices, lam: float, out: Indices
) -> int:
    """`list_movable`. They are left in ORDER too, where each map then finds them nearly sorted."""
    count = rank_near_support(penalty, coef, gradient, candidates, 0, lam)
    for rank in range(count):
        out[rank] = penalty.lists[ORDER, rank]
    return count


@inlined
def _pool(penalty: PenaltyKernels, count: int, weight: float) -> int:
    """Isotonic regression of the SORTED magnitudes less their weights. Returns the number of pools above zero.

    They are numbered from 1. Pool 0 is higher than any, so that no loop need look for the start of the list.
    """
    magnitudes = penalty.reals[SORTED]
    totals = penalty.reals[POOL_SIZE]
    lengths = penalty.reals[POOL_WEIGHT]
    one = unsigned(1)
    last = unsigned(0)  # the pool that is being added to
    total = math.inf
    length = 1.0
    for rank in range(count):
        new = magnitudes[rank] - weight * penalty.parameters[rank]
        if not new * length > total:
            totals[last] = total
            lengths[last] = length
            last += one
            total = new
            length = 1.0
            continue
        total += new
        length += 1.0
        while totals[last - one] * length < total * lengths[last - one]:
            last -= one
            total += totals[last]
            length += lengths[last]
    totals[last] = total
    lengths[last] = length
    while totals[last] <= 0:
        last -= one
    return int(np.int64(last))


@kernel
def shrink(penalty: PenaltyKernels, count: int, weight: float, coef: Vector, direction: Vector, image: Vector) -> int:
    """`proximal_map`. Its derivative averages over each cluster. No loop depends on a cluster's length, for speed."""
    factor = penalty.limits.factor
    size = penalty.reals[KEY]
    outward = penalty.reals[OUTWARD]
    for j in range(len(coef)):
        size[j] = factor[j] * abs(coef[j])
        outward[j] = math.copysign(factor[j], coef[j]) * direction[j]
    order = penalty.lists[ORDER, :count]
    sort_falling(penalty, order, size)
    n_clusters = _pool(penalty, count, weight)

    totals_before = penalty.reals[SORTED]  # of `outward`, by rank
    starts_cluster = penalty.lists[SPARE]
    total = 0.0
    for rank in range(count):
        totals_before[rank] = total
        total += outward[unsigned(order[rank])]
        starts_cluster[rank] = 0
    totals_before[count] = total

    cluster_size = penalty.reals[POOL_SIZE]
    cluster_mean = penalty.reals[POOL_WEIGHT]  # which holds the lengths until now
    first = unsigned(0)
    for cluster in range(1, n_clusters + 1):
        length = cluster_mean[cluster]
        stop = first + unsigned(np.int64(length))
        starts_cluster[first] = 1
        cluster_size[cluster] /= length
        cluster_mean[cluster] = (totals_before[stop] - totals_before[first]) / length
        first = stop
    starts_cluster[first] = 1  # the zeros
    cluster_size[n_clusters + 1] = cluster_mean[n_clusters + 1] = 0.0

    own = 0
    for rank in range(count):
        own += starts_cluster[rank]
        size[unsigned(order[rank])] = cluster_size[unsigned(own)]
        outward[unsigned(order[rank])] = cluster_mean[unsigned(own)]
    for j in range(len(coef)):
        unit = math.copysign(1 / factor[j], coef[j])
        image[j] = unit * outward[j] if factor[j] > 0 else direction[j]
        coef[j] = unit * size[j] if factor[j] > 0 else coef[j]
    return n_clusters
