"""Second files: those with a row for each sample, and those with a value for each feature."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bgpath.errors import InputError
from bgpath.readers import read
from bgpath.readers.cells import as_numbers, as_text, decimal_mark, is_number_like, number
from bgpath.readers.features import Features, not_a_number
from bgpath.readers.table import Array, Layout, Table, dense, folded, is_missing, note

ABSENT = -1


def _keys(table: Table, with_families: bool) -> Sequence[str]:
    keys = table.ids or ()
    if with_families:
        keys = [f"{family} {name}" for family, name in zip(table.families or (), keys, strict=True)]
    key, count = Counter(keys).most_common(1)[0]
    if count > 1:
        raise InputError(f"{table.file} has the sample ID {key!r} {count} times, so its rows cannot be matched")
    return keys


def match_rows(data: Table, other: Table) -> Array:
    """For each row of `data`, the row of `other` about the same sample, or ABSENT."""
    n, count = data.matrix.shape[0], other.matrix.shape[0]
    if data.ids is None or other.ids is None:
        nameless = data if data.ids is None else other
        if n != count:
            raise InputError(f"{data.file} has {n:,} rows and {other.file} {count:,}, and no IDs in {nameless.file}")
        note(f"{nameless.file} has no sample IDs, so rows are matched by position")
        return np.arange(n)
    with_families = data.families is not None and other.families is not None
    rows = {key: i for i, key in enumerate(_keys(other, with_families))}
    keys = _keys(data, with_families)
    found = np.array([rows.get(key, ABSENT) for key in keys])
    if ABSENT in found:  # letter case is ignored, unless it tells some samples apart
        loose_rows, loose_keys = {folded(key): i for key, i in rows.items()}, list(map(folded, keys))
        if len(loose_rows) == count and len(set(loose_keys)) == n:
            found = np.array([loose_rows.get(key, ABSENT) for key in loose_keys])
    if not (shared := np.count_nonzero(found != ABSENT)):
        raise InputError(
            f"no sample of {data.file}, such as {keys[0]!r}, is among those of {other.file}, such as "
            f"{next(iter(rows))!r}; see --id and --transpose"
        )
    if shared < count:
        note(f"{other.file}: {count - shared:,} of its samples are not in {data.file}")
    return found


def _plain_columns(file: Path) -> list[Array]:
    """The one or two columns of a short list, any header included."""
    table = read(file, Layout(header=False, categorical=("V1", "V2")))
    if table.matrix.shape[0] == 1 and table.matrix.shape[1] > 2:  # all on one line
        return [np.concatenate([_cells(table, j) for j in range(table.matrix.shape[1])])]
    if table.matrix.shape[1] > 2:
        raise InputError(f"{file} must have one column of values, or one of names and one of values")
    return [_cells(table, j) for j in range(table.matrix.shape[1])]


def _cells(table: Table, j: int) -> Array:
    return table.text[j] if j in table.text else as_text(dense(table.matrix[:, [j]])[:, 0])


def _is_feature(name: str | None, features: Features) -> bool:
    return name in (features.names or ()) or features.table.find(name or "") is not None


def _by_name(file: Path, names: Array, cells: Array, features: Features) -> Array:
    """None for a feature that is not listed. A column of labels passes its value on to all its indicators."""
    values, listed = np.full(len(features.sources), None, object), set[str]()
    own = {name: j for j, name in enumerate(features.names or ())}
    for at, (name, cell) in enumerate(zip(names, cells, strict=True)):
        if name in own:
            place = slice(own[name], own[name] + 1)
        elif (source := features.table.find(name or "")) is not None:
            place = slice(*features.sources.searchsorted([source, source + 1]))
        elif not listed and not is_number_like(cell or "") and (at == 0 or cells[at - 1] is None):
            continue  # a title or a header
        elif name is None:
            raise InputError(f"{file} has the value {cell!r} with no name beside it")
        else:
            raise InputError(f"{file}: {features.table.lacks(name)}")
        if cell is None or name in listed:
            raise InputError(f"{file} must give {name!r} one value, but gives {'none' if cell is None else 'two'}")
        values[place] = cell
        listed.add(name)
    if not listed:
        raise InputError(f"{file} names no feature of {features.table.file}")
    return values


def per_feature(
    file: Path, d: int, features: Features | None, *, default: float | None = None, labels: bool = False
) -> Array:
    """A number, or a label, for each feature: in order or, given `features`, by name."""
    *names, cells = _plain_columns(file)
    if names and features is None:
        raise InputError(f"{file} must have one column of values")
    if names and features is not None:
        left, right = (_is_feature(column[-1], features) for column in (names[0], cells))
        swapped = not left and (right or number(names[0][-1] or "") is not None)
        cells = _by_name(file, *((cells, names[0]) if swapped else (names[0], cells)), features)
    elif len(cells) == d + 1 and number(cells[0] or "") is None:  # a header
        cells = cells[1:]
    if len(cells) != d:
        raise InputError(f"{file} has {len(cells):,} values, but there are {d:,} features")
    if len(gaps := np.flatnonzero(is_missing(cells))) and (default is None or not names):
        name = features.names[gaps[0]] if features and features.names else int(gaps[0])
        raise InputError(f"{file} has no value for feature {name!r}")
    given = [cell for cell in cells if cell is not None]
    decimal = decimal_mark(given)
    if (numbers := as_numbers(cells, decimal)) is not None:
        numbers[gaps] = default
        return numbers
    if not labels:
        raise InputError(f"{file}: {next(cell for cell in given if number(cell, decimal) is None)!r} is not a number")
    return cells.astype(str)


def matrix_by_feature(file: Path, features: Features | None) -> Array:
    """A matrix with a column for each feature: by name, if both sides have names."""
    table = read(file)
    for j, cells in table.text.items():
        raise not_a_number(table, table.name(j), cells)
    if not (table.named and features and features.names) or table.names == tuple(map(str, range(len(features.names)))):
        return dense(table.matrix)
    for name in features.names:
        if table.find(name) is None:
            raise table.lacks(name)
    return dense(table.matrix[:, [table.find(name) for name in features.names]])


def per_group(file: Path, groups: Array) -> Array:
    """A number for each of the sorted labels in `groups`, from a list of labels and numbers."""
    *labels, cells = _plain_columns(file)
    if not labels:
        raise InputError(f"{file} must have one column of groups, and one of their weights")
    numeric, decimal = groups.dtype.kind == "f", decimal_mark([cell or "" for cell in cells])
    keys = [number(label or "") if numeric else label for label in labels[0]]
    listed, weights = Counter(keys), dict(zip(keys, (number(cell or "", decimal) for cell in cells), strict=True))
    for group in (wanted := np.unique(groups).tolist()):
        if listed[group] != 1 or weights[group] is None:
            raise InputError(f"{file} must give group {group!r} exactly one number")
    return np.array([weights[group] for group in wanted])
