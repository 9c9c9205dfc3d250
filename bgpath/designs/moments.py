"""One column's moments, safe from overflow and from a mean far above the spread."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bgpath.runtime.jit import Vector, inlined, reduction, routine

_LARGEST = 0x7FEFFFFFFFFFFFFF  # the bits of the largest float64


@inlined
def _ordered(bits: Any) -> Any:
    """Turns a float's bits into an integer that sorts as the float does, and back again."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@routine
def _extremes(values: Vector, weights: Vector) -> tuple[Any, Any]:
    """Among the values of positive weight. Minima of integers vectorise, where those of floats do not."""
    low, high = _LARGEST, -_LARGEST
    for i in range(len(values)):
        key, counts = _ordered(np.float64(values[i]).view(np.int64)), weights[i] > 0
        low = min(low, key if counts else _LARGEST)
        high = max(high, key if counts else -_LARGEST)
    return np.int64(_ordered(low)).view(np.float64), np.int64(_ordered(high)).view(np.float64)


@reduction
def _weighted_sum(values: Vector, weights: Vector) -> float:
    total = 0.0
    for i in range(len(values)):
        total += weights[i] * values[i]
    return total


@routine
def _deviation(value: float, mean: float, gain: float) -> float:
    return (value - mean) * gain  # kept apart so that it is never reordered


@reduction
def _deviations(values: Vector, weights: Vector, mean: float, gain: float) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(values)):
        deviation = _deviation(values[i], mean, gain)
        weighted = weights[i] * deviation
        first += weighted
        second += weighted * deviation
    return first, second


@routine
def describe(values: Vector, weights: Vector, zeros: float) -> tuple[float, float, float, float]:
    """The lowest value, the highest, the mean and the spread. `zeros` is the weight of unlisted zeros."""
    low, high = _extremes(values, weights)
    if zeros > 0:
        low, high = min(low, 0.0), max(high, 0.0)
    mean = _weighted_sum(values, weights)
    if low == high:
        return low, high, low + 0 * mean, 0.0  # the product carries any NaN
    width = high - low
    first, second = _deviations(values, weights, mean, 1 / width)
    first -= zeros * (mean / width)
    second += zeros * (mean / width) ** 2
    return low, high, mean + first * width, width * math.sqrt(abs(second - first * first))
