"""One lambda of a concave penalty: take the solver's rounds to a fixed point, and then prove the convex step there."""

from __future__ import annotations

import math

from bgpath._solver.linalg.cholesky import Factor
from bgpath._solver.reweighting.certificate import certify
from bgpath._solver.reweighting.weights import LAMBDA, LARGEST_SIZE, N_DRIFTS, STATIONARITY, TAKE_ROUNDS
from bgpath._solver.subproblem.duality_gap import RESOLUTION
from bgpath._solver.subproblem.solve import must_return, solve_one
from bgpath._solver.subproblem.state import Point, Step, Subproblem
from bgpath.interfaces.penalty_kernels import ActiveManifold
from bgpath.runtime.jit import kernel
from bgpath.runtime.simd import largest

# The aim for the stationarity residual over lambda, as a multiple of the user's tolerance. The gap alone would let a
# small violation stand, though a concave penalty may turn that into a large step.
STATIONARITY_AIM = 100
FIRST_GOAL = 0.1  # of the gap that the two aims call for, since the rounds only estimate it
TIGHTENING = 1e-3  # of that goal, each time that the proof falls short
MOST_TRIES = 5  # which take the goal down to rounding
LONG_DRIFT = 10.0  # growth of the largest linear predictor at one lambda, which one step towards infinity can give
# The norm of one variable's term in eta. Past separation, a step is rounding over rounding, and could overflow.
RUNAWAY = 1e11


@kernel
def solve_to_fixed_point(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    factor: Factor,
    free_factor: Factor,
    lam: float,
    tol: float,
) -> tuple[float, float, float]:
    """`solve_one`. The gap is the convex step's, and the penalty is the concave one over lambda."""
    control = point.control
    state = sub.penalty.state[0]
    take_rounds = sub.penalty.labels[TAKE_ROUNDS]
    state[LAMBDA] = lam
    if sub.n_free == len(point.coef):  # the null model, which has a true gap and lacks only its stationarity
        loss, gap, penalty = solve_one(take_rounds, sub, point, step, manifold, factor, free_factor, lam, tol)
        if not must_return(control):
            certify(sub, point, step, manifold, factor, free_factor, lam, loss, tol)
        return loss, gap, penalty

    control.previous_lambda = 0.0  # the path has jumps, so each lambda starts from the last solution itself
    aim = STATIONARITY_AIM * sub.magnitudes.tol * lam
    goal = FIRST_GOAL * min(tol, aim * math.sqrt(control.null_objective))  # a gradient times a typical coefficient
    if not sub.loss.quadratic:
        for j in range(len(point.coef)):
            sub.penalty.constants[LARGEST_SIZE, j] = RUNAWAY / sub.norm[j]
    eta_before = largest(point.eta)
    loss = gap = penalty = 0.0
    has_drifted = False
    for _ in range(MOST_TRIES):
        loss, estimate, penalty = solve_one(take_rounds, sub, point, step, manifold, factor, free_factor, lam, goal)
        if must_return(control):
            return loss, math.inf, penalty
        gap, is_long = certify(sub, point, step, manifold, factor, free_factor, lam, loss, tol)
        has_drifted |= is_long
        has_stalled = estimate > goal and (gap <= tol or is_long)
        is_at_rounding = goal < RESOLUTION * loss or has_stalled
        if (gap <= tol and state[STATIONARITY] <= aim) or is_at_rounding or control.evaluate_only:
            break
        goal = TIGHTENING * min(goal, estimate)
    if not sub.loss.quadratic:
        state[N_DRIFTS] += has_drifted or largest(point.eta) > eta_before + LONG_DRIFT
    return loss, gap, penalty
