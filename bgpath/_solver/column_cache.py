"""The working set's columns, kept side by side in memory, with the norm and two hashes of each.

A feature's column is gathered and stored once, however many of its variables are in the working set. A penalised one is
packed if its design can do that. Unpenalised ones never are, as `basis` may replace them by their combinations.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from bgpath._common.arrays import Flags, Indices, Matrix, RowNumbers, Vector
from bgpath._common.quick import any_true
from bgpath._solver.memory import check_columns
from bgpath._solver.problem import Problem
from bgpath.designs.base import Design, Moments, Scaling
from bgpath.designs.changes import has_changed, sum_and_squares
from bgpath.designs.column_lists import dots
from bgpath.designs.columns import Columns, consecutive_columns, is_packed, length, packed_dot
from bgpath.designs.packed_columns import packed_loops
from bgpath.runtime.jit import kernel, routine
from bgpath.runtime.simd import aligned, copy
from bgpath.runtime.two_bit import SQUARES, VALUES, packed_length

# The rows of `ColumnCache.facts`. The last two are hashes: products of the column with fixed random vectors.
NORM, HASH, SECOND_HASH = range(3)
_NONE = -1  # in place of a feature's number
# The relative differences in the two hashes that rounding can make between copies of one column.
_HASH_TOLERANCE = 1e-12
_SECOND_HASH_TOLERANCE = 1e-11
_MEASURED_TOGETHER = 1 << 15  # values, which stay in the cache from one pass over them to the next
_KEPT_NOISE = 1 << 13  # random numbers. For more, the time to start a generator no longer matters.
# Limits, in values, on the capacity that is reserved before it is needed.
_LEAST_CAPACITY = 350_000
_MOST_INITIAL_CAPACITY = 1_500_000
_MOST_SPARE_CAPACITY = 1 << 23
_LIMITED_GROWTH = 4  # of a large capacity, under a memory limit


@routine
def _zero_weightless_rows(columns: Columns, j: int, has_weight: Vector) -> float:
    """Zero column j in the rows that have no weight, however large it is there, and return its sum of squares."""
    first = columns.start[j]
    values = columns.values[first : columns.stop[j]]
    if len(values) == columns.height:
        for i in range(len(values)):
            values[i] = values[i] if has_weight[i] else 0.0
    else:
        for i in range(len(values)):
            values[i] = values[i] if has_weight[columns.rows[first + i]] else 0.0
    return sum_and_squares(values)[1]


@kernel
def _measure(
    columns: Columns,
    new: Indices,
    owners: Indices,
    features: Indices,
    n: int,
    moments: Moments,
    scaling: Scaling,
    row_vectors: Matrix,
    every_row: Vector,
    any_weightless: bool,
    facts: Matrix,
) -> int:
    """Fill in the facts of the `new` columns. `owners` has, for each, the first column that shares its values.

    Returns the first feature that has changed since X was prepared, or _NONE.
    """
    first = n_values = 0
    for at in range(len(new)):
        j = new[at]
        if owners[at] != j:
            facts[NORM, j] = facts[NORM, owners[at]]
        else:
            if is_packed(columns, j):
                total = packed_dot(columns.packed.dot, columns, j, VALUES, every_row)
                squares = packed_dot(columns.packed.dot, columns, j, SQUARES, every_row)
            else:
                total, squares = sum_and_squares(columns.values[columns.start[j] : columns.stop[j]])
            if features[j] >= 0 and has_changed(total, squares, n, features[j], moments, scaling):
                return features[j]
            if any_weightless and is_packed(columns, j):
                squares = packed_dot(columns.packed.dot, columns, j, SQUARES, row_vectors[NORM])
            elif any_weightless:
                squares = _zero_weightless_rows(columns, j, row_vectors[NORM])
            facts[NORM, j] = squares**0.5
            n_values += length(columns, j)
        if at + 1 == len(new) or (n_values >= _MEASURED_TOGETHER and (at + 1 - first) % 4 == 0):
            for row in (HASH, SECOND_HASH):
                dots(columns, new[first : at + 1], row_vectors[row], facts[row])
            first = at + 1
            n_values = 0
    return _NONE


@kernel
def _compact(columns: Columns, kept: Indices, new_start: Indices) -> None:
    """Move the values of the kept columns, which are listed in the order of storage, down to their new starts."""
    for at in range(len(kept)):
        first = columns.start[kept[at]]
        count = length(columns, kept[at])
        if first == new_start[at]:
            continue
        copy(columns.values[first : first + count], columns.values[new_start[at] :])
        if count < columns.height and len(columns.rows):
            for i in range(count):
                columns.rows[new_start[at] + i] = columns.rows[first + i]


@cache
def _kept_noise() -> Vector:
    return np.random.default_rng(0).random(_KEPT_NOISE)


def _noise(size: int) -> Vector:
    """The same uniform random numbers every time."""
    return _kept_noise()[:size] if size <= _KEPT_NOISE else np.random.default_rng(0).random(size)


def _row_vectors(problem: Problem) -> Matrix:
    """By fact: the indicator of the rows that have weight, and then the two random vectors of the hashes.

    Those are zero in the other rows. Sparse columns are not centred, so for them they are orthogonal to any intercept.
    """
    weights = problem.weights
    n = len(weights)
    vectors = aligned((3, *problem.response.offset.shape))
    hashing = vectors[HASH:, :, :n]
    np.multiply(_noise(hashing.size).reshape(hashing.shape), weights, out=hashing)
    if problem.intercept and problem.design.has_row_numbers:
        hashing -= hashing.sum(axis=2, keepdims=True) * weights
    vectors[NORM, :, :n] = 1.0 if problem.n_counted == n else weights > 0
    return vectors.reshape(3, -1)


def _capacity_for(size: int, design: Design) -> int:
    """Memory is free until it is written to, and growing takes a copy. But address space may be capped.

    One large block also keeps the C allocator from returning a small fit's memory, to be faulted in again.
    """
    n, d = design.shape
    initial = min(max(n * d // 32, _LEAST_CAPACITY), _MOST_INITIAL_CAPACITY)
    generous = max(initial, min(8 * size, _MOST_SPARE_CAPACITY))
    capacity = max(int(min(generous, design.working_memory / 16)), size * 3 // 2)
    if design.working_memory < np.inf and size > _MOST_SPARE_CAPACITY // 8:
        # A copy holds everything twice, so there must be none once the columns take half of the fit's memory.
        whole = int(design.shared_memory / 8)
        return max(capacity, _LIMITED_GROWTH * size if 2 * _LIMITED_GROWTH * size < whole else whole)
    return capacity


class ColumnCache:
    """Holds a column for each variable of a working set, in the working set's order."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._row_vectors = _row_vectors(problem)
        self._features = np.empty(0, np.int64)  # by column; -1 for an intercept
        values, rows = problem.design.buffers(_capacity_for(0, problem.design))
        self.columns = consecutive_columns(values, rows, np.zeros(1, np.int64), problem.response.offset.shape[1])
        self.columns = self.columns._replace(has_weight=self._row_vectors[NORM, : self.columns.height])
        self.facts = np.empty((3, 0))

    def owners(self) -> Indices:
        """For each column, the first one of the same feature."""
        first_of = np.empty(self._problem.design.shape[1] + 1, np.int64)
        first_of[self._features[::-1]] = np.arange(len(self._features) - 1, -1, -1)  # the last to be assigned stays
        return first_of[self._features]

    def add(self, variables: Indices) -> None:
        """Append some variables' columns, gathering the features that are not here yet. Any intercepts come first."""
        problem = self._problem
        old = self.columns
        n_old = len(old.stop)
        size = n_old + len(variables)
        new = np.arange(n_old, size)
        outputs, features = problem.split(variables)
        self._features = np.concatenate((self._features, features))

        if problem.n_outputs == 1:
            owners = new
            values, rows, gathered, any_packed = self._gather(features)
            start = np.concatenate((old.start[:-1], gathered))
            stop = start[1:]
            first_row = np.zeros(size, np.int64)
        else:
            owners = self.owners()[n_old:]
            is_owner = (owners == new).nonzero()[0]
            values, rows, gathered, any_packed = self._gather(features[is_owner])
            start = np.concatenate((old.start[:-1], new, gathered[-1:]))
            stop = np.concatenate((old.stop, new))
            start[n_old:][is_owner] = gathered[:-1]
            stop[n_old:][is_owner] = gathered[1:]
            start[n_old:-1] = start[owners]
            stop[n_old:] = stop[owners]
            first_row = np.concatenate((old.first_row, outputs * old.height))

        self.columns = Columns(
            values=values,
            rows=rows,
            start=start,
            stop=stop,
            height=old.height,
            first_row=first_row,
            n_stored=old.n_stored + len(gathered) - 1,
            uniform=problem.n_outputs == 1 and not problem.design.has_row_numbers,
            packed=packed_loops() if any_packed else old.packed,
            has_weight=old.has_weight,
        )
        facts = np.empty((3, size))
        facts[:, :n_old] = self.facts
        self.facts = facts
        self._measure_new(new, owners)

    def _to_pack(self, features: Indices) -> Flags | None:
        """Which of some features to store packed. None stands for none."""
        problem = self._problem
        to_pack = problem.design.can_pack(features)
        # Several outputs share each load of a full column, and so are quicker with those if memory is no object.
        if not any_true(to_pack) or (problem.n_outputs > 1 and problem.design.working_memory == np.inf):
            return None
        to_pack = to_pack & (problem.limits.factor[features] > 0)
        return to_pack if any_true(to_pack) else None

    def _gather(self, features: Indices) -> tuple[Vector, RowNumbers, Indices, bool]:
        """Store some features' columns after the present ones.

        Returns the buffers, perhaps new, the starts, and whether any of these columns is packed.
        """
        problem = self._problem
        design = problem.design
        old = self.columns
        values, rows = old.values, old.rows
        height = old.height
        used = old.start.item(-1)
        has_intercept = len(features) > 0 and features.item(0) < 0  # all outputs share its column
        from_design = features[has_intercept:]
        start = np.empty(len(features) + 1, np.int64)
        start[:2] = height
        start[0] = used
        start[1 + has_intercept :] = design.lengths(from_design, problem.scaling.centre)
        if (to_pack := self._to_pack(from_design)) is not None:
            start[1 + has_intercept :][to_pack] = packed_length(height)
        np.add.accumulate(start, out=start)
        if len(from_design):
            check_columns(problem, old.n_stored + len(features), start.item(-1))
        if start.item(-1) > len(values):
            values, rows = design.buffers(_capacity_for(start.item(-1), design))
            values[:used] = old.values[:used]
            rows[:used] = old.rows[:used]
        if has_intercept:
            values[used : used + height] = self._row_vectors[NORM, :height]
        if len(from_design):
            out = consecutive_columns(values, rows, start[has_intercept:], height)
            design.gather(from_design, problem.scaling, out, problem.threads)
        return values, rows, start, to_pack is not None

    def _measure_new(self, new: Indices, owners: Indices) -> None:
        problem = self._problem
        design = problem.design
        n = design.shape[0]
        any_weightless = problem.n_counted < n
        features = self._features
        if problem.recoding is not None:  # a basis vector has no moments to compare; its columns have been checked
            features = np.where(problem.recoding.is_mixed[features], _NONE, features)
        every_row = self._row_vectors[NORM]
        if any_weightless and self.columns.packed.dot:
            every_row = np.tile(np.arange(self.columns.height) < n, problem.n_outputs).astype(np.float64)
        changed_feature = _measure(
            self.columns,
            new,
            owners,
            features,
            n,
            design.unweighted_moments,
            problem.scaling,
            self._row_vectors,
            every_row,
            any_weightless,
            self.facts,
        )
        if changed_feature != _NONE:
            design.refuse_changed_column(changed_feature)

    def keep(self, kept: Indices) -> None:
        """Drop every column but these, which are in increasing order, and free the values that none of them uses."""
        old = self.columns
        self._features = self._features[kept]
        self.facts = self.facts.take(kept, axis=1)
        lengths = old.stop[kept] - old.start[kept]
        if self._problem.n_outputs == 1:
            n_stored = len(kept)
            start = np.zeros(n_stored + 1, np.int64)
            np.add.accumulate(lengths, out=start[1:])
            _compact(old, kept, start)
        else:
            owners = self.owners()
            stored = (owners == np.arange(len(kept))).nonzero()[0]
            stored = stored[old.start[kept[stored]].argsort(kind="stable")]
            n_stored = len(stored)
            stored_start = np.concatenate(([0], lengths[stored].cumsum()))
            _compact(old, kept[stored], stored_start)
            start = np.full(len(kept) + 1, stored_start[-1])
            start[stored] = stored_start[:-1]
            start[:-1] = start[owners]
        stop = start[:-1] + lengths
        self.columns = old._replace(start=start, stop=stop, first_row=old.first_row[kept], n_stored=n_stored)

    def overwritten(self, places: Indices, vectors: list[Vector]) -> Columns:
        """A copy of the columns in which every variable of the feature at `places[i]` has `vectors[i]`, in full."""
        old = self.columns
        owners = self.owners()
        replacements = dict(zip(owners[places], vectors, strict=True))
        lengths = old.stop - old.start[:-1]
        lengths[owners[places]] = old.height
        stored = np.unique(owners)
        stored_start = np.append(0, lengths[stored].cumsum())
        values, rows = self._problem.design.buffers(int(stored_start[-1]))
        for j, first in zip(stored, stored_start[:-1], strict=True):
            source = slice(old.start[j], old.stop[j])
            target = slice(first, first + lengths[j])
            values[target] = replacements.get(j, old.values[source])
            if lengths[j] < old.height:
                rows[target] = old.rows[source]
        start = np.append(stored_start[stored.searchsorted(owners)], stored_start[-1])
        return old._replace(values=values, rows=rows, start=start, stop=start[:-1] + lengths[owners])

    def find_copies(self, first: int, scale: Vector, coef: Vector, variables: Indices, original: Indices) -> None:
        """Find the sets of columns, from `first` on, that are equal up to sign once divided by `scale`.

        For each column in such a set, `original` is set to one that is in use, or else to that of the lowest variable.
        """
        hashes = np.abs(self.facts[HASH, first:] / scale[first:])
        ordered = hashes.copy()
        ordered.sort()
        equals_next = ordered[:-1] >= (1 - _HASH_TOLERANCE) * ordered[1:]
        if not any_true(equals_next):
            return
        order = hashes.argsort()
        second_hashes = np.abs(self.facts[SECOND_HASH, first:] / scale[first:])[order]
        equals_next &= np.abs(second_hashes[1:] - second_hashes[:-1]) <= _SECOND_HASH_TOLERANCE * second_hashes[1:]
        equals_previous = np.concatenate(([False], equals_next))
        has_copy = equals_previous.copy()
        has_copy[:-1] |= equals_next
        set_numbers = (~equals_previous[has_copy]).cumsum()
        copies = first + order[has_copy]
        rank = np.where(coef[copies] != 0, -1, variables[copies])
        copies = copies[np.lexsort((rank, set_numbers))]
        original[copies] = copies[set_numbers.searchsorted(set_numbers)]
