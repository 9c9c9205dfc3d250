"""Keeps a path within its memory limit: by a refusal at the start if its size is known, and else by ending it."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from bgpath._fitting.gram_matrix import suits_gram
from bgpath._fitting.path_builder import PathBuilder
from bgpath._solver.memory import Footprint, MemoryLimitError, in_units, is_a_cap, refusal
from bgpath._solver.path import PathSegment
from bgpath._solver.problem import Problem
from bgpath.errors import MemoryLimitWarning, warn


def _footprint(problem: Problem, is_relaxed: bool) -> Footprint | None:
    """None if X is in memory, or if the path may go by a route that holds no columns of it."""
    if problem.design.memory_limit == math.inf or problem.penalty.is_ridge or suits_gram(problem):
        return None
    return Footprint.of(problem)._replace(is_relaxed=is_relaxed)


def check_memory(problem: Problem, max_features: int | None, is_relaxed: bool) -> None:
    """Refuse a path that a strict limit has no room for."""
    if (footprint := _footprint(problem, is_relaxed)) is not None:
        footprint.check(max_features)


def _end(error: MemoryLimitError, penalised: PathBuilder, builders: Sequence[PathBuilder]) -> None:
    """End the paths with a warning. One that has no model yet is refused instead."""
    if not penalised.count:
        raise error
    warn(MemoryLimitWarning(f"the path ends after {penalised.count} lambdas, as {error}"))
    for builder in (penalised, *builders):
        if builder.stop_reason not in ("no refit", "patience"):
            builder.stop_reason = "memory"


def until_full(
    segments: Iterator[PathSegment], penalised: PathBuilder, builders: Sequence[PathBuilder]
) -> Iterator[PathSegment]:
    """The same segments. After a wide step in lambda, the next model may be too large even to be solved."""
    try:
        yield from segments
    except MemoryLimitError as error:
        _end(error, penalised, builders)


class MemoryGuard:
    """Watches one path. Its `max_features` is the user's, or else the most that a strict limit allows."""

    def __init__(self, problem: Problem, max_features: int | None, is_relaxed: bool) -> None:
        self.max_features = max_features
        self._design = design = problem.design
        self._affordable: int | None = None  # the most features within the limit, while the path might pass that
        if (footprint := _footprint(problem, is_relaxed)) is None:
            return
        footprint.check(max_features)
        self._footprint = footprint
        self._is_strict = design.strict_memory < math.inf
        sizes = range(design.shape[1] + 1)
        affordable = bisect_right(sizes, design.memory_limit - design.sketch_bytes(), key=footprint.for_model) - 1
        if affordable >= (sizes[-1] if max_features is None else min(max_features, sizes[-1])):
            return
        self._affordable = affordable
        if self._is_strict:
            self.max_features = affordable
        elif max_features is not None and is_a_cap(design, max_features):
            self._warn_of_default(max_features)

    def _warn_of_default(self, n_features: int) -> None:
        self._affordable = None  # once is enough
        needed = in_units(self._footprint.for_model(n_features) + self._design.sketch_bytes())
        warn(
            MemoryLimitWarning(
                f"a path to {n_features:,} features needs about {needed}, which is more than the default memory limit "
                f"of {in_units(self._design.memory_limit)}. It goes on, in more passes; set memory_limit to decide"
            )
        )

    def review(self, penalised: PathBuilder, builders: Sequence[PathBuilder]) -> None:
        """Call this after each segment."""
        if self._affordable is None:
            return
        if not self._is_strict:
            n_features = penalised.latest()[1] // self._footprint.n_outputs if penalised.added else 0
            if n_features > self._affordable:
                self._warn_of_default(n_features)
        elif penalised.stop_reason == "max_features":
            what = f"a model of over {self._affordable:,} features"
            doubled = self._footprint.for_model(2 * self._affordable + 1)
            error = refusal(self._design, doubled, f"memory_limit has no room for {what}; twice as many would need")
            _end(error, penalised, builders)
