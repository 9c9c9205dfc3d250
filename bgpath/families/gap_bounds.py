"""Bounds on a loss's share of the duality gap, each valid for a class of losses. See `interfaces.loss.loss_gap`."""

from __future__ import annotations

import math

from bgpath._common.arrays import Matrix, Vector
from bgpath.interfaces.loss import DualPoint, LossKernels
from bgpath.runtime.jit import kernel, reduction, routine


@kernel
def quadratic_gap(loss: LossKernels, curvature: Matrix, dual: DualPoint, sharp: bool) -> float:
    """v'Hv + (1 - s)^2 L, for a quadratic loss.

    The exact share is (1 - s)^2 L + (s - s^2 / 2) v'Hv, so at least half of v'Hv is spare.
    """
    return dual.decrement + abs(dual.loss) * (1 - dual.scale) ** 2


@routine
def first_order_gap(dual: DualPoint) -> float:
    """v'Hv + (1 - s) L, for any sum of exponentials and log-sum-exps.

    The first term is the chi-squared bound on a relative entropy, and the second follows from the convexity of L*.
    """
    return dual.decrement + abs(dual.loss) * (1 - dual.scale)


@reduction
def _chi_squared(residual: Vector, projected: Vector, scale: float, denominator: Vector) -> float:
    total = 0.0
    for i in range(len(residual)):
        difference = residual[i] - scale * projected[i]
        total += difference * (difference / denominator[i]) if difference != 0 else 0.0
    return total


@routine
def relative_entropy_gap(dual: DualPoint, denominator: Vector) -> float:
    """For a sum over rows of relative entropies.

    The chi-squared bound then applies to the whole of the dual point's change, and is second-order in 1 - s.
    `denominator` must be that divergence's own, and no larger: the row's weight times p (1 - p) for a binomial, the
    mean for a Poisson, or p for a multinomial. The link need not be canonical, if a row's loss is a sum of such terms
    in multiples of eta of size at most 1. The denominator is then the row's own curvature.
    """
    bound = first_order_gap(dual)
    if bound < math.inf:
        bound = min(bound, _chi_squared(dual.residual, dual.projected, dual.scale, denominator))
    return bound


@kernel
def exponential_family_gap(loss: LossKernels, curvature: Matrix, dual: DualPoint, sharp: bool) -> float:
    """`relative_entropy_gap`, where row 0 of `curvature` is the denominator."""
    return relative_entropy_gap(dual, curvature[0])
