"""A y that counts each class in each row, as glmnet takes it. A row's total multiplies its weight."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bgpath import checks
from bgpath._common.arrays import Matrix, Vector
from bgpath._common.frames import Names
from bgpath.errors import InputError
from bgpath.families.offsets import column_names
from bgpath.interfaces.loss import MAX_OUTPUTS

LARGEST_COUNT = 1e100


class Proportions(NamedTuple):
    classes: NDArray[Any]  # those that the rows of positive weight have
    shares: Matrix  # a column for each. A row sums to 1, or to 0 if it has no weight.
    names: Names | None  # the same classes, if y's columns have names


def is_table(y: Any) -> bool:
    shape = np.asarray(y, object).shape if isinstance(y, list | tuple) else np.shape(y)
    return len(shape) == 2 and shape[1] > 1


def checked_counts(y: Any, weights: Vector) -> Matrix:
    """With zeros in the rows of no weight."""
    try:
        counts = checks.real_array("y", y).astype(np.float64)
    except InputError as error:
        raise InputError(f"a y of several columns is the count of each class, so {error}") from None
    if len(counts) != len(weights):
        raise InputError(f"y has {len(counts):,} rows, but X has {len(weights):,}")
    if counts.shape[1] > MAX_OUTPUTS:
        raise InputError(f"y has {counts.shape[1]:,} columns; the limit is {MAX_OUTPUTS:,}")
    checks.require("y", counts, np.isfinite(counts), "finite")
    counts[~(weights > 0)] = 0
    checks.require("y", counts, (counts >= 0) & (counts <= LARGEST_COUNT), "counts or proportions, from 0 to 1e100")
    if not counts.any():
        raise InputError("every count in y is zero, among the rows of positive weight")
    return counts


def proportions_of(y: Any, weights: Vector) -> Proportions:
    """The classes are the names of y's columns, or else their numbers."""
    counts = checked_counts(y, weights)
    names = column_names(y)
    if names is not None and len(set(names)) < len(names):
        raise InputError(f"y has more than one column named {Counter(names).most_common(1)[0][0]!r}")
    totals = counts.sum(axis=1)
    checks.require("the sum of y's counts", totals, (totals > 0) | (weights == 0), "positive")
    present = counts.any(axis=0)
    classes = np.flatnonzero(present) if names is None else np.array(names)[present]
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes[0].item()!r}, among the rows of positive weight")
    shares = counts[:, present] / np.where(totals > 0, totals, 1)[:, None]
    return Proportions(classes=classes, shares=shares, names=None if names is None else tuple(map(str, classes)))
