"""What `cross_validate` and `validate` share: the candidates that are asked for, and the choice between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np

from bgpath import checks
from bgpath._fitting.grid import Grid
from bgpath._fitting.paths import warn_if_unconverged
from bgpath._selection import cautions
from bgpath._selection.cautions import Candidate
from bgpath._selection.curves import CrossValidation
from bgpath._selection.metrics import Metric
from bgpath.errors import InputError
from bgpath.interfaces.penalty import Penalty
from bgpath.interfaces.penalty_check import check_penalty

RELAXATIONS = (0.0, 0.25, 0.5, 0.75, 1.0)


class _Runner(Protocol):
    def run(self, penalties: list[Penalty], relax: list[float]) -> list[Candidate]: ...


Runner = TypeVar("Runner", bound=_Runner)


def penalty_list(penalty: Any) -> list[Penalty]:
    penalties = list(penalty) if isinstance(penalty, list | tuple) and penalty else [penalty]
    for each in penalties:
        check_penalty(each)
    return penalties


def refit_weights(relax: Any) -> list[float]:
    """Rising, so that the first path is the longest, and ties go to the fit that is relaxed least."""
    if isinstance(relax, bool | np.bool_) and relax:
        return list(RELAXATIONS)
    given = list(relax) if isinstance(relax, list | tuple | np.ndarray) and np.size(relax) else [relax]
    return sorted({checks.share("relax", weight) for weight in given})


def compare(
    new_runner: Callable[[], Runner], score: Metric, penalties: list[Penalty], relax: list[float]
) -> tuple[Runner, list[Candidate], set[int]]:
    """Fit and score every candidate. The rows whose loss overflows lose their weight in `score`, and are returned."""
    unscored_rows: set[int] = set()
    while True:
        runner = new_runner()
        candidates = runner.run(penalties, relax)
        if not candidates:
            raise InputError("no model on this path has an unpenalised refit in every fold, so none can be relaxed")
        overflowing = cautions.overflowing_rows(candidates)
        if not overflowing:
            return runner, candidates, unscored_rows
        # Every candidate must be scored on the same rows at every lambda. This is rare enough to start again.
        unscored_rows |= overflowing
        score.weights[list(overflowing)] = 0


def best_of(
    results: list[CrossValidation],
    candidates: list[Candidate],
    unscored_rows: set[int],
    vanished: list[str],
    grid: Grid,
) -> CrossValidation:
    """The result with the best score, with the others as its rivals. It warns of anything that spoils the choice."""
    skipped = tuple(f"row {row}: its held-out {results[0].metric} overflows" for row in sorted(unscored_rows))
    skipped += tuple(f"{label}: no refit exists in every fold" for label in vanished)
    results = [replace(cv, skipped=cv.skipped + skipped) for cv in results]
    winner = min(results, key=lambda cv: cv.error.min())
    result = replace(winner, rivals=tuple(cv for cv in results if cv is not winner))

    worst = np.concatenate([np.fmax.reduce([cv.path.gap, *cv.fold_gaps]) for cv in results])
    warn_if_unconverged(np.concatenate([cv.lambdas for cv in results]), worst, result.path.tol, " in some fit")
    cautions.warn_of_outliers(candidates, unscored_rows)
    cautions.warn_of_missing_refits(result, vanished)
    cautions.warn_if_grid_ended_early(result, grid)
    return result
