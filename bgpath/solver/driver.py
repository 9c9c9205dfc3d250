"""The path algorithm: screen, solve the working set, verify, record."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bgpath.runtime.jit import Indices, Matrix, Vector
from bgpath.solver.lookahead import Lookahead, strongest
from bgpath.solver.null import Null
from bgpath.solver.screen import Screen
from bgpath.solver.state import Run
from bgpath.solver.working_set import WorkingSet

STEEPEST = 0.7  # the least ratio of consecutive lambdas; hidden ones fill any wider step
HIDDEN_TOL = 1e-4


class Stretch(NamedTuple):
    """Verified solutions at consecutive lambdas, in the solver's units."""

    lambdas: Vector
    variables: Indices
    coef: Matrix  # a row for each lambda, a column for each variable
    loss: Vector
    gap: Vector  # absolute, over all columns

    def rows(self, kept: np.ndarray | slice) -> Stretch:
        return Stretch(self.lambdas[kept], self.variables, self.coef[kept], self.loss[kept], self.gap[kept])


class Start(NamedTuple):
    """A point to set out from, in the solver's units."""

    lam: float
    columns: Indices
    coef: Vector


def trace(null: Null, lambdas: Vector, tol: float, enough: float, start: Start | None) -> Iterator[Stretch]:
    """Solve at positive, falling `lambdas` to an absolute gap of `tol`, or until the loss is below `enough`."""
    above = np.count_nonzero(lambdas >= null.lambda_max)
    if above:
        first = np.zeros(above, int)
        yield Stretch(lambdas[:above], null.variables, null.run.coef[first], null.run.loss[first], null.run.gap[first])
    if above == len(lambdas):
        return

    working, screen = null.working, null.screen
    here = max(null.grid_start if start is None else min(start.lam, null.grid_start), lambdas[above])
    lambdas, shown = _with_hidden_steps(here, lambdas[above:])
    tolerances = np.where(shown, tol, max(tol, HIDDEN_TOL * null.objective))
    lookahead = Lookahead(screen, working)
    residual, last, previous = null.residual * (null.unit / here), null.unit, 0.0
    done = planned = 0
    if start is not None:
        working.add(start.columns[~working.holds[start.columns]])
        working.set(start.columns, start.coef)
        planned = 1

    while done < len(lambdas):
        if done == planned:
            planned += lookahead.plan(lambdas[done:], here, last, previous)
        run = working.solve(lambdas[done:planned], tolerances[done:planned], enough)
        variables, count = working.variables, len(run.lambdas)
        residuals = run.duals if count > 1 else np.array([residual, run.duals[0]])
        sound, missed = _verify(screen, working, run, residuals)
        lookahead.learn(np.concatenate((variables[working.n_free :][run.coef[-1, working.n_free :] != 0], missed)))
        if sound:
            yield Stretch(run.lambdas, variables, run.coef, run.loss, run.gap).rows(
                np.flatnonzero(shown[done : done + sound])
            )
            previous = run.lambdas[sound - 2] if sound > 1 else here if count == 1 else 0.0
            residual, last = run.duals[sound - 1], run.lambdas[sound - 1]
            here, done = last, done + sound
        if sound < count:
            working.add(missed)
            working.restart_from(run.coef[sound])


def _verify(screen: Screen, working: WorkingSet, run: Run, residuals: Matrix) -> tuple[int, Indices]:
    """How many of the run's solutions hold over all columns, and the columns that the others missed.

    Where no column outside the working set is under pressure, the gap over it is the gap over all.
    """
    doubts = screen.doubts(residuals)
    outside = doubts[~working.holds[doubts]]
    if not len(outside):
        return len(run.lambdas), outside
    problem, penalised = screen.problem, slice(working.n_free, None)
    inside = working.variables[penalised]
    sizes = np.hstack((screen.exact(outside, run.duals), run.bound[:, penalised] / problem.limits.factor[inside]))
    columns = np.concatenate((outside, inside))
    pressure = np.array([problem.penalty.pressure(row, columns)[: len(outside)] for row in sizes])
    failed, worst = (pressure > 1).any(axis=1), pressure.max(axis=0)
    if not failed.any():
        return len(run.lambdas), outside[:0]
    return int(failed.argmax()), strongest(outside[worst > 1], worst[worst > 1], max(len(working), 400))


def _with_hidden_steps(top: float, lambdas: Vector) -> tuple[Vector, np.ndarray]:
    """A grid from `top` that takes no wide step, and which of its lambdas were asked for."""
    logs = np.log(np.concatenate(([top], lambdas)))
    steps = np.maximum(np.ceil(np.diff(logs) / np.log(STEEPEST)), 1).astype(int)
    asked = steps.cumsum()
    grid = np.exp(np.interp(np.arange(1, asked[-1] + 1), np.concatenate(([0], asked)), logs))
    grid[asked - 1] = lambdas
    shown = np.zeros(len(grid), bool)
    shown[asked - 1] = True
    return grid, shown
