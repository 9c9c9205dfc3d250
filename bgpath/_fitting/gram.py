"""The Gram mode: least squares on tall data, solved on about d rows in place of n.

This is the idea of glmnet's covariance updates (Friedman, Hastie and Tibshirani 2010, section 2.2). The problem that
`few_rows` poses is solved like any other working set, and each gap grows by what rounding in the matrix could hide.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath._common.quick import lazy
from bgpath._fitting.few_rows import complete_working_set, on_few_rows
from bgpath._fitting.gram_matrix import Gram, GramStore, can_be_proved, gram_pays, suits_gram
from bgpath._solver.null_model import NullModel
from bgpath._solver.path import PathSegment, PathState, Start, trace
from bgpath._solver.problem import Problem, norms_over_outputs
from bgpath._solver.reweighting.weights import STATIONARITY
from bgpath._solver.subproblem.rounding import ERROR, uncentred
from bgpath._solver.working_set import WorkingSet
from bgpath.families.gaussian import targets_of
from bgpath.runtime.blas import serial_blas

_SOLVER_TOL = 0.1  # of the tolerance; the rest is left for the allowance for rounding
_ALWAYS_ALLOWED = 0.25  # of the user's tolerance: a search aims lower only to place its coefficients finely
_EIGENVALUE_MARGIN = 100  # how far the least eigenvalue of a refit's columns must be above its own rounding error


def cost_of_shrinking(shrink: Vector, gap: Vector, loss: Vector, penalty: Vector) -> Vector:
    """What a gap grows by if its dual point is shrunk by this fraction. `penalty` is lambda f(w)."""
    return shrink * (2 * penalty + 2 * np.sqrt(gap) * np.sqrt(loss) + shrink * loss)


def rise_of_square(gap: Vector, root: Vector) -> Vector:
    """What a gap grows by if its square root grows by `root`."""
    return root * (2 * np.sqrt(gap) + root)


class GramMode:
    """A problem on few rows, and the allowances that make its gaps hold on X. `response_spread` is at least y's."""

    def __init__(self, problem: Problem, gram: Gram, response_spread: float) -> None:
        d = problem.design.shape[1]
        units = gram.units
        self.gram = gram
        self.problem = problem
        self.objective = float(gram.matrix.diagonal()[d:].sum()) / 2  # the null model's
        # The errors of a recheck on X, which grow with the means, are counted as if the norms were that much larger.
        column_means = uncentred(units.scaling.centre, units.spread, problem.tol) * units.scaling.inv_scale
        response_means = uncentred(units.shift, response_spread, problem.tol) / units.unit
        norms = gram.norms + ERROR / gram.error * np.concatenate((column_means, response_means))
        self._column_norms = norms[:d]
        self._response_norms = norms[d:]
        # A constant column is left out, and its penalty factor may be 0.
        self._factor = np.where(problem.screening_scale > 0, problem.limits.factor, np.inf)
        self._worst_ratio = float(problem.penalty.kkt_ratio(norms[:d] / self._factor).max())

    def _sizes(self, segment: PathSegment) -> Vector:
        """||y|| + sum_j |w_j| norm_j for each solution, or the Euclidean norm of that over the outputs."""
        if self.problem.n_outputs == 1:
            terms = np.einsum("kj,j->k", np.abs(segment.coef), self._column_norms[segment.variables])
            return self._response_norms[0] + terms
        outputs, columns = self.problem.split(segment.variables)
        terms = np.abs(segment.coef) * self._column_norms[columns]
        by_output = [norm + terms[:, outputs == k].sum(axis=1) for k, norm in enumerate(self._response_norms)]
        return norms_over_outputs(np.array(by_output))

    def _allowance(self, segment: PathSegment) -> Vector:
        """How much larger each gap could be on X itself.

        Entry (i, j) of the matrix is off by at most error norm_i norm_j, so the loss by error size^2 and gradient j by
        error norm_j size. Shrinking the dual point by a fraction `shrink` keeps it feasible. An error in the scales
        changes each gradient by that fraction, and the objective by that fraction of g . w, which is below y'y / 4.

        Ridge's dual point is always feasible. Its share of the gap is a squared norm, so errors add to the gap's root.
        """
        gram = self.gram
        size = self._sizes(segment)
        penalty = segment.lambdas * segment.penalty
        loss_error = gram.error * size**2 + 2 * gram.scale_error * self.objective
        if self.problem.penalty.is_ridge:
            norm = np.linalg.norm(self._column_norms / np.sqrt(self._factor))
            root = gram.error * norm * size / np.sqrt(2 * segment.lambdas) + 4 * gram.scale_error * np.sqrt(penalty)
            return loss_error + rise_of_square(segment.gap, root)
        shrink = gram.error * self._worst_ratio * size / segment.lambdas + 2 * gram.scale_error
        return loss_error + cost_of_shrinking(shrink, segment.gap, segment.loss + loss_error, penalty)

    def _lambda_max(self) -> float:
        """Or more, if there are bounds."""
        problem = self.problem
        columns = problem.penalised
        abs_gradient = norms_over_outputs(np.abs(self.gram.matrix[problem.design.shape[1] :, columns]))
        return problem.penalty.lambda_max(abs_gradient / problem.limits.factor[columns], columns)

    def _on_few_rows(
        self, working: WorkingSet, lambdas: Vector, tol: float, loss_target: float, start: Start | None
    ) -> Iterator[PathSegment]:
        """Every variable is penalised, so the null model is zero and needs no fit."""
        lambda_max = self._lambda_max()
        n_null = int(np.count_nonzero(lambdas >= lambda_max))
        if n_null:
            zeros = np.zeros(n_null)
            empty = np.empty((n_null, 0))
            yield PathSegment(
                variables=working.variables[:0],
                lambdas=lambdas[:n_null],
                coef=empty,
                loss=zeros + self.objective,
                gap=zeros,
                penalty=zeros,
                eta=empty,
            )
        if n_null < len(lambdas):
            working.set_null_objective(self.objective)
            state = PathState(working, lambda_max, self.objective, lambdas[n_null:], tol, loss_target, start)
            yield from state.segments()

    def trace(
        self, working: WorkingSet, lambdas: Vector, tol: float, loss_target: float, start: Start | None
    ) -> Iterator[PathSegment]:
        """Solutions whose gaps hold on X. The caller must see whether they are within `tol`."""
        for segment in self._on_few_rows(working, lambdas, _SOLVER_TOL * tol, loss_target, start):
            gap = segment.gap + self._allowance(segment)
            if self.problem.penalty.is_concave and segment.state.size:
                # A convex step has unpenalised columns, as a refit has, so its gap rests on strong convexity too.
                gap += self.refit_gap(segment) if self._is_strongly_convex else np.inf
                segment.state[:, STATIONARITY] += self.gram.error * self._column_norms.max() * self._sizes(segment)
            yield segment._replace(gap=gap)

    @lazy
    def _is_strongly_convex(self) -> bool:
        return self.is_well_conditioned(self.problem.penalised)

    def allowed_gap(self, tol: float) -> float:
        """The gap beyond which X itself is needed, for a path that aims at `tol`."""
        return max(tol, _ALWAYS_ALLOWED * self.problem.tol * self.objective)

    def is_well_conditioned(self, columns: Indices) -> bool:
        """Whether these columns are so far from dependent that `refit_gap` holds for any set of them."""
        gram = self.gram
        inverse_norms = 1 / gram.norms[columns]
        scaled = gram.matrix.take(columns, axis=0).take(columns, axis=1)
        scaled *= inverse_norms
        scaled *= inverse_norms[:, None]
        scaled.flat[:: len(columns) + 1] -= _EIGENVALUE_MARGIN * gram.error * len(columns)
        try:
            with serial_blas():
                np.linalg.cholesky(scaled)
        except np.linalg.LinAlgError:
            return False
        return True

    def refit_gap(self, refits: PathSegment) -> Vector:
        """The gaps on X of some unpenalised fits on few rows.

        In units of the norms, the gradient of s columns is off by at most sqrt(s) error size. By strong convexity that
        costs its square over the least eigenvalue, which is a small part of error size^2.
        """
        return 4 * refits.gap + self.gram.error * self._sizes(refits) ** 2


def largest_response(problem: Problem) -> float:
    """At least the spread of y, in the user's units."""
    return float(np.abs(targets_of(problem.response, len(problem.weights))).max()) * problem.response.unit


def kept_gram_mode(problem: Problem) -> GramMode | None:
    """If the fit has formed a Gram matrix."""
    gram = GramStore.of(problem).kept(problem)
    return None if gram is None else GramMode(on_few_rows(problem, gram), gram, largest_response(problem))


def _gram_mode_if_it_pays(null: NullModel, lambdas: Vector) -> GramMode | None:
    problem = null.problem
    if not suits_gram(problem) or not can_be_proved(null, lambdas):
        return None
    store = GramStore.of(problem)
    if store.kept(problem) is None and gram_pays(null, lambdas, null.working.max_support, store.n_fits):
        store.form(problem)
    return kept_gram_mode(problem)


def trace_with_gram(
    null: NullModel, lambdas: Vector, tol: float, loss_target: float, start: Start | None
) -> Iterator[PathSegment]:
    """`trace`, through the Gram matrix for as long as that pays and can prove the tolerance, and then on X."""
    mode = _gram_mode_if_it_pays(null, lambdas)
    if mode is not None:
        n_null = null.count_above(lambdas)
        yield from trace(null, lambdas[:n_null], tol, loss_target, None)
        lambdas = lambdas[n_null:]
        working = complete_working_set(mode.problem)
        working.pause_beyond(null.working.max_support)
        working.n_wanted = null.working.n_wanted
        for segment in mode.trace(working, lambdas, tol, loss_target, start):
            n_proved = int(np.cumprod(segment.gap <= mode.allowed_gap(tol)).sum())
            yield segment.head(n_proved)
            lambdas = lambdas[n_proved:]
            if n_proved < len(segment.lambdas):
                start = Start(lambdas[0], segment.point(n_proved))
                break
    yield from trace(null, lambdas, tol, loss_target, start)
