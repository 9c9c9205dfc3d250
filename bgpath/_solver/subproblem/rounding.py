"""The allowance for rounding that every gap includes.

A recheck is anyone's recomputation of the gap from the returned coefficients. It finds slightly different gradients:
the coefficients were rounded on their way to the user's units, and its own sums round differently. Each gradient is
given a margin for this, and the gap is measured again with all of them moved outwards by their margins. A penalty grows
with every |w_j|, so that is the worst case for the dual point's feasibility.

Worst-case bounds on the sums would hide every gap below about 1e-12. Independent errors are therefore added in
squares, as in the probabilistic analysis of Higham and Mary (2019, SIAM J. Sci. Comput. 41, A2815).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath._common.quick import greatest
from bgpath._solver.linalg.cholesky import Factor, add_solution
from bgpath._solver.linalg.parallel_ops import dots
from bgpath._solver.problem import Problem
from bgpath._solver.subproblem.candidates import is_candidate, list_flagged
from bgpath._solver.subproblem.duality_gap import RESOLUTION, loss_share, penalty_share
from bgpath._solver.subproblem.manifold import add_unpenalised
from bgpath._solver.subproblem.state import (
    FREE_PRODUCTS,
    FREE_SOLUTION,
    WORST_BOUND,
    WORST_GRADIENT,
    Magnitudes,
    Point,
    Step,
    Subproblem,
)
from bgpath.designs.columns import Columns, add, dot, weighted_square
from bgpath.interfaces.loss import LossKernels, apply_hessian
from bgpath.interfaces.penalty_kernels import ActiveManifold
from bgpath.runtime.jit import inlined, kernel, reduction, routine, virtual
from bgpath.runtime.simd import copy, fill, largest

UNIT_ROUNDOFF = 2.0**-53
ERROR = 2 * UNIT_ROUNDOFF  # of one term, relative to its size: over three standard deviations of two roundings
# A recheck must centre y, or a column, whose mean is more than this many spreads from zero for each unit of tol.
# Otherwise its own rounding would near the tolerance, for a fit that is exact to many more digits.
_UNCENTRED = 1e12
_NEGLIGIBLE = 0.01  # of a gap: an allowance that is not worth reading the columns to sharpen
_SHARED = 0.5  # of the other columns' errors in eta, which have random signs: the fraction that lines up with a column
# About one recheck in a thousand exceeds the allowance, by a little. So this multiple of it is claimed, up to tol.
SAFETY = 3.0
# Two divisors, set by trial against rechecks: for the growth of partial sums with n, and for many equal terms.
_SORTED_SUM = 3.5
_EQUAL_TERMS = 32
_CANCELLED = 1e-15  # of a square: what a difference of two such can hide


class Measured(NamedTuple):
    """What a round has found at its point."""

    lam: float
    loss: float
    objective: float
    decrement: float  # v'Hv
    gap: float  # with no allowance but RESOLUTION


@routine
def uncentred(centre: Any, spread: Any, tol: float) -> Any:
    """How much of a centre that the solver has subtracted a recheck may leave in. For numbers, or arrays in Python."""
    return np.minimum(np.abs(centre), _UNCENTRED * tol * spread)


def uncentred_y(problem: Problem) -> float:
    """`uncentred` for y. Only a loss whose eta has the units of y takes its centre out."""
    response = problem.response
    if not response.shift[0]:
        return 0.0
    spread = response.error_size if response.target is None else greatest(np.abs(response.target))  # or a little more
    return float(uncentred(response.shift[0] / response.unit, spread, problem.tol))


def cancelled_terms(problem: Problem, columns: Indices) -> Vector:
    """For a basis vector of a group, the size of the terms that it sums, as a recheck has them. Otherwise 0."""
    if problem.recoding is None:
        return np.zeros(len(columns))
    norms = problem.recoding.term_norms[columns]
    return norms + uncentred(problem.recoding.term_means[columns], norms, problem.tol)


def intercept_allowance(sizes: Vector, curvature: float) -> Vector:
    """What rounding an intercept can add to a gap, where the terms that it is the sum of have these total sizes.

    An error e adds at most `curvature` * e^2, with the cross term within the spare half of the loss's v'Hv.
    """
    return curvature * (ERROR * sizes) ** 2


@routine
def constant_term(loss: LossKernels, mean_of_y: float) -> float:
    """The size of one more term in every row's eta. exp rounds as if that were 1."""
    return 1.0 if loss.exponential else mean_of_y


@routine
def loss_error(loss: float, eta_error: float) -> float:
    """How far the loss moves with an error in eta, whose norm under the Hessian is `eta_error`."""
    return eta_error * (math.sqrt(2 * abs(loss)) + eta_error)


@inlined
def _mean(magnitudes: Magnitudes, j: int) -> float:
    """The mean that a recheck may leave in a variable's scaled column, and any terms that cancel in it."""
    column = magnitudes.column[j]
    if column < 0:
        return 0.0
    mean = uncentred(magnitudes.centre[column], magnitudes.spread[column], magnitudes.tol)
    return float(mean * magnitudes.inv_scale[column] + magnitudes.cancelled[j])


@routine
def _hessian_square(sub: Subproblem, point: Point, step: Step, columns: Columns, j: int) -> float:
    """x'Hx for column j, which leaves Hx in `step.image`."""
    fill(step.image, 0.0)
    add(columns, j, 1.0, step.image)
    apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.image)
    return dot(columns, j, step.image)


@routine
def _projected_square(sub: Subproblem, point: Point, step: Step, free: Indices, free_factor: Factor, j: int) -> float:
    """The squared norm, under the Hessian, of what is left of column j once projected off these unpenalised columns.

    The dual point is projected off them too, so only that part meets an error in eta.
    """
    left = _hessian_square(sub, point, step, sub.columns, j)
    if len(free):
        products = step.scratch[FREE_PRODUCTS]
        solution = step.scratch[FREE_SOLUTION]
        dots(sub.team, sub.columns, free, step.image, products)
        fill(solution[: sub.n_free], 0.0)
        add_solution(free_factor, products, solution)
        for k in free:
            left -= products[k] * solution[k]
    return abs(left)


@reduction
def _row_sums(curvature: Vector, offset: Vector, residual: Vector) -> tuple[float, float, float]:
    """The total curvature, the offset's sum of squares weighted by it, and the residual's sum of squares."""
    total_curvature = offset_squares = residual_squares = 0.0
    for i in range(len(curvature)):
        total_curvature += curvature[i]
        offset_squares += curvature[i] * offset[i] * offset[i]
        residual_squares += residual[i] * residual[i]
    return total_curvature, offset_squares, residual_squares


@routine
def _eta_squares(
    sub: Subproblem,
    point: Point,
    step: Step,
    candidates: Indices,
    total_curvature: float,
    root_peak: float,
    sharp: bool,
) -> float:
    """The sum of squares of the columns' terms in eta, weighted by the curvature, whose total is `total_curvature`."""
    squares = 0.0
    for j in candidates:
        if point.coef[j] == 0:
            continue
        norm = root_peak * sub.norm[j]
        if sharp or j < sub.n_free:
            columns = sub.magnitudes.summands if j < sub.n_free else sub.columns
            if sharp and sub.loss.by_row and not sub.loss.diagonal:  # the diagonal's bound is far too high at outliers
                norm = math.sqrt(abs(_hessian_square(sub, point, step, columns, j)))
            else:
                norm = math.sqrt(weighted_square(columns, j, point.curvature[0]))
        squares += (point.coef[j] * norm) ** 2 + total_curvature * (point.coef[j] * _mean(sub.magnitudes, j)) ** 2
    return squares


@routine
def _worst_case(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    free_factor: Factor,
    candidates: Indices,
    measured: Measured,
    sharp: bool,
) -> tuple[float, float]:
    """With every rounding error against the gap: the dual point's scale, and all of the gap but the loss's share.

    Unless `sharp`, it bounds the weighted norm of a penalised column by the largest weight, and so never reads it.
    """
    lam = measured.lam
    magnitudes = sub.magnitudes
    root_n = math.sqrt(magnitudes.n_rows)
    null_objective = _null_objective(point, measured)
    root_peak = math.sqrt(largest(point.curvature[0]))
    largest_residual = largest(point.residual)
    total_curvature, eta_squares, residual_squares = _row_sums(point.curvature[0], sub.offset, point.residual)
    eta_squares += total_curvature * constant_term(sub.loss, magnitudes.mean_of_y) ** 2
    eta_squares += _eta_squares(sub, point, step, candidates, total_curvature, root_peak, sharp)
    eta_error = ERROR * math.sqrt(eta_squares)

    # Besides that, a gradient has the error of its own sum. Each of these is for one unit of some size of its column.
    sum_growth = max(root_n / _SORTED_SUM, 1.0)  # partial sums grow with n, if y is sorted
    per_term = ERROR * root_n * sum_growth * largest_residual
    per_mean = ERROR * root_n * math.sqrt(residual_squares)  # the part that centring would remove
    per_gradient = ERROR * magnitudes.n_rows / _EQUAL_TERMS  # equal terms, as indicators give, all round the same way
    per_spread = ERROR * min(null_objective, 1.0) if sub.loss.exponential else 0.0  # y less its fitted mean cancels

    # A variable that is no candidate matters only if the main part of its margin could make it one.
    per_norm = root_peak * eta_error + per_term
    worst_bound = step.scratch[WORST_BOUND]
    rise = per_norm / lam
    for j in range(len(point.coef)):
        worst_bound[j] = point.gradient_bound[j] + rise * sub.norm[j]
        step.flags[j] = is_candidate(point.coef[j], worst_bound[j], sub.penalty.threshold[j])
    n_exposed = list_flagged(sub, point.coef, worst_bound, step.flags, step.listed)
    exposed = step.listed[:n_exposed]

    free = manifold.active[:0]
    if sharp:
        for i in range(len(step.rows)):
            step.rows[i] = (point.residual[i] / largest_residual) ** 2
        if not sub.lone_intercept:  # whose factor may be out of date
            free = manifold.active[: add_unpenalised(sub, manifold, point.coef, 0)]
    worst = step.scratch[WORST_GRADIENT]
    copy(point.gradient[: sub.n_free], worst)
    total = squares = 0.0
    for j in exposed[sub.n_free :]:
        column = magnitudes.column[j]
        margin = per_mean * _mean(magnitudes, j) + per_gradient * lam * point.gradient_bound[j]
        margin += per_spread * magnitudes.spread[column] * magnitudes.inv_scale[column]
        if sharp:
            square = weighted_square(sub.columns, j, point.curvature[0])
            own_error = ERROR * point.coef[j] * math.sqrt(square)
            error = min(math.hypot(own_error, _SHARED * eta_error), eta_error)
            margin += error * math.sqrt(_projected_square(sub, point, step, free, free_factor, j) + _CANCELLED * square)
            margin += per_term * math.sqrt(weighted_square(sub.columns, j, step.rows))
        else:
            margin += per_norm * sub.norm[j]
        worst[j] = math.copysign(lam * point.gradient_bound[j] + margin, point.gradient[j])
        fraction = margin * abs(point.coef[j]) / null_objective  # as a fraction, so that its square cannot overflow
        total += fraction
        squares += fraction * fraction

    # Moving a gradient outwards also raises g . w, to the gap's credit. That is taken back, and errors of either sign
    # are charged in its place. The last term is the error in the loss itself.
    scale, gap = penalty_share(sub, point, worst, exposed, lam)
    gap += (total + math.sqrt(squares)) * null_objective
    return scale, gap + loss_error(measured.loss, eta_error)


@routine
def _null_objective(point: Point, measured: Measured) -> float:
    """Until it is known, the objective stands in."""
    known = point.control.null_objective
    return max(known if known < math.inf else abs(measured.objective), 1e-300)


@virtual
def gap_with_allowance(
    at: int,
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    free_factor: Factor,
    candidates: Indices,
    measured: Measured,
    tol: float,
) -> float:
    """`add_allowance`. Called directly, all that it calls would be compiled once more for its caller."""
    raise NotImplementedError


@kernel
def add_allowance(
    sub: Subproblem,
    point: Point,
    step: Step,
    manifold: ActiveManifold,
    free_factor: Factor,
    candidates: Indices,
    measured: Measured,
    tol: float,
) -> float:
    """The gap that was just measured, with its allowance. This uses the scratch of `step` and `manifold`."""
    if not measured.gap < math.inf:
        return math.inf
    if tol == 0:  # the solver is going as far as it can, and its caller may need some of the user's tolerance
        tol = sub.magnitudes.tol * _null_objective(point, measured) / 2
    scale = rest = allowance = 0.0
    for sharp in (False, True):
        scale, rest = _worst_case(sub, point, step, manifold, free_factor, candidates, measured, sharp)
        rest += RESOLUTION * abs(measured.objective)
        allowance = rest + loss_share(sub, point, scale, measured.loss, measured.decrement, False) - measured.gap
        if measured.gap + allowance <= tol or allowance <= _NEGLIGIBLE * measured.gap:
            break
    allowance = math.inf if math.isnan(allowance) else max(allowance, 0.0)

    if measured.gap + allowance <= tol:
        return min(measured.gap + SAFETY * allowance, tol)
    if allowance > tol / 2 and rest + loss_share(sub, point, scale, measured.loss, measured.decrement, True) <= tol:
        return tol
    within_reach = allowance < tol  # if so, the caller goes on until the rest of the gap leaves it room
    return measured.gap + allowance * (1.0 if within_reach else SAFETY)
