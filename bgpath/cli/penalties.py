"""Penalties as they are spelled on the command line and in jobs files: `logistic:alpha=2`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import bgpath
from bgpath.errors import InputError

if TYPE_CHECKING:
    from bgpath.penalties import Penalty

# Each takes the number of columns, then the parameters that the user spells.
_MAKERS: dict[str, Callable[..., Penalty]] = {
    "l1": lambda d: bgpath.L1(),
    "lasso": lambda d: bgpath.L1(),
    "ridge": lambda d: bgpath.ElasticNet(0),
    "elastic-net": lambda d, l1_ratio: bgpath.ElasticNet(l1_ratio),
    "logistic": lambda d, alpha: bgpath.Logistic(alpha),
    "hyperbolic": lambda d, alpha, beta: bgpath.Hyperbolic(alpha, beta),
    "arctan": lambda d, alpha, beta: bgpath.Arctan(alpha, beta),
    "log-cosh": lambda d, alpha, beta: bgpath.LogCosh(alpha, beta),
}


def _parameters(name: str) -> list[inspect.Parameter]:
    return list(inspect.signature(_MAKERS[name]).parameters.values())[1:]


def _usage(name: str) -> str:
    shown = ",".join(f"{p.name}={'X' if p.default is p.empty else p.default}" for p in _parameters(name))
    return f"{name}:{shown}" if shown else name


HELP = "one of " + ", ".join(map(_usage, _MAKERS))


def _plain(word: str) -> str:
    return word.strip().lower().replace("-", "").replace("_", "")


def parse_penalty(spelling: str, d: int) -> Penalty:
    """The penalty that `name:key=value,key=value` describes, for `d` columns."""
    given, _, rest = spelling.partition(":")
    name = next((name for name in _MAKERS if _plain(name) == _plain(given)), None)
    if name is None:
        raise InputError(f"there is no penalty {given!r}; choose {HELP}")
    known = {_plain(parameter.name): parameter for parameter in _parameters(name)}
    values: dict[str, Any] = {}
    for pair in filter(str.strip, rest.split(",")):
        key, _, value = pair.partition("=")
        if _plain(key) not in known or known[_plain(key)].name in values:
            raise InputError(f"penalty {spelling!r} cannot take {pair!r}; write {_usage(name)}")
        try:
            values[known[_plain(key)].name] = float(value)
        except ValueError:
            raise InputError(f"penalty {spelling!r}: {key} must be a number, not {value!r}") from None
    for parameter in known.values():
        if parameter.default is parameter.empty and parameter.name not in values:
            raise InputError(f"penalty {spelling!r} needs {parameter.name}; write {_usage(name)}")
    return _MAKERS[name](d, **values)
