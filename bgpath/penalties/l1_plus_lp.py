"""The paper's variation on the elastic net, in which the second norm is not squared."""

from __future__ import annotations

import numpy as np

from bgpath import checks
from bgpath.penalties.base import EVERY, Limits, Penalty, Term
from bgpath.penalties.blockwise import block_pressures, block_term
from bgpath.runtime.jit import Indices, Vector


class L1PlusLp(Penalty):
    """sum |w_i| + alpha * (sum |w_i|^p)^(1/p), for alpha > 0 and p > 1."""

    def __init__(self, alpha: float, p: float = 2) -> None:
        self.alpha, self.p = checks.number("alpha", alpha), checks.number("p", p, 1)

    def value(self, sizes: Vector) -> float:
        top = sizes.max(initial=0) or 1.0
        return float(sizes.sum() + self.alpha * top * np.linalg.norm(sizes / top, self.p))

    def slopes(self, d: int) -> tuple[Vector, Vector]:
        return np.ones(d), np.full(d, 1 + self.alpha)

    def pressure(self, sizes: Vector, which: Indices | slice = EVERY) -> Vector:
        return sizes  # anywhere but at w = 0, the second norm has no slope along a zero coefficient

    def lambda_max(self, sizes: Vector, which: Indices) -> float:
        out, everything = np.zeros(len(sizes)), np.arange(len(sizes))
        block_pressures(sizes, everything, np.array([len(sizes)]), np.array([self.alpha]), 1.0, self.p, out)
        return float(out.max(initial=0))

    def term(self, which: Indices, classes: Indices, limits: Limits) -> Term:
        return block_term(classes, np.full(len(which), self.alpha), 1.0, self.p, limits, thorough=False)
