"""Safe, lazy bounds on the gradient of every column.

A column is zero wherever its gradient is below lambda A, by the KKT conditions. The screen remembers each
column's product with the residual of its latest scan, its epoch. A later residual is c times that one plus a
remainder e, so the product has become c times what it was, give or take |column| |e|. Only columns that this
leaves in doubt are scanned again, and only those that the scan leaves in doubt are multiplied exactly.

Residuals here are always divided by their lambda.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bgpath.designs.base import HIGHEST, LAST, LOWEST, PREVIOUS, SLACK
from bgpath.penalties.base import EVERY, Penalty
from bgpath.runtime.jit import Indices, Matrix, Vector, kernel
from bgpath.runtime.simd import dot_tile
from bgpath.solver.problem import Problem

# What is known of each epoch, against the residuals now being checked.
GROWTH, REMAINDER, LAST_GROWTH, PREVIOUS_GROWTH = range(4)
_HUGE = 1e200


class Knowledge(NamedTuple):
    """By column. Products are scaled by `Problem.gain`, ready for the penalty."""

    epoch: Indices
    product: Vector  # with the epoch's residual
    previous: Vector  # with the residual before that one
    slack: Vector  # the most that `product` is off by
    norm: Vector
    size: Vector  # at least the size of the product with every residual now being checked


@kernel
def _age(known: Knowledge, epochs: Matrix, residuals: Matrix, drift: Matrix) -> None:
    """Bound every column's `size` without reading it."""
    height = residuals.shape[1]
    for e in range(len(drift)):
        square = dot_tile(epochs, (e * height,), epochs, (e * height,), height)[0]
        for k in range(len(residuals)):
            overlap = dot_tile(residuals, (k * height,), epochs, (e * height,), height)[0]
            whole = dot_tile(residuals, (k * height,), residuals, (k * height,), height)[0]
            growth = overlap / square if square > 0 else 0.0
            remainder = math.sqrt(abs(whole - growth * overlap) + 1e-12 * whole)  # the last term is for rounding
            drift[e, GROWTH] = max(drift[e, GROWTH], abs(growth))
            drift[e, REMAINDER] = max(drift[e, REMAINDER], remainder)
            drift[e, PREVIOUS_GROWTH], drift[e, LAST_GROWTH] = drift[e, LAST_GROWTH], growth
    for j in range(len(known.size)):
        epoch = np.uint64(known.epoch[j])
        reach = abs(known.product[j]) + known.slack[j]
        size = drift[epoch, GROWTH] * reach + drift[epoch, REMAINDER] * known.norm[j]
        known.size[j] = size if size < _HUGE else _HUGE if known.norm[j] > 0 else 0.0  # NaN too must leave doubt


@kernel
def _learn(known: Knowledge, which: Indices, scan: Matrix, gain: Vector, epoch: int) -> None:
    for at in range(len(which)):
        j = np.uint64(which[at])
        known.epoch[j], known.slack[j] = epoch, scan[at, SLACK] * gain[j]
        known.product[j], known.previous[j] = scan[at, LAST] * gain[j], scan[at, PREVIOUS] * gain[j]
        size = (max(scan[at, HIGHEST], -scan[at, LOWEST]) + scan[at, SLACK]) * gain[j]
        known.size[j] = size if size < _HUGE else _HUGE if gain[j] > 0 else 0.0


@kernel
def _forecast(known: Knowledge, drift: Matrix, epoch: int, last: float, previous: float, out: Vector) -> None:
    for j in range(len(out)):
        e = np.uint64(known.epoch[j])
        fresh = last * known.product[j] + previous * known.previous[j]
        stale = (last * drift[e, LAST_GROWTH] + previous * drift[e, PREVIOUS_GROWTH]) * known.product[j]
        out[j] = fresh if known.epoch[j] == epoch else stale


class _ClassScreen:
    """The screen for one coefficient vector."""

    def __init__(self, problem: Problem, norm: Vector, size: Vector, residual: Vector) -> None:
        self._problem, d = problem, len(norm)
        self._known = Knowledge(np.zeros(d, np.int64), np.empty(d), np.empty(d), np.empty(d), norm, size)
        self._epochs = np.empty((0, len(residual)))
        self._drift = np.zeros((1, 4))
        self._scan(np.arange(d), np.array([residual, residual]))

    def _scan(self, columns: Indices, residuals: Matrix) -> None:
        problem = self._problem
        scan = problem.design.scan(columns, problem.scaling.centre, residuals, problem.threads)
        _learn(self._known, columns, scan, problem.gain, len(self._epochs))
        if problem.bounded:
            reach = problem.inward(scan[:, HIGHEST] + scan[:, SLACK], scan[:, LOWEST] - scan[:, SLACK], columns)
            self._known.size[columns] = reach * problem.gain[columns]
        self._epochs = np.concatenate((self._epochs, residuals[-1:]))

    def doubts(self, residuals: Matrix, penalty: Penalty) -> Indices:
        self._drift = np.zeros((len(self._epochs) + 1, 4))
        _age(self._known, self._epochs, residuals, self._drift[:-1])
        columns = (penalty.pressure(self._known.size) > 1).nonzero()[0]
        self._scan(columns, residuals)
        return columns[penalty.pressure(self._known.size[columns], columns) > 1]

    def forecast(self, last: float, previous: float, penalty: Penalty) -> Vector:
        out = np.empty(len(self._known.size))
        _forecast(self._known, self._drift, len(self._epochs) - 1, last, previous, out)
        return penalty.pressure(
            self._problem.inward(out, out, EVERY) if self._problem.bounded else np.abs(out, out=out)
        )


class Screen:
    """Speaks of variables, and of residuals that stack every class's rows."""

    def __init__(self, problem: Problem, residual: Vector) -> None:
        """Scan every column against the first residual."""
        self.problem = problem
        (n, d), plain = problem.design.shape, problem.design.plain
        norm = np.abs(plain.mean - problem.scaling.centre)
        norm += plain.spread
        norm *= problem.gain
        norm *= math.sqrt(n)
        # By class and column: upper bounds on |gradient| / (lambda * factor), for the residuals last checked.
        self.sizes = np.empty((problem.n_classes, d))
        parts = zip(self.sizes, residual.reshape(problem.n_classes, -1), strict=True)
        self._classes = [_ClassScreen(problem, norm, size, part) for size, part in parts]

    def _part(self, residuals: Matrix, k: int) -> Matrix:
        return np.ascontiguousarray(residuals.reshape(len(residuals), len(self._classes), -1)[:, k])

    def doubts(self, residuals: Matrix, states: Matrix) -> Indices:
        """The variables that may matter for any of two or more residuals."""
        d, penalties = self.sizes.shape[1], self.problem.focused(states)
        return np.concatenate(
            [k * d + screen.doubts(self._part(residuals, k), penalties[k]) for k, screen in enumerate(self._classes)]
        )

    def gradient(self, variables: Indices, residuals: Matrix) -> Matrix:
        """The exact products of some variables, in ascending order, with each residual."""
        problem, d = self.problem, self.sizes.shape[1]
        out = np.empty((len(residuals), len(variables)))
        for k, (first, stop) in enumerate(pairwise(variables.searchsorted(d * np.arange(len(self._classes) + 1)))):
            if first < stop:
                columns, part = variables[first:stop] - k * d, self._part(residuals, k)
                out[:, first:stop] = problem.design.products(columns, problem.scaling, part, problem.threads)
        return out

    def exact(self, variables: Indices, residuals: Matrix) -> Matrix:
        """The true sizes of some variables, in ascending order, with a row for each residual."""
        gradient, columns = self.gradient(variables, residuals), self.problem.split(variables)[1]
        return self.problem.inward(gradient, gradient, columns) / self.problem.limits.factor[columns]

    def forecast(self, last: float, previous: float, states: Matrix) -> Vector:
        """Every variable's estimated pressure for a combination of the last two residuals checked. Not a bound."""
        pairs = zip(self._classes, self.problem.focused(states), strict=True)
        pressures = [screen.forecast(last, previous, penalty) for screen, penalty in pairs]
        return pressures[0] if len(pressures) == 1 else np.concatenate(pressures)
