"""The fits of stability selection: which features enter the path first, on each half of the rows."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Flags, Indices, Vector
from bgpath._fitting.driver import Fit
from bgpath._fitting.gram_subsets import Fold, SubsetGrams
from bgpath._fitting.growing import pause_beyond
from bgpath._fitting.path_builder import SATURATED
from bgpath._fitting.progress import Progress
from bgpath._fitting.spec import FitSpec
from bgpath._fitting.subset_path import Request, SubsetPath, trace_on_gram, trace_on_x
from bgpath._selection.subsets import ResampleRunner
from bgpath._solver.null_model import NullModel
from bgpath._solver.path import PathSegment
from bgpath._solver.problem import Problem

_USUAL_LAMBDAS = 50  # that a subsample's path reaches, for the cost model


class Entries(NamedTuple):
    """The features that one subsample chose."""

    columns: Indices
    rows: Indices  # the lambda at which each first entered
    gaps: Vector  # by lambda, as far as the path went


class Allowance(NamedTuple):
    """How many penalised features each subsample may choose, or how many groups."""

    most: int
    n_features: int  # that so many come to, for the cost models
    groups: Indices | None = None  # by column, if it is groups that are counted


class _EntryWatcher:
    """Follows a subsample's path for as long as all that has ever entered is within the allowance.

    Like any path on an automatic grid, it also ends once nearly all of the deviance is explained.
    """

    def __init__(self, problem: Problem, allowance: Allowance, baseline_loss: float, fit: Fit, bar: Progress) -> None:
        self._problem = problem
        self._allowance = allowance
        self._loss_target = (1 - SATURATED) * baseline_loss
        self._fit = fit
        self._bar = bar
        self._first_rows: dict[int, int] = {}  # by column
        self._end = 0  # the solutions that count

    def __call__(self, path: SubsetPath, segment: PathSegment) -> bool:
        """Whether the path has ended."""
        self._fit.check()
        self._bar.show(path)
        if not path.added:
            return False
        first = path.count - path.added
        saturated = (segment.loss < self._loss_target).nonzero()[0]
        self._end = first + int(saturated[0]) + 1 if len(saturated) else path.count
        is_nonzero = segment.coef != 0
        used = (is_nonzero.any(axis=0) & (segment.variables >= 0)).nonzero()[0]
        columns = self._problem.split(segment.variables[used])[1]
        for column, row in zip(columns.tolist(), (first + is_nonzero[:, used].argmax(axis=0)).tolist(), strict=True):
            self._first_rows[column] = min(row, self._first_rows.get(column, row))
        rows = self._entry_rows()
        most = self._allowance.most
        if len(rows) > most:
            self._end = min(self._end, rows[most])
        return len(saturated) > 0 or len(rows) > most

    def _entry_rows(self) -> list[int]:
        """The lambda at which each penalised feature, or each group, first entered, in ascending order."""
        factor = self._problem.limits.factor
        groups = self._allowance.groups
        first_rows: dict[int, int] = {}
        for column, row in self._first_rows.items():
            if factor[column] > 0:
                counted = column if groups is None else groups.item(column)
                first_rows[counted] = min(row, first_rows.get(counted, row))
        return sorted(first_rows.values())

    def entries(self, path: SubsetPath) -> Entries:
        columns, rows = np.array(sorted(self._first_rows.items()), np.int64).reshape(-1, 2).T
        return Entries(columns[rows < self._end], rows[rows < self._end], path.models(self._end).gap)


class Subsamples:
    """Fits the top of the path on both halves of each random split."""

    def __init__(
        self, spec: FitSpec, halves: list[Flags], lambdas: Vector, allowance: Allowance, bar: Progress
    ) -> None:
        self._spec = spec
        self._halves = halves
        self._lambdas = lambdas
        self._allowance = allowance
        self._bar = bar
        self.runner = ResampleRunner(spec, "subsample")

    def _split(self, number: int) -> Fold:
        return Fold(test=(self._halves[number // 2] != number % 2).nonzero()[0])

    def _weights(self, number: int) -> Vector:
        return self._split(number).training_weights(self._spec.problem.weights)

    def _request(self, watcher: _EntryWatcher) -> Request:
        return Request(self._lambdas, self._spec.tol, watcher, loss_left=1 - SATURATED)

    def _on_x(self, number: int, subsample: FitSpec, fit: Fit) -> Entries:
        null = fit.interruptible(NullModel(subsample.problem))
        pause_beyond(null, self._allowance.n_features + len(self._spec.problem.free))
        watcher = _EntryWatcher(subsample.problem, self._allowance, null.baseline_loss, fit, self._bar)
        return watcher.entries(trace_on_x(null, self._request(watcher)).penalised)

    def _on_gram(self, grams: SubsetGrams, number: int, fit: Fit) -> Entries | None:
        gram = grams.gram(fit.design, self._split(number))
        posed = None if gram is None else grams.set_up(self._spec, gram, fit)
        if posed is None:
            return None
        mode, working = posed
        working.pause_beyond(self._allowance.n_features)
        watcher = _EntryWatcher(mode.problem, self._allowance, mode.objective, fit, self._bar)
        traced = trace_on_gram(mode, working, self._request(watcher))
        return None if traced is None else watcher.entries(traced.penalised)

    def fit_on_grams(self, null: NullModel) -> dict[int, Entries]:
        """Those that their Gram matrices can prove, if that pays. `null` is the null model on all rows."""
        spec = self._spec
        if not SubsetGrams.suits(spec) or spec.problem.design.on_disk:  # where all can share each pass instead
            return {}
        grams = SubsetGrams(spec, self._split, 2 * len(self._halves))
        if not grams.serves(
            null, self._lambdas[:_USUAL_LAMBDAS] / spec.problem.response.unit, self._allowance.n_features
        ):
            return {}
        return self.runner.map_on_grams(partial(self._on_gram, grams), grams)

    def fit_the_rest(self, known: dict[int, Entries]) -> list[Entries]:
        results = self.runner.map(
            self._on_x, self._weights, 2 * len(self._halves), self._allowance.n_features, known=known
        )
        return list(results.values())
