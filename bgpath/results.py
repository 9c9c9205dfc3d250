"""What a fit returns."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from bgpath import checks, families
from bgpath.archive import Storable
from bgpath.designs.base import Design
from bgpath.errors import InputError

Reals = NDArray[np.float64]


def _predict(X: Any, coef: sp.csr_array, intercept: Reals, family: str, offset: Any, scale: str) -> Reals:
    """One column of predictions for each row of `coef`. Only the columns of X that are used are read."""
    if scale not in ("response", "link"):
        raise InputError(f"scale must be 'response' or 'link' for the {family} family, not {scale!r}")
    X = X if isinstance(X, Design) else checks.matrix(X)
    if X.shape[1] != coef.shape[1]:
        raise InputError(f"X has {X.shape[1]:,} columns, but the model was fitted on {coef.shape[1]:,}")
    used = np.unique(coef.indices)
    columns = X.take(used) if isinstance(X, Design) else (X.tocsc() if sp.issparse(X) else X)[:, used]
    if not np.isfinite(columns.data if sp.issparse(columns) else columns).all():
        entries = sp.coo_array(columns.astype(np.float64))
        bad = np.isfinite(entries.data).argmin()
        raise InputError(f"X holds {entries.data[bad]} at row {entries.row[bad]}, column {used[entries.col[bad]]}")
    eta = np.asarray(columns @ coef[:, used].toarray().T, np.float64) + intercept
    if offset is not None:
        eta += checks.vector("offset", offset, X.shape[0])[:, None]
    return eta if scale == "link" else families.resolve(family).mean(eta)


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Storable):
    """The model at one lambda, in the units of the user's X."""

    lam: float
    coef: Reals
    intercept: float
    gap: float  # a proved bound on the objective's excess, as a share of the null objective
    deviance_ratio: float
    tol: float
    family: str
    penalty: str
    feature_names: tuple[str, ...] | None = None

    @property
    def converged(self) -> bool:
        return bool(self.gap <= self.tol)

    @property
    def support(self) -> NDArray[np.intp]:
        """The columns with a non-zero coefficient."""
        return np.flatnonzero(self.coef)

    def predict(self, X: Any, offset: ArrayLike | None = None, scale: str = "response") -> Reals:
        """One prediction for each row of X, on the "response" or the "link" scale."""
        return _predict(X, sp.csr_array(self.coef[None]), np.array([self.intercept]), self.family, offset, scale)[:, 0]

    def __repr__(self) -> str:
        return (
            f"<Solution: {self.family}, {self.penalty}, lambda {self.lam:.4g}, "
            f"{len(self.support):,} of {len(self.coef):,} features, gap {self.gap:.1e}>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Path(Storable):
    """The models at K falling lambdas, in the units of the user's X. `path[k]` is one of them."""

    lambdas: Reals
    coef: sp.csr_array  # (K, d)
    intercept: Reals
    gap: Reals
    deviance_ratio: Reals
    tol: float
    stop_reason: str  # "grid", "deviance", "max_features" or "null"
    family: str
    penalty: str
    feature_names: tuple[str, ...] | None = None

    @property
    def converged(self) -> NDArray[np.bool_]:
        return self.gap <= self.tol

    @property
    def n_nonzero(self) -> NDArray[np.int64]:
        return np.diff(self.coef.indptr).astype(np.int64)

    def __len__(self) -> int:
        return len(self.lambdas)

    def __iter__(self) -> Iterator[Solution]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, k: int) -> Solution:
        k = range(len(self))[operator.index(k)]
        return self._solution(np.array([k]), np.ones(1), float(self.lambdas[k]), float(self.gap[k]))

    def at(self, lam: float) -> Solution:
        """The model at `lam`, interpolated linearly between its neighbours on the grid.

        An interpolated model is not a proved one, so its gap is NaN. `bgpath.fit` solves any lambda exactly.
        """
        lam = checks.number("lam", lam, closed=True)
        if not len(self) or not self.lambdas[-1] <= lam <= self.lambdas[0]:
            raise InputError(f"lam = {lam:g} is outside this path, {self._range()}; bgpath.fit solves any lambda")
        k = int(np.count_nonzero(self.lambdas > lam))
        if self.lambdas[k] == lam:
            return self[k]
        share = (lam - self.lambdas[k]) / (self.lambdas[k - 1] - self.lambdas[k])
        return self._solution(np.array([k - 1, k]), np.array([share, 1 - share]), lam, np.nan)

    def _solution(self, rows: NDArray[np.int64], shares: Reals, lam: float, gap: float) -> Solution:
        coef, start = np.zeros(self.coef.shape[1]), self.coef.indptr
        for row, share in zip(rows, shares, strict=True):
            entries = slice(start[row], start[row + 1])
            coef[self.coef.indices[entries]] += share * self.coef.data[entries]
        intercept, ratio = float(shares @ self.intercept[rows]), float(shares @ self.deviance_ratio[rows])
        return Solution(lam, coef, intercept, gap, ratio, self.tol, self.family, self.penalty, self.feature_names)

    def predict(self, X: Any, offset: ArrayLike | None = None, scale: str = "response") -> Reals:
        """Predictions of shape (n, K), on the "response" or the "link" scale."""
        return _predict(X, self.coef, self.intercept, self.family, offset, scale)

    def check(self) -> None:
        fields = self.lambdas, self.intercept, self.gap, self.deviance_ratio
        if any(field.shape[0] != self.coef.shape[0] or field.dtype != np.float64 for field in fields):
            raise ValueError("its arrays do not hold one number for each lambda")

    def _range(self) -> str:
        return f"from {self.lambdas[0]:.4g} to {self.lambdas[-1]:.4g}" if len(self) else "which is empty"

    def __repr__(self) -> str:
        return (
            f"<Path: {self.family}, {self.penalty}, {len(self)} lambdas {self._range()}, up to "
            f"{self.n_nonzero.max(initial=0):,} of {self.coef.shape[1]:,} features, "
            f"worst gap {self.gap.max(initial=0):.1e}>"
        )
