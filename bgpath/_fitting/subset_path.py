"""The path of a fold or a subsample. It is only scored, so it stays in the solver's units and becomes no `Path`."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._fitting.gram import GramMode
from bgpath._fitting.growing import absolute_tolerance, segments
from bgpath._fitting.relaxed import GramRefits, Refits
from bgpath._fitting.units import Units
from bgpath._solver.null_model import NullModel
from bgpath._solver.path import PathSegment, Start
from bgpath._solver.problem import Problem, SparseCoef
from bgpath._solver.subproblem.rounding import intercept_allowance
from bgpath._solver.working_set import WorkingSet


class Models(NamedTuple):
    """In the user's units."""

    variables: Indices  # those that any model uses, in ascending order
    coef: Matrix  # a row for each model, and a column for each variable
    intercept: Matrix  # a column for each output
    gap: Vector  # as a fraction of the null objective


class SubsetPath:
    """Collects segments. `problem` gives only what every subset has in common with it."""

    def __init__(self, problem: Problem, units: Units, objective: float, intercept_curvature: float) -> None:
        self._problem = problem
        self._units = units
        self._objective = objective
        self._intercept_curvature = intercept_curvature
        self._segments: list[PathSegment] = []
        self.count = self.added = 0  # solutions in all, and from the latest segment
        self.token = object()  # tells paths apart without keeping them alive

    def add(self, segment: PathSegment) -> None:
        self.added = len(segment.lambdas)
        self.count += self.added
        if self.added:
            used = np.flatnonzero(segment.coef.any(axis=0))
            coef = segment.coef.take(used, axis=1)
            self._segments.append(segment._replace(variables=segment.variables[used], coef=coef, eta=coef))

    def latest(self) -> tuple[float, int, float]:
        """The lambda, number of non-zero coefficients and gap of the last solution added."""
        segment = self._segments[-1]
        size = np.count_nonzero(segment.coef[-1, segment.variables >= 0])
        return segment.lambdas[-1] * self._units.unit, int(size), segment.gap[-1] / (self._objective or 1)

    def _joined(self, count: int) -> tuple[Indices, Matrix, Vector]:
        """The variables in ascending order, and the first `count` solutions' coefficients and gaps."""
        variables = np.concatenate([segment.variables for segment in self._segments])
        variables.sort()
        if (is_repeated := variables[1:] == variables[:-1]).any():
            variables = np.delete(variables, is_repeated.nonzero()[0])
        coef = np.zeros((self.count, len(variables)))
        gap = np.empty(self.count)
        first = 0
        for segment in self._segments:
            rows = slice(first, first + len(segment.lambdas))
            coef[rows, variables.searchsorted(segment.variables)] = segment.coef
            gap[rows] = segment.gap
            first = rows.stop
        return variables, coef[:count], gap[:count]

    def models(self, count: int) -> Models:
        """The first `count`, or as many as there are. There must be at least one."""
        problem = self._problem
        (centre, inv_scale), _, shift, unit = self._units
        variables, scaled, gap = self._joined(count)
        variables, scaled = problem.to_x(variables, scaled)
        n_intercepts = int(variables.searchsorted(0))
        outputs, columns = problem.split(variables[n_intercepts:])
        coef = scaled[:, n_intercepts:] * (inv_scale[columns] * unit)
        terms = coef * centre[columns]
        edges = outputs.searchsorted(np.arange(len(shift) + 1))
        intercept = np.empty((len(coef), len(shift)))
        for output in range(len(shift)):
            intercept[:, output] = shift[output] - terms[:, edges[output] : edges[output + 1]].sum(axis=1)
        if n_intercepts:
            intercept[:, -1 - variables[:n_intercepts]] += scaled[:, :n_intercepts] * unit
        if problem.response.baseline is not None:  # it takes the place of an intercept
            intercept[:] = 0
        sizes = (np.abs(shift).max() + np.abs(terms).sum(axis=1)) / unit
        gap = (gap + intercept_allowance(sizes, self._intercept_curvature)) / (self._objective or np.inf)
        return Models(variables=variables[n_intercepts:], coef=coef, intercept=intercept, gap=gap)

    def end(self, count: int) -> Start:
        """The last of the first `count` solutions, to go on from."""
        for segment in self._segments:
            if count <= len(segment.lambdas):
                break
            count -= len(segment.lambdas)
        row = min(count, len(segment.lambdas)) - 1
        variables, coef = segment.point(row)
        return Start(float(segment.lambdas[row]), SparseCoef(variables[variables >= 0], coef[variables >= 0]))


class Request(NamedTuple):
    """What is wanted of a subset."""

    lambdas: Vector  # in the user's units
    tol: float  # the user's
    watch: Callable[[SubsetPath, PathSegment], bool]  # sees the path grow, and ends it by returning True
    relaxed: bool = False  # whether the refits are wanted too
    start: Start | None = None
    loss_left: float = -np.inf  # a batch ends once the loss is below this fraction of the baseline's


class Traced(NamedTuple):
    penalised: SubsetPath
    refits: SubsetPath  # empty unless they were wanted, and shorter if they end early


def _within_bounds(problem: Problem, start: Start | None) -> Start | None:
    """A subset's scales from X and from its Gram matrix differ by rounding, and so do its bounds."""
    if start is not None and problem.recoding is not None:  # they may also drop other columns of a dependent group
        kept = problem.scaling.inv_scale[problem.split(start.point.variables)[1]] > 0
        start = start._replace(point=SparseCoef(start.point.variables[kept], start.point.coef[kept]))
    if start is None or not problem.bounded:
        return start
    variables, coef = start.point
    _, lower, upper = problem.limits_of(problem.split(variables)[1])
    return start._replace(point=SparseCoef(variables, np.clip(coef, lower, upper)))


def trace_on_x(null: NullModel, request: Request) -> Traced:
    """As any other fit goes. This takes over the working set of `null`."""
    problem = null.problem
    units = Units.of(problem)._replace(scaling=problem.x_scaling)
    tol = absolute_tolerance(request.tol, null.baseline_loss)
    traced = Traced(*(SubsetPath(problem, units, null.objective, null.intercept_curvature) for _ in range(2)))
    refits = Refits(null, tol) if request.relaxed else None
    loss_target = request.loss_left * null.baseline_loss if request.loss_left > 0 else -np.inf
    start = _within_bounds(problem, request.start)
    for segment in segments(null, request.lambdas / units.unit, tol, loss_target, start):
        traced.penalised.add(segment)
        if refits is not None and not refits.ended:
            traced.refits.add(refits.of(segment))
        if request.watch(traced.penalised, segment):
            break
    return traced


def trace_on_gram(mode: GramMode, working: WorkingSet, request: Request) -> Traced | None:
    """None if any of it cannot be proved so."""
    units = mode.gram.units
    tol = absolute_tolerance(request.tol, mode.objective)
    n_outputs = mode.problem.n_outputs  # each of which has a curvature of 1 in its intercept
    traced = Traced(*(SubsetPath(mode.problem, units, mode.objective, n_outputs) for _ in range(2)))
    refits = GramRefits(mode, tol) if request.relaxed else None
    start = _within_bounds(mode.problem, request.start)
    for segment in mode.trace(working, request.lambdas / units.unit, tol, request.loss_left * mode.objective, start):
        if not len(segment.lambdas):
            continue
        if not segment.gap.max() <= tol:
            return None
        traced.penalised.add(segment)
        if refits is not None:
            if (refitted := refits.of(segment)) is None:
                return None
            traced.refits.add(refitted)
        if request.watch(traced.penalised, segment):
            break
    return traced
