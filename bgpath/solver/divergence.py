"""The fit of the unpenalised variables, which may have no minimiser unless the loss is quadratic."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from bgpath.errors import InputError
from bgpath.penalties.base import Limits
from bgpath.runtime.jit import Indices, Vector
from bgpath.solver.pool import Pool
from bgpath.solver.problem import Problem
from bgpath.solver.state import TRUSTING, Run
from bgpath.solver.working_set import WorkingSet


def fit_free(working: WorkingSet, tol: float = 0.0) -> Run:
    return working.solve(np.ones(1), np.array([tol]))


def _distance(problem: Problem, change: Vector) -> float:
    """The largest of these changes in eta, among those that the loss can see."""
    change = change.reshape(problem.n_classes, -1)[:, : len(problem.weights)][:, problem.weights > 0]
    return float(np.abs(change - change.mean(axis=0) if len(change) > 1 else change).max())


def _leap(working: WorkingSet, limits: Limits, coef: Vector, objective: float) -> Run:
    """The fit from another point. If it ends higher than it stood before, it goes back."""
    before = fit_free(working, 1e-15 * objective)
    working.restart_from(np.clip(coef, limits.lower, limits.upper))
    after = fit_free(working, 1e-15 * objective)
    if not after.loss[0] <= before.loss[0] + 1e-12 * objective:
        working.restart_from(before.coef[0])
    return after


def _drift(working: WorkingSet, limits: Limits, objective: float) -> Vector | None:
    """A change of coefficients that carries eta far and does not raise the loss, if the fit comes upon one."""
    problem = working.problem
    # Near a minimiser, a millionfold smaller gap barely moves eta. On the way to infinity, it moves it by 14.
    near, far = fit_free(working, 1e-9 * objective), fit_free(working, 1e-15 * objective)
    if far.gap[0] >= far.loss[0] > 1e-9 * objective or np.abs(far.eta).max() > 1e10:  # stranded, without curvature
        return far.coef[0]
    if _distance(problem, far.eta - near.eta) <= 1 < _distance(problem, far.eta - problem.response.offset.ravel()) / 10:
        # One long step may have passed both marks. Only a minimiser draws the fit back from further out.
        far = _leap(working, limits, 1.125 * far.coef[0], objective)
    return far.coef[0] - near.coef[0] if _distance(problem, far.eta - near.eta) > 1 else None


def _moves(problem: Problem, variables: Indices) -> sp.csr_array:
    """The change in eta for each variable, with a last row of zeros."""
    pool = Pool(problem)
    pool.add(variables)
    values, rows, start, height, first_row, _ = pool.columns
    places = [np.arange(height) if b - a == height else rows[a:b] for a, b in pairwise(start)]
    entries = values[: start[-1]], np.concatenate(places) + np.repeat(first_row, np.diff(start)), start
    return sp.csc_array(entries, (problem.response.offset.size + 1, len(variables))).tocsr()


def _falls_for_ever(problem: Problem, variables: Indices, limits: Limits) -> bool:
    """Whether the bounds allow a direction in which some margin grows and none shrinks: a linear programme."""
    from scipy.optimize import linprog

    ends = np.column_stack([np.where(np.isinf(end), end, 0.0) for end in (limits.lower, limits.upper)])
    endless = ends.any(axis=1)
    if not np.any(variables[endless] >= 0):  # no family accepts a y that intercepts alone could fit perfectly
        return False
    moves, (ahead, behind) = _moves(problem, variables[endless]), problem.response.margins()
    margins = moves[ahead] - moves[behind]
    margins = margins @ sp.diags_array(1 / np.maximum(abs(margins).max(axis=0).toarray().ravel(), 1e-300))
    total = margins.sum(axis=0)
    at_most = sp.vstack((-margins, total[None])), np.append(np.zeros(len(ahead)), 1)
    found = linprog(-total, *at_most, bounds=ends[endless])
    return not found.success or found.fun < -0.5


def _reach(coef: Vector, limits: Limits, drift: Vector) -> float:
    """How many times the drift would take some coefficient past a new bound."""
    room = np.where(drift > 0, limits.upper, limits.lower) - coef
    ahead = (np.abs(drift) > 1e-3 * np.abs(drift).max()) & (room != 0)
    return (1 + 1e-9) * (room[ahead] / drift[ahead]).min(initial=math.inf)


def refuse_divergence(working: WorkingSet, objective: float) -> Run:
    """Fit the unpenalised variables, unless they drift away with no bound to stop them."""
    problem = working.problem
    limits = problem.limits_of(problem.split(working.variables)[1])
    working.notes[TRUSTING] = 1  # on the way to infinity no gap is finite, so only Newton's own estimate can stop it
    drift = _drift(working, limits, objective)
    bounded = np.isfinite(limits.lower).any() or np.isfinite(limits.upper).any()
    if drift is not None and (not bounded or _falls_for_ever(problem, working.variables, limits)):
        raise InputError(
            "the loss has no minimiser: the unpenalised columns predict some rows perfectly (they separate classes, "
            "zero counts or events), so their coefficients grow without end; penalise or bound them"
        )
    for _ in range(len(working)):  # the minimiser is at a bound, which the loss is too flat to lead to
        if drift is None or (reach := _reach(working.coef, limits, drift)) == math.inf:
            break
        _leap(working, limits, working.coef + reach * drift, objective)
        drift = _drift(working, limits, objective)
    working.notes[TRUSTING] = 0
    return fit_free(working)
