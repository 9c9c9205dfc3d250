"""One penalty's path and its relaxations, which grow by a batch of lambdas at a time from wherever they have got to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bgpath import checks
from bgpath._common.arrays import Vector
from bgpath._fitting.gram_matrix import suits_gram
from bgpath._fitting.memory_guard import MemoryGuard, until_full
from bgpath._fitting.objective import measured
from bgpath._fitting.path_builder import PathBuilder
from bgpath._fitting.problem_builder import with_reference_levels
from bgpath._fitting.relaxed import Refits
from bgpath._fitting.ridge import trace_with_components
from bgpath._fitting.separated import SeparationWatch, warn_of_separation
from bgpath._fitting.spec import FitSpec
from bgpath._results.covariates import all_coefficients
from bgpath._results.path import Solution
from bgpath._results.saved import PathsSoFar
from bgpath._solver.null_model import NullModel
from bgpath._solver.path import PathSegment, Start, trace
from bgpath._solver.problem import Problem
from bgpath._solver.working_set import WorkingSet
from bgpath.errors import InputError

_TOL_MARGIN = 0.99  # leaves room for rounding when an absolute gap is turned back into a fraction


class GrowingPaths:
    """A path for each weight in `relax`. This takes over the working set of `null`, which cannot be used again.

    `tol` may aim below the spec's.
    """

    def __init__(
        self,
        spec: FitSpec,
        null: NullModel,
        earlier: PathsSoFar,
        relax: Sequence[float],
        max_features: int | None = None,
        tol: float | None = None,
    ) -> None:
        self._null = null
        self._earlier = earlier
        self._is_ended_by_caller = False
        self._tol = absolute_tolerance(tol or spec.tol, null.baseline_loss)
        self._memory = MemoryGuard(null.problem, max_features, any(relax))
        max_features = self._memory.max_features
        if max_features is not None:
            pause_beyond(null, max_features)
        lambdas = earlier.grid[: earlier.stop]
        self.penalised = PathBuilder(spec, null, lambdas, 0.0, max_features, earlier.automatic)
        relaxed = {weight: PathBuilder(spec, null, lambdas, weight) for weight in relax if weight}
        self.by_relax = {0.0: self.penalised} | relaxed
        self.wanted = [self.by_relax[weight] for weight in relax]
        for path in earlier.paths:
            self.by_relax[path.relax].go_on_from(path)
        self._refits = Refits(null, self._tol) if relaxed else None
        self._separation = SeparationWatch(null.problem, earlier.separated) if spec.problem.penalty.is_concave else None

    @property
    def ended(self) -> bool:
        return self._is_ended_by_caller or self.penalised.ended or all(builder.stopped for builder in self.wanted)

    def end(self) -> None:
        """Go no further, and leave the paths' `stop_reason` as it is."""
        self._is_ended_by_caller = True

    def grow(self, start: Solution | None = None) -> Iterator[None]:
        """Yields whenever the builders have taken some verified lambdas. The caller may stop any builder meanwhile."""
        if self.ended:
            return
        null = self._null
        problem = null.problem
        lambdas = self._earlier.grid[self.penalised.count : self._earlier.stop] / problem.response.unit
        point = _resumed(problem, self._earlier.paths[0][-1]) if self.penalised.count else _start(problem, start)
        solved = segments(null, lambdas, self._tol, self.penalised.loss_target, point)
        for segment in self._in_pieces(until_full(solved, self.penalised, self.wanted)):
            self._add(segment)
            self._memory.review(self.penalised, self.wanted)
            yield
            if self.ended:
                break
        if self._refits is not None:
            null.report_dependent(np.setdiff1d(self._refits.dependent, null.working.basis.dependent))

    def _in_pieces(self, verified: Iterator[PathSegment]) -> Iterator[PathSegment]:
        """If the path may end soon, no more of a batch is refitted at once than is sure to be needed."""
        working = self._null.working
        for segment in verified:
            while self._refits is not None and working.n_wanted is not None:
                count = working.n_wanted(working, None)
                if count >= len(segment.lambdas):
                    break
                yield segment.head(count)
                segment = PathSegment(segment.variables, *(by_lambda[count:] for by_lambda in segment[1:]))
            yield segment

    def _add(self, segment: PathSegment) -> None:
        penalised = self.penalised
        automatic = self._earlier.automatic
        segment, separated = (segment, None) if self._separation is None else self._separation.follow(segment)
        n_kept = penalised.add(segment.head(separated + 1) if separated is not None and automatic else segment)
        if separated is not None and separated < n_kept:
            if automatic:
                penalised.stop_reason = "separation"
            if not automatic or segment.gap[separated] > self._tol:  # a perfect fit is a usual end to a grid
                warn_of_separation(segment.lambdas[separated] * self._null.problem.response.unit)
        relaxed = {weight: builder for weight, builder in self.by_relax.items() if weight and not builder.stopped}
        if self._refits is not None and relaxed:
            blends = self._refits.blends(segment.head(n_kept), list(relaxed))
            for builder, blend in zip(relaxed.values(), blends, strict=True):
                builder.add(blend)
                builder.stop_reason = "no refit" if self._refits.ended else penalised.stop_reason

    def so_far(self) -> PathsSoFar:
        paths = tuple(builder.path_so_far() for builder in self.by_relax.values())
        return replace(self._earlier, paths=paths, separated=bool(self._separation and self._separation.has_found))

    @contextmanager
    def kept_if_interrupted(self) -> Iterator[None]:
        """Ctrl-C then carries the finished lambdas with it, as the exception's attribute `path`."""
        try:
            yield
        except KeyboardInterrupt as interrupt:
            path = self.wanted[0].path_so_far() if self.wanted[0].count else None
            vars(interrupt)["path"] = path
            if path is not None:
                interrupt.add_note(
                    f"The {len(path):,} finished lambdas are this exception's `path`: at a prompt, sys.last_value.path"
                )
            raise


def absolute_tolerance(tol: float, baseline_loss: float) -> float:
    return _TOL_MARGIN * tol * baseline_loss


def pause_beyond(null: NullModel, n_features: float) -> None:
    """End each batch at the first model that may have more features than this, as the path may end there."""
    problem = null.problem
    # The solver counts coefficients. Where a batch costs a pass over a file, it should not end before it must.
    per_feature = problem.n_outputs if problem.grouped or problem.design.on_disk else 1
    null.working.pause_beyond(n_features * per_feature)


def _resumed(problem: Problem, last: Solution) -> Start | None:
    """With its intercept, on which the stationary point of a concave penalty may depend. The Gram mode has none."""
    return _start(problem, last, None if suits_gram(problem) else last.intercept)


def _start(problem: Problem, start: Solution | None, intercept: Any = None) -> Start | None:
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
    return Start(start.lam / problem.response.unit, problem.in_solver_units(within_bounds, intercept))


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
