"""The linear predictor and the gradient from low-precision columns, for the rounds that will not be a lambda's last.

On a large working set, reading its columns is most of the time. Both products are linear, so from a reference point at
which they are known exactly,

    X w = X w0 + X (w - w0)    and    X'u = X'u0 + X'(u - u0),

and only the small differences need pass through the int16 columns. This is mixed-precision iterative refinement
(Moler, 1967, J. ACM 14, 316). The reference is the latest exact round, or at a new lambda the straight line through the
last two solutions, which is as exact. No gap is ever reported from these products.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._solver.linalg import quantized
from bgpath._solver.linalg.parallel_ops import dots
from bgpath._solver.subproblem.state import DIFFERENCE, GRADIENT_ERROR, Point, Reference, Step, Subproblem
from bgpath.runtime.jit import address, each, kernel, routine, virtual
from bgpath.runtime.simd import aligned, copy, fill, inner

# The rows of `Reference.by_variable`, and of its `by_row`. Two rows on from each is the same at the last solution.
COEF, GRADIENT = range(2)  # a gradient is NaN where it is not known
ETA, DUAL = range(2)
LAST = 2

# Bounds on errors in a gradient, as fractions of the norms of its column and of a vector.
SINGLE_ERROR = 1e-4  # of a sum in float32, over one band of at most 8192 rows in at least 8 lanes
REFERENCE_ERROR = 1e-10  # of the reference's own, once extrapolated

NO_REFERENCE = Reference(
    eta=0, gradient=0, update=0, by_variable=np.empty((0, 0)), by_row=np.empty((0, 0)), n_lambdas=np.empty(0, np.int64)
)


def reference_at_zero(size: int, offset: Vector) -> Reference:
    """For a working set of this many variables."""
    by_row = aligned((2 * LAST, len(offset)))
    by_row[ETA::LAST] = offset
    return Reference(
        eta=address(approximate_eta, eta_from_reference),
        gradient=address(approximate_gradient, gradient_from_reference),
        update=address(update_gradient, add_change_in_gradient),
        by_variable=np.zeros((2 * LAST, size)),
        by_row=by_row,
        n_lambdas=np.zeros(1, np.int64),
    )


@routine
def set_reference(sub: Subproblem, point: Point, known: Indices) -> None:
    """From an exact round, which has found the gradient of the `known` variables."""
    reference = sub.reference
    copy(point.coef, reference.by_variable[COEF])
    copy(point.eta, reference.by_row[ETA])
    copy(point.dual, reference.by_row[DUAL])
    gradient = reference.by_variable[GRADIENT]
    fill(gradient, math.nan)
    for j in each(known):
        gradient[j] = point.gradient[j]


@routine
def _extrapolate_rows(table: Matrix, stride: float) -> None:
    for row in range(LAST):
        present = table[row]
        last = table[row + LAST]
        for i in range(len(present)):
            value = present[i]
            present[i] = value + stride * (value - last[i]) if stride else value
            last[i] = value


@routine
def extrapolate_reference(sub: Subproblem, stride: float) -> None:
    """At a new lambda. The reference becomes the last solution, and moves on by `stride` times the step to that."""
    reference = sub.reference
    if reference.n_lambdas[0] < 2:  # it has yet to hold two solutions
        stride = 0.0
    reference.n_lambdas[0] += 1
    _extrapolate_rows(reference.by_variable, stride)
    _extrapolate_rows(reference.by_row, stride)


@virtual
def approximate_eta(at: int, sub: Subproblem, point: Point, step: Step, candidates: Indices) -> None:
    """Set `point.eta` for the coefficients in `step.trial`, of which only these may be non-zero."""
    raise NotImplementedError


@kernel
def eta_from_reference(sub: Subproblem, point: Point, step: Step, candidates: Indices) -> None:
    reference = sub.reference
    difference = step.scratch[DIFFERENCE]
    for j in range(len(difference)):
        difference[j] = -reference.by_variable[COEF, j]
    for j in each(candidates):
        difference[j] += step.trial[j]
    count = 0
    for j in range(len(difference)):
        step.listed[count] = j
        count += difference[j] != 0

    copy(reference.by_row[ETA], point.eta)
    if count:
        quantized.load(sub.team, sub.quantized, sub.columns, step.listed[:count])
        quantized.combine(sub.team, sub.quantized, sub.columns, step.listed[:count], difference, point.eta)


@virtual
def approximate_gradient(at: int, sub: Subproblem, point: Point, step: Step, variables: Indices, lam: float) -> None:
    """Set `point.gradient` for some variables, and a bound on each one's error in GRADIENT_ERROR."""
    raise NotImplementedError


@routine
def _set_products(sub: Subproblem, point: Point, step: Step, variables: Indices, vector: Vector) -> None:
    """`point.gradient` = X' vector for some variables, with GRADIENT_ERROR by the Cauchy-Schwarz inequality."""
    if len(variables) == 0:
        return
    quantized.load(sub.team, sub.quantized, sub.columns, variables)
    quantized.dots(sub.team, sub.quantized, sub.columns, variables, vector, point.gradient)
    vector_norm = math.sqrt(inner(vector, vector))
    half_root_height = math.sqrt(sub.columns.height) / 2  # each code is within half a step
    for j in each(variables):
        column_error = half_root_height * sub.quantized.step[sub.quantized.slot[j]] + SINGLE_ERROR * sub.norm[j]
        step.scratch[GRADIENT_ERROR, j] = column_error * vector_norm


@kernel
def gradient_from_reference(sub: Subproblem, point: Point, step: Step, variables: Indices, lam: float) -> None:
    reference_gradient = sub.reference.by_variable[GRADIENT]
    reference_dual = sub.reference.by_row[DUAL]
    unknown = step.candidates
    n_unknown = 0
    for j in each(variables):
        unknown[n_unknown] = j
        n_unknown += math.isnan(reference_gradient[j])
    _set_products(sub, point, step, unknown[:n_unknown], point.dual)

    # A few digits will do for most of those, but not for one that is in use or about to enter.
    n_needed = 0
    for j in unknown[:n_unknown]:
        if point.coef[j] != 0 or (
            sub.penalty.threshold[j] > 0 and abs(point.gradient[j]) > lam * sub.penalty.threshold[j]
        ):
            unknown[n_needed] = j
            n_needed += 1
    dots(sub.team, sub.columns, unknown[:n_needed], reference_dual, reference_gradient)

    known = step.partner
    n_known = 0
    for j in each(variables):
        known[n_known] = j
        n_known += not math.isnan(reference_gradient[j])
    for i in range(len(step.rows)):
        step.rows[i] = point.dual[i] - reference_dual[i]
    _set_products(sub, point, step, known[:n_known], step.rows)
    reference_error = REFERENCE_ERROR * math.sqrt(inner(reference_dual, reference_dual))
    for j in each(known[:n_known]):
        point.gradient[j] += reference_gradient[j]
        step.scratch[GRADIENT_ERROR, j] += reference_error * sub.norm[j]


@virtual
def update_gradient(at: int, sub: Subproblem, point: Point, step: Step, variables: Indices) -> None:
    """Turn `point.gradient` from X' `point.dual` into X' `step.rows`, for some variables."""
    raise NotImplementedError


@kernel
def add_change_in_gradient(sub: Subproblem, point: Point, step: Step, variables: Indices) -> None:
    change = step.scratch[DIFFERENCE]
    for i in range(len(step.rows)):
        step.rows[i] -= point.dual[i]
    quantized.load(sub.team, sub.quantized, sub.columns, variables)
    quantized.dots(sub.team, sub.quantized, sub.columns, variables, step.rows, change)
    for j in each(variables):
        point.gradient[j] += change[j]
