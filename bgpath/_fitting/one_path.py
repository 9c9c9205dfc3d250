"""One response's path, from the arguments of `fit_path`. Every function that fits such a path comes through here."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

from bgpath import checks
from bgpath._fitting.grid import Grid
from bgpath._fitting.path_builder import PathBuilder
from bgpath._fitting.paths import Watcher, last_model, solve_with_penalised, warn_if_unconverged
from bgpath._fitting.progress import Progress
from bgpath._fitting.spec import FitSpec
from bgpath._results.path import Path, Solution
from bgpath._solver.null_model import NullModel
from bgpath._solver.problem import Problem
from bgpath.errors import InputError
from bgpath.interfaces.penalty import Penalty


class FittedPath(NamedTuple):
    """A path, and what its degrees of freedom are worked out from."""

    path: Path
    penalised: Path  # the same, if it is not relaxed
    problem: Problem


class PathPlan:
    """The options that say where a path goes, as opposed to what it minimises. They are checked before X is read."""

    def __init__(
        self, lambdas: Any, n_lambdas: int, lambda_min_ratio: float | None, max_features: int | None, relax: float
    ) -> None:
        self.grid = Grid(lambdas, n_lambdas, lambda_min_ratio)
        self.relax = checks.share("relax", relax)
        self.max_features = None if max_features is None else checks.count("max_features", max_features, least=0)

    def solve(
        self, spec: FitSpec, null: NullModel, bar: Progress, watch: Watcher, start: Solution | None = None
    ) -> FittedPath:
        lambdas = self.grid.lambdas(null)
        bar.expect(len(lambdas))
        penalised, (path,) = solve_with_penalised(
            spec,
            null,
            lambdas,
            [self.relax],
            watch,
            max_features=self.max_features,
            automatic=self.grid.automatic,
            start=start,
        )
        warn_if_unconverged(path.lambdas, path.gap, path.tol)
        return FittedPath(path, penalised, spec.problem)


def fit_one_path(
    X: Any,
    y: Any,
    penalty: Penalty,
    *,
    lambdas: Any = None,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    max_features: int | None = None,
    relax: float = 0.0,
    progress: bool | None = None,
    start: Solution | None = None,
    callback: Callable[[Solution], object] | None = None,
    **options: Any,
) -> FittedPath:
    """`bgpath.fit_path`, but for the degrees of freedom."""
    plan = PathPlan(lambdas, n_lambdas, lambda_min_ratio, max_features, relax)
    bar = Progress(progress)
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be callable, not {callback!r}")
    spec = FitSpec(X, y, penalty, **options)

    def watch(builder: PathBuilder) -> None:
        bar.show(builder)
        if callback is not None:
            for solution in builder.path(-1):
                callback(solution)

    with closing(bar):
        return plan.solve(spec, spec.null(), bar, watch, start)


def fit_at_lambda(X: Any, y: Any, penalty: Penalty, lam: Any, **options: Any) -> Solution:
    """`bgpath.fit`, for a number `lam`."""
    lam = checks.number("lam", lam, closed=True)
    return last_model(fit_one_path(X, y, penalty, lambdas=lam, **options).path)
