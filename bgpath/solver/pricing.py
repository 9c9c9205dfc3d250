"""What the kernels charge for the penalty at each lambda.

For most penalties that price is lambda itself. The solution for h(f) is the one for f at the price
lambda h'(f(w)), which has to be searched for, one lambda at a time.
"""

from __future__ import annotations

import numpy as np

from bgpath.runtime.jit import Vector
from bgpath.solver.null import Null
from bgpath.solver.state import Run


class Pricing:
    def __init__(self, null: Null) -> None:
        self._working = null.working

    def expect(self, lambdas: Vector) -> Vector:
        """The likely prices of the next lambdas."""
        return lambdas

    def solve(self, lambdas: Vector, tolerances: Vector, enough: float) -> Run:
        """`WorkingSet.solve`. The run's `lambdas` are the prices."""
        return self._working.solve(lambdas, tolerances, enough)

    def measure(self, lam: float) -> tuple[Run, float]:
        """The gap where a frozen working set stands."""
        run = self._working.solve(np.array([lam]), np.zeros(1))
        return run, float(run.gap[0])
