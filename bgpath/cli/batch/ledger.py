"""Which jobs are done. A job's result file is its only record: it appears whole, last, and says what it came from."""

from __future__ import annotations

import hashlib
import json
import zipfile
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import bgpath
from bgpath.cli.batch.summary import Outcome
from bgpath.cli.model import Model, read_recipe
from bgpath.cli.settings import Settings

_HASHED = 1 << 28  # bytes; a larger file is known by its size and time of change


@lru_cache(maxsize=4096)
def _digest(file: Path, size: int, changed: tuple[int, int]) -> str:
    if size > _HASHED:
        return f"{size} {changed[0]}"
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def fingerprint(settings: Settings) -> str:
    """Of all that decides the result. Folders do not, so a project may be moved."""
    neutral = replace(settings, threads=None, memory_limit=None, folder=Path())
    values = {name: value.name if isinstance(value, Path) else value for name, value in vars(neutral).items()}
    states = [(file, file.stat()) for file in settings.files()]
    inputs = [_digest(file.resolve(), s.st_size, (s.st_mtime_ns, s.st_ctime_ns)) for file, s in states]
    return hashlib.sha256(json.dumps([bgpath.__version__, values, inputs]).encode()).hexdigest()


def outputs(folder: Path, name: str) -> tuple[Path, Path]:
    """The result, and its coefficients."""
    return folder / f"{name}.npz", folder / f"{name}.coefficients.csv"


def finished(folder: Path, name: str, mark: str) -> Outcome | None:
    """How the job ended, if it has been done with this fingerprint."""
    result, coefficients = outputs(folder, name)
    try:
        facts: dict[str, Any] = read_recipe(result)["facts"]
        if facts["fingerprint"] == mark and coefficients.is_file():
            return Outcome(**facts["outcome"])._replace(job=name)
    except (OSError, LookupError, TypeError, ValueError, EOFError, zipfile.BadZipFile):
        pass
    return None


def record(model: Model, folder: Path, mark: str, outcome: Outcome) -> None:
    facts = model.facts | {"fingerprint": mark, "outcome": outcome._asdict()}
    replace(model, facts=facts).save(outputs(folder, outcome.job)[0])
