"""Class labels of any type, turned into numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bgpath.errors import InputError
from bgpath.runtime.jit import Flags, Indices


def encode(labels: NDArray[Any], counted: Flags) -> tuple[NDArray[Any], Indices]:
    """The sorted classes among the counted rows, and each row's place in them."""
    classes = np.unique(labels[counted])
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes[0].item()!r}, among the rows of positive weight")
    return classes, np.minimum(classes.searchsorted(labels), len(classes) - 1)
