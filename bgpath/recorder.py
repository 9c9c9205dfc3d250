"""Collects the solver's stretches into a `Path`, in the user's units."""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp

from bgpath.results import Path
from bgpath.solver.driver import Stretch
from bgpath.solver.null import Null
from bgpath.solver.problem import INTERCEPT

SATURATED = 0.999  # the share of deviance at which an automatic grid ends


class Recorder:
    def __init__(self, null: Null, tol: float, family: str, max_features: int | None, automatic: bool) -> None:
        self._null, self._tol, self._family = null, tol, family
        self._max_features = math.inf if max_features is None else max_features
        self._parts: list[tuple[np.ndarray, ...]] = []
        # The loss below which the path ends.
        self.enough = (1 - SATURATED) * null.objective if automatic else -math.inf
        self.stop_reason = "grid" if null.grid_start > 0 else "null"
        self.count = 0

    @property
    def stopped(self) -> bool:
        return self.stop_reason in ("deviance", "max_features")

    def add(self, stretch: Stretch) -> int:
        """Keep as much of the stretch as comes before the path's end, and return how much that is."""
        problem, objective = self._null.problem, self._null.objective
        used = np.flatnonzero(stretch.coef.any(axis=0) & (stretch.variables != INTERCEPT))
        used = used[stretch.variables[used].argsort()]
        columns = stretch.variables[used]
        coef = stretch.coef.take(used, axis=1) * problem.scaling.gain[columns]
        if problem.bounded:  # rounding in the change of units must not cross a bound, or leave it
            solver = problem.limits_of(columns)
            for edge, bound in ((solver.lower, problem.limits.lower), (solver.upper, problem.limits.upper)):
                coef = np.where(stretch.coef[:, used] == edge, bound[columns], coef)
        intercept = problem.response.shift - np.einsum("kj,j->k", coef, problem.scaling.centre[columns])
        if len(stretch.variables) and stretch.variables[0] == INTERCEPT:
            intercept += stretch.coef[:, 0]

        nonzero = coef != 0
        sizes, kept = nonzero.sum(axis=1), len(coef)
        if stretch.loss.min(initial=math.inf) < self.enough:
            kept, self.stop_reason = int(np.argmax(stretch.loss < self.enough)) + 1, "deviance"
        if sizes[:kept].max(initial=0) > self._max_features:
            kept, self.stop_reason = int(np.argmax(sizes > self._max_features)), "max_features"
        gap, explained = (stretch.gap / objective, 1 - stretch.loss / objective) if objective else np.zeros((2, kept))
        by_lambda = (field[:kept] for field in (stretch.lambdas, intercept, gap, explained, sizes))
        self._parts.append((*by_lambda, coef[:kept][nonzero[:kept]], columns[nonzero[:kept].nonzero()[1]]))
        self.count += kept
        return kept

    def latest(self) -> tuple[float, int, float]:
        """The lambda, number of features and gap of the last solution added."""
        lambdas, _, gap, _, sizes, *_ = self._parts[-1]
        return lambdas[-1], sizes[-1], gap[-1]

    def path(self, first_part: int = 0) -> Path:
        """What has been added so far, from some stretch on."""
        problem = self._null.problem
        lambdas, intercept, gap, explained, sizes, values, columns = map(
            np.concatenate, zip(*self._parts[first_part:], strict=True)
        )
        start = np.concatenate(([0], sizes.cumsum()))
        coef = sp.csr_array((values, columns, start), shape=(len(lambdas), problem.design.shape[1]))
        return Path(
            lambdas, coef, intercept, gap, explained, self._tol, self.stop_reason, self._family, repr(problem.penalty)
        )
