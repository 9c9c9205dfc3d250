"""The report of how a model's variants were found in a cohort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bgpath._common import frames
from bgpath._common.text import printable
from bgpath._tables.labels import Array

KINDS = ("same", "swapped", "flipped", "flipped and swapped", "strand in doubt", "other alleles", "absent")


@dataclass(frozen=True, eq=False, repr=False)
class VariantMatch:
    """How each of a model's variants was found in a PLINK set. It prints as one line of counts.

    Attributes
    ----------
    counts : dict
        The number of variants of each kind. "same", "swapped", "flipped" and "flipped and swapped" are scored.
        "strand in doubt", "other alleles" and "absent" follow the option `absent` of `predict`.
    kinds : array of str
        Each variant's kind.
    columns : array of int
        Its column in the set, or -1 if it cannot be scored.
    swapped, by_position : arrays of bool
        Whether that column counts its other allele, and whether it was found by position and not by ID.
    doubt : str
        Why the strand is in doubt, if it is.

    Examples
    --------
    >>> model.match_variants(cohort).counts["absent"]  # doctest: +SKIP
    3
    """

    source: str
    _variants: Sequence[Any]
    kinds: Array
    columns: Array
    swapped: Array
    by_position: Array
    doubt: str

    @property
    def counts(self) -> dict[str, int]:
        return {kind: int(np.count_nonzero(self.kinds == kind)) for kind in KINDS}

    def table(self) -> Any:
        """A pandas frame with a row for each variant: its id, a1 and a2 in the model, kind, by_position and column."""
        named = {title: [each[at] for each in self._variants] for at, title in enumerate(("id", "a1", "a2"))}
        return frames.table(named | {"kind": self.kinds, "by_position": self.by_position, "column": self.columns})

    def __str__(self) -> str:
        parts = [f"{count:,} {kind}" for kind, count in self.counts.items() if count]
        text = f"the model's {len(self.kinds):,} variants in {printable(self.source)}: {', '.join(parts) or 'none'}"
        if self.by_position.any():
            text += f"; {np.count_nonzero(self.by_position):,} were found by position"
        return text

    def __repr__(self) -> str:
        return f"<VariantMatch of {self}>"
