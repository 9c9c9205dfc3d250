"""The null model in closed form.

A family moves its best guess at the intercept into the offset or the response. Unless the user's own offset makes that
guess inexact, it is already the minimiser, and one evaluation of the loss proves so. No working set is needed then.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath._common.arrays import Matrix, Vector
from bgpath._solver.problem import Problem
from bgpath._solver.subproblem.duality_gap import RESOLUTION
from bgpath._solver.subproblem.rounding import ERROR, SAFETY, constant_term, loss_error
from bgpath._solver.subproblem.state import SolutionBatch
from bgpath.interfaces.loss import LossKernels, evaluate_loss
from bgpath.runtime.jit import kernel, reduction
from bgpath.runtime.simd import aligned

# An intercept's gradient is taken for zero if its correlation with the residual is only a few roundings, and if a
# Newton step on it would gain a fraction of the loss that is far below RESOLUTION.
_ROUNDING_CORRELATION = 1e-15
_NEGLIGIBLE_GAIN = 1e-24
_TOL_FRACTION = 0.01  # of the tolerance. A larger allowance for rounding is left to the solver, which can sharpen it.


@reduction
def _sums(eta: Vector, residual: Vector, curvature: Vector) -> tuple[float, float, float, float]:
    """The residual's sum and its sum of squares, the total curvature, and eta's sum of squares weighted by that."""
    gradient = residual_squares = total_curvature = eta_squares = 0.0
    for i in range(len(eta)):
        gradient += residual[i]
        residual_squares += residual[i] * residual[i]
        total_curvature += curvature[i]
        eta_squares += curvature[i] * eta[i] * eta[i]
    return gradient, residual_squares, total_curvature, eta_squares


@kernel
def _evaluate(
    loss: LossKernels, n_outputs: int, eta: Vector, residual: Vector, curvature: Matrix
) -> tuple[float, bool, float, float]:
    """The loss, whether no intercept could lower it, and the last two of `_sums` over all outputs."""
    value = evaluate_loss(loss.evaluate, loss, eta, residual, curvature)
    height = len(eta) // n_outputs
    is_stationary = True
    total_curvature = eta_squares = 0.0
    for output in range(n_outputs):
        rows = slice(output * height, (output + 1) * height)
        gradient, residual_squares, own_curvature, own_squares = _sums(eta[rows], residual[rows], curvature[0][rows])
        is_stationary &= abs(gradient) <= _ROUNDING_CORRELATION * math.sqrt(height * residual_squares)
        is_stationary &= abs(gradient) <= math.sqrt(_NEGLIGIBLE_GAIN * value * own_curvature)
        total_curvature += own_curvature
        eta_squares += own_squares
    return value, is_stationary, total_curvature, eta_squares


def in_closed_form(problem: Problem, mean_of_y: float) -> tuple[SolutionBatch, float] | None:
    """The solution at which every variable is zero, and the total curvature there. None if it is not the minimiser.

    The residual is then dual feasible as it is, so the gap is only the allowance for rounding in the loss itself.
    """
    response = problem.response
    eta = response.offset.ravel()
    by_row = aligned((1 + response.curvature_rows, len(eta)))
    loss, is_stationary, curvature, eta_squares = _evaluate(
        response.loss, problem.n_outputs, eta, by_row[0], by_row[1:]
    )
    constant = constant_term(response.loss, mean_of_y)
    eta_error = ERROR * math.sqrt(eta_squares + curvature * constant * constant)
    gap = RESOLUTION * loss + SAFETY * loss_error(loss, eta_error)
    if (problem.intercept and not is_stationary) or not 0 < gap < _TOL_FRACTION * problem.tol * loss:
        return None
    scalars = np.array([1.0, 0.0, loss, gap])
    coef = np.zeros((1, len(problem.intercepts)))
    solution = SolutionBatch(
        lambdas=scalars[0:1],
        tolerances=scalars[1:2],
        coef=coef,
        gradient_bound=coef,
        duals=by_row[:1],
        loss=scalars[2:3],
        gap=scalars[3:4],
        penalty=scalars[1:2],
        state=coef[:, :0],
        eta=eta[None],
    )
    return solution, curvature
