"""From a group's gathered columns to its basis vectors, which stay sparse where the columns are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath.designs.base import Design
from bgpath.designs.column_lists import combine
from bgpath.designs.columns import Columns, length
from bgpath.designs.orthonormal.runs import Run
from bgpath.runtime.jit import inlined, kernel, routine
from bgpath.runtime.simd import fill, padded

_FULL_FROM = 4  # a column is stored in full once one row in this many is non-zero, as in `designs.sparse`


class Combinations(NamedTuple):
    """Basis vector j is the sum of `multipliers[e]` times column `columns[e]`, for e from `start[j]` to the next."""

    start: Indices
    columns: Indices
    multipliers: Vector


class Space(NamedTuple):
    """One thread's scratch."""

    sums: Vector  # by row; zero between uses
    marks: Indices  # by row: the last vector that was found to use it
    rows: Indices  # a list
    terms: Indices  # a list of gathered columns
    scales: Vector  # by gathered column

    @classmethod
    def of(cls, design: Design, n_columns: int) -> Space:
        """For runs of up to `n_columns`. Only sparse columns need anything by row."""
        height = padded(design.shape[0]) if design.has_row_numbers else 0
        return cls(
            sums=np.zeros(height),
            marks=np.full(height, -1),
            rows=np.empty(height, np.int64),
            terms=np.empty(n_columns, np.int64),
            scales=np.empty(n_columns),
        )


@inlined
def _list_terms(run: Run, combinations: Combinations, j: int, places: Indices, space: Space) -> int:
    """List and count the gathered columns that vector j is made of."""
    columns = combinations.columns[combinations.start[j] : combinations.start[j + 1]]
    for at in range(len(columns)):
        space.terms[at] = places[columns[at]] - run.first
    return len(columns)


@routine
def _list_rows(gathered: Columns, terms: Indices, j: int, space: Space) -> int:
    """List and count the rows in which any of vector j's terms is stored. If those are many, return the height."""
    count = 0
    for term in terms:
        if length(gathered, term) == gathered.height:
            return gathered.height
        for row in gathered.rows[gathered.start[term] : gathered.stop[term]]:
            space.rows[count] = row
            count += space.marks[row] != j
            space.marks[row] = j
        if _FULL_FROM * count >= gathered.height:
            return gathered.height
    return count


@kernel
def count_rows(
    run: Run, combinations: Combinations, places: Indices, targets: Indices, space: Space, out: Indices
) -> None:
    """`Design.lengths`, for the vectors of a run's groups.

    Column j of X is number `places[j]` of those in all the runs. Its vector goes to `targets[places[j]]` in `out`, or
    nowhere if that is -1.
    """
    for at, j in enumerate(run.members.columns):
        target = targets[run.first + at]
        if target >= 0:
            terms = space.terms[: _list_terms(run, combinations, j, places, space)]
            out[target] = _list_rows(run.gathered, terms, j, space)


@kernel
def mix(run: Run, combinations: Combinations, places: Indices, targets: Indices, space: Space, out: Columns) -> None:
    """`Design.gather`, with the arguments of `count_rows`."""
    scales = space.scales
    for at, j in enumerate(run.members.columns):
        target = targets[run.first + at]
        if target < 0:
            continue
        terms = space.terms[: _list_terms(run, combinations, j, places, space)]
        for i, term in enumerate(terms):
            scales[term] = combinations.multipliers[combinations.start[j] + i]
        values = out.values[out.start[target] : out.stop[target]]
        if len(values) == out.height:
            fill(values, 0.0)
            combine(run.gathered, terms, scales, values)
            continue
        combine(run.gathered, terms, scales, space.sums)
        for i in range(_list_rows(run.gathered, terms, j, space)):
            row = space.rows[i]
            out.rows[out.start[target] + i] = row
            values[i] = space.sums[row]
            space.sums[row] = 0.0
