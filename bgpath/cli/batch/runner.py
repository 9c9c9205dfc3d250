"""Run the jobs that are not yet done, here or on a Dask cluster. Only this process, under the lock, writes files."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from bgpath.cli.batch.cluster import connected
from bgpath.cli.batch.fitter import Fitted, Fitter
from bgpath.cli.batch.folder import ResultsFolder
from bgpath.cli.batch.inputs import Inputs
from bgpath.cli.batch.plan import make_plan
from bgpath.cli.batch.summary import WITH_RESULT, Outcome
from bgpath.cli.output import describe
from bgpath.cli.settings import Settings
from bgpath.errors import InputError


def _save(fitted: Fitted, folder: ResultsFolder) -> Outcome:
    name = fitted.outcome.job
    if fitted.outcome.status in WITH_RESULT:
        try:
            folder.save_job(name, fitted.result, fitted.coefficients)
        except (InputError, OSError) as error:
            return Outcome(name, "failed", message=describe(error))
    return fitted.outcome


def _rechecked(outcome: Outcome, settings: Settings, folder: ResultsFolder, inputs: Inputs) -> Outcome:
    """An input may have changed since the job ended, or since it was found to be done."""
    if outcome.status not in WITH_RESULT:
        return outcome
    with suppress(InputError, OSError):  # as when an input is gone
        if folder.finished(outcome.job, settings, inputs) is not None:
            return outcome
    return Outcome(outcome.job, "stale", message="its files changed during the run; run the batch again")


def _reported(outcomes: Iterable[Outcome], folder: ResultsFolder) -> list[Outcome]:
    """With a warning for each older result that stays in the folder for want of a new one."""
    reported = []
    for outcome in outcomes:
        result = folder.result_file(outcome.job)
        if outcome.status in ("pending", "failed") and result.exists():
            warning = f"{result.name} is not from this run"
            outcome = outcome._replace(message=f"{outcome.message}; {warning}" if outcome.message else warning)
        reported.append(outcome)
    return reported


def run(jobs: dict[str, Settings], out: Path, scheduler: str | None, *, force: bool, check: bool) -> list[Outcome]:
    folder = ResultsFolder(out)
    inputs = Inputs()
    fitter = Fitter()
    outcomes, groups = make_plan(jobs, folder, inputs, fitter, force=force, thorough=check)
    tasks = [task for group in groups for task in group]
    with ExitStack() as stack:
        fits: Iterable[Fitted]
        if scheduler:
            fitter.forget()  # the workers read the data for themselves
            fits = stack.enter_context(connected(scheduler)).fit(groups)
        else:
            fits = chain.from_iterable(map(fitter.fit_group, groups))
        if check:
            return _reported(outcomes.values(), folder)
        stack.enter_context(folder.claimed(task.name for task in tasks))
        # From the start, so that even after a kill no job that is out of date is listed as done.
        folder.save_summary(_reported(outcomes.values(), folder))
        try:
            for fitted in tqdm(fits, total=len(tasks), unit="job", leave=False, disable=None):
                outcomes[fitted.outcome.job] = _save(fitted, folder)
        finally:
            rechecked = [_rechecked(outcomes[name], settings, folder, inputs) for name, settings in jobs.items()]
            reported = _reported(rechecked, folder)
            folder.save_summary(reported)
    return reported
