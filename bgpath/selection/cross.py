"""Cross-validation. A fold is a vector of weights over one prepared design."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bgpath import checks
from bgpath.errors import InputError
from bgpath.fitting import warn_if_unconverged
from bgpath.grid import Grid
from bgpath.penalties import L1, Penalty
from bgpath.posing import check_penalty
from bgpath.prediction import Reals, linear_predictor
from bgpath.progress import Progress
from bgpath.recorder import Recorder
from bgpath.results import Path
from bgpath.runtime.jit import Indices, Vector
from bgpath.selection.curves import CrossValidation
from bgpath.selection.folds import Fold, make_folds
from bgpath.selection.metrics import Metric, Observed, in_all_classes
from bgpath.selection.subsets import Subsets
from bgpath.task import Task
from bgpath.tracing import trace_paths

_LASSO = L1()
RELAXATIONS = (0.0, 0.25, 0.5, 0.75, 1.0)


class _Tested(NamedTuple):
    """One candidate's path, in one fold."""

    scores: Vector
    gaps: Vector
    predictions: Reals | None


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

    Parameters
    ----------
    penalty : Penalty, or a list of them
        Several are compared on the same folds. The result is the best one's, with the others as its `rivals`.
    folds : int, labels of shape (n,), a scikit-learn splitter, or pairs of training and test rows
    metric : "deviance", "mse", "mae", "misclassification", "auc" or "c_index"
    groups : labels of shape (n,), optional
        Rows with one label stay in one fold.
    stratify : bool
        Whether random folds share out classes, events and non-zero counts evenly.
    seed : int
        Decides the random folds.
    relax : bool, float or a list of floats
        The shares of the unpenalised refit to compare. True tries 0, 0.25, 0.5, 0.75 and 1.
    keep_predictions : bool
        Whether to keep each row's out-of-fold prediction at every lambda.
    """
    penalties, shares = _penalties(penalty), _shares(relax)
    grid, bar = Grid(lambdas, n_lambdas, lambda_min_ratio), Progress(progress)
    keep = checks.flag("keep_predictions", keep_predictions)
    max_features = None if max_features is None else checks.count("max_features", max_features, least=0)
    task = Task(X, y, penalties[0], **options)
    for other in penalties:
        other.check_size(task.problem.design.shape[1])
    observed = Observed(task)
    score, made = Metric(metric, observed), make_folds(folds, observed, y, groups, stratify, seed)
    score.check_defined([fold.test for fold in made])
    subsets = Subsets(task, "fold")
    paths: list[list[Path]] = []  # on all rows, by penalty and share

    def watch(recorder: Recorder) -> None:
        subsets.check()
        bar.show(recorder)

    def training(number: int) -> Vector:
        return made[number].training_weights(observed.weights)

    def test(number: int, part: Task) -> list[_Tested]:
        tested = []
        for each, (whole, *_) in zip(penalties, paths, strict=True):
            part = part.with_penalty(each)
            for path in trace_paths(part, subsets.null(part), whole.lambdas, relax=shares, watch=watch):
                tested.append(_test(task, part, path, score, made[number].test, training(number), keep))
        return tested

    with closing(bar):
        for each in map(task.with_penalty, penalties):
            null = each.null()
            steps = grid.lambdas(null)
            bar.total = len(steps) * len(penalties) * (len(made) + 1)
            limits: dict[str, Any] = {"max_features": max_features, "automatic": grid.automatic}
            paths.append(trace_paths(each, null, steps, relax=shares, watch=watch, **limits))
            del null  # its copy of the working columns
            if not len(paths[-1][0]):
                raise InputError(f"the path of {each.problem.penalty} is empty: it ends by {paths[-1][0].stop_reason}")
        bar.total = sum(len(group[0]) for group in paths) * (len(made) + 1)
        tested = subsets.map(test, training, len(made), int(max(group[0].n_nonzero.max() for group in paths)))
    return _compare([path for group in paths for path in group], tested, made, observed, score.name, subsets)


def _penalties(penalty: Any) -> list[Penalty]:
    penalties = list(penalty) if isinstance(penalty, list | tuple) and penalty else [penalty]
    for each in penalties:
        check_penalty(each)
    return penalties


def _shares(relax: Any) -> list[float]:
    """Rising, so that the first path is the longest, and ties go to the fit that is relaxed least."""
    if isinstance(relax, bool | np.bool_) and relax:
        return list(RELAXATIONS)
    given = list(relax) if isinstance(relax, list | tuple | np.ndarray) and np.size(relax) else [relax]
    return sorted({checks.share("relax", share) for share in given})


def _test(task: Task, part: Task, path: Path, score: Metric, test: Indices, training: Vector, keep: bool) -> _Tested:
    def link(rows: Indices) -> Reals:
        eta = linear_predictor(task.problem.design, path.by_class, path.intercept, part.options.get("offset"), rows)
        return in_all_classes(eta, path.classes, task.problem.response.classes)

    if not len(path):
        return _Tested(path.gap, path.gap, None)
    with np.errstate(over="ignore"):
        return _Tested(score(link, test, training), path.gap, task.family.mean(link(test)) if keep else None)


def _compare(
    paths: list[Path], tested: dict[int, list[_Tested]], folds: list[Fold], observed: Observed, metric: str,
    subsets: Subsets,
) -> CrossValidation:  # fmt: skip
    n, weights = len(observed.weights), np.array([observed.weights[fold.test].sum() for fold in folds])
    for number, (first, *_) in list(tested.items()):
        if len(first.scores) and np.isnan(first.scores).all():
            subsets.skipped[number] = f"its test rows hold no pair that {metric} can compare"
            del tested[number]
    if not tested:
        raise InputError(f"no fold can be both fitted and scored by {metric}; use fewer folds, or the deviance")
    skipped, labels, candidates = subsets.report(len(folds)), _labels(folds, n), []
    for position, path in enumerate(paths):
        results = {number: row[position] for number, row in tested.items()}
        count = min(len(path), *(len(result.scores) for result in results.values()))
        if not count:  # no refit exists, even at the first lambda
            continue
        path = path if count == len(path) else replace(path.head(count), stop_reason="no refit")
        scores, gaps = np.full((2, len(folds), count), np.nan)
        for number, result in results.items():
            scores[number], gaps[number] = result.scores[:count], result.gaps[:count]
        kept = [(folds[f].test, r.predictions[:, :count]) for f, r in results.items() if r.predictions is not None]
        predictions = _out_of_fold(kept, n) if kept else None
        candidates.append(
            CrossValidation(path, metric, scores, gaps, weights, labels, skipped, predictions, position=position)
        )
    if not candidates:
        raise InputError("no model on this path has an unpenalised refit in every fold, so none can be relaxed")
    worst = np.concatenate([np.fmax.reduce([cv.path.gap, *cv.fold_gaps]) for cv in candidates])
    warn_if_unconverged(np.concatenate([cv.lambdas for cv in candidates]), worst, paths[0].tol, " in some fit")
    winner = min(candidates, key=lambda cv: cv.error.min())
    return replace(winner, rivals=tuple(cv for cv in candidates if cv is not winner))


def _labels(folds: list[Fold], n: int) -> NDArray[np.int64] | None:
    labels = np.full(n, -1)
    for number, fold in enumerate(folds):
        if (labels[fold.test] >= 0).any():
            return None
        labels[fold.test] = number
    return labels


def _out_of_fold(parts: list[tuple[Indices, Reals]], n: int) -> Reals:
    """The mean over the folds that tested each row, or NaN if none did."""
    total, times = np.zeros((n, *parts[0][1].shape[1:])), np.zeros(n)
    for rows, predictions in parts:
        total[rows] += predictions
        times[rows] += 1
    return (total.T / np.where(times > 0, times, np.nan)).T
