"""Emits the LLVM vector instructions that the intrinsics are made of. This code runs while a kernel is compiled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from bgpath.runtime import numba_compat as compat

LINE = 64  # bytes in a cache line, and in the widest vector register
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


def register_bits(context: Any) -> int:
    """The width of the vectors to emit. LLVM splits them on a processor whose registers are narrower."""
    _, _, features = compat.cpu_description(context)
    return 512 if "+avx512bw" in features else 256


class VectorAccess:
    """Emits loads and stores of `lanes` elements on one array. An address is `start + index`, in elements."""

    def __init__(self, context: Any, builder: Any, array_type: Any, array: Any, lanes: int) -> None:
        self._context = context
        self._builder = builder
        self._array_type = array_type
        self._array = array
        self._data = compat.array_data(context, builder, array_type, array)
        self.type = ir.VectorType(context.get_data_type(array_type.dtype), lanes)

    def _pointer(self, start: Any, index: Any) -> Any:
        element = self._builder.gep(self._data, [self._builder.add(start, index)])
        return self._builder.bitcast(element, self.type.as_pointer())

    def check_range(self, starts: Sequence[Any], length: Any) -> None:
        """Under NUMBA_BOUNDSCHECK, raise unless `length` elements from each start are within the array's memory."""
        if not compat.BOUNDS_CHECKED:
            return
        context = self._context
        builder = self._builder
        low, high = compat.array_extent(context, builder, self._array_type, self._array)
        item_size = INT64(context.get_abi_sizeof(self.type.element))
        not_empty = builder.icmp_signed(">", length, INT64(0))
        for start in starts:
            before = builder.icmp_signed("<", builder.mul(start, item_size), low)
            beyond = builder.icmp_signed(">", builder.mul(builder.add(start, length), item_size), high)
            outside = builder.and_(not_empty, builder.or_(before, beyond))
            compat.raise_if(context, builder, outside, IndexError, "a vector loop's range is out of bounds")

    def broadcast(self, scalar: Any) -> Any:
        """A vector with this scalar in every lane."""
        first_lane = self._builder.insert_element(self.type(None), scalar, INT32(0))
        return select_lanes(self._builder, first_lane, [0] * self.type.count)

    def load(self, start: Any, index: Any) -> Any:
        return self._builder.load(self._pointer(start, index), align=1)

    def store(self, vector: Any, start: Any, index: Any) -> None:
        self._builder.store(vector, self._pointer(start, index), align=1)

    def prefetch(self, start: Any, index: Any) -> None:
        emit_prefetch(self._builder, self._pointer(start, index))


@contextmanager
def vector_loop(context: Any, builder: Any, length: Any, lanes: int, element_bits: int) -> Iterator[Any]:
    """A loop over 0, `lanes`, 2 `lanes`... below `length`, with no remainder loop. Yields the index.

    Under NUMBA_BOUNDSCHECK, `length` elements must fill whole cache lines, even where this processor needs less.
    """
    if compat.BOUNDS_CHECKED:
        remainder = builder.srem(length, INT64(8 * LINE // element_bits))
        unpadded = builder.icmp_signed("!=", remainder, INT64(0))
        compat.raise_if(context, builder, unpadded, IndexError, "a vector loop's length is not padded to whole lines")
    with compat.range_loop(builder, INT64(0), length, INT64(lanes)) as (index, _):
        yield index


def emit_prefetch(builder: Any, pointer: Any) -> None:
    """Start loading a cache line into the level-2 cache, to be read as data."""
    function_type = ir.FunctionType(ir.VoidType(), [compat.BYTE_POINTER, INT32, INT32, INT32])
    prefetch = compat.declare_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(prefetch, [builder.bitcast(pointer, compat.BYTE_POINTER), INT32(0), INT32(2), INT32(1)])


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """The listed lanes of two vectors, which are numbered as if joined end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes)))


def select_lanes(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return shuffle(builder, vector, vector, lanes)


def multiply_add(builder: Any, total: Any, left: Any, right: Any) -> Any:
    """total + left * right. An integer `total` has half the lanes, each of which takes two neighbouring products."""
    if not isinstance(total.type.element, ir.IntType):
        left, right = (side if side.type == total.type else builder.sitofp(side, total.type) for side in (left, right))
        return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])
    # Widening, multiplying and adding neighbours is the pattern that becomes vpmaddwd or vpdpwssd.
    lanes = left.type.count
    wide = ir.VectorType(INT32, lanes)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    even = select_lanes(builder, products, range(0, lanes, 2))
    odd = select_lanes(builder, products, range(1, lanes, 2))
    return builder.add(total, builder.add(even, odd))


def horizontal_sums(builder: Any, vectors: list[Any]) -> list[Any]:
    """The sum of each vector's lanes, as a float64. The number of vectors is a power of two.

    Each round merges the vectors in pairs and adds lanes whose numbers differ in one bit, so that every addition
    fills a register. In the end, lane i holds the sum of vector i.
    """
    count = len(vectors)
    lanes = vectors[0].type.count
    is_integer = vectors[0].type.element == INT32
    add = builder.add if is_integer else builder.fadd
    for level in range(lanes.bit_length() - 1):
        bit = 1 << level
        own = [i + lanes * bool(i & bit) for i in range(lanes)]
        partner = [lane ^ bit for lane in own]
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)  # a lone vector is paired with itself
        vectors = [add(shuffle(builder, a, b, own), shuffle(builder, a, b, partner)) for a, b in pairs]
    doubles = ir.VectorType(ir.DoubleType(), lanes)
    widen = builder.sitofp if is_integer else builder.fpext
    vectors = [vector if vector.type == doubles else widen(vector, doubles) for vector in vectors]
    return [builder.extract_element(vectors[i // lanes], INT32(i % lanes)) for i in range(count)]
