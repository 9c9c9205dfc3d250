"""Packed calls times coefficients, a small tile at a time. Nothing here is compiled, so scoring starts at once."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bgpath._common.arrays import Indices, Matrix
from bgpath.designs.filesets.packed_calls import CALLS_IN_BYTE, PackedCalls
from bgpath.runtime.threads import sum_over_chunks

# A tile's variants, and its bytes of each. Its values and its tables should stay in the cache.
_TILE_VARIANTS, _TILE_BYTES = 32, 1024
_MOST_SUMS = 1 << 25  # values in all threads' sums together


def product(packed: PackedCalls, which: Indices, tables: Matrix, coef: Matrix, threads: int) -> Matrix:
    """Some variants times `coef`. Each has a row of `tables`, with the values of its four kinds of call."""
    n, width = len(packed.rows), packed.shape[1]

    def add_up(chunks: Iterator[slice]) -> Matrix:
        total = np.zeros((4 * width, coef.shape[1]))
        for chunk in chunks:
            block = packed[which[chunk]]
            # A row for each variant and each value of a byte: the four values that the byte stands for.
            by_byte = tables[chunk].take(CALLS_IN_BYTE, axis=1).reshape(-1, 4)
            first_rows = len(CALLS_IN_BYTE) * np.arange(len(block))[:, None]
            for first in range(0, width, _TILE_BYTES):
                tile = by_byte.take(first_rows + block[:, first : first + _TILE_BYTES], axis=0, mode="clip")
                total[4 * first : 4 * (first + _TILE_BYTES)] += tile.reshape(len(block), -1).T @ coef[chunk]
        return total

    threads = max(1, min(threads, _MOST_SUMS // (n * coef.shape[1]), n * len(which) >> 20))
    return sum_over_chunks(add_up, len(which), _TILE_VARIANTS, threads)[:n]
