"""Columns gathered from a design, standardised and packed side by side: all that the solver sees of X.

With K outputs, a vector "by row" stacks K blocks of `height` rows, and there is a column for each variable, which
acts on the block of its output. The variables of one feature share one stored copy of its values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, RowNumbers, Vector
from bgpath.runtime.jit import inlined, kernel, reduction, routine, unsigned, virtual
from bgpath.runtime.simd import add_product, add_scaled, dot_tile, put_four
from bgpath.runtime.structs import by_reference
from bgpath.runtime.two_bit import SQUARES, VALUES

_BAND = 512  # rows that `cross` takes at a time, so that those rows of the vectors stay in the cache


class PackedLoops(NamedTuple):
    """The addresses of the kernels of `packed_columns`. They are 0 if no column is packed."""

    dot: int = 0
    add: int = 0
    combine: int = 0
    dots: int = 0
    cross: int = 0


@by_reference
class Columns(NamedTuple):
    """Column j is `values[start[j]:stop[j]]`.

    A column of `height` values is full. A shorter one is sparse, with its row numbers alongside in `rows`; or
    else, if there are `packed` loops, it holds two bits a row and a table of their values.
    """

    values: Vector
    rows: RowNumbers
    start: Indices  # it has one more entry, which is where the stored values end
    stop: Indices
    height: int  # the number of rows, padded to whole cache lines
    first_row: Indices  # where each column's block begins in a vector by row
    n_stored: int  # distinct stored columns: fewer than `len(stop)` if some are shared
    uniform: bool  # whether all are known to be full or packed, unshared, and in the first block
    packed: PackedLoops = PackedLoops()
    has_weight: Vector = np.empty(0)  # for packed columns: 1 in each row, or 0 where they are to be taken as zero


def consecutive_columns(values: Vector, rows: RowNumbers, start: Indices, height: int) -> Columns:
    """Columns of one output, in which column j is `values[start[j]:start[j + 1]]`. `Design.gather` fills these."""
    count = len(start) - 1
    return Columns(
        values=values,
        rows=rows,
        start=start,
        stop=start[1:],
        height=height,
        first_row=np.zeros(count, np.int64),
        n_stored=count,
        uniform=False,
    )


def total_length(columns: Columns) -> int:
    """The sum of the columns' lengths, in which a shared column counts each time."""
    if columns.n_stored == len(columns.stop):
        return int(columns.start[-1] - columns.start[0])
    return int((columns.stop - columns.start[:-1]).sum())


@virtual
def packed_dot(at: int, columns: Columns, j: int, part: int, vector: Vector) -> float:
    """`dot`, with a packed column's VALUES or their SQUARES."""
    raise NotImplementedError


@virtual
def packed_add(at: int, columns: Columns, j: int, scale: float, weights: Vector, vector: Vector) -> None:
    """`add_weighted`, where both vectors begin with the block of j's own output."""
    raise NotImplementedError


@virtual
def packed_list(at: int, columns: Columns, which: Indices, by_variable: Vector, by_row: Vector) -> int:
    """`combine` or `dots`, from the list's first packed column on. Returns how many come before that one."""
    raise NotImplementedError


@virtual
def packed_cross(at: int, columns: Columns, which: Indices, vectors: Matrix, out: Matrix, first: int) -> int:
    """The same for `cross`."""
    raise NotImplementedError


# One column


@inlined
def length(columns: Columns, j: int) -> int:
    return columns.stop[unsigned(j)] - columns.start[unsigned(j)]


@inlined
def _extent(columns: Columns, j: int) -> tuple[int, int, int]:
    """Column j's first entry, the one after its last, and its first row."""
    return columns.start[unsigned(j)], columns.stop[unsigned(j)], columns.first_row[unsigned(j)]


@inlined
def _sparse_dot(columns: Columns, first: int, stop: int, vector: Vector) -> float:
    """Two entries at a time. Most sparse columns are too short to repay the branches of a vectorised loop."""
    values = columns.values
    rows = columns.rows
    one = unsigned(1)
    even = odd = 0.0
    for entry in range(unsigned(first), unsigned(max(stop - 1, 0)), unsigned(2)):
        even += values[entry] * vector[rows[entry]]
        odd += values[entry + one] * vector[rows[entry + one]]
    if (stop - first) & 1:
        even += values[unsigned(stop - 1)] * vector[rows[unsigned(stop - 1)]]
    return even + odd


@inlined
def _sparse_dots(columns: Columns, first: int, stop: int, one: Vector, other: Vector) -> tuple[float, float]:
    """A sparse column times each of two vectors."""
    total = other_total = 0.0
    for entry in range(unsigned(first), unsigned(stop)):
        value = columns.values[entry]
        row = columns.rows[entry]
        total += value * one[row]
        other_total += value * other[row]
    return total, other_total


@inlined
def is_packed(columns: Columns, j: int) -> bool:
    return columns.packed.dot != 0 and length(columns, j) < columns.height


@inlined
def dot(columns: Columns, j: int, vector: Vector) -> float:
    """x_j' vector."""
    if is_packed(columns, j):
        return packed_dot(columns.packed.dot, columns, j, VALUES, vector)
    return _unpacked_dot(columns, j, vector)


@inlined
def _unpacked_dot(columns: Columns, j: int, vector: Vector) -> float:
    first, stop, row = _extent(columns, j)
    if stop - first == columns.height:
        return dot_tile(columns.values, (first,), vector, (row,), columns.height)[0]
    return _sparse_dot(columns, first, stop, vector[row:] if row else vector)  # one output is spared the slicing


@inlined
def add(columns: Columns, j: int, scale: float, vector: Vector) -> None:
    """vector += scale * x_j."""
    row = columns.first_row[unsigned(j)]
    add_within(columns, j, scale, vector[row:] if row else vector)


@inlined
def add_within(columns: Columns, j: int, scale: float, vector: Vector) -> None:
    """`add`, where `vector` begins with the block of j's own output."""
    if is_packed(columns, j):
        packed_add(columns.packed.add, columns, j, scale, columns.has_weight, vector)
    else:
        _add_unpacked(columns, j, scale, vector)


@inlined
def _add_unpacked(columns: Columns, j: int, scale: float, vector: Vector) -> None:
    first, stop, _ = _extent(columns, j)
    if stop - first == columns.height:
        add_scaled(vector, 0, columns.values, (first,), (scale,), columns.height)
        return
    for entry in range(unsigned(first), unsigned(stop)):
        vector[columns.rows[entry]] += scale * columns.values[entry]


@inlined
def add_weighted(columns: Columns, j: int, scale: float, weights: Vector, vector: Vector) -> None:
    """vector += scale * weights * x_j, row by row."""
    first, stop, row = _extent(columns, j)
    if stop - first == columns.height:
        add_product(vector, weights, row, columns.values, first, scale, columns.height)
        return
    weights = weights[row:]
    vector = vector[row:]
    if columns.packed.add:
        packed_add(columns.packed.add, columns, j, scale, weights, vector)
        return
    for entry in range(unsigned(first), unsigned(stop)):
        vector[columns.rows[entry]] += scale * weights[columns.rows[entry]] * columns.values[entry]


@reduction
def weighted_square(columns: Columns, j: int, weights: Vector) -> float:
    """sum(weights * x_j^2)."""
    if is_packed(columns, j):
        return packed_dot(columns.packed.dot, columns, j, SQUARES, weights)
    weights = weights[columns.first_row[j] :]
    values = columns.values[columns.start[j] : columns.stop[j]]
    total = 0.0
    if len(values) == columns.height:
        for i in range(len(values)):
            total += weights[i] * values[i] * values[i]
        return total
    rows = columns.rows[columns.start[j] :]
    for i in range(len(values)):
        total += weights[rows[i]] * values[i] * values[i]
    return total


# Lists of columns. A "tile" is a part of a list that goes through the vector loops together: four full columns, each
# listed for the same `width` outputs in turn. So lists are quickest if a feature's variables are adjacent, with the
# outputs in the same order for each feature; or else if one output's variables are adjacent, which gives width 1.


@inlined
def _any_shared(columns: Columns) -> bool:
    return columns.n_stored < len(columns.stop)


@inlined
def _is_another_output(columns: Columns, which: Indices, at: int) -> bool:
    """Whether `which[at]` shares its values with the entry before it, and acts on another block."""
    first, stop, row = _extent(columns, which[at])
    previous_first, previous_stop, previous_row = _extent(columns, which[at - 1])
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
            _add_unpacked(columns, j, scales[j], vector[row:] if row else vector)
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
            first, stop, row = _extent(columns, which[at])
            next_row = columns.first_row[which[at + 1]]
            out[which[at]], out[which[at + 1]] = _sparse_dots(columns, first, stop, vector[row:], vector[next_row:])
            at += 2
        else:
            out[which[at]] = _unpacked_dot(columns, which[at], vector)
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
            entry, stop, row = _extent(columns, which[at])
            if stop - entry < columns.height:
                sums = _sparse_dots(columns, entry, stop, one[row:] if row else one, other[row:] if row else other)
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
                        out[k, first + at] = _unpacked_dot(columns, which[at], vectors[k])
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
