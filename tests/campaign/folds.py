"""Cross-validate a case with its refits, and judge each fold's gaps and squared errors by the oracles."""

import warnings

import numpy as np

import bgpath as bg
from bgpath.families import resolve
from tests.campaign.cases import STORES
from tests.campaign.verdicts import PROVED, ROUNDING
from tests.support.folds import fitted_folds, refit_options
from tests.support.losses import row_totals
from tests.support.oracles import Oracle

NOT_JUDGED = "no folds to judge"  # the fit on all rows has its own verdict
_RECHECKED = 3  # solutions in each fold
_CVXPY_ACCURACY = 1e-7
_FEW_ROWS = 100  # for a linear programme. With more, these problems are seldom separated.


def _is_false(oracle, solution):
    gap = oracle.gap if solution.lam else oracle.unpenalised_gap
    if oracle.null_objective <= 1e-15 or gap(solution) <= 1.001 * solution.gap + ROUNDING:
        return False
    if oracle.is_concave and oracle.diverges(solution):  # a projection then rests on rounding
        return False
    # A column at its bound may depend on the others. Rounding then gives its gradient a sign that proves nothing.
    at_bound = oracle.usable & oracle.limits.pinned(solution.coef * oracle.scale)
    if not solution.lam and at_bound.any() and oracle.gap(solution) == np.inf:
        return not oracle.objective(solution) - oracle.optimum(0) <= solution.gap + _CVXPY_ACCURACY
    return True


def _squared_errors(case, cv, fold):
    weights = np.broadcast_to(case.options.get("sample_weight", 1.0), len(case.X))
    rows = (cv.folds == fold.number) & (weights > 0)
    y = (case.y - case.options.get("offset", 0))[rows].reshape(rows.sum(), -1)
    squares = [((y - model.intercept - case.X[rows] @ model.coef.T) ** 2).sum(axis=1) for model in fold.solutions]
    return np.average(squares, axis=1, weights=weights[rows])


def _judge_fold(case, cv, fold):
    options = case.options | {"sample_weight": fold.weights / row_totals(case.options["family"], case.y)}
    oracle = Oracle(case.X, case.y, case.penalty, **options)
    every = -(1 + len(fold.solutions) // _RECHECKED)
    if any(_is_false(oracle, solution) for solution in fold.solutions[::every]):
        return f"false certificate: fold {fold.number}"
    for solution, refit in list(zip(fold.solutions, fold.refits, strict=False))[::every]:
        on_support = Oracle(case.X, case.y, **refit_options(options, solution))
        if _is_false(on_support, refit):
            return f"false certificate: a refit in fold {fold.number}"
        if len(case.X) <= _FEW_ROWS and on_support.diverges():
            return f"divergence not noticed: a refit in fold {fold.number}"
    if fold.on_gram:
        expected = _squared_errors(case, cv, fold)
        found = cv.fold_scores[fold.number, np.isin(cv.lambdas, [solution.lam for solution in fold.solutions])]
        if not np.allclose(found, expected, rtol=1e-6, atol=1e-20 * expected.max()):
            return f"wrong scores: fold {fold.number}"
    return PROVED


def verdict(case):
    """PROVED, NOT_JUDGED, or a fault and its details."""
    settings = case.settings | {"lambda_min_ratio": case.settings["lambda_min_ratio"] or 0.01}
    with warnings.catch_warnings(record=True) as caught, fitted_folds() as folds:
        warnings.simplefilter("always")
        try:
            X = STORES[case.store](case.X)
            cv = bg.cross_validate(X, case.y, case.penalty, folds=3, relax=[0, 1], **case.options, **settings)
        except bg.InputError:
            return NOT_JUDGED
        except Exception as error:
            return f"crash: {error!r}"
    messages = [warning.message for warning in caught]
    if strays := [message for message in messages if type(message) is RuntimeWarning]:
        return f"crash: {strays[0]!r}"
    # A gap is then for a model with fewer columns, or fewer classes, than the oracle has.
    if any(isinstance(message, bg.CollinearityWarning) or "never trains" in str(message) for message in messages):
        return NOT_JUDGED
    if resolve(case.options["family"]).awaits_estimate:  # each fold has a loss of its own
        return NOT_JUDGED
    with np.errstate(all="ignore"):
        faults = [found for fold in folds if (found := _judge_fold(case, cv.candidates[0], fold)) != PROVED]
    return faults[0] if faults else PROVED
