"""The top of the path: the model with no penalised column, and the lambda at which the first one enters."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._common.quick import greatest, lazy
from bgpath._solver.counting import CountingSteps
from bgpath._solver.intercept_only import in_closed_form
from bgpath._solver.problem import Problem, norms_over_outputs
from bgpath._solver.screening.cost_model import worth_holding_all
from bgpath._solver.screening.safe import Screen
from bgpath._solver.subproblem.state import SolutionBatch
from bgpath._solver.unpenalised.minimiser import find_minimiser, fit_free
from bgpath._solver.unpenalised.separation import Separation
from bgpath._solver.working_set import WorkingSet
from bgpath.errors import InputError
from bgpath.interfaces.penalty import Penalty
from bgpath.interfaces.penalty_kernels import Limits

MAX_FREE = 20_000  # unpenalised coefficients; their Cholesky factor takes 1.6 GB
_ALWAYS_TRIED = 1000  # unpenalised columns: so few may outnumber the rows, as the dependent ones are cheap to find
_ROUNDING_CORRELATION = 1e-14  # with the residual: what rounding alone could give
_FLOAT32_CORRELATION = 1e-6  # with the residual: what a float32 copy of an unpenalised column could have
_LEAST_BASELINE = 1e-12  # of the null objective; rounding hides a gap that is a small fraction of any less
_WIDEST_RATIO = 1e135  # between lambda_max and the residual; the screen squares it
# lambda_max is sought among the columns whose bounds are near the highest, and then among more if need be.
_FIRST_CUTOFF = 0.9
_NEXT_CUTOFF = 0.7


class NullModel:
    """The fit of the intercept and the unpenalised columns. Lambdas and losses are in the solver's units.

    With `transformed=False`, a penalty h(f) is taken to be f.

    Attributes
    ----------
    solution, variables
        The fit, and the variables that its coefficients belong to.
    objective
        The loss with only an intercept. Every reported gap is a fraction of it.
    baseline_loss
        The loss with the unpenalised columns too. A path's end and its accuracy are fractions of it.
    lambda_max
        The least lambda at which this model is the solution. It is infinite if there is none, as for ridge.
    grid_start, effective_start
        Where the default grid starts, which is lambda_max if that is finite; and the effective lambda there.
    residual, residual_unit
        The screen works in residuals over lambda. Until there is a lambda, the largest residual stands for one.
    working, screen
        One `PathState` may take them over. If X is small, the working set holds all of it, and needs no screen.
    """

    def __init__(self, problem: Problem, *, transformed: bool = True) -> None:
        _check_unpenalised_count(problem)
        self.problem = problem = problem.orthonormalised
        self.working = WorkingSet(problem)
        self.variables = self.working.variables
        # Told of any columns that a later fit on this path holds at zero: at lambda = 0, or in a relaxed refit.
        self.report_dependent: Callable[[Indices], None] = lambda columns: None

        if (closed_form := self._in_closed_form()) is not None:
            self.solution, self.intercept_curvature = closed_form
            intercept_only = self.solution
        else:
            with CountingSteps(self.working):
                intercept_only, self.solution = self._fit()
            self.intercept_curvature = self.working.total_curvature()
        null_loss = intercept_only.loss.item(0)
        self.objective = null_loss if null_loss > problem.response.loss.resolution else 0.0
        self.baseline_loss = min(max(self.solution.loss.item(0), _LEAST_BASELINE * self.objective), self.objective)
        self.working.set_null_objective(null_loss)

        self.residual_unit = greatest(np.abs(intercept_only.duals)) or 1.0
        self.residual = self.solution.duals[0] / self.residual_unit
        if worth_holding_all(self.working):
            self.working.add_all()
        surrogate = problem.penalty.grid_surrogate()
        first_residual = intercept_only.duals / self.residual_unit if len(problem.free) else self.residual
        noise = _ROUNDING_CORRELATION * self._largest_product(first_residual)
        self.effective_start = self._effective_start(surrogate, noise) if self.objective > 0 else 0.0
        self.only_rounding_left = self._is_only_rounding_left()
        if self.only_rounding_left:
            self.effective_start = max(self.effective_start, self._start_above_rounding(surrogate, noise))

        self.transform = problem.transform if transformed and self.effective_start else None
        slope = 1.0 if self.transform is None else self.transform.slope(0.0)
        self.grid_start = self.effective_start / (slope or 1.0)
        has_lambda_max = (surrogate is problem.penalty and slope > 0) or not self.grid_start
        self.lambda_max = self.grid_start if has_lambda_max else math.inf
        # By lambda, for a penalty h(f). The search for others starts from these.
        self.known_effective_lambdas = {self.grid_start: self.effective_start} if slope > 0 else {}

    @lazy
    def screen(self) -> Screen:
        return Screen(self.problem, self.residual)

    def _in_closed_form(self) -> tuple[SolutionBatch, float] | None:
        """The solution and its total curvature, unless the solver is needed to fit columns or set a penalty's state."""
        problem = self.problem
        if len(problem.free) or len(problem.penalty.initial_state()):
            return None
        return in_closed_form(problem, self.working.mean_of_y)

    def _fit(self) -> tuple[SolutionBatch, SolutionBatch]:
        """The fit with only an intercept, and the one with the unpenalised columns too."""
        problem = self.problem
        if not len(problem.free):
            solution = fit_free(self.working)
            return solution, solution
        all_penalised = problem.limits._replace(factor=np.broadcast_to(1.0, problem.design.shape[1]))
        intercept_only = fit_free(WorkingSet(replace(problem, limits=all_penalised)))
        self.working.choose_basis()
        if problem.response.loss.quadratic:
            solution = fit_free(self.working)
            if self.working.ill_conditioned:  # a second solve then uses a Cholesky factor
                solution = fit_free(self.working)
            return intercept_only, solution
        found = find_minimiser(self.working, intercept_only.loss[0])
        if isinstance(found, Separation):
            raise found.error()
        return intercept_only, found

    def _effective_start(self, penalty: Penalty, noise: float) -> float:
        ratio = self._lambda_max(penalty, noise)
        if ratio and not 1 / _WIDEST_RATIO < ratio < _WIDEST_RATIO:
            raise InputError("the penalty's weights or factors are too extreme for the scale of X; rescale them")
        return ratio * self.residual_unit

    def _exact_sizes(self, columns: Indices) -> Matrix:
        """`Problem.gradient_sizes` of some penalised columns, with a row for each output."""
        if self.working.complete:
            gradient = self.working.by_feature(self.residual).take(columns, axis=1)
        else:
            gradient = self.screen.by_feature(columns, self.residual[None])[0]
        return self.problem.gradient_sizes(gradient, columns)

    def _noise_in(self, columns: Indices, noise: float) -> Vector:
        """What rounding alone could make of those sizes."""
        return noise * (self.problem.spread[columns] * self.problem.screening_scale[columns])

    def _largest_ratio(self, penalty: Penalty, sizes: Matrix, columns: Indices) -> float:
        by_term = [norms_over_outputs(sizes)] if self.problem.n_penalty_terms == 1 else sizes
        return max([penalty.lambda_max(term_sizes, columns) for term_sizes in by_term])

    def _start_above_rounding(self, penalty: Penalty, noise: float) -> float:
        """lambda_max with each gradient raised by its rounding, which is much of a tiny one. A recheck then agrees."""
        columns = self.problem.penalised
        sizes = self._exact_sizes(columns) + self._noise_in(columns, noise)
        return self._largest_ratio(penalty, sizes, columns) * self.residual_unit

    def _lambda_max_among(self, columns: Indices, penalty: Penalty, noise: float) -> float:
        sizes = self._exact_sizes(columns)
        sizes *= sizes > self._noise_in(columns, noise)
        return self._largest_ratio(penalty, sizes, columns)

    def _lambda_max(self, penalty: Penalty, noise: float) -> float:
        """In units of `residual_unit`, from the exact gradients of as few columns as will do.

        Those of some columns give a lower bound on lambda_max. Columns whose bounds are below that cannot change it.
        """
        problem = self.problem
        if self.working.complete:
            return self._lambda_max_among(problem.penalised, penalty, noise)
        by_term = (penalty.kkt_ratio(self.screen.sizes(term)) for term in range(problem.n_penalty_terms))
        upper_bound = reduce(np.maximum, by_term)
        cutoff = _FIRST_CUTOFF * greatest(upper_bound)
        while True:
            found = self._lambda_max_among((upper_bound > cutoff).nonzero()[0], penalty, noise)
            if found >= cutoff:
                return found
            cutoff = max(found, _NEXT_CUTOFF * cutoff) if found > 0 else 0.0

    def _is_only_rounding_left(self) -> bool:
        """Whether the penalised columns add only rounding to the unpenalised ones. Only huge weights could fit that."""
        problem = self.problem
        if not len(problem.free) or not self.effective_start:
            return False
        least = _FLOAT32_CORRELATION * self._largest_product(self.residual) * problem.spread * problem.screening_scale
        trials = [problem.penalised]
        if not self.working.complete:  # the column with the highest bound nearly always settles it
            ratios = self.screen.bounds.max(axis=0) / np.where(least > 0, least, np.inf)
            trials = [np.array([ratios.argmax()]), np.flatnonzero(ratios)]
        for columns in trials:
            sizes = self._exact_sizes(columns).max(axis=0)
            if (sizes > least[columns]).any():
                return False
        # An outlier that they all share leaves correlations as small, so the first to enter must really be dependent.
        return _rank(problem, np.append(problem.free, columns[sizes.argmax()])) == _rank(problem, problem.free)

    def _largest_product(self, residual: Vector) -> float:
        """The largest product that a residual can have with a column whose spread is 1."""
        weights = self.problem.weights
        by_output = residual.reshape(self.problem.n_outputs, -1)[:, : len(weights)]
        divisors = weights if self.problem.n_counted == len(weights) else np.where(weights > 0, weights, 1)
        return math.sqrt(np.add.reduce(by_output * by_output / divisors, axis=None))

    def count_above(self, lambdas: Vector) -> int:
        """How many of some falling lambdas give this model. A change of units may have rounded lambda_max down."""
        least = self.lambda_max * (1 - 1e-15)
        return int(np.count_nonzero(lambdas >= least)) if len(lambdas) and lambdas[0] >= least else 0


def _rank(problem: Problem, columns: Indices) -> int:
    """How many of these columns are independent of each other and of any intercept, by more than rounding."""
    d = problem.design.shape[1]
    factor = np.ones(d)
    factor[columns] = 0
    limits = Limits(factor=factor, lower=np.full(d, -np.inf), upper=np.full(d, np.inf))
    working = WorkingSet(replace(problem, limits=limits))
    working.orthogonalise()
    return len(columns) - len(working.basis.held_places) // problem.n_outputs


def _check_unpenalised_count(problem: Problem) -> None:
    n_free = len(problem.free)
    if n_free > max(problem.n_counted, _ALWAYS_TRIED):
        raise InputError(
            f"there is no unique solution, with {n_free:,} unpenalised columns and {problem.n_counted:,} rows"
        )
    if n_free * problem.n_outputs > MAX_FREE:
        raise InputError(f"{n_free * problem.n_outputs:,} coefficients are unpenalised; the limit is {MAX_FREE:,}")
