"""The information criteria of a family whose deviance is in units of an unknown dispersion."""

from __future__ import annotations

import numpy as np

from bgpath import checks
from bgpath.families.base import Reals

PERFECT_FIT = 1e-15  # of the null deviance: any less is rounding, whose logarithm would decide a criterion


def fit_with_dispersion(deviance: Reals, null_deviance: float, n_values: float, sigma: float | None) -> Reals:
    """D / sigma^2 or, where the dispersion sigma^2 is estimated too, N log(D / N).

    That is exact for normal errors. Otherwise it is the extended quasi-likelihood of Nelder and Pregibon (1987),
    Biometrika 74(2).
    """
    if sigma is not None:
        return deviance / checks.number("sigma", sigma) ** 2
    least = PERFECT_FIT * null_deviance or 1e-300
    return n_values * np.log(np.maximum(deviance, least) / n_values)
