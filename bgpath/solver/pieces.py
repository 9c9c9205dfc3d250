"""Newton's step for a penalty that is the largest of several linear pieces.

The step for fixed multipliers is known already. Shifting multiplier from a class's reference piece to piece k moves
it along Y_k, the solution for the two pieces' difference. The best shifts solve a small quadratic programme on a
simplex for each class, by the active-set method.
"""

from __future__ import annotations

import math

from bgpath.penalties.base import Face
from bgpath.runtime.jit import Indices, Matrix, Vector, kernel, routine
from bgpath.runtime.simd import fill, total
from bgpath.solver.cholesky import Factor, add_solution
from bgpath.solver.newton import RIGHT, SPARE_ROWS, conjugate_gradients
from bgpath.solver.state import Heading, Point, Step, Subproblem

# The first rows of `Step.small`, by piece. The rest hold the linear system.
VALUE, IN_PLAY, SOLVED_FROM, LISTED, SHIFT, SYSTEM = range(6)


def scratch_shape(count: int) -> tuple[int, int]:
    return SYSTEM + count, count


@routine
def _product(pieces: Matrix, k: int, signs: Vector, values: Vector, which: Indices) -> float:
    total = 0.0
    for j in which:
        total += math.copysign(pieces[k, j], signs[j]) * values[j]
    return total


@routine
def _reference(sub: Subproblem, small: Matrix, k: int) -> int:
    """The first piece in play of k's class."""
    first = k - k % sub.term.state.shape[1]
    while small[IN_PLAY, first] == 0:
        first += 1
    return first


@routine
def _solve_small(system: Matrix, right: Vector, noise: float) -> None:
    """Gaussian elimination in place. A piece that repeats others on this face stays put, unless it is worth more."""
    for i in range(len(right)):
        for k in range(i):
            ratio = system[i, k] / system[k, k]
            right[i] -= ratio * right[k]
            diagonal = system[i, i]
            for column in range(k + 1, len(right)):
                system[i, column] -= ratio * system[k, column]
            system[i, i] = max(system[i, i], 1e-14 * diagonal)
        right[i] *= abs(right[i]) > noise
        system[i, i] = max(system[i, i], 1e-3 * noise, 1e-300)
    for i in range(len(right) - 1, -1, -1):
        for column in range(i + 1, len(right)):
            right[i] -= system[i, column] * right[column]
        right[i] /= system[i, i]


@routine
def _find_shifts(
    sub: Subproblem, point: Point, step: Step, face: Face, heading: Heading, factor: Factor, noise: float
) -> None:
    """Set SHIFT to the change of multipliers that makes each class's pieces in play equal."""
    pieces, small, members, count = sub.term.pieces, step.small, heading.members, 0
    for k in range(len(pieces)):
        reference = _reference(sub, small, k)
        if small[IN_PLAY, k] > 0 and reference != k:
            small[LISTED, count], direction = k, step.spare[SPARE_ROWS + k]
            small[SHIFT, count] = small[VALUE, k] - small[VALUE, reference]
            count += 1
            if small[SOLVED_FROM, k] != reference:
                small[SOLVED_FROM, k] = reference
                for j in members:
                    difference = heading.lam * (pieces[k, j] - pieces[reference, j])
                    step.spare[RIGHT, j], direction[j] = difference if step.swept[j] > 0 else -difference, 0.0
                if heading.factored:
                    add_solution(factor, step.spare[RIGHT], direction)
                else:
                    conjugate_gradients(sub, point, step, face, heading, factor, 1e-3, direction)
    for a in range(count):
        k = int(small[LISTED, a])
        for b in range(count):
            direction = step.spare[SPARE_ROWS + int(small[LISTED, b])]
            small[SYSTEM + a, b] = _product(pieces, k, step.swept, direction, members)
            small[SYSTEM + a, b] -= _product(pieces, _reference(sub, small, k), step.swept, direction, members)
    _solve_small(small[SYSTEM:], small[SHIFT, :count], noise)
    fill(small[SHIFT, count:], 0.0)
    for a in range(count - 1, -1, -1):  # from the list's places to the pieces', which are never lower
        shift, small[SHIFT, a] = small[SHIFT, a], 0.0
        small[SHIFT, int(small[LISTED, a])] = shift
    for a in range(count):
        k = int(small[LISTED, a])
        small[SHIFT, _reference(sub, small, k)] -= small[SHIFT, k]


@kernel
def balance(
    sub: Subproblem, point: Point, step: Step, face: Face, heading: Heading, factor: Factor, live: Indices
) -> None:
    pieces, small, state, width = sub.term.pieces, step.small, sub.term.state, sub.term.state.shape[1]
    for k in range(len(pieces)):
        small[IN_PLAY, k], small[SOLVED_FROM, k] = state[k // width, k % width] > 0, -1
    settled = False
    for _ in range(20 + 4 * len(pieces)):
        noise, worst, most = 0.0, -1, 0.0
        for k in range(len(pieces)):
            small[VALUE, k] = _product(pieces, k, step.swept, step.target, live)
            noise = max(noise, 2e-15 * _product(pieces, k, step.swept, step.swept, live))
        if settled:  # bring in the piece that most exceeds those in play
            for k in range(len(pieces)):
                excess = small[VALUE, k] - small[VALUE, _reference(sub, small, k)]
                if small[IN_PLAY, k] == 0 and excess > max(most, 4 * noise):
                    worst, most = k, excess
            if worst < 0:
                return
            small[IN_PLAY, worst] = 1
        _find_shifts(sub, point, step, face, heading, factor, noise)
        length, blocked = 1.0, -1
        for k in range(len(pieces)):
            if state[k // width, k % width] + length * small[SHIFT, k] < 0:
                length, blocked = -state[k // width, k % width] / small[SHIFT, k], k
        if not length >= 0 or (blocked == worst and worst >= 0):
            return
        for k in range(len(pieces)):
            shift = length * small[SHIFT, k]
            state[k // width, k % width] = 0.0 if k == blocked else max(state[k // width, k % width] + shift, 0.0)
            for j in heading.members if shift != 0 and _reference(sub, small, k) != k else heading.members[:0]:
                step.target[j] -= shift * step.spare[SPARE_ROWS + k, j]
        for row in range(len(state)):  # the gap is valid only on the simplex, so no rounding may build up
            gain = 1 / total(state[row])
            for k in range(width):
                state[row, k] *= gain
        settled = blocked < 0
        if not settled:
            small[IN_PLAY, blocked] = 0
