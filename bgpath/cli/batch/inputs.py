"""What a job's result depends on, in a form that can be compared with an earlier run's."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bgpath
from bgpath._fitting.identity import probe
from bgpath.cli.penalties import parse_penalty
from bgpath.cli.settings import Settings

_LARGEST_HASHED = 1 << 28  # bytes; a larger file is known by its size, its time of change and some of its blocks
_BLOCKS_HASHED = 256
_BLOCK_SIZE = 1 << 14
_CLOCK_RESOLUTION = 2.0  # seconds, on the coarsest file systems


class FileState(NamedTuple):
    digest: str  # of the content
    stamp: tuple[int, ...]  # which differs after any write, even one that restores the content


def sha256_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _digest(file: Path, size: int, modified: int) -> str:
    if size <= _LARGEST_HASHED:
        return sha256_of(file)
    blocks = hashlib.sha256()
    with file.open("rb") as stream:
        for start in np.linspace(0, size - _BLOCK_SIZE, _BLOCKS_HASHED, dtype=np.int64).tolist():
            stream.seek(start)
            blocks.update(stream.read(_BLOCK_SIZE))
    return f"{size} {modified} {blocks.hexdigest()}"


class Inputs:
    """The present state of jobs' inputs. A file that many jobs share is hashed again only if it may have changed."""

    def __init__(self) -> None:
        self._states: dict[Path, FileState] = {}
        self._probed: dict[tuple[str, Path, int], list[str]] = {}

    def state(self, file: Path) -> FileState:
        status = file.stat()
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if file in self._states and self._states[file].stamp == stamp:
            return self._states[file]
        # A write that follows another closely may leave the file's times as they were.
        settled = abs(time.time() - status.st_ctime) > _CLOCK_RESOLUTION
        state = FileState(_digest(file, status.st_size, status.st_mtime_ns), stamp)
        if settled:
            self._states[file] = state
        return state

    def digests(self, settings: Settings) -> list[str]:
        """In the order of `settings.files()`."""
        return [self.state(file).digest for file in settings.files()]

    def script_values(self, settings: Settings, spelling: str, d: int) -> list[str]:
        """`probe` of the penalty that a script makes now."""
        key = (spelling, settings.folder, d)
        if key not in self._probed:
            self._probed[key] = probe(parse_penalty(spelling, d, folder=settings.folder), d)
        return self._probed[key]


def is_script(spelling: str) -> bool:
    return spelling.partition(":")[0].strip().lower() == "python"


def fingerprint(settings: Settings, digests: Sequence[str]) -> str:
    """Of the settings, the files and this process's version of bgpath. Folders are left out, so a project may move."""
    neutral = replace(settings, threads=None, memory_limit=None, folder=Path(), out=None, checkpoint=None)
    values = {name: value.name if isinstance(value, Path) else value for name, value in vars(neutral).items()}
    return hashlib.sha256(json.dumps([bgpath.__version__, values, list(digests)]).encode()).hexdigest()
