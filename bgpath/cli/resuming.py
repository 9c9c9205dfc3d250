"""Where a job keeps its finished lambdas, so that running it again goes on from them."""

from __future__ import annotations

from pathlib import Path

from bgpath.cli.output import check_outputs
from bgpath.cli.settings import Settings
from bgpath.errors import InputError

_SUFFIX = ".checkpoint"


def _obstacle(settings: Settings) -> str | None:
    """What a job has, if it traces no single path that could be kept."""
    if settings.command == "cv" and settings.validation is None and settings.validation_column is None:
        return "folds; it needs --validation or --validation-column"
    options = {"--lambda": settings.lam, "--tau": settings.tau, "--k": settings.k, "--gram": settings.gram}
    return next((flag for flag, value in options.items() if value is not None), None)


def check(settings: Settings) -> None:
    if settings.checkpoint is not None:
        if obstacle := _obstacle(settings):
            raise InputError(f"--checkpoint cannot be combined with {obstacle}")
        check_outputs([settings.checkpoint], [*settings.files(), settings.out])


def temporary_checkpoint(settings: Settings, on_disk: bool) -> Path | None:
    """Without --checkpoint, a fit to data on disk keeps one beside its result, until that is written."""
    out = settings.out
    if settings.checkpoint is not None or out is None or not on_disk or _obstacle(settings):
        return None
    return out.with_name(out.name + _SUFFIX) if out.parent.is_dir() else None  # a worker may not see that folder
