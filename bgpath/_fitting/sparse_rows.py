"""Packs a segment's coefficients, in the user's units, as the rows of a sparse matrix for each output."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import IndexMatrix, Indices, Matrix, Vector
from bgpath._solver.problem import Problem
from bgpath.runtime.jit import inlined, kernel, unsigned

LOWER, UPPER, SCALED_LOWER, SCALED_UPPER = range(4)  # the rows of a table of bounds
_NO_BOUNDS = np.empty((0, 0))


class SparseRows(NamedTuple):
    """The non-zero coefficients of one output after those of another, and within each, lambda by lambda."""

    values: Vector
    columns: Indices
    starts: IndexMatrix  # by output: where each lambda's begin, and then where the last one's end
    sums: Matrix  # by lambda: coef . centre for each output, and last, |coef| . |centre| over all outputs

    def of_output(self, output: int) -> tuple[Vector, Indices, Indices]:
        """The three arrays of a CSR matrix."""
        starts = self.starts[output]
        if len(self.starts) == 1:
            return self.values, self.columns, starts
        own = slice(starts[0], starts[-1])
        return self.values[own], self.columns[own], starts - starts[0]


@kernel
def _count(coef: Matrix, variables: Indices, counts: Indices) -> int:
    """Count the non-zeros of each variable but the intercepts, and return their total."""
    for row in range(len(coef)):
        for j in range(len(counts)):
            counts[j] += coef[row, j] != 0
    total = 0
    for j in range(len(counts)):
        counts[j] *= variables[j] >= 0
        total += counts[j]
    return total


@inlined
def _within_bounds(value: float, scaled: float, bounds: Matrix, at: int) -> float:
    """Rounding in the change of units must neither cross a bound nor leave it."""
    if scaled == bounds[SCALED_LOWER, at] or value < bounds[LOWER, at]:
        return bounds[LOWER, at]
    if scaled == bounds[SCALED_UPPER, at] or value > bounds[UPPER, at]:
        return bounds[UPPER, at]
    return value


@kernel
def _pack(
    coef: Matrix,
    places: Indices,
    variables: Indices,
    centre: Vector,
    inv_scale: Vector,
    unit: float,
    bounds: Matrix,
    out: SparseRows,
) -> int:
    """Pack the entries of `coef` at these places, whose variables ascend. Returns how many there are."""
    d = len(centre)
    count = first = stop = 0
    for output in range(len(out.starts)):
        first = stop
        while stop < len(places) and variables[places[stop]] < (output + 1) * d:
            stop += 1
        for row in range(len(coef)):
            out.starts[output, row] = count
            centre_sum = centre_size = 0.0
            for at in range(first, stop):
                place = unsigned(places[at])
                scaled = coef[row, place]
                if scaled == 0:
                    continue
                column = unsigned(variables[place] - output * d)
                value = scaled * (inv_scale[column] * unit)
                if len(bounds):
                    value = _within_bounds(value, scaled, bounds, at)
                out.values[unsigned(count)] = value
                out.columns[unsigned(count)] = column
                count += value != 0
                centre_sum += value * centre[column]
                centre_size += abs(value * centre[column])
            out.sums[row, output] = centre_sum
            out.sums[row, -1] += centre_size
        out.starts[output, -1] = count
    return count


def _bounds_of(problem: Problem, variables: Indices) -> Matrix:
    columns = problem.split(variables)[1]
    scaled = problem.limits_of(columns)
    return np.array([problem.limits.lower[columns], problem.limits.upper[columns], scaled.lower, scaled.upper])


def sparse_rows(problem: Problem, variables: Indices, coef: Matrix) -> SparseRows:
    """`coef` is in the solver's units, with a column for each of `variables`. Any intercepts are left out."""
    variables, coef = problem.to_x(variables, coef)
    coef = np.ascontiguousarray(coef)
    counts = np.zeros(len(variables), np.int64)
    n_nonzero = _count(coef, variables, counts)
    places = counts.nonzero()[0]
    places = places[variables[places].argsort()]
    out = SparseRows(
        values=np.empty(n_nonzero),
        columns=np.empty(n_nonzero, np.int64),
        starts=np.empty((problem.n_outputs, len(coef) + 1), np.int64),
        sums=np.zeros((len(coef), problem.n_outputs + 1)),
    )
    bounds = _bounds_of(problem, variables[places]) if problem.bounded else _NO_BOUNDS
    count = _pack(coef, places, variables, *problem.x_scaling, problem.response.unit, bounds, out)
    if count < n_nonzero:  # some have underflowed
        return out._replace(values=out.values[:count], columns=out.columns[:count])
    return out


def stacked(parts: list[SparseRows], output: int) -> tuple[Vector, Indices, Indices]:
    """`SparseRows.of_output`, for the lambdas of several parts in turn."""
    if len(parts) == 1:
        return parts[0].of_output(output)
    values, columns, starts = zip(*(part.of_output(output) for part in parts), strict=True)
    all_starts = [starts[0]]
    for own in starts[1:]:
        if len(own) > 1:  # a path may end before a part's first lambda
            all_starts.append(own[1:] + all_starts[-1][-1])
    return np.concatenate(values), np.concatenate(columns), np.concatenate(all_starts)
