"""Counting packed calls, and taking some samples' calls, without unpacking them.

A call is two bits, as in a .bed file, so a 64-bit word holds 32 samples.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Indices
from bgpath.runtime.jit import inlined, kernel, routine, unsigned

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

_LOW_BITS = 0x5555555555555555  # of each call
_SHIFTS = (2, 4, 8, 16, 32)  # a call moves by a sum of these


def _scratch(n: int) -> tuple[Words, Bytes]:
    """Whole words for n samples, with one to spare, and the same memory as bytes. A file's own rows are not aligned."""
    words = np.zeros(n // 32 + 2, np.uint64)
    return words, words.view(np.uint8)


@routine
def _copy(source: Bytes, target: Bytes, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@inlined
def _count_bits(word: Any) -> Any:
    """LLVM knows this idiom, and uses the processor's own instruction."""
    word = word - (word >> unsigned(1) & unsigned(_LOW_BITS))
    word = (word & unsigned(0x3333333333333333)) + (word >> unsigned(2) & unsigned(0x3333333333333333))
    word = (word + (word >> unsigned(4))) & unsigned(0x0F0F0F0F0F0F0F0F)
    return np.int64(word * unsigned(0x0101010101010101) >> unsigned(56))


@kernel
def _count(packed: Bytes, n: int, words: Words, word_bytes: Bytes, out: Indices) -> None:
    for j in range(len(packed)):
        _copy(packed[j], word_bytes, packed.shape[1])
        words[n // 32] &= (unsigned(1) << unsigned(2 * (n % 32))) - unsigned(1)  # the padding may hold anything
        n_low = n_high = n_both = 0
        for i in range(len(words)):
            low = words[i] & unsigned(_LOW_BITS)
            high = words[i] >> unsigned(1) & unsigned(_LOW_BITS)
            n_low += _count_bits(low)
            n_high += _count_bits(high)
            n_both += _count_bits(low & high)
        out[j, 0] = n - n_low - n_high + n_both
        out[j, 1] = n_low - n_both
        out[j, 2] = n_high - n_both
        out[j, 3] = n_both


def count_calls(packed: Bytes, n: int, out: Indices) -> None:
    """How many of the n samples have each of the four kinds of call, in each row."""
    _count(packed, n, *_scratch(n), out)


@inlined
def _moved(word: Any, moving: Any, shift: int) -> Any:
    return word & ~moving | (word & moving) >> unsigned(shift)


@kernel
def _compress(packed: Bytes, masks: Words, widths: Bytes, words: Words, word_bytes: Bytes, out: Bytes) -> None:
    kept, by_2, by_4, by_8, by_16, by_32 = masks[0], masks[1], masks[2], masks[3], masks[4], masks[5]
    for j in range(len(packed)):
        _copy(packed[j], word_bytes, packed.shape[1])
        for i in range(len(kept)):
            word = _moved(words[i] & kept[i], by_2[i], 2)
            word = _moved(word, by_4[i], 4)
            word = _moved(word, by_8[i], 8)
            word = _moved(word, by_16[i], 16)
            words[i] = _moved(word, by_32[i], 32)
        # Each word now starts with its kept calls. They are joined in place, since writing never overtakes reading.
        pending = done = unsigned(0)
        for i in range(len(kept)):
            word = words[i]
            used = done & unsigned(63)
            pending |= word << used
            words[done >> unsigned(6)] = pending
            overflow = word >> unsigned(1) >> unsigned(63) - used
            pending = overflow if used + widths[i] >= unsigned(64) else pending
            done += widths[i]
        words[done >> unsigned(6)] = pending
        _copy(word_bytes, out[j], out.shape[1])


@kernel
def _gather(packed: Bytes, rows: Indices, out: Bytes) -> None:
    """`rows` is padded to whole bytes."""
    for j in range(len(packed)):
        source, target = packed[j], out[j]
        for i in range(len(target)):
            byte = 0
            for place in range(4):
                row = rows[4 * i + place]
                byte |= (source[unsigned(row >> 2)] >> 2 * (row & 3) & 3) << 2 * place
            target[i] = byte


def _compression_masks(kept: Words) -> Words:
    """`kept`, and the bits that move by each of _SHIFTS: "compress" in Warren, Hacker's Delight, chapter 7."""
    masks = [kept]
    gaps = ~kept << np.uint64(1)
    for shift in (1, *_SHIFTS):
        odd = gaps  # to be: the bits with an odd number of gaps at or below them
        for reach in (1, *_SHIFTS):
            odd = odd ^ odd << np.uint64(reach)
        moving = odd & kept
        kept = kept & ~moving | moving >> np.uint64(shift)
        gaps = gaps & ~odd
        if shift in _SHIFTS:
            masks.append(moving)
    return np.array(masks)


class SampleSelection:
    """Some of n samples. In the file's order they are taken a word at a time, and otherwise one by one."""

    def __init__(self, rows: Indices, n: int) -> None:
        self._n = n
        self._in_order = bool((np.diff(rows) > 0).all())
        if self._in_order:
            is_kept = np.zeros((math.ceil(n / 32), 32), bool)
            is_kept.reshape(-1)[rows] = True
            kept = np.packbits(is_kept.repeat(2, axis=1), bitorder="little").view(np.uint64)
            self._masks = _compression_masks(kept)
            self._widths = np.bitwise_count(kept)
        else:
            self._rows = np.pad(rows, (0, -len(rows) % 4))

    def take(self, packed: Bytes, out: Bytes) -> None:
        if self._in_order:
            _compress(packed, self._masks, self._widths, *_scratch(self._n), out)
        else:
            _gather(packed, self._rows, out)
