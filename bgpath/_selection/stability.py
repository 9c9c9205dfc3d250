"""Stability selection: the features that enter the path early on most halves of the data."""

from __future__ import annotations

import math
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from bgpath import checks, families
from bgpath._common import frames
from bgpath._common.archive import Storable
from bgpath._common.text import printable
from bgpath._fitting.paths import warn_if_unconverged
from bgpath._fitting.progress import Progress
from bgpath._fitting.spec import FitSpec
from bgpath._results.prediction import Reals
from bgpath._selection.folds import FoldAssigner
from bgpath._selection.metrics import Observed
from bgpath._selection.subsamples import Subsamples
from bgpath._solver.null_model import NullModel
from bgpath.errors import InputError
from bgpath.families.base import Family
from bgpath.interfaces.penalty import Penalty
from bgpath.penalties.l1 import L1

_LASSO = L1()
MAX_SUBSAMPLES = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Storable):
    """How often each feature was chosen."""

    lambdas: Reals
    frequencies: sp.csr_array  # (K, d): the fraction of subsamples that had chosen each feature by each lambda
    threshold: float
    mean_selected: float  # the penalised features that a subsample chose
    n_candidates: int  # the penalised columns that are not constant
    n_subsamples: int
    converged: bool
    family: str
    penalty: str
    feature_names: tuple[str, ...] | None = None
    skipped: tuple[str, ...] = ()  # why subsamples were left out
    classes: NDArray[Any] | None = None  # the labels of a binomial or multinomial y
    family_object: Family = None  # type: ignore[assignment]  # it is filled in for a file that has only the name

    def __post_init__(self) -> None:
        if not isinstance(self.family_object, Family):
            object.__setattr__(self, "family_object", families.restored(self.family, self.family_object))

    @property
    def probability(self) -> Reals:
        """The fraction of subsamples that chose each feature, of shape (d,)."""
        return self.frequencies[[-1]].toarray()[0]

    @property
    def support(self) -> NDArray[np.intp]:
        """The stable columns: those whose probability reaches the threshold."""
        return np.flatnonzero(self.probability >= self.threshold)

    @property
    def selected(self) -> list[str]:
        """The names of the columns in `support`."""
        return frames.labels(self.feature_names, self.support)

    @property
    def false_selections(self) -> float:
        """Meinshausen and Bühlmann's bound on the expected number of irrelevant features in `support`.

        It holds if those are exchangeable, and are chosen no more often than by chance.
        """
        return self.mean_selected**2 / ((2 * self.threshold - 1) * self.n_candidates)

    def table(self) -> Any:
        """A pandas frame of the features that were ever chosen, the most often first."""
        probability = self.probability
        columns = np.argsort(-probability, kind="stable")[: np.count_nonzero(probability)]
        chosen = {"feature": frames.labels(self.feature_names, columns), "column": columns}
        return frames.table(chosen | {"probability": probability[columns], "stable": np.isin(columns, self.support)})

    def plot(self, ax: Any = None, *, labels: int = 10) -> Any:
        """Draw the stability paths, naming up to `labels` stable features, and return the matplotlib axes."""
        from bgpath import plots

        return plots.stability(self, ax, labels)

    def check(self) -> None:
        if not 0 < len(self.lambdas) == self.frequencies.shape[0]:
            raise ValueError("it does not hold one row of frequencies for each lambda")
        if self.feature_names is not None and len(self.feature_names) != self.frequencies.shape[1]:
            raise ValueError("it does not have one name for each column")

    def __repr__(self) -> str:
        return (
            f"<Stability: {self.family_object.outcome(self.classes)}, {printable(self.penalty)}, "
            f"{len(self.support):,} features chosen by at least "
            f"{self.threshold:.0%} of {self.n_subsamples} subsamples, at most {self.false_selections:.2g} false ones "
            f"expected{'' if self.converged else ', not converged'}>"
        )


def stability_selection(
    X: Any,
    y: ArrayLike,
    penalty: Penalty = _LASSO,
    *,
    threshold: float = 0.75,
    false_selections: float | None = None,
    max_features: int | None = None,
    n_subsamples: int = 100,
    groups: ArrayLike | None = None,
    stratify: bool = True,
    seed: int = 0,
    progress: bool | None = None,
    **options: Any,
) -> Stability:
    """Fit the top of the path on random halves of the rows, and keep the features that most of them choose.

    It takes the options of `fit_path` that define the problem, and `tol`.

    Parameters
    ----------
    threshold : float above 0.5
        The fraction of subsamples that must choose a feature.
    false_selections : float, default 1
        The expected number of irrelevant features to allow. It decides `max_features`.
    max_features : int, optional
        In place of that, how many penalised features each subsample may choose.
    n_subsamples : int
        Even, as they come in complementary pairs.
    groups, stratify, seed
        As for `cross_validate`.

    Returns
    -------
    Stability
        How often each feature was chosen. Its `support` and `selected` are the stable ones.

    References
    ----------
    Meinshausen and Bühlmann (2010), "Stability selection", JRSS B 72(4). The complementary pairs are those of Shah
    and Samworth (2013), "Variable selection with error control", JRSS B 75(1).
    """
    threshold = checks.share("threshold", threshold)
    bar = Progress(progress)
    count = checks.count("n_subsamples", n_subsamples, 2, MAX_SUBSAMPLES)
    if threshold <= 0.5 or count % 2:
        raise InputError(f"threshold must be above 0.5 and n_subsamples even, not {threshold:g} and {count}")
    if false_selections is not None and max_features is not None:
        raise InputError("give false_selections or max_features, not both: each decides the other")
    allowed = 1.0 if false_selections is None else checks.number("false_selections", false_selections)
    most = None if max_features is None else checks.count("max_features", max_features)
    spec = FitSpec(X, y, penalty, **options)
    spec.check_same_rows(groups=groups)
    problem = spec.problem
    assigner = FoldAssigner(Observed(spec), groups, stratify, seed)
    null = NullModel(problem)
    top = _top(null)
    candidates = int(np.count_nonzero(problem.screening_scale))
    if most is None:  # a half cannot tell more features apart than about half its rows
        distinguishable = max(int(np.count_nonzero(problem.weights)) // 4, 1)
        most = int(min(math.sqrt(allowed * (2 * threshold - 1) * candidates), distinguishable))
    if not most:
        raise InputError(f"with {candidates} candidate columns, {allowed:g} false selections allow no feature at all")
    halves = [assigner.assign(2).astype(bool) for _ in range(count // 2)]
    lambdas = 2 * top * np.geomspace(1, 1e-3, 150)  # a half's own lambda_max can be above the whole's
    subsamples = Subsamples(spec, halves, lambdas, most, bar)
    with closing(bar):
        known = subsamples.fit_on_grams(null)
        del null  # to free its screen
        chosen = subsamples.fit_the_rest(known)
    columns = np.concatenate([entries.columns for entries in chosen])
    rows = np.concatenate([entries.rows for entries in chosen])
    gaps = np.zeros(max(1, *(len(entries.gaps) for entries in chosen)))
    for entries in chosen:
        gaps[: len(entries.gaps)] = np.maximum(gaps[: len(entries.gaps)], entries.gaps)
    penalised = int(np.count_nonzero(~np.isin(columns, problem.free)))
    if not penalised:
        raise InputError(f"no subsample's path has a model with 1 to {most} penalised features; allow more of them")
    warn_if_unconverged(lambdas[: len(gaps)], gaps, spec.tol, " in some subsample")
    entered = sp.csr_array((np.ones(len(rows)), (rows, columns)), (len(gaps), problem.design.shape[1]))
    frequencies = sp.csr_array(np.tri(len(gaps))) @ entered
    frequencies.data /= len(chosen)
    return Stability(
        lambdas=lambdas[: len(gaps)],
        frequencies=frequencies,
        threshold=threshold,
        mean_selected=penalised / len(chosen),
        n_candidates=candidates,
        n_subsamples=len(chosen),
        converged=bool(gaps.max() <= spec.tol),
        family=spec.family.name,
        penalty=repr(problem.penalty),
        feature_names=spec.feature_names,
        skipped=subsamples.runner.report(count),
        classes=problem.response.classes,
        family_object=spec.family.without_rows(),
    )


def _top(null: NullModel) -> float:
    if not null.grid_start:
        raise InputError("no penalised column can improve on the null model, so there is nothing to select")
    return null.grid_start * null.problem.response.unit
