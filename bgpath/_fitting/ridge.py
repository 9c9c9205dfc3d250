"""Ridge on wide data, solved on at most n principal components in place of d columns.

Let A hold the penalised columns, scaled and divided by the roots of their penalty factors, and let W hold the row
weights. Ridge's solution is A' times some vector of the rows, whatever the loss, so it depends on A only through A A'.
If W^(1/2) A A' W^(1/2) = U E U', the columns of W^(-1/2) U E^(1/2) pose the same problem (Hastie and Tibshirani, 2004,
"Efficient quadratic regularization for expression arrays", Biostatistics 5, 329). That is solved like any other, and a
solution theta gives the coefficients A' W^(1/2) U E^(-1/2) theta. Each gap grows by what rounding could hide.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._fitting.gram import trace_with_gram
from bgpath._fitting.gram_matrix import LEAST_LAMBDAS
from bgpath._solver.linalg.matrices import inverses
from bgpath._solver.null_model import NullModel
from bgpath._solver.path import PathSegment, Start, trace
from bgpath._solver.problem import Problem
from bgpath._solver.subproblem.rounding import ERROR, UNIT_ROUNDOFF, uncentred, uncentred_y
from bgpath.designs.base import Scaling
from bgpath.designs.dense import DenseDesign
from bgpath.designs.reader import DesignReader
from bgpath.designs.row_gram import combine_rows, row_gram, row_gram_cost
from bgpath.designs.sparse import SparseDesign
from bgpath.families.from_python import evaluate_losses
from bgpath.families.gaussian import least_squares
from bgpath.interfaces.loss import pad_rows
from bgpath.interfaces.penalty_kernels import Limits
from bgpath.runtime.blas import serial_blas
from bgpath.runtime.simd import aligned

MAX_ROWS = 5000  # whose inner products take 200 MB

# The cost model, in BLAS's floating-point operations.
_EIGEN_COST = 10  # times n^3
_FIXED_COST = 1e8  # of setting up a second problem: about a millisecond
_VALUE_COST = 90  # for the solver, of each stored value at each lambda
_COLUMN_COST = 20_000  # the same, of each column

_WIDEST_RANGE = 1e200  # of the sum of squares of A, and its inverse: the allowance then stays within float64
_SOLVER_TOL = 0.5  # of the tolerance; the rest is left for the allowance for rounding
# While no row's linear predictor is off by more than the first, no curvature has grown by more than the second.
_LONGEST_ETA_ERROR = 0.1
_CURVATURE_GROWTH = 2


class _Components(NamedTuple):
    """The eigenvalues E that are above rounding, and their eigenvectors U."""

    columns: Indices  # of X, which make up A
    scaling: Scaling  # which turns them into A's
    eigenvalues: Vector
    eigenvectors: Matrix  # one to a row, with zeros for X's rows of no weight
    error: float  # at least the spectral norm of U E U' - W^(1/2) A A' W^(1/2)
    size: float  # the Frobenius norm of W^(1/2) A


def _reader(problem: Problem) -> DesignReader:
    assert isinstance(problem.design, DesignReader)
    return problem.design


def _in_order(problem: Problem) -> Indices:
    """Every variable: the intercepts, the unpenalised ones, and then the others, output by output."""
    return np.concatenate((problem.intercepts, problem.variables(problem.free), problem.variables(problem.penalised)))


def _pays(null: NullModel, lambdas: Vector) -> bool:
    problem = null.problem
    n = problem.design.shape[0]
    if not problem.penalty.is_ridge or null.lambda_max < math.inf or null.only_rounding_left or n > MAX_ROWS:
        return False
    columns = problem.penalised
    _, lower, upper = problem.limits
    if problem.bounded and (np.isfinite(lower[columns]).any() or np.isfinite(upper[columns]).any()):
        return False
    n_solves = max(len(lambdas), LEAST_LAMBDAS) * problem.n_outputs
    stored = float(problem.design.lengths(columns, problem.scaling.centre).sum())
    on_columns = n_solves * (_VALUE_COST * stored + _COLUMN_COST * len(columns))
    # With orthogonal columns, a solve takes half the passes.
    on_components = n_solves * (_VALUE_COST / 2 * n * min(n, len(columns)) + 2 * stored)
    preparing = _FIXED_COST + row_gram_cost(problem.design, columns, problem.scaling) + _EIGEN_COST * n**3
    return preparing + on_components < on_columns


def _components_of(problem: Problem) -> _Components | None:
    """None if the inner products are beyond the range of float64."""
    columns = problem.penalised
    root_factor = np.sqrt(problem.limits.factor[columns])
    inv_scale = np.zeros(problem.design.shape[1])
    inv_scale[columns] = problem.scaling.inv_scale[columns] / root_factor
    scaling = problem.scaling._replace(inv_scale=inv_scale)
    gram, n_additions = row_gram(_reader(problem), columns, scaling, problem.threads)

    rows = problem.weights.nonzero()[0]
    root_weights = np.sqrt(problem.weights[rows])
    if len(rows) < len(gram):
        gram = gram[np.ix_(rows, rows)]
    gram *= root_weights
    gram *= root_weights[:, None]
    total = float(gram.trace())
    if not 1 / _WIDEST_RANGE < total < _WIDEST_RANGE:
        return None
    with serial_blas():
        eigenvalues, eigenvectors = np.linalg.eigh(gram)

    # Entry (i, j) is off by a multiple of the norms of rows i and j, so the matrix by that multiple of its trace.
    # The eigenvectors, and later the products with them and with A, each have sums as long as the rows are many.
    eigen_error = (len(rows) + 10) * UNIT_ROUNDOFF * total
    kept = eigenvalues > eigen_error
    by_row = np.zeros((np.count_nonzero(kept), len(problem.weights)))
    by_row[:, rows] = eigenvectors.T[kept]
    return _Components(
        columns=columns,
        scaling=scaling,
        eigenvalues=eigenvalues[kept],
        eigenvectors=by_row,
        error=n_additions * UNIT_ROUNDOFF * total + 5 * eigen_error,
        size=math.sqrt(total),
    )


def _inverse_root_weights(problem: Problem) -> Vector:
    return inverses(np.sqrt(problem.weights))


def _on_components(problem: Problem, components: _Components) -> Problem:
    """The same problem on the unpenalised columns, as they are, and then the components."""
    free = problem.free
    rank = len(components.eigenvalues)
    norms = np.sqrt(components.eigenvalues)
    columns = np.empty((len(free) + rank, len(problem.weights)))
    if len(free):
        taken = problem.design.take(free)
        columns[: len(free)] = (taken.toarray() if sp.issparse(taken) else taken).T
    columns[len(free) :] = components.eigenvectors * norms[:, None] * _inverse_root_weights(problem)

    def extended(by_column: Vector, for_components: float | Vector) -> Vector:
        return np.concatenate((by_column[free], np.broadcast_to(for_components, rank)))

    factor, lower, upper = problem.limits
    centre, inv_scale = problem.scaling
    return replace(
        problem,
        design=DenseDesign(columns.T, None, 1),
        scaling=Scaling(centre=extended(centre, 0.0), inv_scale=extended(inv_scale, 1.0)),
        spread=extended(problem.spread, norms),
        response=problem.response._replace(grouped=False),  # a sum of squares is the same however it is grouped
        limits=Limits(factor=extended(factor, 1.0), lower=extended(lower, -np.inf), upper=extended(upper, np.inf)),
    )


def _linear_predictors(problem: Problem, by_variable: Matrix) -> Matrix:
    """For each row of coefficients, which ends with the intercepts. A path records them only for some families."""
    n, d = problem.design.shape
    n_outputs = problem.n_outputs
    columns = (problem.design.take(np.arange(d)) - problem.scaling.centre) * problem.scaling.inv_scale
    etas = aligned((len(by_variable), *problem.response.offset.shape))
    with serial_blas():
        etas[..., :n] = (by_variable[:, :-n_outputs].reshape(-1, d) @ columns.T).reshape(-1, n_outputs, n)
    etas[..., :n] += by_variable[:, -1 - np.arange(n_outputs), None]
    etas += problem.response.offset
    return etas.reshape(len(etas), -1)


def _diagonalised(problem: Problem, components: _Components, on_components: Problem) -> Problem | None:
    """Least squares with its rows turned by U' too, so that each column has one entry. One more row has the rest of y.

    None for another loss, or if there is an unpenalised variable that centring has not taken care of.
    """
    target = problem.response.target
    if target is None or len(problem.free) or (problem.intercept and problem.design.has_row_numbers):
        return None
    norms = np.sqrt(components.eigenvalues)
    n_rows = len(norms) + 1
    weighted = np.sqrt(problem.weights) * target
    with serial_blas():
        turned = components.eigenvectors @ weighted
        rest = np.linalg.norm(weighted - turned @ components.eigenvectors)
    return replace(
        on_components,
        design=SparseDesign(sp.diags_array(norms, shape=(n_rows, len(norms)), format="csc"), 1),
        spread=norms / math.sqrt(n_rows),
        weights=np.full(n_rows, 1 / n_rows),
        response=least_squares(np.append(turned, rest), np.ones(n_rows)),
        intercept=False,
    )


def _solve(problem: Problem, components: _Components, lambdas: Vector, tol: float, loss_target: float) -> PathSegment:
    """The whole path on the components as one segment, or as far as the first batch that reaches the loss target."""
    on_components = _on_components(problem, components)
    null = NullModel(_diagonalised(problem, components, on_components) or on_components)
    null.working.add(_in_order(null.problem))
    null.working.expect_orthogonal_columns()
    n_variables = (on_components.design.shape[1] + 1) * problem.n_outputs
    segments = []
    for segment in trace(null, lambdas, tol, loss_target, None):
        by_variable = np.zeros((len(segment.lambdas), n_variables))
        by_variable[:, segment.variables] = segment.coef
        segments.append(segment._replace(coef=by_variable, eta=by_variable[:, :0]))
        if (segment.loss < loss_target).any():
            break
    variables = _in_order(on_components)
    by_lambda = zip(*(segment[1:] for segment in segments), strict=True)
    whole = PathSegment(variables, *map(np.concatenate, by_lambda))
    return whole._replace(coef=whole.coef[:, variables], eta=_linear_predictors(on_components, whole.coef))


def _residuals_and_curvatures(problem: Problem, etas: Matrix) -> tuple[Vector, Vector]:
    """At each linear predictor: the norm of W^(-1/2) r, and at least that of W^(-1/2) H W^(-1/2) nearby."""
    response = problem.response
    inverse_roots = np.tile(pad_rows(_inverse_root_weights(problem))[0], problem.n_outputs)
    scratch = aligned((len(etas), 1 + response.curvature_rows, response.offset.size))
    for k, own in enumerate(scratch):
        evaluate_losses(response.loss, etas[k : k + 1], own[0], own[1:], np.empty(1))
    curvatures = (scratch[:, 1] * inverse_roots * inverse_roots).max(axis=1)
    return np.linalg.norm(scratch[:, 0] * inverse_roots, axis=1), _CURVATURE_GROWTH * curvatures


def _widened_gaps(problem: Problem, components: _Components, segment: PathSegment, dual_norms: Vector) -> Vector:
    """The gaps on X itself. `dual_norms` are those of b = U E^(-1/2) theta.

    In rows scaled by W^(1/2), let u be the residual and D the error in U E U'. At a fixed linear predictor, D adds
    (u - lambda b)' D (u - lambda b) / (2 lambda) to the gap. It also moves the linear predictor by D b, and with it a
    recheck's residual and gradient. Each share of the gap is a squared norm, so that adds to the gap's root.
    """
    lambdas = segment.lambdas
    residual_norms, curvatures = _residuals_and_curvatures(problem, segment.eta)
    residual_norms += np.sqrt(2 * curvatures * segment.gap)  # for its projection off the unpenalised columns
    gaps = segment.gap + components.error * (residual_norms + lambdas * dual_norms) ** 2 / (2 * lambdas)

    # The errors of a recheck's own sums grow with the means.
    centre, inv_scale = components.scaling
    means = uncentred(centre, problem.spread, problem.tol) * inv_scale
    size = components.size + math.sqrt(np.einsum("j,j", means, means))
    eta_errors = components.error * dual_norms + ERROR * (size * np.sqrt(2 * segment.penalty) + uncentred_y(problem))
    if (target := problem.response.target) is not None:  # which may have been turned by U', with the same effect
        eta_errors += ERROR * problem.n_counted * math.sqrt(np.einsum("i,i,i", problem.weights, target, target))
    gradient_errors = math.sqrt(components.eigenvalues[-1] + components.error) * curvatures * eta_errors
    gradient_errors += ERROR * problem.n_counted * size * residual_norms
    gaps = (np.sqrt(gaps) + gradient_errors / np.sqrt(2 * lambdas) + np.sqrt(curvatures) * eta_errors) ** 2
    if not problem.response.loss.quadratic:
        gaps[eta_errors * _inverse_root_weights(problem).max() > _LONGEST_ETA_ERROR] = math.inf
    return gaps


def _on_columns(problem: Problem, components: _Components, segment: PathSegment, tol: float) -> PathSegment:
    """The solutions on X's own columns, up to the first whose gap rounding could take past `tol`."""
    n = len(problem.weights)
    n_outputs = problem.n_outputs
    n_unpenalised = len(problem.intercepts) + n_outputs * len(problem.free)
    thetas = segment.coef[:, n_unpenalised:].reshape(len(segment.lambdas), n_outputs, -1)
    duals = thetas / np.sqrt(components.eigenvalues)  # in the basis U
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = _widened_gaps(problem, components, segment, np.linalg.norm(duals, axis=(1, 2)))
    count = int(np.cumprod(gaps <= tol).sum())
    segment = segment._replace(gap=gaps).head(count)
    if count == 0:
        return segment

    by_row = aligned((n_outputs, count, problem.response.offset.shape[1]))
    with serial_blas():
        by_row[..., :n] = duals[:count].swapaxes(0, 1) @ components.eigenvectors * np.sqrt(problem.weights)
    # A' has one root of the penalty factor, and the way back to the solver's coefficients the other.
    scaling = problem.scaling._replace(inv_scale=problem.screening_scale)
    variables = _in_order(problem)
    coef = np.empty((count, len(variables)))
    coef[:, :n_unpenalised] = segment.coef[:, :n_unpenalised]
    for output, own in enumerate(np.hsplit(coef[:, n_unpenalised:], n_outputs)):
        combine_rows(_reader(problem), components.columns, scaling, by_row[output], own, problem.threads)
    return segment._replace(variables=variables, coef=coef)


def trace_with_components(
    null: NullModel, lambdas: Vector, tol: float, loss_target: float, start: Start | None
) -> Iterator[PathSegment]:
    """`trace`, on the principal components for as long as that pays and can prove the tolerance."""
    problem = null.problem
    components = _components_of(problem) if _pays(null, lambdas) else None
    if components is not None:
        solved = _solve(problem, components, lambdas, _SOLVER_TOL * tol, loss_target)
        proved = _on_columns(problem, components, solved, tol)
        del components  # to free its memory
        if len(proved.lambdas):
            yield proved
            lambdas = lambdas[len(proved.lambdas) :]
            if not len(lambdas):
                return
            start = Start(proved.lambdas[-1], proved.point(-1))
    yield from trace_with_gram(null, lambdas, tol, loss_target, start)
