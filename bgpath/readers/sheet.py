"""From a grid of named columns to a `Table`: which column names the samples, and which way round it all is."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bgpath.errors import InputError
from bgpath.readers.cells import as_numbers, as_text, is_number_like
from bgpath.readers.table import Array, Layout, Table, folded, is_missing, note

_ID = re.compile(r"#?(i?id|(sample|subject|patient)([ ._-]?(id|name))|sample|row[ ._-]?names?|unnamed: 0)", re.I)
_FAMILY = re.compile(r"#?fid", re.I)
_TOTAL = re.compile(r"(grand )?totals?:?|sum|average|mean")


class Sheet(NamedTuple):
    names: list[str]
    numbers: Array  # NaN in the columns of text
    text: dict[int, Array]

    def blank_rows(self) -> Array:
        rows = np.arange(len(self.numbers))
        for j in range(len(self.names)):
            if len(rows):
                rows = rows[is_missing(self.column(j))[rows]]
        return rows

    def column(self, j: int) -> Array:
        return self.text[j] if j in self.text else self.numbers[:, j]

    def take_rows(self, rows: Array) -> Sheet:
        return Sheet(self.names, self.numbers[rows], {j: column[rows] for j, column in self.text.items()})

    def without(self, dropped: set[int]) -> Sheet:
        kept = [j for j in range(len(self.names)) if j not in dropped]
        numbers = self.numbers[:, len(dropped) :] if dropped == set(range(len(dropped))) else self.numbers[:, kept]
        text = {at: self.text[j] for at, j in enumerate(kept) if j in self.text}
        return Sheet([self.names[j] for j in kept], numbers, text)


def from_frame(frame: Any, names: list[str], text: dict[int, Array]) -> Sheet:
    """`frame` has numbered columns, of which those in `text` are not numbers."""
    if not text:
        return Sheet(names, frame.to_numpy(np.float64, na_value=np.nan, copy=False), text)
    numbers, kept = np.full(frame.shape, np.nan, order="F"), [j for j in range(len(names)) if j not in text]
    for first in range(0, len(kept), step := 1 + (1 << 22) // max(len(frame), 1)):
        part = kept[first : first + step]
        numbers[:, part] = frame[part].to_numpy(np.float64, na_value=np.nan)
    return Sheet(names, numbers, text)


def key_columns(names: list[str], layout: Layout, has_header: bool) -> list[int]:
    """The column that its name shows to label the rows, if any, and then that of PLINK's families."""
    if layout.id is not None:
        keys = [j for j, name in enumerate(names) if folded(name or f"V{j + 1}") == folded(layout.id)]
    elif has_header and (layout.transpose or not names[0]):
        keys = [0] if not names[0] or _ID.fullmatch(names[0]) else []
    else:
        labels = {folded(name) for name in layout.categorical}
        keys = [j for j, name in enumerate(names) if _ID.fullmatch(name) and folded(name) not in labels]
    return keys[:1] + [j for j, name in enumerate(names[:2]) if keys and j != keys[0] and _FAMILY.fullmatch(name)]


def _distinct_text(sheet: Sheet, layout: Layout) -> list[int]:
    """The first column of text that never repeats, unless it looks like measurements with units."""
    labels = {folded(name) for name in (*layout.categorical, *layout.drop)}
    for j, column in sorted(sheet.text.items()):
        if folded(sheet.names[j]) in labels or is_missing(column).any():
            continue
        if layout.transpose and j == 0:
            return [j]
        if len(set(column)) == len(column) and not any(map(is_number_like, column)):
            return [j]
    return []


def _settled(sheet: Sheet, kept_as_text: set[int], decimal: str) -> Sheet:
    """Columns of text become numbers if, without their padding, they hold nothing else."""
    found = {j: as_numbers(column, decimal) for j, column in sheet.text.items() if j not in kept_as_text}
    for j, numbers in found.items():
        if numbers is not None:
            sheet.numbers[:, j] = numbers
            del sheet.text[j]
    return sheet


def _transposed(sheet: Sheet, names: list[str], decimal: str) -> Sheet:
    numbers, wordy = sheet.numbers.T.copy(), set()
    for j, column in sheet.text.items():  # a row of labels makes text of every column
        for i, value in enumerate(as_numbers(column[i : i + 1], decimal) for i in range(len(column))):
            if value is None:
                wordy.add(i)
            else:
                numbers[j, i] = value[0]
    text = {i: as_text(numbers[:, i]) for i in wordy}
    for i, cells in text.items():
        cells[list(sheet.text)], numbers[:, i] = [column[i] for column in sheet.text.values()], np.nan
    return Sheet(names, numbers, text)


def _refuse_totals(file: Path, sheet: Sheet) -> None:
    first = sheet.text.get(0)
    if first is not None and first[-1] and _TOTAL.fullmatch(folded(first[-1])) and first[-1] not in first[:-1]:
        raise InputError(
            f"{file}: its last row, {first[-1]!r}, looks like a summary of the others; delete or rename it"
        )


def table(file: Path, sheet: Sheet, layout: Layout, has_header: bool, decimal: str) -> Table:
    if not len(sheet.numbers):
        raise InputError(f"{file} has no rows of data")
    _refuse_totals(file, sheet)
    keys, labels = key_columns(sheet.names, layout, has_header), {folded(name) for name in layout.categorical}
    unused = {j for j, name in enumerate(sheet.names) if not name and is_missing(sheet.column(j)).all()}
    if not has_header:  # an empty column still holds its place, unless it is the last
        unused &= {len(sheet.names) - 1}
    sheet = sheet._replace(names=[name or f"V{j + 1}" for j, name in enumerate(sheet.names)])
    sheet = _settled(sheet, {*keys, *(j for j in sheet.text if folded(sheet.names[j]) in labels)}, decimal)
    if layout.id is not None and not keys:
        raise Table(file, sheet.numbers, tuple(sheet.names)).lacks(layout.id)
    keys = [j for j in keys if j not in unused] or _distinct_text(sheet, layout)
    ids, families, *_ = *([cell or "" for cell in as_text(sheet.column(j))] for j in keys), None, None
    if not layout.transpose:
        if keys and layout.id is None and sheet.names[keys[0]] != "V1":
            note(f"{file}: took column {sheet.names[keys[0]]!r} as the sample IDs")
        sheet = sheet.without({*keys, *unused})
        return Table(file, sheet.numbers, tuple(sheet.names), sheet.text, ids, families, named=has_header)
    dropped = {folded(name) for name in layout.drop}  # notes on each feature, such as a description
    notes = {j for j, name in enumerate(sheet.names) if folded(name) in dropped}
    aside = tuple(sheet.names[j] for j in notes)
    sheet = sheet.without({*keys, *unused, *notes})
    flipped = _transposed(sheet, ids or [f"V{i + 1}" for i in range(len(sheet.numbers))], decimal)
    samples = sheet.names if has_header else None
    return Table(file, flipped.numbers, tuple(flipped.names), flipped.text, samples, dropped=aside, named=bool(ids))
