"""Whether to screen at all. If not, the working set holds every variable and the kernels take long runs of lambdas.

They keep a Cauchy-Schwarz bound on each gradient (`subproblem.candidates`), so a variable that is far from entering
costs them little. But it costs that in every round, where a screened one costs only a share of each scan.

Costs are in nanoseconds for each lambda, from timing trials. Only their ratios matter.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath._solver.problem import Problem
from bgpath._solver.working_set import WorkingSet
from bgpath.runtime.simd import padded

# Holding a variable that never enters.
_PER_VARIABLE = 3.0  # to update its bound
_PER_VALUE = 0.15  # of its column, each time that its gradient is computed
_SPARSE_FACTOR = 3  # on that, for a sparse column
_ROWS_THAT_DEFEAT_BOUNDS = 2500  # a bound drifts as the root of the rows; with so many, it fails at every lambda
_COUPLED_FACTOR = 10  # under a penalty that is not separable, most variables are looked at in every round

# Screening.
_PER_LAMBDA = 13_000.0  # a share of the fixed cost of a batch: to forecast, gather, build a workspace and check
_PER_RESIDUAL_VALUE = 8.0  # to record it, and to compare it with the others of its batch

# The columns that are held for this reason may always take this many bytes, or as many as those that are needed
# anyway, or as many as the residuals of a batch's check. So a wide X is never copied.
ALWAYS_AFFORDABLE = 2 << 20
_RESIDUALS_IN_A_CHECK = 40
_REMNANT = 0.25  # of the working set: so few more variables cost less than one failed check


def worth_holding_all(working: WorkingSet) -> bool:
    """Whether it is quicker to take in the variables that are outside the working set than to screen them."""
    problem = working.problem
    design = problem.design
    n = design.shape[0]
    n_outside = working.n_possible - len(working)
    screening = _PER_LAMBDA + _PER_RESIDUAL_VALUE * n * problem.n_outputs
    if _PER_VARIABLE * n_outside > screening or design.working_memory < math.inf:
        return False

    held = working.n_stored_values
    outside = max(_n_values(problem) - held, 0)
    if outside <= _REMNANT * held and n_outside <= _REMNANT * len(working):
        return True
    is_under_way = len(working) > working.n_free  # before that, the path may yet go by a route that needs no columns
    residuals = _RESIDUALS_IN_A_CHECK * problem.response.offset.size if is_under_way else 0
    if 8 * outside > max(ALWAYS_AFFORDABLE, 8 * held, 8 * residuals):
        return False
    work = outside * problem.n_outputs * (_SPARSE_FACTOR if design.has_row_numbers else 1)
    times_computed = min(math.sqrt(n / _ROWS_THAT_DEFEAT_BOUNDS), 1.0)
    holding = _PER_VARIABLE * n_outside + _PER_VALUE * times_computed * work
    return holding * (1 if problem.penalty.is_separable else _COUPLED_FACTOR) <= screening


def _n_values(problem: Problem) -> int:
    """Those of a working set that holds everything."""
    design = problem.design
    height = padded(design.shape[0])
    if not design.has_row_numbers:
        return height * (len(problem.penalised) + len(problem.free) + problem.intercept)
    columns = np.flatnonzero(problem.scaling.inv_scale)
    return int(design.lengths(columns, problem.scaling.centre).sum()) + height * problem.intercept
