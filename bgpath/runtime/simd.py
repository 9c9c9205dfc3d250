"""The vector loops that nearly all of bgpath's arithmetic runs through, and the aligned arrays that they need.

They are spelled in portable LLVM vector types because the auto-vectoriser neither keeps a tile of sums in
registers nor drops its remainder loops. A "segment" is `length` consecutive elements of a C-contiguous array, and
its start counts elements from the array's first. Lengths must be whole cache lines, which `padded` and `aligned`
arrange. Under NUMBA_BOUNDSCHECK=1, a segment out of bounds or an unpadded length raises IndexError.
"""

from __future__ import annotations

import ctypes
import math
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from bgpath._common.arrays import Flags, Indices, Vector
from bgpath.runtime.jit import inlined, reduction, routine, unsigned
from bgpath.runtime.numba_compat import BYTE_POINTER, array_data, stack_slot, unpack_tuple
from bgpath.runtime.vector_ir import (
    INT32,
    INT64,
    LINE,
    VectorAccess,
    emit_prefetch,
    horizontal_sums,
    multiply_add,
    register_bits,
    select_lanes,
    vector_loop,
)

_DOUBLES_PER_LINE = LINE // 8


@routine
def padded(length: int, multiple: int = 8) -> int:
    """`length`, rounded up to a whole number of `multiple`s: by default, of lines of float64."""
    return (length + multiple - 1) // multiple * multiple


def aligned(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64, *, zero: bool = True) -> NDArray[Any]:
    """An array that starts on a cache line, as a load that straddles two costs double."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    memory = np.zeros(size + LINE, dtype) if zero else np.empty(size + LINE, dtype)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))
    return np.ndarray(shape, dtype, memory, -address % LINE)


# Slice assignment would do for these two, but it takes Numba a second to compile and may allocate.
@routine
def fill(target: NDArray[Any], value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@routine
def copy(source: Vector, target: Vector) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inlined
def put_four(out: Vector, sums: tuple[float, float, float, float], accumulate: bool) -> None:
    """Set out[:4] = sums, or out[:4] += sums."""
    if accumulate:
        sums = sums[0] + out[0], sums[1] + out[1], sums[2] + out[2], sums[3] + out[3]
    out[0], out[1], out[2], out[3] = sums


@reduction
def total(values: Vector) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@reduction
def inner(one: Vector, other: Vector) -> float:
    """one . other, for any length."""
    result = 0.0
    for i in range(len(one)):
        result += one[i] * other[i]
    return result


def _int64_tuple(starts: Any) -> Any:
    return types.UniTuple(types.int64, len(starts))


@intrinsic
def dot_tile(_: Any, left: Any, left_starts: Any, right: Any, right_starts: Any, length: Any, ahead: Any = None) -> Any:
    """Every dot product of some segments of `left` with some of `right`, as a tuple, `right` varying fastest.

    They hold float64, or int16 and float32, or int8 and int16 if the caller keeps the sums within int32. The number of
    products is a power of two. Meanwhile the segments of `right` that start at `ahead`, if any, are prefetched.
    """
    result = types.UniTuple(types.float64, len(left_starts) * len(right_starts))
    wider = max(left.dtype, right.dtype, key=lambda dtype: dtype.bitwidth)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        left_array, left_tuple, right_array, right_tuple, length, ahead_tuple = values
        lanes = register_bits(context) // wider.bitwidth
        if len(result) <= 4 and wider == types.float64:  # so few sums would wait on their own additions
            lanes = _DOUBLES_PER_LINE
        if wider in types.real_domain:
            sum_type = ir.VectorType(context.get_data_type(wider), lanes)
        else:
            sum_type = ir.VectorType(INT32, lanes // 2)
        lefts = VectorAccess(context, builder, left, left_array, lanes)
        rights = VectorAccess(context, builder, right, right_array, lanes)
        left_starts = unpack_tuple(builder, left_tuple)
        right_starts = unpack_tuple(builder, right_tuple)
        ahead_starts = unpack_tuple(builder, ahead_tuple) if isinstance(ahead, types.BaseTuple) else ()
        lefts.check_range(left_starts, length)
        rights.check_range(right_starts, length)

        # Each loop keeps its sums in at most half the registers, of which there are 32 with AVX-512 and else 16.
        lefts_in_loop = max(register_bits(context) // 32 // len(right_starts), 1)
        totals = []
        for first in range(0, len(left_starts), lefts_in_loop):
            some_starts = left_starts[first : first + lefts_in_loop]
            sums = [stack_slot(builder, sum_type(None)) for _ in product(some_starts, right_starts)]
            with vector_loop(context, builder, length, lanes, wider.bitwidth) as index:
                left_vectors = [lefts.load(start, index) for start in some_starts]
                right_vectors = [rights.load(start, index) for start in right_starts]
                for start in ahead_starts:
                    rights.prefetch(start, index)
                for slot, (a, b) in zip(sums, product(left_vectors, right_vectors), strict=True):
                    builder.store(multiply_add(builder, builder.load(slot), a, b), slot)
            totals += horizontal_sums(builder, [builder.load(slot) for slot in sums])
        return context.make_tuple(builder, result, totals)

    ahead_type = ahead or types.none
    return result(left, _int64_tuple(left_starts), right, _int64_tuple(right_starts), types.int64, ahead_type), emit


@intrinsic
def add_scaled(_: Any, target: Any, start: Any, source: Any, starts: Any, scales: Any, length: Any) -> Any:
    """target[start:] += the sum over s of scales[s] * source[starts[s]:], in the target's precision.

    `start` may be a tuple. Its segment t then takes the scales from t * len(starts) on.
    """
    several_targets = isinstance(start, types.BaseTuple)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        target_array, target_start, source_array, source_tuple, scale_tuple, length = values
        lanes = register_bits(context) // target.dtype.bitwidth
        targets = VectorAccess(context, builder, target, target_array, lanes)
        sources = VectorAccess(context, builder, source, source_array, lanes)
        source_starts = unpack_tuple(builder, source_tuple)
        scale_vectors = [targets.broadcast(scale) for scale in unpack_tuple(builder, scale_tuple)]
        target_starts = unpack_tuple(builder, target_start) if several_targets else [target_start]
        targets.check_range(target_starts, length)
        sources.check_range(source_starts, length)

        with vector_loop(context, builder, length, lanes, target.dtype.bitwidth) as index:
            sums = [targets.load(start, index) for start in target_starts]
            for s, source_start in enumerate(source_starts):
                term = sources.load(source_start, index)
                term_scales = scale_vectors[s :: len(source_starts)]
                sums = [multiply_add(builder, old, term, scale) for old, scale in zip(sums, term_scales, strict=True)]
            for vector, start in zip(sums, target_starts, strict=True):
                targets.store(vector, start, index)
        return context.get_dummy_value()

    start_type = _int64_tuple(start) if several_targets else types.int64
    scales_type = types.UniTuple(target.dtype, len(scales))
    return types.none(target, start_type, source, _int64_tuple(starts), scales_type, types.int64), emit


@intrinsic
def add_product(_: Any, target: Any, weights: Any, start: Any, source: Any, first: Any, scale: Any, length: Any) -> Any:
    """target[start:] += scale * weights[start:] * source[first:], element by element, in float64."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        target_array, weight_array, start, source_array, first, scale, length = values
        lanes = register_bits(context) // 64
        targets = VectorAccess(context, builder, target, target_array, lanes)
        weighting = VectorAccess(context, builder, weights, weight_array, lanes)
        sources = VectorAccess(context, builder, source, source_array, lanes)
        targets.check_range([start], length)
        weighting.check_range([start], length)
        sources.check_range([first], length)

        with vector_loop(context, builder, length, lanes, 64) as index:
            scaled = builder.fmul(weighting.load(start, index), targets.broadcast(scale))
            updated = multiply_add(builder, targets.load(start, index), scaled, sources.load(first, index))
            targets.store(updated, start, index)
        return context.get_dummy_value()

    return types.none(target, weights, types.int64, source, types.int64, types.float64, types.int64), emit


@intrinsic
def mix(_: Any, first: Any, first_start: Any, second: Any, second_start: Any, scales: Any, length: Any) -> Any:
    """With scales (a, b, c), turn segments x of `first` and y of `second` into a x + b y and c x + y, in float64."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        x_array, x_start, y_array, y_start, scale_tuple, length = values
        lanes = register_bits(context) // 64
        xs = VectorAccess(context, builder, first, x_array, lanes)
        ys = VectorAccess(context, builder, second, y_array, lanes)
        xs.check_range([x_start], length)
        ys.check_range([y_start], length)

        a, b, c = map(xs.broadcast, unpack_tuple(builder, scale_tuple))
        with vector_loop(context, builder, length, lanes, 64) as index:
            x = xs.load(x_start, index)
            y = ys.load(y_start, index)
            ys.store(multiply_add(builder, y, c, x), y_start, index)
            xs.store(multiply_add(builder, builder.fmul(a, x), b, y), x_start, index)
        return context.get_dummy_value()

    return types.none(first, types.int64, second, types.int64, scales, types.int64), emit


def _extreme(builder: Any, comparison: str, new: Any, old: Any) -> Any:
    """Lane by lane, the lesser ("<") or the greater (">"). A NaN in `new` is ignored."""
    return builder.select(builder.fcmp_ordered(comparison, new, old), new, old)


def _extreme_lane(builder: Any, comparison: str, vector: Any) -> Any:
    while vector.type.count > 1:
        half = vector.type.count // 2
        lower = select_lanes(builder, vector, range(half))
        upper = select_lanes(builder, vector, range(half, 2 * half))
        vector = _extreme(builder, comparison, lower, upper)
    return builder.extract_element(vector, INT32(0))


@intrinsic
def _summary_of_lines(_: Any, array: Any, length: Any, scale: Any) -> Any:
    """`summary` of whole lines. The auto-vectoriser leaves minima of floats alone, because of NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source_array, length, scale = values
        source = VectorAccess(context, builder, array, source_array, _DOUBLES_PER_LINE)
        source.check_range([INT64(0)], length)

        extremes = {
            "<": stack_slot(builder, source.type([math.inf] * _DOUBLES_PER_LINE)),
            ">": stack_slot(builder, source.type([-math.inf] * _DOUBLES_PER_LINE)),
        }
        sums = stack_slot(builder, source.type(None))
        scales = source.broadcast(scale)
        with vector_loop(context, builder, length, _DOUBLES_PER_LINE, 64) as index:
            line = source.load(INT64(0), index)
            builder.store(multiply_add(builder, builder.load(sums), line, scales), sums)
            for comparison, slot in extremes.items():
                builder.store(_extreme(builder, comparison, line, builder.load(slot)), slot)
        results = [_extreme_lane(builder, comparison, builder.load(slot)) for comparison, slot in extremes.items()]
        results += horizontal_sums(builder, [builder.load(sums)])
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.float64, 3)(array, types.int64, types.float64), emit


@inlined
def summary(values: Vector, scale: float) -> tuple[float, float, float]:
    """min(values) and max(values), NaN aside, and sum(scale * values). Any length will do."""
    in_lines = len(values) & -_DOUBLES_PER_LINE
    low, high, scaled_sum = _summary_of_lines(values, in_lines, scale) if in_lines else (math.inf, -math.inf, 0.0)
    for i in range(unsigned(in_lines), unsigned(len(values))):
        value = values[i]
        low = value if value < low else low
        high = value if value > high else high
        scaled_sum += scale * value
    return low, high, scaled_sum


@routine
def largest(values: Vector) -> float:
    """max(|values|), or a tiny number that can still be divided by."""
    low, high, _ = summary(values, 0.0)
    return max(-low, high, 1e-300)


@intrinsic
def _line_as_bits(_: Any, flags: Any, start: Any) -> Any:
    """An integer whose bit i is flags[start + i]."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        flag_array, start = values
        source = VectorAccess(context, builder, flags, flag_array, LINE)
        source.check_range([start], INT64(LINE))
        line = source.load(start, INT64(0))
        return builder.bitcast(builder.icmp_unsigned("!=", line, line.type(None)), INT64)

    return types.int64(flags, types.int64), emit


@intrinsic
def _trailing_zeros(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@routine
def list_set(flags: Flags, out: Indices) -> int:
    """Write the indices of the flags that are set to `out`, and return their number. `flags` fills whole lines."""
    count = 0
    for start in range(0, len(flags), LINE):
        bits = _line_as_bits(flags, start)
        while bits:
            out[unsigned(count)] = start + _trailing_zeros(bits)
            count += 1
            bits &= bits - 1  # clears the lowest bit that is set
    return count


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading the line `offset` bytes into `array`. Any offset is safe."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first_byte = builder.bitcast(array_data(context, builder, array, values[0]), BYTE_POINTER)
        emit_prefetch(builder, builder.gep(first_byte, [values[1]]))
        return context.get_dummy_value()

    return types.none(array, types.int64), emit
