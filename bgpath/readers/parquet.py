"""A Parquet file, read by PyArrow."""

from __future__ import annotations

from pathlib import Path

from bgpath.extras import need
from bgpath.readers import sheet
from bgpath.readers.cells import clean, tidy
from bgpath.readers.table import Layout, Table, reading


def read(file: Path, layout: Layout) -> Table:
    parquet = need("pyarrow.parquet", "Parquet files", "pyarrow")
    with reading(file, "a Parquet file"), file.open("rb") as stream:
        frame = parquet.ParquetFile(stream).read().to_pandas()
    names = [clean(str(name)) for name in frame.columns]
    if type(frame.index).__name__ != "RangeIndex" and frame.index.nlevels == 1:  # pandas' row labels
        names = [frame.index.name if frame.index.name == layout.id and layout.id else "", *names]
        frame.insert(0, "", frame.index, allow_duplicates=True)
    frame = frame.set_axis(range(len(names)), axis=1)
    keys = sheet.key_columns(names, layout, True)
    wordy = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf" or j in keys]
    text = {j: tidy(frame[j].astype("string").to_numpy(object)) for j in wordy}
    return sheet.table(file, sheet.from_frame(frame, names, text), layout, True, ".")
