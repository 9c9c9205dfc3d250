"""The pass over X that finds every group's basis, and sketches the bases for screening.

X's own sketch would not do for that: its rounding errors grow as a group's correlated columns are subtracted.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bgpath._common.arrays import Flags, Indices, Matrix, Vector
from bgpath.designs import sketch
from bgpath.designs.base import Scaling
from bgpath.designs.columns import Columns
from bgpath.designs.orthonormal import disjoint
from bgpath.designs.orthonormal.gram_schmidt import AS_IT_IS, MIXED, RANK_TOLERANCE, add_basis, fill_block
from bgpath.designs.orthonormal.runs import Members, Run, read_runs
from bgpath.designs.orthonormal.scratch import MEAN, RMS, Entries, Scratch, Triplets
from bgpath.designs.reader import DesignReader
from bgpath.errors import InputError
from bgpath.runtime.blas import serial_blas
from bgpath.runtime.jit import inlined, kernel, reduction, routine
from bgpath.runtime.simd import aligned, padded, summary

_SMALL_GROUP = 128  # columns. A larger group is first reduced to a triangle by LAPACK, which is then much quicker.
# A basis for overlapping columns is dense. These limits keep it within a few seconds and 1 GB.
MOST_OVERLAPPING = 1000
MOST_FILLED_VALUES = 1 << 27
_HAAR_ENTRIES = 40  # for each column: one for each level of the deepest tree that there could be
# In steps of the codes. They come from the block, which differs by rounding from the columns that the solver gets.
_CODE_SLACK = 1e-3


class Findings(NamedTuple):
    """By column of X."""

    fates: Indices  # those of `gram_schmidt`
    mean: Vector  # of the scaled column, if the columns are to be centred
    multiplier: Vector  # on its scale, in a group that needs nothing else
    constant: Vector  # in a group that spans the constant: the unit vector of coefficients that gives it

    @classmethod
    def of_plain_columns(cls, d: int) -> Findings:
        return cls(fates=np.full(d, AS_IT_IS), mean=np.zeros(d), multiplier=np.ones(d), constant=np.zeros(d))


class Sketch(NamedTuple):
    """As `designs.sketch` describes it, of the basis vectors that there is room for.

    They count as zero in the rows of no weight, as every residual is.
    """

    codes: Any
    records: Matrix
    row_of: Indices  # by basis vector: its row of `codes`, or -1


@reduction
def _unweight(values: Vector, inverse_roots: Vector) -> float:
    """Divide by the roots of the weights, and return the mean square."""
    squares = 0.0
    for i in range(len(values)):
        values[i] *= inverse_roots[i]
        squares += values[i] * values[i]
    return squares / len(values)


@routine
def _encode(
    columns: Indices, first_row: int, width: int, block: Vector, inverse_roots: Vector, fates: Indices, out: Sketch
) -> None:
    """Sketch the basis that is in the block, in the rows of the codes from `first_row` on."""
    n = len(inverse_roots)
    for c in range(min(len(columns), len(out.codes) - first_row)):
        j = columns[c]
        if fates[j] != MIXED:
            continue
        values = block[c * width : c * width + n]
        out.records[sketch.SPREAD, j] = math.sqrt(_unweight(values, inverse_roots))  # about a MEAN of 0
        low, high, _ = summary(values, 0.0)
        middle, step = sketch.grid(low, high)
        out.records[sketch.MIDDLE, j] = middle
        out.records[sketch.STEP, j] = step
        out.records[sketch.ERROR, j] = sketch.encode(values, middle, step, out.codes[first_row + c]) + _CODE_SLACK
        out.row_of[j] = first_row + c


@inlined
def _only_rescale(columns: Indices, centred: bool, scaling: Scaling, scratch: Scratch, found: Findings) -> None:
    for c, j in enumerate(columns):
        mean = scratch.by_column[MEAN, c]
        found.multiplier[j] = 1 / scratch.by_column[RMS, c]
        if centred:
            found.constant[j] = mean * found.multiplier[j]
            found.mean[j] = (mean + disjoint.scaled_zero(scaling, j)) * found.multiplier[j]


@kernel
def _find_bases(
    run: Run,
    scaling: Scaling,
    centred: bool,
    scratch: Scratch,
    inverse_roots: Vector,
    entries: Entries,
    found: Findings,
    sketched: Sketch,
    is_left: Flags,
) -> None:
    """For each group of a run, but for large ones whose columns overlap. `is_left` flags those."""
    is_sparse = len(run.gathered.rows) > 0
    for g in range(len(is_left)):
        first = run.members.start[g]
        columns = run.members.columns[first : run.members.start[g + 1]]
        if not disjoint.share_a_row(run.gathered, first, columns, scaling, scratch):
            unexplained = disjoint.unexplained_constant(run.gathered, first, columns, scaling, scratch)
            if not centred or unexplained <= RANK_TOLERANCE**2:
                _only_rescale(columns, centred, scaling, scratch, found)
                continue
            if is_sparse or len(columns) > _SMALL_GROUP:  # otherwise there is no sparsity to keep, and a sketch to gain
                disjoint.add_haar_basis(columns, unexplained, scratch, entries)
                for c, j in enumerate(columns):
                    found.fates[j] = MIXED
                    found.mean[j] = scratch.by_column[MEAN, c] + disjoint.scaled_zero(scaling, j)
                continue
        is_left[g] = len(columns) > _SMALL_GROUP
        if not is_left[g]:
            width = fill_block(run.gathered, first, len(columns), centred, scratch)
            add_basis(columns, width, scaling, scratch, entries, found.fates)
            _encode(columns, run.first + first, width, scratch.block, inverse_roots, found.fates, sketched)
            for c, j in enumerate(columns):
                found.mean[j] = scratch.by_column[MEAN, c]


@kernel
def _fill_block(gathered: Columns, first: int, size: int, centred: bool, scratch: Scratch) -> int:
    return fill_block(gathered, first, size, centred, scratch)


@kernel
def _add_basis(
    columns: Indices, width: int, scaling: Scaling, scratch: Scratch, entries: Entries, fates: Indices
) -> None:
    add_basis(columns, width, scaling, scratch, entries, fates)


class Survey:
    """Finds the bases of the groups in `members`, whose columns `scaling` gives a spread of 1.

    `name_group` says, for a message, which group a column is in. `parts` gets every run's `Entries`, packed.
    """

    def __init__(
        self,
        design: DesignReader,
        members: Members,
        scaling: Scaling,
        weights: Vector,
        centred: bool,
        threads: int,
        name_group: Callable[[int], str],
    ) -> None:
        n, d = design.shape
        self._design = design
        self._scaling = scaling
        self._weights = weights
        self._centred = centred
        self._name_group = name_group
        self._inverse_roots = np.divide(1, np.sqrt(weights), out=np.zeros(n), where=weights > 0)
        self.found = Findings.of_plain_columns(d)

        # It may take as much memory as X's own sketch does, unless that has been fitted within a limit.
        height = padded(n, sketch.CODE_MULTIPLE)
        room = design.stored.sketch_bytes() // height if design.working_memory == math.inf else 0
        codes = aligned((min(room, len(members.columns)), height), np.int8, zero=False)
        self.sketch = Sketch(codes=codes, records=np.zeros((5, d if room else 0)), row_of=np.full(d, -1))

        self.parts: list[tuple[Triplets, Triplets]] = []
        read_runs(design, members, scaling, threads, self._visit)

    def _visit(self, runs: Iterator[Run]) -> None:
        scratch = Scratch.for_rows(self._weights)
        for run in runs:
            sizes = run.members.sizes
            n_stored = np.diff(run.gathered.start[run.members.start])
            block_values = sizes * (np.minimum(n_stored, run.gathered.height) + padded(1))
            is_small = sizes <= _SMALL_GROUP
            largest = int(sizes.max())
            scratch = scratch.with_room(largest, min(largest, _SMALL_GROUP), int((block_values * is_small).max()))
            entries = Entries.with_room(int(sizes @ np.where(is_small, sizes + 1, _HAAR_ENTRIES)))
            is_left = np.zeros(len(sizes), bool)
            _find_bases(
                run,
                self._scaling,
                self._centred,
                scratch,
                self._inverse_roots,
                entries,
                self.found,
                self.sketch,
                is_left,
            )
            self.parts.append(entries.packed())
            for g in is_left.nonzero()[0].tolist():
                self._add_large_group(run, g, int(block_values[g]), scratch)

    def _add_large_group(self, run: Run, g: int, n_values: int, scratch: Scratch) -> None:
        """The triangle of a QR decomposition has the same inner products as the columns, and so the same basis."""
        first = run.members.start.item(g)
        columns = run.members.part(slice(g, g + 1)).columns
        size = len(columns)
        self._check_size(columns, n_values)
        scratch = scratch.with_room(size, size, n_values)
        width = _fill_block(run.gathered, first, size, self._centred, scratch)
        self.found.mean[columns] = scratch.by_column[MEAN, :size]
        with serial_blas():
            triangle: Any = np.linalg.qr(scratch.block[: size * width].reshape(size, width).T, mode="r")
        width = padded(len(triangle))
        block = scratch.block[: size * width].reshape(size, width)
        block[:] = 0
        block[:, : len(triangle)] = triangle.T
        entries = Entries.with_room(size * size)
        _add_basis(columns, width, self._scaling, scratch, entries, self.found.fates)
        self.parts.append(entries.packed())

    def _check_size(self, columns: Indices, n_values: int) -> None:
        if len(columns) > MOST_OVERLAPPING:
            cause = f"the limit is {MOST_OVERLAPPING:,} columns"
        elif self._design.has_row_numbers and n_values > MOST_FILLED_VALUES:
            cause = f"their basis would be dense, with {n_values:,} values where the limit is {MOST_FILLED_VALUES:,}"
        else:
            return
        raise InputError(
            f"group {self._name_group(int(columns[0]))} is too large to orthonormalise: it has {len(columns):,} "
            f"columns, some of them non-zero in the same row, and {cause}. Code labels as plain indicators, which "
            "have no limit, with a missing value as a label of its own; or use orthonormalize=False"
        )
