"""Which variables of the working set a round must look at.

Most are zero, with a gradient well below its threshold. A new dual point is a multiple of the last one, plus a
remainder. So a gradient is that multiple of the last, plus at most its column's norm times the remainder's, by the
Cauchy-Schwarz inequality. Each variable keeps such an upper bound, and its gradient is computed only when that bound
reaches the threshold.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Flags, Indices, Vector
from bgpath._solver.linalg.parallel_ops import dots
from bgpath._solver.subproblem.approximate import approximate_gradient, set_reference
from bgpath._solver.subproblem.duality_gap import gradient_noise
from bgpath._solver.subproblem.grouped.norms import flag_features
from bgpath._solver.subproblem.state import GRADIENT_ERROR, Point, Step, Subproblem
from bgpath.runtime.jit import each, inlined, reduction, routine
from bgpath.runtime.simd import list_set

_CANCELLED = 1e-6  # of a sum of squares: far more than rounding could take from it when a part is subtracted
_LEAST_SQUARES = 1e-200  # a smaller sum of squares may have lost terms to underflow


@reduction
def _move_to(last: Vector, dual: Vector, scale: float) -> tuple[float, float, float]:
    """Set `last` to scale * dual, which is a multiple of it plus a remainder.

    Returns the multiple's size, the remainder's norm, and the sum of squares of `dual`.
    """
    change_squares = overlap = last_squares = dual_squares = 0.0
    for i in range(len(last)):
        change = scale * dual[i] - last[i]
        change_squares += change * change
        overlap += change * last[i]
        last_squares += last[i] * last[i]
        dual_squares += dual[i] * dual[i]
        last[i] = scale * dual[i]
    along = overlap / last_squares if _LEAST_SQUARES < last_squares < math.inf else 0.0
    remainder = math.sqrt((1 + _CANCELLED) * change_squares - along * overlap)
    return abs(1 + along), remainder, dual_squares


@inlined
def is_candidate(coef: float, gradient_bound: float, threshold: float) -> bool:
    """`gradient_bound` is at least |gradient| / lambda. A NaN counts as above the threshold."""
    return (coef != 0) | (not gradient_bound < threshold)


@inlined
def list_flagged(sub: Subproblem, coef: Vector, gradient_bound: Vector, flags: Flags, out: Indices) -> int:
    """List and count the variables that `is_candidate` has flagged. Grouped outputs are flagged again, by feature."""
    if sub.is_grouped:
        flag_features(sub.grouped.kernels.flag_candidates, sub, coef, gradient_bound, flags)
    return list_set(flags, out)


@routine
def find_candidates(sub: Subproblem, point: Point, step: Step, lam: float, may_approximate: bool) -> int:
    """List the candidates in `step.candidates`, with their gradients up to date, and return their number.

    The unpenalised variables have a threshold of 0, so they always begin the list.
    """
    coef = point.coef
    bound = point.gradient_bound
    threshold = sub.penalty.threshold
    flags = step.flags
    multiple, remainder, dual_squares = _move_to(point.dual_when_bounded, point.dual, 1 / lam)
    for j in range(len(coef)):
        bound[j] = multiple * bound[j] + remainder * sub.norm[j]
        flags[j] = is_candidate(coef[j], bound[j], threshold[j])
    possible = step.listed[: list_flagged(sub, coef, bound, flags, step.listed)]
    is_approximate = may_approximate and sub.reference.gradient != 0
    if is_approximate:
        approximate_gradient(sub.reference.gradient, sub, point, step, possible, lam)
    else:
        dots(sub.team, sub.columns, possible, point.dual, point.gradient)
        if sub.reference.gradient:
            set_reference(sub, point, possible)

    noise = gradient_noise(len(point.dual), dual_squares)
    for j in range(sub.n_free):  # at a bound, a copy of a projected column has only rounding for a gradient
        point.gradient[j] *= abs(point.gradient[j]) > noise * sub.norm[j]
    for j in each(possible):
        error = step.scratch[GRADIENT_ERROR, j] if is_approximate else 0.0
        bound[j] = (abs(point.gradient[j]) + error) / lam
        flags[j] = is_candidate(coef[j], bound[j], threshold[j])
    return list_flagged(sub, coef, bound, flags, step.candidates)
