"""The passes over many columns that take most of the solver's time, each split between threads if it is long."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs import column_lists as serial
from bgpath.designs.columns import Columns
from bgpath.runtime.jit import address, inlined, kernel, routine
from bgpath.runtime.simd import add_scaled, aligned, fill, padded
from bgpath.runtime.structs import by_reference
from bgpath.runtime.thread_team import parallel_for, reader, run_part, task_slot

MIN_WORK_PER_PART = 1 << 15  # the fewest values that repay handing a part to another thread
_LONGEST_SERIAL_LIST = 32  # columns; so few are never split
# The time for a sparse column, in values of a full one: this much for each of its values, and a fixed amount.
SPARSE_VALUE_COST = 6
_SPARSE_COLUMN_COST = 30
_SPARSE_CHUNK = 32  # columns; small chunks even out their unequal lengths between threads
# `cross` rereads its vectors for each chunk, so a long list of sparse columns goes in larger ones.
_LONG_LIST = 512
_LONG_LIST_CHUNK_FACTOR = 4


@by_reference
class ThreadTeam(NamedTuple):
    """The threads that a kernel may split its loops between, and the tasks that it can give them."""

    task_slot: Indices  # the task slot
    size: int  # threads, the leader included
    sums: Matrix  # scratch by row, for each worker
    combine: int  # the addresses of the tasks
    dots: int
    cross: int
    forward: int


def single_thread_team(*, forward: int) -> ThreadTeam:
    """A team with no workers. `forward` is the address of `cholesky.forward_task`."""
    return ThreadTeam(
        task_slot=task_slot(),
        size=1,
        sums=np.empty((0, 0)),
        combine=address(run_part, _combine_task),
        dots=address(run_part, _dots_task),
        cross=address(run_part, _cross_task),
        forward=forward,
    )


def resized_team(team: ThreadTeam, *, threads: int, n_rows: int) -> ThreadTeam:
    """The same team with this many threads, for vectors of `n_rows` entries."""
    return team._replace(size=threads, sums=aligned((threads - 1, n_rows), zero=False))


class _VectorJob(NamedTuple):
    columns: Columns
    which: Indices
    by_variable: Vector
    by_row: Vector
    sums: Matrix


class _CrossJob(NamedTuple):
    columns: Columns
    which: Indices
    vectors: Matrix
    out: Matrix


_read_vector_job = reader(_VectorJob)
_read_cross_job = reader(_CrossJob)


@inlined
def _chunk_size(columns: Columns, which: Indices, parts: int) -> int:
    """Part p takes chunks p, p + parts, ... of the list. Full columns make one chunk for each part."""
    if len(columns.rows) and parts > 1:
        return _SPARSE_CHUNK
    return padded(len(which) // parts + 1, 4)


@kernel
def _combine_task(job_address: int, part: int, parts: int) -> None:
    job = _read_vector_job(job_address)
    target = job.by_row
    if part > 0:
        target = job.sums[part - 1]
        fill(target, 0.0)
    chunk = _chunk_size(job.columns, job.which, parts)
    for first in range(part * chunk, len(job.which), parts * chunk):
        serial.combine(job.columns, job.which[first : first + chunk], job.by_variable, target)


@kernel
def _dots_task(job_address: int, part: int, parts: int) -> None:
    job = _read_vector_job(job_address)
    chunk = _chunk_size(job.columns, job.which, parts)
    for first in range(part * chunk, len(job.which), parts * chunk):
        serial.dots(job.columns, job.which[first : first + chunk], job.by_row, job.by_variable)


@kernel
def _cross_task(job_address: int, part: int, parts: int) -> None:
    job = _read_cross_job(job_address)
    chunk = _chunk_size(job.columns, job.which, parts)
    if len(job.columns.rows) and len(job.which) > _LONG_LIST:
        chunk *= _LONG_LIST_CHUNK_FACTOR
    for first in range(part * chunk, len(job.which), parts * chunk):
        serial.cross(job.columns, job.which[first : first + chunk], job.vectors, job.out, first)


@routine
def parts_for(team: ThreadTeam, work: int) -> int:
    """How many parts to split a loop into, if it takes as long as reading `work` values of full columns."""
    return max(min(team.size, work // MIN_WORK_PER_PART), 1)


@routine
def _work(columns: Columns, which: Indices) -> int:
    """About how long a pass takes, in values of full columns."""
    if len(which) <= _LONGEST_SERIAL_LIST:
        return 0
    mean_length = columns.start[-1] // max(columns.n_stored, 1)
    return len(which) * min(SPARSE_VALUE_COST * mean_length + _SPARSE_COLUMN_COST, columns.height)


@routine
def combine(team: ThreadTeam, columns: Columns, which: Indices, scales: Vector, vector: Vector) -> None:
    """vector += the sum over j in `which` of scales[j] * x_j. The parts' sums are added in a fixed order."""
    parts = parts_for(team, _work(columns, which) - 2 * len(vector))  # each part's sum is zeroed, and then added
    job = _VectorJob(columns=columns, which=which, by_variable=scales, by_row=vector, sums=team.sums)
    parallel_for(team.task_slot, team.combine, job, parts)
    for worker in range(parts - 1):
        add_scaled(vector, 0, team.sums, (worker * len(vector),), (1.0,), len(vector))


@routine
def dots(team: ThreadTeam, columns: Columns, which: Indices, vector: Vector, out: Vector) -> None:
    """out[j] = x_j' vector, for each j in `which`."""
    job = _VectorJob(columns=columns, which=which, by_variable=out, by_row=vector, sums=team.sums)
    parallel_for(team.task_slot, team.dots, job, parts_for(team, _work(columns, which)))


@routine
def cross(team: ThreadTeam, columns: Columns, which: Indices, vectors: Matrix, out: Matrix) -> None:
    """out[k, i] = x_j' vectors[k], where j = which[i]."""
    parts = parts_for(team, _work(columns, which) * (1 + len(vectors) // 4))
    parallel_for(team.task_slot, team.cross, _CrossJob(columns=columns, which=which, vectors=vectors, out=out), parts)
