"""The lambdas of a path."""

from __future__ import annotations

from typing import Any

import numpy as np

from bgpath import checks
from bgpath.errors import InputError
from bgpath.runtime.jit import Vector
from bgpath.solver.null import Null

MAX_LAMBDAS = 100_000


class Grid:
    """The user's own lambdas, or a recipe that waits for lambda_max."""

    def __init__(self, lambdas: Any, n_lambdas: int, lambda_min_ratio: float | None) -> None:
        self._count = checks.count("n_lambdas", n_lambdas, most=MAX_LAMBDAS)
        self._ratio = None if lambda_min_ratio is None else checks.number("lambda_min_ratio", lambda_min_ratio, 0, 1)
        self._given = None
        if lambdas is not None:
            given = checks.vector("lambdas", np.atleast_1d(lambdas), unit="entry")
            checks.require("lambdas", given, given >= 0, "non-negative", "entry")
            if not 1 <= len(given) <= MAX_LAMBDAS:
                raise InputError(f"lambdas must have from 1 to {MAX_LAMBDAS:,} entries, not {len(given):,}")
            self._given = np.unique(given)[::-1] + 0.0

    @property
    def automatic(self) -> bool:
        return self._given is None

    def lambdas(self, null: Null) -> Vector:
        """Falling and distinct."""
        if self._given is not None:
            return self._given
        if null.grid_start == 0:
            return np.zeros(1)
        tall = np.count_nonzero(null.problem.weights) >= null.problem.design.shape[1]
        return null.grid_start * (self._ratio or (1e-4 if tall else 1e-2)) ** np.linspace(0, 1, self._count)
