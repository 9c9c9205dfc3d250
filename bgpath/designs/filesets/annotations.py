"""The text files of a set: .fam or .psam for the samples, and .bim or .pvar for the variants."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Indices
from bgpath.designs.filesets.sample_ids import NO_FAMILY
from bgpath.errors import InputError

Texts = NDArray[np.object_]

_NOT_PHENOTYPES = ("FID", "IID", "SID", "PAT", "MAT", "SEX")
_PVAR_COLUMNS = ("CHROM", "ID", "POS", "ALT", "REF")
_CHROMOSOME_SYNONYMS = {"23": "X", "24": "Y", "25": "X", "XY": "X", "PAR1": "X", "PAR2": "X", "26": "MT", "M": "MT"}


class Samples(NamedTuple):
    families: Texts
    ids: Texts
    is_male: NDArray[np.bool_]
    phenotypes: Texts

    def take(self, rows: Indices) -> Samples:
        return Samples._make(column[rows] for column in self)


class Variants(NamedTuple):
    chromosomes: Texts
    ids: Texts  # such as 1:12345 where the file has none
    positions: Indices  # 0 where unknown
    counted: Texts  # A1, or ALT
    other: Texts

    def take(self, which: Any) -> Variants:
        return Variants._make(column[which] for column in self)

    def sites(self, which: Indices) -> list[str]:
        """Such as X:12345, however the file spells the chromosome; or "" where either part is unknown."""
        chromosomes = self.chromosomes[which].tolist()
        spellings = {code: plain_chromosome(code) for code in set(chromosomes)}
        spellings = {code: _CHROMOSOME_SYNONYMS.get(plain, plain) for code, plain in spellings.items()}
        pairs = zip(map(spellings.get, chromosomes), self.positions[which].tolist(), strict=True)
        return [f"{chromosome}:{position}" if chromosome and position > 0 else "" for chromosome, position in pairs]


def plain_chromosome(code: str) -> str:
    """Without "chr" and leading zeros. PLINK's unknown chromosome, 0, becomes empty."""
    return code.upper().removeprefix("CHR").lstrip("0.")


def _header(file: Path, marks: tuple[str, ...]) -> tuple[list[str], int]:
    """The column names, if a line that starts with one of `marks` gives them, and the lines above the data."""
    if file.suffix.lower() in (".fam", ".bim"):
        return [], 0
    count = 0
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        for line in stream:
            if line.strip() and not line.startswith("#"):
                break
            count += 1
            if line.upper().startswith(marks):
                return line[1:].upper().split(), count
    return [], count


def _fields(file: Path, skipped: int, columns: Sequence[int] | None = None) -> Texts:
    try:
        with warnings.catch_warnings(action="ignore"):  # of blank lines
            fields = np.loadtxt(
                file, object, None, skiprows=skipped, usecols=columns, ndmin=2, encoding="utf-8-sig", quotechar='"'
            )
    except ValueError as error:
        raise InputError(f"{file} cannot be read: {str(error).partition('; use')[0]}") from None
    return fields


def _six_fields(file: Path, skipped: int, titles: tuple[str, ...]) -> Texts:
    """A file with no header. `titles` are what one would call the second field."""
    fields = _fields(file, skipped)
    if not len(fields) or fields.shape[1] < 6:
        raise InputError(f"{file} must have one or more lines of six fields, separated by spaces or tabs")
    if fields[0, 1].upper() in titles:  # counted as data, it would shift every ID, and the .bed's size may not tell
        raise InputError(f"{file} starts with a line of column names; delete that line")
    return fields


def _named_fields(file: Path, names: list[str], skipped: int, wanted: Sequence[str]) -> dict[str, Texts]:
    for name in wanted:
        if name not in names:
            raise InputError(f"{file} has no column {name}")
    fields = _fields(file, skipped, list(map(names.index, wanted)))
    if not len(fields):
        raise InputError(f"{file} has no lines below its header")
    return dict(zip(wanted, fields.T, strict=True))


def read_samples(file: Path) -> Samples:
    names, skipped = _header(file, ("#FID", "#IID"))
    if not names:
        families, ids, _, _, sexes, phenotypes = _six_fields(file, skipped, ("IID",)).T[:6]
    else:
        phenotype = next((name for name in names if name not in _NOT_PHENOTYPES), "")
        optional = [name for name in ("FID", "SEX", phenotype) if name in names]
        columns = _named_fields(file, names, skipped, ["IID", *optional])
        ids = columns["IID"]
        families, sexes, phenotypes = (
            columns.get(name, np.full(len(ids), default, object))
            for name, default in (("FID", NO_FAMILY), ("SEX", "0"), (phenotype, "NA"))
        )
    return Samples(families, ids, (sexes == "1") | (sexes == "M") | (sexes == "m"), phenotypes)


def _positions(file: Path, cells: Texts) -> Indices:
    """R writes 100000 as 1e+05, and an unknown position as NA."""
    try:
        return cells.astype(np.int64)
    except (ValueError, OverflowError):
        import pandas

    numbers = pandas.to_numeric(np.where((cells == "NA") | (cells == "."), "0", cells), errors="coerce")
    for j in np.flatnonzero(~((np.abs(numbers) < 2.0**63) & (numbers == np.rint(numbers))))[:1]:
        raise InputError(f"{file}: the position of variant {j + 1:,} is {cells[j]!r}, which is not a whole number")
    return numbers.astype(np.int64)


def read_variants(file: Path) -> Variants:
    if file.suffix.lower() == ".zst":
        raise InputError(f"{file} is compressed; run plink2 --zst-decompress {file} {file.with_suffix('')}")
    names, skipped = _header(file, ("#CHROM",))
    if names:
        chromosomes, ids, positions, counted, other = _named_fields(file, names, skipped, _PVAR_COLUMNS).values()
    else:
        chromosomes, ids, _, positions, counted, other = _six_fields(file, skipped, ("SNP", "ID")).T[:6]
    unnamed = np.flatnonzero(ids == ".")
    ids[unnamed] = chromosomes[unnamed] + ":" + positions[unnamed]
    return Variants(chromosomes, ids, _positions(file, positions), counted, other)
