"""What the families with the log link share: a non-negative y whose mean is exp(eta)."""

from __future__ import annotations

import math
from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bgpath import checks
from bgpath._common.arrays import Indices, Vector
from bgpath.errors import InputError
from bgpath.families.base import Family, Reals
from bgpath.families.offsets import row_offsets
from bgpath.interfaces.loss import LossKernels, Response, pad_rows, row_margins

LARGEST_Y = 1e100  # so that products of a few values cannot overflow
LARGEST_LOG_RATE = 250  # likewise; an offset beyond it is an exposure whose logarithm was forgotten
LOSS_ROUNDING = 1e-26  # of the curvature: the loss is quadratic in eta's rounding error, which is about 1e-13
LARGEST_SIMULATED_LOG_RATE = 30  # NumPy cannot draw counts much above exp(43)


def simulated_rate(eta: Reals) -> Reals:
    return np.exp(np.clip(eta, -LARGEST_SIMULATED_LOG_RATE, LARGEST_SIMULATED_LOG_RATE))


def log_or_zero(y: Reals) -> Reals:
    return np.log(np.where(y > 0, y, 1))


def _log_sum(weights: Vector, exponents: Vector) -> float:
    """log(sum of weight * exp(exponent)), which cannot overflow."""
    counted = weights > 0
    largest = exponents[counted].max()
    return math.log((weights[counted] * np.exp(exponents[counted] - largest)).sum()) + largest


class LogLinkFamily(Family):
    """A subclass gives `loss_for`. Its variance is about the mean to the power `variance_power`."""

    non_negative = True

    @property
    def variance_power(self) -> float:
        return 1.0

    @abstractmethod
    def loss_for(self, y: Vector, weights: Vector) -> LossKernels:
        """For a y that has been checked, and is 0 in the rows of no weight."""

    def check_range(self, y: Vector, counted: NDArray[np.bool_]) -> None:
        checks.require("y", y, (y >= 0) | ~counted, f"non-negative for the {self.name} family")

    def bind(self, y: Any, weights: Vector, offset: Any, intercept: bool) -> Response:
        y = checks.vector("y", y, len(weights))
        eta = row_offsets(offset, len(weights))
        counted = weights > 0
        y[~counted] = 0
        self.check_range(y, counted)
        checks.require("y", y, y <= LARGEST_Y, "at most 1e100")
        if not (weights * y).any():
            raise InputError("every count in y is zero, among the rows of positive weight")
        shift = 0.0
        if intercept:  # the root of the sum of weight * (y - mean) * mean ** (1 - power)
            power = self.variance_power
            shift = _log_sum(weights * y, (1 - power) * eta) - _log_sum(weights, (2 - power) * eta)
        plausible = (eta + shift < LARGEST_LOG_RATE) & ((y == 0) | (eta + shift - log_or_zero(y) > -LARGEST_LOG_RATE))
        checks.require("offset", eta, ~counted | plausible, "a logarithm, such as log(exposure)")
        return Response(
            loss=self.loss_for(y, weights),
            offset=pad_rows(eta + shift),
            shift=np.array([shift]),
            margins=partial(row_margins, y > 0, counted),
        )

    def mean(self, eta: NDArray[Any]) -> NDArray[Any]:
        return np.exp(eta)

    def stratification(self, y: Reals) -> Indices:
        return (y > 0).astype(np.int64)
