"""The held-out rows of the columns that a path uses, for an X that is slow to read.

The working set cannot give them, as it holds zeros in the rows that have no weight. So each column is read once more
when it first enters a model, and kept: at one byte a value if most values are small whole numbers, as genotypes are.
In a row-major file any read is a whole pass, so there the columns come with the working set's own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._tables.applying import blocks_of
from bgpath._tables.table import dense
from bgpath.designs.base import Design
from bgpath.designs.reader import DesignReader
from bgpath.designs.requests import Answers, GatherRequest, Request, TakeRequest

_LEAST_MEMORY = 64e6  # bytes that may be kept, however low the memory limit
_MOST_EXCEPTIONS = 0.25  # of a column's values. Each takes 16 bytes, so with more, a copy in bytes saves little.
_NO_ROWS = np.empty(0, np.int64)


class _Column(NamedTuple):
    values: Any
    exceptional_rows: Indices  # where `values` is wrong, as for a missing call that was filled in with the mean
    exceptions: Vector

    @classmethod
    def of(cls, values: Vector) -> _Column:
        whole = values.astype(np.int8)
        rows = (whole != values).nonzero()[0]
        if len(rows) > _MOST_EXCEPTIONS * len(values):
            return cls(values.copy(), _NO_ROWS, np.empty(0))
        return cls(whole, rows, values[rows])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)


def is_slow_to_read(design: Design) -> bool:
    return design.working_memory < math.inf or design.scans_exactly


class HeldOutColumns:
    """Stands in for a design of which only these `rows` will be taken. What does not fit in memory is read again."""

    def __init__(self, design: DesignReader, rows: Indices) -> None:
        self.shape = design.shape
        self._design = design
        self._rows = rows
        self._is_row_major = design.on_disk and design.scans_exactly
        self._kept: dict[int, _Column] = {}
        self._room = max(design.working_memory, _LEAST_MEMORY) if design.working_memory < math.inf else _LEAST_MEMORY

    def _lacking(self, which: Indices) -> Indices:
        return np.array([j for j in which.tolist() if j not in self._kept], np.int64)

    def _keep(self, which: Indices, values: Matrix) -> None:
        """`values` has a row for each of `which`."""
        with np.errstate(invalid="ignore"):  # of a value that no byte can hold
            for j, own in zip(which.tolist(), values, strict=True):
                if self._room > 0:
                    self._kept[j] = column = _Column.of(own)
                    self._room -= column.nbytes

    def _read(self, which: Indices) -> Matrix:
        """A row for each of `which`."""
        design = self._design
        if self._is_row_major:  # only the pages of these rows are touched
            design.counter.passes += len(self._rows) / self.shape[0]
        values = (design.stored if self._is_row_major else design).take_rows(which, self._rows)
        return np.ascontiguousarray(dense(values).T)

    def expect(self, which: Indices) -> None:
        """Say which columns are about to be taken, so that a row-major file is asked for them together."""
        if self._is_row_major and len(lacking := self._lacking(which)):
            n_affordable = int(max(self._room, 0) / (8 * len(self._rows)))
            if self.shape[1] - len(self._kept) <= n_affordable:  # as for a tall X, which has no working set of its own
                lacking = self._lacking(np.arange(self.shape[1]))
            if n_affordable:
                self._keep(lacking[:n_affordable], self._read(lacking[:n_affordable]))

    def take_rows(self, which: Indices, rows: Indices) -> Matrix:
        out = np.empty((len(which), len(rows)))
        lacking = []
        for place, j in enumerate(which.tolist()):
            if (column := self._kept.get(j)) is None:
                lacking.append(place)
            else:
                out[place] = column.values
                out[place][column.exceptional_rows] = column.exceptions
        if lacking:
            out[lacking] = values = self._read(which[lacking])
            self._keep(which[lacking], values)
        return out.T

    def retain(self, which: Indices) -> None:
        """Let go of the other columns, if memory is short."""
        if self._room < _LEAST_MEMORY / 2:
            for j in self._kept.keys() - set(which.tolist()):
                self._room += self._kept.pop(j).nbytes

    @contextmanager
    def sharing_passes(self) -> Iterator[None]:
        """Meanwhile, whatever the fit gathers from a row-major file is also taken, in the same pass."""
        design = self._design
        answer = design.answerer

        def answer_and_take(requests: Sequence[Request], threads: int) -> Answers:
            gathered = [request.which for request in requests if isinstance(request, GatherRequest | TakeRequest)]
            lacking = self._lacking(np.unique(np.concatenate(gathered))) if gathered and self._room > 0 else _NO_ROWS
            if not len(lacking):
                return answer(requests, threads)
            (*results, taken), passes = answer([*requests, TakeRequest(lacking)], threads)
            for places in blocks_of(np.arange(len(lacking)), len(self._rows)):
                self._keep(lacking[places], dense(taken[:, places[0] : places[-1] + 1][self._rows]).T)
            return Answers(results, passes)

        if self._is_row_major:
            design.answerer = answer_and_take
        try:
            yield
        finally:
            design.answerer = answer
