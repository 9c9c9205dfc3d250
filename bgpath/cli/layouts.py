"""The ways in which a command's files may be meant to be read, to be checked against what is known of them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from bgpath.cli.readers import is_delimited
from bgpath.cli.readers.layout import Layout
from bgpath.cli.settings import Settings
from bgpath.errors import InputError

Result = TypeVar("Result")

_OF_TEXT = ("separator", "decimal", "skip", "header")
_OF_ANY_FILE = ("format", "transpose", "encoding", "id", *_OF_TEXT)
_OF_VALUES = ("missing_value", "categorical", "drop")  # these hold for every file of the same data
_OF_PLINK = ("maf", "geno", "keep", "extract")  # a model does not remember these
_PLAIN = Layout()


def layout_of(settings: Settings, needed: tuple[str, ...] = ()) -> Layout:
    plink = tuple((name, value) for name in _OF_PLINK if (value := getattr(settings, name)) is not None)
    given = {name: getattr(settings, name) for name in (*_OF_ANY_FILE, *_OF_VALUES)}
    return Layout(needed=needed, more_files=settings.more_data, plink=plink, **given)


def _given(layout: Layout, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(layout, name) for name in names if getattr(layout, name) != getattr(_PLAIN, name)}


def remembered_options(layout: Layout) -> tuple[tuple[str, Any], ...]:
    return tuple(_given(layout, (*_OF_ANY_FILE, *_OF_VALUES)).items())


def response_layouts(settings: Settings) -> list[Layout]:
    """The second file's own options, with and without those of the data file, which may be meant for both."""
    own = {name: value for name in _OF_ANY_FILE if (value := getattr(settings, f"response_{name}")) is not None}
    needed = tuple(filter(None, (*settings.targets(), *settings.roles())))
    common = Layout(encoding=settings.encoding, missing_value=settings.missing_value, needed=needed)
    alone = replace(common, option_prefix="response-", **own)
    shared = replace(alone, **_given(layout_of(settings), _OF_TEXT) | own)
    layouts = [alone, shared] if is_delimited(settings.data, layout_of(settings)) else [shared, alone]
    return list(dict.fromkeys(layouts))


def prediction_layouts(given: Layout, remembered: dict[str, Any]) -> list[Layout]:
    """A new file is probably like the training file, but may lack its title or encoding, or be an ordinary table."""
    layouts = []
    for forgotten in (
        ("skip", "encoding"),
        (),
        ("skip", "encoding", "id", "header", "format", *_OF_TEXT),
        _OF_ANY_FILE,
    ):
        options = {name: remembered[name] for name in _OF_ANY_FILE if name in remembered and name not in forgotten}
        options |= _given(given, _OF_ANY_FILE)
        options |= {name: (*remembered.get(name, ()), *getattr(given, name)) for name in _OF_VALUES}
        layouts.append(replace(given, **options))
    return list(dict.fromkeys(layouts))


@contextmanager
def held_notes() -> Iterator[Callable[[], None]]:
    """Keeps back the notes of a reading that may be discarded. Calling what it yields, afterwards, lets them out."""
    logger = logging.getLogger("bgpath._tables")
    records = list[logging.LogRecord]()

    def hold(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    def release() -> None:
        for record in records:
            logger.handle(record)

    logger.addFilter(hold)
    try:
        yield release
    finally:
        logger.removeFilter(hold)


def first_that_works(attempt: Callable[[Layout], Result], layouts: Sequence[Layout]) -> Result:
    """If none does, the first one's error is raised."""
    failures = []
    for layout in layouts:
        try:
            with held_notes() as release:
                result = attempt(layout)
        except InputError as error:
            failures.append((error, release))
        else:
            release()
            return result
    first_error, release = failures[0]
    release()
    raise first_error
