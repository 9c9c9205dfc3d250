"""From coefficients and new rows to predictions."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from bgpath import checks, families
from bgpath.designs.base import Design
from bgpath.errors import InputError
from bgpath.families.base import offsets
from bgpath.families.multinomial import class_offsets

Reals = NDArray[np.float64]


def _used_columns(X: Any, used: NDArray[Any]) -> Any:
    columns = X.take(used) if isinstance(X, Design) else (X.tocsc() if sp.issparse(X) else X)[:, used]
    if not np.isfinite(columns.data if sp.issparse(columns) else columns).all():
        entries = sp.coo_array(columns.astype(np.float64))
        bad = np.isfinite(entries.data).argmin()
        raise InputError(f"X holds {entries.data[bad]} at row {entries.row[bad]}, column {used[entries.col[bad]]}")
    return columns


def linear_predictor(X: Any, coef: tuple[sp.csr_array, ...], intercept: Reals, offset: Any) -> Reals:
    """Of shape (rows, models), or (rows, models, classes) for several. Only the columns in use are read."""
    X = X if isinstance(X, Design) else checks.matrix(X)
    (n, d), (models, fitted) = X.shape, coef[0].shape
    if d != fitted:
        raise InputError(f"X has {d:,} columns, but the model was fitted on {fitted:,}")
    used = np.unique(np.concatenate([matrix.indices for matrix in coef]))
    columns, eta = _used_columns(X, used), np.empty((n, models, len(coef)))
    for k, matrix in enumerate(coef):
        eta[:, :, k] = columns @ matrix[:, used].toarray().T
    if len(coef) == 1:
        return eta[:, :, 0] + intercept + offsets(offset, n)[:, None]
    return eta + intercept + class_offsets(offset, n, len(coef))[:, None]


def on_scale(eta: Reals, scale: str, family: str, classes: NDArray[Any] | None) -> NDArray[Any]:
    scales = ("response", "link") if classes is None else ("response", "link", "class")
    if scale not in scales:
        raise InputError(f"scale must be {' or '.join(map(repr, scales))} for the {family} family, not {scale!r}")
    if scale == "class" and classes is not None:
        return classes[eta.argmax(axis=2) if eta.ndim == 3 else (eta > 0).astype(int)]
    return eta if scale == "link" else families.resolve(family).mean(eta)
