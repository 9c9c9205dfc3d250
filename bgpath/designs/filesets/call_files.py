"""A .bed or a .pgen file. Either gives its variants' calls packed as a .bed file packs them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bgpath._common.arrays import Indices
from bgpath._common.extras import need
from bgpath.designs.changes import changed
from bgpath.designs.filesets.bits import Bytes
from bgpath.designs.filesets.names import FileSet
from bgpath.designs.fingerprint import memory_map_of
from bgpath.errors import InputError

_MAGIC = b"\x6c\x1b\x01"
_MOST_IDLE_READERS = 4  # for each .pgen file: every one holds the file open, and a set may have dozens of files
_BLOCK = 1 << 18  # calls that pgenlib unpacks at a time, which stay in the cache until they are packed again


class BedFile:
    def __init__(self, files: FileSet, n: int, d: int) -> None:
        self.path = file = files.calls
        with file.open("rb") as stream:
            start = stream.read(3)
        if start[:2] != _MAGIC[:2]:
            raise InputError(f"{file} is not a PLINK 1 .bed file")
        if start != _MAGIC:
            raise InputError(f"{file} is not stored variant by variant; rewrite it with plink --make-bed")
        shape = d, math.ceil(n / 4)
        size = file.stat().st_size
        if size != 3 + math.prod(shape):
            cause = "; it may have been cut short" if size < 3 + math.prod(shape) else ""
            raise InputError(
                f"{file} has {size:,} bytes, but the {n:,} samples of its .fam file and the {d:,} variants of its "
                f".bim file need {3 + math.prod(shape):,}{cause}"
            )
        self.map = np.asarray(np.memmap(file, np.uint8, "r", 3, shape))

    def read(self, which: Indices) -> Bytes:
        """Adjacent variants are not copied."""
        mapping = memory_map_of(self.map)
        if mapping is not None and mapping.size() < len(mapping):  # to read beyond the end would end the process
            raise changed(f"its file {self.path} was cut short")
        first, last = which.item(0), which.item(-1)
        is_run = last - first == len(which) - 1 and (which[1:] > which[:-1]).all()
        return self.map[first : last + 1] if is_run else self.map[which]


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


class PgenFile:
    """Its hard calls, which count the ALT allele. Any number of threads may read them."""

    def __init__(self, files: FileSet, n: int, d: int) -> None:
        self.path = files.calls
        self._absolute = self.path.absolute()
        self._stamp = _stamp(self.path)
        self._n = n
        self._idle: dict[int, list[Any]] = {}  # by process: a forked one would share its parent's place in the file
        with self._reader() as reader:
            for count, listed, unit, file in (
                (reader.get_raw_sample_ct(), n, "samples", files.samples),
                (reader.get_variant_ct(), d, "variants", files.variants),
            ):
                if count != listed:
                    raise InputError(f"{self.path} has {count:,} {unit}, but {file} lists {listed:,}")
        self.read(np.array([d - 1]))  # pgenlib opens a file that was cut short

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": {}}

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        if _stamp(self._absolute) != self._stamp:
            raise changed(f"its file {self.path} was written again")
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            try:
                reader = idle.pop()
            except IndexError:
                reader = need("pgenlib", ".pgen files", "bgpath[pgen]").PgenReader(os.fsencode(self._absolute))
            yield reader
        except RuntimeError as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            raise InputError(f"{self.path} is cut short, damaged or no .pgen file: {cause.strip()}") from None
        if len(idle) < _MOST_IDLE_READERS:
            idle.append(reader)

    def read(self, which: Indices) -> Bytes:
        width = math.ceil(self._n / 4)
        out = np.empty((len(which), width), np.uint8)
        step = 1 + _BLOCK // self._n
        counts = np.zeros((min(step, len(which)), 4 * width), np.int8)
        with self._reader() as reader:
            for first in range(0, len(which), step):
                block = which[first : first + step].astype(np.uint32)
                reader.read_list(block, counts[: len(block)])
                _pack(counts[: len(block)], out[first : first + step])
        return out


def _pack(counts: Any, out: Bytes) -> None:
    """From 0, 1, 2 and -9 for a missing call, which are overwritten, to a .bed file's 3, 2, 0 and 1."""
    fours = counts.view("<u4")
    fours &= 0x03030303  # -9 becomes 3
    fours *= 0x01041040  # the top byte now holds the four pairs of bits
    fours >>= 24
    out[:] = fours
    out ^= out >> 1 & 0x55
    np.invert(out, out)


CallFile = BedFile | PgenFile


def open_calls(files: FileSet, n: int, d: int) -> CallFile:
    return (PgenFile if files.is_pgen else BedFile)(files, n, d)
