"""Jobs on one X on disk, such as the traits of a study, fitted in lock step so that each pass serves them all."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from bgpath import checks
from bgpath._fitting.driver import Driver, Fit, FitSize, fits_in_lock_step
from bgpath.cli.covariates import covariates_key
from bgpath.cli.job import Job
from bgpath.cli.model import Model
from bgpath.cli.settings import Settings
from bgpath.designs.base import Design
from bgpath.designs.reader import DesignReader


def can_share(settings: Settings) -> bool:
    """A cross-validation's folds, or a model's several outputs, share passes already, and fill the memory for that."""
    is_one_fit = settings.command == "fit" or settings.validation is not None or settings.validation_column is not None
    return is_one_fit and settings.gram is None and not settings.family_class().multi_output


def _size(settings: Settings, design: Design) -> FitSize:
    limits = settings.max_features, settings.k, min(design.shape)
    support = min(limit for limit in limits if limit is not None)
    return FitSize(n_outputs=1, support=support, least_squares=settings.family_class().normal_errors)


def bundles(jobs: Sequence[Settings], design: Design) -> list[list[int]]:
    """The places of some jobs on this X, in lists that memory allows to go in lock step. Most may be alone."""
    made: list[list[int]] = []
    latest: dict[Hashable, list[int]] = {}
    for place, settings in enumerate(jobs):
        size = _size(settings, design)
        key = (covariates_key(settings), size.support, settings.threads) if can_share(settings) else place
        if key not in latest or len(latest[key]) >= fits_in_lock_step(design, size):
            latest[key] = []
            made.append(latest[key])
        latest[key].append(place)
    return made


def run_together(jobs: Sequence[Job]) -> list[Model | Exception]:
    """Each job's model, or why it failed. They must be of one bundle."""

    def run(fit: Fit) -> Model | Exception:
        job = jobs[fit.number]
        job.design = fit.design
        job.options |= {"n_threads": fit.threads, "progress": False}
        try:
            return job.run()
        except Exception as error:  # no job's failure may stop another
            return error

    try:
        settings = jobs[0].settings
        design = DesignReader(jobs[0].design)
        size = _size(settings, design)._replace(
            penalty=jobs[0].penalties[0], has_pilot=any(job.penalties[0].needs_pilot for job in jobs)
        )
        return Driver(design, checks.threads(settings.threads)).run(run, len(jobs), size)
    except Exception as error:  # in the data or in a pass, and so the same for all
        return [error] * len(jobs)
