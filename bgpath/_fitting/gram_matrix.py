"""The Gram matrix of a least-squares problem: when it pays, how accurate it is, and how fits share it."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np

from bgpath._common.arrays import Matrix, Vector
from bgpath._fitting.units import Units
from bgpath._solver.null_model import NullModel
from bgpath._solver.problem import Problem
from bgpath._solver.subproblem.rounding import ERROR, UNIT_ROUNDOFF, cancelled_terms
from bgpath.designs.base import Design
from bgpath.designs.gram import GRAM_BLOCK, MOST_CELLS
from bgpath.designs.requests import GramRequest
from bgpath.families.gaussian import targets_of

MAX_COLUMNS = 5000  # whose Gram matrix takes 200 MB
_LEAST_ROWS = 1000  # with fewer, X itself stays in the cache

# The cost model, for each row of X. The Gram matrix costs d^2.
_COLUMNS_PER_ROUND = 200  # for one lambda, each column that is in the working set
_COLUMNS_PER_SETUP = 150  # for a fit on some of the rows, each column's moments and its first scan
LEAST_LAMBDAS = 10  # what a short grid counts as, with its hidden steps
_LIKELY_TO_ENTER = 2  # a KKT ratio, at the null model and the last lambda
_HELD_PER_FEATURE = 2  # the columns that a path reads, for each feature that it may have


class Gram(NamedTuple):
    """The weighted inner products of a problem's scaled columns and, after them, its responses."""

    matrix: Matrix
    units: Units
    norms: Vector  # at least the square roots of its diagonal
    error: float  # entry (i, j), and that of R'R for a root R, is off by at most error * norms[i] * norms[j]
    scale_error: float = 0.0  # the relative error of `units`, if they were worked out from the matrix
    has_near_copies: bool | None = None  # among its columns, if that is known already


def gram_error(n: int, width: int) -> float:
    """`Gram.error` for sums over n rows: within a block, then over blocks and cells, and then in the root."""
    return (min(n, GRAM_BLOCK) + 3 * n / GRAM_BLOCK + MOST_CELLS + 2 * width + 40) * UNIT_ROUNDOFF


def is_tall(design: Design, least_rows: int = _LEAST_ROWS) -> bool:
    """Whether a Gram matrix would be much smaller than X, and not too large itself."""
    n, d = design.shape
    return n >= max(2 * d, least_rows) and d <= MAX_COLUMNS


def suits_gram(problem: Problem, least_rows: int = _LEAST_ROWS) -> bool:
    """The allowance for rounding needs lambda to be the effective lambda, and every column to be penalised."""
    store = problem.design.gram_store
    is_at_hand = store is not None and store.is_at_hand(problem)
    if not problem.response.is_least_squares or not (is_at_hand or is_tall(problem.design, least_rows)):
        return False
    return not problem.design.has_row_numbers and problem.transform is None and not len(problem.free)


def can_be_proved(null: NullModel, lambdas: Vector) -> bool:
    """It also needs every lambda to be positive and, but for ridge, every slope of the penalty at zero."""
    return bool(0 < lambdas[-1] < null.lambda_max) and (null.lambda_max < np.inf or null.problem.penalty.is_ridge)


def gram_pays(null: NullModel, lambdas: Vector, most_features: float, n_fits: float = 1, n_subsets: float = 0) -> bool:
    """For a problem that suits it. One Gram matrix serves `n_fits` such paths, `n_subsets` of them on some rows."""
    problem = null.problem
    d = problem.design.shape[1]
    cost = d * d - _COLUMNS_PER_SETUP * d * n_subsets
    if cost <= 0:
        return True
    kkt_ratio = problem.penalty.kkt_ratio(null.screen.bounds.max(axis=0)) * (null.residual_unit / lambdas[-1])
    n_entering = min(int(np.count_nonzero(kkt_ratio > _LIKELY_TO_ENTER)), _HELD_PER_FEATURE * most_features)
    n_solves = n_fits * problem.n_outputs * max(len(lambdas), LEAST_LAMBDAS)
    return _COLUMNS_PER_ROUND * n_solves * n_entering >= cost


def ask(design: Design, request: GramRequest, threads: int) -> Any:
    return design.answer([request], threads).results[0]


def norms_on_bases(problem: Problem, norms: Vector, error: float) -> Vector:
    """`Gram.norms`, raised in place for any basis vectors, whose products are sums of those of X's columns."""
    if problem.recoding is not None:
        own = norms[: problem.design.shape[1]]
        cancelled = cancelled_terms(problem, np.arange(len(own)))
        own[:] = np.maximum(own, problem.recoding.term_norms) + ERROR / error * cancelled
    return norms


def whole_gram(problem: Problem, matrix: Matrix) -> Gram:
    """From the matrix for all of a problem's rows."""
    error = gram_error(problem.design.shape[0], len(matrix))
    norms = norms_on_bases(problem, np.sqrt(matrix.diagonal()), error)
    return Gram(matrix=matrix, units=Units.of(problem), norms=norms, error=error)


def _have_same_columns(one: GramRequest, other: GramRequest) -> bool:
    return np.array_equal(one.weights, other.weights) and np.array_equal(one.scaling, other.scaling)


class SharedColumns:
    """The part of a Gram matrix that many responses have in common. The first to need it forms it, on all threads."""

    def __init__(self, n_fits: int, threads: int) -> None:
        self.n_fits = n_fits
        self._threads = threads
        self._lock = threading.Lock()
        self._latest: tuple[GramRequest, Matrix | None] | None = None

    def _columns_part(self, problem: Problem) -> Matrix | None:
        request = GramRequest(problem.scaling, problem.weights, np.zeros(len(problem.weights)))
        with self._lock:
            # A response that has missing values has weights and scales of its own.
            if self._latest is None or not _have_same_columns(self._latest[0], request):
                self._latest = request, ask(problem.design, request, self._threads)
            return self._latest[1]

    def matrix(self, problem: Problem, target: Vector) -> Matrix | None:
        """Every response takes the same steps, so its result does not depend on which came first."""
        request = GramRequest(problem.scaling, problem.weights, target, responses_only=True)
        last_row = ask(problem.design, request, problem.threads)
        shared = None if last_row is None else self._columns_part(problem)
        if shared is None:
            return None
        matrix = shared.copy()
        matrix[-1] = matrix[:, -1] = last_row[0]
        return matrix


class GramStore:
    """Keeps a fit's Gram matrix, for its refits and for the other paths that a search or a comparison traces."""

    def __init__(self, shared: SharedColumns | None = None) -> None:
        self.n_fits = 1 if shared is None else shared.n_fits
        self._shared = shared
        self._gram: Gram | None = None
        self._response: object = None  # that it was formed for

    @classmethod
    def of(cls, problem: Problem) -> GramStore:
        design = problem.design
        if design.gram_store is None:
            design.gram_store = cls()
        return design.gram_store

    def is_at_hand(self, problem: Problem) -> bool:
        """Whether `form` needs no pass over X, so that X need not be tall."""
        return False

    def kept(self, problem: Problem) -> Gram | None:
        is_same = self._gram and self._response is problem.response and self._gram.units.scaling is problem.scaling
        return self._gram if is_same else None

    def keep(self, problem: Problem, gram: Gram) -> None:
        self._gram = gram
        self._response = problem.response

    def form(self, problem: Problem) -> Gram | None:
        """None if the design's storage does not suit it."""
        targets = targets_of(problem.response, len(problem.weights))
        matrix = None if self._shared is None else self._shared.matrix(problem, targets[0])
        if matrix is None:
            response = targets[0] if len(targets) == 1 else targets
            matrix = ask(problem.design, GramRequest(problem.scaling, problem.weights, response), problem.threads)
        if matrix is not None:
            self.keep(problem, whole_gram(problem, matrix))
        return self.kept(problem)
