"""Cross-validation. A fold is a vector of weights over one prepared design."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bgpath import checks
from bgpath._fitting.grid import Grid
from bgpath._fitting.paths import warn_if_unconverged
from bgpath._fitting.progress import Progress
from bgpath._fitting.spec import FitSpec
from bgpath._selection import cautions
from bgpath._selection.comparison import Comparison
from bgpath._selection.curves import CrossValidation
from bgpath._selection.folds import fold_of_each_row, make_folds, repeat_of_each_fold
from bgpath._selection.metrics import Metric, Observed
from bgpath.interfaces.penalty import Penalty
from bgpath.interfaces.penalty_check import check_penalty
from bgpath.penalties.l1 import L1

_LASSO = L1()
RELAXATIONS = (0.0, 0.25, 0.5, 0.75, 1.0)


def cross_validate(
    X: Any,
    y: ArrayLike,
    penalty: Penalty | Sequence[Penalty] = _LASSO,
    *,
    folds: Any = 10,
    metric: str = "deviance",
    groups: ArrayLike | None = None,
    stratify: bool = True,
    seed: int = 0,
    relax: bool | float | Sequence[float] = False,
    keep_predictions: bool = False,
    lambdas: ArrayLike | None = None,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    max_features: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> CrossValidation:
    """Fit a path on all rows, and score each of its lambdas on held-out ones.

    It takes the options of `fit_path`, but for `start` and `callback`. Every fold is solved at the path's own lambdas.
    Without `lambdas` or `lambda_min_ratio`, the grid goes on for as long as its last lambda has the best score.

    Parameters
    ----------
    X, y
        As for `fit_path`. If X is on disk, the folds and the fit on all rows share their passes over it.
    penalty : Penalty, or a list of them
        Several are compared on the same folds. The result is the best one's, with the others as its `rivals`.
    folds : int, labels of shape (n,), a scikit-learn splitter, or pairs of training and test rows
        The number of random folds, or the folds themselves.
    metric : "deviance", "mse", "mae", "misclassification", "auc" or "c_index"
        The score of held-out rows. Each family's `metrics` lists those that suit it.
    groups : labels of shape (n,), optional
        Rows with one label stay in one fold.
    stratify : bool
        Whether random folds divide classes, events and non-zero counts evenly.
    seed : int
        Decides the random folds.
    relax : bool, float or a list of floats
        The weights of the unpenalised refit to compare. True tries 0, 0.25, 0.5, 0.75 and 1.
    keep_predictions : bool
        Whether to keep each row's out-of-fold prediction at every lambda.
    lambdas, n_lambdas, lambda_min_ratio, max_features, progress, **options
        As for `fit_path`. `max_features` ends the path on all rows, and the folds end with it.

    Returns
    -------
    CrossValidation
        The path on all rows, its scores in each fold, and the models chosen by the minimum and by the
        one-standard-error rule. Its `path.work` is the total over all the fits.

    Raises
    ------
    InputError
        If an argument cannot be used, or no fold can be fitted. A single such fold is left out, with a warning.

    Examples
    --------
    >>> import bgpath as bg
    >>> X, y, _ = bg.simulate(n=100, d=500)
    >>> cv = bg.cross_validate(X, y, folds=5)
    >>> cv.predict(X).shape
    (100,)
    """
    penalties = _penalties(penalty)
    refit_weights = _refit_weights(relax)
    grid = Grid(lambdas, n_lambdas, lambda_min_ratio)
    bar = Progress(progress)
    keep = checks.flag("keep_predictions", keep_predictions)
    max_features = None if max_features is None else checks.count("max_features", max_features, least=0)
    # A pilot waits until everything has been checked, and each fold fits it only for its own candidate.
    spec = FitSpec(X, y, _LASSO if penalties[0].needs_pilot else penalties[0], **options)
    folds, groups = spec.in_row_order(folds=folds, groups=groups)
    penalties = [spec.checked(other) for other in penalties]
    observed = Observed(spec)
    score = Metric(metric, observed)
    made = make_folds(folds, observed, X, groups, stratify, seed)
    score.check_defined([fold.test for fold in made])
    unscored_rows: set[int] = set()
    with closing(bar):
        while True:
            comparison = Comparison(spec, made, score, grid, max_features, keep, bar)
            candidates = comparison.run(penalties, refit_weights)
            overflowing = cautions.overflowing_rows(candidates)
            if not overflowing:
                break
            # Every candidate must be scored on the same rows at every lambda. This is rare enough to start again.
            unscored_rows |= overflowing
            score.weights[list(overflowing)] = 0

    vanished = comparison.vanished()
    skipped = comparison.subsets.report(len(made))
    skipped += tuple(f"row {row}: its held-out {score.name} overflows" for row in sorted(unscored_rows))
    skipped += tuple(f"{label}: no refit exists in every fold" for label in vanished)
    labels = fold_of_each_row(made, len(observed.weights))
    repeats = repeat_of_each_fold(made, observed.weights) if labels is None else None
    results = [replace(cv, skipped=skipped, folds=labels, fold_repeats=repeats) for cv in comparison.finished()]
    winner = min(results, key=lambda cv: cv.error.min())
    result = replace(winner, rivals=tuple(cv for cv in results if cv is not winner))

    worst = np.concatenate([np.fmax.reduce([cv.path.gap, *cv.fold_gaps]) for cv in results])
    warn_if_unconverged(np.concatenate([cv.lambdas for cv in results]), worst, spec.tol, " in some fit")
    cautions.warn_of_outliers(candidates, unscored_rows)
    cautions.warn_of_unseen_classes(observed, {number: made[number] for number in comparison.scored_folds()})
    cautions.warn_of_missing_refits(result, vanished)
    cautions.warn_if_grid_ended_early(result, grid)
    return result


def _penalties(penalty: Any) -> list[Penalty]:
    penalties = list(penalty) if isinstance(penalty, list | tuple) and penalty else [penalty]
    for each in penalties:
        check_penalty(each)
    return penalties


def _refit_weights(relax: Any) -> list[float]:
    """Rising, so that the first path is the longest, and ties go to the fit that is relaxed least."""
    if isinstance(relax, bool | np.bool_) and relax:
        return list(RELAXATIONS)
    given = list(relax) if isinstance(relax, list | tuple | np.ndarray) and np.size(relax) else [relax]
    return sorted({checks.share("relax", weight) for weight in given})
