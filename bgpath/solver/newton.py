"""Newton's method on the current face, where the signs are fixed and the objective is smooth.

The Cholesky factor solves the system outright while it is exact. Where the Hessian has moved since, it
preconditions conjugate gradients, and where the face is too large to factor, the diagonal does.
"""

from __future__ import annotations

import math

from bgpath.designs.columns import combine, dots
from bgpath.families.base import apply_hessian
from bgpath.penalties.base import Face
from bgpath.runtime.jit import Indices, Vector, routine
from bgpath.runtime.simd import fill
from bgpath.solver.cholesky import Factor, add_solution, close_holes, delete, extend, pin, restart
from bgpath.solver.state import DEBT, INTERRUPTED, STUBBORN, Point, Step, Subproblem

SPARE_ROWS = 4


@routine
def align(
    sub: Subproblem, point: Point, step: Step, factor: Factor, members: Indices, bend: Vector, lam: float
) -> None:
    """Make the factor hold exactly `members`."""
    wanted, missing = factor.block[2], 0
    fill(wanted[: factor.size[0]], 0.0)
    for j in members:
        if factor.place[j] < 0:
            step.listed[missing] = j
            missing += 1
        else:
            wanted[factor.place[j]] = 1.0
    for p in range(factor.size[0] - 1, -1, -1):
        if factor.inverse[p] > 0 and wanted[p] == 0:
            delete(factor, factor.member[p])
    size = factor.size[0] + missing
    if size > min(len(members) + len(members) // 16 + 8, len(factor.member)):
        close_holes(factor)
    for first in range(0, missing, len(factor.block)):
        if point.notes[INTERRUPTED] == 0:
            entrants = step.listed[first : min(first + len(factor.block), missing)]
            extend(factor, sub.columns, sub.loss, entrants, bend, lam)


@routine
def _conjugate_gradients(
    sub: Subproblem, point: Point, step: Step, face: Face, members: Indices, factor: Factor, factored: bool,
    lam: float, forcing: float,
) -> int:  # fmt: skip
    """Add the Newton step to `target`, until the right-hand side in `spare[0]` has shrunk by `forcing`."""
    right, scaled, search, image = step.spare[0], step.spare[1], step.spare[2], step.spare[3]
    first = previous = 0.0
    limit = 100 + len(members) // 4
    for iteration in range(limit):
        for j in members:
            scaled[j] = 0.0 if factored else right[j] / (point.diagonal[j] + lam * face.bend[j])
        if factored:
            add_solution(factor, right, scaled)
        size = 0.0
        for j in members:
            size += right[j] * scaled[j]
        first = size if iteration == 0 else first
        if not size > forcing * forcing * first or point.notes[INTERRUPTED] > 0:
            return iteration
        for j in members:
            search[j] = scaled[j] + size / previous * search[j] if iteration > 0 else scaled[j]
        fill(step.rows, 0.0)
        combine(sub.columns, members, search, step.rows)
        apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.rows)
        dots(sub.columns, members, step.rows, image)
        stiffness = 0.0
        for j in members:
            image[j] += lam * face.bend[j] * search[j]
            stiffness += search[j] * image[j]
        length, previous = size / max(stiffness, 1e-10 * size), size
        for j in members:
            step.target[j] += length * search[j]
            right[j] -= length * image[j]
        if not stiffness > 1e-10 * size:  # a flat direction: only a kink can end it
            return iteration + 1
    point.notes[STUBBORN] = 1
    return limit


@routine
def _stay_on_face(point: Point, step: Step, face: Face, members: Indices, factor: Factor) -> None:
    """Walk towards `target`. Pin each variable that meets the face's edge, and aim the others afresh."""
    walker, edge, reach, target = step.spare[0], step.spare[1], step.spare[2], step.target
    for j in members:
        walker[j] = step.swept[j]
    while point.notes[INTERRUPTED] == 0:
        nearest = math.inf
        for j in members:
            edge[j] = min(max(target[j], face.low[j]), face.high[j])
            reach[j] = math.inf
            if face.low[j] > target[j] or target[j] > face.high[j]:
                reach[j] = (edge[j] - walker[j]) / (target[j] - walker[j])
                nearest = min(nearest, reach[j])
        if not nearest < math.inf:
            return
        count = 0
        for j in members:
            walker[j] += nearest * (target[j] - walker[j])
            if reach[j] <= nearest:
                step.listed[count] = j
                count += 1
        pin(factor, step.listed[:count], target, edge)


@routine
def aim(
    sub: Subproblem, point: Point, step: Step, face: Face, members: Indices, factor: Factor, factored: bool,
    lam: float, forcing: float,
) -> None:  # fmt: skip
    """Set `target`, on the members of the face of `swept`, to the minimum of the quadratic model there."""
    exact = factored and sub.loss.quadratic and sub.term.linear
    if factored:
        # Rebuild once the iterations that a stale factor has added would have paid for a new one.
        if point.notes[DEBT] > 2 + len(members) / 16 or factor.size[0] == 0:
            restart(factor, point.curvature)
            point.notes[DEBT], exact = 0, True
        align(sub, point, step, factor, members, face.bend, lam)
    for j in members:
        slope = face.slope[j] + face.bend[j] * (step.base[j] - step.swept[j])
        step.spare[0, j], step.target[j] = point.gradient[j] - lam * slope, step.base[j]
    if exact:
        add_solution(factor, step.spare[0], step.target)
    else:
        iterations = _conjugate_gradients(sub, point, step, face, members, factor, factored, lam, forcing)
        point.notes[DEBT] += iterations - 0.5 if factored else 0
    if factored:
        _stay_on_face(point, step, face, members, factor)
