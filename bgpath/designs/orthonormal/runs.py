"""Reading X a few whole groups of columns at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath.designs.base import Design, Moments, Scaling
from bgpath.designs.changes import has_changed, sum_and_squares
from bgpath.designs.columns import Columns, consecutive_columns
from bgpath.designs.reader import DesignReader
from bgpath.runtime.jit import kernel
from bgpath.runtime.simd import padded
from bgpath.runtime.threads import in_chunks

_RUN_VALUES = 1 << 18  # 2 MB, which stays in the cache while it is worked on
_BYTES_PER_VALUE = 32  # of a memory limit: a run may take a quarter of it


class Members(NamedTuple):
    """The columns of some groups. Those of group g are `columns[start[g]:start[g + 1]]`."""

    columns: Indices
    start: Indices

    @classmethod
    def of(cls, columns: Indices, groups: Indices) -> Members:
        """`groups` has the group of each of these columns."""
        order = groups.argsort(kind="stable")
        firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        return cls(columns[order], np.append(firsts, len(columns)))

    @property
    def sizes(self) -> Indices:
        return self.start[1:] - self.start[:-1]

    def part(self, groups: slice) -> Members:
        start = self.start[groups.start : groups.stop + 1]
        return Members(self.columns[start[0] : start[-1]], start - start[0])

    def chosen(self, groups: Indices) -> Members:
        firsts = self.start[groups]
        sizes = self.start[groups + 1] - firsts
        start = np.concatenate(([0], sizes.cumsum()))
        return Members(self.columns[np.arange(start[-1]) + (firsts - start[:-1]).repeat(sizes)], start)


class Run(NamedTuple):
    """Some consecutive groups. `gathered` has a scaled column for each of `members.columns`."""

    first: int  # the place of its first column among those of all the runs
    members: Members
    gathered: Columns


@kernel
def _first_changed(gathered: Columns, columns: Indices, n: int, moments: Moments, scaling: Scaling) -> int:
    """The first column whose values contradict the moments that were found when X was prepared, or -1."""
    for at in range(len(columns)):
        total, squares = sum_and_squares(gathered.values[gathered.start[at] : gathered.stop[at]])
        if has_changed(total, squares, n, columns[at], moments, scaling):
            return columns[at]
    return -1


def _edges(members: Members, lengths: Indices, most_values: int) -> list[int]:
    """The group that each run starts with, and last the number of groups."""
    sizes = members.sizes
    # A group's matrices may take more room than its sparse columns do.
    costs = np.maximum(np.add.reduceat(lengths, members.start[:-1]), sizes * sizes)
    runs = (costs.cumsum() - costs) // most_values
    return [*np.flatnonzero(np.diff(runs, prepend=-1)).tolist(), len(sizes)]


def read_runs(
    design: DesignReader, members: Members, scaling: Scaling, threads: int, task: Callable[[Iterator[Run]], object]
) -> None:
    """Call `task` on one or more threads, with runs that between them hold every group. A run lasts until the next."""
    if not len(members.columns):
        return
    n, d = design.shape
    in_memory = design.working_memory == math.inf
    most_values = _RUN_VALUES if in_memory else max(int(design.working_memory / _BYTES_PER_VALUE), _RUN_VALUES)
    lengths = design.lengths(members.columns, scaling.centre)
    edges = _edges(members, lengths, most_values)

    def runs(source: Design, gathering_threads: int, numbers: Iterable[int]) -> Iterator[Run]:
        values: Vector = np.empty(0)
        for number in numbers:
            own = members.part(slice(edges[number], edges[number + 1]))
            first = members.start.item(edges[number])
            start = np.zeros(len(own.columns) + 1, np.int64)
            np.add.accumulate(lengths[first : first + len(own.columns)], out=start[1:])
            if start.item(-1) >= len(values):
                values, rows = design.buffers(start.item(-1) * 9 // 8 + 1)
            gathered = consecutive_columns(values, rows, start, padded(n))
            source.gather(own.columns, scaling, gathered, gathering_threads)
            if (changed := _first_changed(gathered, own.columns, n, design.unweighted_moments, scaling)) >= 0:
                source.refuse_changed_column(changed)
            yield Run(first, own, gathered)

    if in_memory:
        in_chunks(lambda chunks: task(runs(design.stored, 1, (c.start for c in chunks))), len(edges) - 1, 1, threads)
        design.counter.passes += len(members.columns) / d
    else:  # the fit's own thread must ask, so that other fits can share the pass
        task(runs(design, threads, range(len(edges) - 1)))
