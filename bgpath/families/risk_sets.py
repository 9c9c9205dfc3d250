"""The risk sets of right-censored rows, in the order that the kernels of `partial_likelihood` need."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Flags, IndexMatrix, Indices, Matrix, Vector
from bgpath.families import partial_likelihood as kernels
from bgpath.interfaces.loss import LossKernels, make_loss
from bgpath.runtime.simd import aligned, padded

# The loss is a difference from its least value, which leaves a few roundings of that, and one of a logarithm near 0.
RELATIVE_ROUNDING = 1e-15
ABSOLUTE_ROUNDING = 1e-16


class Likelihood(NamedTuple):
    """A partial likelihood, bound to its risk sets."""

    loss: LossKernels
    curvature_rows: int
    margins: Callable[[], IndexMatrix]
    events: Indices  # the row of one event at each event time, by stratum and rising time
    steps_kernel: Callable[..., None]  # its `log_hazard_steps`

    def log_hazard_steps(self, etas: Matrix, intercepts: Vector) -> Matrix:
        """For each model, the logarithms of the baseline's steps at the times of `events`."""
        data = self.loss.data
        lasts = np.flatnonzero(data[kernels.N_TERMS])[::-1].copy()
        curvature = np.zeros((self.curvature_rows, data.shape[1]))
        steps = np.empty((len(etas), len(lasts)))
        for eta, intercept, out in zip(etas, intercepts, steps, strict=True):
            self.steps_kernel(self.loss, eta, intercept, lasts, curvature, out)
        return steps


def term_counts(n_events: Indices, ties: str) -> Indices:
    """How many terms each event time adds to the loss."""
    return n_events if ties == "efron" else np.ones_like(n_events)


def set_terms(data: Matrix, lasts: Indices, n_terms: Indices, events_weight: Vector) -> float:
    """Write each event time's part of the loss's data, at its last position. Returns the loss's resolution."""
    log_factorials = np.log(np.arange(1, n_terms.max() + 1)).cumsum()
    least_loss = events_weight * (np.log(events_weight / n_terms) + log_factorials[n_terms - 1] / n_terms)
    data[kernels.N_TERMS, lasts] = n_terms
    data[kernels.TERM_WEIGHT, lasts] = events_weight / n_terms
    data[kernels.LEAST_LOSS, lasts] = least_loss
    return float(RELATIVE_ROUNDING * np.abs(least_loss).sum() + ABSOLUTE_ROUNDING)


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

    data = aligned((kernels.DATA_ROWS, padded(len(weights))))
    data[kernels.WEIGHT, : len(rows)] = weights[rows]
    data[kernels.EVENT_WEIGHT, : len(rows)] = event_weight
    data[kernels.STARTS_STRATUM, sets.starts] = np.append(True, ~sets.same_stratum)
    resolution = set_terms(data, lasts, term_counts(n_events, ties), events_weight)
    tied = np.column_stack((sets.stops - n_events, lasts))[n_events > 1]
    return make_loss(
        data,
        evaluate=kernels.evaluate,
        gap=kernels.gap,
        hessian=kernels.hessian,
        places=np.concatenate(([len(rows), len(tied)], rows, tied.ravel())),
        by_row=False,
        resolution=resolution,
    )


def _margins(sets: _RiskSets, is_event: Flags) -> IndexMatrix:
    """A block's last event is level with its other events, and ahead of all its rows and of the block before."""
    rows = sets.rows
    last_event = np.repeat(sets.last_events, sets.stops - sets.starts)
    tied = is_event[rows]
    consecutive = [sets.last_events[1:][sets.same_stratum], sets.last_events[:-1][sets.same_stratum]]
    return np.hstack(([last_event, rows], [rows[tied], last_event[tied]], consecutive))


def right_censored(
    time: Vector, is_event: Flags, stratum: Indices, weights: Vector, rows: Indices, ties: str
) -> Likelihood:
    """The likelihood of `rows`, each of which is at risk from the beginning until its time."""
    sets = _risk_sets(time, is_event, stratum, rows)
    return Likelihood(
        loss=_loss(sets, weights, is_event, ties),
        curvature_rows=kernels.CURVATURE_ROWS,
        margins=partial(_margins, sets, is_event),
        events=sets.last_events[::-1],
        steps_kernel=kernels.log_hazard_steps,
    )
