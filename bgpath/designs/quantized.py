"""Designs that are scanned through int8 codes, whether those are kept or made again for each scan."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs import sketch
from bgpath.designs.base import Design, Moments
from bgpath.designs.requests import (
    Answers,
    ExactRequest,
    GramRequest,
    MomentsRequest,
    Request,
    ScanRequest,
    union_of_columns,
)
from bgpath.designs.tiles import TiledAnswers
from bgpath.runtime.simd import aligned, padded
from bgpath.runtime.threads import in_chunks

Codes = NDArray[np.int8]

# Values in a block of columns, which should stay in the cache while every request uses it.
_BLOCK_OF_CODES = 1 << 21
_BLOCK_OF_SHARED_CODES = 1 << 19
_BLOCK_OF_FLOATS = 1 << 18


class CodedDesign(Design):
    """Requests that come together are answered a block of columns at a time, so that each block is read once."""

    _codes: Codes  # of the leading columns that there is room for, one to a row
    _records: Matrix  # of every column, as `sketch` lays them out

    @property
    def _X(self) -> Any:
        """X, for reading. Its file, if it has one, is checked each time, as it may have been cut short."""
        self.fingerprint.check_files()
        return self._unchecked_X

    @_X.setter
    def _X(self, X: Any) -> None:
        self._unchecked_X = X

    @abstractmethod
    def _encode(self, which: Indices, codes: Codes) -> None:
        """Write the codes of some columns into the rows of `codes`."""

    @abstractmethod
    def _moments_under(self, weightings: Sequence[Vector], threads: int) -> list[Moments]:
        """`moments` under each of several weight vectors, in one pass."""

    def moments(self, weights: Vector, threads: int) -> Moments:
        return self._moments_under([weights], threads)[0]

    def sketch_bytes(self) -> int:
        return self._codes.nbytes

    def _probe(self, residuals: Matrix) -> sketch.Probe:
        return sketch.probe(residuals, self.shape[0])

    def _chunk(self, elements: int) -> int:
        """About how many columns hold so many elements."""
        return padded(1 + elements // self.shape[0])

    def answer(self, requests: Sequence[Request], threads: int) -> Answers:
        first = requests[0]
        if isinstance(first, ScanRequest):
            scans = cast("Sequence[ScanRequest]", requests)
            if len(self._codes) == self.shape[1]:
                return Answers(self._scan_kept_codes(scans, threads), 0.0)
            return self._scan_together(scans, threads)
        if not self.on_disk or isinstance(first, GramRequest):
            return super().answer(requests, threads)
        if isinstance(first, MomentsRequest):
            weightings = [request.weights for request in cast("Sequence[MomentsRequest]", requests)]
            return Answers(self._moments_under(weightings, threads), 1.0)
        return self._read_together(cast("Sequence[ExactRequest]", requests), threads)

    def _read_together(self, requests: Sequence[ExactRequest], threads: int) -> Answers:
        n, d = self.shape
        columns = union_of_columns(requests, d)
        if len(requests) == 1 and len(columns) == len(requests[0].which):  # nothing would be read twice
            return super().answer(requests, threads)
        answers = TiledAnswers(requests, columns, n, self.take(columns[:0]).dtype)

        def visit(chunks: Iterator[slice]) -> None:
            for chunk in chunks:
                block = self.take(columns[chunk])
                answers.add(slice(0, n), chunk, block, np.arange(block.shape[1]))

        in_chunks(visit, len(columns), self._chunk(_BLOCK_OF_FLOATS), threads)
        self._check_products(requests, answers.results)
        return Answers(answers.results, len(columns) / d)

    def scan(self, which: Indices, centre: Vector, residuals: Matrix, threads: int) -> Matrix:
        return self.answer([ScanRequest(which, centre, residuals)], threads).results[0]

    def _scan_kept_codes(self, requests: Sequence[ScanRequest], threads: int) -> list[Matrix]:
        """Where the sketch has every column. A block is the same fraction of each request's columns."""
        probes = [self._probe(request.residuals) for request in requests]
        results = [np.empty((len(request.which), 5)) for request in requests]
        longest = max(map(len, results))
        if len(requests) == 1:  # no block is used twice, so they can be few and long
            step = max(self._chunk(_BLOCK_OF_CODES), longest // (4 * threads) + 1)
        else:
            step = self._chunk(_BLOCK_OF_SHARED_CODES)

        def visit(chunks: Iterator[slice]) -> None:
            scratch = sketch.scratch_for(max(probes, key=lambda probe: len(probe.codes)))
            for chunk in chunks:
                for (which, centre, _), probe, out in zip(requests, probes, results, strict=True):
                    own = slice(chunk.start * len(which) // longest, chunk.stop * len(which) // longest)
                    block = which[own]
                    sketch.scan(self._codes, block, block, self._records, centre, probe, scratch, out[own])

        in_chunks(visit, longest, step, threads)
        return results

    def _scan_together(self, requests: Sequence[ScanRequest], threads: int) -> Answers:
        d = self.shape[1]
        n_kept, height = self._codes.shape
        columns = requests[0].which if len(requests) == 1 else union_of_columns(requests, d)
        probes = [self._probe(request.residuals) for request in requests]
        results = [np.empty((len(request.which), 5)) for request in requests]
        step = self._chunk(_BLOCK_OF_CODES)

        def scan_block(block: Indices, codes: Codes, are_kept: bool, scratches: list[Matrix]) -> None:
            for request, probe, scratch, out in zip(requests, probes, scratches, results, strict=True):
                first, stop = request.which.searchsorted((block[0], block[-1] + 1))
                which = request.which[first:stop]
                places = which if are_kept else block.searchsorted(which)
                sketch.scan(codes, places, which, self._records, request.centre, probe, scratch, out[first:stop])

        def visit(chunks: Iterator[slice]) -> None:
            scratches = [sketch.scratch_for(probe) for probe in probes]
            new_codes = aligned((min(step, d - n_kept), height), np.int8, zero=False)
            for chunk in chunks:
                block = columns[chunk]
                split = len(block) if block[-1] < n_kept else block.searchsorted(n_kept)
                if split > 0:
                    scan_block(block[:split], self._codes, True, scratches)
                if split < len(block):
                    self._encode(block[split:], new_codes[: len(block) - split])
                    scan_block(block[split:], new_codes, False, scratches)

        in_chunks(visit, len(columns), step, threads)
        n_read = 0 if n_kept == d else len(columns) - int(columns.searchsorted(n_kept))
        return Answers(results, n_read / d)
