"""One column's moments, safe from overflow and from a mean far above the spread."""

from __future__ import annotations

import math

from numba.extending import register_jitable

from bgpath.runtime.jit import Vector, reduction, routine


# Minima vectorise only if NaN is ruled out. A NaN garbles this result, but still shows in the mean.
@register_jitable(_nrt=False, fastmath=True)
def _extremes(values: Vector, weights: Vector) -> tuple[float, float]:
    huge = 1.7976931348623157e308
    low, high = huge, -huge
    for i in range(len(values)):
        value, counts = values[i], weights[i] > 0
        low = min(low, value if counts else huge)
        high = max(high, value if counts else -huge)
    return low, high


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
