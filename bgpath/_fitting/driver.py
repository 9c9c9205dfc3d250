"""Runs many fits on one design: the responses of `fit_paths`, the folds of a cross-validation, or subsamples.

Each is the code of a single fit, with a `DesignReader` of its own. If X is in memory, each thread takes one fit after
another. If X is on disk, as many as memory allows go in lock step, so that each pass over X serves them all.
"""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from bgpath._fitting.gram_matrix import is_tall
from bgpath._solver.memory import Footprint, bytes_by_column
from bgpath._solver.null_model import NullModel
from bgpath._solver.working_set import WorkingSet
from bgpath.designs.base import Design
from bgpath.designs.changes import ChangedDataError
from bgpath.designs.reader import DesignReader
from bgpath.designs.shared_passes import Cancelled, SharedPasses
from bgpath.errors import InputError, collecting_warnings, warn
from bgpath.interfaces.penalty import Penalty
from bgpath.runtime.threads import in_chunks

Result = TypeVar("Result")

_MOST_IN_LOCK_STEP = 128  # each takes a thread

# A smaller fit is mostly Python's work, so threads would only take turns, and lose time in handing over.
_LEAST_VALUES_SIDE_BY_SIDE = 4000  # in X
_LEAST_VARIABLES_SIDE_BY_SIDE = 120  # for a fit that has its Gram matrix

# Estimates of one fit's memory, in bytes.
_PER_WORKING_VALUE = 12  # float64, with a rounded copy and room to grow
_GRAM_COPIES = 4  # the matrix, its root or the loss's copy, the working set's columns, and a Cholesky factor
_ALWAYS_AVAILABLE = 128e6  # to the fits on an X in memory, however small that is


class FitSize(NamedTuple):
    """What decides the memory of each fit."""

    n_outputs: int
    support: int  # the features in the largest model that is expected
    least_squares: bool  # whether it could use the Gram mode
    penalty: Penalty | None = None  # some hold more than the columns themselves
    reads_x: bool = True  # if not, it has its Gram matrix already
    has_pilot: bool = False  # whose own folds share the passes over X, and the memory for that

    def uses_gram(self, design: Design) -> bool:
        return self.least_squares and is_tall(design) and not design.has_row_numbers

    def footprint(self, design: Design) -> Footprint:
        return Footprint(design, self.n_outputs, self.penalty)

    def gram_bytes(self, design: Design) -> float:
        return _GRAM_COPIES * 8 * design.shape[1] ** 2 if self.uses_gram(design) else 0


def fits_in_lock_step(design: Design, size: FitSize) -> int:
    """How many fits can share the passes over X, within the design's memory for that. 1 unless X is on disk."""
    if not (design.on_disk and size.reads_x) or size.has_pilot:
        return 1
    each = size.footprint(design).for_model(size.support) + size.gram_bytes(design)
    return max(min(int(design.shared_memory // each), _MOST_IN_LOCK_STEP), 1)


def memory_beside(design: Design) -> float:
    """The bytes that many fits on an X in memory may take: a third of its size in float64."""
    n, d = design.shape
    return max(8 * n * d / 3, _ALWAYS_AVAILABLE)


def _fits_side_by_side(design: Design, size: FitSize, threads: int) -> int:
    """As many as memory allows; for an X in memory, at least two."""
    n, d = design.shape
    available = design.working_memory
    is_in_memory = available == math.inf
    if is_in_memory:
        available = memory_beside(design)
    if not size.reads_x or size.uses_gram(design):
        threads = min(threads, int(available // (_GRAM_COPIES * 8 * d * d)))
    if not size.reads_x:
        return max(threads, 1) if d * size.n_outputs >= _LEAST_VARIABLES_SIDE_BY_SIDE else 1
    if design.on_disk or n * d * size.n_outputs < _LEAST_VALUES_SIDE_BY_SIDE:
        return 1
    variables = min(2 * size.support + max(d // 64, 400), d) * size.n_outputs
    each = _PER_WORKING_VALUE * n * variables + bytes_by_column(design, size.n_outputs) + size.gram_bytes(design)
    if is_in_memory:
        available = max(available, 2 * each)
    return max(min(threads, int(available // each)), 1)


class Fit:
    """One fit's place among the others."""

    def __init__(self, driver: Driver, number: int, threads: int, is_alone: bool = False) -> None:
        self.number = number
        self.is_alone = is_alone  # whether the fits run in turn, on one thread
        self.threads = threads
        self.design = DesignReader(driver.design)
        self._driver = driver
        self._passes: SharedPasses | None = None

    def share(self, passes: SharedPasses | None) -> None:
        self._passes = passes
        self.design.answerer = self.design.stored.answer if passes is None else partial(self._ask, passes)

    def _ask(self, passes: SharedPasses, requests: Any, threads: int) -> Any:
        return passes.ask(self.number, requests)

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Wait for something that fit 0 brings about. Afterwards, what that fit has done so far is safe to read.

        Outside lock step this cannot wait, so fit 0 must have finished.
        """
        if self._passes is not None:
            self._passes.wait_until(self.number, condition)

    def interruptible(self, null: NullModel) -> NullModel:
        """The same null model, whose path Ctrl-C will now end on whichever thread it runs."""
        self.interrupt_when_cancelled(null.working)
        return null

    def interrupt_when_cancelled(self, working: WorkingSet) -> None:
        self._driver.working_sets.append(weakref.ref(working))
        self.check()

    def check(self) -> None:
        """Call this before using any solution: once the fits are cancelled, solutions mean nothing."""
        if self._driver.cancelled:
            raise Cancelled


class Driver:
    """Runs fits on `design`, with `threads` threads in all, and adds their work to the design's counter."""

    def __init__(self, design: DesignReader, threads: int) -> None:
        self.design = design
        self.working_sets: list[weakref.ref[WorkingSet]] = []
        self.cancelled = False
        self._threads = threads
        self._passes: SharedPasses | None = None
        self._error: BaseException | None = None
        self._lock = threading.Lock()

    def run(
        self, task: Callable[[Fit], Result], count: int, size: FitSize, name: Callable[[int], str] | None = None
    ) -> list[Result]:
        """`task` for each of `count` fits. The first error ends them all, and is raised here.

        So are their warnings, in order. `name` says which fit an error or a warning is about.
        """
        if size.support and size.reads_x and not size.uses_gram(self.design):
            size.footprint(self.design).check(size.support)
        results: list[Any] = [None] * count
        warnings: list[list[Warning]] = [[] for _ in range(count)]

        def attempt(fit: Fit) -> None:
            try:
                with collecting_warnings(warnings[fit.number]):
                    fit.check()
                    results[fit.number] = task(fit)
            except BaseException as error:
                self._cancel(_named(error, fit.number, name))
            finally:
                self._finish(fit)

        together = min(fits_in_lock_step(self.design, size), count)
        try:
            if together > 1:
                n_groups = -(-count // together)
                for group in range(n_groups):
                    self._in_lock_step(attempt, range(group * count // n_groups, (group + 1) * count // n_groups), size)
            else:
                self._side_by_side(attempt, count, size)
        except BaseException as error:
            self._cancel(error)
            raise
        if self._error is None or isinstance(self._error, Exception):
            for number, own in enumerate(warnings):
                for warning in own:
                    warn(_named(warning, number, name))
        if self._error is not None:
            raise self._error
        return results

    def _side_by_side(self, attempt: Callable[[Fit], None], count: int, size: FitSize) -> None:
        n_workers = min(_fits_side_by_side(self.design, size, self._threads), count)

        def work(chunks: Iterator[slice]) -> None:
            for chunk in chunks:
                attempt(Fit(self, chunk.start, self._threads // n_workers, is_alone=n_workers == 1))
                if isinstance(self._error, KeyboardInterrupt):  # which must not wait for the other threads
                    raise self._error
                if self.cancelled:
                    return

        in_chunks(work, count, 1, n_workers)

    def _in_lock_step(self, attempt: Callable[[Fit], None], numbers: range, size: FitSize) -> None:
        if self.cancelled:
            return
        self._passes = passes = SharedPasses(self.design.stored, numbers, self._threads)
        share = self.design.shared_memory / len(numbers) - size.gram_bytes(self.design)

        def work(fit: Fit) -> None:
            with passes.running(fit.number):
                attempt(fit)

        started = []
        for number in numbers:
            fit = Fit(self, number, max(self._threads // len(numbers), 1))
            fit.design.shared_memory = share
            fit.design.working_memory = min(self.design.working_memory, share)
            fit.share(passes)
            # Not from the pool: a fit that was queued behind a paused one would never start.
            thread = threading.Thread(target=work, args=(fit,), name="bgpath-fit", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # there are no more threads to be had, so the rest go one by one
                break
            started.append(thread)
        for number in numbers[len(started) :]:
            passes.withdraw(number)
        passes.serve()
        for thread in started:
            thread.join()
        for number in numbers[len(started) :]:
            attempt(Fit(self, number, self._threads))

    def _finish(self, fit: Fit) -> None:
        fit.share(None)
        fit.design.forget_products()
        fit.design.gram_store = None
        with self._lock:
            self.design.counter.add(fit.design.counter)

    def _cancel(self, error: BaseException) -> None:
        with self._lock:
            if self.cancelled:  # this error may be a mere consequence
                return
            self.cancelled = True
            self._error = error
        if self._passes is not None:
            self._passes.cancel()
        for reference in self.working_sets:
            if (working := reference()) is not None:
                working.interrupt()


def _named(problem: Any, number: int, name: Callable[[int], str] | None) -> Any:
    """The same error or warning, if need be with its fit's name before the message."""
    if name is not None and isinstance(problem, InputError | Warning) and not isinstance(problem, ChangedDataError):
        problem.args = (f"{name(number)}: {problem}",)
    return problem
