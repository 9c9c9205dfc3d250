"""The kernels of the partial likelihood for rows that are at risk over intervals (start, stop].

This is the counting-process form of Andersen and Gill (1982), Annals of Statistics 10, 1100. The terms are those of
`partial_likelihood`, and only the sums A and B are found differently, by `range_sums`. Their points are the
"positions", by falling time: one for each event time's B and, just before it, one for A if the time has several terms.

WEIGHT, EVENT_WEIGHT and RISK have an entry for each "listed" row: one that is at risk at some event time.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.errors import InputError
from bgpath.families.gap_bounds import first_order_gap
from bgpath.families.partial_likelihood import (
    CURVATURE_ROWS,
    DIAGONAL,
    EVENT_WEIGHT,
    HAZARD,
    LOG_UNIT,
    N_POSITIONS,
    RISK,
    RUNNING,
    SQUARES,
    STEPS,
    WEIGHT,
    add_later_products,
    add_later_terms,
    chi_squared_factor,
    first_terms,
    read_log_steps,
    sharp_gap,
)
from bgpath.families.range_sums import Chains, Units, set_units, sum_at_points, sum_over_ranges
from bgpath.interfaces.loss import DualPoint, LossKernels
from bgpath.runtime.jit import inlined, kernel, reduction, routine
from bgpath.runtime.simd import copy, fill, inner, total
from bgpath.runtime.vecmath import exp

# More rows of the curvature. After them come `Units.differ`, the cells of the chains, and the cells' units.
ETA, BY_LISTED_ROW = range(CURVATURE_ROWS, FIXED_ROWS := CURVATURE_ROWS + 2)

# Within this distance in eta of one unit, the square of a risk or of its inverse is far from overflowing.
_ONE_UNIT = 100.0


class Lists(NamedTuple):
    """What `LossKernels.places` holds, in 32 bits, since reading it takes much of a product's time."""

    rows: Indices  # the listed rows
    first_positions: Indices  # of each one's range, which for an event is its own time
    ties: Indices  # the position of each one's B
    chains: Chains


def packed_places(n_positions: int, lists: Lists) -> Indices:
    """The number of positions, then where each list begins and the last ends, and then the lists."""
    parts = lists.rows, lists.first_positions, lists.ties, *lists.chains
    if max(map(len, parts)) > np.iinfo(np.uint32).max:  # no entry exceeds the number of rows or of cells
        raise InputError("y has too many start-stop intervals; the limit is about 500 million")
    header = 2 + len(parts)
    starts = np.cumsum([2 * header, *map(len, parts)])
    places = np.zeros((starts[-1] + 1) // 2, np.int64)
    places[N_POSITIONS] = n_positions
    places[1:header] = starts
    np.concatenate(parts, out=places.view(np.uint32)[starts[0] : starts[-1]], casting="unsafe")
    return places


@inlined
def _lists(loss: LossKernels) -> Lists:
    at = loss.places[1:]
    words: Any = loss.places.view(np.uint32)
    chains = Chains(words[at[3] : at[4]], words[at[4] : at[5]], words[at[5] : at[6]], words[at[6] : at[7]])
    return Lists(words[at[0] : at[1]], words[at[1] : at[2]], words[at[2] : at[3]], chains)


def curvature_rows(chains: Chains, width: int) -> int:
    """How many the kernels need, if each has this width."""
    return FIXED_ROWS + math.ceil((1 + 2 * len(chains.targets)) / width)


@routine
def _layout(loss: LossKernels, curvature: Matrix) -> tuple[Chains, Units, Vector]:
    """The chains, their units, and scratch for their cells."""
    chains = _lists(loss).chains
    n_cells = len(chains.targets)
    tail = curvature[FIXED_ROWS:].reshape(-1)
    units = Units(
        differ=tail[0] > 0,
        rows=curvature[ETA, : len(_lists(loss).rows)],
        cells=tail[1 + n_cells : 1 + 2 * n_cells],
        points=curvature[LOG_UNIT, : loss.places[N_POSITIONS]],
    )
    return chains, units, tail[1 : 1 + n_cells]


@routine
def _sum_over_risk_sets(loss: LossKernels, curvature: Matrix, by_listed_row: Vector) -> None:
    """Set RUNNING."""
    chains, units, cells = _layout(loss, curvature)
    sum_at_points(chains, units, by_listed_row[: len(units.rows)], cells, curvature[RUNNING, : len(units.points)])


@routine
def _subtract_expected(loss: LossKernels, curvature: Matrix, out: Vector) -> None:
    """out_i -= r_i * the sum of STEPS over the positions where row i is at risk."""
    chains, units, cells = _layout(loss, curvature)
    rows = _lists(loss).rows
    cumulative = curvature[BY_LISTED_ROW, : len(rows)]
    sum_over_ranges(chains, units, curvature[STEPS], cells, cumulative)
    risk = curvature[RISK]
    for k in range(len(rows)):
        out[rows[k]] -= risk[k] * cumulative[k]


@reduction
def _any_beyond_reach(eta: Vector, event_weight: Vector, log_unit: float) -> bool:
    """Whether one unit cannot serve. A censored row may underflow, as each of its risk sets holds an event too."""
    count = 0
    for k in range(len(eta)):
        distance = eta[k] - log_unit
        count += (not distance <= _ONE_UNIT) | ((distance < -_ONE_UNIT) & (event_weight[k] > 0))
    return count > 0


@reduction
def _shortfall(eta: Vector, event_weight: Vector, positions: Indices, log_units: Vector) -> float:
    result = 0.0
    for k in range(len(eta)):
        result += event_weight[k] * (log_units[positions[k]] - eta[k])
    return result


@routine
def _relative_risks(loss: LossKernels, eta: Vector, curvature: Matrix) -> float:
    """Set ETA, the units and RISK. Returns the sum over the events of weight * (LOG_UNIT - eta)."""
    rows = _lists(loss).rows
    listed_eta = curvature[ETA, : len(rows)]
    for k in range(len(rows)):
        listed_eta[k] = eta[rows[k]]
    weight = loss.data[WEIGHT, : len(rows)]
    event_weight = loss.data[EVENT_WEIGHT, : len(rows)]
    log_unit = inner(event_weight, listed_eta) / total(event_weight)
    curvature[FIXED_ROWS, 0] = _any_beyond_reach(listed_eta, event_weight, log_unit)

    chains, units, _ = _layout(loss, curvature)
    risk = curvature[RISK]
    if units.differ:  # each row's unit is its own exp(eta)
        set_units(chains, units)
        copy(weight, risk)
    else:
        fill(units.points, log_unit)
        for k in range(len(rows)):
            risk[k] = weight[k] * exp(listed_eta[k] - log_unit)
    return _shortfall(listed_eta, event_weight, _lists(loss).first_positions, units.points)


@routine
def _sum_over_terms(loss: LossKernels, eta: Vector, curvature: Matrix) -> float:
    """L. This sets all of the curvature but its DIAGONAL."""
    result = _relative_risks(loss, eta, curvature)
    _sum_over_risk_sets(loss, curvature, curvature[RISK])
    result += first_terms(loss, curvature)
    copy(curvature[HAZARD, : loss.places[N_POSITIONS]], curvature[STEPS])
    log_unit = curvature[LOG_UNIT]
    for number, last in enumerate(_lists(loss).ties):
        before = last - 1
        result += add_later_terms(loss, curvature, number, before, last, exp(log_unit[before] - log_unit[last]))
    return result


@kernel
def log_hazard_steps(
    loss: LossKernels, eta: Vector, intercept: float, positions: Indices, curvature: Matrix, out: Vector
) -> None:
    """`read_log_steps` at eta."""
    _sum_over_terms(loss, eta, curvature)
    read_log_steps(curvature, intercept, positions, out)


@kernel
def evaluate(loss: LossKernels, eta: Vector, residual: Vector, curvature: Matrix) -> float:
    """L, with the martingale residuals: each row's weighted events, less its expected events."""
    result = _sum_over_terms(loss, eta, curvature)
    fill(residual, 0.0)
    _subtract_expected(loss, curvature, residual)
    expected = curvature[DIAGONAL]
    for i in range(len(eta)):
        expected[i] = -residual[i]
    rows = _lists(loss).rows
    event_weight = loss.data[EVENT_WEIGHT]
    for k in range(len(rows)):
        residual[rows[k]] += event_weight[k]
    return result


@kernel
def hessian(loss: LossKernels, curvature: Matrix, vector: Vector) -> None:
    """As in `partial_likelihood`."""
    rows = _lists(loss).rows
    risk = curvature[RISK]
    weighted = curvature[BY_LISTED_ROW]
    for k in range(len(rows)):
        weighted[k] = risk[k] * vector[rows[k]]
    _sum_over_risk_sets(loss, curvature, weighted)
    moments = curvature[RUNNING]
    squares = curvature[SQUARES]
    steps = curvature[STEPS]
    for p in range(loss.places[N_POSITIONS]):
        steps[p] = squares[p] * moments[p]
    for number, last in enumerate(_lists(loss).ties):
        add_later_products(curvature, number, last - 1, last)
    expected = curvature[DIAGONAL]
    for i in range(len(vector)):
        vector[i] *= expected[i]
    _subtract_expected(loss, curvature, vector)


@routine
def _chi_squared(loss: LossKernels, curvature: Matrix) -> float:
    """A bound on the weighted sum, over terms, of the chi-squared distance of the events from the fitted p."""
    _sum_over_risk_sets(loss, curvature, curvature[RISK])  # a Hessian product may have overwritten them
    result = 0.0
    for k, p in enumerate(_lists(loss).first_positions):
        if loss.data[EVENT_WEIGHT, k] > 0:
            square_over_risk = loss.data[EVENT_WEIGHT, k] * math.exp(curvature[LOG_UNIT, p] - curvature[ETA, k])
            result += square_over_risk * curvature[RUNNING, p] * chi_squared_factor(loss, p)
    return result


@kernel
def gap(loss: LossKernels, curvature: Matrix, dual: DualPoint, sharp: bool) -> float:
    return sharp_gap(dual, _chi_squared(loss, curvature)) if sharp else first_order_gap(dual)
