"""Full columns rounded to int16, for the parts of a Newton step that pass over them many times.

The column in slot s is about step[s] * codes[s]. A quarter of the bytes fits the cores' own caches, and float32 fills
twice the lanes. The Hessian is then off by about 1e-5, which affects only a Newton direction. Provisional rounds use
them for gradients too, with a bound on the error: see `subproblem.approximate`, which relies on each code being within
half a step, and on no sum in float32 being longer than a band.

The variables of one feature share a slot. Each product is formed for every listed slot and every output, as a product
of matrices, so this suits a working set in which most features serve most outputs.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._solver.linalg.parallel_ops import ThreadTeam, parts_for
from bgpath.designs.columns import Columns
from bgpath.runtime.jit import address, each, inlined, kernel, routine, unsigned, virtual
from bgpath.runtime.simd import add_scaled, aligned, dot_tile, fill, largest, padded, put_four
from bgpath.runtime.structs import by_reference
from bgpath.runtime.thread_team import parallel_for, reader, run_part

RIDGE = 1e-5  # in place of `cholesky.RIDGE`, for a factor whose entries come from these columns

_QUANTIZE, _COMBINE, _DOTS = range(3)  # the operations of `_task`
_FLOATS_PER_LINE = 16
_LARGEST_CODE = 32767
_CODES_PER_VALUE = 12  # for sharing out work: a code is quick to read, and the threads must exchange their `rows`
_CROSS_VECTORS = 32  # that share one pass over the codes in `cross`
# Products take a band of rows at a time. It has this many values of the vectors, which then stay in the first cache.
_BAND_VALUES = 8192
_LEAST_BAND = 1024  # rows; with fewer, adding up each sum's lanes would take too long


@by_reference
class QuantizedColumns(NamedTuple):
    codes: Annotated[NDArray[np.int16], types.int16[:, ::1]]  # a row for each slot; none if not in use
    step: Vector  # by slot: what one unit of its codes is worth; 0 until it is quantized
    slot: Indices  # by variable
    output: Indices  # by variable
    height: int  # as in `Columns`
    n_outputs: int
    listed: Indices  # the slots of the latest `select`. The loops read on to a multiple of four.
    n_listed: Indices  # one number
    place: Indices  # by slot: where it is in that list
    values: Matrix  # scratch: a row for each output of each vector, by place in the list
    rows: Annotated[NDArray[np.float32], types.float32[:, ::1]]  # scratch: the same, by row of X
    task: int  # the address of `_task`
    cross: int  # of `_cross`


class _Job(NamedTuple):
    quantized: QuantizedColumns
    columns: Columns
    operation: int
    extent: int  # how many columns to quantize, or else how many rows of `values` to use


_read_job = reader(_Job)
UNUSED = QuantizedColumns(
    codes=np.empty((0, 0), np.int16),
    step=np.empty(0),
    slot=np.empty(0, np.int64),
    output=np.empty(0, np.int64),
    height=0,
    n_outputs=0,
    listed=np.empty(0, np.int64),
    n_listed=np.empty(0, np.int64),
    place=np.empty(0, np.int64),
    values=np.empty((0, 0)),
    rows=np.empty((0, 0), np.float32),
    task=0,
    cross=0,
)


def empty_slots(n_slots: int, height: int) -> tuple[NDArray[np.int16], Vector]:
    """`codes` and `step` for this many columns, none of them quantized yet."""
    return aligned((n_slots, padded(height, _FLOATS_PER_LINE)), np.int16, zero=False), np.zeros(n_slots)


def with_scratch(
    codes: NDArray[np.int16], step: Vector, slot: Indices, output: Indices, height: int, n_outputs: int, threads: int
) -> QuantizedColumns:
    """The columns of some variables, which have these slots and outputs, for one team of threads to work with."""
    size = padded(int(slot.max()) + 1, 4)
    n_vectors = max(_CROSS_VECTORS, n_outputs)
    return QuantizedColumns(
        codes=codes,
        step=step,
        slot=slot,
        output=output,
        height=height,
        n_outputs=n_outputs,
        listed=np.zeros(size, np.int64),
        n_listed=np.zeros(1, np.int64),
        place=np.zeros(size, np.int64),
        values=np.empty((n_vectors, size)),
        rows=aligned((max(n_vectors, threads * n_outputs), codes.shape[1]), np.float32, zero=False),
        task=address(run_part, _task),
        cross=address(cross, _cross),
    )


def allocate(outputs: Indices, height: int, n_outputs: int, threads: int) -> QuantizedColumns:
    """A slot of its own for each of some variables, which have these outputs."""
    codes, step = empty_slots(len(outputs), height)
    return with_scratch(codes, step, np.arange(len(outputs)), outputs, height, n_outputs, threads)


@routine
def store(quantized: QuantizedColumns, slot: int, column: Vector) -> None:
    """step = max|column| / 32767, and codes = round(column / step)."""
    codes = quantized.codes[slot]
    quantized.step[slot] = largest(column) / _LARGEST_CODE
    inverse_step = 1 / quantized.step[slot]
    for i in range(len(column)):
        codes[i] = np.int32(np.rint(column[i] * inverse_step))
    fill(codes[len(column) :], 0)


@inlined
def store_variable(quantized: QuantizedColumns, columns: Columns, j: int) -> None:
    store(quantized, quantized.slot[j], columns.values[columns.start[j] : columns.stop[j]])


@inlined
def _four(row: Vector, at: int) -> tuple[float, float, float, float]:
    return row[at], row[at + 1], row[at + 2], row[at + 3]


@inlined
def _four_starts(quantized: QuantizedColumns, at: int, top: int) -> tuple[int, int, int, int]:
    """Where row `top` of four listed slots is in `codes`."""
    listed = quantized.listed[at:]
    width = quantized.codes.shape[1]
    return listed[0] * width + top, listed[1] * width + top, listed[2] * width + top, listed[3] * width + top


@inlined
def _four_rows(start: int, width: int) -> tuple[int, int, int, int]:
    return start, start + width, start + 2 * width, start + 3 * width


@inlined
def _combine_band(quantized: QuantizedColumns, at: int, top: int, band: int, first_row: int) -> None:
    """Add four listed slots times their `values` to a band of `rows`, for each output."""
    codes = quantized.codes
    values = quantized.values
    width = codes.shape[1]
    starts = _four_starts(quantized, at, top)
    in_fours = quantized.n_outputs & -4
    for k in range(0, in_fours, 4):
        scales = _four(values[k], at) + _four(values[k + 1], at) + _four(values[k + 2], at) + _four(values[k + 3], at)
        add_scaled(quantized.rows, _four_rows((first_row + k) * width + top, width), codes, starts, scales, band)
    for k in range(in_fours, quantized.n_outputs):
        add_scaled(quantized.rows, (first_row + k) * width + top, codes, starts, _four(values[k], at), band)


@inlined
def _dots_band(quantized: QuantizedColumns, at: int, top: int, band: int, count: int) -> None:
    """Add the products of four listed slots with a band of the first `count` `rows` to their `values`."""
    codes = quantized.codes
    values = quantized.values
    width = codes.shape[1]
    starts = _four_starts(quantized, at, top)
    in_fours = count & -4
    for k in range(0, in_fours, 4):
        sums = dot_tile(quantized.rows, _four_rows(k * width + top, width), codes, starts, band)
        put_four(values[k, at:], sums[:4], top > 0)
        put_four(values[k + 1, at:], sums[4:8], top > 0)
        put_four(values[k + 2, at:], sums[8:12], top > 0)
        put_four(values[k + 3, at:], sums[12:], top > 0)
    for k in range(in_fours, count):
        put_four(values[k, at:], dot_tile(quantized.rows, (k * width + top,), codes, starts, band), top > 0)


@kernel
def _task(job_address: int, part: int, parts: int) -> None:
    """One operation on this part's range of the list."""
    job = _read_job(job_address)
    quantized = job.quantized
    if job.operation == _QUANTIZE:  # for this, the list holds variables
        for j in quantized.listed[job.extent * part // parts : job.extent * (part + 1) // parts]:
            store_variable(quantized, job.columns, j)
        return

    n_fours = padded(quantized.n_listed[0], 4) // 4
    width = quantized.codes.shape[1]
    band = padded(max(_BAND_VALUES // job.extent, _LEAST_BAND), _FLOATS_PER_LINE)
    if job.operation == _COMBINE:
        for k in range(job.extent):
            fill(quantized.rows[part * job.extent + k], 0.0)
    for top in range(0, width, band):
        for at in range(4 * (n_fours * part // parts), 4 * (n_fours * (part + 1) // parts), 4):
            if job.operation == _COMBINE:
                _combine_band(quantized, at, top, min(band, width - top), part * job.extent)
            else:
                _dots_band(quantized, at, top, min(band, width - top), job.extent)


@routine
def _run(team: ThreadTeam, quantized: QuantizedColumns, columns: Columns, operation: int, count: int) -> int:
    """Returns the number of parts."""
    n_products = count if operation == _QUANTIZE else quantized.n_listed[0] * (1 + count // 3)
    parts = parts_for(team, n_products * quantized.height // _CODES_PER_VALUE)
    job = _Job(quantized=quantized, columns=columns, operation=operation, extent=count)
    parallel_for(team.task_slot, quantized.task, job, parts)
    return parts


@routine
def select(quantized: QuantizedColumns, variables: Indices) -> None:
    """List the slots of some variables, for `combine` and `dots`."""
    count = 0
    for j in each(variables):
        slot = quantized.slot[j]
        place = quantized.place[unsigned(slot)]
        if place >= count or quantized.listed[unsigned(place)] != slot:
            quantized.listed[count] = slot
            quantized.place[unsigned(slot)] = count
            count += 1
    fill(quantized.listed[count : padded(count, 4)], 0)
    quantized.n_listed[0] = count


@routine
def load(team: ThreadTeam, quantized: QuantizedColumns, columns: Columns, variables: Indices) -> None:
    """`select`, after quantizing any columns that are new."""
    n_new = 0
    for j in each(variables):
        if quantized.step[quantized.slot[j]] == 0:
            quantized.step[quantized.slot[j]] = -1.0  # so that it is listed once: a factor's holes all name variable 0
            quantized.listed[n_new] = j
            n_new += 1
    if n_new:
        _run(team, quantized, columns, _QUANTIZE, n_new)
    select(quantized, variables)


@routine
def combine(
    team: ThreadTeam, quantized: QuantizedColumns, columns: Columns, variables: Indices, scales: Vector, out: Vector
) -> None:
    """out += the sum of scales[j] * x_j, over the selected `variables`."""
    n_outputs = quantized.n_outputs
    n_places = padded(quantized.n_listed[0], 4)
    for k in range(n_outputs):
        fill(quantized.values[k, :n_places], 0.0)
    for j in each(variables):
        slot = unsigned(quantized.slot[j])
        quantized.values[unsigned(quantized.output[j]), unsigned(quantized.place[slot])] = (
            scales[j] * quantized.step[slot]
        )
    unit = 0.0  # dividing by it brings them within float32's range
    for k in range(n_outputs):
        unit = max(unit, largest(quantized.values[k, :n_places]))
    for k in range(n_outputs):
        values = quantized.values[k]
        for at in range(n_places):
            values[at] *= 1 / unit

    parts = _run(team, quantized, columns, _COMBINE, n_outputs)
    for row in range(parts * n_outputs):
        sums = quantized.rows[row]
        block = out[row % n_outputs * quantized.height :]
        for i in range(quantized.height):
            block[i] += unit * sums[i]


@routine
def _put_vector(quantized: QuantizedColumns, vector: Vector, first_row: int) -> float:
    """Put a vector in `rows`, one output to a row. Returns the unit that brings it within float32's range."""
    unit = largest(vector)
    for k in range(quantized.n_outputs):
        row = quantized.rows[first_row + k]
        block = vector[k * quantized.height :]
        for i in range(quantized.height):
            row[i] = block[i] * (1 / unit)
        fill(row[quantized.height :], 0.0)
    return unit


@inlined
def _product(quantized: QuantizedColumns, j: int, first_row: int) -> float:
    """Variable j's product with the vector at `first_row`, in that vector's unit."""
    slot = unsigned(quantized.slot[j])
    return (
        quantized.values[unsigned(first_row + quantized.output[j]), unsigned(quantized.place[slot])]
        * quantized.step[slot]
    )


@routine
def dots(
    team: ThreadTeam, quantized: QuantizedColumns, columns: Columns, variables: Indices, vector: Vector, out: Vector
) -> None:
    """out[j] = x_j' vector, for the selected `variables`."""
    unit = _put_vector(quantized, vector, 0)
    _run(team, quantized, columns, _DOTS, quantized.n_outputs)
    for j in each(variables):
        out[j] = unit * _product(quantized, j, 0)


@virtual
def cross(
    at: int,
    team: ThreadTeam,
    quantized: QuantizedColumns,
    columns: Columns,
    which: Indices,
    vectors: Matrix,
    out: Matrix,
) -> None:
    """out[k, i] = x_j' vectors[k], where j = which[i]. This loads those variables, and overwrites `vectors[:, 0]`."""
    raise NotImplementedError


@kernel
def _cross(
    team: ThreadTeam, quantized: QuantizedColumns, columns: Columns, which: Indices, vectors: Matrix, out: Matrix
) -> None:
    load(team, quantized, columns, which)
    n_outputs = quantized.n_outputs
    together = len(quantized.values) // n_outputs
    for first in range(0, len(vectors), together):
        count = min(together, len(vectors) - first)
        for k in range(count):
            vectors[first + k, 0] = _put_vector(quantized, vectors[first + k], k * n_outputs)
        _run(team, quantized, columns, _DOTS, count * n_outputs)
        for k in range(count):
            unit = vectors[first + k, 0]
            for i, j in enumerate(each(which)):
                out[first + k, i] = unit * _product(quantized, j, k * n_outputs)
