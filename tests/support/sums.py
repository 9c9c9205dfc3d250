"""The arguments of `fit_path_gram`, from rows."""

import numpy as np


def sums_of(X, y, weights=None, *, centred=True):
    """Weights are scaled to sum to the number of rows that have any."""
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    rows = weights > 0
    X, y, weights = X[rows], y[rows], weights[rows] / weights[rows].mean()
    means = {}
    if centred:
        means = {"x_mean": np.average(X, 0, weights), "y_mean": np.average(y, 0, weights)}
        X, y = X - means["x_mean"], y - means["y_mean"]
    weighted = X.T * weights
    return {"xtx": weighted @ X, "xty": weighted @ y, "yty": weights @ y**2, "n": len(X), **means}
