"""Dense columns rounded to int8, with the exact size of the rounding error.

A scan reads an eighth of the bytes of float64, in column order whatever order X has, and multiplies in
integers. Cauchy-Schwarz on the two rounding errors, the column's and the residual's, bounds what that loses.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bgpath.designs.base import report
from bgpath.runtime.jit import Indices, Matrix, Vector, inlined, kernel, reduction, routine
from bgpath.runtime.simd import LINE, aligned, dot_tile, padded, prefetch, put_four

# A column's record: x = MIDDLE + STEP * (codes + errors), and ERROR is the Euclidean norm of the errors.
MEAN, SPREAD, MIDDLE, STEP, ERROR = range(5)

CODE_MULTIPLE = 32  # codes are padded to whole vector registers
_LARGEST_RESIDUAL, _SPAN = 8191, 2048  # 127 * 8191 * 2048 stays within int32
_AHEAD = 4096  # bytes of codes to prefetch


class Probe(NamedTuple):
    """Residuals rounded to int16: r = unit * codes + errors."""

    codes: NDArray[np.int16]  # padded to a multiple of four residuals
    unit: float
    code_sums: Vector  # of unit * codes
    sums: Vector  # of r
    norm: float  # the largest Euclidean norm of unit * codes
    error: float  # that of the errors, times sqrt(n) to turn a column's spread into its norm


@inlined
def _nearest(value: float, middle: float, gain: float) -> tuple[Any, float]:
    """A code and its error, kept apart so that they are never reordered."""
    exact = (value - middle) * gain
    return np.int32(np.rint(exact)), exact - np.rint(exact)


@reduction
def _round(values: Vector, middle: float, gain: float, codes: NDArray[Any]) -> float:
    squares = 0.0
    for i in range(len(values)):
        codes[i], error = _nearest(values[i], middle, gain)
        squares += error * error
    return math.sqrt(squares)


@routine
def encode(values: Vector, middle: float, step: float, codes: NDArray[np.int8]) -> float:
    """Write one column's codes, and return the norm of their errors."""
    return _round(values, middle, 1 / step if step > 0 else 0.0, codes)


@routine
def grid(low: float, high: float) -> tuple[float, float]:
    """The MIDDLE and STEP whose codes span a column. They are exact for indicators and allele counts."""
    middle = low / 2 + high / 2
    return middle, max(high - middle, middle - low) / 127


def probe(residuals: Matrix, n: int) -> Probe:
    residuals = residuals[:, :n]
    unit = float(np.abs(residuals).max()) / _LARGEST_RESIDUAL or 1.0
    exact = residuals / unit
    rounded = np.rint(exact)
    codes = aligned((padded(len(residuals), 4), padded(n, CODE_MULTIPLE)), np.int16)
    codes[: len(residuals), :n] = rounded
    norm, error = (unit * math.sqrt(np.einsum("ij,ij->i", a, a).max()) for a in (rounded, exact - rounded))
    return Probe(codes, unit, unit * rounded.sum(axis=1), residuals.sum(axis=1), norm, error * math.sqrt(n))


@kernel
def scan(
    codes: NDArray[np.int8],
    places: Indices,
    which: Indices,
    records: Matrix,
    centre: Vector,
    probe: Probe,
    tile: Matrix,
    out: Matrix,
) -> None:
    """`Design.scan` for columns `which`, whose codes are rows `places`. `tile` is scratch for four columns."""
    height, count, last = codes.shape[1], len(probe.sums), len(which) - 1
    lead = 4 * (1 + _AHEAD // (4 * height))
    for at in range(0, len(which), 4):
        a, b = places[at] * height, places[min(at + 1, last)] * height
        c, d = places[min(at + 2, last)] * height, places[min(at + 3, last)] * height
        for ahead in range(at + lead, min(at + lead + 4, len(which))):
            for byte in range(0, min(height, _AHEAD), LINE):
                prefetch(codes, places[ahead] * height + byte)
        for first in range(0, height, _SPAN):
            starts, span = (a + first, b + first, c + first, d + first), min(_SPAN, height - first)
            for k in range(0, count, 4):
                r = k * height + first
                sums = dot_tile(codes, starts, probe.codes, (r, r + height, r + 2 * height, r + 3 * height), span)
                put_four(tile[0, k:], sums[0:4], first > 0)
                put_four(tile[1, k:], sums[4:8], first > 0)
                put_four(tile[2, k:], sums[8:12], first > 0)
                put_four(tile[3, k:], sums[12:16], first > 0)
        for i in range(min(4, len(which) - at)):
            j, estimates = which[at + i], tile[i, :count]
            mean, step = records[MEAN, j], records[STEP, j]
            for k in range(count):
                shift = (records[MIDDLE, j] - mean) * probe.code_sums[k] + (mean - centre[j]) * probe.sums[k]
                estimates[k] = step * probe.unit * estimates[k] + shift
            # The constant covers float64's own rounding.
            slack = step * (records[ERROR, j] + 1e-9) * probe.norm + records[SPREAD, j] * probe.error
            report(estimates, slack, out[at + i])
