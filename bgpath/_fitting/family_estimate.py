"""Estimates an option that a family was not given, such as the negative binomial's theta, before the fit begins.

The residuals of the null model hold all the signal, and those of a large model too little noise. So a pilot chooses one
in between: the model of a coarse lasso path with the least approximate leave-one-out loss (Rahnama Rad and Maleki,
2020, Journal of the Royal Statistical Society B 82(4)). The family estimates its option from that model, allowing for
each row's leverage. The pilot depends on the option in turn, so it is repeated until the estimate settles.

The pilot is the same whatever the user's penalty and lambdas, so all their models minimise one loss.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bgpath import checks
from bgpath._common.arrays import Vector
from bgpath._fitting.objective import measured
from bgpath._fitting.problem_builder import are_counts
from bgpath._solver.null_model import NullModel
from bgpath._solver.path import trace
from bgpath._solver.problem import Problem
from bgpath._solver.working_set import WorkingSet
from bgpath.families.base import Family
from bgpath.families.from_python import evaluate_losses
from bgpath.families.offsets import row_offsets
from bgpath.penalties.l1 import L1
from bgpath.runtime.simd import aligned

_STEPS = 0.75 ** np.arange(33)  # the pilot's lambdas over lambda_max, down to 1e-4
_TOL = 1e-6  # of the baseline loss
_PATIENCE = 3  # lambdas in a row that may fail to improve on the best
_LARGEST_MODEL = 0.5  # coefficients for each row
# Limits on its penalised features, so that a pilot stays cheap on data whose own path the user must cut short. They
# are the same for every storage. The values are those of the features' columns, and take 1 GB.
_MOST_FEATURES = 2000
_MOST_VALUES = 1 << 27
_ALWAYS_ALLOWED = 100
_FIRST_PAUSE = 0.2  # of the limit: where the pilot first looks whether to go on. It looks again at each doubling.
_MOST_PILOTS = 4
_SETTLED = 1.5  # a ratio of consecutive estimates. A pilot depends little on so small a change.
_LEAST_RATIO = 1e-4  # to the null model's estimate, for a y that some model fits exactly
# Estimates are whole powers of this times the null model's. So rounding, which differs between storages, seldom
# changes one at all.
_RESOLUTION = 2 ** (1 / 64)
_LEVERAGE_STEPS = 30
_LEVERAGE_ACCURACY = 1e-3


class _Pilot(NamedTuple):
    left_out_loss: float
    eta: Vector  # in the solver's units
    leverage: Vector


def _sensitivity(curvature: Vector, counts: Vector, size: float) -> float:
    """The s for which the leverages s h / (1 + s h) sum to a model's size, where h is a row's curvature.

    It stands for each row's x'(X'HX)^-1 x without that row. Newton's method rises to it from below.
    """
    sensitivity = 0.0
    for _ in range(_LEVERAGE_STEPS):
        rest = 1 / (1 + sensitivity * curvature)
        rates = counts * curvature * rest
        shortfall = size - sensitivity * rates.sum()
        slope = (rates * rest).sum()
        if shortfall <= _LEVERAGE_ACCURACY * size or not slope > 0:
            break
        sensitivity += shortfall / slope
    return sensitivity


def _judged(problem: Problem, eta: Vector, size: int, counts: Vector) -> _Pilot:
    """Leaving a row out moves its eta by the sensitivity times its residual. `eta` is padded."""
    n = len(counts)
    response = problem.response
    etas = aligned((1, len(eta)))
    etas[0] = eta
    scratch = aligned((1 + response.curvature_rows, len(eta)))
    loss = np.empty(1)
    evaluate_losses(response.loss, etas, scratch[0], scratch[1:], loss)
    residual, curvature = scratch[:2, :n] / np.maximum(counts, 1)
    sensitivity = _sensitivity(curvature, counts, min(size, _LARGEST_MODEL * counts.sum()))
    etas[0, :n] -= sensitivity * residual
    evaluate_losses(response.loss, etas, scratch[0], scratch[1:], loss)
    odds = sensitivity * curvature
    return _Pilot(left_out_loss=loss.item(), eta=eta[:n], leverage=odds / (1 + odds))


def _best_pilot(problem: Problem, counts: Vector) -> _Pilot:
    null = NullModel(problem)
    best = _judged(problem, null.solution.eta[0], problem.intercept + len(problem.free), counts)
    if null.grid_start == 0 or null.only_rounding_left:
        return best
    # With unpenalised columns, the path's own working set may hold them in another basis.
    columns = WorkingSet(problem) if len(problem.free) else null.working
    affordable = min(max(_MOST_VALUES / len(counts), _ALWAYS_ALLOWED), _MOST_FEATURES)
    limit = min(_LARGEST_MODEL * counts.sum(), affordable + len(problem.free))
    null.working.pause_beyond(_FIRST_PAUSE * limit)
    n_idle = 0
    for segment in trace(null, null.grid_start * _STEPS[1:], _TOL * null.baseline_loss, -math.inf, None):
        sizes = problem.intercept + np.count_nonzero(segment.coef[:, segment.variables >= 0], axis=1)
        for eta, size in zip(measured(columns, segment).eta, sizes.tolist(), strict=True):
            if size > limit:
                return best
            pilot = _judged(problem, eta, size, counts)
            n_idle = 0 if pilot.left_out_loss < best.left_out_loss or math.isnan(best.left_out_loss) else n_idle + 1
            if n_idle == 0:
                best = pilot
            if n_idle == _PATIENCE:
                return best
            null.working.pause_beyond(min(max(2 * size, _FIRST_PAUSE * limit), limit))
    return best


def _row_counts(sample_weight: Any, weights: Vector) -> Vector:
    """How many rows each stands for."""
    given = np.ones(len(weights)) if sample_weight is None else checks.vector("sample_weight", sample_weight)
    return np.where(weights > 0, given if are_counts(given) else 1.0, 0.0)


def with_estimate(
    family: Family, problem: Problem, y: Any, options: dict[str, Any], sample_weight: Any
) -> tuple[Family, Problem]:
    """The family with its `estimated_option` filled in, and the problem with that family's loss.

    Only the rows that have weight in `problem` are used. `sample_weight` is the user's own, even in a fold.
    """
    weights = problem.weights
    counted = weights > 0
    counts = _row_counts(sample_weight, weights)
    observed = family.coded(y, weights)[counted]
    offset = row_offsets(options.get("offset"), len(weights))

    def stated(value: float) -> tuple[Family, Problem]:
        other = type(family)(**family.options() | {str(family.estimated_option): value})
        response = other.bind(y, weights, offset, problem.intercept)
        if options.get("standardize", True):
            response = other.standardized(response)
        return other, replace(problem, response=response)

    def estimate(fitted: Vector, leverage: Vector) -> float:
        eta = offset + problem.response.shift[0] + fitted
        return family.estimate(observed, eta[counted], weights[counted], leverage[counted])

    zeros = np.zeros(len(weights))
    value = first = estimate(zeros, zeros)
    for _ in range(_MOST_PILOTS):
        pilot_problem = replace(stated(value)[1], penalty=L1())
        response = pilot_problem.response
        pilot = _best_pilot(pilot_problem, counts)
        found = estimate((pilot.eta - response.offset[0, : len(weights)]) * response.unit, pilot.leverage)
        previous = value
        value = first * _RESOLUTION ** round(math.log(max(found / first, _LEAST_RATIO), _RESOLUTION))
        if 1 / _SETTLED < value / previous < _SETTLED:
            break
    return stated(value)
