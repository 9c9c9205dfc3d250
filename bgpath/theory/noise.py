"""The noise level, by the scaled lasso.

That is the sigma for which the lasso at lambda = sigma sqrt(2 log d / n) leaves residuals of size sigma. It needs no
tuning, and is the minimiser of a convex problem, so there is at most one.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from bgpath import checks
from bgpath.errors import InputError
from bgpath.fitting import fit
from bgpath.penalties import L1
from bgpath.results import Solution
from bgpath.theory.model import Model
from bgpath.theory.walk import walk_until

QUIETEST = 1e-4  # the least sigma that can be told from 0, as a share of the spread of y
_TOL = 1e-10  # a hundredth of the quietest noise's share of the objective
_STEP = 0.85  # between the sigmas tried on the way down


def estimate_sigma(X: Any, y: ArrayLike, *, refit: bool = True, **options: Any) -> float:
    """The standard deviation of the noise in a sparse linear model, with any number of columns.

    The scaled lasso counts its own shrinkage as noise, so it errs upward. With `refit`, the estimate comes from least
    squares on the columns that it chose, which removes that bias but not that of any signal it missed.

    It takes the options of `fit_path` that define the problem. With `sample_weight`, row i is taken to have the
    variance sigma^2 / weight_i.
    """
    refit = checks.flag("refit", refit)
    return noise_level(Model(X, y, L1(), options), refit)


def noise_level(model: Model, refit: bool = True) -> float:
    if model.spread == 0:
        return 0.0
    _spare_rows(model, len(model.problem.free))
    size, solution = _scaled_lasso(model)
    if refit:
        size = _refitted(model, solution)
    if size < QUIETEST * model.spread:
        raise InputError(f"X fits y to within {QUIETEST:g} of its spread, which leaves no noise to estimate sigma from")
    return size * math.sqrt(model.total_weight / model.rows)


def _spare_rows(model: Model, columns: int) -> int:
    spare = model.rows - columns - model.problem.intercept
    if spare < 1:
        raise InputError(f"sigma cannot be estimated from {model.rows} rows, as the fit uses them all up")
    return spare


def _scaled_lasso(model: Model) -> tuple[float, Solution]:
    """The root mean square residual at the fixed point, or 0 if there is none; and the fit there."""
    design, y = model.problem.design, model.y
    level = math.sqrt(2 * math.log(max(len(model.penalised), 2)) / model.rows)
    # Only which columns are free or excluded carries over: the noise presses equally on all the others.
    factor = model.problem.limits.factor
    factor = np.where(np.isinf(factor), factor, np.sign(factor))
    options: dict[str, Any] = model.options | {"penalty_factor": factor, "standardize": True, "tol": _TOL}

    def excess(solution: Solution) -> float:
        return model.mean_square(solution, design) - (solution.lam / level) ** 2

    sizes = model.spread * _STEP ** np.arange(-1, math.log(QUIETEST, _STEP) + 1)
    above, below = walk_until(lambda solution: excess(solution) >= 0, design, y, lambdas=level * sizes, **options)
    if excess(below) < 0:
        return 0.0, below
    known = {above.lam**2: above, below.lam**2: below}

    def solve(square: float) -> Solution:
        if square not in known:
            known[square] = fit(design, y, lam=math.sqrt(square), start=below, progress=False, **options)
        return known[square]

    # While the support stays the same, the excess is linear in lambda squared, so the first secant is usually exact.
    square = brentq(lambda square: excess(solve(square)), *known, xtol=1e-7 * below.lam**2)
    return math.sqrt(square) / level, solve(square)


def _refitted(model: Model, solution: Solution) -> float:
    """The root mean square residual of least squares on the solution's columns, allowing for their number."""
    problem = model.problem
    columns = np.union1d(solution.support, problem.free)
    spare = _spare_rows(model, len(columns))
    if not len(columns):
        return math.sqrt(model.mean_square(solution, problem.design) * model.rows / spare)
    X = problem.design.take(columns)
    limits = {"penalty_factor": None, "lower": problem.limits.lower[columns], "upper": problem.limits.upper[columns]}
    options: dict[str, Any] = model.options | limits | {"standardize": True, "tol": _TOL}
    plain = fit(X, model.y, lam=0, progress=False, **options)
    return math.sqrt(model.mean_square(plain, X) * model.rows / spare)
