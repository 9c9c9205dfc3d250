"""A model's variants, found in another PLINK set by their ID or else their position, and by both alleles."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bgpath._tables.labels import Array
from bgpath._tables.schema import Schema
from bgpath._tables.strands import COMPLEMENT, UNKNOWN, doubt_about_strand
from bgpath._tables.variant_match import VariantMatch
from bgpath.designs.filesets.sample_ids import ABSENT
from bgpath.designs.plink import Plink

_REPEAT = re.compile(r" \(\d+\)$")
_SAME_BUILD = 0.9  # the share of the variants found by ID whose positions must agree. Tools place indels differently.


class Variant(NamedTuple):
    id: str
    counted: str
    other: str
    site: str = ""  # such as 1:12345, if it is known

    @classmethod
    def of(cls, feature_name: str, other: str, site: str = "") -> Variant:
        """From a name such as rs123_G."""
        name, _, counted = _REPEAT.sub("", feature_name).rpartition("_")
        return cls(name, counted, other, site)

    def comparable(self) -> Variant:
        counted, other = (UNKNOWN if allele == "." else allele.upper() for allele in (self.counted, self.other))
        return Variant(self.id.casefold(), counted, other, self.site)

    @property
    def is_snp(self) -> bool:
        return self.counted in COMPLEMENT and self.other in COMPLEMENT

    @property
    def is_palindromic(self) -> bool:
        """A/T or C/G, whose alleles on the other strand look merely swapped."""
        return COMPLEMENT.get(self.counted) == self.other

    def agreement(self, counted: str, other: str) -> int:
        """The number of alleles that are known to be the same, or 0 if one is known to differ."""
        known = [(a, b) for a, b in ((self.counted, counted), (self.other, other)) if UNKNOWN not in (a, b)]
        return len(known) if all(a == b for a, b in known) else 0


class Match(NamedTuple):
    column: int
    swapped: bool = False
    flipped: bool = False

    @property
    def is_direct(self) -> bool:
        return not (self.swapped or self.flipped)


def variants_of(schema: Schema, features: Array) -> list[Variant]:
    """As the training set spelled them. A model that was fitted on a table knows only their names."""
    others, sites = (
        [unknown] * len(features) if values is None else schema.describing(values, features, unknown).tolist()
        for values, unknown in ((schema.other_alleles, UNKNOWN), (schema.sites, ""))
    )
    return list(map(Variant.of, map(schema.feature_name, features.tolist()), others, sites))


def _best(variant: Variant, candidates: Sequence[tuple[int, Variant]], by_position: bool) -> list[Match]:
    """An insertion and a deletion can have the same two alleles, so a match in the same order comes first."""
    scores: dict[Match, float] = {}
    for j, found in candidates:
        are_snps = variant.is_snp and found.is_snp
        scores[Match(j)] = 2 * variant.agreement(found.counted, found.other)
        if are_snps or not by_position:
            scores[Match(j, swapped=True)] = 2 * variant.agreement(found.other, found.counted) - 1
        if are_snps:  # a flip ranks below any match on the same strand
            counted, other = COMPLEMENT[found.counted], COMPLEMENT[found.other]
            scores[Match(j, flipped=True)] = variant.agreement(counted, other) / 4
            scores[Match(j, swapped=True, flipped=True)] = variant.agreement(other, counted) / 4
    best = max(scores.values(), default=0)
    return [match for match, score in scores.items() if score == best > 0]


def _listed(X: Plink, columns: Array) -> list[tuple[int, Variant]]:
    listed = X.annotations.take(columns)
    found = map(Variant, listed.ids, listed.counted, listed.other, X.annotations.sites(columns))
    return list(zip(columns.tolist(), map(Variant.comparable, found), strict=True))


def _grouped(listed: list[tuple[int, Variant]], key: Callable[[Variant], str]) -> dict[str, list[tuple[int, Variant]]]:
    groups: dict[str, list[tuple[int, Variant]]] = {}
    for j, variant in listed:
        groups.setdefault(key(variant), []).append((j, variant))
    return groups


def _with_ids(X: Plink, wanted: Sequence[Variant]) -> list[tuple[int, Variant]]:
    ids = {variant.id for variant in wanted}
    is_wanted = map(ids.__contains__, map(str.casefold, X.annotations.ids.tolist()))
    return _listed(X, np.flatnonzero(np.fromiter(is_wanted, bool, X.shape[1])))


def _at_sites(schema: Schema, X: Plink, wanted: Sequence[Variant]) -> list[tuple[int, Variant]]:
    """Without any whose ID the training set had for another variant."""
    positions = [int(variant.site.rpartition(":")[2]) for variant in wanted]
    listed = _listed(X, np.flatnonzero(np.isin(X.annotations.positions, positions)))
    taken = {name.rpartition("_")[0].casefold() for name in schema.feature_names or ()} if listed else set()
    return [(j, variant) for j, variant in listed if variant.id not in taken]


def _are_on_one_build(wanted: Sequence[Variant], by_id: dict[str, list[tuple[int, Variant]]]) -> bool:
    sites = [(each.site, {found.site for _, found in by_id.get(each.id, ())} - {""}) for each in wanted if each.site]
    agree = [site in found for site, found in sites if found]
    return sum(agree) >= _SAME_BUILD * len(agree)


def _without_borrowed(matches: list[list[Match]]) -> list[list[Match]]:
    """A column that is one variant as it stands, such as an insertion, is not also another one swapped."""
    direct = {match.column for own in matches for match in own if match.is_direct}
    return [[match for match in own if match.is_direct or match.column not in direct] for own in matches]


class _Search:
    """The best matches of each wanted variant, by ID or else by position."""

    def __init__(self, schema: Schema, X: Plink, wanted: list[Variant]) -> None:
        listed = _with_ids(X, wanted)
        by_id = _grouped(listed, lambda variant: variant.id)
        matches = [_best(variant, by_id.get(variant.id, ()), by_position=False) for variant in wanted]
        unmatched = [at for at, variant in enumerate(wanted) if not matches[at] and variant.site]
        at_sites = []
        if unmatched and _are_on_one_build(wanted, by_id):
            at_sites = _at_sites(schema, X, [wanted[at] for at in unmatched])
        by_site = _grouped(at_sites, lambda variant: variant.site)
        for at in unmatched:
            matches[at] = _best(wanted[at], by_site.get(wanted[at].site, ()), by_position=True)
        self.matches = _without_borrowed(matches)
        self.tried_position = np.isin(np.arange(len(wanted)), unmatched)
        self.has_candidate = np.array([variant.id in by_id or variant.site in by_site for variant in wanted], bool)
        self.variant_in = dict(listed + at_sites)  # by column


def match_variants(
    schema: Schema, X: Plink, features: Array, choose: Callable[[int, list[Match]], Match]
) -> VariantMatch:
    """`choose` is given a feature and its equally good matches, if there are several."""
    spelled = variants_of(schema, features)
    wanted = list(map(Variant.comparable, spelled))
    search = _Search(schema, X, wanted)
    chosen = [
        choose(feature, own) if len(own) > 1 else next(iter(own), Match(ABSENT))
        for feature, own in zip(features.tolist(), search.matches, strict=True)
    ]
    columns = np.array([match.column for match in chosen], np.int64)
    swapped = np.array([match.swapped for match in chosen], bool)
    flipped = np.array([match.flipped for match in chosen], bool)
    is_found = columns != ABSENT

    pairs = [(own, search.variant_in.get(match.column, own)) for own, match in zip(wanted, chosen, strict=True)]
    in_doubt = is_found & np.array([own.is_palindromic or found.is_palindromic for own, found in pairs], bool)
    shows_strand = is_found & ~in_doubt & np.array([own.is_snp and found.is_snp for own, found in pairs], bool)
    doubt = doubt_about_strand(schema, X, flipped[shows_strand], bool(swapped.any())) if in_doubt.any() else ""
    in_doubt &= bool(doubt)

    kinds = np.full(len(wanted), "same", object)
    kinds[swapped] = "swapped"
    kinds[flipped] = "flipped"
    kinds[flipped & swapped] = "flipped and swapped"
    kinds[in_doubt] = "strand in doubt"
    kinds[~is_found] = "absent"
    kinds[~is_found & search.has_candidate] = "other alleles"
    usable = is_found & ~in_doubt
    columns[~usable] = ABSENT
    return VariantMatch(X.source, spelled, kinds, columns, swapped & usable, search.tried_position & usable, doubt)
