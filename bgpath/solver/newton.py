"""Newton's method on the current face, where the signs are fixed and the objective is smooth.

The Cholesky factor solves the system outright while it is exact. Where the Hessian has moved since, it
preconditions conjugate gradients, and where the face is too large to factor, the diagonal does.
"""

from __future__ import annotations

import math

from bgpath.penalties.base import Face
from bgpath.runtime.jit import Indices, Vector, routine, virtual
from bgpath.solver.cholesky import Factor, add_solution, pin, restart
from bgpath.solver.hessian import align, lean_on, multiply
from bgpath.solver.state import DEBT, INTERRUPTED, STUBBORN, Heading, Point, Step, Subproblem

RIGHT, SCALED, SEARCH, IMAGE, DIAGONAL, SUMS, SOFTNESS = range(SPARE_ROWS := 7)  # rows of `Step.spare`


@virtual
def balance_pieces(
    at: int, sub: Subproblem, point: Point, step: Step, face: Face, heading: Heading, factor: Factor, live: Indices
) -> None:
    """Move `target` and the multipliers of the penalty's pieces, so that the pieces in use are equal and largest."""
    raise NotImplementedError


@routine
def _prepare_diagonal(sub: Subproblem, point: Point, step: Step, face: Face, heading: Heading) -> None:
    """What `_divide` needs to invert the Hessian with the loss's part cut down to its diagonal."""
    diagonal, members = step.spare[DIAGONAL], heading.members
    for j in members:
        diagonal[j] = point.diagonal[j] + heading.lam * face.bend[j]
    for j in heading.followers:
        diagonal[face.leader[j]] += face.share[j] ** 2 * point.diagonal[j]
    for j in members:
        diagonal[j] = 1 / diagonal[j] if diagonal[j] > 0 else 0.0
    if len(sub.term.block):
        for j in members:
            step.spare[SCALED, j] = face.lean[j] * diagonal[j]
        lean_on(sub, face, members, step.spare[SCALED], step.spare[SOFTNESS])


@routine
def _divide(sub: Subproblem, step: Step, face: Face, heading: Heading) -> None:
    diagonal, scaled, sums, lam = step.spare[DIAGONAL], step.spare[SCALED], step.spare[SUMS], heading.lam
    for j in heading.members:
        scaled[j] = step.spare[RIGHT, j] * diagonal[j]
    if len(sub.term.block):  # Sherman-Morrison, block by block
        lean_on(sub, face, heading.members, scaled, sums)
        for j in heading.members:
            block = sub.term.block[j]
            scaled[j] += (
                lam * face.lean[j] * diagonal[j] * sums[block] / max(1 - lam * step.spare[SOFTNESS, block], 1e-12)
            )


@routine
def conjugate_gradients(
    sub: Subproblem, point: Point, step: Step, face: Face, heading: Heading, factor: Factor, forcing: float, out: Vector
) -> int:
    """Add the solution for the RIGHT-hand side to `out`, until that side has shrunk by `forcing`."""
    right, scaled, search, image = step.spare[RIGHT], step.spare[SCALED], step.spare[SEARCH], step.spare[IMAGE]
    members, first, previous = heading.members, 0.0, 0.0
    if not heading.factored:
        _prepare_diagonal(sub, point, step, face, heading)
    limit = 100 + len(members) // 4
    for iteration in range(limit):
        if heading.factored:
            for j in members:
                scaled[j] = 0.0
            add_solution(factor, right, scaled)
        else:
            _divide(sub, step, face, heading)
        size = 0.0
        for j in members:
            size += right[j] * scaled[j]
        first = size if iteration == 0 else first
        if not size > forcing * forcing * first or point.notes[INTERRUPTED] > 0:
            return iteration
        for j in members:
            search[j] = scaled[j] + size / previous * search[j] if iteration > 0 else scaled[j]
        multiply(sub, point, step, face, heading, search, image, step.spare[SUMS])
        stiffness = 0.0
        for j in members:
            stiffness += search[j] * image[j]
        length, previous = size / max(stiffness, 1e-10 * size), size
        for j in members:
            out[j] += length * search[j]
            right[j] -= length * image[j]
        if not stiffness > 1e-10 * size:  # a flat direction: only a kink can end it
            return iteration + 1
    point.notes[STUBBORN] = 1
    return limit


@routine
def _first_edges(step: Step, face: Face, members: Indices, walker: Vector, edge: Vector) -> int:
    """Walk towards `target` until some members meet the face's edge, and list them."""
    target, reach, nearest = step.target, step.spare[RIGHT], math.inf
    for j in members:
        edge[j], reach[j] = min(max(target[j], face.low[j]), face.high[j]), math.inf
        if face.low[j] > target[j] or target[j] > face.high[j]:
            reach[j] = (edge[j] - walker[j]) / (target[j] - walker[j])
            nearest = min(nearest, reach[j])
    count = 0
    for j in members if nearest < math.inf else members[:0]:
        walker[j] += nearest * (target[j] - walker[j])
        step.listed[count] = j
        count += reach[j] <= nearest
    return count


@routine
def aim(
    sub: Subproblem,
    point: Point,
    step: Step,
    face: Face,
    heading: Heading,
    factor: Factor,
    live: Indices,
    forcing: float,
) -> None:
    """Set `target` to the minimum of the quadratic model on the face of `swept`.

    With a factor, members that would leave the face are pinned to its edge, in the order that they get there.
    """
    members, followers, lam, factored = heading
    exact, right, walker = factored and sub.loss.quadratic and sub.term.linear, step.spare[RIGHT], step.trial
    if factored:
        # Rebuild once the iterations that a stale factor has added would have paid for a new one.
        if point.notes[DEBT] > 2 + len(members) / 16 or factor.size[0] == 0:
            restart(factor, point.curvature)
            point.notes[DEBT], exact = 0, True
        align(sub, point, step, face, heading, factor)
    for j in live:
        step.target[j] = walker[j] = step.swept[j]
    for j in members:
        slope = face.slope[j] + face.bend[j] * (step.base[j] - step.swept[j])
        right[j], step.target[j] = point.gradient[j] - lam * slope, step.base[j]
    for j in followers:
        right[face.leader[j]] += face.share[j] * point.gradient[j]
    if exact:
        add_solution(factor, right, step.target)
    else:
        iterations = conjugate_gradients(sub, point, step, face, heading, factor, forcing, step.target)
        point.notes[DEBT] += iterations - 0.5 if factored else 0
    while point.notes[INTERRUPTED] == 0:
        if sub.balance:
            balance_pieces(sub.balance, sub, point, step, face, heading, factor, live)
        count = _first_edges(step, face, members, walker, step.spare[SCALED]) if factored else 0
        if count == 0:
            return
        pin(factor, step.listed[:count], step.target, step.spare[SCALED])
