"""The risk sets of rows that are at risk over intervals (start, stop], for the kernels of `start_stop_likelihood`."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Flags, IndexMatrix, Indices, Vector
from bgpath.families import start_stop_likelihood as kernels
from bgpath.families.partial_likelihood import DATA_ROWS, EVENT_WEIGHT, WEIGHT
from bgpath.families.range_sums import chains_of
from bgpath.families.risk_sets import Likelihood, right_censored, set_terms, term_counts
from bgpath.interfaces.loss import make_loss
from bgpath.runtime.simd import aligned, padded


class _Spans(NamedTuple):
    """The rows that are ever at risk, and when. Event times are numbered by stratum, and then by rising time."""

    rows: Indices
    first: Indices  # the first event time in each one's interval
    last: Indices
    is_event: Flags
    leaders: Indices  # for each event time, the place in `rows` of that one of its events which entered first


def _spans(start: Vector, time: Vector, is_event: Flags, stratum: Indices, weights: Vector) -> _Spans:
    rows = np.flatnonzero(weights)
    is_event = is_event[rows]
    ends = np.array([start[rows], time[rows]])
    passed = np.unique(ends[1, is_event]).searchsorted(ends, "right")  # the event times up to each end
    if stratum.any():
        keys = stratum[rows] * (len(rows) + 1) + passed
        passed = np.unique(keys[1, is_event]).searchsorted(keys, "right")
    at_risk = (passed[0] < passed[1]).nonzero()[0]
    first = passed[0, at_risk]
    last = passed[1, at_risk] - 1
    is_event = is_event[at_risk]

    events = is_event.nonzero()[0]
    earliest = np.full(last.max() + 1, len(rows))
    np.minimum.at(earliest, last[events], first[events])
    leading = events[first[events] == earliest[last[events]]]
    leaders = np.empty_like(earliest)
    leaders[last[leading]] = leading
    return _Spans(rows=rows[at_risk], first=first, last=last, is_event=is_event, leaders=leaders)


def _reaches(spans: _Spans) -> Indices:
    """For each event time t, the earliest time s such that the margins put every event from s to t ahead of t's.

    An event is behind those at which it was at risk, and so behind all that they are behind.
    """
    reaches = spans.first[spans.leaders].tolist()
    for time, entry in enumerate(reaches):
        reach = time
        while reach > entry:
            reach = reaches[reach - 1]
        reaches[time] = reach
    return np.array(reaches)


def _margins(spans: _Spans) -> IndexMatrix:
    """A time's events are level with each other, and ahead of all its rows. Pairs that others imply are left out.

    That usually leaves one or two for each row. It leaves one for each event in a row's interval only if none of those
    events was at risk at the one before.
    """
    leading_rows = spans.rows[spans.leaders]
    pairs = [np.array([spans.rows[spans.is_event], leading_rows[spans.last[spans.is_event]]])]
    reaches = _reaches(spans)
    times = spans.last.copy()
    times[spans.leaders] -= 1  # the reach of their own times rests on their pairs
    places = np.arange(len(times))
    while len(places):
        is_at_risk = times >= spans.first[places]
        places = places[is_at_risk]
        times = times[is_at_risk]
        pairs.append(np.array([leading_rows[times], spans.rows[places]]))
        times = reaches[times] - 1
    return np.hstack(pairs)


def _likelihood(spans: _Spans, weights: Vector, ties: str) -> Likelihood:
    listed_weight = weights[spans.rows]
    event_weight = listed_weight * spans.is_event
    n_terms = term_counts(np.bincount(spans.last[spans.is_event]), ties)
    has_survivors = n_terms > 1  # whether the time has a position for A
    last_position = (1 + has_survivors)[::-1].cumsum()[::-1] - 1
    first_position = last_position[spans.last] - (has_survivors[spans.last] & ~spans.is_event)
    chains = chains_of(first_position, last_position[spans.first])

    width = padded(len(weights))
    data = aligned((DATA_ROWS, width))
    data[WEIGHT, : len(spans.rows)] = listed_weight
    data[EVENT_WEIGHT, : len(spans.rows)] = event_weight
    events_weight = np.bincount(spans.last, event_weight).astype(np.float64)
    resolution = set_terms(data, last_position, n_terms, events_weight)
    lists = kernels.Lists(spans.rows, first_position, last_position[has_survivors], chains)
    loss = make_loss(
        data,
        evaluate=kernels.evaluate,
        gap=kernels.gap,
        hessian=kernels.hessian,
        places=kernels.packed_places(last_position[0] + 1, lists),
        by_row=False,
        resolution=resolution,
    )
    return Likelihood(
        loss=loss,
        curvature_rows=kernels.curvature_rows(chains, width),
        margins=partial(_margins, spans),
        events=spans.rows[spans.leaders],
        steps_kernel=kernels.log_hazard_steps,
    )


def start_stop(
    start: Vector, time: Vector, is_event: Flags, stratum: Indices, weights: Vector, ties: str
) -> Likelihood:
    """The likelihood of the rows of positive weight, each of which is at risk after its start and until its time."""
    spans = _spans(start, time, is_event, stratum, weights)
    stratum_of_time = stratum[spans.rows[spans.leaders]]
    opens_stratum = np.append(True, stratum_of_time[1:] != stratum_of_time[:-1])
    if opens_stratum[spans.first].all():  # no row enters after an event, so running sums serve
        return right_censored(time, is_event, stratum, weights, spans.rows, ties)
    return _likelihood(spans, weights, ties)
