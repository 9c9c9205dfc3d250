"""Tests of whether values read from X still have the moments that `prepare` found.

They take numbers in a kernel, and arrays with an entry for each column in Python.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bgpath._common.arrays import Vector
from bgpath.errors import InputError
from bgpath.runtime.jit import reduction, routine

if TYPE_CHECKING:
    from bgpath.designs.base import Moments, Scaling

_ROUNDING_PER_ROW = 8 * 2.0**-52  # several times the worst case of a sum, and of the stored moment
_EXTRA_ROWS = 100  # stand for the roundings that do not grow with the rows
_LARGEST_SCALE = 1e280  # beyond which a sum of unchanged values could overflow


class ChangedDataError(InputError):
    """X is no longer what was prepared. Unlike other refusals, it cannot be put down to one fold's rows."""


def changed(evidence: str) -> ChangedDataError:
    return ChangedDataError(
        f"X has changed since it was first read: {evidence}. Leave X and its file as they are while a fit runs, "
        "and call prepare again after any change"
    )


@routine
def implied_moments(mean: Any, spread: Any, centre: Any, inv_scale: Any) -> tuple[Any, Any, Any]:
    """The mean and the mean square of `(x - centre) * inv_scale`, and the scale of the rounding in that mean."""
    scaled_mean = (mean - centre) * inv_scale
    scaled_spread = spread * inv_scale
    mean_square = scaled_mean * scaled_mean + scaled_spread * scaled_spread
    return scaled_mean, mean_square, np.abs(mean) * inv_scale + np.abs(scaled_mean) + scaled_spread


@routine
def disagree(observed: Any, expected: Any, scale: Any, n: int) -> Any:
    """Whether two means of n terms of about this scale differ by more than rounding explains, or one is NaN."""
    tolerance = (n + _EXTRA_ROWS) * _ROUNDING_PER_ROW * scale
    return np.logical_not(np.abs(observed - expected) <= tolerance) & (scale < _LARGEST_SCALE)


@reduction
def sum_and_squares(values: Vector) -> tuple[float, float]:
    total = squares = 0.0
    for i in range(len(values)):
        total += values[i]
        squares += values[i] * values[i]
    return total, squares


@routine
def has_changed(total: float, squares: float, n: int, feature: int, moments: Moments, scaling: Scaling) -> bool:
    """Whether the sums over a scaled column of X contradict the moments that were found when X was prepared."""
    mean, mean_square, scale = implied_moments(
        moments.mean[feature], moments.std[feature], scaling.centre[feature], scaling.inv_scale[feature]
    )
    return disagree(total / n, mean, scale, n) or disagree(squares / n, mean_square, scale * scale, n)
