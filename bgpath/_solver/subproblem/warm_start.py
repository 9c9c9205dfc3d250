"""The first guess for a new lambda: the straight line through the last two solutions.

The lasso's path is piecewise linear (Efron, Hastie, Johnstone and Tibshirani, 2004, Ann. Statist. 32, 407), so the
guess is exact until the active set changes. Other paths are piecewise smooth.
"""

from __future__ import annotations

from bgpath._common.arrays import Indices
from bgpath._solver.subproblem.approximate import extrapolate_reference
from bgpath._solver.subproblem.grouped.norms import extrapolate_features
from bgpath._solver.subproblem.manifold import clip_to_manifold, find_manifold
from bgpath._solver.subproblem.objective import evaluate_trial
from bgpath._solver.subproblem.state import Point, Step, Subproblem
from bgpath.interfaces.penalty_kernels import ActiveManifold
from bgpath.runtime.jit import each, inlined, routine
from bgpath.runtime.simd import list_set

MAX_STRIDE = 4.0  # times the last step in lambda: a line through two close solutions says little about a far one
MAX_TRIES = 40
SHRINKAGE = 0.25  # of a bad guess, at each try. After MAX_TRIES, nothing is left of it in float64.


@inlined
def _extrapolate(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, support: Indices, stride: float
) -> None:
    """Set `step.trial` to last + stride * (last - previous), as far as the signs and bounds allow."""
    if sub.is_grouped:
        extrapolate_features(sub.grouped.kernels.extrapolate, sub, point, support, stride, step.trial)
        return
    n_active, n_tied, _ = find_manifold(sub, manifold, point.coef, support, False)
    active = manifold.active[:n_active]
    for j in each(active):
        step.trial[j] = point.last[j] + stride * (point.last[j] - point.previous[j])
    clip_to_manifold(sub, manifold, active, manifold.tied[:n_tied], step.trial)


@routine
def warm_start(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, lam: float, may_approximate: bool
) -> tuple[float, float]:
    """Move the point to the first guess, and return its loss and objective."""
    control = point.control
    for j in range(len(point.coef)):
        step.flags[j] = (point.coef[j] != 0) | (j < sub.n_free)
        step.trial[j] = point.coef[j]
    support = step.candidates[: list_set(step.flags, step.candidates)]

    acceptable = control.null_objective
    stride = 0.0
    if control.previous_lambda > control.last_lambda > lam:
        # The last solution itself does better than this. A guess does worse if it continues a swap of near copies.
        acceptable = min(acceptable, control.last_objective)
        stride = min((control.last_lambda - lam) / (control.previous_lambda - control.last_lambda), MAX_STRIDE)
        _extrapolate(sub, point, step, manifold, support, stride)
    if sub.reference.eta:
        extrapolate_reference(sub, stride)

    # After a bad guess, try the point itself, and then fall back towards zero.
    loss = objective = 0.0
    for attempt in range(MAX_TRIES + 1):
        loss, objective = evaluate_trial(sub, point, step, support, lam, may_approximate)
        if objective <= acceptable or control.evaluate_only or attempt == MAX_TRIES:
            break
        acceptable = control.null_objective
        for j in each(support):
            step.trial[j] = point.coef[j] * SHRINKAGE**attempt if attempt < MAX_TRIES - 1 else 0.0
    for j in each(support):
        point.coef[j] = step.trial[j]
    return loss, objective
