"""A Cholesky factor R'R of the Hessian H on some variables, updated as they enter and leave.

R is upper triangular and packed by rows, each starting on a cache line and zero up to and including the
diagonal, which is kept apart. A deleted variable leaves a hole, marked by a zero in `inverse_diagonal`; whatever its
row and column still hold is only ever multiplied by zero.

See Gill, Golub, Murray and Saunders (1974), Methods for modifying matrix factorizations, Math. Comp. 28, 505-535;
and Golub and Van Loan (2013), Matrix Computations, 4th edition, section 6.5.4.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._common.quick import filled
from bgpath._solver.linalg.parallel_ops import ThreadTeam, parts_for
from bgpath.runtime.jit import inlined, kernel, routine, unsigned
from bgpath.runtime.simd import add_scaled, aligned, copy, dot_tile, fill, mix, padded, put_four
from bgpath.runtime.structs import by_reference
from bgpath.runtime.thread_team import parallel_for, reader

# What is added to a small pivot, as a fraction of H's diagonal. A dependent variable then gets a very long step along
# the dependency, which ends where some other variable reaches zero and is exchanged for it.
RIDGE = 1e-11
# A pivot magnifies the rounding in all later ones by its inverse. Below this fraction that could exceed the ridge, and
# a later dependent variable would then ruin the factor, unless this pivot has the ridge too.
_SMALL_PIVOT = 1e-4
LEAST_ACCURATE_PIVOT = 1e-6  # below this fraction, a solve loses more digits than one step of refinement wins back
# Variables are appended in batches, which share their passes over R and over the columns.
_BATCH_VALUES = 1 << 20  # the most that `hessian_columns` should hold
_LEAST_BATCH = 4
_MOST_BATCH = 32


@by_reference
class Factor(NamedTuple):
    """A "position" is a row and column of R."""

    values: Vector  # R[i, j] is values[origin[i] + j]
    origin: Indices
    inverse_diagonal: Vector  # 1 / R[i, i]
    variable_at: Indices  # the variable at each position
    position: Indices  # the position of each variable, or -1
    tie_hash: Vector  # by position: a hash of the variables that were tied to this one when it entered
    size: Indices  # one number: the positions in use, holes included
    curvature: Matrix  # the loss's, as it was at the last `restart`
    right_sides: Matrix  # scratch: right-hand sides, by position
    hessian_columns: Matrix  # scratch: entering columns, times the loss's Hessian
    entering_hessian: Matrix  # scratch: H between the entering variables


@lru_cache(maxsize=8)
def _layout(capacity: int) -> tuple[Indices, int]:
    """`Factor.origin`, which nothing writes to, and the number of values."""
    row_ends = np.cumsum(capacity - np.arange(capacity) // 8 * 8)
    return row_ends - capacity, int(row_ends[-1])


def allocate(capacity: int, variables: int, curvature: Matrix, old: Factor | None = None) -> Factor:
    """A factor with at least `capacity` positions, holding what `old` does."""
    capacity = padded(capacity, 16) + 8  # an odd number of lines spreads rows over the cache
    origin, n_values = _layout(capacity)
    n_rows = curvature.shape[1]
    batch = min(max(_BATCH_VALUES // n_rows, _LEAST_BATCH), _MOST_BATCH, capacity)
    zeros = aligned(n_values + (1 + batch) * capacity)
    factor = Factor(
        values=zeros[:n_values],
        origin=origin,
        inverse_diagonal=zeros[n_values : n_values + capacity],
        variable_at=np.zeros(capacity, np.int64),
        position=filled(variables, -1, np.int64) if old is None else old.position,
        tie_hash=np.zeros(capacity),
        size=np.zeros(1, np.int64) if old is None else old.size,
        curvature=curvature.copy() if old is None else old.curvature,
        right_sides=zeros[n_values + capacity :].reshape(batch, capacity),
        hessian_columns=aligned((batch, n_rows), zero=False),
        entering_hessian=np.empty((batch, batch)),
    )
    if old is not None:
        size = old.size[0]
        factor.inverse_diagonal[:size] = old.inverse_diagonal[:size]
        factor.variable_at[:size] = old.variable_at[:size]
        factor.tie_hash[:size] = old.tie_hash[:size]
        for i in range(0, size, 8):
            width = padded(size) - i
            _eight_rows(factor, i)[:, :width] = _eight_rows(old, i)[:, :width]
    return factor


def with_more_variables(factor: Factor, count: int) -> Factor:
    """The same factor, for a problem that has gained `count` variables."""
    position = filled(len(factor.position) + count, -1, np.int64)
    position[: len(factor.position)] = factor.position
    return factor._replace(position=position)


def _eight_rows(factor: Factor, i: int) -> Matrix:
    """R[i : i + 8, i:], where i is a multiple of 8."""
    first = factor.origin[i] + i
    width = len(factor.inverse_diagonal) - i
    return factor.values[first : first + 8 * width].reshape(8, width)


@inlined
def _line_start(i: int) -> int:
    """The first column that row i stores."""
    return i & -8


@inlined
def _four_rows(factor: Factor, i: int, j: int) -> tuple[int, int, int, int]:
    """Where R[i : i + 4, j] are in `values`."""
    origin = factor.origin
    return origin[i] + j, origin[i + 1] + j, origin[i + 2] + j, origin[i + 3] + j


@inlined
def _solve_four(factor: Factor, i: int, k: int) -> tuple[float, float, float, float]:
    """-z, where R[i : i + 4, i : i + 4]' z = right_sides[k, i : i + 4]."""
    R = factor.values
    inverse = factor.inverse_diagonal[i:]
    b = factor.right_sides[k, i:]
    row0, row1, row2, _ = _four_rows(factor, i, i)
    z0 = -b[0] * inverse[0]
    z1 = (-b[1] - z0 * R[row0 + 1]) * inverse[1]
    z2 = (-b[2] - z0 * R[row0 + 2] - z1 * R[row1 + 2]) * inverse[2]
    z3 = (-b[3] - z0 * R[row0 + 3] - z1 * R[row1 + 3] - z2 * R[row2 + 3]) * inverse[3]
    return z0, z1, z2, z3


@inlined
def _put_negated(out: Vector, four: tuple[float, float, float, float]) -> None:
    put_four(out, (-four[0], -four[1], -four[2], -four[3]), False)


@routine
def _forward(factor: Factor, first: int, stop: int) -> None:
    """Solve R'z = b in place for each row b of right_sides[first:stop], four rows of R at a time."""
    right_sides = factor.right_sides
    stride = right_sides.shape[1]
    width = padded(factor.size[0])
    for i in range(0, factor.size[0], 4):
        line = _line_start(i)
        rows = _four_rows(factor, i, line)
        for k in range(first, stop, 2):  # two right-hand sides share each load of R
            negated = _solve_four(factor, i, k)
            at = k * stride + line
            if k + 1 < stop:
                next_negated = _solve_four(factor, i, k + 1)
                add_scaled(right_sides, (at, at + stride), factor.values, rows, negated + next_negated, width - line)
                _put_negated(right_sides[k + 1, i:], next_negated)
            else:
                add_scaled(right_sides, at, factor.values, rows, negated, width - line)
            _put_negated(right_sides[k, i:], negated)


class _ForwardJob(NamedTuple):
    factor: Factor
    n_sides: int


_read_forward_job = reader(_ForwardJob)


@kernel
def forward_task(job_address: int, part: int, parts: int) -> None:
    """`_forward`, on this part's range of the right-hand sides."""
    job = _read_forward_job(job_address)
    _forward(job.factor, job.n_sides * part // parts, job.n_sides * (part + 1) // parts)


@routine
def add_backward(factor: Factor, out: Vector) -> None:
    """Solve R x = right_sides[0] by back substitution, and add x to `out` by variable."""
    R = factor.values
    inverse = factor.inverse_diagonal
    size = factor.size[0]
    width = padded(size)
    z = factor.right_sides[0]
    x = factor.right_sides[1]
    fill(x[:width], 0.0)
    for i in range(padded(size, 4) - 4, -1, -4):
        line = _line_start(i)
        row0, row1, row2, _ = _four_rows(factor, i, i)
        known = dot_tile(R, _four_rows(factor, i, line), x, (line,), width - line)
        x3 = (z[i + 3] - known[3]) * inverse[i + 3]
        x2 = (z[i + 2] - known[2] - x3 * R[row2 + 3]) * inverse[i + 2]
        x1 = (z[i + 1] - known[1] - x3 * R[row1 + 3] - x2 * R[row1 + 2]) * inverse[i + 1]
        x0 = (z[i] - known[0] - x3 * R[row0 + 3] - x2 * R[row0 + 2] - x1 * R[row0 + 1]) * inverse[i]
        x[i], x[i + 1], x[i + 2], x[i + 3] = x0, x1, x2, x3
    for i in range(size):
        out[factor.variable_at[i]] += x[i]


@routine
def add_solution(factor: Factor, right: Vector, out: Vector) -> None:
    """out += (R'R)^-1 right. Both are indexed by variable."""
    for i in range(padded(factor.size[0])):
        factor.right_sides[0, i] = right[factor.variable_at[i]] if factor.inverse_diagonal[i] > 0 else 0.0
    _forward(factor, 0, 1)
    add_backward(factor, out)


@routine
def delete(factor: Factor, variable: int) -> None:
    """Remove a variable's row and column from R'R, leaving a hole at its position p.

    With v = R[p, p + 1:], the later rows must become the factor of their own R'R + v v'. That rank-one update takes a
    Givens rotation of each row with v (Gill et al. 1974). The same rotations are applied to right_sides[0], for
    `constraints.pin`. v is kept too large by the factor `growth`, so that no rotation waits for the square root in the
    one before.
    """
    p = factor.position[variable]
    width = padded(factor.size[0])
    z = factor.right_sides[0]
    v = factor.right_sides[1]
    line = _line_start(p)
    copy(factor.values[factor.origin[p] + line : factor.origin[p] + width], v[line:])
    factor.inverse_diagonal[p] = 0.0
    factor.variable_at[p] = 0
    factor.position[variable] = -1
    growth = growth_squared = 1.0
    z_of_v = z[p]
    for i in range(max(p + 1, 0), factor.size[0]):  # max tells LLVM that no index is negative
        ratio = v[i] * factor.inverse_diagonal[i]
        v[i] = 0.0
        if ratio != 0:
            old_growth = growth
            growth_squared += ratio * ratio
            growth = math.sqrt(growth_squared)
            reciprocal = 1 / (growth * old_growth)
            cosine = old_growth * old_growth * reciprocal
            scaled_sine = ratio * reciprocal  # the sine, over v's growth
            factor.inverse_diagonal[i] *= cosine
            line = _line_start(i)
            mix(factor.values, factor.origin[i] + line, v, line, (cosine, scaled_sine, -ratio), width - line)
            old_z = z[i]
            z[i] = cosine * old_z + scaled_sine * z_of_v
            z_of_v -= ratio * old_z


@routine
def has_small_pivot(factor: Factor) -> bool:
    """Whether R[i, i]^2 < LEAST_ACCURATE_PIVOT * sum(R[:i, i]^2) for some i. The factor must have no holes."""
    explained = factor.right_sides[0]
    size = factor.size[0]
    fill(explained[:size], 0.0)
    for i in range(size):
        if LEAST_ACCURATE_PIVOT * explained[i] * factor.inverse_diagonal[i] ** 2 > 1:
            return True
        for j in range(i + 1, size):
            explained[j] += factor.values[factor.origin[i] + j] ** 2
    return False


@routine
def close_holes(factor: Factor) -> None:
    """Move the variables down to the first positions, in the same order."""
    R = factor.values
    member = factor.variable_at
    place = factor.position  # it has the old positions until the last loop
    size = 0
    for i in range(factor.size[0]):
        if factor.inverse_diagonal[i] > 0:
            member[size] = member[i]
            factor.inverse_diagonal[size] = factor.inverse_diagonal[i]
            factor.tie_hash[size] = factor.tie_hash[i]
            size += 1
    for i in range(size):
        target = factor.origin[i]
        source = factor.origin[place[member[i]]]
        fill(R[target + _line_start(i) : target + i + 1], 0.0)
        for j in range(i + 1, size):
            R[target + j] = R[source + place[member[j]]]
    for i in range(factor.size[0]):
        if i < size:
            place[member[i]] = i
        else:
            member[i] = 0
            factor.inverse_diagonal[i] = 0.0
    factor.size[0] = size


@routine
def make_room(factor: Factor, n_wanted: int, n_entering: int) -> None:
    """Before some variables enter, to make `n_wanted` in all. Holes slow every solve, but closing them is a copy."""
    most_positions = n_wanted + n_wanted // 16 + 8
    if factor.size[0] + n_entering > min(most_positions, len(factor.variable_at)):
        close_holes(factor)


@routine
def restart(factor: Factor, curvature: Matrix) -> None:
    """Empty the factor, to build it afresh at this curvature."""
    for i in range(factor.size[0]):
        factor.position[factor.variable_at[i]] = -1
        factor.variable_at[i] = 0
        factor.inverse_diagonal[i] = 0.0
    factor.size[0] = 0
    for row in range(len(curvature)):
        copy(curvature[row], factor.curvature[row])


@inlined
def list_entrants(factor: Factor, entering: Indices) -> int:
    """List some variables after the factor's own, ready for `append`. Returns how many are then listed."""
    size = factor.size[0]
    for k in range(len(entering)):
        factor.variable_at[size + k] = entering[k]
    return size + len(entering)


@inlined
def _schur_row(factor: Factor, k: int, count: int, row: Vector) -> None:
    """row[c] = entering_hessian[c, k] - right_sides[c]' right_sides[k], for c from k to below `count`."""
    right_sides = factor.right_sides
    stride = right_sides.shape[1]
    last = (count - 1) * stride  # it repeats, to fill a tile of four
    for c in range(k, count, 4):
        starts = c * stride, min((c + 1) * stride, last), min((c + 2) * stride, last), min((c + 3) * stride, last)
        for i, product in enumerate(dot_tile(right_sides, starts, right_sides, (k * stride,), padded(factor.size[0]))):
            if c + i < count:
                row[c + i] = factor.entering_hessian[c + i, k] - product


@routine
def append(team: ThreadTeam, factor: Factor, entering: Indices, ridge: float) -> None:
    """Add variables E to those in the factor, F. See RIDGE for `ridge`.

    `right_sides` holds H_EF, by position, followed by H_EE, of which only the lower triangle is read.

    The new factor is [[R, Z], [0, C]], where R'Z = H_FE, and C'C is the Schur complement H_EE - Z'Z.
    """
    R = factor.values
    right_sides = factor.right_sides
    size = factor.size[0]
    count = len(entering)

    for k in range(count):
        copy(right_sides[k, size : size + count], factor.entering_hessian[k])
        fill(right_sides[k, size : padded(size + count)], 0.0)
    parts = min(parts_for(team, size * size * count // 4), count)
    parallel_for(team.task_slot, team.forward, _ForwardJob(factor=factor, n_sides=count), parts)
    for i in range(size):
        row = R[factor.origin[i] + size :]
        for k in range(count):
            row[k] = right_sides[k, i]
    for k in range(count):
        fill(right_sides[k, size : padded(size)], 0.0)

    for k in range(count):  # row k of C
        p = size + k
        row = R[factor.origin[p] + size : factor.origin[p] + size + count]
        _schur_row(factor, k, count, row)
        for above in range(size, p):
            earlier_row = R[factor.origin[above] + size :]
            scale = earlier_row[k]
            for c in range(unsigned(k), unsigned(count)):
                row[c] -= scale * earlier_row[c]
        diagonal = factor.entering_hessian[k, k]
        added = ridge * diagonal if row[k] < _SMALL_PIVOT * diagonal else 0.0
        inverse = 1 / math.sqrt(max(abs(row[k]) + added, 1e-300))
        for c in range(unsigned(k), unsigned(count)):
            row[c] *= inverse
        fill(R[factor.origin[p] + _line_start(p) : factor.origin[p] + p + 1], 0.0)
        factor.inverse_diagonal[p] = inverse
        factor.variable_at[p] = entering[k]
        factor.position[entering[k]] = p
    factor.size[0] = size + count
