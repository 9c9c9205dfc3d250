"""PLINK genotypes, scanned as they lie on disk: two bits to a call, column by column.

Kernels unpack a column into four planes, one for each pair of bits, and the residuals are put in that order
instead. Each column has a table of the values that its four kinds of call stand for.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs import sketch
from bgpath.designs.base import Moments
from bgpath.designs.filesets.packed_calls import ALLELES, MISSING
from bgpath.designs.four_valued import FourValuedDesign
from bgpath.designs.moments import describe, mask
from bgpath.designs.plink import Plink
from bgpath.designs.quantized import Codes
from bgpath.designs.sketch import ERROR, MEAN, MIDDLE, SPREAD, STEP
from bgpath.runtime.jit import kernel, reduction, routine, unsigned
from bgpath.runtime.simd import padded
from bgpath.runtime.threads import in_chunks

Bytes = NDArray[np.uint8]


@routine
def _choose(byte: Any, plane: int, a: Any, b: Any, c: Any, d: Any) -> Any:
    low, high = np.uint8(byte & np.uint8(1 << 2 * plane)) != 0, np.uint8(byte & np.uint8(2 << 2 * plane)) != 0
    return (d if low else c) if high else (b if low else a)


@kernel
def _unpack_codes(packed: Bytes, which: Indices, tables: Codes, codes: Codes) -> None:
    """`packed` has a row for each of `which`."""
    size = packed.shape[1]
    for at in range(len(which)):
        source, table = packed[at], tables[which[at]]
        a, b, c, d = table[0], table[1], table[2], table[3]
        for plane in range(4):
            target = codes[at, plane * size :]
            for i in range(size):
                target[i] = _choose(source[i], plane, a, b, c, d)


@kernel
def _unpack_values(packed: Bytes, n: int, tables: Matrix, out: Matrix) -> None:
    """In the order of the rows. `tables` has a row for each of those of `packed`."""
    for at in range(len(packed)):
        source, table, target = packed[at], tables[at], out[at]
        for i in range(len(source)):
            for plane in range(4):
                target[4 * i + plane] = table[unsigned(source[i] >> 2 * plane & 3)]
        for i in range(n, len(target)):
            target[i] = 0.0


@reduction
def _add_call_weights(source: Bytes, plane: int, weights: Vector, out: Vector) -> None:
    a = b = c = d = 0.0
    for i in range(len(source)):
        # Products with 0 and 1 vectorise where branches do not, and leave an absent kind exactly no weight.
        low, high = np.float64(source[i] >> 2 * plane & 1), np.float64(source[i] >> 2 * plane + 1 & 1)
        upper = high * weights[i]
        lower = weights[i] - upper
        a, b, c, d = a + (1 - low) * lower, b + low * lower, c + (1 - low) * upper, d + low * upper
    out[0], out[1], out[2], out[3] = out[0] + a, out[1] + b, out[2] + c, out[3] + d


@kernel
def _call_weights(packed: Bytes, planes: Matrix, out: Matrix) -> None:
    """The weight of each kind of call, in each column."""
    for j in range(len(packed)):
        for plane in range(4):
            _add_call_weights(packed[j], plane, planes[plane], out[j])


@kernel
def _describe(tables: Matrix, call_weights: Matrix, out: Matrix) -> None:
    for j in range(len(tables)):
        mask(tables[j], call_weights[j], tables[j, call_weights[j].argmax()])
        _, _, out[MEAN, j], out[SPREAD, j] = describe(tables[j], call_weights[j], 0.0, 0.25)


class PackedDesign(FourValuedDesign):
    """Nothing of the size of X is kept in memory. Only the codes of filled-in calls are rounded."""

    def __init__(self, X: Plink, threads: int) -> None:
        self.shape = n, d = X.shape
        self._X = X
        self._codes = np.empty((0, padded(n, sketch.CODE_MULTIPLE)), np.int8)
        counts = X.packed.counts(np.arange(d), threads)
        self._with_gaps = np.flatnonzero(counts[:, MISSING])
        self._tables = np.tile(ALLELES, (d, 1))
        self._tables[:, MISSING] = X.fills(np.arange(d), counts)
        self.unweighted_moments = self._moments(counts / n)
        exact = (self._tables - 1) * 127
        self._code_tables = np.rint(exact).astype(np.int8)
        self._records = records = np.empty((5, d))
        records[MEAN], records[SPREAD], records[MIDDLE], records[STEP] = *self.unweighted_moments, 1, 1 / 127
        records[ERROR] = np.sqrt(counts[:, MISSING]) * np.abs(exact - self._code_tables)[:, MISSING]

    def _in_planes(self, vectors: Matrix) -> Matrix:
        n, count = self.shape[0], len(vectors)
        planes = np.zeros((count, 4, math.ceil(n / 4)))
        for plane in range(4):
            planes[:, plane, : len(range(plane, n, 4))] = vectors[:, plane:n:4]
        return planes

    def _tally(self, weightings: Matrix, threads: int) -> Matrix:
        """The weight of each kind of call in each column, under each row of `weightings`."""
        planes = self._in_planes(weightings)
        totals = np.zeros((len(weightings), self.shape[1], 4))

        def visit(chunks: Iterator[slice]) -> None:
            for chunk in chunks:
                block = self._X.packed[chunk]
                for weights, out in zip(planes, totals, strict=True):
                    _call_weights(block, weights, out[chunk])

        in_chunks(visit, self.shape[1], self._chunk(1 << 22), threads)
        return totals

    def _moments(self, call_weights: Matrix) -> Moments:
        out = np.empty((2, len(call_weights)))
        _describe(self._tables.copy(), call_weights, out)
        return Moments(out[MEAN], out[SPREAD])

    def _moments_under(self, weightings: Sequence[Vector], threads: int) -> list[Moments]:
        return [self._moments(call_weights) for call_weights in self._tally(np.array(weightings), threads)]

    def constant_where_observed(self, weights: Vector, moments: Moments) -> tuple[Indices, Vector]:
        # A column that holds only a count c and the fill f has the variance (mean - c) (f - mean).
        which = self._with_gaps
        mean, variance, fill = moments.mean[which], moments.std[which] ** 2, self._tables[which, MISSING]
        misfit = np.abs((mean - np.arange(3)[:, None]) * (fill - mean) - variance).min(axis=0)
        suspects = which[(misfit < 1e-12) & (variance > 0)]
        planes, call_weights = self._in_planes(weights[None])[0], np.zeros((len(suspects), 4))
        step = self._chunk(1 << 24)
        for first in range(0, len(suspects), step):
            packed = self._X.packed[suspects[first : first + step]]
            _call_weights(packed, planes, call_weights[first : first + step])
        call_weights[:, MISSING] = 0
        constant = np.count_nonzero(call_weights, axis=1) == 1
        return suspects[constant], ALLELES[call_weights[constant].argmax(axis=1)]

    def _probe(self, residuals: Matrix) -> sketch.Probe:
        ordered = self._in_planes(residuals).reshape(len(residuals), -1)
        return sketch.probe(ordered, ordered.shape[1])

    def _encode(self, which: Indices, codes: Codes) -> None:
        _unpack_codes(self._X.packed[which], which, self._code_tables, codes)

    def _two_bit_codes(self, which: Indices) -> tuple[Bytes, Matrix]:
        return self._X.packed[which], self._tables[which]

    def take(self, which: Indices) -> Matrix:
        n = self.shape[0]
        columns = np.empty((len(which), padded(n)))
        _unpack_values(self._X.packed[which], n, self._tables[which], columns)
        return columns[:, :n].T
