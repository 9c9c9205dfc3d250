"""What a user must be told about a cross-validation: each way in which its choice is not what it seems."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Vector
from bgpath._fitting.gram_subsets import Fold
from bgpath._fitting.grid import Grid
from bgpath._selection.curves import CrossValidation
from bgpath._selection.metrics import Observed, Outlier, Scores
from bgpath.errors import SelectionWarning, warn

SWAMPING = 1 / np.finfo(float).eps  # times the null score: beside such a loss, the other rows' are lost to rounding
MOST_NAMED = 5


class Candidate(NamedTuple):
    """One penalty and share of the refit."""

    cv: CrossValidation
    scores: dict[int, Scores]  # by fold

    @property
    def outliers(self) -> list[Outlier]:
        found = (outlier for scores in self.scores.values() for outlier in scores.outliers)
        return [outlier for outlier in found if outlier.model < len(self.cv.path)]

    @property
    def mean_without_outliers(self) -> Vector:
        by_fold = [scores.without_outliers[: len(self.cv.path)] for scores in self.scores.values()]
        return np.average(by_fold, axis=0, weights=self.cv.fold_weights[list(self.scores)])


def _listed(items: Iterable[object]) -> str:
    names = [str(item) for item in items]
    rest = len(names) - MOST_NAMED
    return "; ".join(names[:MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def _rows(rows: Iterable[int]) -> str:
    return _listed(f"row {row}" for row in sorted(set(rows)))


def deciding_outliers(candidates: list[Candidate]) -> list[Outlier]:
    """The outliers of the model that would be chosen but for outliers. Any others only condemn a bad model."""
    if not any(candidate.outliers for candidate in candidates) or candidates[0].cv.path.null_deviance == 0:
        return []
    best = min(candidates, key=lambda candidate: candidate.mean_without_outliers.min())
    model = best.mean_without_outliers.argmin()
    return [outlier for outlier in best.outliers if outlier.model == model]


def overflowing_rows(candidates: list[Candidate]) -> set[int]:
    """The rows that leave no usable curve. A refit that is about to diverge may overflow with no row to blame."""
    rows = {outlier.row for outlier in deciding_outliers(candidates) if outlier.size > SWAMPING}
    for candidate in candidates:
        if not candidate.cv.path.relax:
            rows |= {outlier.row for outlier in candidate.outliers if outlier.size == np.inf}
    return rows


def warn_of_outliers(candidates: list[Candidate], unscored_rows: set[int]) -> None:
    metric = candidates[0].cv.metric
    advice = "look for a value of X in the wrong units"
    if unscored_rows:
        cause = f"the held-out {metric} overflows in {_rows(unscored_rows)}"
        warn(SelectionWarning(f"{cause}, so the curve is that of the other rows; {advice}"))
    if outliers := deciding_outliers(candidates):
        rows = _rows(outlier.row for outlier in outliers)
        size = max(outlier.size for outlier in outliers)
        cause = f"one row's held-out {metric} is up to {size:.3g} times that of all rows together under the null model"
        warn(SelectionWarning(f"the choice of model rests on {rows}: {cause}; {advice}"))


def warn_of_unseen_classes(observed: Observed, folds: dict[int, Fold]) -> None:
    """A binomial fold with one class cannot be fitted at all, and is reported as left out."""
    classes = observed.spec.problem.response.classes
    if classes is None or not observed.family.multi_output:
        return
    unseen = []
    for number, fold in folds.items():
        seen = observed.y[fold.training_weights(observed.weights) > 0].any(axis=0)
        fit = f"fold {number}" if len(folds) > 1 else "the path"
        unseen += [f"{fit} never trains on class {label!r}" for label in classes[~seen].tolist()]
    if unseen:
        effect = "Such a class gets probability 0 at every lambda, which inflates the scores"
        warn(SelectionWarning(f"{_listed(unseen)}. {effect}; merge rare classes, or spread each over the folds"))


def warn_of_missing_refits(result: CrossValidation, vanished: list[str]) -> None:
    """Most relaxed paths end early, long past their best score. That is no loss, and nothing is said of it."""
    cause = "Features that are as many as the rows, or predict some rows perfectly, have no unpenalised refit"
    if vanished:
        warn(SelectionWarning(f"some candidates had to be left out, at every lambda: {_listed(vanished)}. {cause}"))
    # The most relaxed rival is the first to overfit. If even that one has not begun to, relaxing was never tried.
    most_relaxed = [cv for cv in result.candidates if cv.path.penalty == result.path.penalty][-1]
    suspects = [result]
    if most_relaxed is not result and most_relaxed.lambdas[-1] > result.lambda_1se:
        suspects.append(most_relaxed)
    cut_short = [
        f"{cv.path.label} at lambda {cv.lambdas[-1]:.4g}"
        for cv in suspects
        if cv.path.stop_reason == "no refit" and cv.improving_at_end
    ]
    if cut_short:
        warn(
            SelectionWarning(
                "some candidates were cut short, on all rows or in some fold, while their score was still improving: "
                f"{_listed(cut_short)}. {cause}"
            )
        )


def warn_if_grid_ended_early(result: CrossValidation, grid: Grid) -> None:
    """The user's own lambdas are all that was asked for."""
    reason = result.path.stop_reason
    if not grid.automatic or reason == "no refit" or not result.improving_at_end:
        return
    if reason == "max_features":
        obstacle = "max_features ends the path there; raise it"
    elif reason == "separation":
        obstacle = "separation ends the path there, and that model's coefficients mean nothing; raise gamma"
    elif reason == "memory":
        obstacle = "memory_limit ends the path there; raise it"
    elif grid.open_ended:
        obstacle = "an automatic grid goes no further; give lambdas of your own"
    else:
        obstacle = "lambda_min_ratio ends the grid there; lower it, or leave it out"
    warn(SelectionWarning(f"the best score is at the last lambda, {result.lambda_min:.4g}, but {obstacle}"))
