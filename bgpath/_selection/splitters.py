"""Asking a scikit-learn splitter for its folds. It sees the user's own X and y."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp

from bgpath._common import frames
from bgpath._selection.metrics import Observed
from bgpath.checks import as_labels
from bgpath.designs.base import Design

_STRATIFIED = ("StratifiedKFold", "StratifiedGroupKFold", "RepeatedStratifiedKFold", "StratifiedShuffleSplit")


class _DesignAsArray:
    """A prepared X for a splitter to index. Most only ask its length, so nothing is read until one does."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self.shape = design.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        wanted = np.arange(self.shape[1])[columns]
        distinct = np.unique(wanted)
        values = self._design.take(distinct)
        values = values.toarray() if sp.issparse(values) else np.asarray(values)
        return values[:, distinct.searchsorted(wanted)][rows]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self[:], dtype)


def splits_of(splitter: Any, X: Any, observed: Observed, groups: Any) -> list[Any]:
    X = _DesignAsArray(X) if isinstance(X, Design) else X
    y = observed.spec.y
    grouping = () if groups is None else (as_labels("groups", groups, len(observed.weights)),)
    if observed.family.has_events and frames.is_from(splitter, "sklearn.model_selection", *_STRATIFIED):
        y = observed.stratification()  # it would take each distinct row of a Surv for a class
    elif observed.family.reads_labels or observed.family.has_events:
        # A stratified splitter refuses proportions and survival times. It then gets the likelier class, or the event.
        with suppress(ValueError):
            return list(splitter.split(X, y, *grouping))
        y = observed.stratification()
    return list(splitter.split(X, y, *grouping))
