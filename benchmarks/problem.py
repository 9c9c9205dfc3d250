"""A problem, posed so that every solver can take the same arrays and the same lambdas."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

# Ridge has no lambda_max. As in glmnet, its grid starts where that of this l1_ratio would.
_LEAST_L1_RATIO = 1e-3

# The families with the log link whose variance is this power of the mean. Tweedie's is bgpath's default.
VARIANCE_POWERS = {"gamma": 2.0, "tweedie": 1.5}


@dataclass
class Problem:
    """Minimise mean loss + lambda * penalty, with a free intercept and no further scaling.

    The penalty is l1_ratio * norm(w) + (1 - l1_ratio) * |w|^2 / 2, where w has a column for each output.
    """

    X: np.ndarray | sp.csc_matrix
    # Classes count from 0. Cox has the columns time, event and any start; multigaussian has one for each output.
    y: np.ndarray
    family: str
    lambdas: np.ndarray
    owl: np.ndarray | None = None  # the weights of a sorted L1 penalty
    group_size: int = 1  # above 1, the group lasso on runs of this many columns
    l1_ratio: float = 1.0
    grouped: bool = False  # each feature is penalised by its norm over the outputs, as multigaussian's must be
    folds: int = 0  # above 0, the job is a cross-validation
    mcp_gamma: float = 0.0  # above 0, the penalty is MCP, and solvers may end at different stationary points

    def targets(self):
        """What is observed, with a column for each linear predictor: for Cox, the events."""
        if self.family == "multinomial":
            return np.eye(int(self.y.max()) + 1)[self.y.astype(int)]
        return self.y[:, 1:2] if self.family == "cox" else self.y.reshape(len(self.y), -1)

    def fold_of_row(self):
        return np.arange(len(self.y)) % self.folds

    def norm(self, w):
        if self.owl is not None:
            sizes = np.sort(np.abs(w[w != 0]))[::-1]
            return sizes @ self.owl[: len(sizes)]
        return self._group_norms(w).sum() * np.sqrt(self.group_size)

    def dual_norm(self, gradient):
        if self.owl is not None:
            return (np.cumsum(np.sort(np.abs(gradient), axis=None)[::-1]) / np.cumsum(self.owl)).max()
        return self._group_norms(gradient).max() / np.sqrt(self.group_size)

    def penalty(self, w, lam=None):
        if self.mcp_gamma:
            sizes = np.minimum(np.abs(w), self.mcp_gamma * lam)
            return (sizes - sizes**2 / (2 * self.mcp_gamma * lam)).sum()
        return self.l1_ratio * self.norm(w) + (1 - self.l1_ratio) * np.square(w).sum() / 2

    def penalty_conjugate(self, gradient):
        """For a penalty with a ridge part, which makes it finite everywhere."""
        beyond = np.maximum(self._group_norms(gradient) - self.l1_ratio * np.sqrt(self.group_size), 0)
        return beyond @ beyond / (2 * (1 - self.l1_ratio))

    def _group_norms(self, w):
        return np.linalg.norm(w if self.grouped else w.reshape(-1, self.group_size), axis=1)

    def fit(self, **options):
        """bgpath's path on all the rows, at its default tolerance. With `folds`, it is cross-validated too."""
        import bgpath as bg  # the peers' environments import this module, and lack bgpath

        if self.owl is not None:
            penalty = bg.SortedL1(self.owl)
        elif self.mcp_gamma:
            penalty = bg.MCP(self.mcp_gamma)
        elif self.group_size > 1:
            penalty = bg.SparseGroup(np.arange(self.X.shape[1]) // self.group_size, 0.0)
        else:
            penalty = bg.L1() if self.l1_ratio == 1 else bg.ElasticNet(self.l1_ratio)
        family = bg.Multinomial(grouped=self.grouped) if self.family == "multinomial" else self.family
        options = {"family": family, "lambdas": self.lambdas, "standardize": False} | options
        y = bg.Surv(*self.y.T) if self.family == "cox" and self.y.shape[1] == 3 else self.y
        if not self.folds:
            return bg.fit_path(self.X, y, penalty, **options)
        validation = bg.cross_validate(self.X, y, penalty, folds=self.fold_of_row(), **options)
        if not validation.converged.all():
            raise RuntimeError("a fold did not converge")
        return validation.path


def cox(y, eta):
    """Minus the log partial likelihood, and each row's expected number of events. No two events may tie."""
    events, eta = y[:, 1] > 0, eta - eta.max()
    times, risk = np.sort(y[events, 0]), np.exp(eta)
    # Each row is at risk at times[first:stop]. Subtracting is accurate enough for the mild eta of these problems.
    stop = times.searchsorted(y[:, 0], "right")
    first = times.searchsorted(y[:, 2], "right") if y.shape[1] == 3 else np.zeros_like(stop)
    changes = np.bincount(stop, risk, len(times) + 1) - np.bincount(first, risk, len(times) + 1)
    at_risk = np.cumsum(changes[:0:-1])[::-1]
    hazard = np.append(0, np.cumsum(1 / at_risk))
    return np.log(at_risk).sum() - eta[events].sum(), risk * (hazard[stop] - hazard[first])


def build_problem(X, y, family="gaussian", ratio=0.01, slope=False, **options):
    """Scale the columns, and lay 100 lambdas from lambda_max down to `ratio` of it. The options are `Problem`'s."""
    if sp.issparse(X):
        X = sp.csc_matrix(X, dtype=np.float64)
        rms = np.sqrt(np.asarray(X.power(2).mean(axis=0)).ravel())
        X = sp.csc_matrix(X[:, rms > 0] @ sp.diags(1 / rms[rms > 0]))
        X.sort_indices()
    else:
        X = np.asfortranarray(X[:, X.max(axis=0) > X.min(axis=0)], dtype=np.float64)
        X -= X.mean(axis=0)
        X /= np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
    n, d = X.shape
    y = np.array(np.unique(y, return_inverse=True)[1] if family in ("binomial", "multinomial") else y, np.float64)
    if family in ("gaussian", "multigaussian"):
        y = (y - y.mean(axis=0)) / y.std(axis=0)
    if family == "cox":  # ranks as times: with no ties, every solver's tie rule poses the same problem
        y[:, 2:] = np.sort(y[:, 0]).searchsorted(y[:, 2:], "right")
        y[np.lexsort((-y[:, 1], y[:, 0])), 0] = np.arange(1, n + 1)
    if family == "multigaussian":
        options["grouped"] = True
    owl = ndtri(1 - 0.1 * np.arange(1, d + 1) / (2 * d)) if slope else None
    problem = Problem(X, y, family, np.geomspace(1, ratio, 100), owl, **options)
    targets = problem.targets()
    residual = y[:, 1] - cox(y, np.zeros(n))[1] if family == "cox" else targets - targets.mean(axis=0)
    if family in VARIANCE_POWERS:
        residual *= y.mean() ** (1 - VARIANCE_POWERS[family])
    problem.lambdas *= problem.dual_norm(X.T @ residual / n) / max(problem.l1_ratio, _LEAST_L1_RATIO)
    return problem
