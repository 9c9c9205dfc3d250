"""A NumPy .npy file, which is mapped into memory rather than read."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from bgpath.errors import InputError
from bgpath.readers.table import Layout, Table, oriented, reading


def read(file: Path, layout: Layout) -> Table:
    with reading(file, "a .npy file"), np.errstate(over="ignore"):
        try:
            array = np.lib.format.open_memmap(file, "r")
        except ValueError as error:
            if "greater than file size" in str(error):
                raise InputError(f"{file} is cut short: its header declares more data than it holds") from None
            raise
    if array.dtype.kind == "U" and array.ndim == 1:  # class labels
        return Table(file, np.full((len(array), 1), np.nan), text={0: array.astype(object)})
    return Table(file, oriented(file, array, layout))
