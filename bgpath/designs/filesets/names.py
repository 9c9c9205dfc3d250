"""From the names, prefixes and patterns that users give to the three files of each set."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from bgpath._common.files import FileName
from bgpath.errors import InputError

SUFFIXES = (".bed", ".pgen")
_CALLS_BESIDE = {".bim": ".bed", ".fam": ".bed", ".pvar": ".pgen", ".psam": ".pgen"}


class FileSet(NamedTuple):
    calls: Path
    samples: Path
    variants: Path

    @property
    def is_pgen(self) -> bool:
        return self.calls.suffix.lower() == ".pgen"

    @classmethod
    def of(cls, calls: Path) -> FileSet:
        def beside(*suffixes: str) -> Path:
            """The first that exists, or else the first."""
            files = [calls.with_suffix(end.upper() if calls.suffix.isupper() else end) for end in suffixes]
            return next(filter(Path.exists, files), files[0])

        if calls.suffix.lower() == ".pgen":  # plink2 --make-bpgen writes a .fam and a .bim
            return cls(calls, beside(".psam", ".fam"), beside(".pvar", ".pvar.zst", ".bim"))
        return cls(calls, beside(".fam"), beside(".bim"))


def natural_order(file: Path) -> list[tuple[str, int]]:
    """A key by which chr2 comes before chr10, and chr22 before chrX."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", str(file))]


def _matching(name: Path, suffix: str) -> list[Path]:
    name = Path(f"{name}{suffix}")
    if name.is_file() and name.suffix.lower() in SUFFIXES:
        return [name]
    # A folder that exists is meant as it is spelled, even with brackets in its name.
    pattern = os.path.join(glob.escape(str(name.parent)), name.name) if name.parent.is_dir() else str(name)
    return [file for file in map(Path, glob.glob(pattern)) if file.suffix.lower() in SUFFIXES]


def calls_named(name: Path) -> list[Path]:
    """The .bed or .pgen files that a name, a prefix or a pattern stands for, in natural order."""
    for suffix in ("", *SUFFIXES):
        if suffix and name.suffix.lower() in SUFFIXES:
            break
        if found := _matching(name, suffix):
            return sorted(found, key=natural_order)
    return []


def is_plink(name: Path, format: str | None) -> bool:
    """Whether a name on the command line stands for PLINK sets."""
    if format is not None:
        return f".{format}" in SUFFIXES
    return name.suffix.lower() in SUFFIXES or (not name.exists() and bool(calls_named(name)))


def _expanded(name: Path) -> list[Path]:
    if (suffix := _CALLS_BESIDE.get(name.suffix.lower())) is not None:
        raise InputError(f"{name} holds no genotypes; name the {suffix} file")
    found = calls_named(name)
    if not found and name.is_file():  # a .bed file under another name
        return [name]
    if not found:
        raise InputError(f"there is no PLINK set {name}: no .bed or .pgen file has that name, prefix or pattern")
    for file in found:
        if name != file and name.suffix.lower() not in SUFFIXES and all(file.with_suffix(s).exists() for s in SUFFIXES):
            raise InputError(f"{name} could mean {file.stem}.bed or {file.stem}.pgen; add the suffix")
    return found


def file_sets(files: FileName | Iterable[FileName]) -> list[FileSet]:
    """In the order given. Nothing is read."""
    names = list(files) if isinstance(files, Iterable) and not isinstance(files, str) else [files]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(f"files must name one or more PLINK sets, not {files!r}")
    found = [file for name in names for file in _expanded(Path(name).expanduser())]
    seen = set()
    for file in found:
        if file.absolute() in seen:
            raise InputError(f"{file} is named twice")
        seen.add(file.absolute())
    return list(map(FileSet.of, found))
