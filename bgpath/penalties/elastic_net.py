"""The elastic net."""

from __future__ import annotations

import math

from bgpath import checks
from bgpath._common.arrays import Vector
from bgpath.penalties._shared.separable_kernels import quadratic_shape
from bgpath.penalties.coordinatewise import Coordinatewise
from bgpath.runtime.jit import kernel


@kernel
def _shape(t: float, parameters: Vector) -> tuple[float, float, float]:
    return quadratic_shape(t, parameters)


class ElasticNet(Coordinatewise):
    """The sum of l1_ratio |w_i| + (1 - l1_ratio) w_i^2 / 2, for 0 <= l1_ratio <= 1.

    Ridge, at l1_ratio = 0, has no lambda_max. Its default grid starts where that of l1_ratio = 0.001 would.
    """

    shape = staticmethod(_shape)

    def __init__(self, l1_ratio: float) -> None:
        self.l1_ratio = checks.number("l1_ratio", l1_ratio, 0, 1, closed=True)

    def slope_range(self) -> tuple[float, float]:
        return self.l1_ratio, 1.0 if self.l1_ratio == 1 else math.inf

    def constants(self) -> tuple[float, ...]:
        return self.l1_ratio, 1 - self.l1_ratio

    def constant_curvature(self) -> float:
        return 1 - self.l1_ratio

    @property
    def is_ridge(self) -> bool:
        return self.l1_ratio == 0

    def grid_surrogate(self) -> ElasticNet:
        return self if self.l1_ratio > 0 else ElasticNet(1e-3)
