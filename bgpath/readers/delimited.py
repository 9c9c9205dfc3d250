"""CSV, TSV and their kin, plain or gzipped, parsed by pandas."""

from __future__ import annotations

import csv
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bgpath.readers import sheet
from bgpath.readers.cells import MISSING, tidy
from bgpath.readers.dialect import SPACES, Dialect, sniff
from bgpath.readers.table import Layout, Table, folded, is_gzip, reading
from bgpath.readers.text import open_text, wrong_encoding

_WIDE = 1000  # columns from which pandas is faster in one piece


def _parse(file: Path, layout: Layout, dialect: Dialect, **options: Any) -> pd.DataFrame:
    # pandas skips rows, not lines, so a stray quote in a title would swallow the table.
    with open_text(file, layout) as stream, warnings.catch_warnings():
        above = [stream.readline() for _ in range(dialect.start)]
        plain = layout.encoding == "utf-8" and not any(line.count('"') % 2 for line in above)
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return pd.read_csv(
            file if plain else stream,
            skiprows=dialect.start if plain else 0,
            compression="gzip" if plain and is_gzip(file) else None,
            sep=r"\s+" if dialect.separator == SPACES else dialect.separator,
            decimal=dialect.decimal,
            header=None,
            names=range(len(dialect.names)),
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            low_memory=len(dialect.names) < _WIDE,
            **options,
        )


def _cells(file: Path, layout: Layout, dialect: Dialect) -> sheet.Sheet:
    names, labels = dialect.names, {folded(name) for name in layout.categorical}
    as_written = {j for j, name in enumerate(names) if labels and folded(name) in labels}
    as_written |= set(sheet.key_columns(names, layout, dialect.has_header))
    frame = _parse(file, layout, dialect, na_values=list(MISSING), dtype=dict.fromkeys(as_written, str) or None)
    wordy = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    text = {j: frame[j].to_numpy(object) for j in wordy}
    if mixed := [j for j in wordy if pd.api.types.infer_dtype(text[j]) not in ("string", "empty")]:
        again = _parse(file, layout, dialect, na_filter=False, dtype=str, usecols=mixed)
        text |= {j: again[j].to_numpy(object) for j in mixed}
    cells = sheet.from_frame(frame, names, {j: tidy(column) for j, column in text.items()})
    if len(blank := cells.blank_rows()):  # bare separators are no row at all, but NA, NA, NA is one
        first = _parse(file, layout, dialect, na_filter=False, dtype=str, usecols=[0])[0].to_numpy(object)
        cells = cells.take_rows(np.delete(np.arange(len(frame)), [i for i in blank if not first[i].strip()]))
    return cells


def read(file: Path, layout: Layout) -> Table:
    with reading(file, "a table"):
        try:
            dialect = sniff(file, layout)
            cells = _cells(file, layout, dialect)
        except UnicodeError:
            raise wrong_encoding(file, layout) from None
        except pd.errors.ParserWarning:
            raise ValueError(f"its rows have more than the {len(dialect.names):,} fields of its first line") from None
        except (pd.errors.ParserError, csv.Error) as error:
            raise ValueError(str(error).rpartition("C error: ")[2]) from None
    return sheet.table(file, cells, layout, dialect.has_header, dialect.decimal)
