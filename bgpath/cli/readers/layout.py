"""What a reader is told about a file."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bgpath._tables.cells import folded
from bgpath._tables.table import Advice


@dataclass(frozen=True)
class Layout:
    """How to read a file. What is None is worked out from the file."""

    format: str | None = None
    transpose: bool = False
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip: int = 0
    header: bool | None = None
    id: str | None = None
    missing_value: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    needed: tuple[str, ...] = ()  # columns that have some other use, and so are never taken for IDs
    known_levels: tuple[tuple[str, tuple[str, ...]], ...] = ()  # by column, from a model
    keep_empty_columns: bool = False  # even in a very wide sparse file
    more_files: tuple[Path, ...] = ()  # PLINK sets that go beside the first
    plink: tuple[tuple[str, Any], ...] = ()  # the arguments of `Plink` that were given, such as maf
    option_prefix: str | None = ""  # of the options that reach this file; None if none does

    def remedy(self, text: str) -> str:
        """Some advice on options, spelled so that they reach this file; or nothing, if none can."""
        if self.option_prefix is None:
            return ""
        return re.sub(r"--(no-)?", lambda match: f"{match[0]}{self.option_prefix}", text)

    def advice(self) -> Advice:
        return Advice(
            first_row=1,
            missing="choose a rule: --missing mean, median, zero or drop",
            marker="give --missing-value {0!r} if that marks a missing value",
            declare="give --categorical {0!r} if the column holds labels",
            drop="--drop {0!r}",
            unseen="give --unseen missing to treat it as a missing value",
            absent="give --absent mean to use the training mean",
            strand="give --strand same if the set is on the training set's strand",
            calls="the model was fitted with no rule for that; give --missing mean",
            decimal_comma=self.remedy("give --decimal ','") or "use decimal points",
        )

    @cached_property
    def taken(self) -> frozenset[str]:
        """The folded names of the columns that are wanted as something other than IDs."""
        return frozenset(map(folded, (*self.categorical, *self.needed)))
