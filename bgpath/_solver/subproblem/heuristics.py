"""Choices within a round that affect only how soon the gap closes. Their constants come from timing trials."""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices
from bgpath._solver.subproblem.manifold import find_manifold
from bgpath._solver.subproblem.state import Point, Step, Subproblem
from bgpath.designs.columns import length
from bgpath.interfaces.penalty_kernels import ActiveManifold
from bgpath.runtime.jit import each, inlined, routine

EVENT_WINDOW = 0.25  # see `stay_on_manifold`
USUAL_ROUNDS = 4  # for one lambda

MAX_FACTOR = 6000  # variables; their factor takes 150 MB
MAX_UNSTEADY_FACTOR = 40  # variables, for a factor that is built anew in every round
COLUMN_OVERHEAD = 20  # what reading a column costs beyond its length, in values
# A factor pays while its size squared is at most this multiple of the values in its columns.
NEW_FACTOR_RATIO = 4
EXISTING_FACTOR_RATIO = 6
# In the first rounds most ties change, so a factor with ties that has more variables and rows than this is put off.
LARGE_TIED_SIZE = 700
LARGE_TIED_HEIGHT = 300
UNSETTLED_ROUNDS = 6

QUANTIZED_COST = 0.4  # of an iteration on low-precision columns, beside one on float64
CLEAR_MARGIN = 4  # times the root mean square of the active variables' KKT errors

# Forcing terms, as in inexact Newton methods (Dembo, Eisenstat and Steihaug, 1982, SIAM J. Numer. Anal. 19, 400).
LOOSEST_FORCING = 0.3
FORCING_WITH_TIES = 0.15  # the manifold is likely to change
FIRST_FORCING = 0.05  # the same, in a lambda's first round
USUAL_FORCING = 0.01
TALL_FORCING = 1e-4  # with ten rows for each variable, iterations converge fast and the manifold holds

# Levenberg's rule: damping grows after a backtrack, and shrinks after a full step.
DAMPING_GROWTH = 4
DAMPING_DECAY = 3
FIRST_DAMPING = 1e-4
NEGLIGIBLE_DAMPING = 1e-7
UNDAMPED_ROUNDS = 8  # early backtracks mostly come from a wrong manifold, which damping would not mend
UNREFRESHED_ROUNDS = 3  # the same, for a stale factor
REFRESH_PERIOD = 10  # rounds; many dependent entrants can leave even an exact factor spoilt by rounding


@inlined
def has_constant_hessian(sub: Subproblem) -> bool:
    """Whether a Cholesky factor stays exact as the point moves."""
    return sub.loss.quadratic and sub.penalty.piecewise_linear


@inlined
def may_have_near_copies(sub: Subproblem, point: Point) -> bool:
    """Among unpenalised columns with bounds. They differ by less than a factor's ridge, so they need iterations."""
    return sub.kernels.conjugate_gradients != 0 and sub.n_free > 1 and point.control.ill_conditioned


@inlined
def needs_fresh_factor(sub: Subproblem, point: Point, turn: int) -> bool:
    """A long step between near copies spoils the other coefficients, so a slow lambda mends them every other round."""
    return turn > USUAL_ROUNDS and turn % 2 == 1 and may_have_near_copies(sub, point)


@routine
def worth_factoring(sub: Subproblem, point: Point, candidates: Indices, has_factor: bool, turn: int) -> bool:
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
        return True
    if point.control.orthogonal_columns:
        return False
    if sub.penalty.unsteady_hessian:
        return size <= MAX_UNSTEADY_FACTOR
    is_large = size > LARGE_TIED_SIZE and sub.columns.height > LARGE_TIED_HEIGHT
    if sub.penalty.has_ties and is_large and turn < UNSETTLED_ROUNDS:
        return False
    if sub.loss.quadratic and not sub.loss.diagonal:  # the loss's Hessian is then a dense matrix
        stored += size * sub.columns.height
    return size * size <= (EXISTING_FACTOR_RATIO if has_factor else NEW_FACTOR_RATIO) * stored


@inlined
def excess_cost(iterations: int, is_quantized: bool) -> float:
    """What these iterations cost beyond an exact factor's one solve, which is worth half an iteration."""
    return (iterations - 0.5) * (QUANTIZED_COST if is_quantized else 1.0)


@inlined
def worth_refactoring(point: Point, size: int) -> bool:
    """Whether the iterations that a stale factor has added would by now have paid for a new one."""
    factoring_cost = 6 + size / 12  # in iterations
    return point.control.excess_iterations > factoring_cost


@routine
def list_clear_violators(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, candidates: Indices, lam: float
) -> int:
    """Put the candidates in `step.listed`, less the marginal zeros, and return their number.

    A zero is marginal if its violation of the KKT conditions is within the active variables' own error. Most
    would enter, only to leave again once the active variables have converged.
    """
    n_active = find_manifold(sub, manifold, point.coef, candidates, False)[0]
    squares = 0.0
    for j in each(manifold.active[:n_active]):
        squares += ((point.gradient[j] / lam - manifold.slope[j]) / sub.norm[j]) ** 2
    margin = CLEAR_MARGIN * math.sqrt(squares / max(n_active, 1))
    count = 0
    for j in candidates:
        is_marginal = point.gradient_bound[j] < sub.penalty.threshold[j] + margin * sub.norm[j]
        if point.coef[j] != 0 or j < sub.n_free or not is_marginal:
            step.listed[count] = j
            count += 1
    return count


@routine
def forcing_term(sub: Subproblem, wanted_reduction: float, n_active: int, turn: int) -> float:
    """How far conjugate gradients should go: no further than the gap needs, or than the manifold is likely to hold."""
    if sub.penalty.has_ties:
        tightest = FORCING_WITH_TIES
    elif 10 * n_active < sub.columns.height and len(sub.quantized.codes) > 0:
        tightest = TALL_FORCING
    else:
        tightest = FIRST_FORCING if turn == 0 else USUAL_FORCING
    return min(max(0.8 * wanted_reduction, tightest), LOOSEST_FORCING)


@routine
def adjust_damping(
    sub: Subproblem, point: Point, damping: float, factored: bool, turn: int, n_backtracks: int
) -> float:
    """The next round's damping. This also asks for a new factor, if the old one no longer suits."""
    control = point.control
    factor_is_exact = factored and has_constant_hessian(sub)
    new = damping
    if n_backtracks == 0 or factor_is_exact:
        new = damping / DAMPING_DECAY if damping > NEGLIGIBLE_DAMPING else 0.0
    elif (sub.penalty.needs_full_sweeps and not factored) or turn >= UNDAMPED_ROUNDS:
        new = min(max(DAMPING_GROWTH * damping, FIRST_DAMPING), 1.0)
    if turn == 0:
        control.damping = new

    is_stale = not factor_is_exact and (new != damping or (n_backtracks > 0 and turn > UNREFRESHED_ROUNDS))
    if factored and (is_stale or turn % REFRESH_PERIOD == REFRESH_PERIOD - 1):
        control.excess_iterations = math.inf
    return new
