"""Products with lists of gathered columns, on one thread.

A "tile" is a part of a list that goes through the vector loops together: four full columns, each listed for the same
`width` outputs in turn. So lists are quickest if a feature's variables are adjacent, with the outputs in the same
order for each feature; or else if one output's variables are adjacent, which gives width 1.
"""

from __future__ import annotations

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs.columns import (
    Columns,
    add_unpacked,
    extent,
    length,
    packed_cross,
    packed_list,
    sparse_dots,
    unpacked_dot,
)
from bgpath.runtime.jit import inlined, kernel, routine, unsigned
from bgpath.runtime.simd import add_scaled, dot_tile, put_four

_BAND = 512  # rows that `cross` takes at a time, so that those rows of the vectors stay in the cache


@inlined
def _any_shared(columns: Columns) -> bool:
    return columns.n_stored < len(columns.stop)


@inlined
def _is_another_output(columns: Columns, which: Indices, at: int) -> bool:
    """Whether `which[at]` shares its values with the entry before it, and acts on another block."""
    first, stop, row = extent(columns, which[at])
    previous_first, previous_stop, previous_row = extent(columns, which[at - 1])
    return first == previous_first and stop == previous_stop and row != previous_row


@inlined
def _tile_width(columns: Columns, which: Indices, at: int, any_shared: bool) -> int:
    """The width of the tile that begins at `which[at]`, or 0 if none does."""
    if at + 4 > len(which):
        return 0
    if columns.uniform:
        return 1
    if length(columns, which[at]) != columns.height:
        return 0
    start = columns.start
    width = 1
    while any_shared and at + width < len(which) and _is_another_output(columns, which, at + width):
        width += 1
    if at + 4 * width > len(which):
        return 0
    for i in range(4):
        first = at + i * width
        for k in range(width):
            j = which[first + k]
            same_column = start[j] == start[which[first]] and length(columns, j) == columns.height
            if not same_column or columns.first_row[j] != columns.first_row[which[at + k]]:
                return 0
    return width


@inlined
def _four(which: Indices, at: int, width: int) -> tuple[int, int, int, int]:
    """A tile's four variables for the output of `which[at]`."""
    return which[at], which[at + width], which[at + 2 * width], which[at + 3 * width]


@inlined
def _take(array: Vector | Indices, four: tuple[int, int, int, int]) -> tuple:
    return array[four[0]], array[four[1]], array[four[2]], array[four[3]]


@inlined
def _put(array: Vector, four: tuple[int, int, int, int], values: tuple) -> None:
    array[four[0]], array[four[1]], array[four[2]], array[four[3]] = values


@inlined
def _starts_from_row(columns: Columns, four: tuple[int, int, int, int], row: int) -> tuple[int, int, int, int]:
    a, b, c, d = _take(columns.start, four)
    return a + row, b + row, c + row, d + row


@inlined
def _combine(columns: Columns, which: Indices, scales: Vector, vector: Vector, any_shared: bool) -> None:
    at = 0
    while at < len(which):
        width = _tile_width(columns, which, at, any_shared)
        if width > 0:
            starts = _take(columns.start, _four(which, at, width))
            for pair in range(width // 2):  # two outputs share each load
                k = at + 2 * pair
                two_rows = columns.first_row[which[k]], columns.first_row[which[k + 1]]
                eight = _take(scales, _four(which, k, width)) + _take(scales, _four(which, k + 1, width))
                add_scaled(vector, two_rows, columns.values, starts, eight, columns.height)
            if width & 1:
                four = _four(which, at + width - 1, width)
                row = columns.first_row[four[0]]
                add_scaled(vector, row, columns.values, starts, _take(scales, four), columns.height)
            at += 4 * width
        else:
            j = unsigned(which[at])
            row = columns.first_row[j]
            add_unpacked(columns, j, scales[j], vector[row:] if row else vector)
            at += 1


@inlined
def _is_sparse_pair(columns: Columns, which: Indices, at: int) -> bool:
    """Whether `which[at]` and the next entry are one sparse column, for two outputs."""
    if at + 1 == len(which) or length(columns, which[at]) == columns.height:
        return False
    return _is_another_output(columns, which, at + 1)


@inlined
def _dots(columns: Columns, which: Indices, vector: Vector, out: Vector, any_shared: bool) -> None:
    at = 0
    while at < len(which):
        width = _tile_width(columns, which, at, any_shared)
        if width > 0:
            starts = _take(columns.start, _four(which, at, width))
            for pair in range(width // 2):  # two outputs share each load
                k = at + 2 * pair
                two_rows = columns.first_row[which[k]], columns.first_row[which[k + 1]]
                eight = dot_tile(vector, two_rows, columns.values, starts, columns.height)
                _put(out, _four(which, k, width), eight[:4])
                _put(out, _four(which, k + 1, width), eight[4:])
            if width & 1:
                four = _four(which, at + width - 1, width)
                row = columns.first_row[four[0]]
                _put(out, four, dot_tile(columns.values, starts, vector, (row,), columns.height))
            at += 4 * width
        elif any_shared and _is_sparse_pair(columns, which, at):
            first, stop, row = extent(columns, which[at])
            next_row = columns.first_row[which[at + 1]]
            out[which[at]], out[which[at + 1]] = sparse_dots(columns, first, stop, vector[row:], vector[next_row:])
            at += 2
        else:
            out[which[at]] = unpacked_dot(columns, which[at], vector)
            at += 1


# These inline their loop twice, so that unshared columns get a copy with nothing in it for wider tiles.
@routine
def combine(columns: Columns, which: Indices, scales: Vector, vector: Vector) -> None:
    """vector += the sum over j in `which` of scales[j] * x_j."""
    if columns.packed.combine:
        which = which[: packed_list(columns.packed.combine, columns, which, scales, vector)]
    if _any_shared(columns):
        _combine(columns, which, scales, vector, True)
    else:
        _combine(columns, which, scales, vector, False)


@routine
def dots(columns: Columns, which: Indices, vector: Vector, out: Vector) -> None:
    """out[j] = x_j' vector, for each j in `which`."""
    if columns.packed.dots:
        which = which[: packed_list(columns.packed.dots, columns, which, out, vector)]
    if _any_shared(columns):
        _dots(columns, which, vector, out, True)
    else:
        _dots(columns, which, vector, out, False)


@inlined
def _cross_sparse(columns: Columns, which: Indices, vectors: Matrix, out: Matrix, first: int) -> None:
    """`cross` for the sparse columns. Two vectors at a time fill the cache."""
    for k in range(0, len(vectors), 2):
        second = min(k + 1, len(vectors) - 1)  # the last may repeat
        one = vectors[k]
        other = vectors[second]
        for at in range(len(which)):
            entry, stop, row = extent(columns, which[at])
            if stop - entry < columns.height:
                sums = sparse_dots(columns, entry, stop, one[row:] if row else one, other[row:] if row else other)
                out[k, first + at], out[second, first + at] = sums


@inlined
def _put_spaced(out: Vector, spacing: int, sums: tuple[float, float, float, float], accumulate: bool) -> None:
    """`put_four`, to every `spacing`-th entry."""
    if spacing == 1:
        put_four(out, sums, accumulate)
        return
    for i in range(4):
        out[i * spacing] = out[i * spacing] + sums[i] if accumulate else sums[i]


@routine
def cross(columns: Columns, which: Indices, vectors: Matrix, out: Matrix, first: int) -> None:
    """out[k, first + i] = x_j' vectors[k], where j = which[i]."""
    count, stride = vectors.shape
    if columns.packed.cross:
        which = which[: packed_cross(columns.packed.cross, columns, which, vectors, out, first)]
    if not columns.uniform:
        _cross_sparse(columns, which, vectors, out, first)
    for top in range(0, columns.height, _BAND):
        band = min(_BAND, columns.height - top)
        at = 0
        while at < len(which):
            width = _tile_width(columns, which, at, _any_shared(columns))
            if width == 0:
                if top == 0 and length(columns, which[at]) == columns.height:
                    for k in range(count):
                        out[k, first + at] = unpacked_dot(columns, which[at], vectors[k])
                at += 1
                continue
            starts = _starts_from_row(columns, _four(which, at, width), top)
            for place in range(at, at + width):
                row = columns.first_row[which[place]] + top
                for k in range(0, count, 2):
                    offsets = k * stride + row, min(k + 1, count - 1) * stride + row  # the last may repeat
                    if k == 0 and place == at and at + 8 * width <= len(which):
                        ahead = _starts_from_row(columns, _four(which, at + 4 * width, width), top)
                        eight = dot_tile(vectors, offsets, columns.values, starts, band, ahead)
                    else:
                        eight = dot_tile(vectors, offsets, columns.values, starts, band)
                    _put_spaced(out[k, first + place :], width, eight[:4], top > 0)
                    if k + 1 < count:
                        _put_spaced(out[k + 1, first + place :], width, eight[4:], top > 0)
            at += 4 * width


@kernel
def _products(columns: Columns, which: Indices, vectors: Matrix, out: Matrix) -> None:
    cross(columns, which, vectors, out, 0)


def products(columns: Columns, vectors: Matrix) -> Matrix:
    """Each of `vectors` times each column."""
    which = np.arange(len(columns.stop))
    out = np.empty((len(vectors), len(which)))
    _products(columns, which, vectors, out)
    return out
