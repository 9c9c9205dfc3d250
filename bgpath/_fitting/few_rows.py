"""A least-squares problem, restated on about d rows from its Gram matrix.

If R'R is the Gram matrix of the scaled columns and the responses, then R's columns pose the same problem. So does the
identity, with the Gram matrix for the loss's Hessian, which is quicker but gives sweeps less to go on.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bgpath._common.arrays import Matrix
from bgpath._fitting.gram_matrix import Gram
from bgpath._solver.linalg.matrices import inverses, root_of
from bgpath._solver.problem import Problem
from bgpath._solver.working_set import WorkingSet
from bgpath.designs.base import Design, Scaling
from bgpath.designs.scaled import Identity, ScaledColumns
from bgpath.families.gaussian import least_squares
from bgpath.families.gram_loss import from_gram, write_gram
from bgpath.families.multigaussian import stacked_least_squares
from bgpath.interfaces.loss import Response
from bgpath.interfaces.penalty_kernels import Limits

_FEW_COLUMNS = 100  # whose root costs nothing to speak of, and whose identity may as well be dense
NEAR_COPY = 0.95  # a correlation at which sweeps on the identity become slow
_BAND = 64  # rows of the Gram matrix to turn into correlations at a time
_LIKE_SIZE = 2  # a ratio of two responses' sums of squares, within which their losses have the same resolution


def _has_near_copies(matrix: Matrix) -> bool:
    d = len(matrix) - 1
    norms = np.sqrt(matrix.diagonal()[:d])
    inverse_norms = inverses(norms)
    n_pairs = 0
    for first in range(0, d, _BAND):
        rows = slice(first, min(first + _BAND, d))
        is_near = np.abs(matrix[rows, first:d] * inverse_norms[first:]) > NEAR_COPY * norms[rows, None]
        n_pairs += int(np.count_nonzero(is_near))
    return bool(n_pairs > np.count_nonzero(inverse_norms))  # each column is a copy of itself


def _on_identity(gram: Gram) -> tuple[Design, Response]:
    d = len(gram.matrix) - 1
    return ScaledColumns(np.eye(d)) if d < _FEW_COLUMNS else Identity(d), from_gram(gram.matrix)


def _on_root(gram: Gram, n_outputs: int) -> tuple[Design, Response]:
    columns = root_of(gram.matrix.copy(), np.sqrt(gram.matrix.diagonal())).T
    d = len(columns) - n_outputs
    weights = np.ones(columns.shape[1])
    if n_outputs == 1:
        return ScaledColumns(columns[:d]), least_squares(columns[d], weights)
    return ScaledColumns(columns[:d]), stacked_least_squares(columns[d:], weights, np.zeros(n_outputs))


def _restated(problem: Problem, gram: Gram, design: Design, response: Response) -> Problem:
    """The same problem on a design whose columns are already scaled and centred."""
    n_rows, d = design.shape
    inv_scale = gram.units.scaling.inv_scale
    limits = problem.limits
    if problem.bounded:
        units = inv_scale * gram.units.unit
        lower, upper = (np.divide(bound, units, out=np.array(bound), where=inv_scale > 0) for bound in limits[1:])
        limits = Limits(factor=limits.factor, lower=lower, upper=upper)
    return replace(
        problem,
        design=design,
        scaling=Scaling(centre=np.zeros(d), inv_scale=np.sign(inv_scale)),
        spread=np.zeros(d),  # it would only weigh the rounding of means, and there are none
        weights=np.full(n_rows, 1 / n_rows),
        response=response,
        limits=limits,
        intercept=False,
    )


def _suits_identity(problem: Problem, gram: Gram) -> bool:
    if problem.n_outputs > 1 or not problem.penalty.is_separable:
        return False
    return not (_has_near_copies(gram.matrix) if gram.has_near_copies is None else gram.has_near_copies)


def on_few_rows(problem: Problem, gram: Gram) -> Problem:
    """`problem` gives the penalty and the limits, and `gram` may be for only some of its rows."""
    if problem.design.shape[1] >= _FEW_COLUMNS and _suits_identity(problem, gram):
        return _restated(problem, gram, *_on_identity(gram))
    return _restated(problem, gram, *_on_root(gram, problem.n_outputs))


def complete_working_set(problem: Problem) -> WorkingSet:
    """Most columns will enter, so screening would save nothing."""
    working = WorkingSet(problem)
    working.add_all()
    return working


class RecycledWorkingSet:
    """Serves one subset after another. On the identity they differ only in the loss, so it is set up just once."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._working: WorkingSet | None = None
        self._response_square = 0.0  # that it was set up for

    def for_gram(self, gram: Gram) -> WorkingSet:
        """The one that was last returned can no longer be used."""
        problem = self._problem
        if problem.bounded or not _suits_identity(problem, gram):  # bounds go with a subset's own scales
            return complete_working_set(on_few_rows(problem, gram))
        working = self._working
        square = float(gram.matrix[-1, -1])
        is_alike = self._response_square / _LIKE_SIZE < square < self._response_square * _LIKE_SIZE
        in_use = np.sign(gram.units.scaling.inv_scale)
        if working is not None and is_alike and (in_use == working.problem.scaling.inv_scale).all():
            write_gram(gram.matrix, working.problem.response.loss)
            working.forget_loss()
            return working
        self._working = complete_working_set(_restated(problem, gram, *_on_identity(gram)))
        self._response_square = square
        return self._working
