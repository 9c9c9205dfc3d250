"""The parts of the objective's Hessian on the active manifold, X'HX + lambda f'', each applied to a vector.

A vector here is by variable, and zero outside the active ones. A product may have any finite numbers there.
"""

from __future__ import annotations

from bgpath._common.arrays import Vector
from bgpath._solver.linalg import quantized
from bgpath._solver.linalg.parallel_ops import combine, dots
from bgpath._solver.subproblem.grouped.coordinates import expand_coordinates, project_on_coordinates
from bgpath._solver.subproblem.grouped.norms import EXPANDED
from bgpath._solver.subproblem.state import PENALTY_DIAGONAL, NewtonSystem, Point, Step, Subproblem
from bgpath.interfaces.loss import apply_hessian
from bgpath.interfaces.penalty_kernels import ActiveManifold, coupling_product
from bgpath.runtime.jit import each, inlined, routine
from bgpath.runtime.simd import fill


@inlined
def uses_quantized_columns(sub: Subproblem, point: Point) -> bool:
    """Whether products read the low-precision columns."""
    return len(sub.quantized.codes) > 0 and not point.control.ill_conditioned


@routine
def prepare_products(sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, system: NewtonSystem) -> None:
    """Call this before the others, and again after any update of a Cholesky factor."""
    diagonal = step.scratch[PENALTY_DIAGONAL]
    fill(diagonal, 0.0)
    for j in each(system.active):
        diagonal[j] = system.lam * manifold.curvature[j]
    if uses_quantized_columns(sub, point):
        quantized.load(sub.team, sub.quantized, sub.active_columns, system.variables)


@routine
def add_image(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, system: NewtonSystem, vector: Vector
) -> None:
    """step.rows += X vector."""
    if system.rotated:
        expand_coordinates(sub.grouped.kernels.expand, sub, manifold, system, vector)
        vector = sub.grouped.reals[EXPANDED]
    if uses_quantized_columns(sub, point):
        quantized.combine(sub.team, sub.quantized, sub.active_columns, system.variables, vector, step.rows)
    else:
        combine(sub.team, sub.active_columns, system.variables, vector, step.rows)


@routine
def transposed_product(
    sub: Subproblem, point: Point, manifold: ActiveManifold, system: NewtonSystem, by_row: Vector, out: Vector
) -> None:
    """out = X' by_row."""
    if uses_quantized_columns(sub, point):
        quantized.dots(sub.team, sub.quantized, sub.active_columns, system.variables, by_row, out)
    else:
        dots(sub.team, sub.active_columns, system.variables, by_row, out)
    if system.rotated:
        project_on_coordinates(sub.grouped.kernels.project, sub, manifold, system, out)


@routine
def add_penalty_product(sub: Subproblem, step: Step, system: NewtonSystem, vector: Vector, out: Vector) -> None:
    """out += lambda f'' vector."""
    diagonal = step.scratch[PENALTY_DIAGONAL]
    for j in range(len(diagonal)):
        out[j] += diagonal[j] * vector[j]
    if sub.penalty.hooks.coupling_product:
        coupling_product(sub.penalty.hooks.coupling_product, sub.penalty, system.active, system.lam, vector, out)


@routine
def finish_product(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    vector: Vector,
    out: Vector,
) -> None:
    """out = (X'HX + lambda f'') vector, given X vector in `step.rows`."""
    apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.rows)
    transposed_product(sub, point, manifold, system, step.rows, out)
    add_penalty_product(sub, step, system, vector, out)
