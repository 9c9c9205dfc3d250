"""The columns that the kernels work on, and the buffers that follow them as columns come and go."""

from __future__ import annotations

import numpy as np

from bgpath.designs.columns import Columns, dots, weighted_square
from bgpath.penalties.base import Face
from bgpath.runtime.jit import Flags, Indices, Matrix, Vector, kernel
from bgpath.runtime.simd import aligned, copy, padded
from bgpath.runtime.threads import interruptibly
from bgpath.solver import cholesky
from bgpath.solver.descent import solve_run
from bgpath.solver.newton import SPARE_ROWS
from bgpath.solver.problem import INTERCEPT, Problem
from bgpath.solver.state import INTERRUPTED, LAST_LAMBDA, ROOM_WANTED, Point, Run, Step, Subproblem

# The rows of the table that has an entry for each variable. The first six make up a `Point`.
COEF, LAST, BEFORE, GRADIENT, BOUND, DIAGONAL, NORM, PRINT, SECOND_PRINT = range(9)
_QUICK = 1 << 18  # stored values that a kernel gets through too soon for Ctrl-C to matter


@kernel
def _measure(columns: Columns, new: Indices, probes: Matrix, table: Matrix) -> None:
    """The norm of each new column, and its fingerprints: products with two arbitrary vectors."""
    for j in new:
        table[NORM, j] = weighted_square(columns, j, probes[0]) ** 0.5
    dots(columns, new, probes[1], table[PRINT])
    dots(columns, new, probes[2], table[SECOND_PRINT])


@kernel
def _pack(columns: Columns, kept: Indices, start: Indices) -> None:
    """Move the kept columns down to their new starts."""
    for at in range(len(kept)):
        first, stop = columns.start[kept[at]], columns.start[kept[at] + 1]
        if first != start[at]:
            copy(columns.values[first:stop], columns.values[start[at] :])
            for i in range(stop - first if stop - first < columns.height else 0):
                columns.rows[start[at] + i] = columns.rows[first + i]


def _probes(problem: Problem, height: int) -> Matrix:
    """Ones, then two fixed random vectors that see neither weightless rows nor what an intercept absorbs."""
    weights = problem.weights
    probes = aligned((3, height))
    noise = np.random.default_rng(0).random((2, len(weights))) * weights
    probes[0, : len(weights)] = 1
    probes[1:, : len(weights)] = noise - noise.sum(axis=1, keepdims=True) * weights * problem.intercept
    return probes


class WorkingSet:
    """Starts with the intercept and the unpenalised columns, which never leave."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        n, d = problem.design.shape
        height, curvature_rows = padded(n), problem.response.curvature_rows
        self.holds = np.zeros(d + 1, bool)  # the extra entry is the intercept's
        self.variables = np.empty(0, np.int64)
        self._columns = Columns(*problem.design.buffers(64 * min(height, 2048) + height), np.zeros(1, np.int64), height)
        self._table = np.empty((9, 0))
        self._rows = aligned((5 + curvature_rows, height))
        self._curvature = self._rows[5:]
        self._probes = _probes(problem, height)
        self._notes = np.zeros(INTERRUPTED + 1)
        self.n_free = problem.intercept + len(problem.free)
        self._factor = cholesky.allocate(min(n, d, 112), 0, self._curvature)
        self._free = cholesky.allocate(self.n_free, self.n_free, self._curvature)
        if problem.intercept:
            self._columns.values[:height] = self._probes[0]
            self._append(np.array([INTERCEPT]), np.array([0, height]))
        self.add(problem.free)

    def __len__(self) -> int:
        return len(self.variables)

    @property
    def coef(self) -> Vector:
        return self._table[COEF]

    def add(self, which: Indices) -> None:
        """Gather columns that are not here yet, with coefficients of zero."""
        if not len(which):
            return
        problem, (values, rows, start, height) = self.problem, self._columns
        used = start[-1]
        start = np.concatenate((start, used + problem.design.lengths(which, problem.scaling.centre).cumsum()))
        if start[-1] > len(values):
            values, rows = problem.design.buffers(int(start[-1]) * 3 // 2)
            values[:used], rows[:used] = self._columns.values[:used], self._columns.rows[:used]
        self._columns = Columns(values, rows, start, height)
        problem.design.gather(
            which, problem.scaling, Columns(values, rows, start[len(self) :], height), problem.threads
        )
        self._append(which, start)

    def _append(self, which: Indices, start: Indices) -> None:
        old, size = len(self), len(self) + len(which)
        table = np.zeros((len(self._table), size))
        table[:, :old], table[BOUND, old:], table[DIAGONAL, old:] = self._table, np.inf, -1
        self._table, self._columns = table, self._columns._replace(start=start)
        self._factor = self._factor._replace(place=np.concatenate((self._factor.place, np.full(len(which), -1))))
        self.variables = np.concatenate((self.variables, which))
        self.holds[which] = True
        _measure(self._columns, np.arange(old, size), self._probes, table)

    def retain(self, wanted: Flags) -> None:
        """Let go of the variables that are neither wanted nor in use, if there are enough to be worth moving."""
        factor = self._factor
        wanted = wanted | (self.coef != 0) | (factor.place >= 0)
        wanted[: self.n_free] = True
        kept = np.flatnonzero(wanted)
        if len(self) - len(kept) < 64 + len(self) // 8:
            return
        start = np.concatenate(([0], np.diff(self._columns.start)[kept].cumsum()))
        _pack(self._columns, kept, start)
        self.holds[self.variables[~wanted]] = False
        self.variables, self._table = self.variables[kept], self._table.take(kept, axis=1)
        self._columns = self._columns._replace(start=start)
        factor.member[:] = kept.searchsorted(factor.member)
        self._factor = factor._replace(place=factor.place[kept])

    def set(self, which: Indices, coef: Vector) -> None:
        """Give some of the columns here these coefficients."""
        order = self.variables.argsort()
        self.coef[order[self.variables.searchsorted(which, sorter=order)]] = coef

    def restart_from(self, coef: Vector) -> None:
        """Stand at `coef`, which may stop short of the newest variables, and forget the path so far."""
        self.coef[:] = 0
        self.coef[: len(coef)] = coef
        self._notes[LAST_LAMBDA] = 0

    def _shadowed(self, floor: Vector) -> Flags:
        """Under a linear penalty, copies of a column are interchangeable. All but one of them stay at zero."""
        shadowed = np.zeros(len(self), bool)
        first, second = np.abs(self._table[PRINT:, self.n_free :]) / floor[self.n_free :]
        ordered = np.sort(first)
        if not (ordered[1:] - ordered[:-1] <= 1e-12 * ordered[1:]).any():
            return shadowed
        order = np.argsort(first)
        second = second[order]
        same = (np.diff(ordered) <= 1e-12 * ordered[1:]) & (np.abs(np.diff(second)) <= 1e-11 * second[1:])
        starts = np.concatenate(([True], ~same))
        order += self.n_free
        # In each set of copies, the one in use leads, or else the lowest column.
        rank = np.where(self.coef[order] != 0, -1, self.variables[order])
        shadowed[order] = rank > np.minimum.reduceat(rank, np.flatnonzero(starts))[starts.cumsum() - 1]
        return shadowed

    def solve(self, lambdas: Vector, tolerances: Vector, enough: float = -np.inf) -> Run:
        """Solve each lambda in turn over these columns alone, and stop once the loss is below `enough`."""
        problem, size, count, rows = self.problem, len(self), len(lambdas), self._rows
        term = problem.penalty.term(self.variables, problem.limits_of(self.variables))
        shadowed = self._shadowed(term.floor) if term.linear and not problem.bounded else np.zeros(size, bool)
        response, table = problem.response, self._table
        sub = Subproblem(self._columns, response.loss, term, response.offset, table[NORM], shadowed, self.n_free)
        point = Point._make((*table[:NORM], *rows[:4], self._curvature, self._notes))
        reals, lists = np.zeros((8 + SPARE_ROWS, size)), np.empty((3, size + 1), np.int64)
        step = Step._make((*reals[:4], lists[0], lists[1], reals[8:], rows[4]))
        face = Face(lists[2], *reals[4:8])
        outputs = (*np.empty((2, count, size)), aligned((count, rows.shape[1]), zero=False), *np.empty((2, count)))
        run, done = Run(lambdas, tolerances, *outputs), 0

        def advance() -> int:
            return solve_run(sub, point, step, face, self._factor, self._free, run, done, enough)

        while True:
            quick = self._columns.start[-1] < _QUICK
            done = advance() if quick else interruptibly(advance, lambda: self._notes.put(INTERRUPTED, 1))
            if not self._notes[ROOM_WANTED]:
                return run if done == count else Run(*(field[:done] for field in run))
            capacity = int(1.4 * self._notes[ROOM_WANTED])
            self._factor = cholesky.allocate(capacity, size, self._curvature, self._factor)
            self._notes[ROOM_WANTED] = 0
