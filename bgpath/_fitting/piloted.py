"""The adaptive lasso, once its weights are known: from its pilot, or from a checkpoint."""

from __future__ import annotations

from bgpath._common.arrays import Vector
from bgpath.penalties.l1 import L1


class Piloted(L1):
    """What an `Adaptive` becomes on some rows: the lasso, with its weights among the problem's penalty factors."""

    def __init__(self, name: str, weights: Vector) -> None:
        self._name = name
        self.adaptive_weights = weights

    def __repr__(self) -> str:
        return self._name
