"""Arguments with a value for each feature, such as factors, bounds and groups, put in the features' order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bgpath._common import frames
from bgpath._common.frames import spelled
from bgpath._tables.cells import number
from bgpath._tables.labels import Array
from bgpath._tables.schema import Schema
from bgpath._tables.table import lacks, listed
from bgpath.errors import InputError

_UNLISTED = -1


class Keys(NamedTuple):
    """The names that came with some values."""

    names: tuple[str, ...] | None = None
    ordered: bool = True  # whether the values can go by position where the features have no names
    numbered: bool = False  # whether they were labelled 0, 1, 2 ... instead


def split_keys(argument: str, value: Any) -> tuple[Keys, Any]:
    """The keys of a dict, or the labels of a Series or of a frame with one row or column; and the values."""
    value = frames.as_pandas_if_labelled(value)
    if frames.is_from(value, "pandas", "DataFrame") and 1 in value.shape:
        value = value.squeeze("columns" if value.shape[1] == 1 else "index")
    if isinstance(value, Mapping):
        for name, each in value.items():
            if each is None or np.ndim(each):
                raise InputError(f"{argument} must give {name!r} one value, not {each!r}")
        keys = Keys(tuple(map(spelled, value)), ordered=False)
        value = list(value.values())
    elif frames.is_from(value, "pandas", "Series"):
        names = frames.names_of(value.index)
        keys = Keys(names, numbered=names is None)
    else:
        return Keys(), value
    check_distinct(argument, keys)
    return keys, value


def split_columns(argument: str, value: Any) -> tuple[Keys, Any]:
    """`split_keys` for a matrix with a column for each feature."""
    if not frames.is_frame(value):
        return Keys(), value
    names = frames.names_of(value.columns)
    keys = Keys(names, numbered=names is None)
    check_distinct(argument, keys)
    return keys, value.to_numpy()


def check_distinct(argument: str, keys: Keys) -> None:
    if keys.names is not None and len(set(keys.names)) < len(keys.names):
        raise InputError(f"{argument} gives {Counter(keys.names).most_common(1)[0][0]!r} more than one value")


def _names_to_match(keys: Keys, schema: Schema, count: int) -> tuple[str, ...] | None:
    """None if the values go by position. The labels 0, 1, 2 ... are names only beside other whole numbers."""
    if keys.names is None:
        counts_too = keys.numbered and schema.named and set(schema.column_names) == set(map(str, range(count)))
        return tuple(map(str, range(count))) if counts_too else None
    if schema.named or not keys.ordered:
        return keys.names
    return keys.names if schema.numbered and all(map(str.isdecimal, keys.names)) else None


def places(argument: str, keys: Keys, schema: Schema, count: int, *, complete: bool) -> Array | None:
    """For each feature, the place of its value among `count`, or -1. None if they are in order already.

    A column of labels passes its value on to those of its indicators that have none of their own. If they must be
    `complete`, every feature needs a value. Other names are refused, unless every feature has one.
    """
    names = _names_to_match(keys, schema, count)
    if names is None:
        return schema.column_of if count == schema.n_columns != schema.n_features else None
    if names == schema.feature_names:
        return None
    found = np.full(schema.n_features, _UNLISTED)
    matches = list(map(schema.features_named, names))
    exact_last = sorted(range(count), key=lambda at: (type(matches[at]) is int, names[at] in schema.features_by_name))
    for at in exact_last:
        if matches[at] is not None:
            found[matches[at]] = at
    if _UNLISTED not in found:
        return found
    by_position = "; to go by position, pass an array" if keys.ordered else ""
    if None in matches:
        error = lacks("X", names[matches.index(None)], schema.column_names if schema.named else ())
        raise InputError(f"{argument}: {error}{by_position}")
    if complete:
        raise InputError(f"{argument} has no value for {schema.column_name(int(found.argmin()))!r}")
    return found


def in_feature_order(argument: str, value: Any, schema: Schema, default: float | None = None) -> Any:
    """One number, or a value for each feature. Features that are not named get the `default`, if there is one."""
    keys, values = split_keys(argument, value)
    if values is None or np.ndim(values) == 0:
        return values
    found = places(argument, keys, schema, len(values), complete=default is None)
    return values if found is None else np.array([*np.ravel(values).tolist(), default], object)[found]


def in_label_order(argument: str, value: Any, labels: Array) -> Any:
    """A value for each of `labels`, from a dict or Series of them. Anything else is taken to be in their order."""
    keys, values = split_keys(argument, value)
    wanted = list(map(spelled, labels.tolist()))
    if keys.names is None:
        return values
    given = dict(zip(keys.names, np.ravel(values).tolist(), strict=True))
    if labels.dtype.kind in "iuf":  # a file may spell 1 as 01
        given |= {spelled(number(name)): each for name, each in given.items()}
    for label in wanted:
        if label not in given:
            raise InputError(f"{argument} has no value for {label!r}")
    return [given[label] for label in wanted]


def for_some_labels(argument: str, names: tuple[str, ...], values: Array, labels: Array) -> Array:
    """A number for each of `labels`, from those that are named. The others get NaN."""
    known = list(map(spelled, labels.tolist()))
    place_of = dict(zip(known, range(len(known)), strict=True))
    found = np.full(len(known), np.nan)
    for name, value in zip(names, values, strict=True):
        if name not in place_of:
            raise InputError(f"{argument}: there is no group {name!r}; the groups are {listed(known)}")
        found[place_of[name]] = value
    return found
