"""Keeps each feature's int16 column from one working set to the next, so that it is rounded only once."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bgpath._common.arrays import Indices
from bgpath._solver.linalg import quantized
from bgpath._solver.linalg.quantized import QuantizedColumns
from bgpath.designs.columns import Columns
from bgpath.runtime.jit import kernel
from bgpath.runtime.threads import in_chunks

_VACANT = -2  # in place of a feature's number. An intercept's is -1.
_GROWTH = 4  # memory is free until it is written to, and growing takes a copy
_MOST_SPARE_CODES = 1 << 25  # but address space may be capped
_CHUNK_VALUES = 1 << 18  # that a thread rounds at a time


@kernel
def _store_columns(rounded: QuantizedColumns, columns: Columns, variables: Indices) -> None:
    for j in variables:
        quantized.store_variable(rounded, columns, j)


class QuantizedStore:
    def __init__(self) -> None:
        self._feature_in = np.empty(0, np.int64)  # by slot
        self._codes, self._step = quantized.empty_slots(0, 0)

    def _grow(self, n_slots: int, height: int) -> None:
        old = len(self._feature_in)
        capacity = max(min(_GROWTH * n_slots, n_slots + _MOST_SPARE_CODES // height), n_slots * 5 // 4)
        codes, step = quantized.empty_slots(capacity, height)
        if old:
            used = np.flatnonzero(self._feature_in != _VACANT)
            codes[used] = self._codes[used]
            step[used] = self._step[used]
        self._codes = codes
        self._step = step
        self._feature_in = np.append(self._feature_in, np.full(len(step) - old, _VACANT))

    def columns_of(
        self, columns: Columns, features: Indices, outputs: Indices, n_outputs: int, n_free: int, threads: int
    ) -> QuantizedColumns:
        """For a working set whose variables have these features and outputs. All are rounded when this returns.

        The first `n_free` are rounded again, as their basis may have changed.
        """
        distinct, first_variable, inverse = np.unique(features, return_index=True, return_inverse=True)
        if len(distinct) > len(self._feature_in):
            self._grow(len(distinct), columns.height)
        places = np.minimum(distinct.searchsorted(self._feature_in), len(distinct) - 1)
        is_kept = (distinct[places] == self._feature_in) & (first_variable[places] >= n_free)
        slots = np.full(len(distinct), -1)
        slots[places[is_kept]] = np.flatnonzero(is_kept)
        new = np.flatnonzero(slots < 0)
        slots[new] = np.flatnonzero(~is_kept)[: len(new)]
        self._feature_in[:] = _VACANT
        self._feature_in[slots] = distinct
        rounded = quantized.with_scratch(
            self._codes, self._step, slots[inverse], outputs, columns.height, n_outputs, threads
        )

        def store(chunks: Iterator[slice]) -> None:
            for chunk in chunks:
                _store_columns(rounded, columns, first_variable[new[chunk]])

        in_chunks(store, len(new), 1 + _CHUNK_VALUES // columns.height, threads)
        return rounded
