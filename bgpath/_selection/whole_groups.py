"""Folds that keep groups of rows whole, and yet share out each class evenly."""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.runtime.jit import inlined, kernel


@inlined
def _overlap(held: Vector, shares: Vector) -> float:
    """Their inner product. Its rounding breaks near ties, so another order of the terms would change a seed's folds."""
    result = 0.0
    for k in range(len(held) - 1, -1, -1):
        result += held[k] * shares[k]
    return result


@kernel
def assign_greedily(order: Indices, shares: Matrix, held: Matrix, folds: Indices) -> None:
    """Each group in `order` joins the fold that has least of its classes so far, or else the fewest rows.

    `shares` has each group's share of each class. `held` has the same for each fold, and starts at zero.
    """
    n_folds, n_classes = held.shape
    for group in order:
        least = math.inf, math.inf
        for fold in range(n_folds):
            overlap = _overlap(held[fold], shares[group])
            size = 0.0
            for k in range(n_classes):
                size += held[fold, k]
            if (overlap, size) < least:
                least = overlap, size
                folds[group] = fold
        for k in range(n_classes):
            held[folds[group], k] += shares[group, k]
