"""Proportional hazards: reading survival times, and ordering them for the kernels in `partial_likelihood`."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bgpath import checks
from bgpath._common.arrays import Flags, IndexMatrix, Indices, Matrix, Vector
from bgpath.checks import as_labels
from bgpath.errors import InputError
from bgpath.families import partial_likelihood as kernels
from bgpath.families.base import Family, Reals
from bgpath.families.baseline_hazard import Baseline
from bgpath.families.concordance import c_index
from bgpath.families.offsets import row_offsets
from bgpath.families.poisson import simulated_rate
from bgpath.interfaces.loss import LossKernels, Response, make_loss, pad_rows
from bgpath.runtime.simd import aligned, padded

# The loss is a difference from its least value, which leaves a few roundings of that, and one of a logarithm near 0.
RELATIVE_ROUNDING = 1e-15
ABSOLUTE_ROUNDING = 1e-16
MEAN_SIMULATED_CENSORING_TIME = 3  # at a hazard of 1, it censors a quarter of the rows


def _event_indicators(codes: Vector, counted: Flags) -> Vector:
    """From 0 and 1 or, as R's Surv reads them, from 1 and 2."""
    name = "y's event (its second column)"
    if codes.max() == 2 and np.isin(codes[counted], (1, 2)).all():
        return (codes == 2).astype(np.float64)
    known = (codes == 0) | (codes == 1) | (codes == 2)
    checks.require(name, codes, known, "0 or 1 (censored or event), or else 1 or 2")
    if codes.max() == 2:
        raise InputError(
            f"{name} mixes two codings, with 0 at row {np.argmax(counted & (codes == 0))} and 2 at row "
            f"{codes.argmax()}; use 0 or 1 (censored or event) throughout, or else 1 or 2. If 2 is a competing "
            "event, recode it as censored"
        )
    return codes


def _times_and_events(y: Any, weights: Vector) -> tuple[Vector, Vector]:
    """From two columns, or from records with a boolean field and a numeric one.

    A row of zero weight is censored at time 0, whatever it holds.
    """
    n = len(weights)
    if isinstance(y, np.ndarray) and y.dtype.names:
        y = np.column_stack([y[name] for name in sorted(y.dtype.names, key=lambda name: y.dtype[name].kind == "b")])
    table = checks.real_array("y", y)
    if table.ndim != 2 or table.shape[1] != 2:
        raise InputError(f"a Cox y has two columns, time and event, but its shape is {table.shape}")
    if table.shape[0] == n:
        table = np.where((weights > 0)[:, None], table, 0)
    time = checks.vector("y's time", table[:, 0], n)
    codes = checks.vector("y's event", table[:, 1], n)
    checks.require("y's time (its first column)", time, time >= 0, "non-negative")
    return time, _event_indicators(codes, weights > 0)


class _RiskSets(NamedTuple):
    """The rows that are ever at risk, by stratum and falling time, in blocks that each end with one time's events."""

    rows: Indices
    starts: Indices  # of each block, in `rows`
    stops: Indices
    last_events: Indices  # the last row of each block
    same_stratum: Flags  # for each block but the first: whether the one before is in its stratum


def _risk_sets(time: Vector, is_event: Flags, stratum: Indices, rows: Indices) -> _RiskSets:
    first_event = np.full(stratum.max() + 1, math.inf)
    np.minimum.at(first_event, stratum[is_event], time[is_event])
    rows = rows[time[rows] >= first_event[stratum[rows]]]
    rows = rows[np.lexsort((is_event[rows], -time[rows], stratum[rows]))]
    last_of_time = np.append((np.diff(time[rows]) != 0) | (np.diff(stratum[rows]) != 0), True)
    stops = np.flatnonzero(last_of_time & is_event[rows]) + 1
    last_events = rows[stops - 1]
    return _RiskSets(
        rows=rows,
        starts=np.concatenate(([0], stops[:-1])),
        stops=stops,
        last_events=last_events,
        same_stratum=np.diff(stratum[last_events]) == 0,
    )


def _loss(sets: _RiskSets, weights: Vector, is_event: Flags, ties: str) -> LossKernels:
    rows = sets.rows
    lasts = sets.stops - 1
    event_weight = (is_event * weights)[rows]
    events_weight = np.add.reduceat(event_weight, sets.starts)
    n_events = np.add.reduceat(is_event[rows].astype(int), sets.starts)
    n_terms = n_events if ties == "efron" else np.ones_like(n_events)
    log_factorials = np.log(np.arange(1, n_terms.max() + 1)).cumsum()
    least_loss = events_weight * (np.log(events_weight / n_terms) + log_factorials[n_terms - 1] / n_terms)

    data = aligned((kernels.DATA_ROWS, padded(len(weights))))
    data[kernels.WEIGHT, : len(rows)] = weights[rows]
    data[kernels.EVENT_WEIGHT, : len(rows)] = event_weight
    data[kernels.STARTS_STRATUM, sets.starts] = np.append(True, ~sets.same_stratum)
    data[kernels.N_TERMS, lasts] = n_terms
    data[kernels.TERM_WEIGHT, lasts] = events_weight / n_terms
    data[kernels.LEAST_LOSS, lasts] = least_loss
    tied = np.column_stack((sets.stops - n_events, lasts))[n_events > 1]
    return make_loss(
        data,
        evaluate=kernels.evaluate,
        gap=kernels.gap,
        hessian=kernels.hessian,
        places=np.concatenate(([len(rows), len(tied)], rows, tied.ravel())),
        by_row=False,
        resolution=RELATIVE_ROUNDING * np.abs(least_loss).sum() + ABSOLUTE_ROUNDING,
    )


def _margins(sets: _RiskSets, is_event: Flags) -> IndexMatrix:
    """A block's last event is level with its other events, and ahead of all its rows and of the block before."""
    rows = sets.rows
    last_event = np.repeat(sets.last_events, sets.stops - sets.starts)
    tied = is_event[rows]
    consecutive = [sets.last_events[1:][sets.same_stratum], sets.last_events[:-1][sets.same_stratum]]
    return np.hstack(([last_event, rows], [rows[tied], last_event[tied]], consecutive))


def _log_hazard_steps(loss: LossKernels, etas: Matrix, intercepts: Vector) -> Matrix:
    """For each model, the logarithms of the baseline's steps, in the order of rising time."""
    lasts = np.flatnonzero(loss.data[kernels.N_TERMS])[::-1].copy()
    height = loss.data.shape[1]
    curvature = np.zeros((kernels.CURVATURE_ROWS, height))
    steps = np.empty((len(etas), len(lasts)))
    for eta, intercept, out in zip(etas, intercepts, steps, strict=True):
        kernels.log_hazard_steps(loss, eta, intercept, lasts, curvature, out)
    return steps


class Cox(Family):
    """Proportional hazards. y has the columns time and event, which is 1 for an event and 0 for censoring, or 2 and 1.

    Parameters
    ----------
    ties : "efron" or "breslow"
        The approximation for tied event times: Efron's (1977) or Breslow's (1974).
    strata : labels of shape (n,), optional
        Every stratum has a baseline hazard of its own.
    """

    name = "cox"
    has_intercept = False
    response_columns = 2
    has_events = True
    metrics = ("deviance", "c_index")
    row_options = ("strata",)

    def __init__(self, ties: str = "efron", strata: ArrayLike | None = None) -> None:
        self.ties = checks.choice("ties", ties, ("efron", "breslow"))
        self.strata = strata

    def settled_response(self, y: Any, sample_weight: Any, n: int) -> Any:
        weights = np.ones(n) if sample_weight is None else checks.vector("sample_weight", sample_weight, n)
        settled = self.coded(y, weights)
        return y if np.shape(y) == settled.shape and np.array_equal(y, settled) else settled

    def bind(self, y: Any, weights: Vector, offset: Any, intercept: bool) -> Response:
        n = len(weights)
        time, event = _times_and_events(y, weights)
        is_event = event * weights > 0
        if not is_event.any():
            raise InputError("y has no events, among the rows of positive weight")
        labels = np.zeros(n) if self.strata is None else as_labels("strata", self.strata, n)
        strata = np.unique(labels[weights > 0])
        stratum = strata.searchsorted(labels)
        sets = _risk_sets(time, is_event, stratum, np.flatnonzero(weights))
        loss = _loss(sets, weights, is_event, self.ties)

        def baseline(etas: Matrix, intercepts: Vector) -> Baseline:
            return Baseline(
                strata=None if self.strata is None else strata,
                stratum=stratum[sets.last_events][::-1],
                times=time[sets.last_events][::-1],
                log_steps=_log_hazard_steps(loss, etas, intercepts),
            )

        return Response(
            loss=loss,
            offset=pad_rows(row_offsets(offset, n)),
            shift=np.zeros(1),
            margins=partial(_margins, sets, is_event),
            curvature_rows=kernels.CURVATURE_ROWS,
            baseline=baseline,
        )

    def mean(self, eta: NDArray[Any]) -> NDArray[Any]:
        """The hazard, relative to the baseline."""
        return np.exp(eta)

    def coded(self, y: Any, weights: Vector) -> Reals:
        return np.column_stack(_times_and_events(y, weights))

    def stratification(self, y: Reals) -> Indices:
        return y[:, 1].astype(np.int64)

    def concordance(self, y: Reals, eta: Reals, weights: Vector, rows: Indices) -> Vector:
        """Harrell's C-index, over the pairs within each stratum."""
        strata = None if self.strata is None else as_labels("strata", self.strata, len(y))[rows]
        return c_index(eta, time=y[rows, 0], event=y[rows, 1], weights=weights[rows], strata=strata)

    def simulate(self, eta: Reals, rng: np.random.Generator) -> NDArray[Any]:
        event_time = rng.exponential(1 / simulated_rate(eta))
        censoring_time = rng.exponential(MEAN_SIMULATED_CENSORING_TIME, len(eta))
        return np.column_stack((np.minimum(event_time, censoring_time), event_time <= censoring_time))

    def __repr__(self) -> str:
        return f"Cox(ties={self.ties!r}{'' if self.strata is None else ', strata=...'})"
