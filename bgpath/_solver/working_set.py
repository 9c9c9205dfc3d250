"""The working set: the few variables that the compiled solver sees, with their columns and coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bgpath._common.arrays import Flags, Indices, Matrix, Vector
from bgpath._solver.basis.basis import Basis
from bgpath._solver.column_cache import ColumnCache
from bgpath._solver.problem import Problem
from bgpath._solver.subproblem.runner import BOUND, COEF, DIAGONAL, TABLE_ROWS, Recorded, Runner
from bgpath._solver.subproblem.state import SolutionBatch
from bgpath._solver.subproblem.workspace import Workspace, build_workspace
from bgpath.designs.column_lists import products
from bgpath.designs.columns import Columns

FEWEST_DROPPED = 64  # variables, besides an eighth of all: dropping fewer would not repay moving the others' columns
_NULL_OBJECTIVE_SLACK = 1e-9  # so that rounding never makes the null model itself look worse than it is
_EVERYTHING = Recorded()


class WorkingSet:
    """Starts with the intercepts and the unpenalised columns, which never leave.

    The kernels may work on another `basis` for those. Coefficients that pass in or out are for the columns themselves.
    With grouped outputs, a feature's variables enter and leave together, and lie side by side.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        n_variables = (problem.design.shape[1] + 1) * problem.n_outputs
        self.holds = np.zeros(n_variables, bool)  # by variable; the intercepts' entries come last
        free = problem.intercepts
        if len(problem.free):
            free = np.concatenate((free, problem.variables(problem.free)))
        self.variables = free
        self.holds[free] = True
        self.n_free = len(free)
        self.n_possible = self.n_free + problem.n_outputs * int(np.count_nonzero(problem.screening_scale != 0))
        self.basis = Basis(problem, free)
        self._cache = ColumnCache(problem)
        self._table = np.empty((TABLE_ROWS, 0))
        self._runner = Runner(problem, self.n_free)
        self._control = self._runner.control
        self._workspace: Workspace | None = None
        self._is_on_path = False
        # For a path that its caller may end: how many more lambdas are worth solving. It is asked with None as a batch
        # begins, and then gives at least 1, and again with the `PathSegment` of each piece, before that is verified.
        self.n_wanted: Callable[[WorkingSet, Any], int] | None = None
        if len(problem.free):  # intercepts alone can wait for the next variables
            self._make_room()

    def __len__(self) -> int:
        return len(self.variables)

    @property
    def coef(self) -> Vector:
        """As the kernels have them, in `basis`."""
        self._make_room()
        return self._table[COEF]

    @property
    def columns(self) -> Columns:
        """As the kernels have them, in `basis`."""
        self._make_room()
        return self._cache.columns

    @property
    def n_stored_values(self) -> int:
        """In the columns that have been gathered."""
        return self._cache.columns.start.item(-1)

    @property
    def mean_of_y(self) -> float:
        """As much of it as a recheck may leave in."""
        return self._runner.lasting.mean_of_y

    @property
    def complete(self) -> bool:
        """Whether it holds every variable. It then keeps them all, and there is nothing to screen."""
        return len(self.variables) == self.n_possible

    # Which variables it holds

    def _make_room(self) -> None:
        """Gather the columns of the newest variables, and give them their places in every array."""
        old = self._table.shape[1]
        size = len(self.variables)
        if old == size:
            return
        self._workspace = None
        self._cache.add(self.variables[old:])
        table = np.zeros((TABLE_ROWS, size))
        if old:
            table[:, :old] = self._table
        table[BOUND, old:] = np.inf
        table[DIAGONAL, old:] = -1
        self._table = table
        self._runner.add_variables(size - old)

    def add(self, variables: Indices) -> None:
        """Take in those of `variables` that are not here yet, with coefficients of zero."""
        problem = self.problem
        variables = variables[~self.holds[variables]]
        if not len(variables):
            return
        if problem.grouped:
            variables = np.unique(variables % problem.design.shape[1])  # the first variable of each feature
        if len(self) and problem.design.has_row_numbers:  # loops over short columns are twice as fast if lengths repeat
            lengths = problem.design.lengths(problem.split(variables)[1], problem.scaling.centre)
            variables = variables[lengths.argsort()]
        if problem.grouped:
            variables = problem.variables(variables).reshape(problem.n_outputs, -1).T.ravel()
        self.variables = np.concatenate((self.variables, variables))
        self.holds[variables] = True
        self._make_room()

    def add_all(self) -> None:
        self.add(self.problem.variables(self.problem.penalised))

    def retain(self, wanted: Flags) -> None:
        """Let go of the variables that are neither wanted nor in use, if there are enough to be worth moving."""
        if len(self) - np.count_nonzero(wanted) < FEWEST_DROPPED + len(self) // 8:
            return
        wanted = wanted | (self.coef != 0) | (self._runner.place_in_factor >= 0)
        wanted[: self.n_free] = True
        if self.problem.grouped:
            by_feature = wanted[self.n_free :].reshape(-1, self.problem.n_outputs)
            by_feature |= by_feature.any(axis=1, keepdims=True)
        kept = wanted.nonzero()[0]
        if len(self) - len(kept) < FEWEST_DROPPED + len(self) // 8:
            return
        self._workspace = None
        self._cache.keep(kept)
        self._runner.keep_variables(kept)
        self.holds[self.variables[~wanted]] = False
        self.variables = self.variables[kept]
        self._table = self._table.take(kept, axis=1)

    # Their coefficients

    def set(self, variables: Indices, coef: Vector) -> None:
        """Give some variables these coefficients, taking them in if need be."""
        self.add(variables)
        self._workspace = None  # another copy of a column may now be in use
        order = self.variables.argsort()
        self.basis.leave(self.coef[None])
        self.coef[order[self.variables.searchsorted(variables, sorter=order)]] = coef
        self.basis.enter(self.coef)

    def restart_from(self, coef: Vector) -> None:
        """Move to `coef`, which may stop short of the newest variables, and forget the path so far."""
        self.coef[:] = 0
        self.coef[: len(coef)] = coef
        self.basis.enter(self.coef)
        self._control.last_lambda = 0

    def forget_loss(self) -> None:
        """Start again from zero, as the loss's data have changed. It must have no unpenalised variables."""
        self._table[:] = 0
        self._table[BOUND] = np.inf
        self._table[DIAGONAL] = -1
        if self.ill_conditioned:  # it may have been built for that
            self._workspace = None
        self._runner.forget_loss()
        self._control = self._runner.control

    def choose_basis(self) -> None:
        """Call before the first solve, if the unpenalised columns are to be fitted and not merely evaluated."""
        if self.basis.has_bounds:  # a column at its bound is left out of the Cholesky factor, so has no pivot to watch
            self.orthogonalise()
            return
        if not self.problem.response.loss.quadratic:  # or else an outlier keeps its curvature
            self._cache = self.basis.recentre(self._cache)
        self._control.watch_pivots = len(self.problem.free) > 1

    def orthogonalise(self) -> None:
        """Mend any near dependence among the unpenalised columns. This may be done only before the first step."""
        self._cache = self.basis.recentre(self._cache)
        self.basis.orthogonalise(self._cache)
        if self.basis.summands and self.problem.response.loss.quadratic:
            # Penalised columns may be as nearly dependent, and least squares would start with no means to part them.
            self._control.ill_conditioned = True
        self._runner.forget_free_factor()
        self._workspace = None

    # Solving

    def _current_workspace(self) -> Workspace:
        """It lasts while the variables do, unless the problem has proved ill-conditioned and may need other methods."""
        self._make_room()
        if self._workspace is None or self.ill_conditioned:
            self._workspace = build_workspace(
                problem=self.problem,
                variables=self.variables,
                coef=self.coef,
                cache=self._cache,
                basis=self.basis,
                n_free=self.n_free,
                lasting=self._runner.lasting,
                ill_conditioned=self.ill_conditioned,
            )
        return self._workspace

    def solve(self, lambdas: Vector, tolerances: Vector, loss_target: float = -math.inf) -> SolutionBatch:
        """Solve each lambda in turn over these variables alone, and stop once the loss is below `loss_target`."""
        workspace = self._current_workspace()
        if len(self.basis.held_places) and not self._control.evaluate_only:
            self.coef[self.basis.held_places] = 0
        batch = self._runner.run(workspace, self._table, lambdas, tolerances, loss_target, self._recorded())
        if self._control.found_small_pivot:  # this is reported before the first step
            self._control.found_small_pivot = False
            self.orthogonalise()
            return self.solve(lambdas, tolerances, loss_target)
        self.basis.leave(batch.coef, batch.eta)
        return batch

    def _recorded(self) -> Recorded:
        if not self._is_on_path:
            return _EVERYTHING
        problem = self.problem
        is_checked = not self.complete
        return Recorded(
            gradient_bound=is_checked and not problem.penalty.is_separable,
            duals=is_checked,
            eta=problem.response.baseline is not None,
        )

    def by_feature(self, residual: Vector) -> Matrix:
        """By output and column of X: the exact gradients of the penalised variables that are here. Others get 0."""
        problem = self.problem
        gradient = np.zeros(problem.n_outputs * problem.design.shape[1])
        gradient[self.variables[self.n_free :]] = products(self.columns, residual[None])[0, self.n_free :]
        return gradient.reshape(problem.n_outputs, -1)

    def measure(self, lam: float) -> SolutionBatch:
        """The loss, the penalty and the gap at this lambda, for the current coefficients."""
        self._control.evaluate_only = True
        self._control.last_lambda = 0
        batch = self.solve(np.array([lam]), np.zeros(1))
        self._control.evaluate_only = False
        return batch

    def interrupt(self) -> None:
        """Make the kernel return soon, from any thread. Nothing that it returns from then on means anything."""
        self._runner.interrupt()

    # The solver's options, and what it has found

    def record_only_what_paths_need(self) -> None:
        """From now on, a batch has no columns in the fields that neither its KKT check nor its results will read."""
        self._is_on_path = True

    def pause_beyond(self, size: float) -> None:
        """End each batch at the first solution with more than this many penalised coefficients, or grouped features."""
        self._control.max_support = size * (self.problem.n_outputs if self.problem.grouped else 1)

    @property
    def max_support(self) -> float:
        """The size that `pause_beyond` was given."""
        return self._control.max_support / (self.problem.n_outputs if self.problem.grouped else 1)

    def expect_orthogonal_columns(self) -> None:
        """Say that the Hessian is nearly diagonal, so that a Cholesky factor would not repay its cost."""
        self._control.orthogonal_columns = True

    def set_null_objective(self, objective: float) -> None:
        """No warm start may be worse than this."""
        self._control.null_objective = objective * (1 + _NULL_OBJECTIVE_SLACK)

    def trust_projection(self, trusting: bool) -> None:
        """Whether gaps may rest on a projection of any length. Such a gap proves nothing."""
        self._control.trust_projection = trusting

    @property
    def n_rounds(self) -> int:
        """How many times the kernels have measured a gap."""
        return self._control.n_rounds

    @property
    def n_iterations(self) -> int:
        """How many conjugate-gradient iterations the kernels have taken."""
        return self._control.n_iterations

    @property
    def ill_conditioned(self) -> bool:
        """Whether conjugate gradients have proved too slow without a Cholesky factor."""
        return self._control.ill_conditioned

    def total_curvature(self) -> float:
        """At least the loss's second derivative in an intercept, at the latest solution."""
        return float(self._runner.curvature[0].sum())
