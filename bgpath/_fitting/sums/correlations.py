"""The sums as correlations, so that no test of them depends on any column's units."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._fitting.sums.arguments import MAX_BLOCK, Sums
from bgpath._solver.linalg.matrices import inverses
from bgpath._tables.table import dense
from bgpath.errors import InputError
from bgpath.interfaces.penalty import EVERY
from bgpath.runtime.threads import in_chunks

# Centring leaves a constant column with rounding errors in place of zeros. Such a column has a sum of squares below
# the first fraction of others', and correlations below the second with all that do vary. Its coefficient would be 0.
_TINY_SQUARE = 1e-12
_TINY_CORRELATION = 1e-5

ROUNDING = 4e-15  # how far two correlations can differ that are the same sum, taken in different orders
BAND = 256  # rows or columns that are worked on at a time, which stay in the cache
_LEAST_BLOCK = 128  # smaller blocks are factored several at a time, as each call has a fixed cost
_WELL_FILLED = 0.5  # the share of their entries that some blocks must have, for smaller ones not to be sought


class Entry(NamedTuple):
    """Some size, and the place in xtx that has it."""

    size: float = 0.0
    row: int = 0
    column: int = 0


class Block(NamedTuple):
    """Some columns that vary, in ascending order, and are uncorrelated with all others."""

    columns: Indices
    sums: Any  # their part of xtx, which is dense and symmetric
    scales: Vector  # that turn those into correlations, which are never held all at once

    def correlations(self, rows: slice | Indices, columns: slice = EVERY, shrinkage: float = 0.0) -> Matrix:
        """A new array of some. Those of different columns are multiplied by 1 - `shrinkage`."""
        part = self.sums[rows, columns] * self.scales[columns]
        part *= self.scales[rows, None] * (1 - shrinkage)
        first, stop, _ = columns.indices(len(self.scales))
        places = np.arange(len(self.scales))[rows]
        on_diagonal = np.flatnonzero((places >= first) & (places < stop))
        part[on_diagonal, places[on_diagonal] - first] = 1
        return part

    def times(self, right: Matrix, threads: int) -> Matrix:
        """The product of all the correlations with a matrix."""
        product = np.empty(right.shape)

        def multiply(bands: Iterator[slice]) -> None:
            for band in bands:
                product[band] = self.correlations(band) @ right

        in_chunks(multiply, len(right), BAND, threads)
        return product


class Correlations(NamedTuple):
    """About zero, if the sums are not centred. A column or a response that is constant has a norm of 0."""

    sums: Sums
    blocks: list[Block]
    with_y: Matrix  # (d, k)
    norms: Vector  # each column's root mean square
    y_norms: Vector
    asymmetry: Entry  # the largest difference between an entry and its mirror image
    strongest: Entry  # the largest correlation of two columns, in size
    threads: int  # that work on them

    @property
    def n_varying(self) -> int:
        return sum(len(block.columns) for block in self.blocks)

    @property
    def width(self) -> int:
        """That of the widest block."""
        return max((len(block.columns) for block in self.blocks), default=0)


def _products(sums: Sums, j: int) -> Vector:
    """The sizes of the products of a column, or of response j - d, with every column and then every response."""
    d, k = sums.xty.shape
    parts = (sums.xty[:, j - d], np.zeros(k)) if j >= d else (dense(sums.xtx[j : j + 1]), sums.xty[j])
    return np.abs(np.append(*parts))


def _name(sums: Sums, j: int) -> str:
    d = len(sums.xty)
    return f"column {sums.column(j)}" if j < d else sums.response(j - d)


def _squares(sums: Sums) -> Vector:
    """The sums of squares of the columns and then the responses, with 0 for those that are constant."""
    d = len(sums.xty)
    given = np.append(sums.xtx.diagonal().astype(np.float64), sums.yty)
    with np.errstate(over="ignore"):
        negligible = np.maximum(sums.n * np.append(sums.x_mean, sums.y_mean) ** 2, given.max()) * _TINY_SQUARE
    is_tiny = given <= negligible
    squares = np.maximum(given, 0)
    inverse_roots = inverses(np.sqrt(squares))
    is_column = np.arange(len(given)) < d
    is_empty = np.zeros(len(given), bool)
    if sp.issparse(sums.xtx):  # which may have very many such columns
        is_empty[:d] = (np.diff(sums.xtx.indptr) == 0) & ~sums.xty.any(axis=1)
    for j in np.flatnonzero(is_tiny & ~is_empty).tolist():
        stated = f"{_name(sums, j)} has a sum of squares of {given[j]:g}"
        if given[j] < -negligible[j]:
            raise InputError(f"{'xtx is not positive semidefinite' if j < d else 'yty cannot be negative'}: {stated}")
        # The errors of two constant columns are perfectly correlated, so that shows nothing.
        products = np.where(is_tiny & (is_column == (j < d)), 0.0, _products(sums, j))
        other = int((products * inverse_roots).argmax())
        if products[other] * inverse_roots[other] <= _TINY_CORRELATION * math.sqrt(squares[j] or negligible[j]):
            squares[j] = 0
        elif not squares[j]:
            cause = "xtx is not positive semidefinite" if max(j, other) < d else "the sums contradict each other"
            raise InputError(f"{cause}: {stated}, so its product with {_name(sums, other)} must be 0, but it is not")
    return squares


def _block_labels(xtx: Any) -> Indices:
    """Each column's block. Those that lie one after another are found without a search of the graph."""
    d = xtx.shape[0]
    own = np.arange(d)
    lowest, highest = own.copy(), own.copy()
    filled = np.flatnonzero(np.diff(xtx.indptr))
    lowest[filled] = np.minimum.reduceat(xtx.indices, xtx.indptr[filled])
    highest[filled] = np.maximum.reduceat(xtx.indices, xtx.indptr[filled])
    reaches_on = np.maximum.accumulate(highest)[:-1] > own[:-1]
    reaches_back = np.minimum.accumulate(lowest[::-1])[::-1][1:] < own[1:]
    labels = np.append(0, np.cumsum(~reaches_on & ~reaches_back))
    if _WELL_FILLED * np.square(np.bincount(labels)).sum() <= xtx.nnz:
        return labels
    from scipy.sparse.csgraph import connected_components

    return connected_components(xtx != 0, directed=False)[1]


def _independent_sets(xtx: Any, varying: Indices) -> list[Indices]:
    """Only a sparse matrix is searched for blocks."""
    if not len(varying):
        return []
    if not sp.issparse(xtx) or len(varying) <= _LEAST_BLOCK:
        return [varying]
    labels = _block_labels(xtx)[varying]
    sizes = np.bincount(labels)
    if sizes.max() > MAX_BLOCK or np.square(sizes, dtype=np.float64).sum() > MAX_BLOCK**2:
        raise InputError(
            f"xtx is too large: its independent blocks have up to {sizes.max():,} columns, and "
            f"{np.square(sizes).sum():,} entries in all; the limits are {MAX_BLOCK:,} and {MAX_BLOCK**2:,}"
        )
    # A small block joins those that start within the same run of columns.
    starts = sizes.cumsum() - sizes
    is_large = sizes >= _LEAST_BLOCK
    is_first = is_large | (np.diff(starts // _LEAST_BLOCK, prepend=-1) > 0)
    in_order = varying[labels.argsort(kind="stable")]
    return [np.sort(columns) for columns in np.split(in_order, starts[is_first][1:]) if len(columns)]


def largest_entry(tile: Matrix, rows: Indices, columns: Indices) -> Entry:
    """In size. The tile is overwritten, and a NaN counts as infinite."""
    at = int(np.abs(tile, out=tile).argmax())
    i, j = divmod(at, tile.shape[1])
    return Entry(math.inf if math.isnan(tile.item(at)) else tile.item(at), int(rows[i]), int(columns[j]))


def _survey(block: Block, threads: int) -> tuple[Entry, Entry]:
    """Its greatest asymmetry, and its strongest correlation."""
    size = len(block.columns)
    asymmetries = [Entry()]
    strongest = [Entry()]

    def visit(bands: Iterator[slice]) -> None:
        for down in bands:
            for first in range(down.start, size, BAND):
                across = slice(first, first + BAND)
                places = block.columns[down], block.columns[across]
                with np.errstate(over="ignore", invalid="ignore"):
                    tile = block.correlations(down, across)
                    if not np.array_equal(block.sums[down, across], block.sums[across, down].T):
                        asymmetries.append(largest_entry(tile - block.correlations(across, down).T, *places))
                if first == down.start:
                    np.fill_diagonal(tile, 0)
                strongest.append(largest_entry(tile, *places))

    in_chunks(visit, size, BAND, threads)
    return max(asymmetries), max(strongest)


def _block(xtx: Any, columns: Indices, inverse_roots: Vector, threads: int) -> tuple[Block, Entry, Entry]:
    """With its `_survey`. If it is not symmetric, each entry is averaged with its mirror image."""
    first, stop = columns[0], columns[-1] + 1
    if stop - first == len(columns):
        own = xtx[first:stop, first:stop]
    else:
        own = xtx[columns][:, columns] if sp.issparse(xtx) else xtx[np.ix_(columns, columns)]
    block = Block(columns, own.toarray() if sp.issparse(own) else own, inverse_roots[columns])
    asymmetry, strongest = _survey(block, threads)
    if asymmetry.size > ROUNDING:
        halves = np.multiply(block.sums, 0.5, dtype=np.float64)
        block = block._replace(sums=halves + halves.T)
    elif abs(block.sums.strides[0]) < abs(block.sums.strides[1]):  # rows are read faster
        block = block._replace(sums=block.sums.T)
    return block, asymmetry, strongest


def correlations_of(sums: Sums, threads: int) -> Correlations:
    d = len(sums.xty)
    roots = np.sqrt(_squares(sums))
    inverse_roots = inverses(roots)
    sets = _independent_sets(sums.xtx, roots[:d].nonzero()[0])
    found = [_block(sums.xtx, columns, inverse_roots, threads) for columns in sets]
    with np.errstate(over="ignore"):  # an infinite correlation is refused like any other above 1
        with_y = sums.xty * inverse_roots[:d, None] * inverse_roots[d:]
    norms = roots / np.sqrt(sums.n)
    return Correlations(
        sums=sums,
        blocks=[block for block, _, _ in found],
        with_y=with_y,
        norms=norms[:d],
        y_norms=norms[d:],
        asymmetry=max((asymmetry for _, asymmetry, _ in found), default=Entry()),
        strongest=max((strongest for _, _, strongest in found), default=Entry()),
        threads=threads,
    )
