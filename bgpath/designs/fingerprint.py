"""A sample of X's entries and the state of its file, kept so that a later change to X is noticed cheaply."""

from __future__ import annotations

import copy
import mmap
import os
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from bgpath.designs.changes import changed

Array = NDArray[Any]

WHOLE_BYTES = 256 << 10  # an array up to this size is compared in full, in about ten microseconds
_KEPT_BYTES = 1 << 20  # of a sample; a larger one is kept as a checksum, which is slower to compare
_SPACED_ENTRIES = 256  # in a sample that cannot cover every row and column


def _owners(array: Any) -> Iterator[Any]:
    """The array, the object whose memory it views, and so on."""
    while array is not None:
        yield array
        array = getattr(array, "base", None)


def memory_map_of(array: Any) -> mmap.mmap | None:
    return next((owner for owner in _owners(array) if isinstance(owner, mmap.mmap)), None)


class _MappedFile:
    """The file behind a memory map."""

    def __init__(self, array: Array, mapping: mmap.mmap) -> None:
        self._mapping = mapping
        self._end = len(mapping)  # of the mapped bytes, within the file
        self._path: str | None = None
        self._status: os.stat_result | None = None
        whole = next((owner for owner in _owners(array) if getattr(owner, "filename", None)), None)
        if whole is not None:
            self._path = os.fspath(whole.filename)
            self._end += whole.offset - whole.offset % mmap.ALLOCATIONGRANULARITY
            if Path(self._path).is_block_device():  # whose size reads as 0
                self._end = 0
            # Through a writable map, the time of modification can change long after the last write.
            if whole.mode in ("r", "c"):
                with suppress(OSError):
                    self._status = os.stat(self._path)

    def _is_cut_short(self) -> bool:
        try:
            return self._mapping.size() < self._end
        except (OSError, ValueError):  # anonymous memory has no file
            return False

    def _was_written(self) -> bool:
        if self._path is None or self._status is None:
            return False
        # If the file is deleted, or another takes its name, the map keeps its contents.
        try:
            status = os.stat(self._path)
        except OSError:
            return False
        return os.path.samestat(status, self._status) and status.st_mtime_ns != self._status.st_mtime_ns

    def check(self) -> None:
        name = "its file" if self._path is None else f"its file {self._path}"
        if self._is_cut_short():
            raise changed(f"{name} was cut short")
        if self._was_written():
            raise changed(f"{name} was written again")


def _digest(entries: Array) -> bytes | int:
    contents = entries.tobytes("A")
    return contents if len(contents) <= _KEPT_BYTES else zlib.crc32(contents)


class Fingerprint:
    """`sample` returns some of X's entries as they are now, or None once X is gone. `arrays` may map files."""

    def __init__(
        self, sample: Callable[[], Sequence[Array] | None] = lambda: None, arrays: Sequence[Array] = ()
    ) -> None:
        mappings = [(array, memory_map_of(array)) for array in arrays]
        self._files = [_MappedFile(array, mapping) for array, mapping in mappings if mapping is not None]
        self.check_files()
        self._sample = sample
        self._expected = self._digests()

    def _digests(self) -> list[bytes | int] | None:
        parts = self._sample()
        return None if parts is None else [_digest(part) for part in parts]

    def check_files(self) -> None:
        """Call this before reading X: to read a map beyond the end of its file would end the process."""
        for file in self._files:
            file.check()

    def check(self) -> None:
        self.check_files()
        found = self._digests()
        if found is not None and found != self._expected:
            raise changed("some of its values are different")

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled design holds its own copy of X, which needs no watching if it is right when it is made."""
        self.check()
        return Fingerprint, ()


def _diagonal_band(X: Array) -> list[Array]:
    """Views of max(n, d) entries from corner to corner, with at least one in every row and every column."""
    wide = X if X.shape[0] <= X.shape[1] else X.T
    rows, columns = wide.shape
    down, across = wide.strides
    run = columns // rows  # adjacent entries taken from each row
    band = as_strided(wide, (rows, run), (down + run * across, across), writeable=False)
    return [band, wide[:, rows * run :].diagonal()]


def dense_fingerprint(X: Array, memory_limit: int) -> Fingerprint:
    X = X.view()  # whose shape the caller cannot set
    if X.nbytes <= WHOLE_BYTES:
        return Fingerprint(lambda: [X], [X])
    if X.nbytes > memory_limit and memory_map_of(X) is not None:  # each entry may cost a read from disk
        rows, columns = (np.linspace(0, size - 1, _SPACED_ENTRIES, dtype=np.int64) for size in X.shape)
        return Fingerprint(lambda: [X[rows, columns]], [X])
    band = _diagonal_band(X)
    return Fingerprint(lambda: band, [X])


class _OfSeveralFiles(Fingerprint):
    """For storage that itself refuses to read a file that was cut short."""

    def __init__(self, parts: Sequence[Fingerprint]) -> None:
        self._parts = parts
        self._turn = 0

    def check_files(self) -> None:
        """One file each time: this comes before every block, which is read sooner than dozens of files are checked."""
        self._turn += 1
        self._parts[self._turn % len(self._parts)].check_files()

    def check(self) -> None:
        for part in self._parts:
            part.check()


def file_set_fingerprint(maps: Sequence[Array], memory_limit: int) -> Fingerprint:
    parts = [dense_fingerprint(each, memory_limit // len(maps)) for each in maps]
    return _OfSeveralFiles(parts) if parts else Fingerprint()


def _sparse_sample(X: Any) -> list[Array] | None:
    if X is None:
        return None
    if X.data.nbytes + X.indices.nbytes <= WHOLE_BYTES:
        return [X.indptr, X.indices, X.data]
    step = len(X.data) // _SPACED_ENTRIES
    first_values = X.data.take(X.indptr, mode="clip")  # of each column, or of each row for CSR
    return [X.indptr, X.indices[::step], X.data[::step], first_values]


def sparse_fingerprint(X: Any, stored: Any) -> Fingerprint:
    """X must have been checked. Other formats, and unsorted entries, are copied by `prepare` and are not watched.

    SciPy reorders those in place during operations that change no value. `stored` is the design's own matrix.
    """
    if X.format not in ("csc", "csr"):
        return Fingerprint()
    # The design shares only sorted entries. SciPy notes its answer on the object that is asked, so a copy is asked.
    if not (np.may_share_memory(X.indices, stored.indices) or copy.copy(X).has_canonical_format):
        return Fingerprint()
    if X.format == "csc":
        return Fingerprint(lambda: _sparse_sample(X), [X.data, X.indices, X.indptr])
    original = weakref.ref(X)  # the design has a copy by columns, and should not keep this one in memory too
    return Fingerprint(lambda: _sparse_sample(original()))
