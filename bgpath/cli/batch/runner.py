"""Validate every job, then run those not yet done: here, or on a Dask cluster."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from tqdm import tqdm

from bgpath.cli import job
from bgpath.cli.batch import ledger, summary
from bgpath.cli.batch.summary import Outcome
from bgpath.cli.choosing import choose
from bgpath.cli.data import Data, sharing
from bgpath.cli.output import describe, tell, write_csv
from bgpath.cli.report import coefficient_rows
from bgpath.cli.settings import Settings
from bgpath.errors import InputError
from bgpath.extras import need

_PROBLEMS_SHOWN = 20


class Task(NamedTuple):
    name: str
    settings: Settings
    fingerprint: str


def _refuse(problems: dict[str, Exception]) -> None:
    """Report each different problem once, with the first job that has it."""
    jobs: dict[str, list[str]] = {}
    for name, problem in problems.items():
        jobs.setdefault(describe(problem), []).append(name)
    if jobs:
        error = InputError(f"nothing was run, as {len(problems):,} of the jobs cannot be")
        for message, (first, *others) in list(jobs.items())[:_PROBLEMS_SHOWN]:
            error.add_note(f"{first}{f' and {len(others):,} more' if others else ''}: {message}")
        raise error


def _validate(group: list[Task], problems: dict[str, Exception]) -> Data | None:
    data = None
    for task in group:
        try:
            data = data or Data(task.settings)
            job.Job(task.settings, data)
        except (InputError, OSError) as error:
            problems[task.name] = error
            if data is None:
                break  # the rest would read the same file, to the same end
    return data


def _run_one(task: Task, data: Data, folder: Path) -> Outcome:
    began = time.perf_counter()
    model = job.Job(task.settings, data).run()
    chosen = choose(model, argparse.Namespace())
    outcome = summary.outcome_of(task.name, model, chosen, time.perf_counter() - began)
    write_csv(ledger.outputs(folder, task.name)[1], coefficient_rows(model, chosen))
    ledger.record(model, folder, task.fingerprint, outcome)
    return outcome


def _run_group(group: list[Task], folder: Path, data: Data | None = None) -> Iterator[Outcome]:
    """Jobs that share one X."""
    for task in group:
        try:
            if outcome := ledger.finished(folder, task.name, task.fingerprint):  # by a worker that was then lost
                yield outcome
                continue
            data = data or Data(task.settings)
            outcome = _run_one(task, data, folder)
        except Exception as error:
            outcome = Outcome(task.name, "failed", message=describe(error))
        yield outcome


def _run_here(groups: list[list[Task]], folder: Path, loaded: list[Data | None]) -> Iterator[Outcome]:
    for group in groups:
        yield from _run_group(group, folder, loaded.pop() if loaded else None)


def _run_share(share: list[Task], folder: Path) -> list[Outcome]:
    return list(_run_group(share, folder))


def _absolute(task: Task) -> Task:
    paths: dict[str, Any] = {
        key: value.absolute() for key, value in vars(task.settings).items() if isinstance(value, Path)
    }
    return task._replace(settings=replace(task.settings, **paths))


def _connect(address: str) -> Any:
    distributed = need("distributed", "clusters", "dask[array,distributed]")
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None


def _run_on_cluster(groups: list[list[Task]], folder: Path, client: Any) -> Iterator[Outcome]:
    """Each X's jobs are dealt into shares, about one for each worker, and each share prepares X once."""
    from distributed import as_completed

    if groups and not client.nthreads():
        tell("waiting for a worker to join the cluster")
        client.wait_for_workers(1)
    workers, total, futures = len(client.nthreads()), sum(map(len, groups)), {}
    for group in groups:
        count = min(len(group), -(-workers * len(group) // total))
        for share in ([_absolute(task) for task in group[first::count]] for first in range(count)):
            futures[client.submit(_run_share, share, folder.absolute(), pure=False)] = share
    for future in as_completed(futures, loop=client.loop):
        try:
            outcomes = future.result()
        except Exception as error:  # such as a job that keeps killing its worker
            outcomes = [
                ledger.finished(folder, name, mark) or Outcome(name, "failed", message=describe(error))
                for name, _, mark in futures[future]
            ]
        yield from outcomes


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """The lock dies with its process, so a killed run leaves only drafts to sweep up."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another batch is writing to {folder}") from None
    with held:
        for draft in folder.glob(".bgpath-*.part"):
            draft.unlink(missing_ok=True)
        yield


def _plan(
    jobs: dict[str, Settings], folder: Path, force: bool
) -> tuple[dict[str, Outcome], list[list[Task]], list[Data | None]]:
    """Each job's standing; those to run, grouped by X; and the first group's data, read while validating it."""
    problems: dict[str, Exception] = {}
    outcomes, groups, inputs = {}, dict[Any, list[Task]](), set()
    for name, settings in jobs.items():
        try:
            job.check(settings)
            task = Task(name, settings, ledger.fingerprint(settings))
            inputs |= {file.resolve() for file in settings.files()}
        except (InputError, OSError) as error:
            problems[name] = error
            continue
        if not force and (earlier := ledger.finished(folder, name, task.fingerprint)):
            outcomes[name] = earlier._replace(status="kept") if earlier.status == "done" else earlier
        else:
            outcomes[name] = Outcome(name, "pending")
            groups.setdefault(sharing(settings), []).append(task)
    for name in jobs:
        for file in (*ledger.outputs(folder, name), folder / "summary.csv"):
            if file.resolve() in inputs:
                problems[name] = InputError(f"its results would replace {file}, which a job reads")
    loaded: list[Data | None] = []
    for group in reversed(groups.values()):
        loaded.clear()  # one X in memory at a time
        loaded.append(_validate(group, problems))
    _refuse(problems)
    return outcomes, list(groups.values()), loaded


def run(jobs: dict[str, Settings], folder: Path, scheduler: str | None, *, force: bool, check: bool) -> list[Outcome]:
    outcomes, groups, loaded = _plan(jobs, folder, force)
    if check:
        return list(outcomes.values())
    with _connect(scheduler) if scheduler else nullcontext() as client, _claimed(folder):
        # What is out of date goes first, so that no later failure or kill leaves it looking current.
        (folder / "summary.csv").unlink(missing_ok=True)
        for file in (file for group in groups for task in group for file in ledger.outputs(folder, task.name)):
            file.unlink(missing_ok=True)
        running: Any = _run_on_cluster(groups, folder, client) if scheduler else _run_here(groups, folder, loaded)
        with closing(running):
            for outcome in tqdm(running, total=sum(map(len, groups)), unit="job", leave=False, disable=None):
                outcomes[outcome.job] = outcome
        summary.save(list(outcomes.values()), folder / "summary.csv")
    return list(outcomes.values())
