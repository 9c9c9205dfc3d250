"""What every reader returns, and the checks that they share."""

from __future__ import annotations

import gzip
import lzma
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from bgpath._tables.cells import folded
from bgpath._tables.labels import NO_LABEL, Array, Labels
from bgpath._tables.table import Table, lacks
from bgpath.cli.readers.layout import Layout
from bgpath.errors import InputError

_EMPTY_LINES = 1 << 24  # rows or columns that a sparse file may declare beyond what its entries justify
# A sparse file keeps its empty columns up to this width, which is scikit-learn's default for hashed features.
_MOST_EMPTY_COLUMNS = 1 << 20


class Key(NamedTuple):
    """A column that labels the rows."""

    name: str
    values: Sequence[str]
    row_numbers: bool = False  # whether it is a column of whole numbers with no name, as R and pandas write first
    families: Sequence[str] | None = None  # PLINK's FID, within which a value is unique
    columns: tuple[int, ...] = ()  # that it came from, if they are still in the table

    def repeats(self) -> bool:
        ids = self.values if self.families is None else zip(self.families, self.values, strict=True)
        return len(set(ids)) < len(self.values)

    def weakness(self) -> tuple[bool, bool]:
        """To sort by. Row numbers come last, and the IDs of patients, which repeat, after those of their samples."""
        return self.row_numbers, self.repeats()


@dataclass(eq=False, kw_only=True)
class DataFile(Table):
    keys: tuple[Key, ...] = ()  # the first gives the `ids`
    extras: dict[str, Array] = field(default_factory=dict)  # one entry for each row, but not features: y, say
    dropped: tuple[str, ...] = ()  # names that the reader has taken out of the table
    row_places: Array | None = None  # where rows of bare separators were left out: each other row's place among all

    @classmethod
    def of(cls, file: Path | str, layout: Layout, matrix: Any, keys: Sequence[Key] = (), **fields: Any) -> DataFile:
        ids = keys[0].values if keys else None
        return cls(source=str(file), advice=layout.advice(), matrix=matrix, keys=tuple(keys), ids=ids, **fields)

    def column(self, name: str) -> Array | Labels | None:
        """Numbers with NaN for a missing one, or labels."""
        for key in sorted(self.extras, key=lambda key: key != name):
            if folded(key) == folded(name):
                return Labels.of(self.extras[key]) if self.extras[key].dtype == object else self.extras[key]
        if (j := self.find(name)) is None:
            return None
        return self.labels[j] if j in self.labels else self.values(j)

    def lacks(self, name: str) -> InputError:
        return lacks(self.source, name, [*self.extras, *(self.names or ())])

    def with_empty_rows(self) -> DataFile:
        """With a row of missing values for each row of bare separators."""
        if self.row_places is None:
            return self
        rows = np.full(self.row_places[-1] + 1, self.height)
        rows[self.row_places] = np.arange(self.height)
        matrix = np.vstack((self.matrix, np.full(self.matrix.shape[1], np.nan)))[rows]
        labels = {j: each._replace(codes=np.append(each.codes, NO_LABEL)[rows]) for j, each in self.labels.items()}
        return replace(self, matrix=matrix, labels=labels, row_places=None)


def oriented(file: Path, matrix: Any, layout: Layout) -> Any:
    """A file's real matrix, with samples in rows. A vector is one column."""
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{file} must hold real numbers, not {matrix.dtype}")
    if matrix.ndim not in (1, 2):
        raise InputError(f"{file} must hold a matrix, but its shape is {matrix.shape}")
    if sp.issparse(matrix):
        check_shape(file, matrix.shape, matrix.nnz)
    return matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix.T if layout.transpose else matrix


def from_matrix(file: Path, layout: Layout, matrix: Any, first_number: int | None = None, **fields: Any) -> DataFile:
    """For an `oriented` matrix, whose columns may be named by counting from `first_number`.

    Memory follows a sparse file's entries: if it is very wide and mostly empty, only columns with entries are kept.
    """
    width = matrix.shape[1]
    kept = None
    if (
        sp.issparse(matrix)
        and width > _MOST_EMPTY_COLUMNS
        and fields.get("names") is None
        and not layout.keep_empty_columns
    ):
        entries = sp.coo_array(matrix)
        filled, columns = np.unique(entries.col, return_inverse=True)
        if 2 * len(filled) < width:
            kept = filled.astype(np.int64)
            matrix = sp.coo_array((entries.data, (entries.row, columns)), (matrix.shape[0], len(kept)))
            fields |= {"file_width": width, "file_columns": kept, "open_ended": True}
    if kept is not None or first_number is not None:
        numbers = (first_number or 0) + (np.arange(width) if kept is None else kept)
        fields["names"] = tuple(map(str, numbers.tolist()))
    return DataFile.of(file, layout, matrix.tocsc() if sp.issparse(matrix) else matrix, **fields)


def check_shape(file: Path, shape: Sequence[int], entries: int) -> None:
    """Even an empty row or column may take memory, so a few bytes must not ask for billions."""
    if max(shape) > _EMPTY_LINES + 20 * entries:
        raise InputError(
            f"{file} declares {' x '.join(f'{size:,}' for size in shape)} with only {entries:,} entries; "
            f"the limit on either side is {_EMPTY_LINES:,} plus 20 for each entry"
        )


@contextmanager
def reading(file: Path, kind: str) -> Iterator[None]:
    """Turn a library's complaint about the file into an InputError."""
    damaged = gzip.BadGzipFile, zlib.error, lzma.LZMAError
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError, *damaged) as error:
        raise InputError(f"{file} cannot be read as {kind}: {str(error).strip()}") from None
    except OSError as error:
        if error.errno is not None:
            raise
        raise InputError(f"{file} cannot be read as {kind}: {error}") from None
