"""The path algorithm. For each batch of lambdas in turn:

1. guess which variables it needs, and make them the working set;
2. solve each lambda on the working set alone, from a warm start;
3. check the KKT conditions of all other variables, for the whole batch at once;
4. keep the solutions before the first that fails, add the violators, and solve the rest of the batch again.

`screening` explains steps 1 and 3, which fall away once the working set holds every variable. Whatever a path needs of
X, it asks of its problem's design, which may hold the request until other paths can share the pass.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bgpath._common.arrays import Flags, Indices, Matrix, Vector
from bgpath._common.quick import all_true, filled
from bgpath._solver.counting import CountingSteps
from bgpath._solver.effective_lambda import EffectiveLambda, EffectiveLambdaSearch
from bgpath._solver.null_model import NullModel
from bgpath._solver.problem import SparseCoef
from bgpath._solver.screening.kkt_check import Verdict, check_kkt
from bgpath._solver.screening.strong_rule import LONGEST_BATCH, BatchPlanner, ConcaveBatchPlanner, longest_batch
from bgpath._solver.subproblem.state import SolutionBatch
from bgpath._solver.working_set import WorkingSet

# Warm starts and the strong rule both fail over a wide step in lambda, so hidden lambdas fill one.
LEAST_STEP_RATIO = 0.7
# With no strong rule, and this many rows for each variable, Newton's method is at home far from its start.
_ROWS_PER_VARIABLE = 10
_LEAST_RATIO_WITH_FEW_VARIABLES = 0.01
# Under a concave penalty the steps decide which stationary point is found, so they are about as short as a default
# grid's, and the hidden ones are solved as finely as the others.
_LEAST_CONCAVE_RATIO = 0.9
_MOST_RETRIES = 2  # of one such lambda. A jump that keeps needing more columns then goes on from where it has got to.
HIDDEN_TOL = 1e-4  # of the baseline loss: they are only warm starts
_SHORT_REMAINDER = 3  # lambdas of a failed batch: so few begin the next one, and are not checked by themselves


class PathSegment(NamedTuple):
    """Verified solutions, a row for each lambda, in the solver's units."""

    variables: Indices
    lambdas: Vector
    coef: Matrix  # a column for each variable
    loss: Vector
    gap: Vector  # absolute, over all columns
    penalty: Vector  # f(w) - f(0)
    eta: Matrix
    state: Matrix = np.empty((0, 0))  # the penalty's. It may be left out if no penalised coefficient is in use.

    @classmethod
    def of(cls, variables: Indices, lambdas: Vector, batch: SolutionBatch, rows: Indices | slice) -> PathSegment:
        return cls(
            variables=variables,
            lambdas=lambdas,
            coef=batch.coef[rows],
            loss=batch.loss[rows],
            gap=batch.gap[rows],
            penalty=batch.penalty[rows],
            eta=batch.eta[rows],
            state=batch.state[rows],
        )

    def head(self, count: int) -> PathSegment:
        return PathSegment(self.variables, *(by_lambda[:count] for by_lambda in self[1:]))

    def point(self, k: int) -> SparseCoef:
        """The non-zero coefficients of solution k."""
        used = np.flatnonzero(self.coef[k])
        return SparseCoef(self.variables[used], self.coef[k, used])


class Start(NamedTuple):
    """A warm start, in the solver's units."""

    lam: float
    point: SparseCoef


class PathState:
    """One path on its way down: that of one response, fold or subsample. It proposes solutions and accepts verdicts.

    `lambdas` are below lambda_max, and `top` is the lambda of the working set's present solution. `null` gives the
    screen and any h of a penalty h(f). A working set that holds every variable, under a plain penalty, can do without.
    """

    def __init__(
        self,
        working: WorkingSet,
        top: float,
        baseline_loss: float,
        lambdas: Vector,
        tol: float,
        loss_target: float,
        start: Start | None,
        null: NullModel | None = None,
    ) -> None:
        self._working = working
        top = top if start is None else min(start.lam, top)
        if not lambdas[0] < top < math.inf:  # it is infinite for ridge, whose path has no kinks to step through
            top = lambdas[0]
        has_few_variables = working.complete and _ROWS_PER_VARIABLE * len(working) <= working.problem.n_counted
        least_ratio = _LEAST_RATIO_WITH_FEW_VARIABLES if has_few_variables else LEAST_STEP_RATIO
        self._is_concave = working.problem.penalty.is_concave
        if self._is_concave:
            least_ratio = _LEAST_CONCAVE_RATIO
        self._lambdas, self._requested = _with_hidden_steps(top, lambdas, least_ratio)
        self._tolerances = filled(len(self._lambdas), tol)
        if self._requested is not None and not self._is_concave:
            self._tolerances[~self._requested] = max(tol, HIDDEN_TOL * baseline_loss)
        self._loss_target = loss_target
        working.record_only_what_paths_need()
        if not working.complete:
            assert null is not None
            self._screen = null.screen
            planner = ConcaveBatchPlanner if self._is_concave else BatchPlanner
            self._planner = planner(null.screen, working, null.solution, null.effective_start, null.residual_unit)
        self._solver = EffectiveLambda(working)
        if null is not None and null.transform is not None:
            self._solver = EffectiveLambdaSearch(
                working, null.transform, null.effective_start, null.known_effective_lambdas
            )
        self._n_verified = 0
        self._batch_end = 0
        self._failures: Counter[int] = Counter()  # of the check, by the place of a lambda
        if start is not None:
            working.set(*start.point)
            if not working.complete:  # its own variables are the working set for the first lambda
                self._batch_end = 1

    def segments(self) -> Iterator[PathSegment]:
        while self._n_verified < len(self._lambdas):
            batch = self.propose()
            verdict = self.check(batch)
            yield self.accept(batch, verdict)
            self.add_violators(batch, verdict)

    def propose(self) -> SolutionBatch:
        """Steps 1 and 2. The solutions may stop short of the batch's end, as they do at the loss target."""
        if self._n_verified == self._batch_end:
            remaining = self._lambdas[self._n_verified :]
            if self._working.complete:
                self._batch_end += min(longest_batch(self._working), len(remaining))
            else:
                self._batch_end += self._planner.plan(self._solver.estimate(remaining))
        batch = slice(self._n_verified, self._batch_end)
        if self._is_concave:
            self._batch_start = self._working.basis.in_original_columns(self._working.coef)
        with CountingSteps(self._working):
            if self._working.n_wanted is not None:
                return self._solve_while_wanted(batch, self._working.n_wanted)
            return self._solver.solve(self._lambdas[batch], self._tolerances[batch], self._loss_target)

    def _solve_while_wanted(self, batch: slice, n_wanted: Callable[[WorkingSet, Any], int]) -> SolutionBatch:
        """In pieces, so that nothing is solved beyond the path's end. They still share one check."""
        working = self._working
        pieces = []
        first = batch.start
        count = n_wanted(working, None)
        while count:
            piece = slice(first, min(first + count, batch.stop))
            pieces.append(self._solver.solve(self._lambdas[piece], self._tolerances[piece], self._loss_target))
            first += len(pieces[-1].lambdas)
            if working.complete or first < piece.stop or first == batch.stop:
                break
            count = n_wanted(working, self._requested_part(pieces[-1], piece))
        return pieces[0] if len(pieces) == 1 else SolutionBatch._make(map(np.concatenate, zip(*pieces, strict=True)))

    def check(self, batch: SolutionBatch) -> Verdict:
        """Step 3."""
        if self._working.complete:
            return Verdict(len(batch.lambdas), self._working.variables[:0])
        return check_kkt(self._screen, self._working, batch, self._planner.residuals(batch))

    def accept(self, batch: SolutionBatch, verdict: Verdict) -> PathSegment:
        """The first half of step 4: the verified solutions, less the hidden ones."""
        if not self._working.complete:
            self._planner.update(batch, verdict.n_verified, verdict.violators)
        verified = slice(self._n_verified, self._n_verified + verdict.n_verified)
        self._n_verified = verified.stop
        return self._requested_part(batch, verified)

    def _requested_part(self, batch: SolutionBatch, places: slice) -> PathSegment:
        """The first solutions of `batch`, which have these places in the grid, less the hidden ones."""
        rows: Indices | slice = slice(places.stop - places.start)
        if self._requested is not None and not all_true(self._requested[places]):
            rows = self._requested[places].nonzero()[0]
        return PathSegment.of(self._working.variables, self._lambdas[places][rows], batch, rows)

    def add_violators(self, batch: SolutionBatch, verdict: Verdict) -> None:
        """The second half. It reads X, and so is left until the caller has asked for more of the path."""
        if not len(verdict.violators):
            return
        self._working.add(verdict.violators)
        if self._is_concave:
            self._retry(batch, verdict.n_verified)
            return
        self._working.restart_from(batch.coef[verdict.n_verified])
        if verdict.n_verified and self._batch_end - self._n_verified <= _SHORT_REMAINDER:
            self._batch_end = self._n_verified

    def _retry(self, batch: SolutionBatch, n_verified: int) -> None:
        """For a concave penalty. The solutions after the failed one may be far from the path, so the batch ends.

        The lambda starts again where it did before, or else screening would decide which stationary point is found.
        """
        self._batch_end = self._n_verified
        self._failures[self._n_verified] += 1
        if self._failures[self._n_verified] > _MOST_RETRIES:
            self._working.restart_from(batch.coef[n_verified])
        else:
            self._working.restart_from(batch.coef[n_verified - 1] if n_verified else self._batch_start)


def trace(
    null: NullModel, lambdas: Vector, tol: float, loss_target: float, start: Start | None
) -> Iterator[PathSegment]:
    """Solve at positive, falling `lambdas` to an absolute gap of `tol`.

    A batch ends early once the loss is below `loss_target`, so that the caller can stop there.
    """
    n_null = null.count_above(lambdas)
    for first in range(0, n_null, LONGEST_BATCH):
        some = lambdas[first : min(first + LONGEST_BATCH, n_null)]
        rows = np.zeros(len(some), np.int64) if len(some) > 1 else slice(1)
        yield PathSegment.of(null.variables, some, null.solution, rows)
    if n_null < len(lambdas):
        rest = lambdas[n_null:]
        state = PathState(null.working, null.grid_start, null.baseline_loss, rest, tol, loss_target, start, null)
        yield from state.segments()


def _with_hidden_steps(top: float, lambdas: Vector, least_ratio: float) -> tuple[Vector, Flags | None]:
    """A grid from `top` that takes no wide step, and which of its lambdas were requested. None stands for all."""
    if lambdas[0] >= least_ratio * top and (len(lambdas) == 1 or all_true(lambdas[1:] >= least_ratio * lambdas[:-1])):
        return lambdas.copy(), None
    logs = np.log(np.concatenate(([top], lambdas)))
    n_steps = np.maximum(np.ceil((logs[1:] - logs[:-1]) / np.log(least_ratio)), 1).astype(int)
    ends = n_steps.cumsum()
    grid = np.exp(np.interp(np.arange(1, ends[-1] + 1), np.concatenate(([0], ends)), logs))
    grid[ends - 1] = lambdas
    requested = np.zeros(len(grid), bool)
    requested[ends - 1] = True
    return grid, requested
