"""How well held-out rows are predicted."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bgpath import checks
from bgpath._common.arrays import Indices, Vector
from bgpath._fitting.gram_subsets import Fold
from bgpath._fitting.spec import FitSpec
from bgpath.errors import InputError
from bgpath.families.base import CONCORDANCE_METRICS
from bgpath.families.labels import class_codes
from bgpath.families.offsets import output_offsets, row_offsets

Reals = NDArray[np.float64]

OUTLYING = 2  # times the null model's loss on all rows together. A row's own y cannot explain a loss above that


class Outlier(NamedTuple):
    """A held-out row that one model predicts wildly."""

    row: int
    model: int  # its place on the path
    size: float  # the row's loss, over the null model's on all rows together


class Scores(NamedTuple):
    """One fold's score for each model on a path."""

    values: Vector
    without_outliers: Vector  # as if the null model had predicted those rows
    outliers: tuple[Outlier, ...] = ()

    def followed_by(self, other: Scores) -> Scores:
        later = (outlier._replace(model=outlier.model + len(self.values)) for outlier in other.outliers)
        return Scores(
            np.concatenate((self.values, other.values)),
            np.concatenate((self.without_outliers, other.without_outliers)),
            (*self.outliers, *later),
        )


class Observed:
    """The response of the whole data, coded once for every fold."""

    def __init__(self, spec: FitSpec) -> None:
        self.spec = spec
        self.family = spec.scoring_family()
        self.weights = spec.problem.weights
        self.y = spec.family.coded(spec.y, self.weights)

    def stratification(self) -> Indices:
        """What folds should share out evenly, such as classes, events, or counts above zero."""
        return self.family.stratification(self.y)

    def null_predictor(self) -> Reals:
        """The offset plus the family's first guess at the intercept, with an axis of length 1 for the models."""
        n = len(self.weights)
        offset = self.spec.options.get("offset")
        shift = self.spec.problem.response.shift
        by_row = output_offsets(offset, n, len(shift)) if self.family.multi_output else row_offsets(offset, n)
        return by_row[:, None] + shift


class Metric:
    """Scores one fold at a time, for each model on its path.

    A metric is a share of pairs, a mean over rows, or a deviance that the family gives only for many rows together.
    """

    def __init__(self, name: str, observed: Observed) -> None:
        family = observed.family
        self.name = checks.choice(f"for the {family.name} family, metric", name, family.metrics)
        self.weights = observed.weights.copy()  # of the rows as they are scored
        self._observed = observed
        self._family = family
        self.is_joint = self.name == "deviance" and not family.has_row_deviance
        self._is_bounded = family.reads_labels or self.name in CONCORDANCE_METRICS  # so that no row can be an outlier
        if self._is_bounded:
            return
        self._null_eta = observed.null_predictor()
        if self.is_joint:
            self._null_score = float(self._total_deviance(self._null_eta, self.weights)[0])
        else:
            counted = np.flatnonzero(self.weights)
            self._null_score = float(np.sum(self.weights[counted, None] * self._null_losses(counted)))

    @property
    def is_squared_error(self) -> bool:
        """Whether a score is the mean squared error, under the weights of the fit."""
        is_squared = self._family.normal_errors and self.name in ("deviance", "mse")
        return is_squared and np.array_equal(self.weights, self._observed.weights)

    def rows_needed(self, test: Indices) -> Indices:
        """Those whose linear predictors a fold's score depends on."""
        return np.arange(len(self.weights)) if self.is_joint else test

    def __call__(self, eta: Reals, fold: Fold) -> Scores:
        """`eta` holds the linear predictors of the `rows_needed`."""
        is_counted = self.weights[fold.test] > 0
        test = fold.test[is_counted]
        if self.is_joint:
            return self._joint_scores(eta, test, fold.training_weights(self._observed.weights))
        if len(test) < len(eta):
            eta = eta[is_counted]
        if self.name in CONCORDANCE_METRICS:
            values = self._concordance(eta, test)
        elif self._is_bounded:
            values = self._mean(self.row_losses(eta, test), test)
        else:
            return self._row_scores(eta, test)
        return Scores(values, values)

    def may_have_outliers(self, values: Vector, weight: float) -> bool:
        """For the scores of rows that have this total weight. No row's loss exceeds their sum."""
        return not values.max() * weight <= OUTLYING * self._null_score

    def _mean(self, losses: Reals, test: Indices) -> Vector:
        return np.einsum("i,ik->k", self.weights[test] / self.weights[test].sum(), losses)

    def _concordance(self, eta: Reals, test: Indices) -> Vector:
        return self._family.concordance(self._observed.y, eta, self.weights, test)

    def row_losses(self, eta: Reals, rows: Indices) -> Reals:
        return self._family.row_losses(self.name, self._observed.y[rows, None], eta)

    def _null_losses(self, rows: Indices) -> Reals:
        return self.row_losses(self._null_eta[rows], rows)

    def _row_scores(self, eta: Reals, test: Indices) -> Scores:
        with np.errstate(over="ignore", invalid="ignore"):
            losses = self.row_losses(eta, test)
            values = self._mean(losses, test)
            if not self.may_have_outliers(values, self.weights[test].sum()):
                return Scores(values, values)
            losses[np.isnan(losses)] = np.inf  # from a difference of two overflows
            values = self._mean(losses, test)
            sizes = losses * (self.weights[test, None] / (self._null_score or 1))
        outlying = sizes > OUTLYING
        outliers = tuple(
            Outlier(row=int(test[i]), model=int(k), size=float(sizes[i, k])) for i, k in np.argwhere(outlying)
        )
        return Scores(values, self._mean(np.where(outlying, self._null_losses(test), losses), test), outliers)

    def _joint_scores(self, eta: Reals, test: Indices, training: Vector) -> Scores:
        """There is no loss for each row, so an outlying score is put down to the most extreme linear predictor."""
        (values,) = self.added_deviances(eta, [test], training)
        sizes = values * self.weights[test].sum() / (self._null_score or 1)
        outlying = sizes > OUTLYING
        if not outlying.any():
            return Scores(values, values)
        distances = np.atleast_3d(np.abs(eta[test] - np.median(eta, axis=0))).max(axis=2)
        extreme = test[distances.argmax(axis=0)]
        outliers = tuple(
            Outlier(row=int(extreme[k]), model=int(k), size=float(sizes[k])) for k in np.flatnonzero(outlying)
        )
        (null,) = self.added_deviances(self._null_eta, [test], training)
        return Scores(values, np.where(outlying, null, values), outliers)

    def added_deviances(self, eta: Reals, tests: list[Indices], training: Vector) -> list[Vector]:
        """What each set of test rows adds to the training rows' deviance: a small fold has too few risk sets alone.

        This is the cross-validated partial likelihood of Verweij and van Houwelingen (1993).
        """
        without = self._total_deviance(eta, training)
        added = []
        for test in tests:
            both = training.copy()
            both[test] = self.weights[test]
            added.append((self._total_deviance(eta, both) - without) / both[test].sum())
        return added

    def _total_deviance(self, eta: Reals, weights: Vector) -> Vector:
        return self._family.total_deviance(self._observed.spec.y, eta, weights)

    def obstacle(self, test: Indices) -> str | None:
        """Why no model could be scored on these rows, if none could."""
        if not self.weights[test].any():
            return f"the {self.name} of all its test rows overflows"
        if self.name in CONCORDANCE_METRICS and np.isnan(self._concordance(np.zeros((len(test), 1)), test)[0]):
            return f"its test rows hold no pair that {self.name} can compare"
        return None

    def check_defined(self, tests: list[Indices]) -> None:
        """Refuse, before any fitting, a metric of pairs where no fold holds a pair."""
        if all(self.obstacle(test) for test in tests):
            raise InputError(f"no fold holds two rows that {self.name} can compare; use fewer folds, or the deviance")


def in_all_classes(eta: Reals, present: Any, classes: Any) -> Reals:
    """A multinomial fold's linear predictors, with no probability for a class that it never saw."""
    if eta.ndim < 3 or classes is None or len(present) == len(classes):
        return eta
    whole = np.full((*eta.shape[:2], len(classes)), -np.inf)
    whole[:, :, class_codes(classes, present)] = eta
    return whole
