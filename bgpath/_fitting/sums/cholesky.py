"""Cholesky factors of a block's correlations, with and without pivoting.

Each is made in the array that it stays in, since fresh memory can take as long to get as the arithmetic takes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpstrf, dtrtri, dtrtrs

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._fitting.gram_matrix import gram_error
from bgpath._fitting.sums.correlations import BAND, ROUNDING, Block, Correlations, Entry, largest_entry
from bgpath.runtime.threads import in_chunks

EXACT = 1e-11  # what float64 can leave in a correlation that was formed with ordinary care
_SAFE_PIVOT = 1e-8  # an unpivoted factor with a smaller one may be that of a singular matrix
_HARMLESS_INVERSE = 20  # its largest entry: rounding that is magnified so little stays well within `gram_error`


class Factor(NamedTuple):
    """Rows whose products are a block's correlations, but for what was left unfactored."""

    room: Matrix  # the rows, with the block's columns in their own order, and then rows of zeros for the responses
    pivots: Indices  # the columns in which the rows are upper triangular
    triangle: Matrix  # those columns, as the leading part of a non-singular triangle
    error: float = 0.0  # the Frobenius norm of what is left
    worst: Entry = Entry()  # and its largest entry, by places in the block

    @property
    def rows(self) -> Matrix:
        return self.room[: len(self.pivots)]

    def solve(self, right: Matrix, *, transposed: bool = False) -> Matrix:
        """With the triangular columns, for a right side that has a row for each pivot."""
        padded = np.zeros((len(self.triangle), *right.shape[1:]))
        padded[: len(right)] = right
        return dtrtrs(self.triangle, padded, trans=int(transposed))[0][: len(right)]

    def left_of(self, j: int) -> Vector:
        """The weights of column j less its regression on the pivots."""
        weights = np.zeros(self.room.shape[1])
        weights[self.pivots] = -self.solve(self.rows[:, j])
        weights[j] += 1
        return weights


def _reduced(block: Block, upper: Matrix, rows: slice, columns: slice, shrinkage: float) -> Matrix:
    """The transpose of some correlations, less what the rows of the factor above them account for."""
    reduced = block.correlations(columns, rows, shrinkage)
    if rows.start:
        reduced -= upper[: rows.start, columns].T @ upper[: rows.start, rows]
    return reduced


def _finish_band(block: Block, upper: Matrix, rows: slice, shrinkage: float, threads: int) -> None:
    """Fill in some rows of the factor, to the right of their corner on the diagonal."""
    corner = np.asfortranarray(upper[rows, rows])
    inverse = dtrtri(corner)[0]
    # A product is quicker than a triangular solve and lets other threads run, but it magnifies rounding.
    multiplies = np.abs(inverse).max() <= _HARMLESS_INVERSE

    def finish(chunks: Iterator[slice]) -> None:
        for chunk in chunks:
            columns = slice(rows.stop + chunk.start, rows.stop + chunk.stop)
            reduced = _reduced(block, upper, rows, columns, shrinkage)
            upper[rows, columns] = (reduced @ inverse).T if multiplies else dtrtrs(corner, reduced.T, trans=1)[0]

    in_chunks(finish, len(block.columns) - rows.stop, BAND, threads)


def unpivoted(of: Correlations, block: Block, shrinkage: float) -> Factor | None:
    """None unless the block is plainly positive definite, once its correlations are multiplied by 1 - `shrinkage`.

    It goes by bands of rows. Unlike one call of LAPACK, that gives the same bits on any threads, and obeys Ctrl-C.
    """
    size = len(block.columns)
    height = size + len(of.y_norms)
    upper = np.zeros((height, height), order="F")
    for first in range(0, size, BAND):
        rows = slice(first, min(first + BAND, size))
        corner, failed = dpotrf(_reduced(block, upper, rows, rows, shrinkage).T, overwrite_a=True)
        if failed or not corner.diagonal().min() ** 2 > (0 if shrinkage else _SAFE_PIVOT):
            return None
        upper[rows, rows] = corner
        if rows.stop < size:
            _finish_band(block, upper, rows, shrinkage, of.threads)
    np.fill_diagonal(upper[size:, size:], 1)
    return Factor(room=upper[:, :size], pivots=np.arange(size), triangle=upper)


def _make_copies_equal(block: Block, rows: Matrix, order: Indices) -> None:
    """The solver lets only one of some equal columns enter, so they must not come to differ by rounding."""
    for first in range(len(rows), len(order), BAND):
        band = order[first : first + BAND]
        correlations = block.correlations(band)
        originals = order[(np.abs(correlations) >= 1 - ROUNDING)[:, order].argmax(axis=1)]
        signs = np.sign(correlations[np.arange(len(band)), originals])
        # A correlation of 1 still allows a difference of 1e-8, which shows in those with other columns.
        differences = np.abs(correlations - signs[:, None] * block.correlations(originals)).max(axis=1)
        copies = (originals != band) & (differences <= ROUNDING)
        rows[:, band[copies]] = signs[copies] * rows[:, originals[copies]]


def what_is_left(
    of: Correlations, block: Block, rows: Matrix, rest: Indices, shrinkage: float = 0.0
) -> tuple[float, Entry]:
    """`Factor.error` and `Factor.worst` for these rows, among the `rest` of the columns, which ascend."""
    squares = np.zeros(len(rest))
    worst = [Entry()]

    def measure(chunks: Iterator[slice]) -> None:
        for chunk in chunks:
            band = rest[chunk]
            later = slice(band[0], rows.shape[1])
            left = block.correlations(band, later, shrinkage)
            left -= rows[:, band].T @ rows[:, later]
            squares[chunk] = 2 * np.einsum("ij,ij->i", left, left)
            worst.append(largest_entry(left, band, np.arange(later.start, later.stop)))

    in_chunks(measure, len(rest), BAND, of.threads)
    return float(np.sqrt(squares.sum())), max(worst)


def pivoted(of: Correlations, block: Block, shrinkage: float) -> Factor:
    """It stops where no pivot is left above rounding, whether the block is singular or indefinite."""
    size = len(block.columns)
    upper = np.zeros((size, size), order="F")
    for first in range(0, size, BAND):
        columns = slice(first, min(first + BAND, size))
        upper[: columns.stop, columns] = block.correlations(columns, slice(0, columns.stop), shrinkage).T
        upper[columns, columns] = np.triu(upper[columns, columns])
    upper, order, rank, _ = dpstrf(upper, tol=gram_error(0, size), overwrite_a=True)
    order = order.astype(np.int64) - 1
    most = of.sums.most_rank
    if rank > most and upper[most, most] ** 2 <= EXACT:  # the rest is rounding
        rank = most

    room = np.zeros((max(min(most, size + len(of.y_norms)), rank), size), order="F")
    room[:rank, order] = upper[:rank]
    if of.strongest.size >= 1 - ROUNDING and not shrinkage:
        _make_copies_equal(block, room[:rank], order)
    np.fill_diagonal(upper[rank:, rank:], 1)
    triangle = upper if 2 * rank > size else np.asfortranarray(upper[:rank, :rank])
    if rank == size:
        return Factor(room, order, triangle)
    return Factor(room, order[:rank], triangle, *what_is_left(of, block, room[:rank], np.sort(order[rank:]), shrinkage))
