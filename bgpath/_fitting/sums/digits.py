"""How coarsely the sums were rounded, as their own digits show."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from bgpath._common.arrays import Matrix, Vector
from bgpath._fitting.sums.correlations import Correlations

_SAMPLED_ROWS = 32
_SAMPLED_VALUES = 2048
_MOST_DIGITS = 10  # more leave no more than the rounding that is always allowed
_RESCALED = 1e-14  # the relative error of a number that was multiplied by n, or by two norms, and divided again
COARSEST = 0.02  # in a correlation. Numbers with so few digits, such as 1 and 0.5, are made up and not rounded.
_FLOAT32_ERROR = 1e-6  # 16 roundings, since the sums may have been formed in float32 too
_FLOAT16_ERROR = 1e-3


def _are_whole(values: Matrix) -> Any:
    """For each row."""
    return (np.abs(values - np.rint(values)) <= _RESCALED * np.abs(values)).all(axis=-1)


def _half_units(values: Vector) -> Iterator[Vector]:
    """Each value's greatest error, if all were printed with the same decimals, or the same significant digits."""
    exponents = np.floor(np.log10(np.abs(values)) + _RESCALED)
    digits = np.arange(_MOST_DIGITS)[:, None]
    for leading in (exponents.max(), exponents):
        units = 10.0 ** (leading - digits)
        fits = _are_whole(values / units)
        if fits.any():
            yield np.broadcast_to(units[fits.argmax()] / 2, values.shape)


def _error(values: Vector, norms: Vector, n: float) -> float:
    """In units of `norms`. The values may have been stored as sums, as covariances or as correlations."""
    kept = np.flatnonzero(values)
    kept = kept[:: 1 + len(kept) // _SAMPLED_VALUES]
    if not len(kept):
        return 0.0
    values = values[kept]
    norms = norms[kept]
    error = 0.0
    for divisor in (1.0, n, max(n - 1, 1), norms):
        stored = values / divisor
        for half_units in _half_units(stored):
            error = max(error, float((half_units * divisor / norms).max()))
        if (np.abs(stored.astype(np.float32) - stored) <= _RESCALED * np.abs(stored)).all():
            error = max(error, _FLOAT32_ERROR)
    return error if error <= COARSEST else 0.0


def apparent_rounding(of: Correlations) -> tuple[float, float]:
    """The error that rounding may have left in a correlation of two columns, and in one with y. 0 if none shows."""
    sums = of.sums
    varying = np.flatnonzero(of.norms)
    rows = varying[:: 1 + len(varying) // _SAMPLED_ROWS]
    entries = sp.coo_array(sums.xtx[rows].astype(np.float64))
    i = rows[entries.row]
    j = entries.col
    with np.errstate(all="ignore"):
        norms = sums.n * of.norms[i] * of.norms[j]
        # A correlation matrix's diagonal is exact, whatever its digits.
        of_x = _error(np.where((i != j) & (norms > 0), entries.data, 0.0), norms, sums.n)
        norms = sums.n * np.outer(of.norms, of.y_norms).ravel()
        of_y = _error(np.where(norms > 0, sums.xty.ravel(), 0.0), norms, sums.n)
    return max(of_x, _FLOAT16_ERROR * (sums.xtx.dtype == np.float16)), of_y
