"""Compile the common kernels now, so that later runs start at once.

Run it after installing or upgrading, and before starting many jobs that share a cache.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

import bgpath
from bgpath.cli.penalties import parse_penalty
from bgpath.cli.status import DONE

_PENALTIES = (
    "elastic-net:l1_ratio=0.5",
    "logistic:alpha=1",
    "hyperbolic:alpha=1,beta=1",
    "arctan:alpha=1,beta=1",
    "log-cosh:alpha=1,beta=1",
    "l1-plus-lp:alpha=1",
    "slope",
    "l1:power=2",
)


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def _fits() -> Iterator[dict[str, Any]]:
    """Storage, penalty and family compile independently, so each varies on its own."""
    import numpy as np
    import scipy.sparse as sp

    from bgpath.families import FAMILIES

    X, y, _ = bgpath.simulate(40, 12, 3)
    for stored in (X.astype(dtype, order=order) for dtype in (np.float64, np.float32) for order in ("C", "F")):
        yield {"X": stored, "y": y}
    yield {"X": sp.csc_array(X), "y": y}
    for order in ("C", "F"):
        yield {"X": np.array(X, np.int8, order=order), "y": y}
    d = X.shape[1]
    from_arrays = bgpath.MaxLinear(np.eye(d)[:2] + 1), bgpath.SparseGroup(np.arange(d) // 3, 0.5)
    for penalty in (*(parse_penalty(spelling, d) for spelling in _PENALTIES), *from_arrays):
        yield {"X": X, "y": y, "penalty": penalty}
    for family in FAMILIES:
        like = "binomial" if family == "multinomial" else family
        yield {"X": X, "y": bgpath.simulate(40, 12, 3, family=like).y, "family": family}


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    from bgpath.runtime.cache import folder

    for arguments in tqdm(list(_fits()), unit="fit", leave=False, disable=None):
        bgpath.fit_path(**arguments, n_lambdas=5, lambda_min_ratio=0.3)
    print(f"The kernels are ready, in {folder()}")
    return DONE
