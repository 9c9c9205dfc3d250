"""The fitted models along a grid of lambdas."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from bgpath import checks
from bgpath._common import frames
from bgpath._results import by_group, criteria
from bgpath._results.covariates import n_covariate_coefficients
from bgpath._results.fitted import Fitted
from bgpath._results.prediction import Coefficients, Reals
from bgpath._results.solution import Solution
from bgpath._results.work import Work
from bgpath.errors import InputError

_BY_LAMBDA = ("lambdas", "intercept", "gap", "deviance_ratio", "tau")
_COMMON = tuple(field.name for field in fields(Fitted))


@dataclass(frozen=True, eq=False, repr=False)
class Path(Fitted):
    """The models at K falling lambdas, in the units of the user's X and y. `path[k]` is one of them, a `Solution`.

    Attributes
    ----------
    lambdas : array of shape (K,)
    coef : csr_array of shape (K, d)
        For the multinomial and multigaussian families, a tuple with one for each output.
    intercept : array of shape (K,), or (K, outputs)
    covariate_coef : array of shape (K, q) or (K, outputs, q), or None
        For the `covariate_names`. Covariates are not features, and only the degrees of freedom count them.
    gap : array of shape (K,)
        Proved bounds on the objective's excess over its minimum, as shares of the null objective. For MCP and
        SCAD the objective is that of each model's convex step: the lasso whose weights are the penalty's slopes there.
    stationarity : array of shape (K,), or None
        For MCP and SCAD, bounds on the error in any column's optimality condition, as fractions of lambda.
    adaptive_weights : array of shape (d,), or None
        For the adaptive lasso, what its pilot multiplied each column's penalty by. Infinity leaves a column out.
    converged : array of shape (K,)
        Whether `gap <= tol`.
    deviance_ratio : array of shape (K,)
        The share of `null_deviance` that is explained.
    tau : array of shape (K,)
        f(|w|) - f(0), as the objective has it.
    n_nonzero, n_coefficients, degrees_of_freedom : arrays of shape (K,)
        The features in use, the non-zero coefficients, and the effective degrees of freedom.
    groups : Groups or None
        Those of a `GroupLasso` or a `SparseGroup`. The next three need them.
    used_groups, group_norms : csr_arrays of shape (K, G)
        Whether each model uses each group, and `Solution.group_norms` for each model.
    n_groups : array of shape (K,)
    stop_reason : str
        "grid", "deviance", "max_features", "memory", "no refit", "separation", "null" or "patience"; or "unfinished",
        for a checkpoint or a path that was interrupted.
    family : str
        The name of `family_object`, which is the `Family` without any arguments by row.
    penalty : str
    relax : float
        The share of the unpenalised refit in each model.
    feature_names, classes, outputs
        The labels of X's columns, of a categorical y, and of the members of a tuple `coef`; or None.
    baseline : Baseline or None
        A Cox model's baseline hazards.
    work : Work or None
        The passes over X and the solver's steps that it took. None in a file of format version 1.
    """

    lambdas: Reals
    coef: Any
    intercept: Reals
    gap: Reals
    deviance_ratio: Reals
    tau: Reals
    stop_reason: str
    # The degrees of freedom, or until their first use what works them out. None counts the non-zero coefficients.
    effective_df: Reals | Callable[[Path], Reals] | None = None
    work: Work | None = None
    stationarity: Reals | None = None

    @property
    def _by_lambda(self) -> tuple[str, ...]:
        return (*_BY_LAMBDA, *(name for name in ("stationarity", "covariate_coef") if getattr(self, name) is not None))

    @property
    def by_class(self) -> tuple[sp.csr_array, ...]:
        """`coef` as a tuple, whatever the family."""
        return self.coef if isinstance(self.coef, tuple) else (self.coef,)

    @property
    def converged(self) -> NDArray[np.bool_]:
        return self.gap <= self.tol

    @property
    def used(self) -> sp.csr_array:
        """Whether any output uses each feature, of shape (K, d)."""
        first, *others = self.by_class
        return sum(map(abs, others), abs(first)).astype(bool)

    @property
    def n_nonzero(self) -> NDArray[np.int64]:
        """The features that each model uses, for any output."""
        return np.diff(self.used.indptr).astype(np.int64)

    @property
    def used_groups(self) -> sp.csr_array:
        return by_group.groups_of(self.schema).counts(self.used).astype(bool)

    @property
    def n_groups(self) -> NDArray[np.int64]:
        return np.diff(self.used_groups.indptr).astype(np.int64)

    @property
    def group_norms(self) -> sp.csr_array:
        return by_group.groups_of(self.schema).norms(self.by_class)

    @property
    def n_coefficients(self) -> NDArray[np.int64]:
        """The non-zero coefficients of each model, in all outputs together."""
        return np.sum([np.diff(matrix.indptr) for matrix in self.by_class], axis=0)

    @property
    def degrees_of_freedom(self) -> Reals:
        """Each model's effective degrees of freedom, without the intercept. NaN where they cannot be worked out."""
        self.complete()
        if self.effective_df is not None:
            return np.array(self.effective_df, np.float64)
        return self.n_coefficients + n_covariate_coefficients(self)

    def _n_outputs(self) -> int | None:
        return len(self.coef) if isinstance(self.coef, tuple) else None

    def complete(self) -> None:
        if callable(compute := self.effective_df):
            object.__setattr__(self, "effective_df", compute(self))  # which lets go of the data

    def head(self, count: int) -> Path:
        """The first `count` models."""
        return self._part(slice(count))

    def _part(self, models: slice) -> Path:
        cut = {name: getattr(self, name)[models] for name in self._by_lambda}
        if isinstance(self.effective_df, np.ndarray):
            cut["effective_df"] = self.effective_df[models]
        coef = tuple(matrix[models] for matrix in self.by_class)
        baseline = self.baseline and replace(self.baseline, log_steps=self.baseline.log_steps[models])
        return replace(self, coef=coef if isinstance(self.coef, tuple) else coef[0], baseline=baseline, **cut)

    def __len__(self) -> int:
        return len(self.lambdas)

    def __iter__(self) -> Iterator[Solution]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, k: int) -> Solution:
        k = range(len(self))[operator.index(k)]
        return self._blend({k: 1.0}, self.lambdas.item(k), self.gap.item(k), self.tau.item(k))

    def at(self, lam: float) -> Solution:
        """The model at `lam`, interpolated linearly between its neighbours on the grid.

        An interpolated model is not a proved one, so its gap is NaN. `bgpath.fit` solves any lambda exactly.
        """
        lam = checks.number("lam", lam, closed=True)
        if not len(self) or not self.lambdas[-1] <= lam <= self.lambdas[0]:
            raise InputError(f"lam = {lam:g} is outside this path, {self._range()}; bgpath.fit solves any lambda")
        k = int(np.count_nonzero(self.lambdas > lam))
        if self.lambdas[k] == lam:
            return self[k]
        share = (lam - self.lambdas[k]) / (self.lambdas[k - 1] - self.lambdas[k])
        return self._blend({k - 1: share, k: 1 - share}, lam, np.nan, np.nan)

    def _blend(self, shares: dict[int, float], lam: float, gap: float, tau: float) -> Solution:
        """`shares` are the weights of some models, by their places."""

        def blended(by_lambda: Reals) -> Any:
            return sum([share * by_lambda[row] for row, share in shares.items()])

        by_class = self.by_class
        coef = np.zeros((len(by_class), by_class[0].shape[1]))
        for output, matrix in enumerate(by_class):
            for row, share in shares.items():
                entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
                coef[output][matrix.indices[entries]] += share * matrix.data[entries]
        intercept = blended(self.intercept)
        ratio = float(blended(self.deviance_ratio))
        common = {name: getattr(self, name) for name in _COMMON}
        if self.baseline is not None:
            common["baseline"] = replace(self.baseline, log_steps=blended(self.baseline.log_steps)[None])
        if self.covariate_coef is not None:
            common["covariate_coef"] = blended(self.covariate_coef)
        if self.stationarity is not None:  # like the gap, it is known only on the grid
            common["stationarity"] = float(blended(self.stationarity)) if len(shares) == 1 else np.nan
        if not isinstance(self.coef, tuple):
            coef = coef[0]
            intercept = float(intercept)
        return Solution(lam=lam, coef=coef, intercept=intercept, gap=gap, deviance_ratio=ratio, tau=tau, **common)

    def _coefficients(self) -> Coefficients:
        return Coefficients.of_path(self.by_class, self.intercept)

    def predict(
        self,
        X: Any,
        offset: ArrayLike | None = None,
        scale: str = "response",
        *,
        covariates: Any = None,
        unseen: str = "refuse",
        absent: str = "refuse",
    ) -> NDArray[Any]:
        """Predictions of every model. The parameters are those of `Solution.predict`.

        Returns
        -------
        array of shape (n, K), or (n, K, outputs) if there are several and `scale` is not "class"
        """
        return self._predict(X, offset, scale, unseen, absent, covariates)

    def survival(
        self,
        X: Any,
        times: ArrayLike,
        offset: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        *,
        covariates: Any = None,
        unseen: str = "refuse",
        absent: str = "refuse",
    ) -> Reals:
        """For a Cox model, each row's probability of outliving each time, of shape (n, K, times)."""
        return self._survival(X, times, {"offset": offset, "strata": strata}, unseen, absent, covariates)

    def criterion(self, name: str = "bic", *, gamma: float = 1.0, sigma: float | None = None) -> Reals:
        """The "aic", "bic" or "ebic" of each model. `gamma` is the EBIC's, and `sigma` a known Gaussian noise level."""
        return criteria.scores(self, name, gamma, sigma)

    def best(self, criterion: str = "bic", *, gamma: float = 1.0, sigma: float | None = None) -> Solution:
        """The model with the least `criterion`, among those with at most one degree of freedom for every two rows."""
        return self[criteria.choose(self, criterion, gamma, sigma)]

    def table(self, by: str = "lambda") -> Any:
        """A pandas frame with a row for each "lambda", or for each "group" that enters."""
        if by_group.is_by_group(by, "lambda"):
            return by_group.path_table(self)
        shown = {name: getattr(self, name) for name in ("n_nonzero", "deviance_ratio", "tau", "gap", "converged")}
        if self.stationarity is not None:
            shown["stationarity"] = self.stationarity
        return frames.table({"lambda": self.lambdas} | shown)

    def plot(
        self, ax: Any = None, *, labels: int = 10, against: str = "lambda", of_class: Any = None, by: str = "feature"
    ) -> Any:
        """Draw the coefficients against "lambda", "tau" or "deviance", and return the matplotlib axes.

        The `labels` features that enter first are named. A path with several outputs gets axes for each, or for
        the one of `outputs` that `of_class` names. With `by="group"`, each line is a group's norm.
        """
        from bgpath import plots

        return plots.path(self, ax, labels, against, of_class, by)

    def check(self) -> None:
        self._check_names(self.by_class[0].shape[1])
        arrays = *(getattr(self, name) for name in self._by_lambda), *self.by_class
        if self.effective_df is not None:
            arrays += (self.effective_df,)
        if len({array.shape[:1] for array in arrays}) > 1 or any(array.dtype != np.float64 for array in arrays):
            raise ValueError("its arrays do not hold one number for each lambda")

    def _range(self) -> str:
        return f"from {self.lambdas[0]:.4g} to {self.lambdas[-1]:.4g}" if len(self) else "which is empty"

    def __repr__(self) -> str:
        return (
            f"<Path: {self.outcome}, {self.label}, {len(self)} lambdas {self._range()}, up to "
            f"{self.n_nonzero.max(initial=0):,} of {self.by_class[0].shape[1]:,} features, "
            f"worst gap {self.gap.max(initial=0):.1e}{', unfinished' * (self.stop_reason == 'unfinished')}>"
        )


def join_paths(first: Path, second: Path) -> Path:
    """The second goes on where the first ends, and gives all that does not go by lambda."""
    joined: dict[str, Any] = {
        name: np.concatenate((getattr(first, name), getattr(second, name))) for name in first._by_lambda
    }
    coef = tuple(sp.vstack(pair, format="csr") for pair in zip(first.by_class, second.by_class, strict=True))
    baseline = None
    if first.baseline and second.baseline:
        baseline = replace(first.baseline, log_steps=np.vstack((first.baseline.log_steps, second.baseline.log_steps)))
    return replace(second, coef=coef if isinstance(second.coef, tuple) else coef[0], baseline=baseline, **joined)
