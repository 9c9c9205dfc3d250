"""The lambdas of a path."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bgpath import checks
from bgpath._common.arrays import Vector
from bgpath._common.quick import all_true
from bgpath._solver.null_model import NullModel
from bgpath._solver.path import trace
from bgpath.errors import InputError
from bgpath.interfaces.penalty import Transform

MAX_LAMBDAS = 100_000
MAX_EXTENSION = 8  # times n_lambdas, which is at least the 16 decades that float64 can tell apart
BLOCKS_PER_GRID = 4  # a grid grows by a quarter at a time: each block has a fixed cost, and most curves need only one

# Where the default grid ends, as a fraction of its start. These are glmnet's.
_WIDE_RATIO = 1e-2
_TALL_RATIO = 1e-4
# As fractions of the baseline loss, for the path of f that the grid of h(f) is mapped from.
_MAPPING_TOL = 1e-12
_MAPPING_LOSS = 1e-4  # well past where the path itself will end


def _falling(lambdas: Any) -> Vector:
    """A user's lambdas: checked, sorted downward, and distinct."""
    if type(lambdas) is float and 0 <= lambdas < math.inf:
        return np.array([lambdas + 0.0])
    given = checks.vector("lambdas", np.atleast_1d(lambdas), unit="entry")
    checks.require("lambdas", given, given >= 0, "non-negative", "entry")
    if not 1 <= len(given) <= MAX_LAMBDAS:
        raise InputError(f"lambdas must have from 1 to {MAX_LAMBDAS:,} entries, not {len(given):,}")
    return (given if all_true(given[1:] < given[:-1]) else np.unique(given)[::-1]) + 0.0


class Grid:
    """The user's own lambdas, or a recipe that waits for lambda_max."""

    def __init__(self, lambdas: Any, n_lambdas: int, lambda_min_ratio: float | None) -> None:
        self._count = checks.count("n_lambdas", n_lambdas, most=MAX_LAMBDAS)
        self._ratio = None if lambda_min_ratio is None else checks.number("lambda_min_ratio", lambda_min_ratio, 0, 1)
        self._given = None
        if lambdas is not None:
            self._given = _falling(lambdas)

    def settings(self) -> dict[str, Any]:
        """The arguments that decide it."""
        if self._given is not None:
            return {"lambdas": self._given}
        return {"n_lambdas": self._count, "lambda_min_ratio": self._ratio}

    @property
    def automatic(self) -> bool:
        return self._given is None

    @property
    def open_ended(self) -> bool:
        """Whether the user has left it to us where the grid ends."""
        return self.automatic and self._ratio is None

    @property
    def block_size(self) -> int:
        """How many lambdas cross-validation adds at a time."""
        return -(-self._count // BLOCKS_PER_GRID)

    def extended(self, lambdas: Vector) -> Vector:
        """This grid's `lambdas`, and all that may follow them at the same step."""
        if not self.automatic or len(lambdas) < 2:
            return lambdas
        if self.open_ended:
            count = min(MAX_EXTENSION * self._count, MAX_LAMBDAS - len(lambdas))
        else:  # only a mapped grid can have stopped short of lambda_min_ratio, and it has no first point
            count = self._count - 1 - len(lambdas)
        step = lambdas[-1] / lambdas[-2]
        further = lambdas[-1] * step ** np.arange(1, count + 1)
        return np.concatenate((lambdas, further[further > np.finfo(float).tiny]))

    def lambdas(self, null: NullModel) -> Vector:
        """Falling and distinct, in the user's units."""
        if self._given is not None:
            return self._given
        if null.grid_start == 0:
            return np.zeros(1)
        unit = null.problem.response.unit
        if null.only_rounding_left and null.lambda_max < np.inf:
            return np.array([unit * null.lambda_max])
        problem = null.problem
        weights = problem.penalty.adaptive_weights  # a pilot may leave few columns in
        n_columns = problem.design.shape[1] if weights is None else np.count_nonzero(weights < np.inf)
        default_ratio = _TALL_RATIO if problem.n_counted >= n_columns else _WIDE_RATIO
        steps = (self._ratio or default_ratio) ** np.linspace(0, 1, self._count)
        if null.transform is not None and not null.transform.slope(0.0) > 0:
            return unit * _mapped(null, null.transform, steps[1:] if len(steps) > 1 else 0.99 * steps)
        return unit * null.grid_start * steps


def _mapped(null: NullModel, transform: Transform, steps: Vector) -> Vector:
    """The grid for a penalty h(f) with h'(f(0)) = 0, for which no lambda gives the null model.

    It is the one whose effective lambdas are f's own grid, from the second point on: lambda = mu / h'(f(w(mu))).
    """
    inner = NullModel(null.problem, transformed=False)
    loss_target = _MAPPING_LOSS * inner.baseline_loss
    known = null.known_effective_lambdas
    for segment in trace(inner, inner.grid_start * steps, _MAPPING_TOL * inner.baseline_loss, loss_target, None):
        for effective, penalty in zip(segment.lambdas.tolist(), segment.penalty.tolist(), strict=True):
            slope = transform.slope(penalty)
            if slope > 0:
                known[effective / slope] = effective
        if segment.loss.min(initial=inner.objective) < loss_target:
            break
    return np.array(sorted(known, reverse=True) or [null.grid_start])
