"""The lambda that spends a budget, or that gives k features: found by walking down the path, then refining."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bgpath import checks
from bgpath.errors import InputError, SelectionWarning, warn
from bgpath.penalties import Penalty
from bgpath.progress import Progress
from bgpath.recorder import Recorder
from bgpath.results import Path, Solution
from bgpath.solver.null import Null
from bgpath.task import Task
from bgpath.tracing import only_model, trace_paths

STEP = 0.01 ** (1 / 99)  # the default grid's, for wide data
DEEPEST = 1e-6  # of lambda_max: where the search for k features gives up
SLACK = 1e-7  # of lambda_max: a budget that is still unspent there does not bind
NEAR, TIED = 1e-3, 1e-8  # relative differences in lambda


class _Search:
    """Traces short paths, each from an earlier solution, on one posed problem."""

    def __init__(self, task: Task, bar: Progress) -> None:
        self.task, self._bar, null = task, bar, task.null()
        self.top, self.objective, self.starts_empty = null.grid_start, null.objective, null.lambda_max < math.inf
        self._unused = [null]
        # Coefficients are known to about the square root of the gap, and here they decide where to look next.
        self.fine = min(max(task.tol**2, 1e-14), task.tol / 4)

    def trace(
        self, lambdas: ArrayLike, start: Solution | None, until: Callable[[Path], Any] | None = None, **options: Any
    ) -> Path:
        def watch(recorder: Recorder) -> bool:
            self._bar.show(recorder)
            return until is not None and bool(until(recorder.path(-1)))

        null = self._unused.pop() if self._unused else Null(self.task.problem)
        return trace_paths(self.task, null, np.asarray(lambdas, float), start=start, watch=watch, **options)[0]

    def solve(self, lam: float, start: Solution | None, relax: float = 0.0) -> Solution:
        return only_model(self.trace([lam], start, tol=self.fine, relax=[relax]))


def fit_to_target(
    X: Any,
    y: ArrayLike,
    penalty: Penalty,
    tau: float | None,
    k: int | None,
    *,
    relax: float = 0.0,
    progress: bool | None = None,
    start: Solution | None = None,
    callback: Callable[[Solution], object] | None = None,
    **options: Any,
) -> Solution:
    """`bgpath.fit`, for one of `tau` and `k`."""
    if start is not None or callback is not None:
        raise InputError("a fit to tau or k searches from the top of the path, so it takes no start or callback")
    tau, relax = None if tau is None else checks.number("tau", tau, closed=True), checks.share("relax", relax)
    k = None if k is None else checks.count("k", k, least=0)
    with closing(Progress(progress)) as bar:
        task = Task(X, y, penalty, **options)
        if k is not None and k > task.problem.design.shape[1]:
            raise InputError(f"k is {k:,}, but X has only {task.problem.design.shape[1]:,} columns")
        search = _Search(task, bar)
        model = _within_budget(search, tau) if tau is not None else _with_features(search, k or 0)
        return search.solve(model.lam, model, relax) if relax else model


def _with_features(search: _Search, k: int) -> Solution:
    """The last model before the path first has more than k features."""
    lambdas = search.top * STEP ** np.arange(math.ceil(math.log(DEEPEST, STEP)) + 1 if search.top else 1)
    path = search.trace(lambdas, None, max_features=k)
    if not len(path):
        cause = "the unpenalised columns are more" if search.starts_empty else "this penalty starts with more"
        raise InputError(f"no model has as few as k = {k} features: {cause}")
    if len(path) == len(lambdas):
        sizes = path.n_nonzero
        model = path[int(np.flatnonzero(sizes == sizes.max())[-1])]
        if sizes.max() < k:
            warn(SelectionWarning(f"the path never has k = {k} features; this is its largest model, of {sizes.max()}"))
        return model
    model, low = path[-1], lambdas[len(path)]
    while model.lam > low * (1 + (NEAR if len(model.support) == k else TIED)):
        lambdas = np.geomspace(model.lam, low, 9)
        path = search.trace(lambdas[1:-1], model, max_features=k, tol=search.fine)
        model, low = path[-1] if len(path) else model, lambdas[len(path) + 1]
    if len(model.support) < k:
        # Features that have only just entered are not worth a place, nor is a lambda so near the jump reproducible.
        model = search.solve(min(model.lam * (1 + NEAR), search.top), model)
        warn(
            SelectionWarning(
                f"the path jumps over k = {k} features at lambda {low:.6g}, where several enter at once; "
                f"this is the last model before the jump, with {len(model.support)}"
            )
        )
    return model


def _constrained(search: _Search, model: Solution, tau: float) -> Solution:
    """A model within budget, with its gap for the constrained problem: by duality, unspent budget is worth lambda."""
    return replace(model, gap=model.gap + model.lam * (tau - model.tau) / (search.objective or math.inf))


def _within_budget(search: _Search, tau: float) -> Solution:
    if not search.top or (tau == 0 and search.starts_empty):
        return search.solve(search.top, None)
    if tau == 0:
        raise InputError("with this penalty no finite lambda gives tau = 0")
    inside = search.solve(search.top, None)
    while inside.tau > tau:  # as with ridge, whose path has no top
        if inside.lam > 1e100 * search.top:
            raise InputError(f"tau = {tau:g} is too small to reach with this penalty")
        inside = search.solve(inside.lam * 100, inside)
    tried_zero, unpenalised = False, None
    while True:
        lambdas = inside.lam * 0.8 ** np.arange(1, 21)
        path = search.trace(lambdas, inside, lambda part: (part.tau > tau).any())
        count = int(np.cumprod(path.tau <= tau).sum())
        inside = path[count - 1] if count else inside
        if count < len(path):
            return _constrained(search, _spend(search, tau, inside, path[count].lam), tau)
        if not tried_zero:
            tried_zero = True
            with suppress(InputError):  # there may be no one unpenalised fit
                unpenalised = search.solve(0.0, None)
            if unpenalised is not None and unpenalised.tau <= tau:
                return unpenalised
        if inside.lam < (SLACK if unpenalised is None else SLACK**2) * search.top:
            # No loss is below 0, which gives a second bound on the gap.
            gap = min(_constrained(search, inside, tau).gap, max(1 - inside.deviance_ratio, 0.0))
            if gap <= inside.tol or inside.lam < SLACK**2 * search.top:
                return replace(inside, lam=0.0, gap=gap)


def _spend(search: _Search, tau: float, inside: Solution, low: float) -> Solution:
    """Find the lambda, near `inside`'s and `low`, at which all but a sliver of the budget is spent."""
    from scipy.optimize import brentq

    sliver = tau * min(inside.tol, 1e-7) / 8
    solved: dict[float, Solution] = {}

    def excess(lam: float) -> float:
        if lam not in solved:
            nearest = min(solved.values(), key=lambda model: abs(model.lam - lam), default=inside)
            solved[lam] = search.solve(lam, nearest)
        over = solved[lam].tau - (tau - sliver)
        return 0.0 if abs(over) <= sliver else over

    high = inside.lam
    while excess(high) > 0:  # solved more finely, either end can change sides
        high /= 0.8
    while excess(low) < 0 and low > SLACK**2 * search.top:
        low *= 0.8
    if excess(low) > 0:
        brentq(excess, low, high, xtol=1e-300, rtol=1e-15, maxiter=60, disp=False)
    return min(
        (model for model in solved.values() if model.tau <= tau), key=lambda model: model.lam * (tau - model.tau)
    )
