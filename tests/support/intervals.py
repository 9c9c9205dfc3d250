"""Start-stop responses, and their partial likelihood in 60-digit arithmetic."""

from decimal import Decimal, localcontext

import numpy as np

import bgpath as bg

START_STOP = bg.Cox()  # the catalogue draws a y with intervals for this very object
MOST_ROWS = 2500  # for the oracle's table of events by rows


def with_starts(y, rng, strata=None):
    """A `Surv` from the columns time and event. A third of the rows enter at once, and a third just before they end."""
    time, event = np.transpose(y)
    lengths = rng.choice([1e6, 1, 0.05], len(time)) * (0.01 + rng.exponential(size=len(time)))
    # Rounding makes some rows start at the very time of another's event.
    return bg.Surv(time, event, start=np.floor(10 * (time - lengths)) / 10, strata=strata)


def is_start_stop(family, n, seed):
    """Whether a problem of the campaign gets intervals."""
    return family == "cox" and n <= MOST_ROWS and bool(np.random.default_rng([seed, 16]).random() < 0.5)


def with_intervals(case, seed):
    """A Cox problem of the campaign with starts, and half the time with no ties. y is records, which can be saved."""
    rng = np.random.default_rng([seed, 17])
    y = case.y + [1, 0] * rng.random((len(case.y), 1)) * rng.choice([0, 0.1])
    return case._replace(y=with_starts(y, rng).to_numpy(), label=f"{case.label}, start-stop")


def intervals(n, *, n_times, n_strata=1, seed=0):
    """Whole times up to `n_times`, with intervals of every length."""
    rng = np.random.default_rng(seed)
    time = rng.integers(1, n_times + 1, n)
    start = time - np.ceil(n_times ** rng.random(n))
    event = (rng.random(n) < 0.7) | (np.arange(n) == 0)
    return bg.Surv(time, event, start, rng.integers(n_strata, size=n) if n_strata > 1 else None)


def at_risk(y):
    """Whether each row, by column, is at risk at each row's time."""
    strata = np.zeros(len(y)) if y.strata is None else y.strata
    return (y.start < y.time[:, None]) & (y.time[:, None] <= y.time) & (strata[:, None] == strata)


def exact_likelihood(y, weights, ties, eta, move):
    """The loss, each row's expected events, and the Hessian times `move`, summed directly over each risk set."""
    with localcontext(prec=60):
        w, eta, move = (np.array([Decimal(value) for value in array]) for array in (weights, eta, move))
        risk = w * np.array([value.exp() for value in eta])
        loss, expected, image = Decimal(0), 0 * w, 0 * w
        dies, sets = (y.event > 0) & (weights > 0), at_risk(y) & (weights > 0)
        for event in np.flatnonzero(dies):
            rows = np.flatnonzero(sets[event])
            tied = dies[rows] & (y.time[rows] == y.time[event])
            count, total = int(tied.sum()), w[rows[tied]].sum()
            kept = 1 - Decimal(int((rows[tied] < event).sum())) / count if ties == "efron" else Decimal(1)
            risks = risk[rows] * np.where(tied, kept, 1)
            chances = total / count * risks / risks.sum()
            loss += total / count * (risks.sum() / (kept * total)).ln() - w[event] * eta[event]
            expected[rows] += chances
            image[rows] += chances * (move[rows] - risks @ move[rows] / risks.sum())
        return float(loss), expected.astype(float), image.astype(float)
