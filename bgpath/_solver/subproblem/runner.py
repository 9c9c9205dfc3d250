"""Calls the compiled solver, and owns the buffers that last along a path."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._solver.linalg import cholesky
from bgpath._solver.linalg.parallel_ops import single_thread_team
from bgpath._solver.linalg.quantized_store import QuantizedStore
from bgpath._solver.problem import Problem
from bgpath._solver.subproblem.deflation import iterate_with_deflation, solve_with_deflation
from bgpath._solver.subproblem.rounding import uncentred_y
from bgpath._solver.subproblem.solve import solve_batch
from bgpath._solver.subproblem.state import Control, Point, SolutionBatch
from bgpath._solver.subproblem.workspace import Lasting, Workspace
from bgpath.runtime.jit import address
from bgpath.runtime.simd import aligned
from bgpath.runtime.thread_team import run_part, with_workers

# The rows of the table that holds the parts of a `Point` that go by variable.
COEF, LAST, PREVIOUS, GRADIENT, BOUND, DIAGONAL = range(TABLE_ROWS := 6)

QUICK_ROUNDS = 300  # that a small problem may take on the caller's thread, where it cannot hear Ctrl-C
QUICK_ROUNDS_PER_LAMBDA = 4  # and as many more
FIRST_CAPACITY = 112  # of the Cholesky factor: enough for most small problems, and quick to allocate
GENEROUS_CAPACITY = 1500  # up to this the factor triples when it grows, and beyond it grows by 40%


class Recorded(NamedTuple):
    """Which of a batch's large fields to fill in. The others have no columns."""

    gradient_bound: bool = True
    duals: bool = True
    eta: bool = True


class Runner:
    """`control` is how its owner sets options and reads counters."""

    def __init__(self, problem: Problem, n_free: int) -> None:
        response = problem.response
        self.control = Control()
        by_row = aligned((6 + response.curvature_rows, response.offset.size))
        self._eta = by_row[0]
        self._residual = by_row[1]
        self._dual = by_row[2]
        self._dual_when_bounded = by_row[3]
        self.curvature = by_row[6:]
        forward = address(run_part, cholesky.forward_task)
        self.lasting = Lasting(
            team=single_thread_team(forward=forward),
            penalty_state=problem.penalty.initial_state()[None].repeat(problem.n_penalty_terms, axis=0),
            mean_of_y=uncentred_y(problem),
            curvature=self.curvature,
            quantized_store=QuantizedStore(),
            rows=by_row[4],
            image=by_row[5],
        )
        self._n_free = n_free
        self._factor = cholesky.allocate(min(*problem.design.shape, FIRST_CAPACITY), 0, self.curvature)
        self.forget_free_factor()

    def forget_free_factor(self) -> None:
        """The unpenalised variables' columns have changed."""
        self._free_factor = cholesky.allocate(self._n_free, self._n_free, self.curvature)

    @property
    def place_in_factor(self) -> Indices:
        """By variable; -1 for those that are not in it."""
        return self._factor.position

    def add_variables(self, count: int) -> None:
        self._factor = cholesky.with_more_variables(self._factor, count)

    def keep_variables(self, kept: Indices) -> None:
        """Renumber the variables. All those in the factor must be kept."""
        factor = self._factor
        factor.variable_at[:] = kept.searchsorted(factor.variable_at)
        self._factor = factor._replace(position=factor.position[kept])

    def forget_loss(self) -> None:
        """Go back to the first state, but keep the buffers."""
        self.control = Control()
        self._dual_when_bounded[:] = 0
        factor = self._factor
        factor.position[:] = -1
        factor.size[0] = 0
        factor.variable_at[:] = 0
        factor.inverse_diagonal[:] = 0

    def interrupt(self) -> None:
        self.control.interrupted = True

    def _grow_factor(self) -> None:
        wanted = self.control.wanted_capacity
        self.control.wanted_capacity = 0
        largest_support = len(self._eta) * 9 // 8  # a lasso's stops at the number of rows
        capacity = max(min(3 * wanted, GENEROUS_CAPACITY, largest_support), wanted * 7 // 5)
        self._factor = cholesky.allocate(capacity, len(self._factor.position), self.curvature, self._factor)

    def _point(self, table: Matrix) -> Point:
        return Point(
            coef=table[COEF],
            last=table[LAST],
            previous=table[PREVIOUS],
            gradient=table[GRADIENT],
            gradient_bound=table[BOUND],
            diagonal=table[DIAGONAL],
            eta=self._eta,
            residual=self._residual,
            dual=self._dual,
            dual_when_bounded=self._dual_when_bounded,
            curvature=self.curvature,
            control=self.control,
        )

    def _empty_batch(self, lambdas: Vector, tolerances: Vector, recorded: Recorded) -> SolutionBatch:
        count = len(lambdas)
        n_variables = len(self._factor.position)
        n_rows = len(self._eta)
        return SolutionBatch(
            lambdas=lambdas,
            tolerances=tolerances,
            coef=np.empty((count, n_variables)),
            gradient_bound=np.empty((count, n_variables if recorded.gradient_bound else 0)),
            duals=aligned((count, n_rows), zero=False) if recorded.duals else np.empty((count, 0)),
            loss=np.empty(count),
            gap=np.empty(count),
            penalty=np.empty(count),
            state=np.empty((count, self.lasting.penalty_state.size)),
            eta=np.empty((count, n_rows if recorded.eta else 0)),
        )

    def run(
        self,
        workspace: Workspace,
        table: Matrix,
        lambdas: Vector,
        tolerances: Vector,
        loss_target: float,
        recorded: Recorded,
    ) -> SolutionBatch:
        """`solve_batch`, from the point in `table`. The result is void if `control.found_small_pivot` is then set."""
        control = self.control
        sub, step, manifold, is_quick = workspace
        point = self._point(table)
        batch = self._empty_batch(lambdas, tolerances, recorded)
        n_solved = 0

        def advance() -> int:
            return solve_batch(
                sub, point, step, manifold, self._factor, self._free_factor, batch, n_solved, loss_target
            )

        quick_rounds = QUICK_ROUNDS + QUICK_ROUNDS_PER_LAMBDA * len(lambdas)
        control.round_limit = control.n_rounds + quick_rounds if is_quick else math.inf
        while True:
            if control.round_limit < math.inf:
                n_solved = advance()
            else:
                n_solved = with_workers(advance, self.interrupt, sub.team.task_slot, sub.team.size - 1)
            if control.n_rounds > control.round_limit:
                control.round_limit = math.inf
            elif control.wanted_capacity:
                self._grow_factor()
            elif control.wants_deflation:
                control.wants_deflation = False
                control.deflation_kernel = address(iterate_with_deflation, solve_with_deflation)
            elif n_solved == len(lambdas):
                return batch
            else:
                return SolutionBatch._make(field[:n_solved] for field in batch)
