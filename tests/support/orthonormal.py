"""The orthonormalised group lasso as a plain one, on bases from the singular value decomposition."""

from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp

import bgpath as bg

_NO_RANK = 1e-10  # a singular value of standardised columns


def example_group_lasso(d, options):
    """Groups of about four columns, in no order. A column with a bound must be a group of its own."""
    groups = np.random.default_rng(0).integers(1 + d // 4, size=d)
    lower, upper = (np.broadcast_to(options.get(name, np.inf), d) for name in ("lower", "upper"))
    is_bounded = (np.isfinite(lower) | np.isfinite(upper)) & (lower != upper)
    return bg.GroupLasso(np.where(is_bounded, d + np.arange(d), groups))


def is_orthonormal(penalty):
    return getattr(getattr(penalty, "penalty", penalty), "orthonormalize", False)


class OnBases:
    """`X`, `penalty` and `limits` pose the same problem as the arguments do, with a `SparseGroup`.

    A group's basis takes the places of its first penalised columns, and the others become zero.
    """

    def __init__(self, X, penalty, weights, is_cox, fit_intercept, limits):
        centred = is_cox or fit_intercept
        self._has_intercept = not is_cox
        X = X.toarray().astype(float) if sp.issparse(X) else np.array(X, float)
        d = X.shape[1]
        inner = getattr(penalty, "penalty", penalty)
        groups = np.arange(d) if inner.groups is None else np.unique(inner.groups, return_inverse=True)[1]
        given = {name: value for name, value in limits.items() if value is not None}
        weights = weights / weights.sum()
        factor, lower, upper = (
            np.array(np.broadcast_to(given.get(name, default), d), float)
            for name, default in (("penalty_factor", 1), ("lower", -np.inf), ("upper", np.inf))
        )
        X[weights == 0] = X[weights.argmax()]
        first = X[weights.argmax()] * centred
        self._centre = first + weights @ (X - first) * centred
        X -= self._centre
        sizes = np.sqrt(weights @ X**2)

        self._blocks = []
        ranks = np.ones(groups.max() + 1)
        penalised = (factor > 0) & (factor < np.inf) & (lower < upper)
        for group in np.unique(groups[penalised]):
            own = penalised & (groups == group)
            factor[own] = np.sqrt(np.mean(factor[own] ** 2))
            columns = np.flatnonzero(own & (sizes > 0))
            if len(columns) == 1:
                lower[columns], upper[columns] = lower[columns] * sizes[columns], upper[columns] * sizes[columns]
            if len(columns):
                standardised = X[:, columns] / sizes[columns]
                _, values, axes = np.linalg.svd(np.sqrt(weights)[:, None] * standardised, full_matrices=False)
                ranks[group] = rank = np.count_nonzero(values > _NO_RANK)
                axes = axes[:rank] * np.where(axes[:rank, :1] < 0, -1, 1)
                X[:, columns] = 0
                X[:, columns[:rank]] = standardised @ (axes.T / values[:rank])
                self._blocks.append((columns, values[:rank, None] * axes * sizes[columns]))

        self.X = X
        self.penalty = bg.SparseGroup(groups, 0, np.sqrt(ranks) if inner.weights is None else inner.weights)
        if inner is not penalty:
            self.penalty = bg.Composed(self.penalty, penalty.h, penalty.h_prime)
        self.limits = factor, lower, upper

    def solution(self, solution):
        """The same model, on the bases."""
        coef = np.array(solution.coef)
        for columns, loadings in self._blocks:
            coef[..., columns] = 0
            coef[..., columns[: len(loadings)]] = solution.coef[..., columns] @ loadings.T
        for bound in self.limits[1:]:  # a change of units may have rounded it off
            coef = np.where(np.isclose(coef, bound, rtol=1e-13, atol=0), bound, coef)
        intercept = solution.intercept + solution.coef @ self._centre * self._has_intercept
        return SimpleNamespace(coef=coef, intercept=intercept)


def awkward_groups(n, seed=0):
    """X, its groups and a signal. The groups' columns are shuffled, and some have a rank below their number."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 3, n)
    shared = rng.standard_normal((n, 1))
    pair = rng.standard_normal((n, 2))
    blocks = [
        np.eye(4)[rng.permutation(n) % 4],  # a full set of indicators
        np.eye(6)[rng.permutation(n) % 6, 1:],  # treatment contrasts
        x[:, None] ** [1, 2, 3],
        np.column_stack((pair, 2 * pair[:, 0], pair.sum(axis=1) + 1)),
        shared + 0.3 * rng.standard_normal((n, 5)),
        np.eye(3)[rng.permutation(n) % 3] * rng.uniform(1, 2, (n, 1)),  # an interaction
        rng.standard_normal((n, 4)) * (rng.random((n, 4)) < 0.08),
        rng.standard_normal((n, 1)),
    ]
    X = np.hstack(blocks)
    groups = np.arange(len(blocks)).repeat([block.shape[1] for block in blocks])
    signal = X[:, 0] - X[:, 5] + 2 * (x - 2) ** 2 + pair[:, 0] / 2 + X[:, -1] / 2
    order = rng.permutation(len(groups))
    return X[:, order], groups[order], signal - signal.mean()


def grpreg_problem():
    """X, its groups, and a y for each of grpreg's families. No survival times are tied."""
    X, groups, signal = awkward_groups(120)
    rng = np.random.default_rng(1)
    responses = {
        "gaussian": signal + rng.standard_normal(len(X)),
        "binomial": signal + rng.logistic(size=len(X)) > 0,
        "poisson": rng.poisson(np.exp(signal / 2)),
        "cox": np.column_stack((rng.exponential(np.exp(-signal)), np.arange(len(X)) % 4 > 0)),
    }
    return X, groups + 1, responses
