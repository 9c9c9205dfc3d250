"""The inner products of X's rows, and linear combinations of them, by BLAS on blocks of scaled columns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Flags, Indices, Matrix, Vector
from bgpath.designs.base import Design, Scaling
from bgpath.designs.changes import disagree, implied_moments
from bgpath.designs.columns import consecutive_columns
from bgpath.designs.reader import DesignReader
from bgpath.runtime.blas import serial_blas
from bgpath.runtime.simd import padded
from bgpath.runtime.threads import in_chunks, sum_over_chunks

_SPARSE_PRODUCT_COST = 400  # of one term of a sparse product, in BLAS's floating-point operations
_BLOCK_VALUES = 1 << 19  # 4 MB, so that a block is still in the cache when it is multiplied
_SMALL_BLOCK_VALUES = 1 << 16  # for a product that has no total to add to: within a core's own cache
_LEAST_WIDTH = 512  # columns, so that adding a block's product to the total costs little beside forming it
_MOST_WIDTH = 4096  # the length of a sum bounds its rounding


class RowGram(NamedTuple):
    """Z Z', where Z is some scaled columns of X."""

    matrix: Matrix
    n_additions: int  # the most that any term has been through


def _is_short(design: Design, which: Indices, scaling: Scaling) -> Flags:
    """Whether a sparse product is the quicker for each column. Centred columns are full, and so never short."""
    return _SPARSE_PRODUCT_COST * design.lengths(which, scaling.centre).astype(float) ** 2 < design.shape[0] ** 2


def row_gram_cost(design: Design, which: Indices, scaling: Scaling) -> float:
    """In BLAS's floating-point operations."""
    lengths = design.lengths(which, scaling.centre).astype(float)
    return float(np.minimum(_SPARSE_PRODUCT_COST * lengths**2, design.shape[0] ** 2).sum())


def _dense_block(design: Design, which: Indices, scaling: Scaling, buffer: Vector, threads: int) -> Matrix:
    """Some scaled columns, one to a row, in `buffer`."""
    n = design.shape[0]
    height = padded(n)
    block = buffer[: len(which) * height].reshape(len(which), height)[:, :n]
    if design.has_row_numbers:
        np.subtract(design.take(which).T.toarray(), scaling.centre[which, None], out=block)
        block *= scaling.inv_scale[which, None]
    else:
        starts = height * np.arange(len(which) + 1)
        design.gather(which, scaling, consecutive_columns(buffer, np.empty(0, np.uint32), starts, height), threads)
    return block


def _by_blocks(design: DesignReader, which: Indices, scaling: Scaling, threads: int) -> RowGram:
    n = design.shape[0]
    if design.working_memory == math.inf:  # each thread reads blocks of its own
        source: Design = design.stored
        design.counter.passes += len(which) / design.shape[1]
        widest = min(max(_BLOCK_VALUES // n, _LEAST_WIDTH), _MOST_WIDTH)
        n_parts = min(threads, -(-len(which) // _LEAST_WIDTH))
    else:  # a request may cost a whole pass over a file, so there are as few as memory allows
        source = design
        widest = max(int(design.working_memory / (8 * n)), _LEAST_WIDTH)
        n_parts = 1
    n_blocks = n_parts * -(-len(which) // (n_parts * widest))
    width = -(-len(which) // n_blocks)

    @serial_blas()
    @np.errstate(invalid="ignore", over="ignore")
    def accumulate(chunks: Iterator[slice]) -> Matrix:
        total = np.zeros((n, n))
        product = np.empty((n, n))
        buffer = source.buffers(width * padded(n))[0]
        for chunk in chunks:
            block = _dense_block(source, which[chunk], scaling, buffer, threads // n_parts)
            for first in range(0, len(block), _MOST_WIDTH):
                part = block[first : first + _MOST_WIDTH]
                total += np.matmul(part.T, part, out=product)
        return total

    matrix = sum_over_chunks(accumulate, len(which), width, n_parts)
    return RowGram(matrix, min(width, _MOST_WIDTH) + n_blocks * -(-width // _MOST_WIDTH))


def _by_sparse_product(design: Design, which: Indices, scaling: Scaling) -> RowGram:
    columns = design.take(which).astype(np.float64)
    columns.data *= np.repeat(scaling.inv_scale[which], np.diff(columns.indptr))
    rows = columns.tocsr()
    return RowGram((rows @ columns.T).toarray(), int(np.diff(rows.indptr).max()))


def row_gram(design: DesignReader, which: Indices, scaling: Scaling, threads: int) -> RowGram:
    """For one or more columns, in ascending order. Entries may have overflowed."""
    n = design.shape[0]
    is_short = _is_short(design, which, scaling)
    parts = []
    if not is_short.all():
        parts.append(_by_blocks(design, which[~is_short], scaling, threads))
    if is_short.any():
        parts.append(_by_sparse_product(design, which[is_short], scaling))
    matrix = parts[0].matrix
    for part in parts[1:]:
        matrix += part.matrix
    n_additions = max(part.n_additions for part in parts) + 1

    with np.errstate(over="ignore", invalid="ignore"):
        _, mean_squares, scales = implied_moments(*(each[which] for each in (*design.unweighted_moments, *scaling)))
        has_changed = disagree(matrix.trace() / n, mean_squares.sum(), np.square(scales).sum(), n + n_additions)
    if has_changed:
        design.check_every_column(threads)
    return RowGram(matrix, n_additions)


def combine_rows(
    design: DesignReader, which: Indices, scaling: Scaling, by_row: Matrix, out: Matrix, threads: int
) -> None:
    """`Design.products`, for many vectors at once. `out` may be part of a wider matrix."""
    if design.has_row_numbers or design.working_memory < math.inf:
        out[:] = design.products(which, scaling, by_row, threads)
        return
    n, d = design.shape
    width = max(_SMALL_BLOCK_VALUES // n, len(by_row), 8)
    design.counter.passes += len(which) / d

    @serial_blas()
    def multiply(chunks: Iterator[slice]) -> None:
        buffer = design.buffers(min(width, len(which)) * padded(n))[0]
        for chunk in chunks:
            np.matmul(by_row[:, :n], _dense_block(design.stored, which[chunk], scaling, buffer, 1).T, out=out[:, chunk])

    in_chunks(multiply, len(which), width, threads)
