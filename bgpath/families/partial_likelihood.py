"""The kernels of Cox's (1972) negative log partial likelihood, less its least value.

With risk r_i = weight_i exp(eta_i), an event time whose m tied events weigh D together adds

    (D / T) sum over t < T of log(f A + (1 - f) B)  -  sum over its events of weight_i eta_i,    where f = t / T.

B is the total risk of its risk set, and A that of the rows which survive it. Efron (1977, JASA 72, 557) has T = m
terms, and Breslow (1974, Biometrics 30, 89) has T = 1.

A "position" is a place in the list of rows by stratum and falling time, in which each time's events come after its
censored rows. So A and B are running sums, which cost O(n), as in Simon, Friedman, Hastie and Tibshirani (2011),
Journal of Statistical Software 39(5). A time's first term, with f = 0, is kept at its last position. Only a "tie", a
time with several events, has others. Each sum is relative to the largest exp(eta) in it, so no spread of eta overflows.

The public routines need only A and B, however those were summed, so `start_stop_likelihood` uses them too.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.families.gap_bounds import first_order_gap
from bgpath.interfaces.loss import DualPoint, LossKernels
from bgpath.runtime.jit import each, inlined, kernel, reduction, routine
from bgpath.runtime.simd import copy, fill
from bgpath.runtime.vecmath import exp, log

# `LossKernels.places` holds these two counts, then the row at each position, then each tie's first and last position.
N_POSITIONS, N_TIES = range(N_COUNTS := 2)

# Rows of the loss's data, by position.
(
    WEIGHT,
    EVENT_WEIGHT,  # 0 if the row is censored
    STARTS_STRATUM,  # 1 or 0
    N_TERMS,  # T. This and the next two are 0, but at a time's last position.
    TERM_WEIGHT,  # D / T
    LEAST_LOSS,
) = range(DATA_ROWS := 6)

# Rows of the curvature, by position unless they say otherwise. Below, q = 1 / (f A + (1 - f) B) for a term.
(
    DIAGONAL,  # by row: its expected events, which bound the Hessian's diagonal
    LOG_UNIT,  # the largest eta so far
    RISK,  # relative to that
    RESCALING,  # what turns the units of the position before into its own
    HAZARD,  # the sum of q D / T over a time's terms, which is the step of the cumulative hazard
    SQUARES,  # the same sum of (1 - f)^2 q^2
    CROSS_SQUARES,  # by tie: of f (1 - f) q^2. This and the next include the rescaling of A.
    SURVIVOR_SQUARES,  # by tie: of f^2 q^2
    RUNNING,  # scratch: running sums
    STEPS,  # scratch: the derivatives in them
) = range(CURVATURE_ROWS := 10)


@inlined
def _positions(loss: LossKernels) -> slice:
    """Where in `places` the rows are listed."""
    return slice(N_COUNTS, N_COUNTS + loss.places[N_POSITIONS])


@inlined
def _tie(loss: LossKernels, number: int) -> tuple[int, int]:
    """The positions of its first and last events."""
    at = N_COUNTS + loss.places[N_POSITIONS] + 2 * number
    return loss.places[at], loss.places[at + 1]


@inlined
def _accumulate(running: float, rescaling: float, term: float) -> float:
    return running * rescaling + term


@routine
def _relative_risks(loss: LossKernels, eta: Vector, curvature: Matrix) -> float:
    """Set LOG_UNIT, RESCALING, RISK and RUNNING. Returns the sum over the events of weight * (LOG_UNIT - eta)."""
    rows = each(loss.places[_positions(loss)])
    risk = curvature[RISK]
    rescaling = curvature[RESCALING]
    shortfall = 0.0
    largest = -math.inf
    for p in range(len(rows)):
        value = eta[rows[p]]
        rescaling[p] = 1.0
        if value > largest or loss.data[STARTS_STRATUM, p] > 0:  # which is rare
            rescaling[p] = 0.0 if loss.data[STARTS_STRATUM, p] > 0 else math.exp(largest - value)
            largest = value
        curvature[LOG_UNIT, p] = largest
        risk[p] = value - largest
        shortfall -= loss.data[EVENT_WEIGHT, p] * risk[p]
    weight = loss.data[WEIGHT]
    for p in range(len(rows)):
        risk[p] = weight[p] * exp(risk[p])
    running = 0.0
    for p in range(len(rows)):
        running = curvature[RUNNING, p] = _accumulate(running, rescaling[p], risk[p])
    return shortfall


@reduction
def first_terms(loss: LossKernels, curvature: Matrix) -> float:
    """The terms with f = 0: their sum, less the least loss, and their parts of HAZARD and SQUARES."""
    term_weight = loss.data[TERM_WEIGHT]
    least_loss = loss.data[LEAST_LOSS]
    at_risk = curvature[RUNNING]
    hazard = curvature[HAZARD]
    squares = curvature[SQUARES]
    total = 0.0
    for p in range(loss.places[N_POSITIONS]):
        risk = at_risk[p] if term_weight[p] > 0 else 1.0
        inverse = 1 / risk
        hazard[p] = step = term_weight[p] * inverse
        squares[p] = step * inverse
        total += _accumulate(term_weight[p], log(risk), -least_loss[p])
    return total


@reduction
def _later_terms(survivors: float, at_risk: float, n_terms: int) -> tuple[float, float, float, float, float, float]:
    """The sums over a tie's terms with f > 0 of -log q, (1 - f) q, f q, and the three products of those two."""
    logs = of_all = of_survivors = squares = cross_squares = survivor_squares = 0.0
    for term in range(1, n_terms):
        fraction = term / n_terms
        risk = fraction * survivors + (1 - fraction) * at_risk
        by_all = (1 - fraction) / risk
        by_survivors = fraction / risk
        logs += log(risk)
        of_all += by_all
        of_survivors += by_survivors
        squares += by_all * by_all
        cross_squares += by_all * by_survivors
        survivor_squares += by_survivors * by_survivors
    return logs, of_all, of_survivors, squares, cross_squares, survivor_squares


@inlined
def add_later_terms(
    loss: LossKernels, curvature: Matrix, number: int, before: int, last: int, rescaling: float
) -> float:
    """Add a tie's terms with f > 0, and return their sum. RUNNING has B at `last`, and A / `rescaling` at `before`."""
    survivors = rescaling * curvature[RUNNING, before]
    logs, of_all, of_survivors, squares, cross_squares, survivor_squares = _later_terms(
        survivors, curvature[RUNNING, last], int(loss.data[N_TERMS, last])
    )
    weight = loss.data[TERM_WEIGHT, last]
    curvature[HAZARD, last] += weight * (of_all + of_survivors)
    curvature[STEPS, last] += weight * of_all
    curvature[STEPS, before] += weight * of_survivors * rescaling
    curvature[SQUARES, last] += weight * squares
    curvature[CROSS_SQUARES, number] = weight * cross_squares * rescaling
    curvature[SURVIVOR_SQUARES, number] = weight * survivor_squares * rescaling * rescaling
    return weight * logs


@inlined
def add_later_products(curvature: Matrix, number: int, before: int, last: int) -> None:
    """Add a tie's part of a Hessian product to STEPS, where RUNNING holds sums of r v."""
    of_survivors = curvature[RUNNING, before]
    of_all = curvature[RUNNING, last]
    cross_squares = curvature[CROSS_SQUARES, number]
    curvature[STEPS, last] += cross_squares * of_survivors
    curvature[STEPS, before] += cross_squares * of_all + curvature[SURVIVOR_SQUARES, number] * of_survivors


@routine
def _add_tie(loss: LossKernels, curvature: Matrix, number: int) -> float:
    """Add what `first_terms` has left out for one tie. Returns its part of the loss."""
    first, last = _tie(loss, number)
    log_unit = curvature[LOG_UNIT]
    shortfall = 0.0  # its events all count from the unit of its last position
    for p in range(first, last):
        shortfall += loss.data[EVENT_WEIGHT, p] * (log_unit[last] - log_unit[p])

    before = max(first - 1, 0)
    rescaling = 0.0 if loss.data[STARTS_STRATUM, first] > 0 else exp(log_unit[before] - log_unit[last])
    return shortfall + add_later_terms(loss, curvature, number, before, last, rescaling)


@routine
def _subtract_expected(loss: LossKernels, curvature: Matrix, out: Vector) -> None:
    """out_i -= r_i * the sum of STEPS over the running sums that hold row i."""
    rows = each(loss.places[_positions(loss)])
    cumulative = 0.0
    rescaling = 0.0
    for after in range(len(rows), 0, -1):
        p = max(after - 1, 0)  # max tells LLVM that no index is negative
        cumulative = _accumulate(cumulative, rescaling, curvature[STEPS, p])
        out[rows[p]] -= curvature[RISK, p] * cumulative
        rescaling = curvature[RESCALING, p]


@routine
def _sum_over_terms(loss: LossKernels, eta: Vector, curvature: Matrix) -> float:
    """L. This sets all of the curvature but its DIAGONAL."""
    total = _relative_risks(loss, eta, curvature)
    total += first_terms(loss, curvature)
    copy(curvature[HAZARD, : loss.places[N_POSITIONS]], curvature[STEPS])
    for number in range(loss.places[N_TIES]):
        total += _add_tie(loss, curvature, number)
    return total


@routine
def read_log_steps(curvature: Matrix, intercept: float, positions: Indices, out: Vector) -> None:
    """The logarithms of the baseline hazard's steps at some times, given by their last positions."""
    for at, p in enumerate(each(positions)):
        out[at] = curvature[HAZARD, p]
    for at in range(len(out)):
        out[at] = log(out[at])
    for at, p in enumerate(each(positions)):
        out[at] += intercept - curvature[LOG_UNIT, p]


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
    rows = each(loss.places[_positions(loss)])
    total = _sum_over_terms(loss, eta, curvature)
    fill(residual, 0.0)
    _subtract_expected(loss, curvature, residual)
    expected = curvature[DIAGONAL]
    for i in range(len(eta)):
        expected[i] = -residual[i]
    for p in range(len(rows)):
        residual[rows[p]] += loss.data[EVENT_WEIGHT, p]
    return total


@kernel
def hessian(loss: LossKernels, curvature: Matrix, vector: Vector) -> None:
    """H v = sum over terms of (D / T) (p * v - p (p . v)), where p holds the term's probabilities of failing.

    The second part has the form of the expected events, with running sums of r v in place of those of r.
    """
    rows = each(loss.places[_positions(loss)])
    moment = 0.0
    for p in range(len(rows)):
        moment = _accumulate(moment, curvature[RESCALING, p], curvature[RISK, p] * vector[rows[p]])
        curvature[RUNNING, p] = moment
        curvature[STEPS, p] = curvature[SQUARES, p] * moment
    for number in range(loss.places[N_TIES]):
        first, last = _tie(loss, number)
        add_later_products(curvature, number, max(first - 1, 0), last)
    expected = curvature[DIAGONAL]
    for i in range(len(vector)):
        vector[i] *= expected[i]
    _subtract_expected(loss, curvature, vector)


@inlined
def chi_squared_factor(loss: LossKernels, last: int) -> float:
    """1 / D, and more for Efron's terms, whose shrinking of the events' risks costs a harmonic number."""
    n_terms = loss.data[N_TERMS, last]
    return (1 + math.log(n_terms)) / (n_terms * loss.data[TERM_WEIGHT, last])


@routine
def _chi_squared(loss: LossKernels, curvature: Matrix) -> float:
    """A bound on the weighted sum, over terms, of the chi-squared distance of the events from the fitted p."""
    total = 0.0
    at_risk = 0.0
    squares_over_risk = 0.0  # over the events of one time
    for p in range(loss.places[N_POSITIONS]):
        at_risk = _accumulate(at_risk, curvature[RESCALING, p], curvature[RISK, p])
        if squares_over_risk > 0:
            squares_over_risk /= curvature[RESCALING, p]
        if loss.data[EVENT_WEIGHT, p] > 0:
            squares_over_risk += loss.data[EVENT_WEIGHT, p] ** 2 / curvature[RISK, p]
        if loss.data[N_TERMS, p] > 0:
            total += squares_over_risk * at_risk * chi_squared_factor(loss, p)
            squares_over_risk = 0.0
    return total


@routine
def sharp_gap(dual: DualPoint, chi_squared: float) -> float:
    """`first_order_gap` or, if it is less, (sqrt(v'Hv) + (1 - s) chi)^2, by the triangle inequality.

    The first is linear in 1 - s, which at a small lambda makes too much of rounding.
    """
    bound = first_order_gap(dual)
    distance = math.sqrt(dual.decrement) + (1 - dual.scale) * math.sqrt(chi_squared)
    return distance * distance if distance * distance < bound else bound


@kernel
def gap(loss: LossKernels, curvature: Matrix, dual: DualPoint, sharp: bool) -> float:
    return sharp_gap(dual, _chi_squared(loss, curvature)) if sharp else first_order_gap(dual)
