"""From a `FitSpec`, its null model and its lambdas, to paths in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bgpath import checks
from bgpath._common.arrays import Vector
from bgpath._common.quick import greatest
from bgpath._fitting.objective import measured
from bgpath._fitting.path_builder import PathBuilder
from bgpath._fitting.problem_builder import with_reference_levels
from bgpath._fitting.relaxed import Refits
from bgpath._fitting.ridge import trace_with_components
from bgpath._fitting.separated import SeparationWatch, warn_of_separation
from bgpath._fitting.spec import FitSpec
from bgpath._results.covariates import all_coefficients
from bgpath._results.path import Path, Solution
from bgpath._solver.null_model import NullModel
from bgpath._solver.path import PathSegment, Start, trace
from bgpath._solver.problem import Problem
from bgpath._solver.working_set import WorkingSet
from bgpath.errors import ConvergenceWarning, InputError, warn

_TOL_MARGIN = 0.99  # leaves room for rounding when an absolute gap is turned back into a fraction
_MOST_LAMBDAS_NAMED = 8  # in a warning

Watcher = Callable[[PathBuilder], bool | None]


def solve_paths(
    spec: FitSpec,
    null: NullModel,
    lambdas: Vector,
    *,
    relax: Sequence[float] = (0.0,),
    max_features: int | None = None,
    automatic: bool = False,
    start: Solution | None = None,
    tol: float | None = None,
    watch: Watcher = lambda builder: None,
) -> list[Path]:
    """A path for each weight in `relax`. This takes over the working set of `null`, which cannot be used again.

    `tol` may aim below the spec's. `watch` sees the first path as it grows, and ends them all by returning True.
    """
    problem = null.problem
    absolute_tol = absolute_tolerance(tol or spec.tol, null.baseline_loss)
    if max_features is not None:
        pause_beyond(null, max_features)
    penalised = PathBuilder(spec, null, lambdas, 0.0, max_features, automatic)
    relaxed = {weight: PathBuilder(spec, null, lambdas, weight) for weight in relax if weight}
    builders = [relaxed.get(weight, penalised) for weight in relax]
    refits = Refits(null, absolute_tol) if relaxed else None
    separation = SeparationWatch(problem) if problem.penalty.is_concave else None

    scaled_lambdas = lambdas / problem.response.unit
    for segment in segments(null, scaled_lambdas, absolute_tol, penalised.loss_target, _start(problem, start)):
        segment, separated = (segment, None) if separation is None else separation.follow(segment)
        n_kept = penalised.add(segment.head(separated + 1) if separated is not None and automatic else segment)
        if separated is not None and separated < n_kept:
            if automatic:
                penalised.stop_reason = "separation"
            if not automatic or segment.gap[separated] > absolute_tol:  # a perfect fit is a usual end to a grid
                warn_of_separation(segment.lambdas[separated] * problem.response.unit)
        if refits is not None and not refits.ended:
            blends = refits.blends(segment.head(n_kept), list(relaxed))
            for builder, blend in zip(relaxed.values(), blends, strict=True):
                builder.add(blend)
                builder.stop_reason = "no refit" if refits.ended else penalised.stop_reason
        if watch(builders[0]) or all(builder.stopped for builder in builders) or penalised.stopped:
            break
    if refits is not None:
        null.report_dependent(np.setdiff1d(refits.dependent, null.working.basis.dependent))
    return [builder.path() for builder in builders]


def absolute_tolerance(tol: float, baseline_loss: float) -> float:
    return _TOL_MARGIN * tol * baseline_loss


def pause_beyond(null: NullModel, n_features: float) -> None:
    """End each batch at the first model that may have more features than this, as the path may end there."""
    problem = null.problem
    # The solver counts coefficients. Where a batch costs a pass over a file, it should not end before it must.
    per_feature = problem.n_outputs if problem.grouped or problem.design.on_disk else 1
    null.working.pause_beyond(n_features * per_feature)


def solve_with_penalised(
    spec: FitSpec, null: NullModel, lambdas: Vector, relax: Sequence[float], watch: Watcher, **options: Any
) -> tuple[Path, list[Path]]:
    """The path that is not relaxed, and what `solve_paths` gives for some rising weights in `relax`."""
    if relax[0] == 0:
        paths = solve_paths(spec, null, lambdas, relax=relax, watch=watch, **options)
        return paths[0], paths

    def until_refits_end(builder: PathBuilder) -> bool:
        watch(builder)
        return builder.stopped

    *paths, penalised = solve_paths(spec, null, lambdas, relax=[*relax, 0.0], watch=until_refits_end, **options)
    return penalised, paths


def last_model(path: Path) -> Solution:
    """The model at the end of a path that was solved for its sake."""
    if path.stop_reason == "no refit":
        raise InputError(
            "this model cannot be relaxed: its features are as many as the rows, or predict some rows perfectly, "
            "so they have no unpenalised fit; choose a sparser one"
        )
    if path.stop_reason == "separation" and path.converged[-1]:  # or else there has been a warning already
        warn_of_separation(path.lambdas[-1])
    return path[-1]


def warn_if_unconverged(lambdas: Vector, gaps: Vector, tol: float, where: str = "") -> None:
    if not len(gaps) or greatest(gaps) <= tol:
        return
    stalled = lambdas[~(gaps <= tol)]
    shown = [f"{lam:.4g}" for lam in stalled]
    if len(shown) > _MOST_LAMBDAS_NAMED:
        shown = [*shown[: _MOST_LAMBDAS_NAMED - 2], "...", shown[-1]]
    warn(
        ConvergenceWarning(
            f"{len(stalled)} of {len(lambdas)} lambdas stalled above tol = {tol:g}{where}, "
            f"with gaps up to {gaps.max():.1e}: {', '.join(shown)}"
        )
    )


def _start(problem: Problem, start: Solution | None) -> Start | None:
    if start is None:
        return None
    if not isinstance(start, Solution):
        raise InputError(f"start must be a Solution, such as path[k], not {type(start).__name__}")
    by_output = np.atleast_2d(start.coef)
    if len(by_output) != problem.n_outputs:
        raise InputError(f"start has {len(by_output)} coefficient vectors, but this fit has {problem.n_outputs}")
    for coef in by_output:
        checks.vector("start.coef", coef, problem.design.n_features, "column")
    by_output = np.atleast_2d(all_coefficients(start, len(problem.design.covariate_names)))
    within_bounds = np.clip(by_output, problem.limits.lower, problem.limits.upper)
    return Start(start.lam / problem.response.unit, problem.in_solver_units(within_bounds))


def segments(
    null: NullModel, lambdas: Vector, tol: float, loss_target: float, start: Start | None
) -> Iterator[PathSegment]:
    """The whole grid. At lambda = 0 every column is unpenalised, which makes it the null fit of another problem."""
    if lambdas[-1] > 0 or null.lambda_max == 0:
        yield from trace_with_components(null, lambdas, tol, loss_target, start)
        return
    problem = null.problem
    n_unknowns = np.count_nonzero(problem.scaling.inv_scale) + problem.intercept
    if n_unknowns > problem.n_counted:
        raise InputError(
            f"lambda = 0 has no unique solution, with {n_unknowns:,} unknowns and {problem.n_counted:,} rows"
        )
    no_factors = problem.limits._replace(factor=np.zeros(problem.design.shape[1]))
    unpenalised = NullModel(with_reference_levels(replace(problem, limits=no_factors)))
    null.report_dependent(np.setdiff1d(unpenalised.working.basis.dependent, null.working.basis.dependent))
    if len(lambdas) > 1:
        yield from trace_with_components(null, lambdas[:-1], tol, loss_target, start)
    last = next(trace(unpenalised, lambdas[-1:], tol, loss_target, None))
    del unpenalised  # to free its copy of the columns
    yield measured(WorkingSet(problem), last)
