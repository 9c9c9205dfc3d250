"""One column's moments, safe from overflow and from a mean far above the spread."""

from __future__ import annotations

import math

from bgpath.runtime.jit import Vector, inlined, reduction, routine
from bgpath.runtime.simd import extremes


@routine
def mask(values: Vector, weights: Vector, stand_in: float) -> None:
    """Overwrite the values that have no weight, however wild, with one that has."""
    for i in range(len(values)):
        values[i] = values[i] if weights[i] > 0 else stand_in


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


@inlined
def describe(values: Vector, weights: Vector, zeros: float) -> tuple[float, float, float, float]:
    """The lowest value, the highest, the mean and the spread. `zeros` is the weight of unlisted zeros.

    Values of no weight must have been masked or left out.
    """
    low, high = extremes(values)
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
