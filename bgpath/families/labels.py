"""Class labels of any type, turned into numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bgpath import checks
from bgpath.errors import InputError
from bgpath.runtime.jit import Flags, Indices


def as_labels(name: str, value: Any, n: int, unit: str = "row") -> NDArray[Any]:
    """A plain array of numbers or of text, with one label for each `unit` of X and none missing."""
    if np.ma.is_masked(value):
        raise InputError(f"{name} has a masked entry at {unit} {np.nonzero(np.ma.getmaskarray(value))[0][0]}")
    # Left to choose a list's dtype, NumPy would turn a NaN among text into the label "nan".
    labels = np.asarray(value, object if isinstance(value, list | tuple) else None)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.shape != (n,):
        raise InputError(
            f"{name} must have one label for each of the {n:,} {unit}s of X, but its shape is {labels.shape}"
        )
    if labels.dtype.kind in "OT":
        items = labels.tolist()
        text = np.array([isinstance(item, str) for item in items])
        plain = (
            text if text.any() else np.array([isinstance(item, int | float | np.number | np.bool_) for item in items])
        )
        checks.require(name, labels, plain, "all text or all numbers, with none missing", unit)
        labels = np.array(items)
    if labels.dtype.kind == "f":
        checks.require(name, labels, np.isfinite(labels), "finite", unit)
    return labels


def encode(labels: NDArray[Any], counted: Flags) -> tuple[NDArray[Any], Indices]:
    """The sorted classes among the counted rows, and each row's place in them."""
    classes = np.unique(labels[counted])
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes[0].item()!r}, among the rows of positive weight")
    return classes, np.minimum(classes.searchsorted(labels), len(classes) - 1)
