"""What the kernels that find the groups' bases work with, and what they write."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.runtime.jit import inlined, routine
from bgpath.runtime.simd import aligned, padded

MEAN, RMS, UNIT, MASS, SQUARE = range(_ROWS := 5)  # the rows of `Scratch.by_column`


class Scratch(NamedTuple):
    """One thread's, for one group at a time. Vectors are by row of X unless marked."""

    weights: Vector  # padded with zeros
    root_weights: Vector
    marks: Indices  # a row is marked if this equals `mark[0]`, so that raising that clears them all
    mark: Indices
    places: Indices  # of the marked rows, in `block`
    roots: Vector  # by place in `block`: the root of its weight
    block: Vector  # the group's columns, one after another
    by_column: Matrix
    combinations: Matrix  # row c is the combination of the group's columns that column c of `block` now is
    loadings: Matrix  # row c is the group's column c in the basis

    @classmethod
    def for_rows(cls, weights: Vector) -> Scratch:
        """With no room yet for a group."""
        height = padded(len(weights) + 1)
        own_weights = np.zeros(height)
        own_weights[: len(weights)] = weights
        return cls(
            weights=own_weights,
            root_weights=np.sqrt(own_weights),
            marks=np.zeros(height, np.int64),
            mark=np.zeros(1, np.int64),
            places=np.empty(height, np.int64),
            roots=aligned(height),
            block=np.empty(0),
            by_column=np.empty((_ROWS, 0)),
            combinations=np.empty((0, 0)),
            loadings=np.empty((0, 0)),
        )

    def with_room(self, n_columns: int, n_in_block: int, n_values: int) -> Scratch:
        """For groups of `n_columns`, and for blocks of `n_in_block` columns and `n_values` values."""
        scratch = self
        if n_columns > self.by_column.shape[1]:
            scratch = scratch._replace(by_column=np.empty((_ROWS, n_columns)))
        if n_in_block > len(self.loadings):
            square = n_in_block, n_in_block
            scratch = scratch._replace(combinations=np.empty(square), loadings=np.empty(square))
        if n_values > len(self.block):
            scratch = scratch._replace(block=aligned(n_values, zero=False))
        return scratch


class Triplets(NamedTuple):
    """Some entries of a sparse matrix with a row for each basis vector."""

    values: Vector
    vectors: NDArray[np.int32]
    columns: NDArray[np.int32]


class Entries(NamedTuple):
    """Those of the matrices that lead to and from the bases. A basis vector takes the number of one of its columns."""

    size: Indices  # one number: how many there are so far
    column: Indices
    vector: Indices
    to_column: Vector  # how much of the column the vector has
    from_column: Vector  # how much of the vector the column has

    @classmethod
    def with_room(cls, size: int) -> Entries:
        return cls(np.zeros(1, np.int64), *np.empty((2, size), np.int64), *np.empty((2, size)))

    def packed(self) -> tuple[Triplets, Triplets]:
        """The non-zeros of `to_column`, and those of `from_column`."""

        def nonzeros(values: Vector) -> Triplets:
            kept = (values[: self.size[0]] != 0).nonzero()[0]
            return Triplets(values[kept], self.vector[kept].astype(np.int32), self.column[kept].astype(np.int32))

        return nonzeros(self.to_column), nonzeros(self.from_column)


@inlined
def add_entry(entries: Entries, column: int, vector: int, to_column: float, from_column: float) -> None:
    at = entries.size[0]
    entries.column[at] = column
    entries.vector[at] = vector
    entries.to_column[at] = to_column
    entries.from_column[at] = from_column
    entries.size[0] = at + 1


@routine
def weight_outside(scratch: Scratch, marked_weight: float) -> float:
    """The weight of the rows that are not marked. It is summed only where subtracting would cancel."""
    if marked_weight < 0.5:
        return 1 - marked_weight
    total = 0.0
    for row in range(len(scratch.weights)):
        total += scratch.weights[row] if scratch.marks[row] != scratch.mark[0] else 0.0
    return total
