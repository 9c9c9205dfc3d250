"""Groups in which no two columns are non-zero in the same row, as with indicators of labels.

Such columns are orthogonal before they are centred. Scaled to a root mean square of 1, they have the covariance matrix
I - m m', where m holds their means. That gives bases which are nearly as sparse as the columns, however many they are.

- If |m| = 1, the columns span the constant, as a full set of indicators does. They then need only that scaling. Moving
  the coefficients along m changes nothing but the intercept, so the fit chooses the move that makes their norm least,
  and that norm is the spread of their contribution.
- Otherwise a binary tree of plane rotations turns m into the first axis, as in a Haar basis. All the rotated columns
  but the first have a mean of 0, and each row is non-zero in only about log2(k) of the k.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices
from bgpath.designs.base import Scaling
from bgpath.designs.columns import Columns, length
from bgpath.designs.orthonormal.scratch import MASS, MEAN, RMS, UNIT, Entries, Scratch, add_entry, weight_outside
from bgpath.runtime.jit import inlined, routine


@inlined
def row_of(gathered: Columns, at: int, i: int) -> int:
    """The row of a gathered column's i-th value."""
    return i if length(gathered, at) == gathered.height else int(gathered.rows[gathered.start[at] + i])


@inlined
def scaled_zero(scaling: Scaling, j: int) -> float:
    """What a zero in column j becomes."""
    return -scaling.centre[j] * scaling.inv_scale[j]


@inlined
def _overlap_early(gathered: Columns, first: int, columns: Indices, scaling: Scaling, scratch: Scratch) -> bool:
    """Whether the first rows show an overlap of full columns, which spares most dense groups a pass."""
    for row in range(8):
        count = 0
        for c in range(len(columns)):
            if length(gathered, first + c) == gathered.height:
                count += gathered.values[gathered.start[first + c] + row] != scaled_zero(scaling, columns[c])
        if count > 1 and scratch.weights[row] > 0:
            return True
    return False


@routine
def share_a_row(gathered: Columns, first: int, columns: Indices, scaling: Scaling, scratch: Scratch) -> bool:
    """Whether two of a group's columns, gathered from `first` on, are non-zero in one row that has weight.

    If not, the rows in which one is non-zero are left marked.
    """
    if _overlap_early(gathered, first, columns, scaling, scratch):
        return True
    scratch.mark[0] += 1
    mark = scratch.mark[0]
    for c in range(len(columns)):
        zero = scaled_zero(scaling, columns[c])
        values = gathered.values[gathered.start[first + c] : gathered.stop[first + c]]
        for i in range(len(values)):
            row = row_of(gathered, first + c, i)
            if values[i] != zero and scratch.weights[row] > 0:
                if scratch.marks[row] == mark:
                    return True
                scratch.marks[row] = mark
    return False


@routine
def unexplained_constant(gathered: Columns, first: int, columns: Indices, scaling: Scaling, scratch: Scratch) -> float:
    """Set each column's uncentred MEAN and RMS, and return 1 - |m|^2. `share_a_row` must just have marked their rows.

    That difference would cancel, so it is summed as what it is: the residual of regressing a constant on the columns.
    """
    covered = residual = 0.0
    for c in range(len(columns)):
        zero = scaled_zero(scaling, columns[c])
        values = gathered.values[gathered.start[first + c] : gathered.stop[first + c]]
        mean = square = 0.0
        for i in range(len(values)):
            weighted = scratch.weights[row_of(gathered, first + c, i)] * (values[i] - zero)
            mean += weighted
            square += weighted * (values[i] - zero)
        scratch.by_column[MEAN, c] = mean
        scratch.by_column[RMS, c] = math.sqrt(square)
        for i in range(len(values)):
            weight = scratch.weights[row_of(gathered, first + c, i)]
            if values[i] != zero and weight > 0:
                covered += weight
                residual += weight * (1 - (values[i] - zero) * (mean / square)) ** 2
    return residual + weight_outside(scratch, covered)


@routine
def add_haar_basis(columns: Indices, unexplained: float, scratch: Scratch, entries: Entries) -> None:
    """Each node of the tree keeps the UNIT vector along its own part of m, and the MASS of m in that direction."""
    size = len(columns)
    rms = scratch.by_column[RMS]
    unit = scratch.by_column[UNIT]
    mass = scratch.by_column[MASS]
    for c in range(size):
        unit[c] = 1.0
        mass[c] = scratch.by_column[MEAN, c] / rms[c]
    width = 1
    while width < size:
        for left in range(0, size - width, 2 * width):
            right = left + width
            joined = math.hypot(mass[left], mass[right])
            cosine = mass[left] / joined if joined > 0 else 1.0
            sine = mass[right] / joined if joined > 0 else 0.0
            mass[left] = joined
            for c in range(left, min(right + width, size)):
                contrast = unit[c] * (-sine if c < right else cosine)
                add_entry(entries, columns[c], columns[right], contrast / rms[c], contrast * rms[c])
                unit[c] *= cosine if c < right else sine
        width *= 2
    spread = math.sqrt(unexplained)
    for c in range(size):
        add_entry(entries, columns[c], columns[0], unit[c] / (rms[c] * spread), unit[c] * rms[c] * spread)
