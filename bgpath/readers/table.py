"""What every reader is told, and what it returns."""

from __future__ import annotations

import difflib
import gzip
import logging
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from bgpath.errors import InputError

Array = NDArray[Any]
note = logging.getLogger("bgpath.readers").info  # tells the user what was assumed

_EMPTY_LINES = 1 << 24  # rows or columns that a sparse file may declare beyond what its entries justify


@dataclass(frozen=True)
class Layout:
    """How to read a file. What is None is worked out from the file."""

    format: str | None = None
    transpose: bool = False
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip: int = 0
    header: bool | None = None
    id: str | None = None
    categorical: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


def folded(name: str) -> str:
    """The same for spellings that people take to be one word."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(eq=False)
class Table:
    file: Path
    matrix: Any  # dense, sparse or a Plink: a row for each sample; NaN where missing, and in columns of text
    names: tuple[str, ...] | None = None
    text: dict[int, Array] = field(default_factory=dict)  # columns of str, with None where missing
    ids: Sequence[str] | None = None
    families: Sequence[str] | None = None  # PLINK's FID, within which an ID is unique
    extras: dict[str, Array] = field(default_factory=dict)  # one entry for each row, but not features: y, say
    dropped: tuple[str, ...] = ()  # the names in `Layout.drop` that the reader has dealt with
    named: bool = True  # False if the names only count the columns
    open_ended: bool = False  # whether a column that the file does not mention is zero

    def __post_init__(self) -> None:
        self.named = self.named and self.names is not None

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for j, name in enumerate(self.names or ()):
            places.setdefault(folded(name), []).append(j)
        return places

    def find(self, name: str) -> int | None:
        """The column of exactly this name or, failing that, the one that differs only in case and spacing."""
        if self.names is None:
            return int(name) if name.isdecimal() and int(name) < self.matrix.shape[1] else None
        names, near = self.names, self._places.get(folded(name), [])
        found = [j for j in near if names[j] == name] or near
        if len(found) > 1:
            raise InputError(f"{self.file} has {len(found)} columns named {name!r}")
        return found[0] if found else None

    def column(self, name: str) -> Array | None:
        """Numbers with NaN for a missing one, or text with None."""
        for key in sorted(self.extras, key=lambda key: key != name):
            if folded(key) == folded(name):
                return self.extras[key]
        if (j := self.find(name)) is None:
            return None
        return self.text[j] if j in self.text else dense(self.matrix[:, [j]])[:, 0]

    def lacks(self, name: str) -> InputError:
        known = [*self.extras, *(self.names or ())]
        if close := difflib.get_close_matches(name, known[:100_000], 1):
            return InputError(f"{self.file} has no column {name!r}; did you mean {close[0]!r}?")
        listed = ", ".join(map(repr, known[:6])) + (", ..." if len(known) > 6 else "")
        return InputError(f"{self.file} has no column {name!r}; it has {listed or 'no names for its columns'}")

    def cell(self, row: int, column: str) -> str:
        """Where a value is, for a message. Rows of data count from 1."""
        label = "" if self.ids is None or self.ids[row] == str(row + 1) else f" ({self.ids[row]!r})"
        return f"{self.file}, row {row + 1}{label}, column {column!r}"

    def name(self, j: int) -> str:
        return str(j) if self.names is None else self.names[j]


def dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)


def is_missing(values: Array) -> Array:
    """By row."""
    missing = np.equal(values, np.array(None)) if values.dtype == object else values != values
    return missing.reshape(len(values), -1).any(axis=1)


def oriented(file: Path, matrix: Any, layout: Layout) -> Any:
    """A file's real matrix, with samples in rows. A vector is one column."""
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{file} must hold real numbers, not {matrix.dtype}")
    if matrix.ndim not in (1, 2):
        raise InputError(f"{file} must hold a matrix, but its shape is {matrix.shape}")
    if sp.issparse(matrix):
        check_shape(file, matrix.shape, matrix.nnz)
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix.T if layout.transpose else matrix
    return matrix.tocsc() if sp.issparse(matrix) else matrix


def check_shape(file: Path, shape: Sequence[int], entries: int) -> None:
    """Even an empty row or column takes memory, so a few bytes must not ask for billions."""
    if max(shape) > _EMPTY_LINES + 20 * entries:
        raise InputError(
            f"{file} declares {' x '.join(f'{size:,}' for size in shape)} with only {entries:,} entries; "
            f"the limit on either side is {_EMPTY_LINES:,} plus 20 for each entry"
        )


def is_gzip(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def open_bytes(file: Path) -> IO[bytes]:
    stream: Any = gzip.open(file) if is_gzip(file) else file.open("rb")  # noqa: SIM115
    return stream


@contextmanager
def reading(file: Path, kind: str) -> Iterator[None]:
    """Turn a library's complaint about the file into an InputError."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{file} cannot be read as {kind}: {str(error).strip()}") from None
