"""The losses."""

from __future__ import annotations

from bgpath.errors import InputError
from bgpath.families.base import Family
from bgpath.families.gaussian import Gaussian

FAMILIES: dict[str, type[Family]] = {family.name: family for family in (Gaussian,)}


def resolve(family: str | Family) -> Family:
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family.lower() not in FAMILIES:
        raise InputError(f"family must be one of {', '.join(FAMILIES)}, not {family!r}")
    return FAMILIES[family.lower()]()
