"""Preconditioned conjugate gradients for Newton's system (Nocedal and Wright, 2006, algorithms 5.3 and 7.1).

Each search direction is made conjugate to the one before explicitly, which lets the preconditioner be inexact or
asymmetric (Notay, 2000, "Flexible conjugate gradients", SIAM J. Sci. Comput. 22, 1444). The vectors are rows of
`Step.scratch` over the whole working set, and zero outside the active variables, so that their loops vectorise.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Vector
from bgpath._solver.linalg.cholesky import Factor, add_solution
from bgpath._solver.subproblem.hessian import add_image, finish_product, prepare_products, uses_quantized_columns
from bgpath._solver.subproblem.linkage import precondition_by_links
from bgpath._solver.subproblem.state import (
    INVERSE_DIAGONAL,
    PENALTY_DIAGONAL,
    PRECONDITIONED,
    PRECONDITIONED_PRODUCT,
    PRODUCT,
    RESIDUAL,
    RIGHT_SIDE,
    SEARCH,
    SOLUTION,
    NewtonSystem,
    Point,
    Step,
    Subproblem,
)
from bgpath.interfaces.penalty_kernels import ActiveManifold, precondition
from bgpath.runtime.jit import each, inlined, kernel, routine, virtual
from bgpath.runtime.simd import fill, inner

# A direction is flat if its curvature is below this fraction of what the preconditioner expects.
FLAT_WITHOUT_FACTOR = 1e-10
FLAT_WITH_FACTOR = 1e-3  # the factor's ridge has already made such a direction long
FLAT_WITH_QUANTIZED_FACTOR = 0.1  # rounding to float32 can give one this much of that ridge
FLAT_AMONG_NEAR_COPIES = 1e-7  # their curvature is real, though below that ridge
# A problem that takes more iterations than this, and a quarter of its size, is ill-conditioned.
LEAST_ITERATION_LIMIT = 100
# An old factor that shrinks the residual this much in an iteration can take the last step without a product.
TRUSTED_CONTRACTION = 0.4
CONTRACTION_SAFETY = 2
FIRST_CONTRACTION = 0.02  # a guess, for a factor that is one step old
LEAST_UNMEASURED = 0.1  # what is assumed of it before the first iteration, since the Hessian has moved on
CONTRACTION_DRIFT = 1.3  # what that estimate grows by, whenever a system is solved without measuring it


@inlined
def must_stop(point: Point, system: NewtonSystem, iterations: int) -> bool:
    """Whether these are iterations enough. If they show the problem to be ill-conditioned, this notes that too."""
    if iterations >= LEAST_ITERATION_LIMIT + len(system.active) // 4:
        point.control.ill_conditioned = True
        return True
    return iterations >= system.most_iterations


@routine
def start_iterating(sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, system: NewtonSystem) -> None:
    """From a SOLUTION of zero, whose RESIDUAL is RIGHT_SIDE."""
    prepare_products(sub, point, step, manifold, system)
    for row in (SOLUTION, RESIDUAL, INVERSE_DIAGONAL, PRECONDITIONED_PRODUCT, SEARCH, PRODUCT):
        fill(step.scratch[row], 0.0)
    for j in each(system.active):
        step.scratch[RESIDUAL, j] = step.scratch[RIGHT_SIDE, j]


@routine
def next_direction(step: Step, last_curvature: float) -> float:
    """Make SEARCH from PRECONDITIONED, and PRODUCT from its product with the Hessian. Returns SEARCH's curvature."""
    preconditioned = step.scratch[PRECONDITIONED]
    its_product = step.scratch[PRECONDITIONED_PRODUCT]
    search = step.scratch[SEARCH]
    product = step.scratch[PRODUCT]
    overlap = inner(preconditioned, product) / last_curvature
    for j in range(len(search)):
        search[j] = preconditioned[j] - overlap * search[j]
    for j in range(len(search)):
        product[j] = its_product[j] - overlap * product[j]
    return inner(search, product)


@routine
def advance(step: Step, length: float) -> None:
    """Move the SOLUTION along SEARCH."""
    solution = step.scratch[SOLUTION]
    residual = step.scratch[RESIDUAL]
    search = step.scratch[SEARCH]
    product = step.scratch[PRODUCT]
    for j in range(len(search)):
        solution[j] += length * search[j]
    for j in range(len(search)):
        residual[j] -= length * product[j]


@routine
def divide_by_diagonal(step: Step) -> None:
    """PRECONDITIONED = INVERSE_DIAGONAL * RESIDUAL."""
    inverse = step.scratch[INVERSE_DIAGONAL]
    residual = step.scratch[RESIDUAL]
    out = step.scratch[PRECONDITIONED]
    for j in range(len(out)):
        out[j] = inverse[j] * residual[j]


@routine
def _precondition(sub: Subproblem, point: Point, step: Step, system: NewtonSystem, factor: Factor, first: bool) -> None:
    """Solve for the residual with the factor, or else with the Hessian less most of the loss's off-diagonal part."""
    out = step.scratch[PRECONDITIONED]
    if system.factored:
        fill(out, 0.0)
        add_solution(factor, step.scratch[RESIDUAL], out)
        return
    if sub.kernels.links:
        precondition_by_links(sub.kernels.links, sub, point, step, first, out)
        return
    divide_by_diagonal(step)
    if sub.penalty.hooks.precondition:
        inverse = step.scratch[INVERSE_DIAGONAL]
        precondition(sub.penalty.hooks.precondition, sub.penalty, system.active, system.lam, inverse, first, out)


@inlined
def _flatness(sub: Subproblem, point: Point, system: NewtonSystem) -> float:
    if not system.factored:
        return FLAT_WITHOUT_FACTOR
    if uses_quantized_columns(sub, point) and not point.control.has_small_pivots:
        return FLAT_WITH_QUANTIZED_FACTOR
    return FLAT_AMONG_NEAR_COPIES if point.control.ill_conditioned else FLAT_WITH_FACTOR


@routine
def conjugate_gradients(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    forcing: float,
    out: Vector,
) -> int:
    """Add the solution for RIGHT_SIDE to `out`, until the residual has shrunk by `forcing`. Returns the iterations."""
    control = point.control
    residual = step.scratch[RESIDUAL]
    preconditioned = step.scratch[PRECONDITIONED]
    start_iterating(sub, point, step, manifold, system)
    if not system.factored:
        for j in each(system.active):
            diagonal = step.weight[j] + step.scratch[PENALTY_DIAGONAL, j]
            step.scratch[INVERSE_DIAGONAL, j] = 1 / diagonal if diagonal > 0 else 0.0

    first_square = 0.0
    curvature = math.inf
    last_length = 0.0  # of a step along PRECONDITIONED that ends the solution
    iterations = 0
    while not control.interrupted:
        _precondition(sub, point, step, system, factor, iterations == 0)
        square = inner(residual, preconditioned)  # of the residual, in the preconditioner's norm
        if iterations == 0:
            first_square = square
        if not square > 0:
            break
        left = math.sqrt(square / first_square)
        if system.factored and iterations > 0:
            control.contraction = left ** (1 / iterations)
        if system.factored and control.contraction < TRUSTED_CONTRACTION and not control.ill_conditioned:
            last_length = control.step_length
            left *= max(CONTRACTION_SAFETY * control.contraction, 0.0 if iterations else LEAST_UNMEASURED)
        if left <= forcing:
            break
        last_length = 0.0
        if must_stop(point, system, iterations):
            break

        iterations += 1
        fill(step.rows, 0.0)
        add_image(sub, point, step, manifold, system, preconditioned)
        finish_product(sub, point, step, manifold, system, preconditioned, step.scratch[PRECONDITIONED_PRODUCT])
        curvature = next_direction(step, curvature)
        # Along a flat direction only a kink can end the step, so it is made long enough to meet one.
        if not curvature > _flatness(sub, point, system) * square:
            advance(step, 1.0 if system.factored else 1 / FLAT_WITHOUT_FACTOR)
            control.contraction = 1.0
            break
        control.step_length = square / curvature
        advance(step, control.step_length)

    if iterations == 0:
        control.contraction *= CONTRACTION_DRIFT
    for j in each(system.active):
        out[j] += step.scratch[SOLUTION, j] + (last_length * preconditioned[j] if last_length else 0.0)
    return iterations


@virtual
def iterate_to_target(
    at: int,
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    forcing: float,
) -> int:
    """`solve_for_target`. A small lasso never needs it, and so need not wait for it to compile."""
    raise NotImplementedError


@kernel
def solve_for_target(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    system: NewtonSystem,
    factor: Factor,
    forcing: float,
) -> int:
    return conjugate_gradients(sub, point, step, manifold, system, factor, forcing, step.target)
