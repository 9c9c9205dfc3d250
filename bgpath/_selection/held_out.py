"""The scores of a fold's models on its test rows, for every weight of the refit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath._fitting.gram_subsets import Fold, SubsetGrams
from bgpath._fitting.relaxed import blend
from bgpath._fitting.spec import FitSpec
from bgpath._fitting.subset_path import Models
from bgpath._results.prediction import Reals
from bgpath._selection.metrics import Metric, Scores, in_all_classes
from bgpath._selection.trials import Tested
from bgpath._tables.applying import blocks_of
from bgpath.designs.base import Design
from bgpath.designs.copied import CopiedColumns
from bgpath.families.offsets import output_offsets, row_offsets

_SCORE_ROUNDING = 1e-7  # relative: the most that rounding may change a score from sums of products, at the very worst


def _blends(
    linear: Callable[[Models], Reals], shrunk: Models, refits: Models | None, relax: list[float]
) -> Iterator[tuple[float, Reals, Vector]]:
    """Each weight, the blend of `linear` for it, and its gaps. That has the models along its second axis."""
    of_shrunk = linear(shrunk)
    of_refits = None if refits is None else linear(refits)
    for weight in relax:
        if not weight:
            yield weight, of_shrunk, shrunk.gap
        elif refits is None:
            yield weight, of_shrunk[:, :0], shrunk.gap[:0]
        else:
            count = len(refits.gap)
            yield weight, blend(of_shrunk[:, :count], of_refits, weight), np.maximum(shrunk.gap[:count], refits.gap)


def _by_output(models: Models, d: int) -> Iterator[tuple[int, Indices, Reals]]:
    """Each output, its features and their coefficients."""
    edges = models.variables.searchsorted(d * np.arange(models.intercept.shape[1] + 1)).tolist()
    for output in range(len(edges) - 1):
        own = slice(edges[output], edges[output + 1])
        yield output, models.variables[own] - output * d, models.coef[:, own]


def _columns_to_predict_from(design: Design, shrunk: Models, refits: Models | None) -> Any:
    """The design or, if that is on disk, the columns that these models use. All folds read theirs in one pass."""
    if not design.on_disk:
        return design
    variables = shrunk.variables if refits is None else np.append(shrunk.variables, refits.variables)
    return CopiedColumns.of(design, np.unique(variables % design.shape[1]))


def _linear_predictors(design: Any, models: Models, offset: Reals | None, rows: Indices) -> Reals:
    """Of shape (rows, models, outputs)."""
    n, d = design.shape
    eta = np.empty((len(rows), *models.intercept.shape))
    eta[:] = models.intercept if offset is None else models.intercept + offset[rows, None]
    for output, features, coef in _by_output(models, d):
        for places in blocks_of(np.arange(len(features)), n):
            own = slice(places[0], places[-1] + 1)
            eta[:, :, output] += design.take_rows(features[own], rows) @ coef[:, own].T
    return eta


class HeldOut:
    """Scores the folds of one cross-validation. Its callers keep BLAS on their own threads."""

    def __init__(self, spec: FitSpec, score: Metric, keep_predictions: bool) -> None:
        self._spec = spec
        self._score = score
        self._keep_predictions = keep_predictions
        # Whether a score may need only the sums of products of the test rows.
        self.may_use_sums = score.is_squared_error and not keep_predictions

    def _offset(self, fold: FitSpec) -> Reals | None:
        offset = fold.options.get("offset")
        if offset is None:
            return None
        n = len(self._score.weights)
        if fold.family.multi_output:
            return output_offsets(offset, n, fold.problem.n_outputs)
        return row_offsets(offset, n)[:, None]

    def from_rows(
        self, fold: FitSpec, design: Design, split: Fold, shrunk: Models, refits: Models | None, relax: list[float]
    ) -> dict[float, Tested]:
        """`fold` is the request that the models were fitted for."""
        family = self._spec.family
        rows = self._score.rows_needed(split.test)
        columns = _columns_to_predict_from(design, shrunk, refits)
        offset = self._offset(fold)

        def linear(models: Models) -> Reals:
            eta = _linear_predictors(columns, models, offset, rows)
            return eta if family.multi_output else eta[:, :, 0]

        tested = {}
        with np.errstate(over="ignore", invalid="ignore"):
            for weight, eta, gaps in _blends(linear, shrunk, refits, relax):
                if not len(gaps):
                    tested[weight] = Tested(Scores(gaps, gaps), gaps, None)
                    continue
                eta = in_all_classes(eta, fold.problem.response.classes, self._spec.problem.response.classes)
                predictions = None
                if self._keep_predictions:
                    predictions = family.mean(eta if rows is split.test else eta[split.test])
                tested[weight] = Tested(self._score(eta, split), gaps, predictions)
        return tested

    def from_sums(
        self, grams: SubsetGrams, split: Fold, shrunk: Models, refits: Models | None, relax: list[float]
    ) -> dict[float, Tested] | None:
        """None unless they give every score accurately, and show that no row is an outlier."""
        if not self.may_use_sums:
            return None
        sums = grams.sums_over(split.test)
        tested = {}
        for weight, residual_weights, gaps in _blends(grams.residual_weights, shrunk, refits, relax):
            values, errors = grams.mean_squares(sums, residual_weights)
            if not (errors <= _SCORE_ROUNDING * values).all() or self._score.may_have_outliers(values, sums[-1, -1]):
                return None
            tested[weight] = Tested(Scores(values, values), gaps, None)
        return tested
