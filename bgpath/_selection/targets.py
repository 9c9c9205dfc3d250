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
from bgpath._fitting.path_builder import PathBuilder
from bgpath._fitting.paths import last_model, solve_paths
from bgpath._fitting.progress import Progress
from bgpath._fitting.spec import FitSpec
from bgpath._results.path import Path, Solution
from bgpath._solver.null_model import NullModel
from bgpath.errors import InputError, SelectionWarning, warn
from bgpath.interfaces.penalty import Penalty
from bgpath.interfaces.penalty_check import check_penalty

STEP = 0.01 ** (1 / 99)  # the default grid's, for wide data
DEEPEST = 1e-6  # of lambda_max: where the search for k features gives up
SLACK = 1e-7  # of lambda_max: a budget that is still unspent there does not bind
FARTHEST = 1e30  # times the grid's start: where a path that has no top is taken to end
NEAR = 1e-3  # a relative difference in lambda that is not worth refining, once the model has k features
TIED = 1e-8  # one within which features count as entering together
BUDGET_STEP = 0.8  # the ratio of consecutive lambdas in the search for a budget


class _Search:
    """Traces short paths, each from an earlier solution, on one problem."""

    def __init__(self, spec: FitSpec, bar: Progress) -> None:
        self.spec = spec
        self._bar = bar
        null = spec.null()
        unit = spec.problem.response.unit
        self.top = null.grid_start * unit
        self.objective = null.objective * unit**2
        self.starts_empty = null.lambda_max < math.inf
        self._unexplained = null.baseline_loss / (null.objective or 1)  # by the unpenalised columns
        self._null = null
        self._null_rounds = null.working.n_rounds
        # Coefficients are known to about the square root of the gap, and here they decide where to look next.
        self.fine = min(max(spec.tol**2, 1e-14), spec.tol / 4)
        if not self.starts_empty:
            self.top = self._near_null_lambda()

    def _near_null_lambda(self) -> float:
        """Where no lambda gives the null model, one that nearly does. It can be many decades from the grid's start."""
        model = self.solve(self.top, None)
        null = self.solve(FARTHEST * self.top, None).deviance_ratio
        slight = 0.01 * self._unexplained
        rising = model.deviance_ratio - null > slight
        for _ in range(10):
            other = self.solve(model.lam * (1e3 if rising else 1e-3), model)
            if (other.deviance_ratio - null > slight) != rising:
                return max(model.lam, other.lam)
            model = other
        return model.lam if rising else self.top

    def trace(
        self, lambdas: ArrayLike, start: Solution | None, until: Callable[[Path], Any] | None = None, **options: Any
    ) -> Path:
        def watch(builder: PathBuilder) -> bool:
            self._bar.show(builder)
            return until is not None and bool(until(builder.path(-1)))

        if self._null.working.n_rounds > self._null_rounds:  # a path on the Gram matrix leaves it as it was
            self._null = NullModel(self.spec.problem)
            self._null_rounds = self._null.working.n_rounds
        null = self._null
        null.working.pause_beyond(math.inf)
        path = solve_paths(self.spec, null, np.asarray(lambdas, float), start=start, watch=watch, **options)[0]
        null.report_dependent = lambda columns: None  # the search's later paths are only trials
        return path

    def solve(self, lam: float, start: Solution | None, relax: float = 0.0) -> Solution:
        return last_model(self.trace([lam], start, tol=self.fine, relax=[relax]))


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
    tau = None if tau is None else checks.number("tau", tau, closed=True)
    check_penalty(penalty)
    if tau is not None and penalty.is_concave:
        raise InputError(f"tau needs a convex penalty, but the shape of {penalty!r} changes with lambda; give lam or k")
    relax = checks.share("relax", relax)
    k = None if k is None else checks.count("k", k, least=0)
    with closing(Progress(progress)) as bar:
        spec = FitSpec(X, y, penalty, **options)
        if k is not None and k > spec.problem.design.n_features:
            raise InputError(f"k is {k:,}, but X has only {spec.problem.design.n_features:,} columns")
        search = _Search(spec, bar)
        model = _within_budget(search, tau) if tau is not None else _with_features(search, k or 0)
        return search.solve(model.lam, model, relax) if relax else model


def _with_features(search: _Search, k: int) -> Solution:
    """The last model before the path first has more than k features."""
    top = search.top
    depth = DEEPEST if search.starts_empty else DEEPEST**2
    lambdas = top * STEP ** np.arange(math.ceil(math.log(depth, STEP)) + 1 if top else 1)
    if not search.starts_empty:  # several features may be in already at the top
        lambdas = np.concatenate((top * np.geomspace(1e8, 10, 8), lambdas))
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
    model = path[-1]
    low = lambdas[len(path)]
    while model.lam > low * (1 + (NEAR if len(model.support) == k else TIED)):
        lambdas = np.geomspace(model.lam, low, 9)
        path = search.trace(lambdas[1:-1], model, max_features=k, tol=search.fine)
        model = path[-1] if len(path) else model
        low = lambdas[len(path) + 1]
    if len(model.support) < k:
        # So near the jump, solving again at the model's lambda could land on the other side.
        clear = search.solve(min(model.lam * (1 + NEAR), top), model)
        model = clear if np.array_equal(clear.support, model.support) else model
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
    tried_zero = False
    unpenalised = None
    slack = replace(inside, gap=math.inf)  # the best answer so far, should the budget never bind
    while True:
        lambdas = inside.lam * BUDGET_STEP ** np.arange(1, 21)
        path = search.trace(lambdas, inside, lambda part: (part.tau > tau).any())
        count = int(np.cumprod(path.tau <= tau).sum())
        inside = path[count - 1] if count else inside
        if count < len(path):
            return _spend(search, tau, inside, path[count].lam)
        if not tried_zero:
            tried_zero = True
            with suppress(InputError):  # there may be no one unpenalised fit
                unpenalised = search.solve(0.0, None)
            if unpenalised is not None and unpenalised.tau <= tau:
                return unpenalised
        for model in path:  # no loss is below 0, which gives a second bound on the gap
            gap = min(_constrained(search, model, tau).gap, max(1 - model.deviance_ratio, 0.0))
            if gap < slack.gap:
                slack = replace(model, lam=0.0, gap=gap)
        if inside.lam < (SLACK if unpenalised is None and slack.converged else SLACK**2) * search.top:
            return slack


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
        high /= BUDGET_STEP
    while excess(low) < 0 and low > SLACK**2 * search.top:
        low *= BUDGET_STEP
    if excess(low) > 0:
        brentq(excess, low, high, xtol=1e-300, rtol=1e-15, maxiter=60, disp=False)
    within = min((model for model in solved.values() if model.tau <= tau), key=lambda model: model.lam)
    beyond = max((model for model in solved.values() if model.tau > tau), key=lambda model: model.lam, default=None)
    proved = _constrained(search, within, tau)
    if beyond is None or within.tau >= tau - 2 * sliver:
        return proved
    return min(proved, _between(search, within, beyond, tau - sliver, tau), key=lambda model: model.gap)


def _between(search: _Search, within: Solution, beyond: Solution, spend: float, tau: float) -> Solution:
    """Where the solver cannot tell lambdas apart finely enough, the blend of two neighbours that spends `spend`.

    By convexity its penalty, its loss and its gap are at most the same blend of theirs.
    """
    weight = (spend - within.tau) / (beyond.tau - within.tau)
    ends = _constrained(search, within, tau), _constrained(search, beyond, tau)
    names = ["lam", "coef", "intercept", "gap", "deviance_ratio", "tau"]
    if within.covariate_coef is not None:
        names.append("covariate_coef")
    first, second = ({name: getattr(end, name) for name in names} for end in ends)
    blend = replace(within, **{name: first[name] + weight * (second[name] - first[name]) for name in names})
    return replace(blend, schema=search.spec.schema_for(blend.support))
