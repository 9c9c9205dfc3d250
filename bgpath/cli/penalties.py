"""Penalties as they are spelled on the command line and in jobs files: `logistic:alpha=2`."""

from __future__ import annotations

import inspect
import re
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bgpath
from bgpath.errors import InputError

if TYPE_CHECKING:
    from bgpath.cli.readers.lists import FeatureNames
    from bgpath.interfaces.penalty import Penalty


def _group_lasso(d: int, groups: Any = None, group_weights: Any = None, orthonormalize: float | None = None) -> Penalty:
    """Groups from a file are orthonormalised only on request, so that existing commands keep their models."""
    from bgpath._tables.table import note

    if orthonormalize not in (None, 0, 1):
        raise InputError(f"orthonormalize must be 1 or 0, not {orthonormalize:g}")
    if groups is not None and orthonormalize is None:
        note("these groups are not orthonormalised, so their coding matters; choose with orthonormalize=1 or 0")
        return bgpath.SparseGroup(groups, 0, group_weights)
    return bgpath.GroupLasso(groups, group_weights, orthonormalize != 0)


# Each takes the number of features, then the parameters that the user spells.
_MAKERS: dict[str, Callable[..., Penalty]] = {
    "l1": lambda d: bgpath.L1(),
    "lasso": lambda d: bgpath.L1(),
    "ridge": lambda d: bgpath.ElasticNet(0),
    "elastic-net": lambda d, l1_ratio: bgpath.ElasticNet(l1_ratio),
    "weighted-l1": lambda d, weights: bgpath.WeightedL1(weights),
    "logistic": lambda d, alpha: bgpath.Logistic(alpha),
    "hyperbolic": lambda d, alpha, beta: bgpath.Hyperbolic(alpha, beta),
    "arctan": lambda d, alpha, beta: bgpath.Arctan(alpha, beta),
    "log-cosh": lambda d, alpha, beta: bgpath.LogCosh(alpha, beta),
    "l1-plus-lp": lambda d, alpha, p=2: bgpath.L1PlusLp(alpha, p),
    "sorted-l1": lambda d, weights: bgpath.SortedL1(weights),
    "slope": lambda d, q=0.1: bgpath.SortedL1.bh(d, q),
    "oscar": lambda d, ratio: bgpath.SortedL1.oscar(d, ratio),
    "max-linear": lambda d, V: bgpath.MaxLinear(V),
    "group-lasso": _group_lasso,
    "sparse-group": lambda d, groups, l1_ratio, group_weights=None: bgpath.SparseGroup(groups, l1_ratio, group_weights),
    "mcp": lambda d, gamma=3: bgpath.MCP(gamma),
    "scad": lambda d, gamma=3.7: bgpath.SCAD(gamma),
    "adaptive": lambda d, power=1, pilot=None, coefficients=None: _adaptive(power, pilot, coefficients),
    "python": lambda d, script: script,
}
_FILES = ("weights", "V", "groups", "group_weights", "script", "coefficients")
_PLACEHOLDERS = dict.fromkeys(_FILES, "FILE") | {"pilot": "PENALTY"}


def _adaptive(power: float, pilot: Penalty | None, coefficients: Any) -> Penalty:
    if pilot is not None and coefficients is not None:
        raise InputError("the adaptive lasso takes a pilot to fit, or its coefficients, but not both")
    return bgpath.Adaptive(power, pilot if coefficients is None else coefficients)


def _parameters(name: str) -> list[inspect.Parameter]:
    return list(inspect.signature(_MAKERS[name]).parameters.values())[1:]


def _usage(name: str) -> str:
    for at, parameter in enumerate(_parameters(name)):
        part = f"{',' if at else ':'}{parameter.name}={_PLACEHOLDERS.get(parameter.name, 'X')}"
        name += part if parameter.default is parameter.empty else f"[{part}]"
    return name


HELP = "one of " + ", ".join(map(_usage, _MAKERS)) + "; any before mcp also takes power=X, and so does python"


def _plain(word: str) -> str:
    return word.strip().lower().replace("-", "").replace("_", "")


def _split(spelling: str, folder: Path) -> tuple[str, dict[str, Any]]:
    """The penalty's name, and its parameters as numbers and file names. A pilot is left as it is spelled."""
    given, _, rest = spelling.partition(":")
    name = next((name for name in _MAKERS if _plain(name) == _plain(given)), None)
    if name is None:
        raise InputError(f"there is no penalty {given!r}; choose {HELP}")
    known = {_plain(parameter.name): parameter.name for parameter in _parameters(name)} | {"power": "power"}
    values: dict[str, Any] = {}
    if "pilot" in known and (pilot := re.search(r"(?:^|,)\s*pilot\s*=(.*)", rest)):  # it takes all that follows
        rest = rest[: pilot.start()]
        values["pilot"] = pilot[1]
    for pair in filter(str.strip, re.split(r",(?=\s*[\w-]+\s*=)", rest)):
        word, _, value = pair.partition("=")
        if (key := known.get(_plain(word))) is None or key in values:
            raise InputError(f"penalty {spelling!r} cannot take {pair!r}; write {_usage(name)}")
        try:
            values[key] = folder / value.strip() if key in _FILES else float(value)
        except ValueError:
            raise InputError(f"penalty {spelling!r}: {key} must be a number, not {value!r}") from None
    for parameter in _parameters(name):
        if parameter.default is parameter.empty and parameter.name not in values:
            raise InputError(f"penalty {spelling!r} needs {parameter.name}; write {_usage(name)}")
    return name, values


def files(spelling: str, folder: Path) -> list[Path]:
    """The files that a penalty is read from. A wrong spelling is refused."""
    values = _split(spelling, folder)[1]
    own = [value for value in values.values() if isinstance(value, Path)]
    return own + files(values["pilot"], folder) if "pilot" in values else own


def _from_script(file: Path) -> Penalty:
    try:
        penalty = runpy.run_path(str(file)).get("penalty")
    except Exception as error:
        raise InputError(f"{file} failed: {type(error).__name__}: {error}") from None
    if not isinstance(penalty, bgpath.Penalty):
        raise InputError(f"{file} must set `penalty` to a penalty, such as bgpath.Separable(value, slope)")
    return penalty


def _read(key: str, values: dict[str, Any], d: int, features: FeatureNames | None) -> Any:
    from bgpath.cli.readers.lists import matrix_by_feature, per_feature, per_group

    file = values[key]
    if key == "group_weights":
        return per_group(file)
    if key == "script":
        return _from_script(file)
    return matrix_by_feature(file) if key == "V" else per_feature(file, d, features, labels=key == "groups")


def parse_penalty(spelling: str, d: int, features: FeatureNames | None = None, folder: Path = Path()) -> Penalty:
    """The penalty that `name:key=value,key=value` describes, for `d` features, which its files may name."""
    name, values = _split(spelling, folder)
    features = None if name == "sorted-l1" else features  # its weights go by rank
    for key in (key for key in _FILES if key in values):
        values[key] = _read(key, values, d, features)
    if "pilot" in values:
        values["pilot"] = parse_penalty(values["pilot"], d, features, folder)
    power = None if name == "adaptive" else values.pop("power", None)
    penalty = _MAKERS[name](d, **values)
    if features is not None:
        penalty = penalty.for_features(features.schema)
    penalty.check_size(d)
    return penalty if power is None else bgpath.Composed.power(penalty, power)
