"""Counts with the log link: L = sum of weight * (exp(eta) - y eta), less its least value."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bgpath import checks
from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.errors import InputError
from bgpath.families.base import Family, Reals
from bgpath.families.gap_bounds import exponential_family_gap
from bgpath.families.labels import x_log_x
from bgpath.families.offsets import row_offsets
from bgpath.interfaces.loss import LossKernels, Response, make_loss, pad_rows, row_margins
from bgpath.runtime.jit import kernel, reduction
from bgpath.runtime.vecmath import exp, expm1

COUNT, LOG_COUNT, WEIGHT = range(3)  # rows of the loss's data
LARGEST_COUNT = 1e100  # so that products of a few counts cannot overflow
LARGEST_LOG_RATE = 250  # likewise; an offset beyond it is an exposure whose logarithm was forgotten
LOSS_ROUNDING = 1e-26  # of the mean count: the loss is quadratic in eta's rounding error, which is about 1e-13
LARGEST_SIMULATED_LOG_RATE = 30  # NumPy cannot draw counts much above exp(43)


@reduction
def _sum_over_rows(data: Matrix, eta: Vector, residual: Vector, curvature: Vector) -> float:
    total = 0.0
    for i in range(len(eta)):
        count = data[COUNT, i]
        weight = data[WEIGHT, i]
        log_ratio = eta[i] - data[LOG_COUNT, i] if weight > 0 else 0.0  # a count of 0 has a LOG_COUNT of 0
        ratio = exp(log_ratio)
        excess = expm1(log_ratio)
        scale = weight * count if count > 0 else weight
        curvature[i] = scale * ratio
        residual[i] = -scale * (excess if count > 0 else ratio)
        total += scale * (excess - log_ratio if count > 0 else ratio)
    return total


@kernel
def _evaluate(loss: LossKernels, eta: Vector, residual: Vector, curvature: Matrix) -> float:
    """L, with residual = weight * (y - exp(eta)) and curvature = weight * exp(eta).

    A row's loss is y (exp(t) - 1 - t) with t = eta - log y, which does not cancel when the count is huge.
    """
    return _sum_over_rows(loss.data, eta, residual, curvature[0])


def simulated_rate(eta: Reals) -> Reals:
    return np.exp(np.clip(eta, -LARGEST_SIMULATED_LOG_RATE, LARGEST_SIMULATED_LOG_RATE))


class Poisson(Family):
    """Non-negative counts or rates, with the log link. Give log(exposure) as the offset."""

    name = "poisson"
    non_negative = True

    def bind(self, y: Any, weights: Vector, offset: Any, intercept: bool) -> Response:
        counts = checks.vector("y", y, len(weights))
        eta = row_offsets(offset, len(weights))
        counted = weights > 0
        counts[~counted] = 0
        checks.require("y", counts, counts >= 0, "non-negative for the Poisson family")
        checks.require("y", counts, counts <= LARGEST_COUNT, "at most 1e100")
        mean = (weights * counts).sum()
        if mean == 0:
            raise InputError("every count in y is zero, among the rows of positive weight")
        shift = 0.0
        if intercept:
            largest = eta[counted].max()
            shift = math.log(mean / (weights[counted] * np.exp(eta[counted] - largest)).sum()) - largest
        logs = np.log(np.where(counts > 0, counts, 1))
        plausible = (eta + shift < LARGEST_LOG_RATE) & ((counts == 0) | (eta + shift - logs > -LARGEST_LOG_RATE))
        checks.require("offset", eta, ~counted | plausible, "a logarithm, such as log(exposure)")
        data = pad_rows(counts, logs, weights)
        return Response(
            loss=make_loss(data, evaluate=_evaluate, gap=exponential_family_gap, resolution=LOSS_ROUNDING * mean),
            offset=pad_rows(eta + shift),
            shift=np.array([shift]),
            margins=partial(row_margins, counted & (counts > 0), counted),
        )

    def mean(self, eta: NDArray[Any]) -> NDArray[Any]:
        return np.exp(eta)

    def stratification(self, y: Reals) -> Indices:
        return (y > 0).astype(np.int64)

    def row_deviance(self, y: Reals, eta: Reals) -> Reals:
        """2 (y log(y / mu) - (y - mu))."""
        return 2 * (x_log_x(y) - y * eta - (y - self.mean(eta)))

    def simulate(self, eta: Reals, rng: np.random.Generator) -> NDArray[Any]:
        return rng.poisson(simulated_rate(eta)).astype(float)
