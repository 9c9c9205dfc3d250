"""When a held-out score has stopped improving."""

from __future__ import annotations

import math
from typing import NamedTuple

from bgpath._common.arrays import Indices, Vector

# Relative differences between two scores that mean nothing.
_ROUNDING = 1e-12
_SOLVER_ERROR = 1e-6  # a concave penalty's model may stand still too, but is solved afresh at each lambda


class Patience(NamedTuple):
    """Runs out at the `limit`-th lambda after the best one.

    A lambda does not count if it is no test of the model: a score can stay flat for a long way and then improve. That
    is so for a count of errors until it first changes, and while the features stay the same, for the null model, for
    the AUC of a single feature, and for a whole refit.
    """

    limit: float  # it may be infinite
    is_refit: bool  # whether each model is the unpenalised fit on its features
    is_concave: bool = False
    n_seen: int = 0  # the lambdas seen, up to the one at which it ran out
    idle: int = 0  # those that have counted since the best
    best: float = math.inf
    last: float = math.nan
    last_size: int = -1
    has_moved: bool = False  # whether any score has differed from the first

    @property
    def left(self) -> float:
        """At least so many more lambdas are needed."""
        return self.limit - self.idle

    def after(self, errors: Vector, sizes: Indices) -> Patience:
        """For more models, with these scores, of which lower is better, and these numbers of features."""
        limit, is_refit, is_concave, n_seen, idle, best, last, last_size, has_moved = self
        tie = _SOLVER_ERROR if is_concave else _ROUNDING
        for error, size in zip(errors.tolist(), sizes.tolist(), strict=True):
            if idle >= limit:
                break
            is_tie = n_seen == 0 or abs(error - last) <= tie * abs(last) < math.inf
            has_moved = has_moved or not is_tie
            is_same_model = size == last_size and (is_tie or is_refit)
            if error < best:
                best = error
                idle = 0
            elif has_moved and not is_same_model:
                idle += 1
            n_seen += 1
            last = error
            last_size = size
        return Patience(limit, is_refit, is_concave, n_seen, idle, best, last, last_size, has_moved)
