"""The models that a cross-validation fits in its folds, which no result keeps, for the oracles to recheck."""

from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from bgpath._selection.comparison import Comparison
from bgpath._selection.pilot import PilotGrid


class FittedFold(NamedTuple):
    number: int
    weights: np.ndarray  # that it was fitted with
    on_gram: bool
    solutions: list  # each with the fields of a `Solution` that `Oracle.gap` reads
    refits: list


def _solutions(path, lambdas, d, **common):
    if not path.count:
        return []
    models = path.models(len(lambdas))
    coef = np.zeros((len(models.gap), models.intercept.shape[1] * d))
    coef[:, models.variables] = models.coef
    rows = zip(lambdas, coef, models.intercept, models.gap, strict=False)
    return [SimpleNamespace(lam=lam, coef=w.reshape(-1, d), intercept=b, gap=gap, **common) for lam, w, b, gap in rows]


@contextmanager
def fitted_folds():
    """A list, which gets an entry for each fold and block of lambdas."""
    found = []
    test = Comparison._test

    def noted(comparison, block, number, fold, fit, traced, on_gram):
        lambdas = block.paths[0].lambdas
        d = fold.problem.design.shape[1]
        solutions = _solutions(traced.penalised, lambdas, d, adaptive_weights=fold.problem.penalty.adaptive_weights)
        refits = _solutions(traced.refits, 0 * lambdas, d)
        if not isinstance(comparison._grid, PilotGrid):
            found.append(FittedFold(number, comparison._training_weights(number), on_gram, solutions, refits))
        test(comparison, block, number, fold, fit, traced, on_gram)

    with patch.object(Comparison, "_test", noted):
        yield found


def refit_options(options, solution):
    """Those of the unpenalised problem on a solution's features."""
    used = np.atleast_2d(solution.coef).any(axis=0) | (np.asarray(options.get("penalty_factor", 1)) == 0)
    return options | {"penalty_factor": np.where(used, 0, np.inf)}
