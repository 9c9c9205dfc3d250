"""The svmlight, or LIBSVM, text format. Columns are named by their numbers in the file, be the first 0 or 1."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from bgpath.extras import need
from bgpath.readers.table import Layout, Table, oriented, reading
from bgpath.readers.text import open_ascii

_LINE = re.compile(rb"^[-+.\deE]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+\s", re.MULTILINE)


class _Counted:
    """A stream that knows how many lines were taken from it, as scikit-learn's errors do not say."""

    def __init__(self, stream: IO[bytes], count: int) -> None:
        self._stream, self.read, self.count = stream, stream.read, count

    def __iter__(self) -> Iterator[bytes]:
        for line in self._stream:
            self.count += 1
            yield line


def resembles(file: Path, layout: Layout) -> bool:
    with reading(file, "text"), open_ascii(file, layout) as stream:
        lines = [line for line in stream.read(1 << 14).splitlines() if len(line.split(b"#")[0].split()) > 1]
    return bool(lines and _LINE.match(lines[0].lstrip() + b"\n"))


def read(file: Path, layout: Layout) -> Table:
    datasets = need("sklearn.datasets", "svmlight files", "scikit-learn")
    with reading(file, "svmlight lines, each a label and index:value pairs"), open_ascii(file, layout) as stream:
        if layout.transpose:
            raise ValueError("its rows are samples, and cannot be transposed")
        lines = _Counted(stream, layout.skip)
        try:
            matrix, y = datasets.load_svmlight_file(lines, zero_based=True)
        except ValueError as error:
            raise ValueError(f"line {lines.count:,}: {error}") from None
    matrix = oriented(file, matrix, layout)
    first = int(matrix.indptr[1] == 0)
    names = tuple(map(str, range(first, matrix.shape[1])))
    return Table(file, matrix[:, first:], names, extras={"y": y}, open_ended=True)
