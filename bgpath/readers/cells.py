"""Cells of text that may be numbers, labels or missing."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bgpath.readers.table import Array

# "None" is not among them: it is a common label.
MISSING = frozenset(("", ".", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null"))
_NUMBER = r"[-+\u2212]?((\d+{0}?\d*|{0}\d+)(e[-+]?\d+)?|inf(inity)?)"
_NUMBERS = {mark: re.compile(_NUMBER.format(re.escape(mark)), re.IGNORECASE) for mark in ".,"}
_DRESSED = re.compile(r"\W*\d[\d\W]*([eE][-+]?\d+)?( [^\d\s]+|[a-z]{1,3})?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # a thousand, or one and a bit
_TRUTH = {"true": 1.0, "false": 0.0}


def clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.replace("\xa0", " ").strip().rstrip("\0"))


def tidy(cells: Iterable[Any]) -> Array:
    """Text without its padding, and None for whatever stands for a missing value."""
    cleaned = (clean(cell) if isinstance(cell, str) else "" for cell in cells)
    return np.array([None if cell in MISSING else cell for cell in cleaned], object)


def number(cell: str, decimal: str = ".") -> float | None:
    if _NUMBERS[decimal].fullmatch(cell):
        return float(cell.replace("\u2212", "-").replace(decimal, "."))
    return _TRUTH.get(cell.lower())


def decimal_mark(cells: Sequence[str]) -> str:
    """A comma only if some number could mean nothing else, and none has a point."""
    commas = (cell.strip() for cell in cells if "," in cell)
    if not any(number(cell, ",") is not None and not _GROUPED.fullmatch(cell) for cell in commas):
        return "."
    return "." if any(number(cell.strip()) is not None for cell in cells if "." in cell) else ","


def is_number_like(cell: str) -> bool:
    """Whether it is a number, or one dressed up: $5, 12 kg, (1,234), a date."""
    return bool(_DRESSED.fullmatch(cell)) or number(cell) is not None


def as_numbers(cells: Array, decimal: str = ".") -> Array | None:
    """Tidy cells as numbers, with NaN for the missing; None if any is not a number."""
    numbers = np.full(len(cells), np.nan)
    for i, cell in enumerate(cells):
        if cell is not None:
            if (value := number(cell, decimal)) is None:
                return None
            numbers[i] = value
    return numbers


def as_text(values: Array) -> Array:
    """Any column as labels, with 3.0 written 3."""
    if values.dtype == object:
        return values
    return np.array([None if value != value else str(value).removesuffix(".0") for value in values.tolist()], object)
