"""The samples that `keep` names and the variants that `extract` names: in a file, a list or a mask."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bgpath import checks
from bgpath._common import frames
from bgpath._common.arrays import Indices
from bgpath.designs.filesets.annotations import Variants
from bgpath.designs.filesets.sample_ids import ABSENT, Listed, SampleIds, id_columns
from bgpath.errors import InputError

_FIELD = re.compile(r"[^\s,;|\"]+")
_OTHER_ID_TITLES = ("ID", "EID", "SAMPLE", "SAMPLE_ID")
_HEADER_LINES = 20  # among which a header is looked for


def _text_of(argument: str, file: Path) -> str:
    if not file.is_file():
        raise InputError(f"{argument}: there is no file {file}; give IDs themselves in a list")
    text = file.read_text("utf-8-sig", "replace").rstrip("\0\x1a")
    if "\0" in text or "\ufffd" in text:
        raise InputError(f"{file} is not UTF-8 text; save it as that, uncompressed")
    return text


def _fields(line: str) -> list[str]:
    """Beside semicolons or tabs, a comma is a decimal mark."""
    return _FIELD.findall(line.replace(",", ".") if ";" in line or "\t" in line else line)


def _samples_in(argument: str, file: Path) -> Listed:
    """As for plink2: under a header the columns FID and IID, and otherwise IIDs alone or an FID and an IID first."""
    lines = [fields for line in _text_of(argument, file).splitlines() if (fields := _fields(line))]
    width = Counter(map(len, reversed(lines))).most_common(1)[0][0] if lines else 0
    columns = [0, 1] if width > 1 else [0]
    for at, names in enumerate(lines[:_HEADER_LINES]):
        names = [name for name in names if name != "#"]
        titled = id_columns(names) or [j for j, name in enumerate(names) if name.upper() in _OTHER_ID_TITLES][:1]
        if titled and len(names) <= max(width, 2) + 1 and (id_columns(names) or at == 0):
            row_names = int(width == len(names) + 1)  # R and pandas give them no title
            columns = [j + row_names for j in titled]
            lines = lines[at + 1 :]
            break
    lines = [fields for fields in lines if len(fields) > max(columns)]
    return Listed(*([fields[j] for fields in lines] for j in reversed(columns)))


def _as_array(argument: str, value: Any) -> NDArray[Any]:
    """Of a Series of booleans that is indexed by ID, the IDs that it marks."""
    if frames.is_from(value, "pandas", "Series") and (value.dtype.kind == "b" or checks.is_mask(np.asarray(value))):
        is_labelled = any(value.index.names) or not frames.is_plain_count(value.index)
        if value.isna().any():
            raise InputError(f"{argument} is a mask with missing values")
        return _as_array(argument, value.index[value.to_numpy(bool)]) if is_labelled else value.to_numpy(bool)
    if not isinstance(value, Iterable):
        raise InputError(f"{argument} must be a file, a list of IDs or a mask, not {value!r}")
    items = value.tolist() if hasattr(value, "tolist") else list(value)
    if not (items and all(isinstance(item, int | np.integer | np.bool_) for item in items)):
        return np.fromiter(items, object, len(items))
    values = np.array(items)
    return values.astype(bool) if checks.is_mask(values) else values


def _marked(argument: str, mask: NDArray[np.bool_], count: int, unit: str) -> Indices:
    if len(mask) != count:
        raise InputError(f"{argument} is a mask of {len(mask):,} entries, but the files have {count:,} {unit}s")
    if not mask.any():
        raise InputError(f"{argument} leaves no {unit}")
    return np.flatnonzero(mask)


def _are_places(values: NDArray[Any], ids: Any) -> bool:
    """Whole numbers are places only where they cannot be IDs."""
    in_range = values.dtype.kind in "iu" and 0 <= values.min() <= values.max() < len(ids)
    return bool(in_range) and not any(map(str.isdecimal, ids))


def kept_samples(keep: Any, samples: SampleIds, argument: str = "keep") -> Indices:
    """In the files' order. IDs that the files lack are passed over, as by plink2."""
    source = argument
    if isinstance(keep, str | os.PathLike):
        source = str(keep)
        listed = _samples_in(argument, Path(keep).expanduser())
    elif frames.is_frame(keep):
        columns = [keep[keep.columns[j]].to_list() for j in id_columns(keep.columns) or range(keep.shape[1])]
        is_indexed = not id_columns(keep.columns) and id_columns(getattr(getattr(keep, "index", None), "names", ()))
        listed = Listed.of(argument, keep.index if is_indexed else list(zip(*columns, strict=True)))
    elif frames.is_from(keep, "pandas", "MultiIndex"):
        listed = Listed.of(argument, keep)
    else:
        values = _as_array(argument, keep)
        if values.dtype == bool:
            return _marked(argument, values, len(samples), "sample")
        if _are_places(values, samples):
            return np.unique(values)
        if samples.could_be_row_numbers(values) and 0 in values and "0" not in samples:
            raise InputError(f"{argument} seems to hold row numbers, but the samples' IDs are numbers too; give a mask")
        listed = Listed.of(argument, values)
    return np.flatnonzero(samples.places_in(source, listed, may_repeat=True) != ABSENT)


def is_listed(argument: str, wanted: Any, samples: SampleIds) -> NDArray[np.bool_]:
    """A mask of the samples that another argument names, in any form that `keep` takes."""
    marked = np.zeros(len(samples), bool)
    marked[kept_samples(wanted, samples, argument)] = True
    return marked


def _variants_in(file: Path, known: set[str]) -> list[str]:
    """As for plink2, every word of the file. Commas, semicolons and quotes separate too, unless an ID holds them."""
    words = _text_of("extract", file).split()
    words = [word.strip('"') for word in words]
    return [name for word in words for name in ([word] if word in known else _FIELD.findall(word))]


def extracted_variants(extract: Any, variants: Variants) -> Indices:
    """In the files' order. A variant goes by its ID or its column's name, and unknown ones are passed over."""
    source = "extract"
    ids = variants.ids.tolist()
    if isinstance(extract, str | os.PathLike):
        source = str(extract)
        names = _variants_in(Path(extract).expanduser(), set(ids))
    else:
        if frames.is_frame(extract):
            titled = [name for name in extract.columns if str(name).upper() in ("ID", "SNP")]
            if not titled and extract.shape[1] != 1:
                raise InputError("extract is a frame with no column of IDs, named id")
            extract = extract[(titled or extract.columns)[0]]
        values = _as_array("extract", extract)
        if values.dtype == bool:
            return _marked("extract", values, len(ids), "variant")
        if _are_places(values, ids):
            return np.unique(values)
        names = [frames.spelled(value).strip() for value in values.tolist()]
    wanted = set(names)
    found = np.fromiter(map(wanted.__contains__, ids), bool, len(ids))
    if any("_" in name for name in wanted):
        found |= np.fromiter(map(wanted.__contains__, variants.ids + "_" + variants.counted), bool, len(ids))
    if not found.any():
        example = f"such as {names[0]!r}" if names else "as it is empty"
        raise InputError(f"no variant of the PLINK set, such as {ids[0]!r}, is among those of {source}, {example}")
    return np.flatnonzero(found)
