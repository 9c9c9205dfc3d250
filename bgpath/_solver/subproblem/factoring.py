"""Keeps the Cholesky factor of the Hessian in step with the active manifold, as variables come and go."""

from __future__ import annotations

from typing import Any

from bgpath._common.arrays import Indices
from bgpath._solver.linalg.cholesky import Factor, append, close_holes, delete
from bgpath._solver.linalg.parallel_ops import cross
from bgpath._solver.subproblem.grouped.coordinates import rotated_hessian_product
from bgpath._solver.subproblem.state import HESSIAN_ROW, TIE_HASH, UNIT_VECTOR, NewtonSystem, Point, Step, Subproblem
from bgpath.designs.columns import Columns, add, weighted_square
from bgpath.interfaces.loss import apply_hessian
from bgpath.interfaces.penalty_kernels import ActiveManifold, coupling_entries
from bgpath.runtime.jit import each, inlined, routine
from bgpath.runtime.simd import fill

# The Hessian of a loss that is no sum over rows is a difference of two terms. This fraction of the first is rounding.
CANCELLED = 2e-15
SAME_HASH = 1e-10  # relative: a hash is a sum, whose order may have changed


@inlined
def loss_entries(sub: Any, columns: Columns, factor: Factor, entrants: Indices) -> None:
    """Put the entrants' rows of X'HX where `append` takes them from, with H as it was when the factor began.

    `sub` is a `Subproblem`, or any other struct with a `loss` and a `team`.
    """
    images = factor.hessian_columns[: len(entrants)]
    for k in range(len(entrants)):
        fill(images[k], 0.0)
        add(columns, entrants[k], 1.0, images[k])
        apply_hessian(sub.loss.hessian, sub.loss, factor.curvature, images[k])
    cross(sub.team, columns, factor.variable_at[: factor.size[0]], images, factor.right_sides)
    cross(sub.team, columns, entrants, images, factor.entering_hessian)


@inlined
def _rotated_loss_entries(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    entrants: Indices,
) -> None:
    """The same in coordinates that have no columns of their own. Their factor never outlasts a round."""
    unit = step.scratch[UNIT_VECTOR]  # all zero between calls
    row = step.scratch[HESSIAN_ROW]
    for k in range(len(entrants)):
        unit[entrants[k]] = 1.0
        rotated_hessian_product(sub.grouped.kernels.hessian_product, sub, point, step, manifold, system, unit, row)
        unit[entrants[k]] = 0.0
        for p in range(factor.size[0]):
            factor.right_sides[k, p] = row[factor.variable_at[p]]
        for p in range(len(entrants)):
            factor.entering_hessian[k, p] = row[entrants[p]]


@inlined
def _add_penalty_entries(
    sub: Subproblem, manifold: ActiveManifold, lam: float, factor: Factor, entrants: Indices, is_new: bool
) -> None:
    at = sub.penalty.hooks.coupling_entries
    for k in range(len(entrants)):
        i = entrants[k]
        factor.entering_hessian[k, k] += lam * manifold.curvature[i]
        # Couplings from different iterates could make the matrix indefinite, so only a new factor gets them.
        if at and is_new:
            coupling_entries(at, sub.penalty, lam, i, factor.variable_at[: factor.size[0]], factor.right_sides[k])
            coupling_entries(at, sub.penalty, lam, i, entrants[: k + 1], factor.entering_hessian[k])


@inlined
def _add_rounding_ridge(sub: Subproblem, columns: Columns, factor: Factor, entrants: Indices) -> None:
    """Without it, where the loss is flat an unpenalised variable's step would be noise divided by noise."""
    for k in range(len(entrants)):
        if entrants[k] < sub.n_free:
            factor.entering_hessian[k, k] += CANCELLED * weighted_square(columns, entrants[k], factor.curvature[0])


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
) -> None:
    """Make the factor hold exactly the system's active variables."""
    is_new = factor.size[0] == 0
    n_missing = _delete_outdated(sub, step, manifold, system, factor)
    n_active = len(system.active)
    most_positions = n_active + n_active // 16 + 8  # holes slow every solve, but closing them copies the factor
    if factor.size[0] + n_missing > min(most_positions, len(factor.variable_at)):
        close_holes(factor)

    batch_size = len(factor.right_sides)
    for first in range(0, n_missing, batch_size):
        if point.control.interrupted:
            return
        entrants = step.listed[first : min(first + batch_size, n_missing)]
        if system.rotated:
            _rotated_loss_entries(sub, point, step, manifold, system, factor, entrants)
        else:
            loss_entries(sub, columns, factor, entrants)
        if not sub.loss.by_row:
            _add_rounding_ridge(sub, columns, factor, entrants)
        _add_penalty_entries(sub, manifold, system.lam, factor, entrants, is_new)
        append(sub.team, factor, entrants)
        for j in each(entrants):
            factor.tie_hash[factor.position[j]] = step.scratch[TIE_HASH, j]
