"""Sparse regression along whole regularisation paths, with a duality gap for every answer."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from bgpath.archive import load
    from bgpath.designs import prepare
    from bgpath.errors import ConvergenceWarning, InputError, NullModelWarning
    from bgpath.fitting import fit, fit_path, lambda_max
    from bgpath.penalties import *  # noqa: F403
    from bgpath.results import Path, Solution
    from bgpath.simulation import simulate

# Names are imported on first use, so that the command line can answer --help without loading Numba.
_HOMES = {
    "archive": "load",
    "designs": "prepare",
    "errors": "ConvergenceWarning InputError NullModelWarning",
    "fitting": "fit fit_path lambda_max",
    "penalties": "Penalty L1 WeightedL1 Logistic Hyperbolic Arctan LogCosh ElasticNet Separable",
    "results": "Path Solution",
    "simulation": "simulate",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bgpath' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"bgpath.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
