"""A user's problem, seen as the theory's model: y = offset + intercept + X w* + Gaussian noise."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bgpath import checks, families
from bgpath._fitting.spec import FitSpec
from bgpath._results.covariates import all_coefficients
from bgpath._results.path import Reals, Solution
from bgpath.designs.base import Design
from bgpath.errors import InputError
from bgpath.families.offsets import row_offsets
from bgpath.interfaces.penalty import Penalty
from bgpath.theory.slopes import covered, posed_slopes


class Model:
    """Checks the arguments and reads X, once. Row i has the variance sigma^2 / sample_weight[i]."""

    def __init__(self, X: Any, y: Any, penalty: Penalty, options: dict[str, Any]) -> None:
        family = families.resolve(options.get("family", families.DEFAULT))
        if not family.normal_errors or family.multi_output:
            raise InputError(f"the theory covers the gaussian family only, not {family.name}; use cross_validate")
        spec = FitSpec(X, y, penalty, **options)
        self.problem = problem = spec.problem
        self.options = spec.options
        self.y = checks.vector("y", spec.y)
        self._target = self.y - row_offsets(self.options.get("offset"), len(self.y))
        weights = self.options.get("sample_weight")
        self.rows = int(np.count_nonzero(problem.weights))
        self.total_weight = self.rows if weights is None else float(checks.vector("sample_weight", weights).sum())
        self.penalised = np.flatnonzero(problem.screening_scale)
        self.spread = math.sqrt(self._mean_square(problem.response.shift))

    def _mean_square(self, prediction: Reals | float) -> float:
        weights = self.problem.weights
        return float(weights @ np.where(weights > 0, self._target - prediction, 0.0) ** 2)

    def mean_square(self, solution: Solution, X: Design) -> float:
        """Of a solution's residuals. Its deviance ratio would lose the digits of a close fit."""
        coef = all_coefficients(solution, len(X.covariate_names))
        used = np.flatnonzero(coef)
        return self._mean_square(solution.intercept + X.take(used) @ coef[used])

    def slope_range(self) -> tuple[float, float]:
        """A and B over the penalised columns, with their factors, as they would be at norm sqrt(n)."""
        problem = self.problem
        which = self.penalised
        scale = 1.0 if self.options.get("standardize", True) else problem.spread[which]
        least, greatest = (slope[which] / scale for slope in posed_slopes(problem))
        return covered(problem.penalty, least, greatest)
