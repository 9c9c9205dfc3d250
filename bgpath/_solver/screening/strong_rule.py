"""Choose the next batch of lambdas, and guess the variables that it will need. A wrong guess costs only time.

The sequential strong rule keeps column j at lambda_new if |x_j . r| >= 2 lambda_new - lambda_old. It assumes that no
gradient changes faster than lambda does (Tibshirani et al. 2012, "Strong rules for discarding predictors in
lasso-type problems", JRSS B 74(2)). Over a batch of dozens of lambdas that would keep every column.

So this rule extrapolates each column's own gradient, in a straight line through the last two solutions, to the
batch's last lambda. It keeps the columns whose KKT ratio there is above 1 - margin. The margin grows with the batch's
span in log lambda, at a rate that is learnt from the errors of earlier forecasts.

A long batch divides the cost of a scan between many lambdas, but needs a wide margin and so a large working set.
Batches are as long as a budget for the working set allows. Lambdas here are effective lambdas.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._common.quick import all_true, least
from bgpath._solver.memory import MOST_RESIDUAL_VALUES, room_for_candidates
from bgpath._solver.screening.cost_model import ALWAYS_AFFORDABLE, worth_holding_all
from bgpath._solver.screening.safe import Screen
from bgpath._solver.subproblem.state import SolutionBatch
from bgpath._solver.working_set import WorkingSet

# Lambdas in a batch.
LONGEST_BATCH = 64  # where residuals are so short that a scan's fixed costs dominate
_SHORT_RESIDUAL = 256
_LONGEST_USUAL_BATCH = 40
_LONGEST_UNSCREENED_BATCH = 128  # for a small working set that holds every variable
_FIRST_BATCH = 24  # shorter, as its forecast has no slope to go on

# The least margin, and the least room for variables not in use.
_MARGIN = 0.02
_SPARE = 450
# Short columns cost so little, beside a batch that must be solved again, that both can be generous.
_SHORT_COLUMN = 128
_SHORT_COLUMN_MARGIN = 0.15
_SHORT_COLUMN_SPARE = 1000
_COLUMNS_PER_SPARE = 64  # a variable in the working set costs about as much as scanning this many
# That holds for a batch of this many lambdas or more. A shorter one pays for each fewer times, so may hold more.
_AMPLE_BATCH = 8
# But memory limits that to this many values, twice the usual share of the columns, or four times the active set.
_SMALL_WORKING_SET = 250_000
_TAIL = 0.25  # of a batch's length: so few lambdas at the end of the grid join it, to save a batch of their own

_MOST_MARGIN = 0.5
_FIRST_MARGIN_RATE = (
    0.345  # the margin for each unit of log lambda, until forecasts' shortfalls in the KKT ratio are known
)
_SAFETY = 1.5  # on their worst rate. A batch that fails its check is about half solved again.
_SAFETY_IF_SCANS_READ_X = 1.15  # there a wider margin shortens the batches, and each one more costs up to two passes
_LEAST_SPAN = 0.01
_SHORTENING = 0.35  # the number of candidates grows about as the batch's length to the power 1 / this

# Under a concave penalty. They come from timing trials.
_CONCAVE_CUTOFF = 0.6  # the least KKT ratio to keep, if the residual were not to change before the batch's end
_CONCAVE_GROWTH = 0.25
_CONCAVE_SHRINKAGE = 0.5
_SHORTEST_CONCAVE_BATCH = 4


def longest_batch(working: WorkingSet) -> int:
    """The most lambdas to solve in one call."""
    if working.complete and 8 * working.n_stored_values <= ALWAYS_AFFORDABLE:
        longest = _LONGEST_UNSCREENED_BATCH
    else:
        longest = LONGEST_BATCH if working.problem.response.offset.size <= _SHORT_RESIDUAL else _LONGEST_USUAL_BATCH
    return min(max(MOST_RESIDUAL_VALUES // working.problem.response.offset.size, 2), longest)


class BatchPlanner:
    """It starts from the null model's `solution` at `top_lambda`, whose residual the screen has scanned over `unit`."""

    def __init__(
        self, screen: Screen, working: WorkingSet, solution: SolutionBatch, top_lambda: float, unit: float
    ) -> None:
        problem = working.problem
        residual = solution.duals[0] / unit
        self._problem = problem
        self._screen = screen
        self._working = working

        self._longest = longest_batch(working)
        self._length = min(_FIRST_BATCH, self._longest)
        generous = problem.design.shape[0] <= _SHORT_COLUMN and not problem.penalty.ties_magnitudes
        self._least_margin = _SHORT_COLUMN_MARGIN if generous else _MARGIN
        self._least_spare = _SHORT_COLUMN_SPARE if generous else _SPARE
        self._safety = _SAFETY if problem.design.scan_cost == 1 else _SAFETY_IF_SCANS_READ_X
        self._error_rate = _FIRST_MARGIN_RATE / self._safety

        # The latest forecast. A span of 0 means that there has been none.
        self._span = 0.0
        self._cutoff = 0.0
        self._candidates = np.empty(0, np.int64)
        self._kkt_ratio = np.empty(0)
        self._violators = self._candidates  # of the latest check

        # The latest verified solution. Its residual is divided by its lambda.
        self._lambda = top_lambda
        self._residual = residual * (unit / top_lambda)
        self._penalty_state = solution.state

        # What the last two residuals that the screen checked were divided by, whether or not they passed.
        self._last_checked = unit
        self._previous_checked = 0.0

    def _budget(self, n_active: int, length: int) -> int:
        """How many variables, or grouped features, are worth holding for a batch, for the scans that they save."""
        problem = self._problem
        design = problem.design
        by_scans = design.shape[1] * problem.n_penalty_terms // _COLUMNS_PER_SPARE
        usual = max(by_scans, self._least_spare // problem.outputs_per_term)
        affordable = max(_SMALL_WORKING_SET / design.shape[0], 2 * by_scans, 4 * n_active)
        spare = max(usual, min(usual * _AMPLE_BATCH / length, affordable))
        room = room_for_candidates(problem, n_active)
        return n_active + int(min(design.scan_cost * max(spare, n_active // 2), room))

    def _forecast(self, lam: float) -> None:
        """List the candidates for a batch that ends at `lam`."""
        self._span = max(math.log(self._lambda / lam), _LEAST_SPAN)
        self._cutoff = 1 - min(self._least_margin + self._safety * self._error_rate * self._span, _MOST_MARGIN)
        last = self._last_checked
        previous = self._previous_checked
        # The residual at lam is taken to be r_last + steps * (r_last - r_previous).
        steps = min((last - lam) / (previous - last), 2 * self._longest) if previous > last else 0.0
        self._candidates, self._kkt_ratio = self._screen.forecast(
            (1 + steps) * last / lam, -steps * previous / lam, self._cutoff, self._penalty_state
        )

    def _choose(self, lambdas: Vector, n_active: int) -> tuple[int, Indices]:
        """The next batch's length, and the variables that it is likely to need."""
        length = self._length
        if len(lambdas) <= max(length, min(length + 1 + _TAIL * length, self._longest)):
            length = len(lambdas)
        budget = self._budget(n_active, length)
        self._forecast(lambdas[length - 1])
        # An infinite ratio, as under ridge, is as high however short the batch.
        while len(self._candidates) > budget and length > 1 and self._kkt_ratio[0] != math.inf:
            shortened = length * max(budget / len(self._candidates), 0.1) ** _SHORTENING
            length = min(length - 1, max(1, round(shortened)))
            budget = self._budget(n_active, length)
            self._forecast(lambdas[length - 1])
        well_within_budget = 3 * len(self._candidates) < 2 * budget
        self._length = min(2 * length if well_within_budget else length + 1, self._longest)
        return length, strongest(self._candidates, self._kkt_ratio, budget + budget // 4)

    def plan(self, lambdas: Vector) -> int:
        """Fill the working set for the next batch, and return how many of `lambdas` the batch should take."""
        working = self._working
        n_active = int(np.count_nonzero(working.coef)) // self._problem.outputs_per_term
        length, candidates = self._choose(lambdas, n_active)
        wanted = np.zeros(len(working.holds), bool)
        wanted[candidates] = True
        wanted[self._violators] = True
        working.retain(wanted[working.variables])
        working.add(candidates)
        is_ample = length >= min(_AMPLE_BATCH, self._longest)  # a short batch holds more than later ones will
        if is_ample and worth_holding_all(working):
            working.add_all()
            return min(longest_batch(working), len(lambdas))
        return length

    def residuals(self, batch: SolutionBatch) -> Matrix:
        """What the screen should check: the batch's residuals, after the one before if a slope needs that."""
        return batch.duals if len(batch.duals) > 1 else np.array([self._residual, batch.duals[0]])

    def update(self, batch: SolutionBatch, n_verified: int, violators: Indices) -> None:
        """Take in the result of a batch's KKT check."""
        self._violators = violators
        self._last_checked = batch.lambdas[-1]
        self._previous_checked = batch.lambdas[-2] if len(batch.lambdas) > 1 else self._lambda
        if n_verified:
            self._lambda = batch.lambdas[n_verified - 1]
            self._residual = batch.duals[n_verified - 1]
            self._penalty_state = batch.state[n_verified - 1 : n_verified]
        if self._span:
            n_free = self._working.n_free
            places = batch.coef[-1, n_free:].nonzero()[0]
            if self._problem.grouped:
                places -= places % self._problem.n_outputs
            active = self._working.variables[n_free:][places]
            rate = self._shortfall(np.concatenate((active, violators)) if len(violators) else active) / self._span
            self._error_rate = max(rate, (rate + 2 * self._error_rate) / 3)  # it rises at once, and falls slowly

    def _shortfall(self, needed: Indices) -> float:
        """How far below 1 the forecast put the KKT ratio of any variable that turned out to be needed."""
        places = self._candidates.searchsorted(needed)
        if len(self._candidates) and all_true(self._candidates.take(places, mode="clip") == needed):
            return max(1 - least(self._kkt_ratio[places]), 0.0) if len(needed) else 0.0
        return self._safety * (1 - self._cutoff)  # all that is known is that some ratio was below the cutoff


class ConcaveBatchPlanner(BatchPlanner):
    """For a concave penalty, whose path has jumps, so that a line through two solutions says nothing of the next.

    It keeps the columns whose gradients are largest now. Batches grow until one fails its check.
    """

    def _choose(self, lambdas: Vector, n_active: int) -> tuple[int, Indices]:
        length = min(self._length, len(lambdas))
        weight = self._last_checked / lambdas[length - 1]
        variables, kkt_ratio = self._screen.forecast(weight, 0.0, _CONCAVE_CUTOFF, self._penalty_state)
        return length, strongest(variables, kkt_ratio, self._budget(n_active, length))

    def update(self, batch: SolutionBatch, n_verified: int, violators: Indices) -> None:
        earlier = self._violators
        super().update(batch, n_verified, violators)
        if not n_verified:  # the path is in a jump
            self._violators = np.concatenate((earlier, violators))
            self._length = 1
        elif len(violators):
            self._length = max(int(_CONCAVE_SHRINKAGE * self._length), n_verified, _SHORTEST_CONCAVE_BATCH)
        else:
            self._length += 1 + int(_CONCAVE_GROWTH * self._length)
        self._length = min(self._length, self._longest)


def strongest(variables: Indices, kkt_ratio: Vector, count: int) -> Indices:
    """The `count` variables of highest KKT ratio, or all those whose ratio is infinite, in ascending order."""
    if len(variables) <= count:
        return variables
    count = max(count, int(np.count_nonzero(kkt_ratio == math.inf)))
    return np.sort(variables[np.argpartition(kkt_ratio, -count)[-count:]])
