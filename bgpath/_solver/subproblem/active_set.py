"""Keeps Newton's target on the manifold, by the primal active-set method (Nocedal and Wright, 2006, section 16.5).

An iterate moves in a straight line from the swept point towards the target. A ratio test finds the first event on the
way: a variable reaches zero or a bound, and is fixed there; or two variables collide, and are tied. The Cholesky factor
is updated, which gives a new target for the others. Each such move descends the quadratic model.

Without a factor a new target would cost too much, and the line search clips the step instead.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices
from bgpath._solver.linalg.cholesky import Factor
from bgpath._solver.linalg.constraints import pin, tie
from bgpath._solver.subproblem.state import (
    COLLISION_FRACTION,
    COLLISION_RATIO,
    EDGE,
    EDGE_FRACTION,
    NewtonSystem,
    Point,
    Step,
    Subproblem,
)
from bgpath.interfaces.penalty_kernels import ActiveManifold, Collisions, find_collisions
from bgpath.runtime.jit import each, inlined, routine, virtual

SETTLED = -1.0  # an EDGE_FRACTION that marks a variable whose event has been dealt with
# If more than one variable in this many has an event, the target lies along a near dependency between columns.
CROWDED = 6


@virtual
def refine_target(
    at: int,
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    candidates: Indices,
) -> None:
    """A penalty's hook: move `step.target` to meet any equations of its manifold that `ActiveManifold` cannot state."""
    raise NotImplementedError


@routine
def _ratio_test(
    sub: Subproblem, step: Step, manifold: ActiveManifold, active: Indices, factor: Factor
) -> tuple[float, int]:
    """Find the fraction of the way at which each variable has an event. Returns the least, and how many have one."""
    iterate = step.trial
    target = step.target
    edge = step.scratch[EDGE]
    edge_fraction = step.scratch[EDGE_FRACTION]
    collision_fraction = step.scratch[COLLISION_FRACTION]
    for j in each(active):
        edge_fraction[j] = math.inf
        collision_fraction[j] = math.inf
    if sub.penalty.hooks.collisions:
        out = Collisions(fraction=collision_fraction, partner=step.partner, ratio=step.scratch[COLLISION_RATIO])
        find_collisions(sub.penalty.hooks.collisions, sub.penalty, active, factor.position, iterate, target, out)

    nearest = math.inf
    n_events = 0
    for j in each(active):
        if factor.position[j] >= 0 and (target[j] < manifold.lower[j] or target[j] > manifold.upper[j]):
            edge[j] = min(max(target[j], manifold.lower[j]), manifold.upper[j])
            edge_fraction[j] = max((edge[j] - iterate[j]) / (target[j] - iterate[j]), 0.0)
        if edge_fraction[j] != math.inf or collision_fraction[j] != math.inf:
            nearest = min(nearest, edge_fraction[j], collision_fraction[j])
            n_events += 1
    return nearest, n_events


@routine
def _tie_to_partner(sub: Subproblem, step: Step, manifold: ActiveManifold, factor: Factor, j: int) -> int:
    """Of j and its partner, make the higher-numbered move with the other, and return it.

    What is left in its `step.target` is its excess over the tie, which fixing it at an EDGE of 0 removes.
    """
    kept = min(j, step.partner[j])
    other = max(j, step.partner[j])
    ratio = step.scratch[COLLISION_RATIO, j] if other == j else 1 / step.scratch[COLLISION_RATIO, j]
    manifold.representative[other] = kept
    manifold.ratio[other] = ratio
    step.scratch[EDGE, other] = 0.0
    step.trial[kept] = (step.trial[kept] + step.trial[other] / ratio) / 2

    ends = manifold.lower[other] / ratio, manifold.upper[other] / ratio
    manifold.lower[kept] = max(manifold.lower[kept], min(ends))
    manifold.upper[kept] = min(manifold.upper[kept], max(ends))

    other_hash = sub.column_hash[other] + factor.tie_hash[factor.position[other]]
    tie_hash = factor.tie_hash[factor.position[kept]] + ratio * other_hash
    tie(factor, kept, other, ratio, step.target)
    factor.tie_hash[factor.position[kept]] = tie_hash
    return other


@inlined
def _settle_events(
    sub: Subproblem, step: Step, manifold: ActiveManifold, active: Indices, factor: Factor, horizon: float, n_tied: int
) -> tuple[int, int]:
    """Deal with every event up to this fraction of the way. Returns their number, and the new number of tied."""
    edge_fraction = step.scratch[EDGE_FRACTION]
    n_settled = 0
    for j in active:
        if edge_fraction[j] <= horizon:
            step.listed[n_settled] = j
        elif step.scratch[COLLISION_FRACTION, j] <= horizon and edge_fraction[step.partner[j]] != SETTLED:
            manifold.tied[n_tied] = step.listed[n_settled] = _tie_to_partner(sub, step, manifold, factor, j)
            n_tied += 1
        else:
            continue
        edge_fraction[j] = SETTLED
        n_settled += 1
    pin(factor, step.listed[:n_settled], step.target, step.scratch[EDGE])
    return n_settled, n_tied


@routine
def stay_on_manifold(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    candidates: Indices,
    event_window: float,
) -> bool:
    """Move `step.target` onto the manifold.

    Events within `event_window` of the way after the first are dealt with together, which is quicker but inexact.
    Returns whether any were.
    """
    active = system.active
    iterate = step.trial
    target = step.target
    for j in active:
        iterate[j] = step.origin[j]
    n_tied = len(system.tied)
    merged_events = False
    while not point.control.interrupted:
        if sub.penalty.hooks.refine_target:
            refine_target(sub.penalty.hooks.refine_target, sub, point, step, manifold, system, factor, candidates)
        if not system.factored:
            break
        nearest, n_events = _ratio_test(sub, step, manifold, active, factor)
        if n_events == 0:
            break
        for j in active:
            iterate[j] += nearest * (target[j] - iterate[j])
        # Along a near dependency, the first event changes all the others, so the window is much narrower.
        is_crowded = CROWDED * n_events >= len(active)
        horizon = nearest * (1 + 2 * event_window) if is_crowded else nearest + event_window
        n_settled, n_tied = _settle_events(sub, step, manifold, active, factor, horizon, n_tied)
        merged_events |= event_window > 0 and n_settled > 1

    for at in range(n_tied - 1, len(system.tied) - 1, -1):  # the latest first, as ties may form chains
        j = manifold.tied[at]
        target[j] = manifold.ratio[j] * target[manifold.representative[j]]
    return merged_events
