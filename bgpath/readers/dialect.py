"""What the first lines of a delimited file show: its separator, decimal mark and header."""

from __future__ import annotations

import csv
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from bgpath.errors import InputError
from bgpath.readers.cells import MISSING, clean, decimal_mark, number
from bgpath.readers.table import Layout, note
from bgpath.readers.text import check_not_utf16, open_text

SPACES = " "  # as a separator, any run of spaces and tabs
_HEAD_LINES, _HEAD_SIZE = 40, 1 << 20


class Dialect(NamedTuple):
    separator: str
    decimal: str
    start: int  # lines above the data
    names: list[str]  # "" for a column that has none
    has_header: bool


class _Record(NamedTuple):
    cells: list[str]
    end: int  # lines up to and including it

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


def _head(file: Path, layout: Layout) -> tuple[list[str], str]:
    """The first lines, with comments and those to skip left blank; and the last comment. `#FID IID` is none."""
    lines: list[str] = []
    size, count, comment = 0, 0, ""
    with open_text(file, layout) as stream:
        for line in stream:
            if len(lines) < layout.skip:
                line = "\n"
            elif not count and line.startswith("#") and not re.match(r"#\w+[\t,;]|#[FI]ID\s", line):
                line, comment = "\n", line[1:]
            lines.append(line)
            size, count = size + len(line), count + bool(line.strip())
            if count >= _HEAD_LINES or (size > _HEAD_SIZE and count >= 5):
                break
    check_not_utf16(file, layout, lines)
    return lines, comment


def _records(lines: list[str], separator: str) -> list[_Record]:
    if separator == SPACES:
        lines = [line.strip().replace("\t", " ") + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [_Record(cells, reader.line_num) for cells in reader if any(map(str.strip, cells))]


def _usual_width(records: list[_Record]) -> tuple[int, int]:
    """The commonest number of fields, and how many records have it."""
    return max(Counter(len(record.cells) for record in records).items(), key=lambda item: item[::-1], default=(0, 0))


def _separator(lines: list[str]) -> str:
    """The one that splits most lines alike. Commas come after those that leave room for a decimal comma."""
    best, agreeing = SPACES, 0
    for separator in "\t;,|":
        if any(separator in line for line in lines):
            try:
                width, count = _usual_width(_records(lines, separator))
            except csv.Error:  # a long line, left in one piece
                continue
            if width > 1 and count > agreeing:
                best, agreeing = separator, count
    return best


def _titles(records: list[_Record], decimal: str) -> int:
    """How many records at the top are mostly empty, and either hold no number or stand above a header."""

    def wordy(record: _Record) -> bool:
        return all(number(cell.strip(), decimal) is None for cell in record.filled)

    full = max(len(record.filled) for record in records)
    first_full = next(at for at, record in enumerate(records) if 2 * len(record.filled) > full)
    if wordy(records[first_full]) and full > 2:
        return first_full
    for at, record in enumerate(records[:-1]):
        if 2 * len(record.filled) > full or not wordy(record):
            return at
        if len(record.filled) == full - 1 and not wordy(records[at + 1]):  # one column, beside row names
            return at
    return len(records) - 1


def _is_header(file: Path, record: _Record, decimal: str) -> bool:
    values = [number(cell, decimal) for cell in map(clean, record.cells) if cell not in MISSING]
    numbers = [value for value in values if value is not None]
    counts_columns = len(numbers) > 2 and numbers == list(range(len(numbers)))  # as pandas names them
    if not numbers or counts_columns or not record.cells[0].strip():
        return True
    if len(numbers) == len(values):
        return False
    rising = len(numbers) > 5 and numbers == sorted(set(numbers))  # wavelengths
    numbering = len(set(numbers)) == len(numbers) and all(value >= 0 and value.is_integer() for value in numbers)
    if not (rising or numbering):
        raise InputError(f"{file}: line {record.end} could be data or column names; give --header or --no-header")
    note(f"{file}: took line {record.end} as column names, though some are numbers; --no-header would not")
    return True


def _names(file: Path, header: _Record, body: list[_Record], separator: str) -> list[str]:
    names, width = [clean(cell) for cell in header.cells], _usual_width(body)[0]
    if width != len(names) + 1:
        return names
    if not any(record.cells[-1].strip() for record in body if len(record.cells) == width):
        return [*names, ""]  # the rows end with a separator
    if width == 2 and separator == "," and all(number(",".join(row.cells), ",") is not None for row in body):
        raise InputError(f"{file} could hold row names or decimal commas; name both columns, or give --separator ';'")
    return ["", *names]  # R leaves out the cell above the row names


def sniff(file: Path, layout: Layout) -> Dialect:
    (lines, comment), separator = _head(file, layout), layout.separator
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?\n', lines[0])):  # a note to Excel
        lines[0], separator = "\n", separator or hint[1]
    separator = separator or _separator(lines)
    if not (records := _records(lines, separator)):
        raise InputError(f"{file} has no rows of data")
    decimal = layout.decimal or decimal_mark([cell for record in records[1:] or records for cell in record.cells])
    if titles := _titles(records, decimal) if layout.header is not False else 0:
        note(f"{file}: skipped {', '.join(repr(record.filled[0][:40]) for record in records[:titles])} above the table")
    first, *body = records[titles:]
    if _is_header(file, first, decimal) if layout.header is None else layout.header:
        return Dialect(separator, decimal, first.end, _names(file, first, body, separator), True)
    start = first.end - 1 - sum(cell.count("\n") for cell in first.cells)
    if layout.header is None:
        above = _records([comment], separator) if separator != SPACES else []  # numpy.savetxt puts names in a comment
        if above and len(above[0].cells) == len(first.cells) > 1:
            return Dialect(separator, decimal, start, [clean(cell) for cell in above[0].cells], True)
        note(f"{file}: took line {first.end} as data, so columns are called V1, V2 and so on; --header would not")
    return Dialect(separator, decimal, start, [""] * len(first.cells), False)
