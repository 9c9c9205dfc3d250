"""An orthonormal basis for any group of columns, by the modified Gram-Schmidt process with pivoting.

It works on the columns and never on their inner products, which would square the condition number. The basis is then
orthonormal to within the rounding of the sums that form it (Björck, 1967, BIT 7, 1).
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Vector
from bgpath.designs.base import Scaling
from bgpath.designs.columns import Columns, length
from bgpath.designs.orthonormal.disjoint import scaled_zero
from bgpath.designs.orthonormal.scratch import MEAN, SQUARE, Entries, Scratch, add_entry, weight_outside
from bgpath.runtime.jit import inlined, routine
from bgpath.runtime.simd import add_scaled, copy, dot_tile, fill, inner, padded

# What has become of a column.
AS_IT_IS, MIXED, DEPENDENT, NEARLY_DEPENDENT = range(4)

# What is left of a dependent column, as a share of the terms that cancelled.
RANK_TOLERANCE = 1e-7  # float32, or text with eight digits, leaves less than this. It is also the tolerance of R's lm.
_EXACT = 1e-13  # float64 arithmetic leaves less than this
_MEAN_ROUNDING = 1e-15  # a column's values are known no better than this share of its mean

_GOOD_PIVOT = 0.01  # of the largest square left: the first such column is taken, so that a later copy is the one to go
_CANCELLED = 1e-4  # a square that has fallen below this is summed again
_DONE = -1.0  # in place of a square


@inlined
def _dot(one: Vector, start: int, other: Vector, other_start: int, width: int) -> float:
    return dot_tile(one, (start,), other, (other_start,), width)[0]


@routine
def _fill_in_full(gathered: Columns, first: int, size: int, scratch: Scratch) -> int:
    width = gathered.height
    copy(scratch.root_weights[:width], scratch.roots)
    for c in range(size):
        values = gathered.values[gathered.start[first + c] : gathered.stop[first + c]]
        target = scratch.block[c * width : (c + 1) * width]
        if len(values) == width:
            for i in range(width):
                target[i] = values[i] * scratch.roots[i]
        else:
            fill(target, 0.0)
            rows = gathered.rows[gathered.start[first + c] :]
            for i in range(len(values)):
                target[rows[i]] = values[i] * scratch.roots[rows[i]]
    return width


@routine
def _fill_rows_in_use(gathered: Columns, first: int, size: int, scratch: Scratch) -> int:
    """For sparse columns. One last row stands for all those in which they are zero."""
    scratch.mark[0] += 1
    count = 0
    marked_weight = 0.0
    for row in gathered.rows[gathered.start[first] : gathered.start[first + size]]:
        if scratch.marks[row] != scratch.mark[0]:
            scratch.marks[row] = scratch.mark[0]
            scratch.places[row] = count
            scratch.roots[count] = scratch.root_weights[row]
            marked_weight += scratch.weights[row]
            count += 1
    width = padded(count + 1)
    fill(scratch.roots[count:width], 0.0)
    scratch.roots[count] = math.sqrt(weight_outside(scratch, marked_weight))
    fill(scratch.block[: size * width], 0.0)
    for c in range(size):
        for entry in range(gathered.start[first + c], gathered.stop[first + c]):
            place = scratch.places[gathered.rows[entry]]
            scratch.block[c * width + place] = gathered.values[entry] * scratch.roots[place]
    return width


@routine
def fill_block(gathered: Columns, first: int, size: int, centred: bool, scratch: Scratch) -> int:
    """Put a group's columns in the block, times the roots of the weights, and return the width that each takes there.

    If they are to be `centred`, this also sets the MEAN that each had.
    """
    any_full = False
    for at in range(first, first + size):
        any_full |= length(gathered, at) == gathered.height
    if any_full:
        width = _fill_in_full(gathered, first, size, scratch)
    else:
        width = _fill_rows_in_use(gathered, first, size, scratch)
    for c in range(size):
        mean = _dot(scratch.block, c * width, scratch.roots, 0, width) if centred else 0.0
        add_scaled(scratch.block, c * width, scratch.roots, (0,), (-mean,), width)
        scratch.by_column[MEAN, c] = mean
    return width


@inlined
def _pivot(squares: Vector) -> int:
    largest = 0.0
    for square in squares:
        largest = max(largest, square)
    for c in range(len(squares)):
        if squares[c] >= _GOOD_PIVOT * largest:
            return c
    return 0


@inlined
def _judge(norm: float, combination: Vector, columns: Indices, scaling: Scaling) -> int:
    """What becomes of a column, of which this combination with the earlier pivots leaves this norm."""
    terms = math.sqrt(inner(combination, combination))
    from_means = 0.0
    for c in range(len(columns)):
        from_means += _MEAN_ROUNDING * abs(combination[c] * scaled_zero(scaling, columns[c]))
    if norm > RANK_TOLERANCE * terms + from_means:
        return MIXED
    return NEARLY_DEPENDENT if norm > _EXACT * terms + from_means else DEPENDENT


@inlined
def _project_off(pivot: int, size: int, width: int, scratch: Scratch) -> None:
    """Take a new basis vector out of the columns that remain."""
    block = scratch.block
    squares = scratch.by_column[SQUARE]
    along = scratch.combinations[pivot]
    for c in range(size):
        if squares[c] == _DONE:
            continue
        loading = _dot(block, c * width, block, pivot * width, width)
        add_scaled(block, c * width, block, (pivot * width,), (-loading,), width)
        scratch.loadings[c, pivot] = loading
        combination = scratch.combinations[c]
        for i in range(size):
            combination[i] -= loading * along[i]
        squares[c] -= loading * loading
        if squares[c] < _CANCELLED:
            squares[c] = _dot(block, c * width, block, c * width, width)


@routine
def add_basis(
    columns: Indices, width: int, scaling: Scaling, scratch: Scratch, entries: Entries, fates: Indices
) -> None:
    """Turn the columns in the block into an orthonormal basis, in place. `fates` is by column of X."""
    size = len(columns)
    block = scratch.block
    squares = scratch.by_column[SQUARE, :size]
    for c in range(size):
        squares[c] = _dot(block, c * width, block, c * width, width)
        fill(scratch.loadings[c, :size], 0.0)
        fill(scratch.combinations[c, :size], 0.0)
        scratch.combinations[c, c] = 1.0

    for _ in range(size):
        pivot = _pivot(squares)
        squares[pivot] = _DONE
        combination = scratch.combinations[pivot, :size]
        norm = math.sqrt(_dot(block, pivot * width, block, pivot * width, width))
        fates[columns[pivot]] = _judge(norm, combination, columns, scaling)
        if fates[columns[pivot]] != MIXED:
            continue
        inverse = 1 / norm
        values = block[pivot * width : (pivot + 1) * width]
        for i in range(width):
            values[i] *= inverse
        for i in range(size):
            combination[i] *= inverse
        scratch.loadings[pivot, pivot] = norm
        _project_off(pivot, size, width, scratch)

    for pivot in range(size):
        if fates[columns[pivot]] == MIXED:
            for c in range(size):
                to_column = scratch.combinations[pivot, c]
                add_entry(entries, columns[c], columns[pivot], to_column, scratch.loadings[c, pivot])
