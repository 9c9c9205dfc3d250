"""A fit's inputs, checked and put in the solver's terms."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bgpath.designs.base import Design, Scaling
from bgpath.families.base import Response
from bgpath.penalties.base import Limits, Penalty
from bgpath.runtime.jit import Indices, Matrix, Vector

INTERCEPT = -1  # its column number


@dataclass(frozen=True)
class Problem:
    """Minimise loss(offset + intercept + Z coef) + lambda * penalty(coef), where Z is the scaled design."""

    design: Design
    scaling: Scaling  # a gain of 0 excludes a column
    weights: Vector
    response: Response
    penalty: Penalty
    limits: Limits  # bounds in the user's units
    intercept: bool
    threads: int

    @cached_property
    def free(self) -> Indices:
        """The unpenalised columns."""
        return np.flatnonzero((self.limits.factor == 0) & (self.scaling.gain > 0))

    @cached_property
    def gain(self) -> Vector:
        """Turns a product with a centred column into what the penalty compares with lambda. 0 if never screened."""
        factor, gain = self.limits.factor, self.scaling.gain
        if factor.strides == (0,) and factor[0] == 1:
            return gain
        return np.divide(gain, factor, out=np.zeros(len(gain)), where=factor > 0)

    @cached_property
    def bounded(self) -> bool:
        return bool(self.limits.lower.max() > -np.inf or self.limits.upper.min() < np.inf)

    def limits_of(self, which: Indices) -> Limits:
        """The limits of some columns, and perhaps the intercept, in the solver's units."""
        real = which != INTERCEPT
        factor = np.where(real, self.limits.factor[which], 0.0)
        if not self.bounded:
            return Limits(factor, np.full(len(which), -np.inf), np.full(len(which), np.inf))
        gain = np.where(real, self.scaling.gain[which], 1.0)
        lower = np.where(real, self.limits.lower[which] / gain, -np.inf)
        return Limits(factor, lower, np.where(real, self.limits.upper[which] / gain, np.inf))

    def inward(self, highest: Matrix, lowest: Matrix, which: Indices | slice) -> Matrix:
        """The size of gradients in [lowest, highest], not counting a direction that a bound of 0 forbids."""
        if self.bounded:
            highest = np.where(self.limits.upper[which] > 0, highest, 0.0)
            lowest = np.where(self.limits.lower[which] < 0, lowest, 0.0)
        return np.maximum(np.maximum(highest, -lowest), 0.0)
