"""What is proved of a solution w: the duality gap of its convex step, and a bound on its stationarity residual.

The gap is the weighted lasso's, as `duality_gap` has it, with the flat variables among the unpenalised ones.

A variable's stationarity residual is the distance from its gradient to the slopes that the penalty and the bounds allow
at w. It is measured at the dual point u, whose gradients the screen checks for all the other columns. The residual r
itself has gradients that differ from those by at most a column's norm times |r - u|.

A "block" here is what has one weight: a variable or, if outputs are grouped, all those of a feature.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices
from bgpath._solver.linalg.cholesky import Factor
from bgpath._solver.reweighting.projection import project_off
from bgpath._solver.reweighting.weights import PROJECTION, STATIONARITY, STEP_OBJECTIVE, weight_at
from bgpath._solver.subproblem.candidates import find_candidates
from bgpath._solver.subproblem.duality_gap import RESOLUTION, duality_gap, gradient_noise, project_residual
from bgpath._solver.subproblem.grouped.norms import LOWER, UPPER, norm_of
from bgpath._solver.subproblem.manifold import add_unpenalised
from bgpath._solver.subproblem.rounding import ERROR, SAFETY, Measured, gap_with_allowance
from bgpath._solver.subproblem.state import Point, Step, Subproblem
from bgpath.interfaces.penalty_kernels import ActiveManifold
from bgpath.runtime.jit import each, inlined, routine
from bgpath.runtime.simd import inner, largest


@inlined
def _block_size(sub: Subproblem) -> int:
    return sub.n_outputs if sub.is_grouped else 1


@inlined
def _bounds(sub: Subproblem, j: int) -> tuple[float, float]:
    if sub.is_grouped:
        return sub.grouped.reals[LOWER, j], sub.grouped.reals[UPPER, j]
    return sub.penalty.limits.lower[j], sub.penalty.limits.upper[j]


@inlined
def _room(sub: Subproblem, point: Point, j: int, direction: float) -> float:
    """How far a variable's bounds let it move in a direction."""
    lower, upper = _bounds(sub, j)
    return upper - point.coef[j] if direction > 0 else point.coef[j] - lower


@inlined
def _is_inside_bounds(sub: Subproblem, point: Point, j: int) -> bool:
    return _room(sub, point, j, 1.0) > 0 and _room(sub, point, j, -1.0) > 0


@routine
def _list_flat(sub: Subproblem, point: Point, out: Indices) -> tuple[int, float]:
    """List and count the variables of the flat blocks. Also returns the convex step's penalty, over lambda."""
    size = _block_size(sub)
    count = 0
    weighted_norm = 0.0
    for first in range(sub.n_free, len(point.coef), size):
        norm = norm_of(point.coef[first : first + size]) if sub.is_grouped else abs(point.coef[first])
        if norm == 0:
            continue
        weight = weight_at(sub.penalty, first, norm)
        weighted_norm += weight * norm
        if weight == 0:
            for j in range(first, first + size):
                out[count] = j
                count += 1
    return count, weighted_norm


@routine
def _stationarity_at_dual(sub: Subproblem, point: Point, candidates: Indices, lam: float) -> float:
    """The largest residual of any block. One that is no candidate has none."""
    worst = 0.0
    for j in range(sub.n_free):
        if _room(sub, point, j, point.gradient[j]) > 0:
            worst = max(worst, abs(point.gradient[j]))
    size = _block_size(sub)
    for place in range(sub.n_free, len(candidates), size):
        first = candidates[place]
        norm = norm_of(point.coef[first : first + size])
        slope = lam * weight_at(sub.penalty, first, norm)
        length = 0.0
        for j in range(first, first + size):
            error = point.gradient[j] - slope * point.coef[j] / norm if norm > 0 else point.gradient[j]
            if _room(sub, point, j, error) > 0:
                length = math.hypot(length, error)
        worst = max(worst, length if norm > 0 else length - slope)
    return worst


@routine
def _note_stationarity(sub: Subproblem, point: Point, step: Step, candidates: Indices, lam: float) -> None:
    for i in range(len(step.rows)):
        step.rows[i] = point.residual[i] - point.dual[i]
    peak_curvature = largest(point.curvature[0])
    rounding = gradient_noise(len(point.dual), inner(point.residual, point.residual))
    for j in each(candidates):  # the rounding of eta's terms
        rounding += ERROR * peak_curvature * abs(point.coef[j]) * sub.norm[j]
    distance = math.sqrt(inner(step.rows, step.rows)) + rounding
    state = sub.penalty.state[0]
    state[PROJECTION] = distance
    state[STATIONARITY] = _stationarity_at_dual(sub, point, candidates, lam) + largest(sub.norm) * distance


@routine
def _share_at_bounds(sub: Subproblem, point: Point, flat: Indices) -> float:
    """A flat variable at a bound is not projected. It could gain its gradient times the way to its other bound."""
    noise = gradient_noise(len(point.dual), inner(point.dual, point.dual))
    share = 0.0
    for j in flat:
        if abs(point.gradient[j]) > noise * sub.norm[j]:
            share += abs(point.gradient[j]) * _room(sub, point, j, point.gradient[j])
    return share


@routine
def certify(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    factor: Factor,
    free_factor: Factor,
    lam: float,
    loss: float,
    tol: float,
) -> tuple[float, bool]:
    """For a point whose residual is exact: its gap, and whether a Newton step on the flat variables would be long.

    The bound on the stationarity residual goes into the penalty's state.
    """
    n_flat, weighted_norm = _list_flat(sub, point, sub.penalty.lists[1])
    flat = sub.penalty.lists[1, :n_flat]
    projected = manifold.active[:0]
    is_long = False
    if n_flat == 0:
        decrement, is_short = project_residual(sub, point, step, manifold, free_factor)
        decrement = decrement if is_short else math.inf
    else:
        count = add_unpenalised(sub, manifold, point.coef, 0)
        for j in flat:
            manifold.active[count] = j
            count += _is_inside_bounds(sub, point, j)
        projected = manifold.active[:count]
        decrement, is_long = project_off(sub, point, step, factor, projected)

    candidates = step.candidates[: find_candidates(sub, point, step, lam, False)]
    _note_stationarity(sub, point, step, candidates, lam)
    for j in each(projected):
        point.gradient[j] = 0.0
    objective = loss + lam * weighted_norm
    at_bounds = _share_at_bounds(sub, point, flat)
    gap = duality_gap(sub, point, candidates, lam, loss, decrement) + RESOLUTION * abs(objective)
    measured = Measured(lam=lam, loss=loss, objective=objective, decrement=decrement, gap=gap)
    at = sub.kernels.add_allowance
    gap = at_bounds + gap_with_allowance(at, sub, point, step, manifold, free_factor, candidates, measured, tol)
    # The objective is never negative, so it bounds the gap too. Under complete separation nothing else does.
    highest = abs(objective) * (1 + SAFETY * RESOLUTION) + SAFETY * sub.loss.resolution
    sub.penalty.state[0, STEP_OBJECTIVE] = highest
    return min(gap, highest), is_long
