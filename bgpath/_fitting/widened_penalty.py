"""A penalty whose parameters are for X's columns, on a design that has covariates after those."""

from __future__ import annotations

from typing import Any

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._common.quick import replaced
from bgpath.errors import InputError
from bgpath.interfaces.directions import Directions
from bgpath.interfaces.grouping import Grouping
from bgpath.interfaces.penalty import EVERY, Penalty, Transform
from bgpath.interfaces.penalty_kernels import Limits, PenaltyKernels


def widened_penalty(penalty: Penalty, n_features: int, n_covariates: int) -> Penalty:
    """The same penalty on `n_features` columns, for a problem whose other columns have penalty factors of 0."""
    if not n_covariates or penalty.needs_pilot:  # the pilot's weights become penalty factors
        return penalty
    from bgpath.penalties.composed import Composed  # which a fit without covariates need not load

    if isinstance(penalty, Composed):
        return replaced(penalty, penalty=widened_penalty(penalty.penalty, n_features, n_covariates))
    try:
        penalty.check_size(n_features + n_covariates)
    except InputError:
        return _Widened(penalty, n_features, n_covariates)
    return penalty  # it has no parameter for each column


def _with_group_of_covariates(grouping: Grouping, n_covariates: int) -> Grouping:
    """They form one more group, the last. Its label is never shown."""
    return grouping._replace(
        labels=np.append(grouping.labels, grouping.labels[-1:]),
        of_column=np.append(grouping.of_column, np.full(n_covariates, len(grouping.labels))),
        weighted_by_rank=np.append(grouping.weighted_by_rank, grouping.weighted_by_rank[-1:]),
    )


def _forwarded(name: str) -> Any:
    """A property or method that has nothing to do with which column is which."""
    return property(lambda self: getattr(self._inner, name))


class _Widened(Penalty):
    """Unpenalised columns are never screened, so a list of columns to screen holds no covariate."""

    def __init__(self, inner: Penalty, n_features: int, n_covariates: int) -> None:
        self._inner = inner
        self._n_features = n_features
        self._n_covariates = n_covariates
        self._grouping = inner.grouping and _with_group_of_covariates(inner.grouping, n_covariates)

    is_separable = _forwarded("is_separable")
    flat_beyond = _forwarded("flat_beyond")
    one_copy_suffices = _forwarded("one_copy_suffices")
    ties_magnitudes = _forwarded("ties_magnitudes")
    lambda_max = _forwarded("lambda_max")
    initial_state = _forwarded("initial_state")

    def __repr__(self) -> str:
        return repr(self._inner)

    @property
    def grouping(self) -> Grouping | None:
        return self._grouping

    def _like(self, other: Penalty) -> Penalty:
        return self if other is self._inner else _Widened(other, self._n_features, self._n_covariates)

    def _padded(self, by_feature: Vector, value: float) -> Vector:
        return np.concatenate((by_feature, np.full(self._n_covariates, value)))

    def value(self, sizes: Vector) -> float:
        return self._inner.value(sizes[: self._n_features])

    def slopes(self, d: int) -> tuple[Vector, Vector]:
        least, greatest = self._inner.slopes(self._n_features)
        return self._padded(least, 1.0), self._padded(greatest, 1.0)

    def kkt_ratio(self, sizes: Vector, which: Indices | slice = EVERY) -> Vector:
        if isinstance(which, slice):
            return self._padded(self._inner.kkt_ratio(sizes[: self._n_features]), 0.0)
        return self._inner.kkt_ratio(sizes, which)

    def violators(self, sizes: Vector, level: float, which: Indices | slice = EVERY) -> Indices:
        return self._inner.violators(sizes[: self._n_features] if isinstance(which, slice) else sizes, level, which)

    def grid_surrogate(self) -> Penalty:
        return self._like(self._inner.grid_surrogate())

    def linearized(self, states: Matrix) -> Penalty:
        return self._like(self._inner.linearized(states))

    def at_origin(self, factor: Vector) -> float:
        by_term = factor.reshape(-1, self._n_features + self._n_covariates)
        return self._inner.at_origin(by_term[:, : self._n_features].ravel())

    def transform(self, factor: Vector, n_terms: int) -> Transform | None:
        return self._inner.transform(factor[: self._n_features], n_terms)

    def bind(self, which: Indices, outputs: Indices, limits: Limits) -> PenaltyKernels:
        """A covariate appears as an intercept does."""
        return self._inner.bind(np.where(which < self._n_features, which, -1), outputs, limits)

    def diagonalise(
        self, kernels: PenaltyKernels, coef: Vector, active: Indices, directions: Directions
    ) -> tuple[Directions, int]:
        return self._inner.diagonalise(kernels, coef, active, directions)
