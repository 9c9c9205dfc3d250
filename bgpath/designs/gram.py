"""Weighted Gram matrices of a dense X, summed over blocks of rows by BLAS."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs.base import Scaling
from bgpath.designs.requests import GramRequest
from bgpath.designs.tiles import is_row_major
from bgpath.runtime.blas import serial_blas
from bgpath.runtime.jit import kernel, unsigned
from bgpath.runtime.threads import in_chunks

Array = NDArray[Any]

GRAM_BLOCK = 2560  # the most rows that one BLAS call sums, which bounds its rounding
MOST_CELLS = 33  # in one request: the 32 that five halvings of the rows make, and one to spare
_ROWS_PER_CELL = 400  # in a band of X. With fewer, adding a block's product to the total is much of its cost.
_SPARE_CELLS = 2  # that a thread may keep sums for, besides those that it is at work on
_WORK_PER_THREAD = 1 << 22  # multiplications that repay waking another thread


@kernel
def _scale_by_rows(X: Array, rows: Indices, scaling: Scaling, root_weights: Vector, out: Matrix) -> None:
    """out[i, j] = root_weights[i] * Z[rows[i], j], where Z is the scaled X."""
    centre, inv_scale = scaling
    for i in range(len(rows)):
        source = X[rows[i]]
        target = out[i]
        root_weight = root_weights[i]
        for j in range(len(source)):
            target[j] = (source[j] - centre[j]) * inv_scale[j] * root_weight


@kernel
def _scale_by_columns(X: Array, rows: Indices, scaling: Scaling, root_weights: Vector, out: Matrix) -> None:
    """The same, to out[j, i]. Four columns at a time keep more reads from memory under way."""
    centre, inv_scale = scaling
    last = X.shape[1] - 1
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)  # the last may repeat
        centres = centre[a], centre[b], centre[c], centre[d]
        scales = inv_scale[a], inv_scale[b], inv_scale[c], inv_scale[d]
        for i in range(len(rows)):
            row = unsigned(rows[i])
            root_weight = root_weights[i]
            out[a, i] = (X[row, a] - centres[0]) * scales[0] * root_weight
            out[b, i] = (X[row, b] - centres[1]) * scales[1] * root_weight
            out[c, i] = (X[row, c] - centres[2]) * scales[2] * root_weight
            out[d, i] = (X[row, d] - centres[3]) * scales[3] * root_weight


def _in_float64(band: Array) -> Array:
    """So that the kernels are compiled for no other type."""
    if band.dtype == np.float64 and band.flags.aligned:
        return band
    with np.errstate(over="ignore"):
        band = band.astype(np.float64)
    band.flags.writeable = False
    return band


class _Share(NamedTuple):
    """One thread's rows of a band, in the order of their cells."""

    rows: Indices
    blocks: list[tuple[int, slice]]  # of those rows, each with its cell


def _shares(request: GramRequest, band: slice, threads: int) -> list[_Share]:
    """They are of equal size. If the cells' rows are well mixed, a thread meets the same few cells in every band."""
    if request.cells is None:
        order = np.arange(band.stop - band.start)
        edges = [0, len(order)]
    else:
        cells = request.cells[band]
        order = cells.argsort(kind="stable")
        edges = np.bincount(cells + 1).cumsum().tolist()
    count = edges[-1] - edges[0]
    shares = []
    for thread in range(threads):
        start = edges[0] + count * thread // threads
        stop = edges[0] + count * (thread + 1) // threads
        blocks = []
        for cell, (low, high) in enumerate(pairwise(edges)):
            for first in range(max(low, start), min(high, stop), GRAM_BLOCK):
                blocks.append((cell, slice(first - start, min(first + GRAM_BLOCK, high, stop) - start)))
        shares.append(_Share(rows=order[start:stop], blocks=blocks))
    return shares


class _Sums:
    """One thread's part of the answer to one request."""

    def __init__(self, request: GramRequest) -> None:
        self._request = request
        self._responses = np.atleast_2d(request.response)
        self.width = len(request.scaling.centre) + len(self._responses)
        self.by_cell: dict[int, Matrix] = {}

    def _scaled(self, band: Array, first: int, rows: Indices, scratch: Vector) -> Matrix:
        """Some rows of [Z y], transposed and times the roots of their weights."""
        request = self._request
        root_weights = np.sqrt(request.weights[first:].take(rows))
        values = scratch[: len(rows) * self.width]
        if is_row_major(band):
            scaled = values.reshape(len(rows), self.width).T
            _scale_by_rows(band, rows, request.scaling, root_weights, scaled.T)
        else:
            scaled = values.reshape(self.width, len(rows))
            _scale_by_columns(band, rows, request.scaling, root_weights, scaled)
        np.multiply(self._responses[:, first + rows], root_weights, out=scaled[band.shape[1] :])
        return scaled

    def add(self, band: Array, first: int, share: _Share, scratch: Vector, product: Vector) -> None:
        """Take in some rows of a band, which begins at row `first` of X."""
        scaled = self._scaled(band, first, share.rows, scratch)
        left = scaled[band.shape[1] :] if self._request.responses_only else scaled
        out = product[: len(left) * self.width].reshape(len(left), self.width)
        for cell, block in share.blocks:
            if cell in self.by_cell:
                self.by_cell[cell] += np.matmul(left[:, block], scaled[:, block].T, out=out)
            else:
                self.by_cell[cell] = left[:, block] @ scaled[:, block].T

    def hand_over(self, cells: list[int], totals: dict[int, Matrix]) -> None:
        """Move some cells' sums into `totals`."""
        with np.errstate(invalid="ignore"):
            for cell in cells:
                if cell in totals:
                    totals[cell] += self.by_cell.pop(cell)
                else:
                    totals[cell] = self.by_cell.pop(cell)

    def make_room(self, share: _Share, totals: dict[int, Matrix]) -> None:
        """Where folds are runs of rows, every thread meets every cell in turn, and must not keep sums for them all."""
        idle = sorted(self.by_cell.keys() - {cell for cell, _ in share.blocks})
        if len(idle) > _SPARE_CELLS:
            self.hand_over(idle, totals)


def gram_matrices(get_X: Callable[[], Array], requests: Sequence[GramRequest], threads: int) -> list[dict[int, Matrix]]:
    """[Z y]' W [Z y] for each request and each of its cells that has rows, where Z is its scaling of X, in one pass.

    Each thread has fixed rows, so a repeat gives the same bits.
    """
    n, d = get_X().shape
    threads = max(min(threads, len(requests) * n * d * d // _WORK_PER_THREAD), 1)
    n_cells = max(1 if request.cells is None else int(request.cells.max()) + 1 for request in requests)
    height = min(max(threads * GRAM_BLOCK, n_cells * _ROWS_PER_CELL), 2 * threads * GRAM_BLOCK)
    n_bands = -(-n // height)
    totals: list[dict[int, Matrix]] = [{} for _ in requests]
    sums = [[_Sums(request) for _ in range(threads)] for request in requests]
    width = max(by_thread[0].width for by_thread in sums)
    scratches = [np.empty((n // n_bands // threads + 2) * width) for _ in range(threads)]
    products = [np.empty(width * width) for _ in range(threads)]

    @serial_blas()
    @np.errstate(invalid="ignore")  # a value that is no longer finite is refused afterwards
    def accumulate(band: Array, first: int, shares: list[list[_Share]], chunks: Iterator[slice]) -> None:
        for thread in (chunk.start for chunk in chunks):
            for own_sums, own_shares in zip(sums, shares, strict=True):
                own_sums[thread].add(band, first, own_shares[thread], scratches[thread], products[thread])

    for number in range(n_bands):
        band = slice(n * number // n_bands, n * (number + 1) // n_bands)
        shares = [_shares(request, band, threads) for request in requests]
        for total, own_sums, own_shares in zip(totals, sums, shares, strict=True):
            for thread_sums, share in zip(own_sums, own_shares, strict=True):
                thread_sums.make_room(share, total)
        in_chunks(partial(accumulate, _in_float64(get_X()[band]), band.start, shares), threads, 1, threads)
    for total, own_sums in zip(totals, sums, strict=True):
        for thread_sums in own_sums:
            thread_sums.hand_over(list(thread_sums.by_cell), total)
    return totals
