"""The families. Each has a file of its own name, and `base.Family` says what it must supply."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

from bgpath._common.exports import exported_families
from bgpath.errors import InputError
from bgpath.families.base import Family
from bgpath.families.saving import SavedFamily
from bgpath.families.unavailable import UnavailableFamily

FAMILIES: dict[str, type[Family]] = {
    name: getattr(import_module(f"{__name__}.{name}"), kind) for name, kind in exported_families().items()
}
DEFAULT = "gaussian"


def resolve(family: str | Family) -> Family:
    """The object for a user's `family` argument."""
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family.lower() not in FAMILIES:
        raise InputError(f"family must be one of {', '.join(FAMILIES)}, not {family!r}")
    return _with_defaults(FAMILIES[family.lower()])


@cache
def _with_defaults(kind: type[Family]) -> Family:
    """One object serves every fit, as it cannot be changed."""
    return kind()


def default_for_labels(n_classes: int) -> str:
    """The name of the usual family for a response with so many classes."""
    return "multinomial" if n_classes > 2 else "binomial"


def names_with(attribute: str) -> str:
    """For a message: the families that have some trait, or take some option."""
    return " or ".join(
        name for name, kind in FAMILIES.items() if attribute in kind.option_names() or getattr(kind, attribute, False)
    )


def restored(name: str, saved: Any) -> Family:
    """A loaded result's family. `saved` is a `SavedFamily`, or None if the file has only the name."""
    if saved is None:
        saved = SavedFamily(name)
    if saved.built_in and saved.name in FAMILIES:
        return FAMILIES[saved.name](**dict(saved.options))
    return UnavailableFamily(saved.name)
