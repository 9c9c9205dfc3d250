"""Sums over ranges, with no subtraction.

Each of m rows covers a range of K points. `sum_at_points` gives each point the sum over the rows that cover it, and
`sum_over_ranges`, its transpose, gives each row the sum over its points. The usual way, a running sum that adds a row
where its range begins and subtracts it where it ends, loses every digit once a large value has come and gone.

Here each range is cut into at most four pieces, each of which reaches from some point to an "anchor". The pieces with
one anchor and direction share a "chain": a running sum towards the anchor, which rows only ever join. A chain has a
"cell" for each point that it passes.

    points    0 . . . . . . 7 | 8 . . . . . . 15 | 16 . . . . . 23 | 24 . . . . . 31     (if blocks had 8 points)
    a range         3 ----> 7   [block 1] ------>  <---- [block 2]   24 <- 26

The two ends of a range are anchored at the edges of their blocks. The whole blocks between them are a range over
blocks, which is cut in two at its roundest binary number, as in a disjoint sparse table. So is a range within one
block. A sum then costs O(m + K + (K / BLOCK) log K).

If the values span too many powers of ten for one float64 unit, each row, cell and point has a unit of its own: the
largest among the rows that reach it.
"""

from __future__ import annotations

import math
import sys
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import IndexMatrix, Indices, Vector
from bgpath.runtime.jit import inlined, routine, unsigned
from bgpath.runtime.simd import fill

# A block has 2^5 points. Larger ones leave more ranges within a block, and smaller ones more chains over blocks.
_BLOCK_BITS = 5
_ALL_BITS = 62
N_PIECES = 4
# The first cells take the pieces that a range lacks. With only one, each row would wait for the last one's addition.
_SPARE_CELLS = 16
_EMPTY = -sys.float_info.max  # the logarithm of an empty sum's unit. Two infinite ones would differ by NaN.


class Chains(NamedTuple):
    """The chains of some ranges. Each runs through consecutive cells, and ends at its anchor."""

    entries: Indices  # for each row in turn, the N_PIECES cells where it joins a chain
    bounds: Indices  # the first cell of each chain over points, and the end of the last
    block_bounds: Indices  # the same for the chains over blocks
    targets: Indices  # by cell: its point or, for a block, the first cell of a chain over all of that block's points


def _anchors(first: Indices, last: Indices, most_bits: int) -> IndexMatrix:
    """Where the first piece of each range ends and the last begins. Neither has more than 2^most_bits points."""
    highest_differing_bit = np.frexp(first ^ last)[1].astype(np.int64) - 1
    within = (1 << highest_differing_bit.clip(0, most_bits)) - 1
    return np.array([first | within, last & ~within])


def _chains(anchors: Indices, ends: Indices, first_cell: int) -> tuple[Indices, Indices, Indices]:
    """For pieces that reach from `ends` to `anchors`: the cell that each joins, the bounds, and each cell's point."""
    chain = 2 * anchors + (ends < anchors)
    lengths = np.abs(ends - anchors) + 1
    longest = np.zeros(chain.max(initial=0) + 1, np.int64)
    np.maximum.at(longest, chain, lengths)
    stops = longest.cumsum()
    used = longest.nonzero()[0]
    chain_of_cell = used.repeat(longest[used])
    distances = stops[chain_of_cell] - 1 - np.arange(stops[-1])
    points = (chain_of_cell >> 1) + np.where(chain_of_cell & 1, -distances, distances)
    return first_cell + stops[chain] - lengths, first_cell + np.append(0, stops[used]), points


def chains_of(first: Indices, last: Indices) -> Chains:
    """For the ranges from `first` to `last`, with both included."""
    m = len(first)
    left, right = _anchors(first, last, _BLOCK_BITS)
    wide = (left + 1 < right).nonzero()[0]  # those with whole blocks between their ends
    first_block = (left[wide] + 1) >> _BLOCK_BITS
    last_block = (right[wide] >> _BLOCK_BITS) - 1
    block_starts = np.arange(last_block.max(initial=-1) + 1) << _BLOCK_BITS

    anchors = np.concatenate((left, right, block_starts))
    ends = np.concatenate((first, last, block_starts + (1 << _BLOCK_BITS) - 1))
    cells, bounds, points = _chains(anchors, ends, _SPARE_CELLS)
    cell_of_block = cells[2 * m :]
    block_anchors = _anchors(first_block, last_block, _ALL_BITS).ravel()
    block_cells, block_bounds, blocks = _chains(block_anchors, np.append(first_block, last_block), bounds[-1])

    entries = np.resize(np.arange(_SPARE_CELLS), (m, N_PIECES))
    # A range of one point, or of one block, is not cut, so its two pieces are the same one.
    entries[:, 0] = np.where(first < last, cells[:m], entries[:, 0])
    entries[:, 1] = cells[m : 2 * m]
    entries[wide, 2] = np.where(first_block < last_block, block_cells[: len(wide)], entries[wide, 2])
    entries[wide, 3] = block_cells[len(wide) :]
    targets = np.concatenate((np.zeros(_SPARE_CELLS, np.int64), points, cell_of_block[blocks]))
    return Chains(entries=entries.ravel(), bounds=bounds, block_bounds=block_bounds, targets=targets)


class Units(NamedTuple):
    """The logarithms of the units that values are measured in."""

    differ: bool  # if not, the others are never read
    rows: Vector
    cells: Vector
    points: Vector


@routine
def _raise_units(chains: Chains, bounds: Indices, cell_units: Vector, target_units: Vector) -> None:
    for chain in range(len(bounds) - 1):
        largest = _EMPTY
        for cell in range(bounds[chain], bounds[chain + 1]):
            largest = cell_units[cell] = max(largest, cell_units[cell])
            target = chains.targets[cell]
            target_units[target] = max(target_units[target], largest)


@routine
def set_units(chains: Chains, units: Units) -> None:
    """Those of the cells and the points, from those of the rows."""
    fill(units.cells, _EMPTY)
    fill(units.points, _EMPTY)
    for row in range(len(units.rows)):
        for piece in range(N_PIECES):
            cell = chains.entries[N_PIECES * row + piece]
            units.cells[cell] = max(units.cells[cell], units.rows[row])
    _raise_units(chains, chains.block_bounds, units.cells, units.cells)
    _raise_units(chains, chains.bounds, units.cells, units.points)


@inlined
def _converted(value: float, differ: bool, smaller: Vector, i: int, larger: Vector, j: int) -> float:
    """The value times the ratio of two units, which is at most 1."""
    return value * math.exp(smaller[i] - larger[j]) if differ else value


@inlined
def _run_forwards(
    chains: Chains, bounds: Indices, units: Units, differ: bool, cells: Vector, out: Vector, out_units: Vector
) -> None:
    """Add each chain's running sum to its cells' targets."""
    for chain in range(len(bounds) - 1):
        running = 0.0
        previous = unsigned(bounds[chain])
        for cell in range(unsigned(bounds[chain]), unsigned(bounds[chain + 1])):
            running = _converted(running, differ, units.cells, previous, units.cells, cell) + cells[cell]
            target = chains.targets[cell]
            out[target] += _converted(running, differ, units.cells, cell, out_units, target)
            previous = cell


@inlined
def _run_backwards(
    chains: Chains, bounds: Indices, units: Units, differ: bool, cells: Vector, values: Vector, value_units: Vector
) -> None:
    """Give each cell the sum of the targets' values from there to the anchor."""
    for chain in range(len(bounds) - 1):
        running = 0.0
        last = bounds[chain + 1] - 1
        previous = unsigned(last)
        for step in range(bounds[chain + 1] - bounds[chain]):
            cell = unsigned(last - step)
            target = chains.targets[cell]
            running = _converted(running, differ, units.cells, cell, units.cells, previous)
            running += _converted(values[target], differ, units.cells, cell, value_units, target)
            cells[cell] = running
            previous = cell


@inlined
def _sum_at_points(chains: Chains, units: Units, differ: bool, by_row: Vector, cells: Vector, out: Vector) -> None:
    for row in range(len(by_row)):
        value = by_row[row]
        for piece in range(N_PIECES):
            cell = chains.entries[unsigned(N_PIECES * row + piece)]
            cells[cell] += _converted(value, differ, units.rows, row, units.cells, cell)
    _run_forwards(chains, chains.block_bounds, units, differ, cells, cells, units.cells)
    _run_forwards(chains, chains.bounds, units, differ, cells, out, units.points)


@inlined
def _sum_over_ranges(chains: Chains, units: Units, differ: bool, by_point: Vector, cells: Vector, out: Vector) -> None:
    _run_backwards(chains, chains.bounds, units, differ, cells, by_point, units.points)
    _run_backwards(chains, chains.block_bounds, units, differ, cells, cells, units.cells)
    for row in range(len(out)):
        total = 0.0
        for piece in range(N_PIECES):
            cell = chains.entries[unsigned(N_PIECES * row + piece)]
            total += _converted(cells[cell], differ, units.rows, row, units.cells, cell)
        out[row] = total


@routine
def sum_at_points(chains: Chains, units: Units, by_row: Vector, cells: Vector, out: Vector) -> None:
    """out[p] = the sum, over the rows i that cover p, of by_row[i] * unit_i / unit_p. `cells` is scratch."""
    fill(cells, 0.0)
    fill(out, 0.0)
    if units.differ:  # the constants let the compiler drop the conversions from the usual case
        _sum_at_points(chains, units, True, by_row, cells, out)
    else:
        _sum_at_points(chains, units, False, by_row, cells, out)


@routine
def sum_over_ranges(chains: Chains, units: Units, by_point: Vector, cells: Vector, out: Vector) -> None:
    """out[i] = the sum, over the points p that row i covers, of by_point[p] * unit_i / unit_p. `cells` is scratch."""
    fill(cells[:_SPARE_CELLS], 0.0)
    if units.differ:
        _sum_over_ranges(chains, units, True, by_point, cells, out)
    else:
        _sum_over_ranges(chains, units, False, by_point, cells, out)
