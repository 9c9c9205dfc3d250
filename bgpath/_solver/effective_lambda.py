"""The effective lambda: the weight that the compiled solver puts on the penalty f.

For most penalties it is lambda itself. The solution for a penalty h(f) is the one for f at the effective lambda
mu = lambda h'(f(w)), since the two have the same KKT conditions. As w depends on mu, that is a fixed point, which
has to be searched for one lambda at a time.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath._common.arrays import Vector
from bgpath._solver.subproblem.state import SolutionBatch
from bgpath._solver.working_set import WorkingSet
from bgpath.interfaces.penalty import Transform

_FIRST_GUESS = 0.9  # of the effective lambda at which the first column enters, if nothing else is known
_MOST_SOLVES = 100  # at one lambda: enough for bisection alone to exhaust float64
_LONGEST_STEP = 4  # the factor by which mu may change at once, so that each warm start is a good one
_TOL_FRACTION = 0.01  # of the tolerance: what the search aims to add to the gap
_KINK_DISTANCES = (1e-13, 1e-11, 1e-9, 1e-7)  # relative changes in f(w) at which to look for a jump in h'


class EffectiveLambda:
    """Solves a working set at given lambdas, where they are their own effective lambdas."""

    def __init__(self, working: WorkingSet) -> None:
        self._working = working

    def estimate(self, lambdas: Vector) -> Vector:
        """The likely effective lambdas of the next lambdas."""
        return lambdas

    def solve(self, lambdas: Vector, tolerances: Vector, loss_target: float) -> SolutionBatch:
        """`WorkingSet.solve`. The batch's `lambdas` are the effective ones."""
        return self._working.solve(lambdas, tolerances, loss_target)


class EffectiveLambdaSearch(EffectiveLambda):
    """For a penalty h(f). `known` maps some lambdas to their effective ones, and `top` is f's own lambda_max."""

    def __init__(self, working: WorkingSet, transform: Transform, top: float, known: dict[float, float]) -> None:
        super().__init__(working)
        self._transform = transform
        self._top = top
        self._known = dict(known)
        self._secant_slope = math.nan  # the latest, which the next lambda starts with

    def estimate(self, lambdas: Vector) -> Vector:
        """Interpolate on a log scale, and extrapolate downward at the last slope, kept within [0, 1]."""
        if not self._known:
            return _FIRST_GUESS * self._top * lambdas / lambdas[0]
        known, effective = np.log(sorted(self._known.items())).T
        wanted = np.log(lambdas)
        slope = (effective[1] - effective[0]) / max(known[1] - known[0], 1e-12) if len(known) > 1 else 1.0
        beyond = min(max(slope, 0), 1) * np.minimum(wanted - known[0], 0)
        return np.exp(np.interp(wanted, known, effective) + beyond)

    def solve(self, lambdas: Vector, tolerances: Vector, loss_target: float) -> SolutionBatch:
        solutions = []
        for lam, tol in zip(lambdas, tolerances, strict=True):
            solutions.append(self._solve_one(lam, tol))
            if solutions[-1].loss[0] < loss_target:
                break
        return SolutionBatch._make(map(np.concatenate, zip(*solutions, strict=True)))

    def _solve_one(self, lam: float, tol: float) -> SolutionBatch:
        """A safeguarded secant method on mu - implied, where implied = lambda h'(f(w(mu))).

        As mu rises f(w) falls, and so does `implied`. Hence the fixed point always lies between the two.
        """
        mu = float(self.estimate(np.array([lam]))[0])
        low = 0.0
        high = math.inf
        previous_mu = previous_error = math.nan
        sides: dict[bool, SolutionBatch] = {}  # the latest solutions above and below the fixed point
        for _ in range(_MOST_SOLVES):
            solution = self._working.solve(np.array([mu]), np.zeros(1))
            implied = lam * self._transform.slope(float(solution.penalty[0]))
            extra_gap = _extra_gap(solution, implied)
            sides[mu > implied] = solution
            if extra_gap <= _TOL_FRACTION * tol or not high - low > 1e-15 * mu:
                break
            low = max(low, min(mu, implied))
            high = min(high, max(mu, implied))
            error = mu - implied
            has_moved = error != previous_error
            if has_moved and mu != previous_mu and not math.isnan(previous_mu):
                self._secant_slope = (error - previous_error) / (mu - previous_mu)
            guess = mu - error / self._secant_slope if has_moved and self._secant_slope > 0 else math.nan
            if not low < guess < high:  # bisect on a log scale
                guess = math.sqrt(max(low, mu / _LONGEST_STEP**2) * min(high, mu * _LONGEST_STEP**2))
            previous_mu = mu
            previous_error = error
            mu = min(max(guess, mu / _LONGEST_STEP), mu * _LONGEST_STEP)
        self._known[lam] = mu
        if not extra_gap <= tol / 2:
            extra_gap = min(extra_gap, self._extra_gap_at_kink(solution, lam, implied))
        if not extra_gap <= tol / 2 and len(sides) == 2:
            solution = self._between(sides[True], sides[False], lam, mu)
            extra_gap = _extra_gap(solution, lam * self._transform.slope(float(solution.penalty[0])))
        penalty = self._transform.rise(float(solution.penalty[0]))
        return solution._replace(gap=solution.gap + extra_gap, penalty=np.array([penalty]))

    def _between(self, above: SolutionBatch, below: SolutionBatch, lam: float, mu: float) -> SolutionBatch:
        """Where the loss is straight, f(w(mu)) can jump. Every blend of its two sides then solves mu, and one fits."""
        low, high = 0.0, 1.0
        while low < (share := (low + high) / 2) < high and high > 1e-16:
            value = float(above.penalty[0] + share * (below.penalty[0] - above.penalty[0]))
            low, high = (share, high) if lam * self._transform.slope(value) < mu else (low, share)
        self._working.restart_from(above.coef[0] + share * (below.coef[0] - above.coef[0]))
        return self._working.measure(mu)

    def _extra_gap_at_kink(self, solution: SolutionBatch, lam: float, implied: float) -> float:
        """Where lambda h' jumps past mu there is no fixed point. The gap grows by the jump times the way to it."""
        mu = float(solution.lambdas[0])
        value = float(solution.penalty[0])
        for distance in _KINK_DISTANCES:
            beyond = lam * self._transform.slope(value * (1 + math.copysign(distance, mu - implied)))
            if (beyond - mu) * (implied - mu) <= 0:
                return abs(implied - mu) * distance * value
        return math.inf


def _extra_gap(solution: SolutionBatch, implied: float) -> float:
    """What a gap grows by for having been measured at another effective lambda than the `implied` one."""
    mu = solution.lambdas[0]
    if implied > mu:
        return float((implied - mu) * solution.penalty[0])
    return float((1 - implied / mu) * solution.loss[0])
