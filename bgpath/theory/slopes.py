"""A and B, the two numbers through which the theory sees a penalty."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bgpath._results.path import Reals
from bgpath._solver.problem import Problem
from bgpath.errors import InputError
from bgpath.interfaces.penalty import Penalty
from bgpath.penalties.composed import Composed
from bgpath.penalties.elastic_net import ElasticNet


def slope_range(penalty: Penalty, d: int, which: Any = slice(None)) -> tuple[float, float]:
    """A and B over some of the d columns, if the theory covers them."""
    if not isinstance(penalty, Penalty):
        raise InputError(f"penalty must be a penalty object, such as bgpath.L1(), not {penalty!r}")
    least, greatest = penalty.slopes(d)
    return covered(penalty, least[which], greatest[which])


def covered(penalty: Penalty, least: Reals, greatest: Reals) -> tuple[float, float]:
    """The extremes of a penalty's slopes, or the reason why the theory has nothing to say of it."""
    if penalty.is_concave or penalty.adaptive_weights is not None:
        raise InputError(f"the theory needs a convex penalty that does not depend on the data, not {penalty!r}")
    A = float(least.min())
    B = float(greatest.max())
    if not A > 0:
        raise InputError(f"the theory needs a positive slope at zero, but {penalty!r} has A = 0")
    if not math.inf > B:
        hint = "; L1PlusLp is a relative of it that is covered" if isinstance(penalty, ElasticNet) else ""
        raise InputError(f"the theory needs a bounded slope, but {penalty!r} has B = inf{hint}")
    return A, B


def posed_slopes(problem: Problem) -> tuple[Reals, Reals]:
    """Each penalised column's A and B in the objective, factors included. Other columns' entries mean nothing."""
    inner = problem.penalty
    factor = problem.limits.factor
    least, greatest = inner.slopes(len(factor))
    if outer := inner.transform(
        factor, problem.n_penalty_terms
    ):  # h(f) starts at h'(f(0)); factors and outputs move f(0)
        while isinstance(inner, Composed):
            inner = inner.penalty
        least = inner.slopes(len(factor))[0] * outer.slope(0.0)
    factor = np.where(problem.screening_scale > 0, factor, 1.0)
    return least * factor, greatest * factor
