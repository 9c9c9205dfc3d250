"""Numerical checks of a user's loss, on some of the values of y that it is about to be fitted to."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Flags, Indices, Vector
from bgpath.errors import InputError
from bgpath.families.base import Reals

MOST_ROWS = 25  # evenly spaced among the distinct values of y, with both extremes
_DISTANCES = np.geomspace(1e-3, 10, 30)  # on either side of a row's first eta, and of its best
_AROUND = np.concatenate((-_DISTANCES, _DISTANCES))
_BETWEEN = np.linspace(-0.5, 1.5, 41)  # in units of the way from the one to the other
_STEP = 1e-4  # of a difference quotient, in units of the distance to the nearer of the two
_LEAST_STEP = 1e-9  # of |eta|, so that its rounding does not matter
_ROUNDING = 1e-12  # of the largest value that a row's function takes, whose terms may cancel elsewhere
_SLOPE_ERROR = 1e-6
_CURVATURE_ERROR = 1e-2  # the gap does not depend on the curvature, so this only has to catch a slip


def _rows_to_check(y: Vector, counted: Flags) -> Indices:
    rows = np.flatnonzero(counted)
    distinct = rows[np.unique(y[rows], return_index=True)[1]]
    return distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), MOST_ROWS)).round().astype(int)]


def _is_derivative(function: Reals, derivative: Reals, widths: Reals, error: float) -> NDArray[np.bool_]:
    """Over each short interval, a secant lies between the derivatives at its ends. Those are along the last axis."""
    secants = (function[..., 1] - function[..., 0]) / widths
    blur = _ROUNDING * np.abs(function).max(axis=(1, 2))[:, None] / widths + error * np.abs(derivative).max(axis=2)
    return (derivative.min(axis=2) - blur <= secants) & (secants <= derivative.max(axis=2) + blur)


def check_loss(
    name: str, tabulate: Callable[[Reals, Reals], Reals], y: Vector, start: Vector, best: Vector, counted: Flags
) -> None:
    """Refuse a loss that is not finite, smooth and convex, or that disagrees with its derivatives.

    `start` is each row's eta in the null model, and `best` is where its loss is least.
    """
    rows = _rows_to_check(y, counted)
    first = start[rows, None]
    last = best[rows, None]
    etas = np.sort(np.hstack((first + _AROUND, last + _AROUND, first + _BETWEEN * (last - first))))
    distances = np.minimum(np.abs(etas - first), np.abs(etas - last))
    steps = np.maximum(_STEP * np.maximum(distances, _DISTANCES[0]), _LEAST_STEP * np.abs(etas))
    ends = np.stack((etas - steps, etas + steps), axis=2)
    widths = ends[..., 1] - ends[..., 0]
    loss, slope, curvature = terms = tabulate(y[rows, None, None], ends)

    def require(good: NDArray[np.bool_], fault: str) -> None:
        if not good.all():
            k, place = np.argwhere(~good)[0]
            where = f"for y = {y[rows[k]]:g} at row {rows[k]}, near eta = {etas[k, place]:.4g}"
            raise InputError(f"the {name} family's {fault} {where}")

    for values, part in zip(terms, ("loss", "slope", "curvature"), strict=True):
        require(np.isfinite(values).all(axis=2), f"{part} is not finite")
    require(_is_derivative(loss, slope, widths, _SLOPE_ERROR), "slope is not the derivative of its loss")
    middle = slope.mean(axis=2)
    blur = _SLOPE_ERROR * np.abs(middle).max(axis=1, keepdims=True)
    require(middle >= np.maximum.accumulate(middle, axis=1) - blur, "loss is not convex: its slope falls")
    agrees = _is_derivative(slope, curvature, widths, _CURVATURE_ERROR)
    agrees &= curvature.any(axis=(1, 2))[:, None] | (middle == middle[:, :1])
    require(agrees, "curvature is not the derivative of its slope, or the loss has a kink,")
