"""What cross-validation has found so far for one penalty. It grows as the grid does."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath._fitting.spec import FitSpec
from bgpath._results.path import Path, join_paths
from bgpath._results.prediction import Reals
from bgpath._selection.metrics import Scores
from bgpath._solver.path import Start
from bgpath.interfaces.penalty import Penalty


class Tested(NamedTuple):
    """One candidate's path, in one fold."""

    scores: Scores
    gaps: Vector
    predictions: Reals | None

    def followed_by(self, other: Tested) -> Tested:
        predictions = self.predictions
        if predictions is not None and other.predictions is not None:
            predictions = np.concatenate((predictions, other.predictions), axis=1)
        return Tested(self.scores.followed_by(other.scores), np.concatenate((self.gaps, other.gaps)), predictions)


class Trial:
    """A penalty's paths on all rows, and their scores in each fold. Each weight of the refit is one candidate."""

    def __init__(self, spec: FitSpec, grid: Vector, penalised: Path, paths: list[Path]) -> None:
        self.spec = spec
        self.grid = grid  # every lambda that the paths may come to
        self.penalised = penalised  # the path that is not relaxed, whether or not that is a candidate
        self.paths = {path.relax: path for path in paths}
        self.tested: dict[float, dict[int, Tested]] = {relax: {} for relax in self.paths}  # by `relax` and fold
        self.fold_ends: dict[int, Start] = {}  # for each fold, the solution to go on from
        self.fold_penalties: dict[int, Penalty] = {}  # and the penalty, as its own pilot made it

    def _joined(self, first: Path, second: Path) -> Path:
        used = np.union1d(first.schema.used, second.schema.used)
        return replace(join_paths(first, second), schema=self.spec.schema_for(used))

    def extend(self, penalised: Path, paths: list[Path]) -> None:
        self.penalised = self._joined(self.penalised, penalised)
        for path in paths:
            self.paths[path.relax] = self._joined(self.paths[path.relax], path) if path.relax else self.penalised

    def record(self, relax: float, fold: int, tested: Tested) -> None:
        by_fold = self.tested[relax]
        by_fold[fold] = by_fold[fold].followed_by(tested) if fold in by_fold else tested

    def scored_path(self, relax: float, folds: list[int]) -> Path:
        """As much of a candidate's path as all of these folds have a model for."""
        path = self.paths[relax]
        count = min(len(self.tested[relax][fold].gaps) for fold in folds)
        return path if count >= len(path) else replace(path.head(count), stop_reason="no refit")


@dataclass
class Block:
    """Some lambdas of one penalty, to be solved on all rows and in every fold. The fit on all rows fills it in."""

    spec: FitSpec
    relax: list[float]
    trial: Trial | None = None  # the one that it extends; or that it starts, once it has `paths`
    lambdas: Vector | None = None  # known once there is a null model
    paths: list[Path] | None = None  # on all rows, for each of `relax`; they may end before `lambdas` do
    suits_gram: bool = False  # whether its folds are to be tried on their Gram matrices
    finished_folds: set[int] = field(default_factory=set)

    def is_covered_by(self, count: int) -> bool:
        """Whether the path on all rows is known to have no more than this many lambdas."""
        return self.paths is not None and len(self.paths[0]) <= count


def out_of_fold(parts: list[tuple[Indices, Reals]], n: int) -> Reals:
    """From each fold's test rows and predictions: the mean over the folds that tested each row, or NaN if none did."""
    total = np.zeros((n, *parts[0][1].shape[1:]))
    times = np.zeros(n)
    for rows, predictions in parts:
        total[rows] += predictions
        times[rows] += 1
    return (total.T / np.where(times > 0, times, np.nan)).T
