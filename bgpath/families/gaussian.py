"""Least squares: L = sum of weight * (y - eta)^2 / 2."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bgpath import checks
from bgpath.errors import InputError
from bgpath.families.base import Family, Loss, Response, apply_hessian, evaluate_loss, loss_gap
from bgpath.runtime.jit import Matrix, Vector, address, kernel, reduction
from bgpath.runtime.simd import aligned, padded

TARGET, WEIGHT = range(2)


@reduction
def _residuals(data: Matrix, eta: Vector, residual: Vector, curvature: Vector) -> float:
    total = 0.0
    for i in range(len(eta)):
        error = data[TARGET, i] - eta[i]
        residual[i], curvature[i] = data[WEIGHT, i] * error, data[WEIGHT, i]
        total += residual[i] * error
    return total / 2


@reduction
def _distance(data: Matrix, eta: Vector, dual: Vector, scale: float) -> float:
    total = 0.0
    for i in range(len(eta)):
        weight = data[WEIGHT, i]
        miss = weight * (data[TARGET, i] - eta[i]) - scale * dual[i]
        total += miss * (miss / weight) if weight > 0 else 0.0
    return total / 2


@kernel
def _evaluate(loss: Loss, eta: Vector, residual: Vector, curvature: Matrix) -> float:
    return _residuals(loss.data, eta, residual, curvature[0])


@kernel
def _hessian(loss: Loss, curvature: Matrix, vector: Vector) -> None:
    for i in range(len(vector)):
        vector[i] *= curvature[0, i]


@kernel
def _gap(loss: Loss, eta: Vector, dual: Vector, scale: float) -> float:
    return _distance(loss.data, eta, dual, scale)


def least_squares(target: Vector, weights: Vector, shift: float = 0.0) -> Response:
    """The loss for a response that is already checked and centred."""
    data = aligned((2, padded(len(target))))
    data[TARGET, : len(target)], data[WEIGHT, : len(target)] = target, weights
    kernels = address(evaluate_loss, _evaluate), address(apply_hessian, _hessian), address(loss_gap, _gap)
    return Response(Loss(data, True, *kernels), aligned(data.shape[1]), shift, not target.any())


class Gaussian(Family):
    """Half the squared error, with the identity link."""

    name = "gaussian"

    def bind(self, y: Any, weights: Vector, offset: Vector | None, intercept: bool) -> Response:
        target = checks.vector("y", y, len(weights))
        if offset is not None:
            target -= offset
        # The mean comes out here, so that one far above the spread costs the solver no digits.
        shift, counted = 0.0, weights > 0
        if intercept:
            anchor = target[weights.argmax()]
            shift = float(anchor + (weights * np.where(counted, target - anchor, 0.0)).sum())
        target = np.where(counted, target - shift, 0.0)
        size = np.abs(target).max()
        if size and not 1e-120 <= size <= 1e120:
            raise InputError(f"y varies by about {size:.0e}, outside the range 1e-120 to 1e120; rescale it")
        return least_squares(target, weights, shift)

    def mean(self, eta: NDArray[Any]) -> NDArray[Any]:
        return eta
