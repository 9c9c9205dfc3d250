"""Which row of a second file is about each sample of the first: by ID wherever both hold the same IDs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from bgpath._tables.cells import folded
from bgpath._tables.labels import Array
from bgpath._tables.table import note
from bgpath.cli.readers.data_file import DataFile, Key
from bgpath.cli.readers.keys import as_key, is_plain_count
from bgpath.designs.filesets.sample_ids import has_families
from bgpath.errors import InputError

ABSENT = -1
_LEAST_DISTINCT = 0.8  # the share of different values in a column that could be IDs, with a few blank or repeated
_CONVINCING = 0.9  # the share of the shorter file that such a column must match
_CONVINCING_IF_EXPECTED = 0.5  # the same, where one side is known to hold IDs or both have one name
_FEW_SHARED = 10  # so few values can match by chance, and so can small numbers such as ranks
_SMALL = 10  # times the number of rows
_ROUND_NUMBER = re.compile(r"\d(\.\d+)?e\+\d\d")  # R writes 100000 as 1e+05
_ROWS_TRIED = 50  # to rule out most columns as IDs at once
_MOST_UNNAMED = 1000  # columns; a wider matrix with no names is taken to hold no IDs


class Match(NamedTuple):
    rows: Array  # for each row of the first file, that of the second, or ABSENT
    # The columns that turned out to hold the IDs, if their own files did not say so.
    own_column: int | None = None
    other_columns: tuple[int, ...] = ()


def _spelled_out(own: Key, theirs: Key) -> list[Sequence[str]]:
    """The values of each key, after their families if both have those."""
    if not (has_families(own.families) and has_families(theirs.families)):
        return [own.values, theirs.values]
    return [list(map(" ".join, zip(key.families or (), key.values, strict=True))) for key in (own, theirs)]


def _row_of_each(table: DataFile, values: Sequence[str]) -> dict[str, int]:
    """A blank ID is nobody's."""
    rows = dict(zip(values, range(len(values)), strict=True))
    rows.pop("", None)
    if len(rows) + values.count("") < len(values):
        value, count = Counter(filter(None, values)).most_common(1)[0]
        raise InputError(f"{table.source} has the sample ID {value!r} {count} times, so its rows cannot be matched")
    return rows


def _loosely(value: str) -> str:
    """The same for spellings that a spreadsheet or a change of type may give one ID."""
    digits = f"{float(value):.0f}" if _ROUND_NUMBER.fullmatch(value) else value.removesuffix(".0")
    return (digits.lstrip("0") or "0") if digits.isdecimal() else folded(value)


def _joined(data: DataFile, own: Key, other: DataFile, theirs: Key) -> Array:
    wanted, offered = _spelled_out(own, theirs)
    own_rows = _row_of_each(data, wanted)
    rows = _row_of_each(other, offered)
    found = np.array([rows.get(value, ABSENT) for value in wanted])
    if ABSENT in found:  # spelling is ignored, unless it tells some samples apart
        loose_rows = {_loosely(value): i for value, i in rows.items()}
        loose_wanted = list(map(_loosely, wanted))
        if len(loose_rows) == len(rows) and len(set(loose_wanted) - {""}) == len(own_rows):
            found = np.array([loose_rows.get(value, ABSENT) for value in loose_wanted])
    return found


def _are_much_like(columns: Array, keys: Sequence[Key]) -> Array:
    """Which columns of numbers have enough of some key's values to be worth comparing with it."""
    alike = np.zeros(columns.shape[1], bool)
    for key in keys:
        numbers = [float(value) for value in map(_loosely, key.values) if value.isdecimal()]
        alike |= np.isin(columns, numbers).sum(axis=0) >= _CONVINCING_IF_EXPECTED * min(len(columns), len(key.values))
    return alike


def _possible_keys(table: DataFile, roles: Collection[str], others: Sequence[Key], *, is_second: bool) -> list[Key]:
    """The columns that could be IDs, though nothing in their own file says so. `others` are the other file's."""
    if not isinstance(table.matrix, np.ndarray) or (table.names is None and table.width > _MOST_UNNAMED):
        return []
    in_use = {j for name in roles for j in table.namesakes(name)}
    with_families = is_second and any(key.families for key in others)
    if with_families and not table.named and table.width > 2 and in_use.isdisjoint((0, 1)):  # FID, IID and a phenotype
        pair = as_key(table, 1)._replace(families=as_key(table, 0).values, columns=(0, 1))
        if not pair.repeats():
            return [pair]
    numeric = np.delete(np.arange(table.width), list(table.labels))
    head = np.sort(table.matrix[:_ROWS_TRIED, table.slots_of(numeric)], axis=0)
    is_whole = ((np.rint(head) == head) | np.isnan(head)).all(axis=0)
    n_distinct = 1 + (head[1:] > head[:-1]).sum(axis=0)
    numeric = numeric[is_whole & (n_distinct >= _LEAST_DISTINCT * len(head))]
    if not is_second:  # it may have thousands of columns of counts
        numeric = numeric[_are_much_like(table.numbers(numeric), others)]
    columns = {*numeric.tolist(), *table.labels} - in_use
    columns = {j for j in columns if len(table.as_labels(j).levels) >= _LEAST_DISTINCT * table.height}
    return [as_key(table, j)._replace(columns=(j,)) for j in sorted(columns)]


def _real_ids(table: DataFile) -> list[Key]:
    return [key for key in table.keys if not key.row_numbers]


def _pairs_to_try(data: DataFile, other: DataFile, roles: Collection[str]) -> list[tuple[Key, Key]]:
    """Where some file lacks real IDs. A plain count of the rows can match nothing but other row numbers."""
    own_ids, their_ids = ([key for key in table.keys if not is_plain_count(key)] for table in (data, other))
    their_ids += _possible_keys(other, roles, own_ids, is_second=True)
    if their_ids:
        own_ids += _possible_keys(data, roles, their_ids, is_second=False)
    pairs = list(product(own_ids, their_ids))
    for own, theirs in product(data.keys, other.keys):
        if own.row_numbers and theirs.row_numbers and is_plain_count(own) != is_plain_count(theirs):
            pairs.append((own, theirs))
    if _real_ids(data) and _real_ids(other):
        return [(own, theirs) for own, theirs in pairs if not (own.row_numbers or theirs.row_numbers)]
    return pairs


def _hold_the_same_ids(own: Key, theirs: Key) -> bool:
    """Whether two columns share more values than chance would explain."""
    both_guessed = bool(own.columns and theirs.columns)
    one_name = own.name == theirs.name
    if both_guessed and own.values == theirs.values and own.repeats():  # a measurement that both files have
        return False
    wanted, offered = (set(map(_loosely, values)) for values in _spelled_out(own, theirs))
    shared = (wanted & offered) - {""}
    shorter, longer = sorted((len(own.values), len(theirs.values)))
    are_small = all(value.isdecimal() and int(value) <= _SMALL * longer for value in shared)
    if are_small and both_guessed and not one_name:
        return False
    is_expected = (one_name or not own.columns) and not are_small and len(shared) > _FEW_SHARED
    return len(shared) >= (_CONVINCING_IF_EXPECTED if is_expected else _CONVINCING) * shorter


def _by_real_ids(data: DataFile, other: DataFile) -> Match | None:
    """Two columns of one name come first."""
    pairs = product(_real_ids(data), _real_ids(other))
    for own, theirs in sorted(pairs, key=lambda pair: folded(pair[0].name) != folded(pair[1].name) or not pair[0].name):
        rows = _joined(data, own, other, theirs)
        if (rows != ABSENT).any():
            return Match(rows)
    return None


def _by_any_column(data: DataFile, other: DataFile, roles: Collection[str]) -> Match | None:
    pairs = [pair for pair in _pairs_to_try(data, other, roles) if _hold_the_same_ids(*pair)]
    if not pairs:
        return None
    weaknesses = [max(own.weakness(), theirs.weakness()) for own, theirs in pairs]
    least = min(weaknesses)
    pairs = [pair for pair, weakness in zip(pairs, weaknesses, strict=True) if weakness == least]
    own, theirs = pairs[0]
    rows = _joined(data, own, other, theirs)
    for rival_own, rival_theirs in pairs[1:]:
        if not np.array_equal(rows, _joined(data, rival_own, other, rival_theirs)):
            raise InputError(
                f"the rows of {data.source} and {other.source} could be matched by {own.name!r} and {theirs.name!r}, "
                f"or by {rival_own.name!r} and {rival_theirs.name!r}; name the IDs with --id and --response-id"
            )
    if not (own.row_numbers and theirs.row_numbers):
        where = f", taking them from {own.name!r}" if own.columns else ""
        note(f"{other.source}: matched its column {theirs.name!r} with the sample IDs of {data.source}{where}")
    other_columns = {j for _, key in pairs for j in key.columns}
    return Match(rows, own.columns[0] if own.columns else None, tuple(sorted(other_columns)))


def _by_position(data: DataFile, other: DataFile) -> Array:
    """Rows of bare separators hold their places, if the files are then as long as each other."""
    own, theirs = (np.arange(t.height) if t.row_places is None else t.row_places for t in (data, other))
    nameless = other if data.keys and not is_plain_count(data.keys[0]) else data
    if own[-1] != theirs[-1] and data.height != other.height:
        raise InputError(
            f"{data.source} has {data.height:,} rows and {other.source} {other.height:,}, and no IDs in "
            f"{nameless.source}; if a column holds them, name it with --{'response-' * (nameless is other)}id"
        )
    note(f"{nameless.source} has no sample IDs, so rows are matched by position")
    if own[-1] != theirs[-1]:
        return np.arange(data.height)
    rows = np.full(own[-1] + 1, ABSENT)
    rows[theirs] = np.arange(other.height)
    return rows[own]


def _by_first_keys(data: DataFile, other: DataFile) -> Match:
    """However few samples they share."""
    own = data.keys[0]
    theirs = other.keys[0]
    rows = _joined(data, own, other, theirs)
    if (rows == ABSENT).all() or own.row_numbers != theirs.row_numbers:
        raise InputError(
            f"{'no sample' if (rows == ABSENT).all() else 'not every sample'} of {data.source}, such as "
            f"{own.values[int(rows.argmin())]!r}, is among those of {other.source}, such as {theirs.values[0]!r}; "
            "see --id, --response-id and --transpose"
        )
    return Match(rows)


def match_rows(data: DataFile, other: DataFile, roles: Collection[str]) -> Match:
    """`roles` names the columns that are known not to be IDs, such as the response."""
    match = _by_real_ids(data, other) or _by_any_column(data, other, roles)
    if match is None:
        if any(not table.keys or is_plain_count(table.keys[0]) for table in (data, other)):
            return Match(_by_position(data, other))
        match = _by_first_keys(data, other)
    if unmatched := other.height - np.count_nonzero(match.rows != ABSENT):
        note(f"{other.source}: {unmatched:,} of its samples are not in {data.source}")
    return match
