"""Conjugate gradients for a penalty on the norms of many small blocks, with the blocks' radial directions deflated.

A norm is linear along its block's own coefficients, and curved across them. With many blocks in use, what makes
Newton's system ill-conditioned is the loss on those radial directions, U. So they are solved for exactly, with a
Cholesky factor of V'HV, where V = XU has one column for each block. The penalty's curvature preconditions the rest.
This is the two-level method A-DEF2 of Tang, Nabben, Vuik and Erlangga (2009, J. Sci. Comput. 39, 340). It does the
work of conjugate gradients on the dual system in the null space of V', and needs about five iterations.

The directions turn slowly along a path. Each is kept as it was when its block entered the factor, with its column of V.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._solver.linalg import cholesky, quantized
from bgpath._solver.linalg.cholesky import add_solution, append, delete, list_entrants, make_room, restart
from bgpath._solver.subproblem.conjugate_gradients import (
    FLAT_WITHOUT_FACTOR,
    advance,
    divide_by_diagonal,
    must_stop,
    next_direction,
    start_iterating,
)
from bgpath._solver.subproblem.cost_model import worth_refactoring_blocks
from bgpath._solver.subproblem.grouped.coordinates import project_on_coordinates
from bgpath._solver.subproblem.hessian import add_image, add_penalty_product, finish_product, transposed_product
from bgpath._solver.subproblem.state import (
    INVERSE_DIAGONAL,
    PENALTY_DIAGONAL,
    PRECONDITIONED,
    PRECONDITIONED_PRODUCT,
    RESIDUAL,
    SEARCH,
    SOLUTION,
    NewtonSystem,
    Point,
    RadialSpace,
    Step,
    Subproblem,
)
from bgpath.designs.columns import add
from bgpath.interfaces.loss import apply_hessian
from bgpath.interfaces.penalty_kernels import ActiveManifold
from bgpath.runtime.jit import each, inlined, kernel, routine, unsigned, virtual
from bgpath.runtime.simd import copy, fill, inner

# The rows of `RadialSpace.by_variable`, of its `by_block` and of its `lists`.
(
    DIRECTION,  # U, as it is kept
    IN_COORDINATES,  # the same, in the manifold's coordinates
    PRESENT,  # a multiple of the present direction
) = range(VARIABLE_ROWS := 3)
SQUARES, OVERLAP, KEPT, BLOCK_SIDE, RADIAL_STEP = range(BLOCK_ROWS := 5)
IN_USE, ENTRANTS, FIRST_MEMBER, NEXT_MEMBER = range(LIST_ROWS := 4)

MOST_BLOCKS = 3000  # whose factor takes 36 MB
LEAST_SQUARED_COSINE = 0.99  # between a block's kept direction and its present one
WHOLE = 1 - 1e-9  # of a kept direction's squared norm, that must be on variables which still move
# The diagonal preconditioner adds this much of the loss's curvature, times the fraction of the rows that V leaves free.
LOSS_SHARE = 0.25
LEAST_FREE_FRACTION = 0.1

NO_RADIAL_SPACE = RadialSpace(
    block=np.empty(0, np.int64),
    columns=quantized.UNUSED,
    factor=cholesky.allocate(0, 0, np.empty((0, 8))),
    by_variable=np.empty((0, 0)),
    by_block=np.empty((0, 0)),
    lists=np.empty((0, 0), np.int64),
)


def radial_space(labels: Indices, n_free: int, curvature: Matrix, threads: int) -> RadialSpace:
    """For penalised variables that form a block if they have the same label. Each unpenalised one is its own block."""
    block = np.concatenate((np.arange(n_free), n_free + labels[n_free:]))
    n_blocks = int(block.max()) + 1
    n_rows = curvature.shape[1]
    return RadialSpace(
        block=block,
        columns=quantized.allocate(np.zeros(n_blocks, np.int64), n_rows, 1, threads),
        factor=cholesky.allocate(min(n_blocks, n_rows, MOST_BLOCKS), n_blocks, curvature),
        by_variable=np.zeros((VARIABLE_ROWS, len(block))),
        by_block=np.zeros((BLOCK_ROWS, n_blocks)),
        lists=np.zeros((LIST_ROWS, max(len(block), n_blocks)), np.int64),
    )


@inlined
def _add_member(sub: Subproblem, j: int, present: float) -> None:
    radial = sub.radial
    b = unsigned(radial.block[j])
    radial.by_variable[PRESENT, j] = present
    kept = radial.by_variable[DIRECTION, j]
    radial.by_block[SQUARES, b] += present * present
    radial.by_block[OVERLAP, b] += present * kept
    radial.by_block[KEPT, b] += kept * kept
    radial.lists[NEXT_MEMBER, j] = radial.lists[FIRST_MEMBER, b]
    radial.lists[FIRST_MEMBER, b] = j


@routine
def _find_blocks(sub: Subproblem, step: Step, system: NewtonSystem) -> int:
    """Link the moving variables of each block, and compare its two directions. Lists and counts the blocks in use."""
    radial = sub.radial
    for row in (SQUARES, OVERLAP, KEPT):
        fill(radial.by_block[row], 0.0)
    fill(radial.lists[FIRST_MEMBER], -1)
    unit = 1e-300  # that keeps the squares within range
    for j in each(system.variables):
        unit = max(unit, abs(step.swept[j]) if j >= sub.n_free else 0.0)
    for j in system.variables:
        if j >= sub.n_free and step.swept[j] != 0:
            _add_member(sub, j, step.swept[j] * (1 / unit))
    for j in system.active:
        if j < sub.n_free:
            _add_member(sub, j, 1.0)
    count = 0
    for b in range(radial.by_block.shape[1]):
        if radial.by_block[SQUARES, b] > 0:
            radial.lists[IN_USE, count] = b
            count += 1
    return count


@routine
def _replace_directions(sub: Subproblem) -> int:
    """Delete the blocks whose kept direction no longer serves. List and count those that now take a new one."""
    radial = sub.radial
    factor = radial.factor
    sums = radial.by_block
    direction = radial.by_variable[DIRECTION]
    for p in range(factor.size[0] - 1, -1, -1):
        b = factor.variable_at[p]
        serves = sums[KEPT, b] > WHOLE and sums[OVERLAP, b] ** 2 > LEAST_SQUARED_COSINE * sums[SQUARES, b]
        if factor.inverse_diagonal[p] > 0 and not (serves and sums[SQUARES, b] > 0):
            delete(factor, b)
    for j in range(len(direction)):
        direction[j] *= factor.position[unsigned(radial.block[j])] >= 0

    count = 0
    for b in range(sums.shape[1]):
        if sums[SQUARES, b] > 0 and factor.position[b] < 0:
            radial.lists[ENTRANTS, count] = b
            count += 1
            j = radial.lists[FIRST_MEMBER, b]
            while j >= 0:
                direction[j] = radial.by_variable[PRESENT, j] / math.sqrt(sums[SQUARES, b])
                j = radial.lists[NEXT_MEMBER, j]
    return count


@routine
def _change_coordinates(sub: Subproblem, step: Step, manifold: ActiveManifold, system: NewtonSystem) -> None:
    """Set IN_COORDINATES from DIRECTION."""
    rotated = step.scratch[PRECONDITIONED]
    out = sub.radial.by_variable[IN_COORDINATES]
    copy(sub.radial.by_variable[DIRECTION], rotated)
    if system.rotated:
        project_on_coordinates(sub.grouped.kernels.project, sub, manifold, system, rotated)
    fill(out, 0.0)
    for j in each(system.active):
        out[j] = rotated[j]


@routine
def _radial_parts(sub: Subproblem, system: NewtonSystem, vector: Vector) -> None:
    """BLOCK_SIDE += U' vector."""
    radial = sub.radial
    for j in each(system.active):
        radial.by_block[BLOCK_SIDE, unsigned(radial.block[j])] += radial.by_variable[IN_COORDINATES, j] * vector[j]


@routine
def _enter_factor(sub: Subproblem, step: Step, system: NewtonSystem, entrants: Indices) -> None:
    """Store some blocks' columns of V, and append them to the factor of V'HV + lambda U'f''U."""
    radial = sub.radial
    factor = radial.factor
    fill(step.scratch[PRECONDITIONED], 0.0)
    add_penalty_product(sub, step, system, radial.by_variable[IN_COORDINATES], step.scratch[PRECONDITIONED])
    penalty_curvature = radial.by_block[BLOCK_SIDE]
    fill(penalty_curvature, 0.0)
    _radial_parts(sub, system, step.scratch[PRECONDITIONED])

    for first in range(0, len(entrants), len(factor.right_sides)):
        some = entrants[first : first + len(factor.right_sides)]
        size = factor.size[0]
        images = factor.hessian_columns[: len(some)]
        for k, b in enumerate(some):
            fill(images[k], 0.0)
            j = radial.lists[FIRST_MEMBER, b]
            while j >= 0:
                add(sub.columns, j, radial.by_variable[DIRECTION, j], images[k])
                j = radial.lists[NEXT_MEMBER, j]
            quantized.store(radial.columns, b, images[k])
            apply_hessian(sub.loss.hessian, sub.loss, factor.curvature, images[k])
        members = factor.variable_at[: list_entrants(factor, some)]
        quantized.cross(
            radial.columns.cross, sub.team, radial.columns, sub.columns, members, images, factor.right_sides
        )
        for k, b in enumerate(some):
            factor.right_sides[k, size + k] += max(penalty_curvature[b], 0.0)
        append(sub.team, factor, some, quantized.RIDGE)


@routine
def _add_radial_step(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, system: NewtonSystem, in_use: Indices
) -> None:
    """With y in PRECONDITIONED and Xy in `step.rows`, add Ua and Va to them, where V'HV a = U'r - V'HXy.

    For grouped outputs, V is larger than X itself, so its products go through X.
    """
    radial = sub.radial
    right_side = radial.by_block[BLOCK_SIDE]
    radial_step = radial.by_block[RADIAL_STEP]
    by_variable = step.scratch[PRECONDITIONED_PRODUCT]
    for i in range(len(step.rows)):
        step.image[i] = -step.rows[i]
    apply_hessian(sub.loss.hessian, sub.loss, radial.factor.curvature, step.image)
    if sub.is_grouped:
        transposed_product(sub, point, manifold, system, step.image, by_variable)
        fill(right_side, 0.0)
        _radial_parts(sub, system, by_variable)
    else:
        quantized.dots(sub.team, radial.columns, sub.columns, in_use, step.image, right_side)
    _radial_parts(sub, system, step.scratch[RESIDUAL])

    fill(radial_step, 0.0)
    add_solution(radial.factor, right_side, radial_step)
    for j in range(len(by_variable)):
        by_variable[j] = radial.by_variable[IN_COORDINATES, j] * radial_step[unsigned(radial.block[j])]
    preconditioned = step.scratch[PRECONDITIONED]
    for j in range(len(by_variable)):
        preconditioned[j] += by_variable[j]
    if sub.is_grouped:
        add_image(sub, point, step, manifold, system, by_variable)
    else:
        quantized.combine(sub.team, radial.columns, sub.columns, in_use, radial_step, step.rows)


@routine
def _residual_square(step: Step, system: NewtonSystem) -> float:
    """The sum of squares of RESIDUAL, each in the units of its own column."""
    square = 0.0
    for j in each(system.active):
        residual = step.scratch[RESIDUAL, j]
        square += residual * (residual / step.weight[j]) if step.weight[j] > 0 else 0.0
    return square


@virtual
def iterate_with_deflation(
    at: int, sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, system: NewtonSystem, forcing: float
) -> int:
    """Add the solution for `state.RIGHT_SIDE` to `step.target`. Returns the iterations: -1 for too many blocks."""
    raise NotImplementedError


@kernel
def solve_with_deflation(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, system: NewtonSystem, forcing: float
) -> int:
    control = point.control
    radial = sub.radial
    factor = radial.factor
    in_use = radial.lists[IN_USE, : _find_blocks(sub, step, system)]
    if len(in_use) > len(factor.variable_at):
        return -1
    start_iterating(sub, point, step, manifold, system)
    if factor.size[0] == 0 or worth_refactoring_blocks(sub, point, len(in_use)):
        restart(factor, point.curvature)
        control.deflated_iterations = 0.0
    entrants = radial.lists[ENTRANTS, : _replace_directions(sub)]
    _change_coordinates(sub, step, manifold, system)
    if len(entrants):
        make_room(factor, len(in_use), len(entrants))
        _enter_factor(sub, step, system, entrants)
    quantized.select(radial.columns, in_use)

    loss_share = LOSS_SHARE * max(1 - len(in_use) / len(step.rows), LEAST_FREE_FRACTION)
    for j in each(system.active):
        penalty_part = step.scratch[PENALTY_DIAGONAL, j]
        step.scratch[INVERSE_DIAGONAL, j] = (
            1 / (penalty_part + loss_share * step.weight[j]) if penalty_part > 0 else 0.0
        )

    preconditioned = step.scratch[PRECONDITIONED]
    goal = forcing * forcing * _residual_square(step, system)
    curvature = math.inf
    iterations = 0
    while _residual_square(step, system) > goal and not control.interrupted:
        if must_stop(point, system, iterations):
            break
        fill(step.rows, 0.0)
        if iterations == 0:  # the first step is in the radial directions alone
            fill(preconditioned, 0.0)
        else:
            divide_by_diagonal(step)
            add_image(sub, point, step, manifold, system, preconditioned)
        iterations += 1
        _add_radial_step(sub, point, step, manifold, system, in_use)
        finish_product(sub, point, step, manifold, system, preconditioned, step.scratch[PRECONDITIONED_PRODUCT])
        curvature = next_direction(step, curvature)
        descent = inner(step.scratch[RESIDUAL], step.scratch[SEARCH])
        if curvature > FLAT_WITHOUT_FACTOR * abs(descent):
            advance(step, descent / curvature)
        elif iterations > 1:
            break
        else:  # there was no radial residual
            curvature = math.inf

    for j in each(system.active):
        step.target[j] += step.scratch[SOLUTION, j]
    return iterations
