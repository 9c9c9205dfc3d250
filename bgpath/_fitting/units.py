"""What turns a solver's coefficients into the user's."""

from __future__ import annotations

from typing import NamedTuple

from bgpath._common.arrays import Vector
from bgpath._solver.problem import Problem
from bgpath.designs.base import Scaling


class Units(NamedTuple):
    """These parts of a `Problem` and of its `Response`. A fold that is solved on its Gram matrix has no others."""

    scaling: Scaling
    spread: Vector
    shift: Vector
    unit: float

    @classmethod
    def of(cls, problem: Problem) -> Units:
        response = problem.response
        return cls(scaling=problem.scaling, spread=problem.spread, shift=response.shift, unit=response.unit)
