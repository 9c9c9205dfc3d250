"""The operations of `columns` on packed columns, which take two bits a row and are exact.

They are called through addresses, so they are compiled only for a fit that has such columns.

A table has no fifth entry for the rows that have no weight, or for padding. Instead a sum of columns is multiplied by
`Columns.has_weight`, and a vector that a column is multiplied by must be zero in those rows. Every residual is, and
so is every product with the loss's Hessian.
"""

from __future__ import annotations

from functools import cache

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs import columns as calls
from bgpath.designs.columns import Columns, PackedLoops, length
from bgpath.runtime.jit import address, inlined, kernel, routine
from bgpath.runtime.simd import add_scaled, dot_tile, padded
from bgpath.runtime.two_bit import VALUES, add_packed, dot_packed

# With fewer rows, float64 columns are small and as quick, and a table would be much of a packed one.
FEWEST_PACKED_ROWS = 512
_TILE = 8  # columns that share each load of a vector
_BAND_VALUES = 1 << 16  # of the vectors, that a list is taken through at a time: they stay in a core's own cache

Eight = tuple[int, int, int, int, int, int, int, int]


@kernel
def _dot(columns: Columns, j: int, part: int, vector: Vector) -> float:
    row = columns.first_row[j]
    return dot_packed(vector, (row,), columns.values, (columns.start[j],), part, 0, columns.height)[0]


@kernel
def _add(columns: Columns, j: int, scale: float, weights: Vector, vector: Vector) -> None:
    add_packed(vector, weights, columns.values, (columns.start[j],), (scale,), 0, columns.height)


@inlined
def _is_full(columns: Columns, j: int) -> bool:
    return length(columns, j) == columns.height


@routine
def _n_leading_full(columns: Columns, which: Indices) -> int:
    count = 0
    while count < len(which) and _is_full(columns, which[count]):
        count += 1
    return count


@routine
def _next_tile(columns: Columns, which: Indices, at: int, row: int) -> tuple[Eight, int, int]:
    """From `which[at]` on, the next packed columns that act on the block at `row`.

    Returns their places in the list, their number, and where to go on. A tile that is not filled repeats a place.
    """
    places = (at, at, at, at, at, at, at, at)
    count = 0
    while at < len(which) and count < _TILE:
        if columns.first_row[which[at]] == row and not _is_full(columns, which[at]):
            places = (at,) + places[:7] if count else (at, at, at, at, at, at, at, at)  # noqa: RUF005
            count += 1
        at += 1
    return places, count, at


@inlined
def take_eight(array: Vector | Indices, at: Eight) -> tuple:
    a, b, c, d, e, f, g, h = at
    return array[a], array[b], array[c], array[d], array[e], array[f], array[g], array[h]


@kernel
def _combine(columns: Columns, which: Indices, scales: Vector, vector: Vector) -> int:
    height = columns.height
    n_left = _n_leading_full(columns, which)
    for j in which[n_left:]:
        if _is_full(columns, j):
            add_scaled(vector, columns.first_row[j], columns.values, (columns.start[j],), (scales[j],), height)
    band = _BAND_VALUES // 2  # `has_weight` is read too
    for row in range(0, len(vector), height):
        for top in range(0, height, band):
            places, count, at = _next_tile(columns, which, n_left, row)
            while count:
                tile = take_eight(which, places)
                own = take_eight(scales, tile)
                for _ in range(_TILE - count):  # the repeats go to the front, and get no weight
                    tile = tile[7:] + tile[:7]
                    own = (0.0,) + own[:7]  # noqa: RUF005
                starts = take_eight(columns.start, tile)
                add_packed(vector[row:], columns.has_weight, columns.values, starts, own, top, min(band, height - top))
                places, count, at = _next_tile(columns, which, at, row)
    return n_left


@inlined
def _full_dot(columns: Columns, j: int, vector: Vector) -> float:
    return dot_tile(columns.values, (columns.start[j],), vector, (columns.first_row[j],), columns.height)[0]


@kernel
def _dots(columns: Columns, which: Indices, out: Vector, vector: Vector) -> int:
    height = columns.height
    n_left = _n_leading_full(columns, which)
    for j in which[n_left:]:
        if _is_full(columns, j):
            out[j] = _full_dot(columns, j, vector)
    for row in range(0, len(vector), height):
        for top in range(0, height, _BAND_VALUES):
            band = min(_BAND_VALUES, height - top)
            places, count, at = _next_tile(columns, which, n_left, row)
            while count:
                tile = take_eight(which, places)
                sums = dot_packed(
                    vector, (row + top,), columns.values, take_eight(columns.start, tile), VALUES, top, band
                )
                for c in range(count):
                    out[tile[c]] = out[tile[c]] + sums[c] if top else sums[c]
                places, count, at = _next_tile(columns, which, at, row)
    return n_left


@kernel
def _cross(columns: Columns, which: Indices, vectors: Matrix, out: Matrix, first: int) -> int:
    height = columns.height
    n_vectors, stride = vectors.shape
    n_left = _n_leading_full(columns, which)
    for place in range(n_left, len(which)):
        for k in range(n_vectors):
            is_full = _is_full(columns, which[place])
            out[k, first + place] = _full_dot(columns, which[place], vectors[k]) if is_full else 0.0
    longest_band = padded(_BAND_VALUES // max(n_vectors, 1) + 1)
    last = (n_vectors - 1) * stride  # it repeats, to fill a tile of four vectors
    for row in range(0, stride, height):
        for top in range(0, height, longest_band):
            band = min(longest_band, height - top)
            places, count, at = _next_tile(columns, which, n_left, row)
            while count:
                starts = take_eight(columns.start, take_eight(which, places))
                for k in range(0, n_vectors, 4):
                    a, b, c, d = k * stride, (k + 1) * stride, (k + 2) * stride, (k + 3) * stride
                    shift = row + top
                    firsts = a + shift, min(b, last) + shift, min(c, last) + shift, min(d, last) + shift
                    sums = dot_packed(vectors, firsts, columns.values, starts, VALUES, top, band)
                    for v in range(min(4, n_vectors - k)):
                        for column in range(count):
                            out[k + v, first + places[column]] += sums[v * _TILE + column]
                places, count, at = _next_tile(columns, which, at, row)
    return n_left


@cache
def packed_loops() -> PackedLoops:
    return PackedLoops(
        dot=address(calls.packed_dot, _dot),
        add=address(calls.packed_add, _add),
        combine=address(calls.packed_list, _combine),
        dots=address(calls.packed_list, _dots),
        cross=address(calls.packed_cross, _cross),
    )
