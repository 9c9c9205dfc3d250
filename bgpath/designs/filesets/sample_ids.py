"""A set's sample IDs, and where they are in a user's list of IDs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bgpath._common import frames
from bgpath._common.arrays import Indices
from bgpath.errors import InputError

ABSENT = -1
NO_FAMILY = "0"  # PLINK's FID for a file that has none
_PADDED_NUMBER = re.compile(r"0+(?=\d+\Z)")


def has_families(families: Sequence[str] | None) -> bool:
    return families is not None and any(family != NO_FAMILY for family in families)


def id_columns(names: Sequence[Any]) -> list[int]:
    """The places of the columns FID and IID, or of IID alone. None, if there is no IID."""
    names = [str(name).strip().lstrip("#").upper() for name in names]
    return [names.index(name) for name in ("FID", "IID") if name in names] if "IID" in names else []


def _text(values: Any) -> list[str]:
    return [frames.spelled(value).strip() for value in (values.tolist() if hasattr(values, "tolist") else values)]


class Listed(NamedTuple):
    """The IDs in an argument or a file, as text."""

    ids: Sequence[str]
    families: Sequence[str] | None = None

    @classmethod
    def of(cls, argument: str, labels: Any) -> Listed:
        """From a pandas index or a list, of IIDs or of (FID, IID) pairs."""
        if getattr(labels, "nlevels", 1) > 1:
            columns = [labels.get_level_values(at) for at in id_columns(labels.names) or range(labels.nlevels)]
        elif len(labels) and isinstance(labels[0], tuple | list):
            columns = list(np.array(list(labels), object).reshape(len(labels), -1).T)
        else:
            columns = [labels]
        if len(columns) > 2 or any(isinstance(label, tuple | list) for label in columns[0][:1]):
            raise InputError(f"{argument} must give each sample's IID, or each one's pair (FID, IID)")
        return cls(*map(_text, reversed(columns)))

    def keys(self, with_families: bool, *, padded: bool = True) -> Sequence[str]:
        """Without `padded`, 007 is 7, as it is once a spreadsheet or pandas has read it as a number."""
        columns = [self.families or (), self.ids] if with_families else [self.ids]
        if not padded:
            columns = [[_unpadded(value) if value[:1] == "0" else value for value in column] for column in columns]
        return list(map(" ".join, zip(*columns, strict=True))) if with_families else columns[0]


def _unpadded(value: str) -> str:
    match = _PADDED_NUMBER.match(value)
    return value[match.end() :] if match else value


class SampleIds(tuple[str, ...]):
    """The IIDs of a PLINK set. As a table's row labels, they have arguments matched by ID rather than only checked."""

    families: tuple[str, ...]
    n_in_file: int  # samples, before any were left out

    @classmethod
    def of(cls, ids: Sequence[str], families: Sequence[str], n_in_file: int) -> SampleIds:
        made = cls(ids)
        made.families = tuple(families)
        made.n_in_file = n_in_file
        return made

    def describe(self, row: int) -> str:
        family = self.families[row]
        return repr(self[row]) + ("" if family in (NO_FAMILY, self[row]) else f" of family {family!r}")

    def first_repeat(self) -> int | None:
        """The first row whose FID and IID an earlier row has too."""
        if len(set(self)) == len(self):
            return None
        first_rows: dict[tuple[str, str], int] = {}
        pairs = enumerate(zip(self.families, self, strict=True))
        return next((row for row, pair in pairs if first_rows.setdefault(pair, row) != row), None)

    def could_be_row_numbers(self, labels: Any) -> bool:
        """Whether labels are all whole numbers small enough to count the rows of the file, or their own."""
        return bool(
            labels.dtype.kind in "iu"
            and len(labels)
            and 0 <= labels.min() <= labels.max() < max(len(labels), self.n_in_file)
        )

    def places_in(self, argument: str, listed: Listed, *, may_repeat: bool = False) -> Indices:
        """Each sample's place in the list, or ABSENT. FIDs count only if both sides have them."""
        own = Listed(self, self.families)
        with_families = has_families(self.families) and has_families(listed.families)
        wanted, offered = own.keys(with_families), listed.keys(with_families)
        places = _places(wanted, offered)
        if ABSENT in places:
            plain_wanted, plain_offered = (side.keys(with_families, padded=False) for side in (own, listed))
            differs = plain_wanted != list(wanted) or plain_offered != list(offered)
            if differs and all(
                len(set(a)) == len(set(b)) for a, b in ((plain_wanted, wanted), (plain_offered, offered))
            ):
                wanted, offered = plain_wanted, plain_offered
                places = _places(wanted, offered)
        found = np.flatnonzero(places != ABSENT)
        if not len(found):
            example = f"such as {offered[0]!r}" if len(offered) else "as it is empty"
            raise InputError(
                f"no sample of the PLINK set, such as {wanted[0]!r}, is among those of {argument}, {example}"
            )
        if not with_families and has_families(self.families):
            self._check_told_apart(argument, places, found)
        if not may_repeat and len(set(offered)) < len(offered):
            counts = Counter(offered)
            for row in found.tolist():
                if counts[wanted[row]] > 1:
                    raise InputError(f"{argument} has the sample {self.describe(row)} {counts[wanted[row]]} times")
        return places

    def _check_told_apart(self, argument: str, places: Indices, found: Indices) -> None:
        family_of: dict[str, str] = {}
        for row in found[np.bincount(places[found])[places[found]] > 1].tolist():
            if family_of.setdefault(self[row], self.families[row]) != self.families[row]:
                raise InputError(
                    f"several families have a sample {self[row]!r}, so {argument} must name samples by (FID, IID)"
                )


def _places(wanted: Sequence[str], offered: Sequence[str]) -> Indices:
    place_of = dict(zip(offered, range(len(offered)), strict=True))
    return np.array([place_of.get(key, ABSENT) for key in wanted], np.int64)
