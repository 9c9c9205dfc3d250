"""Choices within a round that affect only how soon the gap closes. Their constants come from timing trials."""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices
from bgpath._solver.subproblem.manifold import find_manifold
from bgpath._solver.subproblem.state import Point, Step, Subproblem
from bgpath.interfaces.penalty_kernels import ActiveManifold
from bgpath.runtime.jit import each, inlined, routine
from bgpath.runtime.simd import fill

EVENT_WINDOW = 0.25  # see `stay_on_manifold`
USUAL_ROUNDS = 4  # for one lambda
LINKED_ROUNDS = 3  # in which the preconditioner of `linkage` is trusted like a factor, as a sweep uses only one thread

# The rounds that may be provisional, and the gap, as a multiple of its goal, below which the next round is exact. The
# error of `approximate` products is the larger for being averaged over fewer rows, so below some number that gap rises.
PROVISIONAL_ROUNDS = 6
NEARLY_CONVERGED = 1000
WELL_AVERAGED_ROWS = 20_000
# A path gives them up after this many lambdas have used them all, less a fraction for each lambda that has not.
MOST_PROVISIONAL_FAILURES = 3
FORGIVEN_FAILURES = 0.25

TALL_RATIO = 10  # rows for each active variable
LEAST_TALL_ROWS = 500
# Multiples of the root mean square of the active variables' KKT errors. See `list_clear_violators`.
CLEAR_MARGIN = 0.5
NEAR_COPY_MARGIN = 4
LAST_OUTPUT_MARGIN = 8

# Forcing terms, as in inexact Newton methods (Dembo, Eisenstat and Steihaug, 1982, SIAM J. Numer. Anal. 19, 400).
LOOSEST_FORCING = 0.3
FORCING_WITH_TIES = 0.15  # the manifold is likely to change
FIRST_FORCING = 0.05  # the same, in a lambda's first round
USUAL_FORCING = 0.01
TALL_FORCING = 1e-5  # if a round costs several iterations: on int16 columns, or with this many rows
FIRST_TALL_FORCING = 5e-4
COSTLY_ROUND_ROWS = 5000
# Without a factor there is no active-set step, so a long solve is wasted on a manifold that has yet to settle.
FIRST_ITERATIONS = 20  # in a lambda's first round
ITERATIONS_GROWTH = 1.25  # from each round to the next

# Levenberg's rule: damping grows after a backtrack, and shrinks after a full step.
DAMPING_GROWTH = 4
DAMPING_DECAY = 3
FIRST_DAMPING = 1e-4
DEPENDENCY_DAMPING = 1e-3  # with no factor, a late backtrack comes from a long step along dependent columns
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
def projection_is_costly(sub: Subproblem) -> bool:
    """Whether it needs a new factor in every round."""
    return not sub.loss.quadratic and sub.n_free > 0 and not sub.lone_intercept


@inlined
def may_be_provisional(sub: Subproblem, point: Point, turn: int) -> bool:
    """Whether a round may skip the projection or use `approximate` products, and so only estimate its gap."""
    control = point.control
    saves_time = sub.reference.eta != 0 or projection_is_costly(sub)
    is_routine = control.last_lambda > 0 and not (control.ill_conditioned or control.evaluate_only)
    saves_time &= control.provisional_failures < MOST_PROVISIONAL_FAILURES
    return saves_time and is_routine and turn < PROVISIONAL_ROUNDS and sub.n_free < len(point.coef)


@inlined
def note_provisional_round(point: Point, turn: int) -> None:
    """Keep the score of `Control.provisional_failures`."""
    control = point.control
    if turn == 0:
        control.provisional_failures = max(control.provisional_failures - FORGIVEN_FAILURES, 0.0)
    if turn == PROVISIONAL_ROUNDS - 1:
        control.provisional_failures += 1 + FORGIVEN_FAILURES


@inlined
def is_nearly_converged(sub: Subproblem, gap: float, goal: float) -> bool:
    """Whether the next round should be exact, since a step from this gap is likely to reach the goal."""
    return gap <= NEARLY_CONVERGED * goal * max(WELL_AVERAGED_ROWS / sub.columns.height, 1.0)


@inlined
def needs_full_sweep(sub: Subproblem, factored: bool, turn: int) -> bool:
    """Newton's method can be left to move the non-zero variables if it has a factor, or else the settled blocks."""
    if sub.penalty.needs_full_sweeps:
        return True
    if sub.penalty.unsteady_hessian:
        return factored or turn >= USUAL_ROUNDS
    if sub.kernels.links and turn < LINKED_ROUNDS:
        return False
    return not factored


@inlined
def needs_fresh_factor(sub: Subproblem, point: Point, turn: int) -> bool:
    """A long step between near copies spoils the other coefficients, so a slow lambda mends them every other round."""
    return turn > USUAL_ROUNDS and turn % 2 == 1 and may_have_near_copies(sub, point)


@inlined
def _is_tall(point: Point, n_active: int) -> bool:
    """If so, the variables hardly disturb one another: iterations converge fast, and the manifold holds."""
    return max(TALL_RATIO * n_active, LEAST_TALL_ROWS) < len(point.eta)


@routine
def list_clear_violators(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, candidates: Indices, lam: float
) -> int:
    """Put the candidates in `step.listed`, less the marginal zeros, and return their number.

    A zero is marginal if its violation of the KKT conditions is within the active variables' own error. Most
    would enter, only to leave again once the active variables have converged.

    If only differences between outputs matter, a feature's gradients sum to zero. So the last of its outputs is often
    at its threshold exactly, but for all the others' errors, and would make the Hessian singular by entering.
    """
    if sub.penalty.hooks.solve_one:  # under a concave penalty, the margins would decide which stationary point is found
        for place, j in enumerate(candidates):
            step.listed[place] = j
        return len(candidates)
    n_active = find_manifold(sub, manifold, point.coef, candidates, False)[0]
    squares = 0.0
    for j in each(manifold.active[:n_active]):
        squares += ((point.gradient[j] / lam - manifold.slope[j]) / sub.norm[j]) ** 2
    error = math.sqrt(squares / max(n_active, 1))
    usual_margin = 0.0 if _is_tall(point, n_active) else CLEAR_MARGIN * error
    if point.control.has_small_pivots:
        usual_margin = NEAR_COPY_MARGIN * error
    last_output_margin = LAST_OUTPUT_MARGIN * error * math.sqrt(sub.n_outputs)

    counts_outputs = len(sub.first_of_feature) > 0
    n_outputs_in_use = step.partner  # by a feature's first variable
    if counts_outputs:
        fill(n_outputs_in_use, 0)
        for j in each(manifold.active[:n_active]):
            n_outputs_in_use[sub.first_of_feature[j]] += 1

    count = 0
    for j in candidates:
        is_last_output = counts_outputs and n_outputs_in_use[sub.first_of_feature[j]] == sub.n_outputs - 1
        margin = last_output_margin if is_last_output else usual_margin
        is_marginal = abs(point.gradient[j]) / lam < sub.penalty.threshold[j] + margin * sub.norm[j]
        if point.coef[j] != 0 or j < sub.n_free or not is_marginal:
            step.listed[count] = j
            count += 1
    return count


@routine
def forcing_term(sub: Subproblem, point: Point, wanted_reduction: float, n_active: int, turn: int) -> float:
    """How far conjugate gradients should go: no further than the gap needs, or than the manifold is likely to hold."""
    if sub.penalty.has_ties:
        tightest = FORCING_WITH_TIES
    elif _is_tall(point, n_active) and (len(sub.quantized.codes) > 0 or len(point.eta) > COSTLY_ROUND_ROWS):
        tightest = FIRST_TALL_FORCING if turn == 0 else TALL_FORCING
    else:
        tightest = FIRST_FORCING if turn == 0 else USUAL_FORCING
    return min(max(0.8 * wanted_reduction, tightest), LOOSEST_FORCING)


@inlined
def most_iterations(factored: bool, turn: int) -> float:
    return math.inf if factored else FIRST_ITERATIONS * ITERATIONS_GROWTH**turn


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
    elif ((sub.penalty.needs_full_sweeps or sub.penalty.unsteady_hessian) and not factored) or turn >= UNDAMPED_ROUNDS:
        new = min(max(DAMPING_GROWTH * damping, FIRST_DAMPING), 1.0)
    if n_backtracks > 0 and not factored and turn >= USUAL_ROUNDS:
        new = max(new, DEPENDENCY_DAMPING)
    if turn == 0:
        control.damping = new

    is_stale = not factor_is_exact and (new != damping or (n_backtracks > 0 and turn > UNREFRESHED_ROUNDS))
    if factored and (is_stale or turn % REFRESH_PERIOD == REFRESH_PERIOD - 1):
        control.excess_iterations = math.inf
    return new
