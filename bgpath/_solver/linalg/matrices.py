"""The working set's columns as NumPy and SciPy matrices, for the rare analyses that are not worth a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs.columns import Columns
from bgpath.runtime.blas import serial_blas

_BLOCK = 1 << 21  # values that are made dense at a time
_NO_OUTLIER = 0.9  # a quantile
_DENSE = 0.05  # the share of non-zeros from which BLAS on dense blocks beats a sparse product


def as_sparse(columns: Columns, height: int) -> sp.csc_array:
    """Every column, placed in the rows of its own class. `height` is at least the number of rows of all classes.

    None may be packed, as no unpenalised column is.
    """
    every_row = np.arange(columns.height)
    entries = [slice(first, stop) for first, stop in zip(columns.start[:-1], columns.stop, strict=True)]
    lengths = columns.stop - columns.start[:-1]
    values = np.concatenate([columns.values[own] for own in entries])
    rows = [every_row if own.stop - own.start == columns.height else columns.rows[own] for own in entries]
    stacked_rows = np.concatenate(rows) + np.repeat(columns.first_row, lengths)
    return sp.csc_array((values, stacked_rows, np.append(0, lengths.cumsum())), (height, len(lengths)))


def typical_size(values: Vector) -> float:
    """A size that neither a few outliers nor many near zeros decide. It is 0 only if every value is."""
    sizes = np.abs(values[values != 0])
    return float(np.quantile(sizes, _NO_OUTLIER, method="lower")) if len(sizes) else 0.0


def gram_of(matrix: Any, row_scales: Vector) -> Matrix:
    """The inner products of the columns of a dense or sparse matrix, once its rows are scaled."""
    n, d = matrix.shape
    if sp.issparse(matrix):
        matrix = sp.csr_array(matrix)
        if matrix.nnz < _DENSE * n * d:
            scaled = sp.diags_array(row_scales) @ matrix
            return (scaled.T @ scaled).toarray()
    gram = np.zeros((d, d))
    height = max(_BLOCK // d, d)
    with serial_blas():
        for first in range(0, n, height):
            block = matrix[first : first + height]
            block = (block.toarray() if sp.issparse(block) else block) * row_scales[first : first + height, None]
            gram += block.T @ block
    return gram


def independent_columns(correlations: Matrix, least_pivot: float) -> tuple[Indices, Matrix]:
    """A largest set of columns whose pivots are at least this, and the lower Cholesky factor of their correlations.

    It uses LAPACK's pivoted factorisation. A slight tilt of the diagonal makes it prefer the earlier of two copies.
    """
    from scipy.linalg.lapack import dpstrf

    if not len(correlations):
        return np.empty(0, np.int64), correlations
    tilt = np.linspace(1, 0.999, len(correlations))
    with serial_blas():
        lower, pivots, rank, _ = dpstrf(correlations * np.outer(tilt, tilt), tol=least_pivot, lower=True)
    chosen = pivots[:rank].astype(np.int64) - 1
    return chosen, np.tril(lower[:rank, :rank]) / tilt[chosen, None]


def to_correlations(gram: Matrix) -> Vector:
    """Scale a Gram matrix, in place, to a unit diagonal. Returns the scales, which are 0 for empty columns."""
    norms = np.sqrt(gram.diagonal())
    scales = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
    gram *= scales
    gram *= scales[:, None]
    return scales


def inverses(norms: Vector) -> Vector:
    return np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)


def root_of(gram: Matrix, norms: Vector) -> Matrix:
    """An R with R'R = gram, which is overwritten. It is a pivoted Cholesky factor, and stops at the rank."""
    from scipy.linalg.lapack import dpstrf

    inverse_norms = inverses(norms)
    gram *= inverse_norms
    gram *= inverse_norms[:, None]
    with serial_blas():
        lower, pivots, rank, _ = dpstrf(gram.T, tol=len(gram) * np.finfo(float).epsneg, lower=True, overwrite_a=True)
    columns = np.tril(lower[:, :rank])[pivots.argsort()]
    columns *= norms[:, None]
    return columns.T
