"""Vector loops over packed columns, which hold two bits a row and a table of the four values that those stand for.

A packed column is a segment of a float64 array: its table, the squares of its table, and then its codes, four to a
byte with the first in the lowest bits. The loops look up eight rows at a time, in registers, so each product is that of
the float64 column. `top` and `length` count rows, and are multiples of eight.
"""

from __future__ import annotations

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bgpath.runtime import numba_compat as compat
from bgpath.runtime.jit import routine
from bgpath.runtime.simd import padded
from bgpath.runtime.vector_ir import (
    INT32,
    INT64,
    VectorAccess,
    horizontal_sums,
    multiply_add,
    register_bits,
    select_lanes,
    shuffle,
    vector_loop,
)

VALUES, SQUARES, CODES = 0, 4, 8  # where each part begins in a packed column
_ROWS_PER_WORD = 32
_SPARE_WORDS = 2  # for the last rows, and for a load of a whole word that starts at them
_LANES = 8
_DOUBLES = ir.VectorType(ir.DoubleType(), _LANES)
_FLOATS = ir.VectorType(ir.FloatType(), _LANES)


@routine
def packed_length(height: int) -> int:
    """The float64 entries that a packed column of this many rows takes."""
    return CODES + padded(height // _ROWS_PER_WORD + _SPARE_WORDS)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    """A target's own instruction, whose result has the type of its first argument."""
    signature = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(compat.declare_function(builder.module, signature, name), arguments)


def _codes_in_lanes(builder: Any, pointer: Any, word: Any, rows: Any) -> Any:
    """Lane i has the code of `rows[i]` in its lowest two bits, and other rows' codes above them."""
    vector = ir.VectorType(word, _LANES)
    loaded = builder.load(builder.bitcast(pointer, word.as_pointer()), align=1)
    repeated = select_lanes(builder, builder.insert_element(vector(None), loaded, INT32(0)), [0] * _LANES)
    return builder.lshr(repeated, vector([2 * row for row in rows]))


def _look_up_avx512(builder: Any, table: Any, pointer: Any) -> Any:
    """vpermpd goes by three bits, so the table is repeated."""
    codes = _codes_in_lanes(builder, pointer, INT64, range(_LANES))
    return _call(builder, "llvm.x86.avx512.permvar.df.512", select_lanes(builder, table, [0, 1, 2, 3] * 2), codes)


def _look_up_avx2(builder: Any, table: Any, pointer: Any) -> Any:
    """vpermilps goes by two bits, but moves only 32. So the values' two halves are looked up, and then interleaved."""
    order = [0, 1, 4, 5, 2, 3, 6, 7]  # that in which the instructions interleave, and its own inverse
    codes = _codes_in_lanes(builder, pointer, INT32, order)
    halves = builder.bitcast(table, _FLOATS)
    low, high = (
        _call(builder, "llvm.x86.avx.vpermilvar.ps.256", select_lanes(builder, halves, [*range(half, 8, 2)] * 2), codes)
        for half in range(2)
    )
    interleaved = shuffle(builder, low, high, [lane + _LANES * half for lane in order for half in range(2)])
    return builder.bitcast(interleaved, _DOUBLES)


def _look_up_anywhere(builder: Any, table: Any, pointer: Any) -> Any:
    codes = _codes_in_lanes(builder, pointer, INT64, range(_LANES))
    low, high = (
        builder.icmp_unsigned("!=", builder.and_(codes, codes.type([bit] * _LANES)), codes.type(None)) for bit in (1, 2)
    )
    a, b, c, d = (select_lanes(builder, table, [code] * _LANES) for code in range(4))
    return builder.select(high, builder.select(low, d, c), builder.select(low, b, a))


class _PackedAccess:
    """Emits loads from some packed columns of one array, in the `length` rows from `top`."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any, starts: Any, top: Any, length: Any) -> None:
        self._builder = builder
        self._top = top
        self._first_byte = builder.bitcast(compat.array_data(context, builder, kind, array), compat.BYTE_POINTER)
        self.tables = VectorAccess(context, builder, kind, array, 4)
        n_words = builder.sdiv(builder.add(top, length), INT64(_ROWS_PER_WORD))
        self.tables.check_range(starts, builder.add(n_words, INT64(CODES + _SPARE_WORDS)))
        self._look_up = _look_up_avx2 if "+avx2" in compat.cpu_description(context)[2] else _look_up_anywhere
        if register_bits(context) == 512:
            self._look_up = _look_up_avx512

    def load(self, start: Any, table: Any, index: Any) -> Any:
        """The entries of `table` for eight rows of the column at `start`."""
        builder = self._builder
        offset = builder.add(builder.mul(builder.add(start, INT64(CODES)), INT64(8)), builder.lshr(self._top, INT64(2)))
        codes = builder.gep(self._first_byte, [offset])
        return self._look_up(builder, table, builder.gep(codes, [builder.lshr(index, INT64(2))]))


@intrinsic
def dot_packed(_: Any, vectors: Any, firsts: Any, values: Any, starts: Any, part: Any, top: Any, length: Any) -> Any:
    """Every product of some segments of `vectors` with some packed columns, as a tuple, the columns varying fastest.

    `part` is VALUES or SQUARES. The number of products is a power of two, and there are at most four segments.
    """
    result = types.UniTuple(types.float64, len(firsts) * len(starts))

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector_array, first_tuple, value_array, start_tuple, part, top, length = arguments
        firsts = compat.unpack_tuple(builder, first_tuple)
        starts = compat.unpack_tuple(builder, start_tuple)
        rows = VectorAccess(context, builder, vectors, vector_array, _LANES)
        rows.check_range(firsts, length)
        packed = _PackedAccess(context, builder, values, value_array, starts, top, length)

        # Each loop keeps its sums in half the registers. Below AVX-512 there are 16, and a sum or a table takes two.
        in_loop = 16 // len(firsts) if register_bits(context) == 512 else min(4 // len(firsts), 2)
        sums = [[compat.stack_slot(builder, _DOUBLES(None)) for _ in starts] for _ in firsts]
        for first_column in range(0, len(starts), in_loop):
            some = range(len(starts))[first_column : first_column + in_loop]
            tables = {c: packed.tables.load(starts[c], part) for c in some}
            with vector_loop(context, builder, length, _LANES, 64) as index:
                segments = [rows.load(first, index) for first in firsts]
                columns = {c: packed.load(starts[c], tables[c], index) for c in some}
                for c, k in product(some, range(len(firsts))):
                    builder.store(multiply_add(builder, builder.load(sums[k][c]), segments[k], columns[c]), sums[k][c])
        totals = horizontal_sums(builder, [builder.load(slot) for row in sums for slot in row])
        return context.make_tuple(builder, result, totals)

    firsts_type, starts_type = (types.UniTuple(types.int64, len(each)) for each in (firsts, starts))
    return result(vectors, firsts_type, values, starts_type, types.int64, types.int64, types.int64), emit


@intrinsic
def add_packed(_: Any, target: Any, weights: Any, values: Any, starts: Any, scales: Any, top: Any, length: Any) -> Any:
    """target += weights * the sum over c of scales[c] * the packed column at starts[c], in some rows of all three."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        target_array, weight_array, value_array, start_tuple, scale_tuple, top, length = arguments
        starts = compat.unpack_tuple(builder, start_tuple)
        targets = VectorAccess(context, builder, target, target_array, _LANES)
        weighting = VectorAccess(context, builder, weights, weight_array, _LANES)
        targets.check_range([top], length)
        weighting.check_range([top], length)
        packed = _PackedAccess(context, builder, values, value_array, starts, top, length)
        tables = [
            builder.fmul(packed.tables.load(start, INT64(VALUES)), packed.tables.broadcast(scale))
            for start, scale in zip(starts, compat.unpack_tuple(builder, scale_tuple), strict=True)
        ]

        with vector_loop(context, builder, length, _LANES, 64) as index:
            total, *terms = (packed.load(start, table, index) for start, table in zip(starts, tables, strict=True))
            for term in terms:
                total = builder.fadd(total, term)
            targets.store(
                multiply_add(builder, targets.load(top, index), weighting.load(top, index), total), top, index
            )
        return context.get_dummy_value()

    starts_type = types.UniTuple(types.int64, len(starts))
    scales_type = types.UniTuple(types.float64, len(starts))
    return types.none(target, weights, values, starts_type, scales_type, types.int64, types.int64), emit
