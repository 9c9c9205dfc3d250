"""One fitted model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from bgpath._common import frames
from bgpath._results.by_group import groups_of, is_by_group
from bgpath._results.covariates import with_covariate_rows
from bgpath._results.fitted import Fitted
from bgpath._results.prediction import Coefficients, Reals

_TIED = 1e-12  # magnitudes that the solver tied differ by no more than the rounding of a change of units


def _clusters(sizes: Reals) -> list[Any]:
    order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
    edges = np.flatnonzero(sizes[order[1:]] < sizes[order[:-1]] * (1 - _TIED)) + 1
    return [np.sort(cluster) for cluster in np.split(order, edges) if len(cluster)]


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Fitted):
    """The model at one lambda, in the units of the user's X and y.

    Attributes
    ----------
    lam : float
    coef : array of shape (d,), or (outputs, d) for the multinomial and multigaussian families
    intercept : float, or array of shape (outputs,)
    covariate_coef : array of shape (q,) or (outputs, q), or None
        For the `covariate_names`. Covariates are not features, and so are never in `support`.
    gap : float
        A proved bound on the objective's excess over its minimum, as a share of the null objective.
    converged : bool
        Whether `gap <= tol`.
    deviance_ratio : float
        The share of `null_deviance` that is explained.
    tau : float
        f(|w|) - f(0), as the objective has it.
    stationarity, adaptive_weights
        As for a `Path`.
    support, selected
        The numbers and the names of the features in use.
    groups : Groups or None
        Those of a `GroupLasso` or a `SparseGroup`. The next two need them.
    selected_groups : list
        The labels of the groups in use.
    group_norms : array of shape (G,)
        Each group's norm as the penalty sees it, before its weight. For `GroupLasso` that is the root mean square of
        its centred contribution to the linear predictor. The squares of several outputs are added.
    family : str
        The name of `family_object`, which is the `Family` without any arguments by row.
    penalty : str
    relax : float
        The share of the unpenalised refit.
    feature_names, classes, outputs
        The labels of X's columns, of a categorical y, and of the rows of a two-dimensional `coef`; or None.
    baseline : Baseline or None
        A Cox model's baseline hazard.
    """

    lam: float
    coef: Reals
    intercept: Any
    gap: float
    deviance_ratio: float
    tau: float
    stationarity: float | None = None

    @property
    def converged(self) -> bool:
        return bool(self.gap <= self.tol)

    @property
    def support(self) -> NDArray[np.intp]:
        """The columns with a non-zero coefficient, for any output."""
        return np.flatnonzero(np.atleast_2d(self.coef).any(axis=0))

    @property
    def selected(self) -> list[str]:
        """The names of the columns in `support`."""
        return frames.labels(self.feature_names, self.support)

    @property
    def selected_groups(self) -> list[Any]:
        groups = groups_of(self.schema)
        return list(groups.labels[np.unique(groups.of_feature[self.support])].tolist())

    @property
    def group_norms(self) -> Reals:
        by_output = tuple(sp.csr_array(coef[None]) for coef in np.atleast_2d(self.coef))
        return groups_of(self.schema).norms(by_output).toarray()[0]

    def clusters(self) -> list[Any]:
        """The sets of penalised columns whose magnitudes are tied, as `SortedL1` ties them, the largest first.

        If the penalty acts on several outputs apart, there is such a list for each. If they are grouped, a column's
        magnitude is its norm over them.
        """
        sizes = np.abs(self.coef) * (1 if self.units is None else self.units)
        if sizes.ndim == 1:
            return _clusters(sizes)
        if self.family_object.grouped:
            return _clusters(np.hypot.reduce(sizes, axis=0))
        return [_clusters(output_sizes) for output_sizes in sizes]

    def table(self, by: str = "feature") -> Any:
        """A pandas frame of the features in use and their coefficients, with a column for each output.

        Any covariates come first, and the column "covariate" marks them.
        With `by="group"` it has the groups in use: each one's features, how many of those are in use, and its norm.
        """
        support = self.support
        if is_by_group(by):
            groups = groups_of(self.schema)
            places, n_nonzero = np.unique(groups.of_feature[support], return_counts=True)
            sizes = {"n_features": groups.n_features[places], "n_nonzero": n_nonzero, "norm": self.group_norms[places]}
            return frames.table({"group": groups.labels[places]} | sizes)
        titles = ["coef"] if self.outputs is None else [f"coef_{label}" for label in self.outputs]
        by_output = dict(zip(titles, np.atleast_2d(self.coef)[:, support], strict=True))
        return frames.table(with_covariate_rows({"feature": self.selected, "column": support} | by_output, self))

    def _n_outputs(self) -> int | None:
        return len(self.coef) if self.coef.ndim == 2 else None

    def check(self) -> None:
        if self.coef.dtype != np.float64 or self.coef.shape[:-1] != np.shape(self.intercept):
            raise ValueError("its coefficients do not fit its intercept")
        self._check_names(self.coef.shape[-1])

    def _coefficients(self) -> Coefficients:
        return Coefficients.of_solution(self.coef, self.intercept)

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
        """A prediction for each row of X.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            Only the columns in use are needed: by name if both X and the model have names.
        offset : number, or array of shape (n,) or (n, outputs)
            Needed if the model was fitted with one.
        scale : "response", "link" or "class"
        covariates : array, Series or data frame, or 0
            Needed if the model was fitted with some. They are matched as X's columns are. 0 leaves out their terms.
        unseen : "refuse" or "missing"
            With "missing", a new label counts as a missing value.
        absent : "refuse" or "mean"
            With "mean", a column or variant that X lacks takes its training mean. So does a variant with other
            alleles, or one whose strand is in doubt. `match_variants` counts each kind.

        Returns
        -------
        array of shape (n,), or (n, outputs) if there are several and `scale` is not "class"
        """
        return self._predict(X, offset, scale, unseen, absent, covariates)[:, 0]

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
        """For a Cox model, each row's probability of outliving each time, of shape (n, times)."""
        return self._survival(X, times, {"offset": offset, "strata": strata}, unseen, absent, covariates)[:, 0]

    def __repr__(self) -> str:
        return (
            f"<Solution: {self.outcome}, {self.label}, lambda {self.lam:.4g}, "
            f"{len(self.support):,} of {self.coef.shape[-1]:,} features, gap {self.gap:.1e}>"
        )
