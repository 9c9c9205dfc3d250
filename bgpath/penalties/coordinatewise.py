"""The base of the separable penalties, sum(factor * phi(|w|)). Each supplies only phi."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.interfaces.penalty import EVERY, Penalty
from bgpath.interfaces.penalty_kernels import Limits, PenaltyKernels
from bgpath.penalties._shared import separable_kernels
from bgpath.penalties._shared.separable_kernels import shape_at
from bgpath.runtime.jit import address


class Coordinatewise(Penalty):
    """The sum of phi(|w_i|). A subclass gives `shape`, a kernel that answers `shape_at`, and its slopes."""

    shape: Any

    @abstractmethod
    def slope_range(self) -> tuple[float, float]:
        """A and B: phi's slope at zero, and its supremum."""

    def constants(self) -> tuple[float, ...]:
        """What `shape` receives as `parameters`."""
        return tuple(self.parameters().values())

    def is_linear(self) -> bool:
        least, greatest = self.slope_range()
        return least == greatest

    def constant_curvature(self) -> float | None:
        """phi'', if that is the same everywhere. The kernels then use closed forms."""
        return 0.0 if self.is_linear() else None

    @property
    def is_separable(self) -> bool:
        return True

    @property
    def one_copy_suffices(self) -> bool:
        return self.is_linear()

    def at_zero(self) -> float:
        """phi(0)."""
        return 0.0

    def at_origin(self, factor: Vector) -> float:
        return self.at_zero() * float(factor[factor < math.inf].sum())

    def tabulate(self, sizes: Vector) -> Matrix:
        """Three rows: phi - phi(0), phi' and phi'' at each size."""
        out = np.empty((3, len(sizes)))
        separable_kernels.tabulate(address(shape_at, self.shape), np.array(self.constants(), float), sizes, out)
        return out

    def value(self, sizes: Vector) -> float:
        return float(self.tabulate(sizes)[0].sum() + len(sizes) * self.at_zero())

    def slopes(self, d: int) -> tuple[Vector, Vector]:
        least, greatest = self.slope_range()
        return np.full(d, least), np.full(d, greatest)

    def kkt_ratio(self, sizes: Vector, which: Indices | slice = EVERY) -> Vector:
        least = self.slope_range()[0]
        if least == 0:
            return np.where(sizes > 0, math.inf, 0.0)
        return sizes if least == 1 else sizes / least

    def bind(self, which: Indices, outputs: Indices, limits: Limits) -> PenaltyKernels:
        slope_at_zero = self.slope_range()[0]
        curvature = self.constant_curvature()
        if curvature is not None:
            return separable_kernels.bind(limits, slope_at_zero, np.array([slope_at_zero, curvature], float), shape=0)
        parameters = np.array(self.constants(), float)
        return separable_kernels.bind(limits, slope_at_zero, parameters, shape=address(shape_at, self.shape))
