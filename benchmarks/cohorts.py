"""Simulated cohorts whose covariates change at each visit, as start-stop rows."""

import numpy as np

from .problem import build_problem

VISITS = 8  # at most, for each subject
LATE_SHARE = 0.3  # of the subjects: those who enter after time 0


def follow_up(rng, eta):
    """The columns time, event and start for rows with these log hazards, and each row's subject.

    A subject takes rows in turn, one for each visit, until an event or the last visit.
    """
    n = len(eta)
    waits, gaps = rng.exponential(np.exp(-eta)), rng.exponential(0.2, n)
    events, lengths = waits <= gaps, np.minimum(waits, gaps)
    entries = rng.exponential(0.5, n) * (rng.random(n) < LATE_SHARE)
    starts, subjects = np.empty(n), np.empty(n, int)
    subject, visit, clock = 0, 0, entries[0]
    for row in range(n):
        starts[row], subjects[row] = clock, subject
        visit, clock = visit + 1, clock + lengths[row]
        if events[row] or visit == VISITS:
            subject, visit, clock = subject + 1, 0, entries[min(subject + 1, n - 1)]
    return np.column_stack((starts + lengths, events, starts)), subjects


def cohort(rng, X, support):
    """`follow_up`, for a hazard that depends on `support` columns of X. About a quarter of the rows end in an event."""
    eta = X[:, rng.choice(X.shape[1], support, replace=False)] @ rng.standard_normal(support)
    return follow_up(rng, 1.5 * (eta - eta.mean()) / eta.std())


def start_stop(design, n, d, support, **options):
    """A workload of n rows."""

    def build(seed=0, size=1.0):
        rng = np.random.default_rng(seed)
        X = design(rng, max(round(n * size), 50), round(max(d * size, 10)))
        return build_problem(X, cohort(rng, X, max(round(support * size), 3))[0], "cox", **options)

    return build
