"""Designs whose columns take at most four values each, as genotypes do, and so can be gathered packed."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Flags, Indices, Matrix
from bgpath.designs.base import Scaling
from bgpath.designs.column_lists import products
from bgpath.designs.columns import Columns, consecutive_columns, length
from bgpath.designs.packed_columns import FEWEST_PACKED_ROWS, packed_loops
from bgpath.designs.quantized import CodedDesign
from bgpath.designs.requests import Answers, ExactRequest, GatherRequest, ProductsRequest, TakeRequest, union_of_columns
from bgpath.runtime.jit import kernel, unsigned
from bgpath.runtime.simd import aligned, fill, padded
from bgpath.runtime.threads import in_chunks
from bgpath.runtime.two_bit import CODES, SQUARES, VALUES, packed_length

Bytes = NDArray[np.uint8]

_BLOCK = 1 << 22  # values: a megabyte of codes, which every request uses while it is in the cache
_LEAST_BLOCK = 32  # columns, to share each load of the residuals


@kernel
def _write(codes: Bytes, sources: Indices, tables: Matrix, n: int, out: Columns, as_bytes: Bytes, to: Indices) -> None:
    """Column `to[at]` of `out` gets row `sources[at]` of `codes`, with row `at` of `tables`: in full if it fits."""
    for at in range(len(to)):
        source = codes[sources[at]]
        table = tables[at]
        first = out.start[to[at]]
        target = out.values[first : first + length(out, to[at])]
        if len(target) == out.height:
            for i in range(n):
                target[i] = table[unsigned(source[i >> 2] >> 2 * (i & 3) & 3)]
            fill(target[n:], 0.0)
            continue
        for code in range(4):
            target[VALUES + code] = table[code]
            target[SQUARES + code] = table[code] * table[code]
        target_bytes = as_bytes[8 * (first + CODES) : 8 * (first + len(target))]
        for i in range(len(source)):
            target_bytes[i] = source[i]
        fill(target_bytes[len(source) :], 0)


class _Answer:
    """The answer to one request, as it is filled in. `columns` is ascending, and includes the request's own."""

    def __init__(self, request: GatherRequest | ProductsRequest, columns: Indices, n: int) -> None:
        self._request = request
        self._n = n
        self._order = request.which.argsort(kind="stable")
        self._positions = columns.searchsorted(request.which[self._order])
        n_residuals = len(request.residuals) if isinstance(request, ProductsRequest) else 0
        self._products = np.empty((n_residuals, len(request.which)))
        self.result = self._products if isinstance(request, ProductsRequest) else None

    def add(self, chunk: slice, codes: Bytes, tables: Matrix) -> None:
        """Take in the codes and tables of `columns[chunk]`. Threads may add different chunks at once."""
        request = self._request
        first, stop = self._positions.searchsorted((chunk.start, chunk.stop))
        if first == stop:
            return
        targets = self._order[first:stop]
        sources = self._positions[first:stop] - chunk.start
        columns = request.which[targets, None]
        scaled = (tables[sources] - request.scaling.centre[columns]) * request.scaling.inv_scale[columns]
        if isinstance(request, GatherRequest):
            _write(codes, sources, scaled, self._n, request.out, request.out.values.view(np.uint8), targets)
            return
        height = padded(self._n)
        start = packed_length(height) * np.arange(len(targets) + 1)
        out = consecutive_columns(aligned(start.item(-1), zero=False), np.empty(0, np.uint32), start, height)
        _write(codes, sources, scaled, self._n, out, out.values.view(np.uint8), np.arange(len(targets)))
        self._products[:, targets] = products(out._replace(packed=packed_loops()), request.residuals)


class FourValuedDesign(CodedDesign):
    """Its exact values come from `_two_bit_codes`."""

    _is_four_valued = True  # a subclass that finds otherwise must gather in its own way

    @abstractmethod
    def _two_bit_codes(self, which: Indices) -> tuple[Bytes, Matrix]:
        """For each of some columns, a row of codes, packed as in a .bed file, and the values of its four codes."""

    @property
    def _packs(self) -> bool:
        return self._is_four_valued and self.shape[0] >= FEWEST_PACKED_ROWS

    def can_pack(self, which: Indices) -> Flags:
        return np.full(len(which), self._packs)

    def gather(self, which: Indices, scaling: Scaling, out: Columns, threads: int) -> None:
        self._read_codes([GatherRequest(which, scaling, out)], threads)

    def products(self, which: Indices, scaling: Scaling, residuals: Matrix, threads: int) -> Matrix:
        if self._packs:
            return self._read_codes([ProductsRequest(which, scaling, residuals)], threads).results[0]
        return super().products(which, scaling, residuals, threads)

    def _read_together(self, requests: Sequence[ExactRequest], threads: int) -> Answers:
        takes = [request for request in requests if isinstance(request, TakeRequest)]
        others = [request for request in requests if not isinstance(request, TakeRequest)]
        if not self._packs or not others:
            return super()._read_together(requests, threads)
        taken = super()._read_together(takes, threads) if takes else Answers([], 0.0)
        read = self._read_codes(others, threads)
        by_kind = iter(read.results), iter(taken.results)
        results = [next(by_kind[isinstance(request, TakeRequest)]) for request in requests]
        return Answers(results, taken.passes + read.passes)

    def _read_codes(self, requests: Sequence[GatherRequest | ProductsRequest], threads: int) -> Answers:
        n, d = self.shape
        columns = np.unique(requests[0].which) if len(requests) == 1 else union_of_columns(requests, d)
        answers = [_Answer(request, columns, n) for request in requests]

        def visit(chunks: Iterator[slice]) -> None:
            for chunk in chunks:
                codes, tables = self._two_bit_codes(columns[chunk])
                for answer in answers:
                    answer.add(chunk, codes, tables)

        in_chunks(visit, len(columns), max(self._chunk(_BLOCK), _LEAST_BLOCK), threads)
        return Answers([answer.result for answer in answers], len(columns) / d)
