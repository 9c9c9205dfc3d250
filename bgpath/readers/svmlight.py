"""The svmlight, or LIBSVM, text format. Columns are named by their numbers in the file, be the first 0 or 1."""

from __future__ import annotations

import re
from pathlib import Path

from bgpath.extras import need
from bgpath.readers.table import Layout, Table, open_bytes, oriented, reading

_LINE = re.compile(rb"^[-+.\deE]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+\s", re.MULTILINE)


def resembles(file: Path) -> bool:
    with reading(file, "text"), open_bytes(file) as stream:
        lines = [line for line in stream.read(1 << 14).splitlines() if len(line.split(b"#")[0].split()) > 1]
    return bool(lines and _LINE.match(lines[0].lstrip() + b"\n"))


def read(file: Path, layout: Layout) -> Table:
    datasets = need("sklearn.datasets", "svmlight files", "scikit-learn")
    with (
        reading(file, "svmlight lines, each a label and index:value pairs, ending in a line feed"),
        open_bytes(file) as stream,
    ):
        if layout.transpose:
            raise ValueError("its rows are samples, and cannot be transposed")
        matrix, y = datasets.load_svmlight_file(stream, zero_based=True)
    matrix = oriented(file, matrix, layout)
    first = int(matrix.indptr[1] == 0)
    names = tuple(map(str, range(first, matrix.shape[1])))
    return Table(file, matrix[:, first:], names, extras={"y": y}, open_ended=True)
