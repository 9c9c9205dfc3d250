"""The sorted L1 norm's share of the duality gap."""

from __future__ import annotations

from bgpath._common.arrays import Indices, Vector
from bgpath.interfaces.kernel_helpers import is_at_bound
from bgpath.interfaces.penalty_kernels import PenaltyKernels
from bgpath.penalties.slope.clusters import (
    GRADIENT_RANK,
    KEY,
    ORDER,
    OUTWARD,
    SIZE,
    append_zeros,
    cluster_end,
    n_outputs,
    rank_nonzero,
    set_outward_gradient,
    weight_sum,
)
from bgpath.penalties.slope.sorting import sort_from_ranks
from bgpath.runtime.jit import each, inlined, kernel


@inlined
def _subtract_bound_multipliers(penalty: PenaltyKernels, coef: Vector, cluster: Indices, slope: float) -> None:
    """Cap the OUTWARD of a cluster's variables that are at bounds, at the level where its total equals `slope`.

    What is cut off is the bounds' multipliers, which cost the gap nothing.
    """
    outward = penalty.reals[OUTWARD]
    level = 0.0
    for _ in range(len(cluster)):
        left = slope
        n_capped = 0
        for j in each(cluster):
            if is_at_bound(penalty, j, coef[j]) and outward[j] > level:
                n_capped += 1
            else:
                left -= outward[j]
        if n_capped == 0 or left / n_capped <= level:
            break
        level = left / n_capped
    for j in each(cluster):
        if is_at_bound(penalty, j, coef[j]):
            outward[j] = min(outward[j], level)


@inlined
def _dual_norm(penalty: PenaltyKernels, variables: Indices, at_least: float) -> float:
    """The largest ratio of the sum of the k largest |OUTWARD| to that of the first k weights."""
    key = penalty.reals[KEY]
    for j in each(variables):
        key[j] = abs(penalty.reals[OUTWARD, j])
    sort_from_ranks(penalty, variables, key, penalty.lists[GRADIENT_RANK])
    largest = at_least
    weights = gradients = 0.0
    for rank, j in enumerate(variables):
        weights += penalty.parameters[rank]
        gradients += key[j]
        if gradients > largest * weights:
            largest = gradients / weights
    return largest


@kernel
def gap(
    penalty: PenaltyKernels, coef: Vector, gradient: Vector, candidates: Indices, lam: float
) -> tuple[float, float]:
    """f is a norm, so s = min(1, lam / the dual norm of g), and the share is lam f(w) - s g . w."""
    sizes = penalty.reals[SIZE]
    largest_dual_norm = lam
    f = inner_product = 0.0
    for output in range(n_outputs(penalty)):
        order = penalty.lists[ORDER, : rank_nonzero(penalty, coef, candidates, output)]
        any_at_bound = False
        for j in each(order):
            set_outward_gradient(penalty, j, coef[j], gradient[j])
            any_at_bound |= is_at_bound(penalty, j, coef[j])
        if any_at_bound:
            first = 0
            while first < len(order):
                stop = cluster_end(penalty, order, first)
                _subtract_bound_multipliers(penalty, coef, order[first:stop], lam * weight_sum(penalty, first, stop))
                first = stop
        for rank, j in enumerate(order):
            f += penalty.parameters[rank] * sizes[j]
            inner_product += penalty.reals[OUTWARD, j] * sizes[j]
        count = append_zeros(penalty, coef, gradient, candidates, output, len(order))
        largest_dual_norm = _dual_norm(penalty, penalty.lists[ORDER, :count], largest_dual_norm)
    scale = lam / largest_dual_norm
    return scale, lam * f - scale * inner_product
