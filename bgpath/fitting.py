"""The functions that users call."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bgpath import checks, families
from bgpath.errors import ConvergenceWarning, InputError, NullModelWarning
from bgpath.families.base import Family
from bgpath.grid import Grid
from bgpath.penalties import L1, Penalty
from bgpath.posing import pose
from bgpath.progress import Progress
from bgpath.recorder import Recorder
from bgpath.results import Path, Solution
from bgpath.runtime.jit import Vector
from bgpath.solver.compress import trace_any
from bgpath.solver.driver import Start, Stretch, trace
from bgpath.solver.null import Null
from bgpath.solver.problem import Problem

_LASSO = L1()


def fit_path(
    X: Any,
    y: ArrayLike,
    penalty: Penalty = _LASSO,
    *,
    family: str | Family = "gaussian",
    lambdas: ArrayLike | None = None,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    max_features: int | None = None,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    fit_intercept: bool = True,
    standardize: bool = True,
    tol: float = 1e-7,
    n_threads: int | None = None,
    progress: bool | None = None,
    start: Solution | None = None,
    callback: Callable[[Solution], object] | None = None,
) -> Path:
    """Minimise `mean loss(y, offset + intercept + X w) + lambda * penalty(w)` along a grid of lambdas.

    Parameters
    ----------
    X : array, sparse matrix or the result of `prepare`, of shape (n, d)
        Any real dtype and order. It is never modified.
    y : array of shape (n,)
        Numbers, class labels, or for Cox the two columns time and event.
    penalty : Penalty
        It acts on the standardised coefficients. Results are in the units of X.
    family : "gaussian", "binomial", "poisson", "multinomial", "cox" or a family object
        The loss: half the squared error, or the negative log-likelihood.
    lambdas : array, optional
        Sorted downward, de-duplicated and solved whole. By default, `n_lambdas` geometric steps from
        lambda_max down to `lambda_min_ratio` of it (0.01, or 1e-4 if n >= d), ending early once 99.9% of the
        deviance is explained.
    max_features : int, optional
        End the path before the first model with more non-zero coefficients than this.
    sample_weight : array of shape (n,), optional
        Non-negative. Whole numbers act like repeated rows.
    offset : array of shape (n,), optional
        A known part of the linear predictor; multinomial has a column for each class.
    penalty_factor : number or array of shape (d,), optional
        Multiplies each column's penalty. 0 leaves a column unpenalised, and inf excludes it.
    lower, upper : number or array of shape (d,), optional
        Bounds on the coefficients, with lower <= 0 <= upper.
    fit_intercept, standardize : bool
        Standardising uses weighted 1/n moments, and centres only if there is an intercept.
    tol : float
        The duality gap to prove at every lambda, as a share of the null objective.
    n_threads : int, optional
        By default every core, or OMP_NUM_THREADS if that is set.
    progress : bool, optional
        Whether to draw a bar. By default only on a terminal, for long runs.
    start : Solution, optional
        A model to start from. It changes the time taken, not the answer.
    callback : callable, optional
        Called with each new `Solution`.
    """
    family, grid, bar = (families.resolve(family), Grid(lambdas, n_lambdas, lambda_min_ratio), Progress(progress))
    tol = checks.number("tol", tol, 0, 1)
    max_features = None if max_features is None else checks.count("max_features", max_features, least=0)
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be callable, not {callback!r}")
    problem = pose(
        X, y, penalty, family, sample_weight=sample_weight, offset=offset, penalty_factor=penalty_factor,
        lower=lower, upper=upper, fit_intercept=fit_intercept, standardize=standardize, n_threads=n_threads,
    )  # fmt: skip
    null = _null(problem)
    lambdas = grid.lambdas(null)
    recorder = Recorder(null, tol, family.name, max_features, grid.automatic)
    with closing(bar):
        goal = 0.99 * tol * null.objective  # with room for rounding on the way back to a share
        for stretch in _stretches(null, lambdas, goal, recorder.enough, _start(problem, start)):
            if recorder.add(stretch):
                bar.show(recorder.count, len(lambdas), *recorder.latest())
            if callback is not None:
                for solution in recorder.path(-1):
                    callback(solution)
            if recorder.stopped:
                break
    path = recorder.path()
    _warn_if_unconverged(path)
    return path


def fit(X: Any, y: ArrayLike, penalty: Penalty = _LASSO, *, lam: float, **options: Any) -> Solution:
    """The model at one lambda, solved exactly. It takes the options of `fit_path`, but for those of the grid."""
    for name in ("lambdas", "n_lambdas", "lambda_min_ratio", "max_features"):
        if name in options:
            raise InputError(f"fit solves one lambda and takes no {name}; fit_path does")
    return fit_path(X, y, penalty, lambdas=[checks.number("lam", lam, closed=True)], **options)[0]


def lambda_max(
    X: Any, y: ArrayLike, penalty: Penalty = _LASSO, *, family: str | Family = "gaussian", **options: Any
) -> float:
    """The least lambda at which every penalised coefficient is zero; infinite for ridge.

    It takes the options of `fit_path` that define the problem: weights, offset, factors, bounds and scaling.
    """
    return _null(pose(X, y, penalty, families.resolve(family), **options)).lambda_max


def _null(problem: Problem) -> Null:
    null = Null(problem)
    if null.grid_start > 0 or (null.objective > 0 and len(problem.free) and not problem.gain.any()):
        return null
    if null.objective == 0:
        cause = "y is constant, or leaves nothing to explain"
    elif not problem.gain.any():
        cause = "every column of X is constant or excluded"
    else:
        cause = "the null model's gradient is zero in every penalised column"
    _warn(NullModelWarning(f"{cause}, so the null model is the answer at every lambda"))
    return null


def _start(problem: Problem, start: Solution | None) -> Start | None:
    if start is None:
        return None
    if not isinstance(start, Solution):
        raise InputError(f"start must be a Solution, such as path[k], not {type(start).__name__}")
    d, gain = problem.design.shape[1], problem.scaling.gain
    rows = np.atleast_2d(start.coef)
    if len(rows) != problem.n_classes:
        raise InputError(f"start has {len(rows)} coefficient vectors, but this fit has {problem.n_classes}")
    coef = np.clip([checks.vector("start.coef", row, d, "column") for row in rows], *problem.limits[1:])
    variables = np.flatnonzero(coef * gain)
    return Start(start.lam, variables, coef.ravel()[variables] / gain[variables % d])


def _stretches(null: Null, lambdas: Vector, tol: float, enough: float, start: Start | None) -> Iterator[Stretch]:
    """The whole grid. At lambda = 0 every column is unpenalised, which makes it the null fit of another problem."""
    if lambdas[-1] > 0 or null.lambda_max == 0:
        yield from trace_any(null, lambdas, tol, enough, start)
        return
    problem = null.problem
    unknowns, rows = (np.count_nonzero(problem.scaling.gain) + problem.intercept, np.count_nonzero(problem.weights))
    if unknowns > rows:
        raise InputError(f"lambda = 0 has no unique solution, with {unknowns:,} unknowns and {rows:,} rows")
    unpenalised = Null(replace(problem, limits=problem.limits._replace(factor=np.zeros(problem.design.shape[1]))))
    if len(lambdas) > 1:
        yield from trace_any(null, lambdas[:-1], tol, enough, start)
    yield from trace(unpenalised, lambdas[-1:], tol, enough, None)


def _warn_if_unconverged(path: Path) -> None:
    missed = path.lambdas[~path.converged]
    if len(missed):
        shown = [f"{lam:.4g}" for lam in missed]
        named = ", ".join(shown if len(shown) <= 8 else [*shown[:6], "...", shown[-1]])
        _warn(
            ConvergenceWarning(
                f"{len(missed)} of {len(path)} lambdas stalled above tol = {path.tol:g}, "
                f"with gaps up to {path.gap.max():.1e}: {named}"
            )
        )


def _warn(warning: Warning) -> None:
    """Warn at the line of the user's program that called bgpath."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(os.path.dirname(__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
