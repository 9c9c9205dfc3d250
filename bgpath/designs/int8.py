"""Arrays of int8, uint8 or bool, whose bytes are their own exact codes.

If no column spans more than four whole numbers, as with genotypes and indicators, they are gathered packed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from bgpath._common.arrays import Indices, Matrix
from bgpath.designs.base import Scaling
from bgpath.designs.columns import Columns
from bgpath.designs.dense import Array, DenseDesign
from bgpath.designs.four_valued import Bytes, FourValuedDesign
from bgpath.designs.quantized import Codes
from bgpath.designs.sketch import MEAN, MIDDLE, SPREAD, STEP
from bgpath.designs.tiles import is_row_major
from bgpath.runtime.jit import kernel, routine
from bgpath.runtime.simd import LINE, aligned, prefetch
from bgpath.runtime.threads import in_chunks
from bgpath.runtime.transpose import TILE_SIDE, transpose_tile

_SPAN = 1 << 16  # squared codes that an int32 can sum


@routine
def _copy_across(X: Codes, which: Indices, flip: int, first: int, tile: Codes, codes: Codes) -> None:
    """One cache line of each column's codes, from row `first` of a row-major X."""
    down, left = X.strides[0], -TILE_SIDE
    for c in range(len(which)):
        if not left <= which[c] < left + TILE_SIDE:
            left = min(which[c], X.shape[1] - TILE_SIDE)
            for row in range(0, LINE, TILE_SIDE):
                transpose_tile(X, (first + row) * down + left, down, flip, tile, row)
            for row in range(left // TILE_SIDE % 4, LINE, 4):
                prefetch(X, (first + LINE + row) * down + left)
        source, target = tile[which[c] - left], codes[c, first:]
        for i in range(LINE):
            target[i] = source[i]


@kernel
def _copy(X: Codes, which: Indices, flip: int, tile: Codes, codes: Codes) -> None:
    n, d = X.shape
    done = n - n % LINE if X.strides[1] == 1 and d >= TILE_SIDE else 0
    for first in range(0, done, LINE):
        _copy_across(X, which, flip, first, tile, codes)
    for c in range(len(which)):
        source, target = X[done:, which[c]], codes[c, done:]
        for i in range(n - done):
            target[i] = source[i] ^ flip


@kernel
def _moments(codes: Codes, n: int, first: int, records: Matrix) -> None:
    """From sums of whole numbers, which are exact."""
    for c in range(len(codes)):
        total = squares = 0
        for start in range(0, n, _SPAN):
            part, linear, square = codes[c, start : min(start + _SPAN, n)], np.int32(0), np.int32(0)
            for i in range(len(part)):
                linear, square = np.int32(linear + part[i]), np.int32(square + part[i] * part[i])
            total, squares = total + int(linear), squares + int(square)
        whole = round(total / n)  # taken out first, so that little cancels
        squares, total = squares - whole * (2 * total - whole * n), total - whole * n
        records[MEAN, first + c] = records[MIDDLE, first + c] + whole + total / n
        records[SPREAD, first + c] = math.sqrt(squares / n - (total / n) ** 2)


@kernel
def _pack(codes: Codes, lowest: Codes, out: Bytes) -> None:
    """Each code's excess over its column's lowest, in two bits."""
    for c in range(len(out)):
        source, target, low = codes[c], out[c], lowest[c, 0]
        for i in range(len(target)):
            first_two = (source[4 * i] - low & 3) | (source[4 * i + 1] - low & 3) << 2
            target[i] = first_two | (source[4 * i + 2] - low & 3) << 4 | (source[4 * i + 3] - low & 3) << 6


class NarrowDesign(FourValuedDesign, DenseDesign):
    """A scan copies columns into the cache as they are. Only a row-major X gains from keeping them, transposed."""

    def __init__(self, X: Array, memory_limit: int | None, threads: int) -> None:
        self._flip = -128 if X.dtype == np.uint8 else 0  # flipping the top bit subtracts 128
        super().__init__(X, memory_limit if is_row_major(X) else 0, threads)

    def _encode(self, which: Indices, codes: Codes) -> None:
        _copy(self._X.view(np.int8), which, self._flip, np.empty((TILE_SIDE, LINE), np.int8), codes)

    def _first_pass(self, threads: int) -> Matrix:
        n, d = self.shape
        records = np.zeros((5, d))
        records[MIDDLE], records[STEP] = -self._flip, 1

        def visit(chunks: Iterator[slice]) -> None:
            for chunk in chunks:
                codes = self._room(chunk)
                self._encode(np.arange(chunk.start, chunk.stop), codes)
                _moments(codes, n, chunk.start, records)
                if self._packs and (codes[:, :n].max(axis=1) - codes[:, :n].min(axis=1)).view(np.uint8).max() > 3:
                    self._is_four_valued = False

        in_chunks(visit, d, self._survey_chunk, threads)
        return records

    def _two_bit_codes(self, which: Indices) -> tuple[Bytes, Matrix]:
        n = self.shape[0]
        codes = aligned((len(which), self._codes.shape[1]), np.int8, zero=False)
        self._encode(which, codes)
        lowest = codes[:, :n].min(axis=1, keepdims=True)
        # A wider range would wrap around, and might then pass for the column as it was.
        if len(changed := np.flatnonzero((codes[:, :n].max(axis=1) - lowest[:, 0]).view(np.uint8) > 3)):
            self.refuse_changed_column(which[changed[0]])
        out = np.empty((len(which), -(-n // 4)), np.uint8)
        _pack(codes, lowest, out)
        return out, lowest + np.arange(4.0) - self._flip

    def gather(self, which: Indices, scaling: Scaling, out: Columns, threads: int) -> None:
        (FourValuedDesign if self._packs else DenseDesign).gather(self, which, scaling, out, threads)
