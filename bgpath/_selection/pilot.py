"""The adaptive lasso's first fit, whose lambda is chosen by a cross-validation of its own.

With the lasso for a pilot, this is the two-stage procedure of Bühlmann and van de Geer (2011, Statistics for
High-Dimensional Data, section 2.8). It suits wide data, and on tall data it comes near the unpenalised fit.
"""

from __future__ import annotations

import numpy as np

from bgpath._common.arrays import Matrix, Vector
from bgpath._fitting.grid import Grid
from bgpath._fitting.progress import Progress
from bgpath._fitting.spec import FitSpec
from bgpath._selection.comparison import Comparison
from bgpath._selection.folds import make_folds
from bgpath._selection.metrics import Metric, Observed
from bgpath._solver.null_model import NullModel
from bgpath.designs.changes import ChangedDataError
from bgpath.errors import InputError, UnpenalisedColumnsError, collecting_warnings

N_FOLDS = 5
SEED = 0
TOL = 1e-7  # whatever the user's is, so that the weights do not depend on it
N_LAMBDAS = 30  # over the default range. The weights need no finer choice, and the steps are not too wide to solve.
FIRST_LAMBDAS = 14


class PilotGrid(Grid):
    """It stops short of the smallest lambdas, which cost the most. Cross-validation extends it if they are needed."""

    def lambdas(self, null: NullModel) -> Vector:
        return super().lambdas(null)[:FIRST_LAMBDAS]


def _best_model(spec: FitSpec) -> Matrix:
    problem = spec.problem
    observed = Observed(spec)
    folds = make_folds(min(N_FOLDS, problem.n_counted), observed, None, None, True, SEED)
    grid = PilotGrid(None, N_LAMBDAS, None)
    comparison = Comparison(spec, folds, Metric("deviance", observed), grid, None, False, Progress(False))
    cv = comparison.run([spec.penalty], [0.0])[0].cv
    selects = np.diff(cv.path.used[:, problem.penalised].indptr) > 0
    error = np.nan_to_num(cv.error, nan=np.inf)
    best = np.lexsort((error, ~selects))[0]
    return np.atleast_2d(cv.path[best].coef)


def fit_pilot(spec: FitSpec) -> Matrix:
    """The coefficients, a row for each output, of the best model that uses some penalised feature. Or else zeros.

    Only rows of positive weight are looked at. Any weights give a valid lasso, so the pilot's warnings are dropped.
    """
    problem = spec.problem
    if not NullModel(problem).grid_start:
        return np.zeros((problem.n_outputs, problem.design.shape[1]))
    try:
        with collecting_warnings([]):
            return _best_model(spec.with_tol(TOL))
    except (ChangedDataError, UnpenalisedColumnsError):
        raise
    except InputError as error:
        raise InputError(f"Adaptive's pilot cannot be cross-validated: {error}") from None
