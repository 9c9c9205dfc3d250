"""The working set's columns, kept side by side in memory, and a few facts about each."""

from __future__ import annotations

from functools import cache

import numpy as np

from bgpath.designs.base import Design
from bgpath.designs.columns import Columns, dots, length, weighted_square
from bgpath.runtime.jit import Indices, Matrix, Vector, kernel
from bgpath.runtime.simd import aligned, copy
from bgpath.solver.problem import Problem

NORM, MARK, SECOND_MARK = range(3)  # the marks are products with arbitrary vectors


@kernel
def _measure(columns: Columns, new: Indices, probes: Matrix, weightless: bool, facts: Matrix) -> None:
    """Fill in the facts of new columns. What a row of zero weight holds is wiped first, however wild."""
    for j in new:
        first, full = columns.start[j], length(columns, j) == columns.height
        for i in range(length(columns, j) if weightless else 0):
            if probes[NORM, i if full else columns.rows[first + i]] == 0:
                columns.values[first + i] = 0.0
        facts[NORM, j] = weighted_square(columns, j, probes[NORM]) ** 0.5
    for mark in (MARK, SECOND_MARK):
        dots(columns, new, probes[mark], facts[mark])


@kernel
def _pack(columns: Columns, kept: Indices, start: Indices) -> None:
    """Move the kept columns down to their new starts."""
    for at in range(len(kept)):
        first, stop = columns.start[kept[at]], columns.start[kept[at] + 1]
        if first != start[at]:
            copy(columns.values[first:stop], columns.values[start[at] :])
            for i in range(stop - first if stop - first < columns.height else 0):
                columns.rows[start[at] + i] = columns.rows[first + i]


@cache
def _seed() -> np.random.SeedSequence:
    return np.random.SeedSequence(0)


def _probes(problem: Problem) -> Matrix:
    """The rows that count, then two fixed random vectors that see neither the others nor an intercept."""
    weights = problem.weights
    probes = aligned((3, *problem.response.offset.shape))
    noise = np.random.default_rng(_seed()).random((2, problem.n_classes, len(weights))) * weights
    probes[NORM, :, : len(weights)] = weights > 0
    probes[MARK:, :, : len(weights)] = noise - noise.sum(axis=2, keepdims=True) * (weights * problem.intercept)
    return probes.reshape(3, -1)


def _room_for(size: int, design: Design) -> int:
    """Room is free until it is written to, and growing takes a copy. But address space may be capped.

    One large block also keeps the C allocator from handing a small fit's memory back, to be faulted in again.
    """
    likely = min(max(design.shape[0] * design.shape[1] // 32, 450_000), 1_500_000)
    return max(int(min(max(likely, min(8 * size, 1 << 23)), design.working_memory / 16)), size * 3 // 2)


class Pool:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._probes = problem, _probes(problem)
        height, none = problem.response.offset.shape[1], np.empty(0, np.int64)
        values, rows = problem.design.buffers(_room_for(0, problem.design))
        self.columns = Columns(values, rows, np.zeros(1, np.int64), height, none)
        self.facts = np.empty((3, 0))

    def add(self, variables: Indices) -> None:
        """Gather some variables' columns. Any intercepts come first."""
        problem, (values, rows, start, height, first_row, _) = self._problem, self.columns
        (classes, columns), old, used = problem.split(variables), len(first_row), start[-1]
        ones = int(np.count_nonzero(columns < 0))
        columns = columns[ones:]
        lengths = np.concatenate((np.full(ones, height), problem.design.lengths(columns, problem.scaling.centre)))
        start = np.concatenate((start, used + lengths.cumsum()))
        if start[-1] > len(values):
            values, rows = problem.design.buffers(_room_for(int(start[-1]), problem.design))
            values[:used], rows[:used] = self.columns.values[:used], self.columns.rows[:used]
        uniform = problem.n_classes == 1 and not problem.design.has_row_numbers
        self.columns = Columns(values, rows, start, height, np.concatenate((first_row, classes * height)), uniform)
        values[used : used + ones * height].reshape(ones, height)[:] = self._probes[NORM, :height]
        if len(columns):
            problem.design.gather(
                columns, problem.scaling, self.columns._replace(start=start[old + ones :]), problem.threads
            )
        self.facts = np.concatenate((self.facts, np.empty((3, len(variables)))), axis=1)
        weightless = not problem.weights.all()
        _measure(self.columns, np.arange(old, old + len(variables)), self._probes, weightless, self.facts)

    def keep(self, kept: Indices) -> None:
        old = self.columns
        start = np.concatenate(([0], (old.start[kept + 1] - old.start[kept]).cumsum()))
        _pack(old, kept, start)
        self.columns = old._replace(start=start, first_row=old.first_row[kept])
        self.facts = self.facts.take(kept, axis=1)

    def find_copies(self, first: int, scale: Vector, rank: Indices, original: Indices) -> None:
        """Point `original` at the lowest-ranked of each set of columns, from `first` on, equal over `scale`."""
        marks, seconds = np.abs(self.facts[MARK:, first:]) / scale[first:]
        ordered = np.sort(marks)
        same = ordered[1:] - ordered[:-1] <= 1e-12 * ordered[1:]
        if not same.any():
            return
        order = marks.argsort()
        seconds = seconds[order]
        same &= np.abs(seconds[1:] - seconds[:-1]) <= 1e-11 * seconds[1:]
        copied = np.append(same, False) | np.append(False, same)
        sets, members = np.append(True, ~same).cumsum()[copied], first + order[copied]
        members = members[np.lexsort((rank[members], sets))]
        original[members] = members[sets.searchsorted(sets)]
