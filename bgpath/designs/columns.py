"""Columns gathered from a design, standardised and packed side by side: all that the solver sees of X.

With K outputs, a vector "by row" stacks K blocks of `height` rows, and there is a column for each variable, which
acts on the block of its output. The variables of one feature share one stored copy of its values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, RowNumbers, Vector
from bgpath.runtime.jit import inlined, reduction, unsigned, virtual
from bgpath.runtime.simd import add_product, add_scaled, dot_tile
from bgpath.runtime.structs import by_reference
from bgpath.runtime.two_bit import SQUARES, VALUES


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


@inlined
def length(columns: Columns, j: int) -> int:
    return columns.stop[unsigned(j)] - columns.start[unsigned(j)]


@inlined
def extent(columns: Columns, j: int) -> tuple[int, int, int]:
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
def sparse_dots(columns: Columns, first: int, stop: int, one: Vector, other: Vector) -> tuple[float, float]:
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
    return unpacked_dot(columns, j, vector)


@inlined
def unpacked_dot(columns: Columns, j: int, vector: Vector) -> float:
    first, stop, row = extent(columns, j)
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
        add_unpacked(columns, j, scale, vector)


@inlined
def add_unpacked(columns: Columns, j: int, scale: float, vector: Vector) -> None:
    first, stop, _ = extent(columns, j)
    if stop - first == columns.height:
        add_scaled(vector, 0, columns.values, (first,), (scale,), columns.height)
        return
    for entry in range(unsigned(first), unsigned(stop)):
        vector[columns.rows[entry]] += scale * columns.values[entry]


@inlined
def add_weighted(columns: Columns, j: int, scale: float, weights: Vector, vector: Vector) -> None:
    """vector += scale * weights * x_j, row by row."""
    first, stop, row = extent(columns, j)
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
