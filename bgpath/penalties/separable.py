"""A user's own phi, compiled and checked."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from bgpath.errors import InputError
from bgpath.penalties.coordinatewise import Coordinatewise
from bgpath.runtime.jit import Vector, kernel

Scalar = Callable[[float], float]

_SIZES = np.concatenate(([0], np.geomspace(1e-6, 1e6, 2401)))  # where phi is checked
_SAFE = 20  # phi must be finite up to here; further out it may overflow, as exp does
_ROUNDING = 1e-9


def _compile(name: str, function: Any) -> Any:
    if not callable(function):
        raise InputError(f"Separable's {name} must be a function of one number, not {function!r}")
    function = getattr(function, "py_func", function)
    try:
        inner = function if not hasattr(function, "__code__") else numba.njit(function, error_model="numpy")
        return numba.njit("float64(float64)", error_model="numpy")(lambda t: inner(t))
    except Exception as error:
        raise InputError(f"Numba cannot compile Separable's {name} as a function of one float") from error


def _assemble(value: Scalar, slope: Scalar, curvature: Scalar | None) -> Any:
    def difference(t: float) -> float:
        # So narrow that at a kink Newton's method sees a wall, and leaves the coefficient there.
        step = 1e-9 * t + 1e-300
        return (slope(t + step) - slope(t - step if t > 0 else 0.0)) / (2 * step)

    bend, at_zero = curvature or numba.njit(difference), value(0.0)

    def shape(t: float, parameters: Vector) -> tuple[float, float, float]:
        rise, rate = value(t) - at_zero, slope(t)
        if abs(rise) < 1e-5 * abs(at_zero):  # too much has cancelled: integrate the slope instead
            rise = t * (slope(0.0) + 4 * slope(t / 2) + rate) / 6
        return rise, rate, max(bend(t), 0.0)

    return kernel(shape, cached=False)


def _refuse_if(bad: Any, sizes: Vector, reason: str) -> None:
    if np.any(bad):
        raise InputError(f"Separable: {reason} near t = {sizes[np.argmax(bad)]:.3g}")


def _check(value: Scalar, slope: Scalar, curvature: Scalar | None) -> float:
    """Refuse a phi that is not convex and increasing or disagrees with its derivatives. Returns B."""
    values, slopes = (np.array([function(t) for t in _SIZES]) for function in (value, slope))
    finite = np.isfinite(values) & np.isfinite(slopes)
    _refuse_if(~finite & (_SIZES <= _SAFE), _SIZES, "the value or the slope is not finite")
    stop = len(finite) if finite.all() else finite.argmin()
    sizes, values, slopes = _SIZES[:stop], values[:stop], slopes[:stop]
    if not slopes[0] > 0:
        raise InputError(f"Separable: the slope at zero must be positive, but it is {slopes[0]:g}")
    _refuse_if(slopes[1:] < slopes[:-1] * (1 - _ROUNDING), sizes[1:], "phi is not convex: its slope falls")

    # The secant of a convex function lies between its slopes at the two ends.
    widths = np.diff(sizes)
    secants, blur = np.diff(values) / widths, 1e-14 * (1 + np.abs(values[1:])) / widths + 1e-7 * slopes[1:]
    outside = (secants < slopes[:-1] - blur) | (secants > slopes[1:] + blur)
    _refuse_if(outside, sizes[1:], "the slope is not the derivative of the value")

    if curvature is not None:
        bends = np.array([curvature(t) for t in sizes])
        secants, blur = np.diff(slopes) / widths, _ROUNDING * slopes[1:] / widths
        least, most = np.minimum(bends[:-1], bends[1:]), np.maximum(bends[:-1], bends[1:])
        inside = (secants >= 0.9 * least - blur) & (secants <= 1.1 * most + blur)
        _refuse_if(~inside, sizes[1:], "the curvature (which may be left out) is not the slope's derivative")

    settled = slopes[-1] <= slopes[sizes.searchsorted(sizes[-1] / 2)] * (1 + 1e-5)
    return float(slopes[-1]) if settled else math.inf


class Separable(Coordinatewise):
    """The sum of your own phi(|w_i|), given as scalar functions that Numba can compile.

    phi must be convex on t >= 0 with a positive slope at zero, and may have kinks, where `slope` gives either
    side's. `curvature` is optional. They are checked against each other from t = 0 to 1e6, and B is the slope
    there, or infinite if that is still growing.
    """

    def __init__(self, value: Scalar, slope: Scalar, curvature: Scalar | None = None) -> None:
        self._given = {"value": value, "slope": slope, "curvature": curvature}
        value, slope = _compile("value", value), _compile("slope", slope)
        curvature = None if curvature is None else _compile("curvature", curvature)
        self._slopes = slope(0.0), _check(value, slope, curvature)
        self._at_zero = value(0.0)
        self.shape = _assemble(value, slope, curvature)

    def parameters(self) -> dict[str, Any]:
        return self._given

    def constants(self) -> tuple[float, ...]:
        return ()

    def slope_range(self) -> tuple[float, float]:
        return self._slopes

    def is_linear(self) -> bool:
        return False  # phi may bend beyond where it was checked

    def at_zero(self) -> float:
        return self._at_zero

    def __reduce__(self) -> tuple[Any, ...]:
        return Separable, tuple(self._given.values())  # addresses do not survive a copy
