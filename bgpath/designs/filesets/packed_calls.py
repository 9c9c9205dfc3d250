"""The calls of some samples and variants of several files, as one matrix of bytes that is read on demand."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from bgpath._common.arrays import Indices
from bgpath.designs.filesets.bits import Bytes, SampleSelection, count_calls
from bgpath.designs.filesets.call_files import BedFile, CallFile
from bgpath.runtime.threads import in_chunks

# Copies of the first allele, for each pair of bits. One pair stands for a missing call.
ALLELES, MISSING = np.array([2.0, 0.0, 1.0, 0.0]), 1
CALLS_IN_BYTE = np.arange(256)[:, None] >> np.array([0, 2, 4, 6]) & 3

_BLOCK = 1 << 20  # bytes of a file to read at a time


def _read_only(array: Bytes) -> Bytes:
    """Like a file's own pages, so that one compiled kernel serves both."""
    view = array.view()
    view.flags.writeable = False
    return view


class PackedCalls:
    """`packed[which]` has a row of bytes for each of those variants, as a .bed file of these samples alone would."""

    def __init__(self, files: Sequence[CallFile], sizes: Sequence[int], n_in_file: int) -> None:
        self._files = files
        self._starts = np.cumsum([0, *sizes])
        self._n_in_file = n_in_file
        self._selection: SampleSelection | None = None
        self.rows = np.arange(n_in_file)  # each sample's place in the files
        self._columns = np.arange(self._starts[-1])  # each variant's place among those of all the files

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._columns), math.ceil(len(self.rows) / 4)

    @property
    def maps(self) -> list[Bytes]:
        """The memory maps of the .bed files."""
        return [file.map for file in self._files if isinstance(file, BedFile)]

    def of_samples(self, rows: Indices) -> PackedCalls:
        other = copy.copy(self)
        other.rows = self.rows[rows]
        is_whole = np.array_equal(other.rows, np.arange(self._n_in_file))
        other._selection = None if is_whole else SampleSelection(other.rows, self._n_in_file)
        return other

    def of_variants(self, which: Indices) -> PackedCalls:
        other = copy.copy(self)
        other._columns = self._columns[which]
        return other

    def origin(self, j: int) -> tuple[int, int]:
        """The number of a variant's file, and its place there."""
        number = int(self._starts.searchsorted(self._columns[j], "right")) - 1
        return number, int(self._columns[j] - self._starts[number])

    def __getitem__(self, which: Indices | slice) -> Bytes:
        columns = self._columns[which]
        numbers = self._starts.searchsorted(columns, "right") - 1
        places = columns - self._starts[numbers]
        edges = [0, *((numbers[1:] != numbers[:-1]).nonzero()[0] + 1).tolist(), len(columns)]
        if self._selection is None and len(edges) == 2 and len(columns):
            return _read_only(self._files[numbers[0]].read(places))
        out = np.empty((len(columns), self.shape[1]), np.uint8)
        step = 1 + 4 * _BLOCK // self._n_in_file
        for start, stop in pairwise(edges):
            for first in range(start, stop, step):
                part = slice(first, min(first + step, stop))
                packed = self._files[numbers[first]].read(places[part])
                if self._selection is None:
                    out[part] = packed
                else:
                    self._selection.take(_read_only(packed), out[part])
        return _read_only(out)

    def counts(self, which: Indices, threads: int) -> Indices:
        """How many calls of each of the four kinds some variants have."""
        out = np.empty((len(which), 4), np.int64)

        def count(chunks: Iterator[slice]) -> None:
            for chunk in chunks:
                count_calls(self[which[chunk]], len(self.rows), out[chunk])

        in_chunks(count, len(which), 1 + 4 * _BLOCK // len(self.rows), threads)
        return out
