"""What cross-validation returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bgpath import checks, frames
from bgpath.archive import Storable
from bgpath.prediction import Reals
from bgpath.results import Path, Solution
from bgpath.selection.metrics import HIGHER_IS_BETTER


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Storable):
    """The held-out scores along a path. Of several penalties or relaxations, it is the one that scored best."""

    path: Path  # fitted on all rows
    metric: str
    fold_scores: Reals  # (folds, K); a fold that was left out has NaN
    fold_gaps: Reals  # (folds, K)
    fold_weights: Reals  # each fold's share of the weight
    folds: NDArray[np.int64] | None  # the fold that tests each row, or -1; None if a row is tested twice
    skipped: tuple[str, ...] = ()  # why folds were left out
    predictions: Reals | None = None  # out of fold and on the response scale, if they were asked for
    rivals: tuple[CrossValidation, ...] = ()  # the other candidates
    position: int = 0  # among the candidates

    @property
    def lambdas(self) -> Reals:
        return self.path.lambdas

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.path.feature_names

    @property
    def candidates(self) -> tuple[CrossValidation, ...]:
        """This result and its rivals, by penalty and then by relaxation."""
        return tuple(sorted((self, *self.rivals), key=lambda candidate: candidate.position))

    @property
    def _scored(self) -> NDArray[np.bool_]:
        return np.isnan(self.fold_scores).sum(axis=1) < len(self.path)

    @property
    def mean(self) -> Reals:
        return np.average(self.fold_scores[self._scored], axis=0, weights=self.fold_weights[self._scored])

    @property
    def se(self) -> Reals:
        """The standard error of `mean`, from its spread over folds. NaN if there is only one."""
        weights, mean = self.fold_weights[self._scored], self.mean
        with np.errstate(invalid="ignore"):  # for an infinite score
            unit = np.abs(mean).clip(1e-300)  # so that no square overflows
            variance = np.average(((self.fold_scores[self._scored] - mean) / unit) ** 2, axis=0, weights=weights)
        return unit * np.sqrt(variance / (len(weights) - 1 or np.nan))

    @property
    def converged(self) -> NDArray[np.bool_]:
        """For each lambda, whether the fit on all rows and those of every fold did."""
        return self.path.converged & (self.fold_gaps[self._scored] <= self.path.tol).all(axis=0)

    @property
    def error(self) -> Reals:
        """`mean`, negated if higher is better."""
        return -self.mean if self.metric in HIGHER_IS_BETTER else self.mean

    def index(self, rule: str = "1se") -> int:
        """The place of the largest lambda whose score is the best ("min") or within a standard error of it ("1se")."""
        error = self.error
        best = int(error.argmin())
        if checks.choice("rule", rule, ("min", "1se")) == "min":
            return best
        return int(np.argmax(error <= error[best] + np.nan_to_num(self.se[best])))

    @property
    def lambda_min(self) -> float:
        return float(self.lambdas[self.index("min")])

    @property
    def lambda_1se(self) -> float:
        return float(self.lambdas[self.index("1se")])

    def best(self, rule: str = "1se") -> Solution:
        """The model at `lambda_1se`, or for "min" at `lambda_min`."""
        return self.path[self.index(rule)]

    def predict(
        self, X: Any, offset: ArrayLike | None = None, scale: str = "response", *, rule: str = "1se"
    ) -> NDArray[Any]:
        return self.best(rule).predict(X, offset, scale)

    def table(self) -> Any:
        """A pandas frame with a row for each lambda."""
        columns = {"lambda": self.lambdas, "n_nonzero": self.path.n_nonzero, "mean": self.mean, "se": self.se}
        return frames.table(columns | {"converged": self.converged})

    def summary(self) -> Any:
        """A pandas frame with a row for each candidate and rule."""
        rows = [(cv, rule, cv.index(rule)) for cv in self.candidates for rule in ("min", "1se")]
        return frames.table(
            {
                "penalty": [cv.path.penalty for cv, _, _ in rows],
                "relax": [cv.path.relax for cv, _, _ in rows],
                "rule": [rule for _, rule, _ in rows],
                "lambda": [cv.lambdas[k] for cv, _, k in rows],
                "n_nonzero": [cv.path.n_nonzero[k] for cv, _, k in rows],
                "mean": [cv.mean[k] for cv, _, k in rows],
                "se": [cv.se[k] for cv, _, k in rows],
            }
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve, its standard errors, both lambdas and any rivals, and return the matplotlib axes."""
        from bgpath import plots

        return plots.cross_validation(self, ax)

    def check(self) -> None:
        if not isinstance(self.path, Path) or not all(isinstance(rival, CrossValidation) for rival in self.rivals):
            raise ValueError("its parts are of the wrong kinds")
        if not self.fold_scores.shape == self.fold_gaps.shape == (len(self.fold_weights), len(self.path)):
            raise ValueError("it does not hold one score for each fold and lambda")
        if not self._scored.any():
            raise ValueError("it holds no scores")

    def __repr__(self) -> str:
        head = f"<CrossValidation: {self.path.family}, {self.path.label}, {self._scored.sum()} folds"
        lines = [head + (f", the best of {len(self.candidates)} candidates" if self.rivals else "")]
        for rule in ("min", "1se"):
            k = self.index(rule)
            lines.append(
                f"  lambda_{rule} {self.lambdas[k]:<9.4g} {self.metric} {self.mean[k]:.4g} (se {self.se[k]:.2g}), "
                f"{self.path.n_nonzero[k]:,} features"
            )
        if 0 < self.index("min") == len(self.path) - 1:
            lines.append("  the best score is at the last lambda, so a smaller one may do better")
        if not self.converged.all():
            lines.append(f"  {np.count_nonzero(~self.converged)} lambdas did not converge in every fit")
        return "\n".join([*lines, *(f"  left out {reason}" for reason in self.skipped)]) + ">"
