"""Reading several sets as one, and checking that they fit together."""

from __future__ import annotations

import filecmp
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bgpath.designs.filesets.annotations import Samples, Variants, read_samples, read_variants
from bgpath.designs.filesets.call_files import open_calls
from bgpath.designs.filesets.names import FileSet
from bgpath.designs.filesets.packed_calls import PackedCalls
from bgpath.errors import InputError


def _check_same_samples(first: Path, samples: Samples, other: Path) -> None:
    """Sexes and phenotypes may differ. Those of the first set are used."""
    if filecmp.cmp(first, other, shallow=False):
        return
    own, theirs = (list(zip(each.families, each.ids, strict=True)) for each in (samples, read_samples(other)))
    if own == theirs:
        return
    if len(own) != len(theirs):
        difference = f"{len(own):,} in the first and {len(theirs):,} in the second"
    else:
        row = next(row for row in range(len(own)) if own[row] != theirs[row])
        difference = (
            f"sample {row + 1} is {' '.join(own[row])!r} in the first and {' '.join(theirs[row])!r} in the second"
        )
    remedy = "--indiv-sort" if sorted(own) == sorted(theirs) else "--keep"
    raise InputError(
        f"the samples of {first} and {other} disagree: {difference}. Every set must list the same samples in the same "
        f"order; see plink2 {remedy}"
    )


def open_sets(sets: Sequence[FileSet]) -> tuple[Samples, Variants, PackedCalls]:
    """All their samples and variants. No call is read."""
    samples = read_samples(sets[0].samples)
    for other in sets[1:]:
        _check_same_samples(sets[0].samples, samples, other.samples)
    n = len(samples.ids)
    parts = [read_variants(each.variants) for each in sets]
    sizes = [len(part.ids) for part in parts]
    files = [open_calls(each, n, d) for each, d in zip(sets, sizes, strict=True)]
    variants = Variants._make(map(np.concatenate, zip(*parts, strict=True)))
    return samples, variants, PackedCalls(files, sizes, n)


def check_variants(sets: Sequence[FileSet], variants: Variants, packed: PackedCalls) -> None:
    """Refuse a variant with several ALT alleles, and one that two sets both hold."""

    def file_of(j: int) -> Path:
        return sets[packed.origin(j)[0]].variants

    if any(each.is_pgen for each in sets) and "," in "".join(variants.counted.tolist()):
        several = [j for j, allele in enumerate(variants.counted.tolist()) if "," in allele]
        raise InputError(
            f"{file_of(several[0])}: {variants.ids[several[0]]!r} is multiallelic ({len(several):,} in all); "
            "leave such variants out with extract, or with plink2 --max-alleles 2"
        )
    if len(sets) == 1 or len(set(variants.ids.tolist())) == len(variants.ids):
        return
    first_places: dict[tuple[str, str, str], int] = {}
    for j, (name, counted, other) in enumerate(zip(variants.ids, variants.counted, variants.other, strict=True)):
        first = first_places.setdefault((name, min(counted, other), max(counted, other)), j)
        if first != j and file_of(first) != file_of(j):
            raise InputError(f"the variant ID {name!r} is a duplicate: {file_of(first)} and {file_of(j)} both have it")
