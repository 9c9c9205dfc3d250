"""Solve the working set for a batch of lambdas, by coordinate descent and an active-set Newton method.

Each lambda starts from a warm start and takes rounds until its duality gap is small enough. One round is:

1. `duality_gap`: measure the gap, and list the candidates, which are the variables that are non-zero or may become so.
2. `sweep`: one pass of coordinate descent on a quadratic model of the loss. It decides which variables are non-zero,
   and their signs. With a Cholesky factor at hand, it usually moves only those at zero or at a bound. Where
   magnitudes tie in large numbers, `proximal_gradient` takes its place.
3. `newton`: with those fixed the objective is smooth, so solve for the minimum of its quadratic model.
4. `active_set`: stop any variable that would change sign or pass a bound on the way there, and solve again.
5. `line_search`: backtrack until the true objective has fallen.

Steps 2 and 5 alone are a proximal Newton method (Lee, Sun and Saunders, 2014, SIAM J. Optim. 24, 1420), so the rounds
converge. Steps 3 and 4 make them few: about two for each lambda, before the last gap is measured.

A round that is unlikely to be the last may be provisional. It then only estimates the gap, from `approximate` products
or with no projection. A lambda always ends with an exact round.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from bgpath._common.arrays import Vector
from bgpath._solver.linalg.cholesky import Factor, has_small_pivot, restart
from bgpath._solver.subproblem import cost_model, heuristics
from bgpath._solver.subproblem.active_set import stay_on_manifold
from bgpath._solver.subproblem.candidates import find_candidates
from bgpath._solver.subproblem.duality_gap import (
    RESOLUTION,
    duality_gap,
    estimated_gap,
    project_residual,
    skip_projection,
)
from bgpath._solver.subproblem.grouped.coordinates import n_variables_in_use
from bgpath._solver.subproblem.grouped.norms import VARIABLES
from bgpath._solver.subproblem.line_search import ROUNDING, line_search
from bgpath._solver.subproblem.manifold import manifold_after_sweep
from bgpath._solver.subproblem.newton import newton_target
from bgpath._solver.subproblem.objective import evaluate_exactly, evaluate_penalty
from bgpath._solver.subproblem.proximal_gradient import MOST_DESCENTS, descend, keep_leading, learn_from_gap
from bgpath._solver.subproblem.rounding import Measured, gap_with_allowance
from bgpath._solver.subproblem.state import Control, NewtonSystem, Point, SolutionBatch, Step, Subproblem
from bgpath._solver.subproblem.sweep import sweep
from bgpath._solver.subproblem.warm_start import warm_start
from bgpath.interfaces.penalty_kernels import ActiveManifold
from bgpath.runtime.jit import inlined, kernel, virtual
from bgpath.runtime.simd import copy

MAX_ROUNDS = 2000  # for one lambda; only a problem that rounding has made unsolvable comes near
PATIENCE = 10  # rounds in a row that may improve neither the gap nor the objective
REAL_GAIN = 0.9  # a gap has improved if it is below this fraction of the best so far
REAL_OBJECTIVE_GAIN = 100 * ROUNDING  # relative: a smaller fall in the objective may be rounding
# After this many rounds, or this many in a row without progress, the problem counts as ill-conditioned.
SLOW_ROUNDS = 60
SLOW_IDLE_ROUNDS = 3
STALLING_IDLE_ROUNDS = 7  # after which no remedy is too costly
# Rounds that stop at slight kinks (see `penalty_manifold`), after a step across them has failed. More would crawl.
STRICT_ROUNDS = 4


class Progress(NamedTuple):
    """The best values that one lambda's rounds have reached."""

    gap: float
    objective: float
    decrement: float
    idle_rounds: int  # since any of them last improved


@inlined
def _updated(best: Progress, gap: float, objective: float, decrement: float, projection_is_short: bool) -> Progress:
    improved = gap < REAL_GAIN * best.gap or objective < best.objective * (1 - REAL_OBJECTIVE_GAIN)
    # While an outlier's curvature dominates, each step cuts it by a factor of e, and nothing else shows progress.
    improved |= not projection_is_short and decrement < REAL_GAIN * best.decrement
    return Progress(
        gap=min(gap, best.gap),
        objective=min(objective, best.objective),
        decrement=min(decrement, best.decrement),
        idle_rounds=0 if improved else best.idle_rounds + 1,
    )


@inlined
def _estimate_gap(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, free_factor: Factor, lam: float, loss: float
) -> tuple[int, float]:
    """Step 1 of a provisional round. Returns the number of candidates, and the estimate."""
    if heuristics.projection_is_costly(sub):
        skip_projection(sub, point, step)
    else:
        project_residual(sub, point, step, manifold, free_factor)
    n_candidates = find_candidates(sub, point, step, lam, True)
    return n_candidates, estimated_gap(sub, point, step.candidates[:n_candidates], lam, loss)


@virtual
def solve_one(
    at: int,
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    factor: Factor,
    free_factor: Factor,
    lam: float,
    tol: float,
) -> tuple[float, float, float]:
    """`take_rounds`. Called directly, all that it calls would be compiled once more for its caller."""
    raise NotImplementedError


@kernel
def take_rounds(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    factor: Factor,
    free_factor: Factor,
    lam: float,
    tol: float,
) -> tuple[float, float, float]:
    """Take rounds until the gap is within `tol` or progress stops. Returns the loss, the gap and the penalty.

    `factor` is the Cholesky factor for Newton's method, and `free_factor` the one for the unpenalised variables alone.
    """
    control = point.control
    is_provisional = heuristics.may_be_provisional(sub, point, 0)  # whether this round only estimates the gap
    loss, objective = warm_start(sub, point, step, manifold, lam, is_provisional)
    gap = decrement = math.inf
    goal = tol  # for the gap without its allowance for rounding
    candidates = step.candidates[:0]
    best = Progress(gap=math.inf, objective=math.inf, decrement=math.inf, idle_rounds=0)
    damping = control.damping
    safeguarded = False  # whether the last round went badly, so that this one takes no shortcut
    may_merge_events = True  # whether the active-set step may stop several variables at once
    strict_rounds = 0
    only_leading = False  # whether Newton's method is left just the leading variables, after a proximal descent

    for turn in range(MAX_ROUNDS + 1):
        # 1. Measure the gap.
        if is_provisional:
            heuristics.note_provisional_round(point, turn)
            n_candidates, gap = _estimate_gap(sub, point, step, manifold, free_factor, lam, loss)
            candidates = step.candidates[:n_candidates]
            is_provisional = gap > goal
            if not is_provisional and control.eta_is_approximate:
                loss, objective = evaluate_exactly(sub, point, step, candidates, lam)
        least_gap = RESOLUTION * abs(objective)
        if not is_provisional:
            decrement, is_short = project_residual(sub, point, step, manifold, free_factor)
            if control.watch_pivots:
                control.watch_pivots = False
                if has_small_pivot(free_factor):
                    control.found_small_pivot = True
                    break
            candidates = step.candidates[: find_candidates(sub, point, step, lam, False)]
            gap = duality_gap(sub, point, candidates, lam, loss, decrement if is_short else math.inf) + least_gap
            best = _updated(best, gap, objective, decrement, is_short)
        converged = not is_provisional and gap <= max(goal, 2 * least_gap)
        must_stop = best.idle_rounds > PATIENCE or turn == MAX_ROUNDS or control.evaluate_only or control.interrupted
        control.n_rounds += 1
        if control.n_rounds > control.round_limit:
            break

        if only_leading:
            learn_from_gap(control, gap)

        # Never stop before one sweep, so that the first variable enters just below lambda_max.
        if turn > 0 and (converged or must_stop):
            measured = Measured(lam=lam, loss=loss, objective=objective, decrement=decrement, gap=gap)
            reported_gap = gap_with_allowance(
                sub.kernels.add_allowance, sub, point, step, manifold, free_factor, candidates, measured, tol
            )
            allowance = reported_gap - gap
            can_improve = not (allowance >= tol or gap <= 2 * least_gap)
            if must_stop or reported_gap <= tol or not can_improve:
                gap = reported_gap
                break
            goal = tol - allowance
            converged = False

        # 2. Sweep.
        if turn >= SLOW_ROUNDS or best.idle_rounds > SLOW_IDLE_ROUNDS:
            control.ill_conditioned = True
        is_stalling = turn >= SLOW_ROUNDS or best.idle_rounds > STALLING_IDLE_ROUNDS
        factored = cost_model.worth_factoring(sub, point, candidates, factor.size[0] > 0, turn, is_stalling)
        full_sweep = safeguarded or heuristics.needs_full_sweep(sub, factored, turn)
        to_sweep = candidates
        if factored and not (full_sweep or converged):
            to_sweep = step.listed[: heuristics.list_clear_violators(sub, point, step, manifold, candidates, lam)]
        decrease = 0.0
        may_descend = turn == 0 or (only_leading and turn < MOST_DESCENTS)
        only_leading = False
        if sub.proximal.descend and may_descend and not control.evaluate_only:
            decrease, only_leading = descend(sub.proximal.descend, sub, point, step, candidates, lam, gap, goal, turn)
        if turn == 0:
            control.began_with_descent = decrease > 0
        if decrease == 0:
            decrease = sweep(sub, point, step, candidates, to_sweep, lam, full_sweep, turn < heuristics.USUAL_ROUNDS)
        # At tol = 0 the step is taken even so, as it can gain more than a gap shows.
        if control.evaluate_only or (converged and decrease == 0 and tol > 0):
            continue

        # 3. Newton's method.
        n_active, n_tied, crosses_kinks = manifold_after_sweep(
            sub, point, step, manifold, candidates, lam, strict_rounds > 0
        )
        if only_leading:
            n_in_all = n_active
            n_active, n_tied = keep_leading(sub, step, manifold, n_active, n_tied)
            only_leading = n_active < n_in_all
            factored = True
            if factor.size[0] > 2 * n_active:  # deleting so many would cost more
                restart(factor, point.curvature)
        active = manifold.active[:n_active]
        system = NewtonSystem(
            active=active,
            tied=manifold.tied[:n_tied],
            variables=sub.grouped.lists[VARIABLES, : n_variables_in_use(sub)] if sub.is_grouped else active,
            lam=lam,
            factored=factored,
            most_iterations=heuristics.most_iterations(factored, turn),
            rotated=sub.is_grouped,
        )
        if factored and n_active > len(factor.variable_at):
            control.wanted_capacity = n_active
            break
        if not control.deflation_kernel and cost_model.worth_deflating(sub, point, system):
            control.wants_deflation = True
            break
        if not factored or sub.penalty.unsteady_hessian:
            restart(factor, point.curvature)
        forcing = heuristics.forcing_term(sub, point, goal / gap, n_active, turn)
        newton_target(sub, point, step, manifold, system, factor, candidates, forcing, damping, turn)

        # 4. The active-set step.
        event_window = heuristics.EVENT_WINDOW if may_merge_events and not safeguarded else 0.0
        merged_events = stay_on_manifold(sub, point, step, manifold, system, factor, candidates, event_window)

        # 5. The line search.
        expects_to_converge = heuristics.is_nearly_converged(sub, gap, goal)
        is_provisional = not expects_to_converge and heuristics.may_be_provisional(sub, point, turn + 1)
        loss, objective, n_backtracks = line_search(
            sub, point, step, manifold, system, candidates, objective, decrease, is_provisional
        )

        # A shortcut that failed is given up. It says nothing against the model, so it calls for no damping.
        strict_rounds -= 1
        if crosses_kinks and n_backtracks > 1:
            strict_rounds = STRICT_ROUNDS
            n_backtracks = 0
        # Between near copies, merging events stops both where one should replace the other.
        if merged_events and n_backtracks > 0:
            may_merge_events = False
            n_backtracks = 0
        safeguarded = n_backtracks > 0 or best.idle_rounds > 1
        damping = heuristics.adjust_damping(sub, point, damping, factored, turn, n_backtracks)

    # The objective is never negative, so it bounds the gap too.
    return loss, min(gap, objective), evaluate_penalty(sub, point.coef, candidates)


@inlined
def must_return(control: Control) -> bool:
    """Whether the rounds have ended early, for Python's sake."""
    needs_python = control.wanted_capacity > 0 or control.found_small_pivot or control.wants_deflation
    return needs_python or control.n_rounds > control.round_limit or control.interrupted


@inlined
def _count_nonzero(values: Vector) -> int:
    count = 0
    for j in range(len(values)):
        count += values[j] != 0
    return count


@inlined
def _record(sub: Subproblem, point: Point, batch: SolutionBatch, k: int) -> None:
    """Store the current point as solution k, and remember it for the next warm start."""
    copy(point.coef, batch.coef[k])
    copy(point.gradient_bound[: batch.gradient_bound.shape[1]], batch.gradient_bound[k])  # these three may be unwanted
    copy(point.dual_when_bounded[: batch.duals.shape[1]], batch.duals[k])
    copy(point.eta[: batch.eta.shape[1]], batch.eta[k])
    state = sub.penalty.state
    for row in range(len(state)):
        copy(state[row], batch.state[k, row * state.shape[1] :])

    control = point.control
    copy(point.last, point.previous)
    copy(point.coef, point.last)
    control.previous_lambda = control.last_lambda
    control.last_lambda = batch.lambdas[k]
    control.last_objective = batch.loss[k] + batch.lambdas[k] * batch.penalty[k]


@kernel
def solve_batch(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    factor: Factor,
    free_factor: Factor,
    batch: SolutionBatch,
    first: int,
    loss_target: float,
) -> int:
    """Fill in `batch` from row `first`, until the loss is below `loss_target`. Returns the number of rows then filled.

    It returns early if it needs something of Python (see `Control`), and can then be called again.
    """
    control = point.control
    for k in range(first, len(batch.lambdas)):
        batch.loss[k], batch.gap[k], batch.penalty[k] = solve_one(
            sub.kernels.take_rounds,
            sub,
            point,
            step,
            manifold,
            factor,
            free_factor,
            batch.lambdas[k],
            batch.tolerances[k],
        )
        if must_return(control):
            return k
        _record(sub, point, batch, k)
        if batch.loss[k] < loss_target or _count_nonzero(point.coef[sub.n_free :]) > control.max_support:
            return k + 1
    return len(batch.lambdas)
