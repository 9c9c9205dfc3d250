"""The objective's parts at points that the solver did not reach by itself, such as blends of two fits."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._solver.path import PathSegment
from bgpath._solver.working_set import WorkingSet
from bgpath.designs.column_lists import combine
from bgpath.designs.columns import Columns
from bgpath.families.from_python import evaluate_losses
from bgpath.interfaces.penalty_kernels import PenaltyKernels, penalty_value
from bgpath.runtime.jit import kernel, routine
from bgpath.runtime.simd import aligned


@routine
def _list_nonzero(values: Vector, first: int, out: Indices) -> int:
    count = 0
    for j in range(first, len(values)):
        if values[j] != 0:
            out[count] = j
            count += 1
    return count


@kernel
def _add_products(columns: Columns, coef: Matrix, listed: Indices, eta: Matrix) -> None:
    for k in range(len(coef)):
        combine(columns, listed[: _list_nonzero(coef[k], 0, listed)], coef[k], eta[k])


@kernel
def _penalty_values(penalty: PenaltyKernels, coef: Matrix, n_free: int, listed: Indices, out: Vector) -> None:
    for k in range(len(coef)):
        out[k] = penalty_value(penalty.value, penalty, coef[k], listed[: _list_nonzero(coef[k], n_free, listed)])


def widened(coef: NDArray[Any], variables: Indices, among: Indices) -> NDArray[Any]:
    """The same rows, with a column for each of `among`."""
    order = among.argsort()
    out = np.zeros((len(coef), len(among)), coef.dtype)
    out[:, order[among.searchsorted(variables, sorter=order)]] = coef
    return out


def _penalties(working: WorkingSet, coef: Matrix) -> Vector:
    """f(w) - f(0), or its rise under h, for each row of a working set's coefficients."""
    problem = working.problem
    n_free = working.n_free
    outputs, features = problem.split(working.variables)
    if (recoding := problem.recoding) is not None:  # a refit may leave to a full set of indicators what is constant
        terms = outputs * len(recoding.groups) + recoding.groups[features]
        penalised = recoding.without_constants(terms[n_free:], features[n_free:], coef[:, n_free:])
        coef = np.ascontiguousarray(np.hstack((coef[:, :n_free], penalised)))
    if problem.grouped:  # each feature's variables lie side by side
        coef = np.linalg.norm(coef[:, n_free:].reshape(len(coef), -1, problem.n_outputs), axis=2)
        features = features[n_free :: problem.n_outputs].copy()
        outputs = np.zeros(len(features), np.int64)
        n_free = 0
    values = np.zeros(len(coef))
    if len(features) > n_free:
        penalty = problem.penalty.bind(features, outputs, problem.limits_of(features))
        penalty = penalty._replace(state=np.tile(problem.penalty.initial_state(), (problem.n_penalty_terms, 1)))
        _penalty_values(penalty, coef, n_free, np.empty(len(features), np.int64), values)
    transform = problem.transform
    return values if transform is None else np.array([transform.rise(value) for value in values.tolist()])


def measured(working: WorkingSet, segment: PathSegment) -> PathSegment:
    """The segment with the loss, penalty and linear predictor of its own coefficients. `working` holds the columns."""
    response = working.problem.response
    count = len(segment.lambdas)
    if not count:
        return segment
    working.add(segment.variables)
    if (recoding := working.problem.recoding) is not None:
        columns = working.problem.split(segment.variables)[1]
        working.add(working.problem.variables(recoding.whole_groups(columns[columns >= 0])))
    coef = widened(segment.coef, segment.variables, working.variables)
    eta = aligned((count, response.offset.size), zero=False)
    eta[:] = response.offset.ravel()
    _add_products(working.columns, coef, np.empty(len(working), np.int64), eta)
    scratch = aligned((1 + response.curvature_rows, response.offset.size))
    loss = np.empty(count)
    evaluate_losses(response.loss, eta, scratch[0], scratch[1:], loss)
    if working.problem.penalty.is_concave:  # it scales with lambda, and its kernels start at lambda = 1
        lambdas = segment.lambdas
        penalty = lambdas * _penalties(working, coef / np.where(lambdas > 0, lambdas, 1.0)[:, None])
    else:
        penalty = _penalties(working, coef)
    return segment._replace(loss=loss, penalty=penalty, eta=eta)
