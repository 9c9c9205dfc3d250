"""Whether a cohort's A/T and C/G variants can be taken to be on the training set's strand.

Their own alleles cannot tell a flip of strand from a swap. The other variants can, and serve as evidence. Allele
frequencies do not: they differ between populations, and one sample's score must not depend on the others.
"""

from __future__ import annotations

import numpy as np

from bgpath._tables.labels import Array
from bgpath._tables.schema import Schema
from bgpath.designs.plink import Plink

UNKNOWN = "0"  # PLINK's allele where no sample has it
COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}
# Two conventions for strands disagree on about half of all variants, so this many agree once in a thousand times.
_CONVINCING = 10


def other_bases(X: Plink) -> str:
    """A letter for each variant: its other allele, or N if that is no single base. Names hold the counted one."""
    letters = {allele: allele if allele in COMPLEMENT else "N" for allele in set(X.other_alleles)}
    return "".join(map(letters.__getitem__, X.other_alleles))


def _strands_by_name(schema: Schema, X: Plink) -> tuple[int, int]:
    """Of all the training set's SNPs in X, other than A/T and C/G: how many are on its strand, and how many are not."""
    others = schema.other_bases or UNKNOWN * schema.n_features
    trained = dict(zip(schema.feature_names or (), others, strict=False))

    def was_trained(id_: str, counted: str, other: str) -> bool:
        either = trained.get(f"{id_}_{counted}") in (other, UNKNOWN)
        return either or trained.get(f"{id_}_{other}") in (counted, UNKNOWN)

    listed = X.annotations
    same, flipped = set(), set()
    for id_, counted, other in zip(listed.ids.tolist(), listed.counted.tolist(), X.other_alleles, strict=True):
        if counted not in COMPLEMENT or other not in COMPLEMENT or COMPLEMENT[counted] == other:
            continue
        if was_trained(id_, counted, other):
            same.add(id_)
        elif was_trained(id_, COMPLEMENT[counted], COMPLEMENT[other]):
            flipped.add(id_)
    return len(same), len(flipped - same)  # a site with a third allele may be listed twice


def doubt_about_strand(schema: Schema, X: Plink, are_flipped: Array, any_swapped: bool) -> str:
    """The reason for doubt, or "" if there is none. `are_flipped` is for the model's SNPs that show their strand."""
    if X.strand != "check":
        return "" if X.strand == "same" else "the strand was given as unknown"
    n_flipped = int(np.count_nonzero(are_flipped))
    if not n_flipped and X.feature_names == schema.feature_names:
        return ""
    n_same, others_flipped = _strands_by_name(schema, X)
    n_same = max(n_same, len(are_flipped) - n_flipped)
    n_flipped = max(n_flipped, others_flipped)
    if n_flipped:
        return f"{n_flipped:,} of {n_same + n_flipped:,} other variants are on the opposite strand"
    if n_same >= _CONVINCING:
        return ""
    if not any_swapped and (n_same or set(X.feature_names).issuperset(schema.feature_names or ())):
        return ""
    return f"only {n_same} other variants show the strand"
