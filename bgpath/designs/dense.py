"""A NumPy array of any real dtype and any strides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._common.quick import filled, least
from bgpath.designs import sketch
from bgpath.designs.base import Moments, Scaling
from bgpath.designs.changes import disagree, implied_moments
from bgpath.designs.columns import Columns
from bgpath.designs.gram import gram_matrices
from bgpath.designs.moments import describe, mask
from bgpath.designs.quantized import CodedDesign, Codes
from bgpath.designs.requests import Answers, GramRequest, Request
from bgpath.designs.sketch import ERROR, MEAN, MIDDLE, SPREAD, STEP, encode, encode_again, grid
from bgpath.designs.tiles import is_row_major
from bgpath.runtime.jit import inlined, kernel, routine, unsigned
from bgpath.runtime.simd import LINE, aligned, padded, prefetch
from bgpath.runtime.threads import in_chunks

Array = NDArray[Any]
_SMALL = 32 << 20  # bytes of sketch that are never worth saving
_GATHERED_BY_ONE_THREAD = 1 << 18  # values: fewer take less time than it does to wake another thread


@routine
def _read(X: Array, which: Indices, out: Matrix) -> None:
    """Copy some columns into the rows of `out`."""
    n, down, across = X.shape[0], X.strides[0], X.strides[1]
    done = 0
    if abs(across) < abs(down):  # row-major: eight rows at a time fill one line of each column
        done = n - n % 8
        adjacent = which[-1] - which[0] == len(which) - 1
        for i in range(0, done, 8):
            for c in range(len(which)):
                j, line = unsigned(which[c]), out[c, i : i + 8]
                ahead = (i + 16) * down + which[c] * across
                if adjacent:
                    prefetch(X, ahead + c % 8 * down)
                else:
                    for row in range(8):
                        prefetch(X, ahead + row * down)
                for row in range(8):
                    line[row] = X[unsigned(i + row), j]
    for c in range(len(which)):
        source, target = X[done:, which[c]], out[c, done:]
        for i in range(n - done):
            target[i] = source[i]


@inlined
def _fetch(array: Array, first: int, size: int) -> None:
    for byte in range(first, first + min(size, 1 << 16), LINE):
        prefetch(array, byte)


@kernel
def _survey(X: Array | None, which: Indices, weights: Vector, block: Matrix, records: Matrix, codes: Codes) -> None:
    """Fill in the records of some columns, and their codes if `codes` has rows.

    They are read from X into the rows of `block`, a few at a time. Without X, they are those rows already.
    """
    n = len(weights)
    n_weighted = 0
    weighted_row = 0
    for i in range(n):
        if weights[i] > 0:
            n_weighted += 1
            weighted_row = i
    for first in range(0, len(which), len(block)):
        some = which[first : first + len(block)]
        if X is not None:
            _read(X, some, block)
            if n_weighted < n:
                for c in range(len(some)):
                    mask(block[c, :n], weights, block[c, weighted_row])
            _fetch(X, (some[0] + 1) * X.strides[1], n * X.strides[0] if len(block) == 1 else 0)
        for c in range(len(some)):
            values, j = block[c, :n], first + c
            low, high, records[MEAN, j], records[SPREAD, j] = describe(values, weights, 0.0, 1 / n)
            if len(codes):
                middle, step = grid(low, high)
                records[MIDDLE, j], records[STEP, j] = middle, step
                records[ERROR, j] = encode(values, middle, step, codes[j])


@kernel
def _recode(X: Array, which: Indices, scratch: Matrix, middle: Vector, step: Vector, codes: Codes) -> None:
    for first in range(0, len(which), len(scratch)):
        block = which[first : first + len(scratch)]
        if len(scratch) == 1:  # a column at a time needs no copy
            _fetch(X, which[min(first + 1, len(which) - 1)] * X.strides[1], X.shape[0] * X.strides[0])
            encode_again(X[:, block[0]], middle[first], step[first], codes[first])
            continue
        _read(X, block, scratch)
        for c in range(len(block)):
            encode_again(scratch[c, : X.shape[0]], middle[first + c], step[first + c], codes[first + c])


@kernel
def _gather(X: Array, which: Indices, centre: Vector, inv_scale: Vector, out: Matrix) -> None:
    for first in range(0, len(which), 32):
        block = which[first : first + 32]
        _read(X, block, out[first:])
        for c in range(len(block)):
            column, shift, scale = out[first + c], centre[first + c], inv_scale[first + c]
            for i in range(X.shape[0]):
                column[i] = (column[i] - shift) * scale
            for i in range(X.shape[0], len(column)):
                column[i] = 0.0


def readable(X: Array, which: Indices) -> tuple[Array, Indices]:
    """X and `which` or, for a dtype that Numba cannot read, those columns converted."""
    if X.dtype.isnative and X.flags.aligned and X.dtype.char not in "eg":
        return X, which
    with np.errstate(over="ignore"):
        return X[:, which].astype(np.float64, order="F"), np.arange(len(which))


def scratch_for(X: Array) -> Matrix:
    """Room for a block of columns: wide enough to read a row-major X in long strips, within the cache."""
    n, d = X.shape
    width = min(max((1 << 18) // n, 8), 128, 1 + d // 16) if is_row_major(X) else 1
    return aligned((width, padded(n, 16) + 8), zero=False)  # an odd number of lines spreads over the cache


def survey(X: Array, columns: slice, weights: Vector, scratch: Matrix, codes: Codes | None = None) -> Matrix:
    """The records of some adjacent columns: their moments and, if there is room for `codes`, the rest."""
    which = np.arange(columns.start, columns.stop)
    records, codes = np.empty((5, len(which))), np.empty((0, 0), np.int8) if codes is None else codes
    if X.dtype == np.float64 and X.flags.f_contiguous and X.flags.aligned and least(weights) > 0:
        _survey(None, which, weights, X.T[columns], records, codes)
    else:
        _survey(*readable(X, which), weights, scratch, records, codes)
    return records


class DenseDesign(CodedDesign):
    """One pass takes X's moments and sketches it. Afterwards only chosen columns are read.

    Columns that the memory limit keeps out of the sketch are sketched again whenever they are scanned.
    """

    def __init__(self, X: Array, memory_limit: int | None, threads: int) -> None:
        self.shape = n, d = X.shape
        self._X = X.view(np.uint8) if X.dtype == bool else X.view()
        self._X.flags.writeable = False  # one compiled signature serves writable and read-only input
        if memory_limit is None:
            memory_limit = max(_SMALL, X.nbytes // 6)
        height, self._survey_chunk = padded(n, sketch.CODE_MULTIPLE), self._chunk(1 << 20)
        held = memory_limit // height // self._survey_chunk * self._survey_chunk
        self._codes = aligned((min(d, held), height), np.int8, zero=False)
        self._records = self._first_pass(threads)
        self.unweighted_moments = Moments(self._records[MEAN], self._records[SPREAD])

    def _first_pass(self, threads: int) -> Matrix:
        """Fill in the codes that are kept, and return every column's record."""
        n = self.shape[0]
        return self._survey_all([filled(n, 1 / n)], threads, sketching=True)[0]

    def _room(self, chunk: slice) -> Codes:
        """Where the first pass writes a chunk's codes. Those that are not kept still show their rounding error."""
        if chunk.start < len(self._codes):
            return self._codes[chunk]
        return aligned((chunk.stop - chunk.start, self._codes.shape[1]), np.int8, zero=False)

    def _encode(self, which: Indices, codes: Codes) -> None:
        middle, step = self._records[MIDDLE, which], self._records[STEP, which]
        _recode(*readable(self._X, which), scratch_for(self._X), middle, step, codes)

    def _survey_all(self, weightings: Sequence[Vector], threads: int, *, sketching: bool = False) -> list[Matrix]:
        """Every column's record, under each weight vector."""
        records = [np.empty((5 if sketching else 2, self.shape[1])) for _ in weightings]

        def visit(chunks: Iterator[slice]) -> None:
            scratch = scratch_for(self._X)
            for chunk in chunks:
                block, columns = self._X, chunk
                if len(weightings) > 1:  # read the block once, for all of them
                    block, columns = self._X[:, chunk], slice(0, chunk.stop - chunk.start)
                codes = self._room(chunk) if sketching else None
                for weights, out in zip(weightings, records, strict=True):
                    out[:, chunk] = survey(block, columns, weights, scratch, codes)[: len(out)]

        in_chunks(visit, self.shape[1], self._survey_chunk, threads)
        return records

    def _checked_moments(self, records: Matrix) -> Moments:
        self._check_still_finite(np.arange(self.shape[1]), records)
        return Moments(records[MEAN], records[SPREAD])

    def _moments_under(self, weightings: Sequence[Vector], threads: int) -> list[Moments]:
        return [self._checked_moments(records) for records in self._survey_all(weightings, threads)]

    def gather(self, which: Indices, scaling: Scaling, out: Columns, threads: int) -> None:
        rows = out.values[out.start.item(0) : out.start.item(-1)].reshape(len(which), out.height)

        def gather(chunks: Iterator[slice]) -> None:
            for chunk in chunks:
                part = which[chunk]
                _gather(*readable(self._X, part), scaling.centre[part], scaling.inv_scale[part], rows[chunk])

        in_chunks(gather, len(which), self._chunk(_GATHERED_BY_ONE_THREAD), threads)

    def take(self, which: Indices) -> Array:
        return self._X[:, which]

    def take_rows(self, which: Indices, rows: Indices) -> Array:
        X = self._X
        return X[rows[:, None], which] if is_row_major(X) else X.T[which[:, None], rows].T

    def answer(self, requests: Sequence[Request], threads: int) -> Answers:
        if isinstance(requests[0], GramRequest) and (len(requests) > 1 or not requests[0].is_plain):
            return Answers(self._grams(cast("Sequence[GramRequest]", requests), threads), 1.0)
        return super().answer(requests, threads)

    def gram(self, scaling: Scaling, weights: Vector, response: Vector, threads: int) -> Matrix:
        return self._grams([GramRequest(scaling, weights, response)], threads)[0]

    def _grams(self, requests: Sequence[GramRequest], threads: int) -> list[Any]:
        d = self.shape[1]
        grams = gram_matrices(lambda: self._X, requests, threads)
        for request, by_cell in zip(requests, grams, strict=True):
            if request.responses_only:
                self._check_still_finite(np.arange(d), by_cell[0][:, :d])
                continue
            mean_squares = sum((gram.diagonal()[:d] for gram in by_cell.values()), np.zeros(d))
            self._check_still_finite(np.arange(d), mean_squares[None])
            # Under unequal weights, the fit has taken its moments from X as it is now.
            if request.weights.min() == request.weights.max() and (request.cells is None or request.cells.min() >= 0):
                self._check_mean_squares(mean_squares, request.scaling)
        return [gram[0] if request.cells is None else gram for request, gram in zip(requests, grams, strict=True)]

    def _check_mean_squares(self, mean_squares: Vector, scaling: Scaling) -> None:
        """Refuse X if its scaled columns no longer have the mean squares that its moments imply."""
        with np.errstate(over="ignore", invalid="ignore"):
            _, expected, scale = implied_moments(*self.unweighted_moments, *scaling)
            differs = disagree(mean_squares, expected, scale * scale, self.shape[0])
        if differs.any():
            self.refuse_changed_column(int(differs.argmax()))
