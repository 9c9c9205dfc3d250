"""The Gram matrices of many subsets of the rows, from few passes over X.

Some splits into training and test rows divide the rows into cells, within which no split tells two rows apart. One pass
gives every cell's sums of products, for the cost of one Gram matrix. The cells of k-fold cross-validation are its
folds, and five random halvings make 32. A fold's sums are then the total less its test rows'.

The sums are of the whole problem's scaled columns, its responses and, last, a column of ones. That gives a subset its
own means and scales. Its entries are no more accurate than the total's, so a column that varies almost only in the
other rows gets a large allowance for rounding, and the subset may then need X itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._fitting.driver import Fit, memory_beside
from bgpath._fitting.few_rows import RecycledWorkingSet
from bgpath._fitting.gram import GramMode, largest_response
from bgpath._fitting.gram_matrix import (
    Gram,
    GramStore,
    ask,
    can_be_proved,
    gram_error,
    gram_pays,
    suits_gram,
    whole_gram,
)
from bgpath._fitting.spec import FitSpec
from bgpath._fitting.subset_path import Models
from bgpath._fitting.units import Units
from bgpath._solver.linalg.matrices import inverses
from bgpath._solver.null_model import NullModel
from bgpath._solver.working_set import WorkingSet
from bgpath.designs.base import Design, Moments, Scaling
from bgpath.designs.gram import MOST_CELLS
from bgpath.designs.requests import GramRequest
from bgpath.families.gaussian import targets_of
from bgpath.interfaces.penalty import Penalty

if TYPE_CHECKING:
    from bgpath.designs.orthonormal.recoding import Recoding

_LEAST_CELLS = 3  # that one split makes
_ROUNDING_MARGIN = 4  # a variance within this many times its error may be zero
_ELSEWHERE = 0  # the cell of the rows that no split has listed


class Fold(NamedTuple):
    """Test rows, and the rows to train on."""

    test: Indices
    train: Indices | None = None  # if not simply all the other rows

    def training_weights(self, weights: Vector) -> Vector:
        if self.train is not None:
            return weights * np.bincount(self.train, minlength=len(weights))
        weights = weights.copy()
        weights[self.test] = 0
        return weights


class _Cells:
    """A division of the rows, which each new list of rows refines."""

    def __init__(self, n: int) -> None:
        self.of_row = np.full(n, _ELSEWHERE, np.int8)
        self._sizes = np.array([n])

    def refine(self, lists: list[Indices], most: int) -> bool:
        """Make each list a union of cells, unless that takes more than `most`."""
        of_row = self.of_row.copy()
        sizes = self._sizes
        for rows in lists:
            old = of_row[rows]
            counts = np.bincount(old, minlength=len(sizes))
            is_divided = (counts > 0) & (counts < sizes)
            is_divided[_ELSEWHERE] = counts[_ELSEWHERE] > 0
            new = np.where(is_divided, len(sizes) - 1 + is_divided.cumsum(), np.arange(len(sizes)))
            sizes = np.concatenate((sizes - counts * is_divided, counts[is_divided]))
            if len(sizes) > most:
                return False
            of_row[rows] = new[old]
        self.of_row = of_row
        self._sizes = sizes
        return True

    def within(self, rows: Indices) -> list[int]:
        return np.bincount(self.of_row[rows]).nonzero()[0].tolist()


class SubsetGrams:
    """For `count` splits of a least-squares problem's rows, which `split` gives by number."""

    def __init__(self, spec: FitSpec, split: Callable[[int], Fold], count: int) -> None:
        problem = spec.problem
        n, d = problem.design.shape
        self._problem = problem
        self._standardize = bool(spec.options.get("standardize", True))
        self._split = split
        self._count = count
        self._width = d + problem.n_outputs + 1
        available = min(memory_beside(problem.design), problem.design.working_memory)
        self._most_cells = min(max(int(available / (8 * self._width**2)), _LEAST_CELLS), MOST_CELLS)
        self._error = gram_error(n, self._width)
        self._response_spread = largest_response(problem)
        self._total: Matrix | None = None
        self._recycled: dict[FitSpec, RecycledWorkingSet] = {}
        self._recodings: dict[Penalty, Recoding] = {}  # on all rows, of the penalties that orthonormalise groups
        # The splits that the latest pass served, their cells, and each cell's sums.
        self._numbers = range(0)
        self._cells = _Cells(0)
        self._sums: dict[int, Matrix] = {}

    @staticmethod
    def suits(spec: FitSpec) -> bool:
        """However few the rows, a subset is quicker to set up from its Gram matrix. But a pilot needs the rows."""
        return spec.family.normal_errors and not spec.penalty.needs_pilot and suits_gram(spec.problem, least_rows=0)

    # Passes over X

    def _plan(self, first: int) -> tuple[range, _Cells]:
        """As many splits, from `first` on, as one pass can serve."""
        cells = _Cells(len(self._problem.weights))
        stop = first
        while stop < self._count:
            test, train = self._split(stop)
            if not cells.refine([test] if train is None else [test, np.unique(train)], self._most_cells):
                break
            stop += 1
        return range(first, stop), cells

    def _read(self, design: Design, numbers: range, cells: _Cells) -> bool:
        problem = self._problem
        n = len(problem.weights)
        of_row = cells.of_row
        if self._total is not None:
            of_row = np.where(of_row == _ELSEWHERE, np.int8(-1), of_row)
        responses = np.vstack((targets_of(problem.response, n), np.ones(n)))
        self._sums = {}  # to make room
        sums = ask(design, GramRequest(problem.scaling, problem.weights, responses, cells=of_row), problem.threads)
        if sums is None:
            return False
        self._numbers, self._cells, self._sums = numbers, cells, sums
        if self._total is None:
            self._total = self._sum(list(sums))
        return True

    def serves(self, null: NullModel, lambdas: Vector, most_features: float) -> bool:
        """Whether paths like that of `null`, which is for all rows, should use the sums. If so, make the first pass.

        The fit of `null` is then left with the Gram matrix of all rows.
        """
        problem = null.problem
        if not can_be_proved(null, lambdas):
            return False
        if self._total is None:
            numbers, cells = self._plan(0)
            if gram_pays(null, lambdas, most_features, len(numbers), len(numbers)):
                self._read(problem.design if problem.recoding is None else self._problem.design, numbers, cells)
        if self._total is None:
            return False
        matrix = self._total[:-1, :-1]
        if problem.recoding is not None:
            self._recodings[problem.penalty] = problem.recoding
            matrix = problem.recoding.gram_of_bases(matrix, self._problem.scaling.inv_scale)
        GramStore.of(problem).keep(problem, whole_gram(problem, matrix))
        return True

    def passes(self) -> Iterator[range]:
        """The numbers of some splits at a time, whose sums are then at hand."""
        first = 0
        while first < self._count:
            if self._numbers.start != first:
                self._read(self._problem.design, *self._plan(first))
            yield self._numbers
            first = self._numbers.stop
        self._recycled.clear()

    # One split

    def _sum(self, cells: list[int]) -> Matrix:
        """It must not be written to."""
        if len(cells) == 1:
            return self._sums[cells[0]]
        total = np.zeros((self._width, self._width))
        for cell in cells:
            total += self._sums[cell]
        return total

    def sums_over(self, rows: Indices) -> Matrix:
        """For a split's test or training rows. It must not be written to."""
        return self._sum(self._cells.within(rows))

    def _are_constant(self, design: Design, columns: Indices, split: Fold) -> bool:
        """Whether these columns are constant in the training rows or, with no intercept, zero there."""
        rows = split.training_weights(self._problem.weights).nonzero()[0]
        for j in columns:
            values = design.take_rows(np.array([j]), rows)
            if (values != (values[0] if self._problem.intercept else 0)).any():
                return False
        return True

    def _varies_only_by_fills(self, design: Design, units: Units, mean: Vector, split: Fold) -> bool:
        """Whether any column in use does. `mean` is that of each, in the user's units."""
        weights = split.training_weights(self._problem.weights)
        std = units.spread if self._problem.intercept else np.sqrt(np.abs(units.spread**2 - mean**2))
        constant, _ = design.constant_where_observed(weights / weights.sum(), Moments(mean, std))
        return bool(units.scaling.inv_scale[constant].any())

    def _units(self, mean: Vector, size: Vector, scale: Vector) -> Units:
        """From each column's and each response's centre, size and scale, in the whole problem's units."""
        problem = self._problem
        response = problem.response
        centre, inv_scale = problem.scaling
        d = len(centre)
        to_users = inverses(inv_scale)
        return Units(
            scaling=Scaling(centre=centre + mean[:d] * to_users, inv_scale=inv_scale * scale[:d]),
            spread=size[:d] * to_users,
            shift=response.shift + mean[d:] * response.unit,
            unit=response.unit / scale[d],
        )

    def gram(self, design: Design, split: Fold) -> Gram | None:
        """For a split's training rows. None if rounding hides their scales. `design` is read only in doubt."""
        assert self._total is not None
        problem = self._problem
        n, d = problem.design.shape
        if split.train is None:
            n_rows = problem.n_counted - len(split.test)
            sums = self._total - self.sums_over(split.test)
        else:
            n_rows = problem.n_counted - n + len(split.train)
            sums = self.sums_over(split.train).copy()
            if np.bincount(split.train, minlength=1).max() > 1:  # as in a bootstrap sample
                return None
        weight = float(sums[-1, -1])
        if n_rows < d + 2 or not weight > _ROUNDING_MARGIN * self._error:  # which leaves every refit a residual
            return None

        # Both of the sums that were subtracted have errors, and so has the weight that they are divided by.
        error = 2 * self._error * (1 + 1 / weight)
        true_mean = sums[-1, :-1] / weight
        mean = true_mean * problem.intercept
        matrix = sums[:-1, :-1]
        matrix -= np.multiply.outer(mean * weight, mean)
        variance = matrix.diagonal() / weight
        norms = (np.sqrt(self._total.diagonal()[:-1]) + np.abs(mean)) / math.sqrt(weight)
        varies = variance > _ROUNDING_MARGIN * error * norms**2
        if not varies.all():
            doubtful = (~varies[:d] & (problem.scaling.inv_scale > 0)).nonzero()[0]
            if not (varies[d:].all() and varies[:d].any() and self._are_constant(design, doubtful, split)):
                return None

        size = np.sqrt(np.where(varies, variance, 0.0))
        scale = varies.astype(float)
        scale_error = 0.0
        if self._standardize:
            np.divide(1, size, out=scale, where=varies)
            scale[d:] = 1 / math.sqrt(variance[d:].sum() / problem.n_outputs)
            scale_error = error * float((norms * scale).max()) ** 2
        matrix *= scale / weight
        matrix *= scale[:, None]
        units = self._units(mean, size, scale)
        if design.filled is not None:
            means = self._units(true_mean, size, scale).scaling.centre
            if self._varies_only_by_fills(design, units, means, split):
                return None
        return Gram(matrix=matrix, units=units, norms=norms * scale, error=error, scale_error=scale_error)

    def set_up(self, spec: FitSpec, gram: Gram, fit: Fit) -> tuple[GramMode, WorkingSet] | None:
        """With the penalty of `spec`, for one of the driver's fits. None if the subset needs X after all."""
        if spec.problem.is_orthonormal:
            from bgpath._fitting.gram_bases import on_bases

            problem = spec.with_reader(fit.design, fit.threads).problem
            if (restated := on_bases(problem, self._recodings[problem.penalty], gram)) is None:
                return None
            problem, gram = restated
            working = RecycledWorkingSet(problem).for_gram(gram)
        elif fit.is_alone:
            if spec not in self._recycled:
                self._recycled[spec] = RecycledWorkingSet(spec.problem)
            working = self._recycled[spec].for_gram(gram)
        else:  # which working set a subset met would depend on timing, and so would its rounding
            working = RecycledWorkingSet(spec.with_reader(fit.design, fit.threads).problem).for_gram(gram)
        fit.interrupt_when_cancelled(working)
        return GramMode(working.problem, gram, self._response_spread), working

    # Scoring

    def residual_weights(self, models: Models) -> Matrix:
        """The combinations of the summed columns that are some models' residuals: (columns, models, outputs)."""
        problem = self._problem
        response = problem.response
        centre, inv_scale = problem.scaling
        d = len(centre)
        outputs, features = problem.split(models.variables)
        weights = np.zeros((self._width, *models.intercept.shape))
        weights[features, :, outputs] = models.coef.T
        at_centres = (centre @ weights[:d].reshape(d, -1)).reshape(models.intercept.shape)
        weights[features] /= -response.unit * inv_scale[features, None, None]
        for output in range(problem.n_outputs):
            weights[d + output, :, output] = 1
        weights[-1] = (response.shift - models.intercept - at_centres) / response.unit
        return weights

    def mean_squares(self, sums: Matrix, residual_weights: Matrix) -> tuple[Vector, Vector]:
        """Each model's mean squared error on the rows of `sums`, and a bound on the rounding in that."""
        weights = residual_weights.reshape(self._width, -1)
        shape = residual_weights.shape[1:]
        squares = np.einsum("jk,jk->k", weights, sums @ weights).reshape(shape).sum(axis=1)
        sizes = np.sqrt(sums.diagonal()) @ np.abs(weights)
        errors = self._error * (sizes * sizes).reshape(shape).sum(axis=1)
        to_users = self._problem.response.unit**2 / sums[-1, -1]
        return squares * to_users, errors * to_users
