"""Keeps the Cholesky factor of the Hessian in step with the active manifold, as variables come and go."""

from __future__ import annotations

from bgpath._common.arrays import Indices
from bgpath._solver.linalg import quantized
from bgpath._solver.linalg.cholesky import RIDGE, Factor, append, delete, list_entrants, make_room
from bgpath._solver.linalg.parallel_ops import cross
from bgpath._solver.subproblem.hessian import add_image, finish_product, prepare_products
from bgpath._solver.subproblem.state import HESSIAN_ROW, TIE_HASH, UNIT_VECTOR, NewtonSystem, Point, Step, Subproblem
from bgpath.designs.columns import Columns, add, add_weighted, weighted_square
from bgpath.interfaces.loss import LossKernels, apply_hessian
from bgpath.interfaces.penalty_kernels import ActiveManifold, coupling_entries
from bgpath.runtime.jit import each, inlined, kernel, routine, virtual
from bgpath.runtime.simd import fill

# The Hessian of a loss that is no sum over rows is a difference of two terms. This fraction of the first is rounding.
CANCELLED = 2e-15
SAME_HASH = 1e-10  # relative: a hash is a sum, whose order may have changed


@inlined
def hessian_times_entrants(loss: LossKernels, columns: Columns, factor: Factor, entrants: Indices) -> None:
    """Put H times each entrant's column in `hessian_columns`, with H as it was when the factor began."""
    images = factor.hessian_columns[: len(entrants)]
    for k, j in enumerate(entrants):
        fill(images[k], 0.0)
        if loss.diagonal:
            add_weighted(columns, j, 1.0, factor.curvature[0], images[k])
        else:
            add(columns, j, 1.0, images[k])
            apply_hessian(loss.hessian, loss, factor.curvature, images[k])


@inlined
def _loss_entries(sub: Subproblem, columns: Columns, factor: Factor, entrants: Indices, is_quantized: bool) -> None:
    """Put the entrants' rows of X'HX where `append` takes them from."""
    hessian_times_entrants(sub.loss, columns, factor, entrants)
    members = factor.variable_at[: factor.size[0] + len(entrants)]
    images = factor.hessian_columns[: len(entrants)]
    if is_quantized:
        quantized.cross(sub.quantized.cross, sub.team, sub.quantized, columns, members, images, factor.right_sides)
    else:
        cross(sub.team, columns, members, images, factor.right_sides)


@virtual
def rotated_entries(
    at: int,
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    count: int,
) -> None:
    """`_loss_entries` in coordinates that have no columns of their own. Their factor never outlasts a round."""
    raise NotImplementedError


@kernel
def entries_by_products(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    count: int,
) -> None:
    size = factor.size[0]
    members = factor.variable_at[: size + count]
    unit = step.scratch[UNIT_VECTOR]  # all zero between calls
    row = step.scratch[HESSIAN_ROW]
    prepare_products(sub, point, step, manifold, system)
    for k in range(count):
        unit[members[size + k]] = 1.0
        fill(step.rows, 0.0)
        add_image(sub, point, step, manifold, system, unit)
        unit[members[size + k]] = 0.0
        finish_product(sub, point, step, manifold, system, unit, row)  # a vector of zeros leaves out the penalty
        for p in range(size + count):
            factor.right_sides[k, p] = row[members[p]]


@inlined
def _add_penalty_entries(
    sub: Subproblem, manifold: ActiveManifold, lam: float, factor: Factor, count: int, is_new: bool
) -> None:
    at = sub.penalty.hooks.coupling_entries
    for k in range(count):
        p = factor.size[0] + k
        i = factor.variable_at[p]
        factor.right_sides[k, p] += lam * manifold.curvature[i]
        # Couplings from different iterates could make the matrix indefinite, so only a new factor gets them.
        if at and is_new:
            coupling_entries(at, sub.penalty, lam, i, factor.variable_at[: p + 1], factor.right_sides[k])


@inlined
def _add_rounding_ridge(sub: Subproblem, columns: Columns, factor: Factor, entrants: Indices) -> None:
    """Without it, where the loss is flat an unpenalised variable's step would be noise divided by noise."""
    for k, j in enumerate(entrants):
        if j < sub.n_free:
            factor.right_sides[k, factor.size[0] + k] += CANCELLED * weighted_square(columns, j, factor.curvature[0])


@inlined
def _delete_outdated(
    sub: Subproblem, step: Step, manifold: ActiveManifold, system: NewtonSystem, factor: Factor
) -> int:
    """Delete the variables that are no longer active, or whose ties have changed. List and count those to be added."""
    tie_hash = step.scratch[TIE_HASH]
    for j in each(system.active):
        tie_hash[j] = 0.0
    for j in each(system.tied):
        tie_hash[manifold.representative[j]] += manifold.ratio[j] * sub.column_hash[j]

    is_kept = factor.right_sides[2]  # by position; `delete` uses only the first two rows
    fill(is_kept[: factor.size[0]], 0.0)
    n_missing = 0
    for j in each(system.active):
        p = factor.position[j]
        if p >= 0 and abs(factor.tie_hash[p] - tie_hash[j]) <= SAME_HASH * abs(tie_hash[j]):
            is_kept[p] = 1.0
        else:
            step.listed[n_missing] = j
            n_missing += 1
    for p in range(factor.size[0] - 1, -1, -1):
        if factor.inverse_diagonal[p] > 0 and is_kept[p] == 0:
            delete(factor, factor.variable_at[p])
    return n_missing


@routine
def update_factor(
    sub: Subproblem,
    columns: Columns,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    is_quantized: bool,
) -> None:
    """Make the factor hold exactly the system's active variables. If `is_quantized`, it is only for preconditioning."""
    is_new = factor.size[0] == 0
    n_missing = _delete_outdated(sub, step, manifold, system, factor)
    make_room(factor, len(system.active), n_missing)

    batch_size = len(factor.right_sides)
    for first in range(0, n_missing, batch_size):
        if point.control.interrupted:
            break
        entrants = step.listed[first : min(first + batch_size, n_missing)]
        count = len(entrants)
        list_entrants(factor, entrants)
        if system.rotated:
            rotated_entries(sub.kernels.rotated_entries, sub, point, step, manifold, system, factor, count)
        else:
            _loss_entries(sub, columns, factor, entrants, is_quantized)
        if not sub.loss.by_row:
            _add_rounding_ridge(sub, columns, factor, entrants)
        _add_penalty_entries(sub, manifold, system.lam, factor, count, is_new)
        append(sub.team, factor, entrants, quantized.RIDGE if is_quantized else RIDGE)
        for j in each(entrants):
            factor.tie_hash[factor.position[j]] = step.scratch[TIE_HASH, j]
