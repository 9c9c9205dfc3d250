"""Exponentials and logarithms without calls or branches, so that they vectorise. Numba's own call the C library.

All are within a few units in the last place.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath.runtime.jit import inlined

_LOG2 = 0.6931471805599453
_INVERSE_LOG2 = 1.4426950408889634
# log(2) in two parts. The first ends in zero bits, so that its product with an exponent is exact.
_LOG2_HIGH = 0.6931471803691238
_LOG2_LOW = 1.9082149292705877e-10
# 1.5 * 2^52 + 1023. Adding it to a whole number k leaves k + 1023, the biased exponent of 2^k, in the lowest bits.
_EXPONENT_SHIFTER = 6755399441056767.0
_MANTISSA_BITS = 52
_SQRT2_LESS_ONE = 0.41421356237309503
_BITS_OF_HALF_SQRT2 = 0x3FE6A09E667F3BCD


@inlined
def _exp_parts(x: float) -> tuple[float, float]:
    """2^k and exp(r) - 1, where x = k log(2) + r, once x is clipped to the range from -708 to 709.

    |r| <= log(2) / 2, where the Taylor series to the 13th power is enough.
    """
    clipped = -708.0 if x < -708 else 709.0 if x > 709 else x
    k = np.rint(clipped * _INVERSE_LOG2)
    r = clipped - k * _LOG2_HIGH - k * _LOG2_LOW
    last = 1 / 6227020800
    tail = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600 + r * last))))
    middle = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * tail)))
    series = r + r * r * (1 / 2 + r * (1 / 6 + r * middle))
    biased_exponent = np.float64(k + _EXPONENT_SHIFTER).view(np.int64)
    return float(np.int64(biased_exponent << _MANTISSA_BITS).view(np.float64)), float(series)


@inlined
def exp(x: float) -> float:
    """Gives 0 below -708, and infinity above 709."""
    power_of_two, series = _exp_parts(x)
    return 0.0 if x < -708 else math.inf if x > 709 else power_of_two + power_of_two * series


@inlined
def expm1(x: float) -> float:
    """exp(x) - 1, without cancellation near 0. Beside `exp` of the same x it costs next to nothing."""
    power_of_two, series = _exp_parts(x)
    return math.inf if x > 709 else (power_of_two - 1) + power_of_two * series


@inlined
def _twice_atanh(s: float) -> float:
    """log((1 + s) / (1 - s)), by its series, for |s| <= 0.172."""
    q = s * s
    tail = 1 / 11 + q * (1 / 13 + q * (1 / 15 + q * (1 / 17 + q * (1 / 19 + q * (1 / 21)))))
    return 2 * s + 2 * s * q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * tail))))


@inlined
def log1p(x: float) -> float:
    """log(1 + x), for 0 <= x <= 1 only. Above sqrt(2), 1 + x is halved first and log(2) is added back."""
    halved = x > _SQRT2_LESS_ONE
    s = (x - 1 if halved else x) / (x + 3 if halved else x + 2)
    return _twice_atanh(s) + (_LOG2 if halved else 0.0)


@inlined
def log(x: float) -> float:
    """k log(2) + log(m), where x = 2^k m and m is within a factor of sqrt(2) of 1. For x from 1e-307 up, or NaN."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _BITS_OF_HALF_SQRT2) >> _MANTISSA_BITS
    m = float(np.int64(bits - (k << _MANTISSA_BITS)).view(np.float64))
    return float(np.int32(k)) * _LOG2 + _twice_atanh((m - 1) / (m + 1)) if x < math.inf else x
