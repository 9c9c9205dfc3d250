"""How far some sets of a root's columns are from dependent, which decides how much they magnify its errors.

Columns that are dependent but for rounding are taken to be exactly so, as the solver takes unpenalised ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dpocon, dpotrf

from bgpath._common.arrays import Flags, Indices, Matrix, Vector
from bgpath._fitting.gram_matrix import gram_error
from bgpath._solver.linalg.matrices import gram_of, independent_columns, inverses, to_correlations
from bgpath._tables.table import dense

AMPLE_EIGENVALUE = 1e-8  # with it, errors are hardly magnified, so a better bound is not sought
_CONDITION_MARGIN = 10  # LAPACK's estimate of a norm is nearly always within a factor of 3
_VALUES_AT_A_TIME = 1 << 22


def least_eigenvalue_of(upper: Matrix) -> float:
    """At most that of U'U, which is at least 1 over the 1-norm of its inverse."""
    return float(dpocon(upper, 1.0)[0]) / _CONDITION_MARGIN


def _correlations(X: Any) -> Matrix:
    correlations = gram_of(X, np.ones(X.shape[0]))
    to_correlations(correlations)
    return correlations


def _independent(correlations: Matrix) -> tuple[Indices, Matrix]:
    return independent_columns(correlations, gram_error(0, len(correlations)))


def _by_halving(correlations: Matrix, supports: Flags, most_rank: int) -> Vector:
    """The least eigenvalue of all the supports' columns together serves for each. If it is small, take half of them."""
    columns = np.flatnonzero(supports.any(axis=0))
    if not len(columns):
        return np.ones(len(supports))
    is_one_support = bool((supports == supports[0]).all())
    if is_one_support or len(columns) <= most_rank:
        own = correlations[np.ix_(columns, columns)]
        upper, failed = dpotrf(own.T)
        eigenvalue = 0.0 if failed else least_eigenvalue_of(upper)
        if eigenvalue < AMPLE_EIGENVALUE and is_one_support:
            eigenvalue = least_eigenvalue_of(_independent(own)[1].T)
        if eigenvalue >= AMPLE_EIGENVALUE or is_one_support:
            return np.full(len(supports), eigenvalue)
    return np.concatenate([_by_halving(correlations, half, most_rank) for half in np.array_split(supports, 2)])


def least_eigenvalues(X: Any, supports: Flags) -> Vector:
    """For each row of `supports`, at most the least eigenvalue of the correlations of those columns of X."""
    columns = np.flatnonzero(supports.any(axis=0))
    if not len(columns):
        return np.ones(len(supports))
    return _by_halving(_correlations(X[:, columns]), supports[:, columns], X.shape[0])


def largest_regression(X: Any, norms: Vector, on: Indices) -> float:
    """The greatest Euclidean norm of a column's standardised coefficients, when it is regressed `on` some columns.

    `norms` are the root mean squares of X's columns.
    """
    chosen, lower = _independent(_correlations(X[:, on]))
    on = on[chosen]
    regressors = X[:, on].T
    step = max(_VALUES_AT_A_TIME // len(on), 1)
    largest = 0.0
    for first in range(0, X.shape[1], step):
        some = slice(first, first + step)
        correlations = dense(regressors @ X[:, some]) * inverses(norms[some]) / (X.shape[0] * norms[on, None])
        largest = max(largest, np.linalg.norm(cho_solve((lower, True), correlations), axis=0).max())
    return float(largest)
