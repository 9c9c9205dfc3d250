"""From a `FitSpec`, its null model and its lambdas, to paths in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from bgpath._common.arrays import Vector
from bgpath._common.quick import greatest
from bgpath._fitting.growing import GrowingPaths
from bgpath._fitting.path_builder import PathBuilder
from bgpath._fitting.separated import warn_of_separation
from bgpath._fitting.spec import FitSpec
from bgpath._results.path import Path, Solution
from bgpath._results.saved import PathsSoFar
from bgpath._solver.null_model import NullModel
from bgpath.errors import ConvergenceWarning, InputError, warn

_MOST_LAMBDAS_NAMED = 8  # in a warning

Watcher = Callable[[PathBuilder], bool | None]


def solve_paths(
    spec: FitSpec,
    null: NullModel,
    lambdas: Vector,
    *,
    relax: Sequence[float] = (0.0,),
    max_features: int | None = None,
    automatic: bool = False,
    start: Solution | None = None,
    tol: float | None = None,
    watch: Watcher = lambda builder: None,
) -> list[Path]:
    """A path for each weight in `relax`. This takes over the working set of `null`, which cannot be used again.

    `tol` may aim below the spec's. `watch` sees the first path as it grows, and ends them all by returning True.
    """
    growing = GrowingPaths(spec, null, PathsSoFar(lambdas, len(lambdas), automatic), relax, max_features, tol)
    for _ in growing.grow(start):
        if watch(growing.wanted[0]):
            growing.end()
    return [builder.path() for builder in growing.wanted]


def solve_with_penalised(
    spec: FitSpec, null: NullModel, lambdas: Vector, relax: Sequence[float], watch: Watcher, **options: Any
) -> tuple[Path, list[Path]]:
    """The path that is not relaxed, and what `solve_paths` gives for some rising weights in `relax`."""
    if relax[0] == 0:
        paths = solve_paths(spec, null, lambdas, relax=relax, watch=watch, **options)
        return paths[0], paths

    def until_refits_end(builder: PathBuilder) -> bool:
        watch(builder)
        return builder.stopped

    *paths, penalised = solve_paths(spec, null, lambdas, relax=[*relax, 0.0], watch=until_refits_end, **options)
    return penalised, paths


def last_model(path: Path) -> Solution:
    """The model at the end of a path that was solved for its sake."""
    if path.stop_reason == "no refit":
        raise InputError(
            "this model cannot be relaxed: its features are as many as the rows, or predict some rows perfectly, "
            "so they have no unpenalised fit; choose a sparser one"
        )
    if path.stop_reason == "separation" and path.converged[-1]:  # or else there has been a warning already
        warn_of_separation(path.lambdas[-1])
    return path[-1]


def warn_if_unconverged(lambdas: Vector, gaps: Vector, tol: float, where: str = "") -> None:
    if not len(gaps) or greatest(gaps) <= tol:
        return
    stalled = lambdas[~(gaps <= tol)]
    shown = [f"{lam:.4g}" for lam in stalled]
    if len(shown) > _MOST_LAMBDAS_NAMED:
        shown = [*shown[: _MOST_LAMBDAS_NAMED - 2], "...", shown[-1]]
    warn(
        ConvergenceWarning(
            f"{len(stalled)} of {len(lambdas)} lambdas stalled above tol = {tol:g}{where}, "
            f"with gaps up to {gaps.max():.1e}: {', '.join(shown)}"
        )
    )
