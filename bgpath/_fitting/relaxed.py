"""Relaxed fits: each solution blended with the unpenalised fit on its own support.

This is the simplified relaxed lasso of Hastie, Tibshirani and Tibshirani (2020), "Best subset, forward stepwise or
lasso?", Statistical Science 35(4). The weight of the refit is 1 - glmnet's gamma.

A `SupportFollower` finds nearly all refits, on the Gram matrix if there is one. A support that it cannot prove, as
with dependent columns, separation or a bound in the way, is fitted on its own like any other unpenalised columns.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bgpath._common.arrays import Flags, Indices, Matrix, Vector
from bgpath._fitting.gram import GramMode, kept_gram_mode
from bgpath._fitting.objective import measured, widened
from bgpath._fitting.path_builder import centre_free
from bgpath._solver.counting import CountingSteps
from bgpath._solver.null_model import NullModel
from bgpath._solver.path import PathSegment
from bgpath._solver.problem import Problem
from bgpath._solver.subproblem.state import SolutionBatch
from bgpath._solver.unpenalised.minimiser import find_minimiser
from bgpath._solver.unpenalised.separation import Separation
from bgpath._solver.unpenalised.supports import SupportFollower
from bgpath._solver.working_set import WorkingSet
from bgpath.errors import UnpenalisedColumnsError
from bgpath.penalties.l1 import L1

_SOLVER_TOL = 1 / 8  # of the tolerance. On X, a gap from the Gram matrix is up to 4 times as large, plus its rounding.


def blend(shrunk: Any, unshrunk: Any, weight: float) -> Any:
    """Of two fits' coefficients, or of anything that is linear in them."""
    return unshrunk if weight == 1 else shrunk + weight * (unshrunk - shrunk)


def _supports(problem: Problem, segment: PathSegment) -> tuple[Indices, Flags]:
    """The features that any solution's refit has, in ascending order, and which of them each has."""
    used = (segment.coef.any(axis=0) & (segment.variables >= 0)).nonzero()[0]
    columns = problem.split(segment.variables[used])[1]
    is_feature = np.zeros(problem.design.shape[1], bool)
    is_feature[columns] = is_feature[problem.free] = True
    features = is_feature.nonzero()[0]
    supports = np.zeros((len(segment.coef), len(features)), bool)
    rows, places = segment.coef[:, used].nonzero()
    supports[rows, features.searchsorted(columns)[places]] = True
    supports[:, features.searchsorted(problem.free)] = True
    return features, supports


def _variables(problem: Problem, features: Indices) -> Indices:
    return np.concatenate((problem.intercepts, problem.variables(features)))


def _on_variables(segment: PathSegment, variables: Indices) -> PathSegment:
    """With a column for each of `variables`, which include all that it uses but for an intercept that is only noise."""
    has_intercept = len(variables) > 0 and variables[0] < 0
    used = segment.coef.any(axis=0) & ((segment.variables >= 0) | has_intercept)
    coef = widened(segment.coef[:, used], segment.variables[used], variables)
    return segment._replace(variables=variables, coef=coef)


def _follow(follower: SupportFollower, features: Indices, supports: Flags, tol: float) -> tuple[Matrix, Vector]:
    """The coefficients of `_variables`, and the gaps, for the supports before the first that this cannot refit."""
    working = follower.working
    problem = working.problem
    variables = _variables(problem, features)
    n_intercepts = len(problem.intercepts)
    wanted = np.hstack((np.ones((len(supports), n_intercepts), bool), *[supports] * problem.n_outputs))
    if problem.response.shift_invariant:  # only differences matter, so the first output stays at zero
        wanted[:, n_intercepts : n_intercepts + len(features)] = False
    working.add(variables)
    coef, gaps = follower.fit(widened(wanted, variables, working.variables), _SOLVER_TOL * tol)
    order = working.variables.argsort()
    coef = coef.take(order[working.variables.searchsorted(variables, sorter=order)], axis=1)
    if problem.response.shift_invariant and len(coef):
        by_output = coef[:, n_intercepts:].reshape(len(coef), problem.n_outputs, -1)
        coef[:, n_intercepts:] = (by_output - by_output.mean(axis=1, keepdims=True)).reshape(len(coef), -1)
    if problem.bounded:  # a fit that happens to lie within the bounds is the fit with them, too
        _, lower, upper = problem.limits_of(problem.split(variables)[1])
        count = int(np.cumprod(((lower <= coef) & (coef <= upper)).all(axis=1)).sum())
        return coef[:count], gaps[:count]
    return coef, gaps


class GramRefits:
    """Refits on few rows, whose gaps hold on X."""

    def __init__(self, mode: GramMode, tol: float) -> None:
        self._mode = mode
        self._tol = tol
        self.follower = SupportFollower(mode.problem)

    def of(self, segment: PathSegment) -> PathSegment | None:
        """Each solution's refit and that refit's gap. None if any of them needs X itself."""
        mode = self._mode
        features, supports = _supports(mode.problem, segment)
        if not mode.is_well_conditioned(features):
            return None
        coef, gaps = _follow(self.follower, features, supports, self._tol)
        if len(gaps) < len(supports):
            return None
        refits = segment._replace(variables=_variables(mode.problem, features), coef=coef, gap=gaps)
        gaps = mode.refit_gap(refits)
        return refits._replace(gap=gaps) if gaps.max() <= mode.allowed_gap(self._tol) else None


class Refits:
    """Follows one path down, until a support has no unpenalised fit."""

    def __init__(self, null: NullModel, tol: float) -> None:
        problem = null.problem
        self.ended = False
        self.dependent = np.empty(0, np.int64)  # the columns that some refit held at zero
        self._problem = problem
        self._objective = null.objective
        self._tol = tol
        self._most_features = problem.n_counted - problem.intercept - 1  # that leave a residual
        self._latest: tuple[Indices, PathSegment] | None = None  # a support that was fitted on its own, and its refit
        self._working: WorkingSet | None = None  # that the latest refits were found on
        self._follower: SupportFollower | None = None  # on X
        self._on_gram: GramRefits | None = None

    def _minimise(self, working: WorkingSet) -> SolutionBatch | None:
        """The unpenalised fit, if there is one. If it has stalled, its gap says so."""
        try:
            working.choose_basis()
        except UnpenalisedColumnsError:
            return None
        if len(working) and not self._problem.response.loss.quadratic:
            found = find_minimiser(working, self._objective)
            return None if isinstance(found, Separation) else found
        return working.solve(np.ones(1), np.array([_SOLVER_TOL * self._tol]))

    def _on_its_own(self, columns: Indices) -> PathSegment | None:
        """The unpenalised fit on these columns, which keeps their bounds."""
        if self._latest is not None and np.array_equal(columns, self._latest[0]):
            return self._latest[1]
        # A working set starts with just the unpenalised columns, so the penalty of the others never matters.
        factor = np.ones(self._problem.design.shape[1])
        factor[columns] = 0
        problem = replace(self._problem, penalty=L1(), limits=self._problem.limits._replace(factor=factor))
        working = WorkingSet(problem)
        with CountingSteps(working):
            solution = self._minimise(working)
        if solution is None:
            return None
        self.dependent = np.union1d(self.dependent, working.basis.dependent)
        refit = PathSegment.of(working.variables, solution.lambdas, solution, np.zeros(1, np.int64))
        refit = refit._replace(coef=centre_free(problem, refit))
        self._latest = columns, refit
        return refit

    def _on_x(self, segment: PathSegment) -> PathSegment:
        problem = self._problem
        follower = self._follower = self._follower or SupportFollower(problem)
        self._working = follower.working
        features, supports = _supports(problem, segment)
        supports = supports[: np.cumprod(supports.sum(axis=1) <= self._most_features).sum()]
        needed = supports.any(axis=0)
        features, supports = features[needed], supports[:, needed]
        variables = _variables(problem, features)
        coef = np.empty((len(supports), len(variables)))
        gaps = np.empty(len(supports))
        count = 0
        n_alone = 0  # supports to fit on their own before the follower is tried again, which doubles while it fails
        while count < len(supports):
            followed, followed_gaps = _follow(follower, features, supports[count:], self._tol)
            coef[count : count + len(followed)] = followed
            gaps[count : count + len(followed)] = followed_gaps
            count += len(followed)
            n_alone = 1 if len(followed) else 2 * n_alone + 1
            for support in supports[count : count + n_alone]:
                refit = self._on_its_own(features[support])
                if refit is None:
                    supports = supports[:count]
                    break
                coef[count] = widened(refit.coef, refit.variables, variables)
                gaps[count] = refit.gap[0]
                count += 1
        return segment.head(count)._replace(variables=variables, coef=coef[:count], gap=gaps[:count])

    def of(self, segment: PathSegment) -> PathSegment:
        """For as much of the segment as has refits, their coefficients and their own gaps."""
        problem = self._problem
        leaves_residual = problem.design.shape[1] <= self._most_features
        if self._on_gram is None and leaves_residual and (mode := kept_gram_mode(problem)) is not None:
            self._on_gram = GramRefits(mode, self._tol)
        if self._on_gram is not None and len(segment.lambdas) and (refits := self._on_gram.of(segment)) is not None:
            self._working = self._on_gram.follower.working
            return refits
        refits = self._on_x(segment)
        self.ended = len(refits.lambdas) < len(segment.lambdas)
        return refits

    def blends(self, segment: PathSegment, weights: list[float]) -> list[PathSegment]:
        """For each weight of the refit, as much of the segment as has refits. A gap is the larger of its two fits'."""
        refits = self.of(segment)
        assert self._working is not None
        segment = segment._replace(coef=centre_free(self._problem, segment)).head(len(refits.lambdas))
        shrunk = _on_variables(segment._replace(gap=np.maximum(segment.gap, refits.gap)), refits.variables)
        blends = (shrunk._replace(coef=blend(shrunk.coef, refits.coef, weight)) for weight in weights)
        return [measured(self._working, each) for each in blends]
