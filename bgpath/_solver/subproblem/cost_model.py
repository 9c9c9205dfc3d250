"""How to solve Newton's system: with a Cholesky factor and when to renew it, with `deflation`, or with the diagonal.

Costs are in values or bytes read, or in iterations of conjugate gradients. They come from counts and never from a
clock, so that a fit can be repeated to the bit. The constants come from timing trials.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices
from bgpath._solver.subproblem.heuristics import has_constant_hessian
from bgpath._solver.subproblem.state import NewtonSystem, Point, Subproblem
from bgpath.designs.columns import length
from bgpath.runtime.jit import inlined, routine

MAX_FACTOR = 6000  # variables; their factor takes 150 MB
MAX_RENEWED_FACTOR = 1500  # beyond this, a factor that goes stale is a last resort for one lambda at a time
MAX_UNSTEADY_FACTOR = 40  # variables, for a factor that is built anew in every round
COLUMN_OVERHEAD = 20  # what reading a column costs beyond its length, in values
# A factor pays while its size squared is at most this multiple of the values in its columns.
NEW_FACTOR_RATIO = 4
EXISTING_FACTOR_RATIO = 6
# With packed columns it is the factor's entries that cost. About a fifth of the variables enter at each lambda, for two
# thirds of a pass over the active columns each. Without a factor, a lambda takes three or four systems, at two passes
# an iteration. So a factor pays up to this many variables for each iteration that a system takes without one, or half
# as many if it must first be built. A round's other passes make a system cost at least a few iterations.
PACKED_VARIABLES_PER_ITERATION = 50
FEWEST_PACKED_ITERATIONS = 8
# With more variables than this multiple of the rows, the penalty's own curvature makes the diagonal good enough.
CURVED_ROWS_RATIO = 2
LEAST_CURVED_SIZE = 150
# In the first rounds most ties change, so a factor with ties that has more variables and rows than this is put off.
LARGE_TIED_SIZE = 700
LARGE_TIED_HEIGHT = 300
UNSETTLED_ROUNDS = 6

# What a new factor costs: a few iterations, and one more for this many variables or blocks.
LEAST_FACTORING_COST = 6
VARIABLES_PER_ITERATION = 10
VARIABLES_PER_QUICK_ITERATION = 4  # on int16 or sparse columns
BLOCKS_PER_ITERATION = 25
GROUPED_FEATURES_PER_ITERATION = 12  # their columns of V span all the outputs

# A factor that is merely old is renewed before it takes this many iterations, each of which leaves this much.
MANY_ITERATIONS = 10
SLOW_CONTRACTION = 0.6
REMEMBERED_SYSTEMS = 4  # by the running means of iterations
DEFLATED_ITERATIONS = 4  # that a system takes with deflation
SLOW_DEFLATION = 30  # iterations for a system, on average, beyond which a factor of all the variables does better
# A column of V spans all the outputs. With more than this many, V would take over twice the memory of X's own columns.
MOST_DEFLATED_OUTPUTS = 8
SYSTEMS_PER_DEFLATION_FACTOR = 12
DEFLATION_REFRESH_RATIO = 5  # it is renewed once its iterations have cost this many times as much as a new one
SHARED_COLUMN_COST = 0.4  # of a variable's column, if four outputs share each load of it


@routine
def worth_factoring(
    sub: Subproblem, point: Point, candidates: Indices, has_factor: bool, turn: int, is_stalling: bool
) -> bool:
    """Solving with a factor reads size^2 values, and an iteration without one reads every active column twice."""
    if not sub.kernels.conjugate_gradients:
        return True
    size = stored = 0
    for j in candidates:
        if point.coef[j] != 0:
            size += 1
            stored += length(sub.columns, j) + COLUMN_OVERHEAD
    if size > MAX_FACTOR or len(candidates) > 2 * MAX_FACTOR:
        return False
    if point.control.ill_conditioned:
        return has_constant_hessian(sub) or size <= MAX_RENEWED_FACTOR or is_stalling or (has_factor and turn > 0)
    if point.control.orthogonal_columns:
        return False
    if sub.penalty.unsteady_hessian:
        return size <= MAX_UNSTEADY_FACTOR
    is_large = size > LARGE_TIED_SIZE and sub.columns.height > LARGE_TIED_HEIGHT
    if sub.penalty.has_ties and is_large and turn < UNSETTLED_ROUNDS:
        return False
    if not sub.penalty.piecewise_linear and size > CURVED_ROWS_RATIO * len(point.eta) and size > LEAST_CURVED_SIZE:
        return False
    if sub.columns.packed.dot:
        per_iteration = PACKED_VARIABLES_PER_ITERATION / (1 if has_factor else 2)
        return size <= per_iteration * max(point.control.diagonal_iterations, FEWEST_PACKED_ITERATIONS)
    if sub.loss.quadratic and not sub.loss.diagonal:  # the loss's Hessian is then a dense matrix
        stored += size * sub.columns.height
    return size * size <= (EXISTING_FACTOR_RATIO if has_factor else NEW_FACTOR_RATIO) * stored


@inlined
def note_iterations(point: Point, system: NewtonSystem, iterations: int) -> None:
    """Keep count of what conjugate gradients cost, to know when a better preconditioner would pay."""
    control = point.control
    if system.factored:
        control.excess_iterations += iterations
        if iterations > MANY_ITERATIONS and control.contraction > SLOW_CONTRACTION and not control.has_small_pivots:
            control.has_small_pivots = True
            control.excess_iterations = math.inf
    else:
        control.diagonal_iterations += (iterations - control.diagonal_iterations) / REMEMBERED_SYSTEMS


@inlined
def note_deflated_iterations(point: Point, system: NewtonSystem, iterations: int) -> None:
    control = point.control
    control.deflated_iterations += iterations
    control.mean_deflated_iterations += (iterations - control.mean_deflated_iterations) / REMEMBERED_SYSTEMS
    if control.mean_deflated_iterations > SLOW_DEFLATION and len(system.active) <= MAX_RENEWED_FACTOR:
        control.ill_conditioned = True


@inlined
def worth_refactoring(sub: Subproblem, point: Point, size: int) -> bool:
    """Whether the iterations that a stale factor has added would by now have paid for a new one."""
    is_quick = len(sub.quantized.codes) > 0 or len(sub.columns.rows) > 0
    per_iteration = VARIABLES_PER_QUICK_ITERATION if is_quick else VARIABLES_PER_ITERATION
    return point.control.excess_iterations > LEAST_FACTORING_COST + size / per_iteration


@inlined
def _deflation_factor_cost(sub: Subproblem, n_blocks: float) -> float:
    return n_blocks / (GROUPED_FEATURES_PER_ITERATION if sub.is_grouped else BLOCKS_PER_ITERATION)


@inlined
def worth_refactoring_blocks(sub: Subproblem, point: Point, n_blocks: int) -> bool:
    return point.control.deflated_iterations > DEFLATION_REFRESH_RATIO * _deflation_factor_cost(sub, n_blocks)


@inlined
def worth_deflating(sub: Subproblem, point: Point, system: NewtonSystem) -> bool:
    """Whether a few iterations with `deflation` would read fewer bytes than the many that the diagonal has needed."""
    if system.factored or len(sub.radial.block) == 0 or point.control.ill_conditioned:
        return False
    n_variables = len(system.variables)
    n_blocks = n_variables * sub.radial.by_block.shape[1] / len(point.coef)
    # An iteration reads two bytes of each value twice, and half of the factor twice.
    columns_bytes = 4 * n_variables * sub.columns.height * (SHARED_COLUMN_COST if sub.n_outputs >= 4 else 1.0)
    radial_bytes = columns_bytes if sub.is_grouped else 4 * n_blocks * sub.columns.height
    factor_bytes = 8 * n_blocks * n_blocks
    iterations = DEFLATED_ITERATIONS + _deflation_factor_cost(sub, n_blocks) / SYSTEMS_PER_DEFLATION_FACTOR
    return point.control.diagonal_iterations * columns_bytes > iterations * (
        columns_bytes + radial_bytes + factor_bytes
    )
