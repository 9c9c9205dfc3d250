"""What a batch records in a job's result, and what can be told from that record later."""

from __future__ import annotations

import argparse
import hashlib
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import bgpath
from bgpath._fitting.identity import probe
from bgpath.cli.batch.inputs import Inputs, fingerprint, is_script, sha256_of
from bgpath.cli.batch.summary import Outcome
from bgpath.cli.choosing import choose
from bgpath.cli.job import Job
from bgpath.cli.model import Model, read_recipe
from bgpath.cli.output import csv_bytes
from bgpath.cli.report import coefficient_rows
from bgpath.cli.settings import Settings
from bgpath.errors import InputError


class Record(NamedTuple):
    fingerprint: str
    outcome: Outcome
    # Version 0.1.0 recorded none of these.
    features: int
    script_values: dict[str, list[str]]  # by the penalty's spelling
    coefficients_digest: str | None


def with_record(model: Model, job: Job, digests: Sequence[str], outcome: Outcome, coefficients: bytes) -> Model:
    """Call this in the process that did the fit, with the digests of the files as it read them."""
    settings = job.settings
    penalties = dict(zip((settings.penalty, *settings.rival), job.penalties, strict=True))
    scripts = {spelling: penalty for spelling, penalty in penalties.items() if is_script(spelling)}
    facts: dict[str, Any] = {
        "fingerprint": fingerprint(settings, digests),
        "outcome": outcome._asdict(),
        "bgpath": bgpath.__version__,
        "inputs": [[file.name, digest] for file, digest in zip(settings.files(), digests, strict=True)],
        "features": job.data.schema.n_features,
        "script_values": {
            spelling: probe(penalty, job.data.schema.n_features) for spelling, penalty in scripts.items()
        },
        "coefficients_digest": hashlib.sha256(coefficients).hexdigest(),
    }
    return replace(model, facts=model.facts | facts)


def read_record(result: Path) -> Record | None:
    """None unless the file is a result that some batch wrote."""
    try:
        facts = read_recipe(result)["facts"]
        return Record(
            fingerprint=facts["fingerprint"],
            outcome=Outcome(**facts["outcome"]),
            features=facts.get("features", 0),
            script_values=facts.get("script_values", {}),
            coefficients_digest=facts.get("coefficients_digest"),
        )
    except Exception:  # the file may hold anything, and damage surfaces as almost any error
        return None


def is_damaged(result: Path) -> bool:
    """Whether the file is no intact archive, of results or of anything else."""
    with result.open("rb") as stream:
        try:
            return zipfile.ZipFile(stream).testzip() is not None
        except Exception:  # as above
            return True


def is_current(record: Record, settings: Settings, inputs: Inputs) -> bool:
    """Whether the job would give this result if it were run now."""
    if record.fingerprint != fingerprint(settings, inputs.digests(settings)):
        return False
    return all(
        inputs.script_values(settings, spelling, record.features) == values
        for spelling, values in record.script_values.items()
    )


def belong_together(record: Record, result: Path, coefficients: Path) -> bool:
    """Whether the coefficients file is exactly the one that was written with this result."""
    if record.coefficients_digest is not None:
        return sha256_of(coefficients) == record.coefficients_digest
    try:
        model = Model.load(result)
    except InputError:
        return False
    return coefficients.read_bytes() == csv_bytes(coefficient_rows(model, choose(model, argparse.Namespace())))
