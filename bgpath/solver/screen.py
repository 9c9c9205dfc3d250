"""Safe, lazy bounds on the gradient of every column.

A column is zero wherever its gradient is below lambda A, by the KKT conditions. The screen remembers each
column's product with the residual of its latest scan, its epoch. A later residual is c times that one plus a
remainder e, so the product has become c times what it was, give or take |column| |e|. Only columns that this
leaves in doubt are scanned again, and only those that the scan leaves in doubt are multiplied exactly.

Residuals here are always divided by their lambda.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bgpath.designs.base import HIGHEST, LAST, LOWEST, PREVIOUS, SLACK
from bgpath.runtime.jit import Indices, Matrix, Vector, kernel
from bgpath.runtime.simd import dot_tile
from bgpath.solver.problem import Problem

# What is known of each epoch, against the residuals now being checked.
GROWTH, REMAINDER, LAST_GROWTH, PREVIOUS_GROWTH = range(4)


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
        known.size[j] = drift[epoch, GROWTH] * reach + drift[epoch, REMAINDER] * known.norm[j]


@kernel
def _learn(known: Knowledge, which: Indices, scan: Matrix, gain: Vector, epoch: int) -> None:
    for at in range(len(which)):
        j = np.uint64(which[at])
        known.epoch[j], known.slack[j] = epoch, scan[at, SLACK] * gain[j]
        known.product[j], known.previous[j] = scan[at, LAST] * gain[j], scan[at, PREVIOUS] * gain[j]
        known.size[j] = (max(scan[at, HIGHEST], -scan[at, LOWEST]) + scan[at, SLACK]) * gain[j]


@kernel
def _forecast(known: Knowledge, drift: Matrix, epoch: int, last: float, previous: float, out: Vector) -> None:
    for j in range(len(out)):
        e = np.uint64(known.epoch[j])
        fresh = last * known.product[j] + previous * known.previous[j]
        stale = (last * drift[e, LAST_GROWTH] + previous * drift[e, PREVIOUS_GROWTH]) * known.product[j]
        out[j] = fresh if known.epoch[j] == epoch else stale


class Screen:
    def __init__(self, problem: Problem, residual: Vector) -> None:
        """Scan every column against the first residual."""
        self.problem = problem
        design, d = problem.design, problem.design.shape[1]
        distance = design.plain.spread + np.abs(design.plain.mean - problem.scaling.centre)
        norm = distance * (problem.gain * math.sqrt(design.shape[0]))
        self._known = Knowledge(np.zeros(d, np.int64), np.zeros(d), np.zeros(d), np.zeros(d), norm, np.zeros(d))
        self._epochs = np.empty((0, len(residual)))
        self._drift = np.zeros((1, 4))
        self._scan(np.arange(d), np.array([residual, residual]))

    @property
    def sizes(self) -> Vector:
        """Upper bounds on every column's |gradient| / (lambda * factor), for the residuals last checked."""
        return self._known.size

    @property
    def norms(self) -> Vector:
        return self._known.norm

    def _scan(self, which: Indices, residuals: Matrix) -> None:
        problem = self.problem
        scan = problem.design.scan(which, problem.scaling.centre, residuals, problem.threads)
        _learn(self._known, which, scan, problem.gain, len(self._epochs))
        if problem.bounded:
            reach = problem.inward(scan[:, HIGHEST] + scan[:, SLACK], scan[:, LOWEST] - scan[:, SLACK], which)
            self.sizes[which] = reach * problem.gain[which]
        self._epochs = np.concatenate((self._epochs, residuals[-1:]))

    def doubts(self, residuals: Matrix) -> Indices:
        """The columns that may matter for any of two or more residuals."""
        pressure = self.problem.penalty.pressure
        self._drift = np.zeros((len(self._epochs) + 1, 4))
        _age(self._known, self._epochs, residuals, self._drift[:-1])
        which = np.flatnonzero(pressure(self.sizes) > 1)
        self._scan(which, residuals)
        return which[pressure(self.sizes[which], which) > 1]

    def exact(self, which: Indices, residuals: Matrix) -> Matrix:
        """The true sizes of some columns, one row for each residual."""
        problem = self.problem
        products = problem.design.products(which, problem.scaling, residuals, problem.threads)
        return problem.inward(products, products, which) / problem.limits.factor[which]

    def forecast(self, last: float, previous: float) -> Vector:
        """Every column's estimated size for a combination of the last two residuals checked. Not a bound."""
        out = np.empty(len(self.sizes))
        _forecast(self._known, self._drift, len(self._epochs) - 1, last, previous, out)
        return self.problem.inward(out, out, slice(None)) if self.problem.bounded else np.abs(out, out=out)
