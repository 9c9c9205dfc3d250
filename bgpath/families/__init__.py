"""The losses."""

from __future__ import annotations

from bgpath.errors import InputError
from bgpath.families.base import Family
from bgpath.families.binomial import Binomial
from bgpath.families.cox import Cox
from bgpath.families.gaussian import Gaussian
from bgpath.families.multinomial import Multinomial
from bgpath.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {family.name: family for family in (Gaussian, Binomial, Poisson, Multinomial, Cox)}


def resolve(family: str | Family) -> Family:
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family.lower() not in FAMILIES:
        raise InputError(f"family must be one of {', '.join(FAMILIES)}, not {family!r}")
    return FAMILIES[family.lower()]()
