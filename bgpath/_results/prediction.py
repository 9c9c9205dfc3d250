"""From coefficients and new rows to predictions."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from bgpath._common.quick import replaced
from bgpath._tables.applying import NewRows
from bgpath._tables.by_sample import in_row_order
from bgpath._tables.covariates import check_height, in_rows_of, naming_covariates
from bgpath._tables.rows import without_missing
from bgpath._tables.schema import Schema
from bgpath.errors import InputError
from bgpath.families.base import Family
from bgpath.families.offsets import output_offsets, row_offsets
from bgpath.runtime.blas import serial_blas

Reals = NDArray[np.float64]

_NEVER_THREADED = 2048  # multiplications: BLAS keeps so short a product on its caller's thread by itself


def _is_full(matrix: sp.csr_array) -> bool:
    return bool(len(matrix.data) == matrix.shape[0] * matrix.shape[1] and matrix.has_canonical_format)


class Coefficients(NamedTuple):
    """Those of one or more models."""

    used: NDArray[np.int64]  # the features that any of them uses, in ascending order
    of: Callable[[NDArray[np.int64]], Reals]  # of some features: an array of shape (features, models, outputs)
    intercept: Reals  # (models, outputs)
    multi_output: bool  # whether predictions keep their axis for the outputs, even if there is only one

    @classmethod
    def of_path(cls, by_output: tuple[sp.csr_array, ...], intercept: Reals) -> Coefficients:
        in_use = np.zeros(by_output[0].shape[1], bool)
        for matrix in by_output:
            in_use[matrix.indices] = True
        used = in_use.nonzero()[0]
        # A path with no zeros, as ridge's, is a dense array already. Choosing from it then costs no pass over the rest.
        sources = [matrix.data.reshape(matrix.shape) if _is_full(matrix) else matrix for matrix in by_output]

        def of(features: NDArray[np.int64]) -> Reals:
            chosen = (source[:, features] for source in sources)
            return np.stack([(part.toarray() if sp.issparse(part) else part).T for part in chosen], axis=2)

        return cls(used=used, of=of, intercept=intercept.reshape(-1, len(by_output)), multi_output=intercept.ndim == 2)

    @classmethod
    def of_solution(cls, coef: Reals, intercept: Any) -> Coefficients:
        by_output = coef.reshape(-1, coef.shape[-1])
        is_used: Any = coef != 0 if coef.ndim == 1 else coef.any(axis=0)
        used = is_used.nonzero()[0]

        def of(features: NDArray[np.int64]) -> Reals:
            return by_output.take(features, axis=1).T[:, None]

        return cls(used=used, of=of, intercept=np.array(intercept, ndmin=2), multi_output=coef.ndim == 2)

    def of_covariates(self, coef: Reals) -> Coefficients:
        """Those of the same models' covariates, from their `covariate_coef`."""
        by_covariate = np.moveaxis(coef.reshape(*self.intercept.shape, coef.shape[-1]), 2, 0)
        return self._replace(used=np.flatnonzero(by_covariate.any(axis=(1, 2))), of=by_covariate.__getitem__)

    def constant_part(self, offset: Any, n: int) -> Reals:
        """The offset plus the intercept, of shape (rows, models, outputs)."""
        if self.multi_output:
            by_row = output_offsets(offset, n, self.intercept.shape[1])
        else:
            by_row = row_offsets(offset, n)[:, None]
        return by_row[:, None] + self.intercept

    def add_product(self, eta: Reals, features: NDArray[np.int64], values: Any) -> None:
        coef = self.of(features).reshape(len(features), -1)
        with serial_blas() if len(eta) * coef.size > _NEVER_THREADED else nullcontext():
            eta += (values @ coef).reshape(eta.shape)

    def add_products(self, eta: Reals, new_rows: NewRows) -> None:
        for places in new_rows.blocks():
            self.add_product(eta, self.used[places], new_rows.read(places))

    def squeezed(self, eta: Reals) -> Reals:
        return eta if self.multi_output else eta[:, :, 0]


def _add_covariates(
    eta: Reals, coefficients: Coefficients, schema: Schema, covariates: Any, row_labels: Any, unseen: str
) -> None:
    """A row that the rule for missing values leaves out gets NaN."""
    header, lacking = in_rows_of(row_labels, covariates, needed=schema.missing == "refuse")
    no_means = replaced(schema, means=np.full(len(schema.used), np.nan))  # so `absent=` is not offered as a remedy
    with naming_covariates():
        new_rows = NewRows(no_means, header, coefficients.used, unseen)
        check_height(new_rows.height, len(eta))
        coefficients.add_products(eta, new_rows)
    eta[new_rows.incomplete if lacking is None else new_rows.incomplete | lacking] = np.nan


def new_linear_predictor(
    coefficients: Coefficients,
    schema: Schema,
    X: Any,
    by_row: dict[str, Any],
    unseen: str,
    absent: str,
    covariates: Any = None,
    covariate_coef: Reals | None = None,
) -> tuple[Reals, dict[str, Any]]:
    """By row, model and any output, with NaN in rows that the rule for missing values leaves out.

    `by_row` holds the offset and any other arguments with a value for each row. They are returned with no gaps.
    """
    new_rows = NewRows(schema, X, coefficients.used, unseen, absent)
    by_row, lacking = in_row_order(new_rows.row_labels, by_row, needed=schema.missing == "refuse")
    left_out = new_rows.incomplete
    if schema.missing != "refuse":
        by_row, kept = without_missing(by_row, new_rows.height, lacking)
        left_out |= ~kept
    eta = coefficients.constant_part(by_row["offset"], new_rows.height)
    if covariates is not None and covariate_coef is not None and schema.covariates is not None:
        of_covariates = coefficients.of_covariates(covariate_coef)
        _add_covariates(eta, of_covariates, schema.covariates, covariates, new_rows.row_labels, unseen)
    coefficients.add_products(eta, new_rows)
    if schema.missing != "refuse":
        eta[left_out] = np.nan
    return coefficients.squeezed(eta), by_row


def on_scale(eta: Reals, scale: str, family: Family, classes: NDArray[Any] | None) -> NDArray[Any]:
    """A row that has no prediction gets NaN, or None for its class."""
    scales = ("response", "link") if classes is None else ("response", "link", "class")
    if scale not in scales:
        raise InputError(f"scale must be {' or '.join(map(repr, scales))} for the {family.name} family, not {scale!r}")
    if scale == "class" and classes is not None:
        predicted = classes[family.likeliest_class(eta)]
        unknown = np.isnan(eta[:, :, 0] if eta.ndim == 3 else eta)
        return np.where(unknown, np.array(None), predicted.astype(object)) if unknown.any() else predicted
    with np.errstate(invalid="ignore"):
        return eta if scale == "link" else family.mean(eta)
