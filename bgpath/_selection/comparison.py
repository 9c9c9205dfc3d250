"""The fits of a cross-validation: every candidate, on all rows and in every fold."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from bgpath._common.arrays import Vector
from bgpath._degrees_of_freedom.deferred import with_degrees_of_freedom
from bgpath._fitting.driver import Fit
from bgpath._fitting.gram_subsets import Fold, SubsetGrams
from bgpath._fitting.grid import Grid
from bgpath._fitting.growing import pause_beyond
from bgpath._fitting.memory_guard import check_memory
from bgpath._fitting.path_builder import PathBuilder
from bgpath._fitting.paths import solve_with_penalised
from bgpath._fitting.progress import Progress
from bgpath._fitting.spec import FitSpec
from bgpath._fitting.subset_path import Request, SubsetPath, Traced, trace_on_gram, trace_on_x
from bgpath._results.path import Path
from bgpath._results.prediction import Reals
from bgpath._results.work import work_of
from bgpath._selection.cautions import Candidate
from bgpath._selection.curves import CrossValidation, needs_smaller_lambdas
from bgpath._selection.held_out import HeldOut
from bgpath._selection.metrics import Metric
from bgpath._selection.subsets import ResampleRunner
from bgpath._selection.trials import Block, Trial, out_of_fold
from bgpath._solver.null_model import NullModel
from bgpath._solver.path import PathSegment
from bgpath.errors import InputError
from bgpath.interfaces.penalty import Penalty
from bgpath.runtime.blas import serial_blas

# A fold that does not yet know where the path on all rows will end slows down once its model is this far beyond
# `max_features`: it then solves one lambda for each pass.
_OVERSHOOT_FACTOR = 1.5
_OVERSHOOT_FEATURES = 50


class Comparison:
    """Fits every candidate on all rows and in every fold, a block of lambdas at a time."""

    def __init__(
        self,
        spec: FitSpec,
        folds: list[Fold],
        score: Metric,
        grid: Grid,
        max_features: int | None,
        keep_predictions: bool,
        bar: Progress,
    ) -> None:
        self._spec = spec
        self._folds = folds
        self._score = score
        self._grid = grid
        self._max_features = max_features
        self._held_out = HeldOut(spec, score, keep_predictions)
        self._grams: SubsetGrams | None = None
        self._bar = bar
        self._fold_weights = np.array([score.weights[fold.test].sum() for fold in folds])
        self._n_paths = 0  # of all penalties, on all rows and in every fold
        self._trials: list[Trial] = []
        self._candidates: dict[Trial, list[Candidate]] = {}
        self.subsets = ResampleRunner(spec, "fold")

    def run(self, penalties: list[Penalty], relax: list[float]) -> list[Candidate]:
        self._n_paths = len(penalties) * (len(self._folds) + 1)
        blocks = [Block(self._spec.with_penalty(penalty), relax) for penalty in penalties]
        self.subsets.has_pilots = any(penalty.needs_pilot for penalty in penalties)
        # On disk, each fold would need a pass of its own for the test rows.
        if self._held_out.may_use_sums or not self._spec.problem.design.on_disk:
            suited = [block.spec for block in blocks if SubsetGrams.suits(block.spec)]
            self._grams = SubsetGrams(suited[0], self._folds.__getitem__, len(self._folds)) if suited else None
        while blocks:
            with serial_blas():
                self._solve(blocks)
            self._candidates = {trial: self._candidates_of(trial) for trial in self._trials}
            extensions = [self._extension(block.trial) for block in blocks if block.trial is not None]
            blocks = [block for block in extensions if block is not None]
        return [candidate for trial in self._trials for candidate in self._candidates[trial]]

    def scored_folds(self) -> list[int]:
        return [number for number in range(len(self._folds)) if number not in self.subsets.skipped]

    def vanished(self) -> list[str]:
        """The candidates that have no model to score."""
        folds = self.scored_folds()
        paths = (trial.scored_path(relax, folds) for trial in self._trials for relax in trial.paths)
        return [path.label for path in paths if not len(path)]

    def finished(self) -> list[CrossValidation]:
        """The candidates, with the parts that only a result needs."""
        results = []
        work = work_of(self._spec.problem.counter)
        for trial in self._trials:
            curves = [candidate.cv for candidate in self._candidates[trial]]
            paths = with_degrees_of_freedom(trial.spec.problem, trial.penalised, [cv.path for cv in curves])
            for cv, path in zip(curves, paths, strict=True):
                results.append(replace(cv, path=replace(path, work=work), predictions=self._predictions(trial, path)))
        return results

    def _extension(self, trial: Trial) -> Block | None:
        """The next block of lambdas, if a curve needs one."""
        curves = [candidate.cv for candidate in self._candidates[trial]]
        unbroken = [cv for cv in curves if cv.path.stop_reason in ("grid", "deviance")]
        lambdas = trial.grid[len(trial.penalised) :][: self._grid.block_size]
        if not len(lambdas) or not any(needs_smaller_lambdas(cv) for cv in unbroken):
            return None
        return Block(trial.spec, [cv.path.relax for cv in unbroken], trial, lambdas)

    def _solve(self, blocks: list[Block]) -> None:
        """Solve the blocks on all rows, and solve and score them in every fold: at the same time, if X is on disk."""
        for block in blocks:
            check_memory(block.spec.problem, self._max_features, any(block.relax))
        on_all_rows = partial(self._solve_on_all_rows, blocks)
        n_folds = len(self._folds)
        most_features = min(self._spec.problem.design.shape) if self._max_features is None else self._max_features
        if self._grams is None and self.subsets.shares_passes(most_features):
            in_fold = partial(self._solve_in_fold, blocks)
            self.subsets.map(in_fold, self._training_weights, n_folds, most_features, leader=on_all_rows)
            return
        self.subsets.run_alone(on_all_rows)
        blocks = [block for block in blocks if not block.is_covered_by(0)]  # a limit may have ended a path at once
        if not blocks:
            return
        finished = {}
        if self._grams is not None and any(block.suits_gram for block in blocks):
            finished = self.subsets.map_on_grams(partial(self._solve_on_gram, blocks), self._grams)
        support = 0
        if len(finished) < n_folds:
            support = max(int(block.paths[0].n_nonzero.max()) for block in blocks if block.paths)
        self.subsets.map(partial(self._solve_in_fold, blocks), self._training_weights, n_folds, support, known=finished)

    def _solve_on_all_rows(self, blocks: list[Block], fit: Fit) -> None:
        def watch(builder: PathBuilder) -> None:
            fit.check()
            self._bar.show(builder)

        for block in blocks:
            spec = block.spec.with_reader(fit.design, fit.threads)
            trial = block.trial
            null = fit.interruptible(spec.null() if trial is None else NullModel(spec.problem))
            if block.lambdas is None:
                block.lambdas = self._grid.lambdas(null)
                self._bar.total = len(block.lambdas) * self._n_paths
            if self._grams is not None and SubsetGrams.suits(spec):
                most_features = math.inf if self._max_features is None else self._max_features
                block.suits_gram = self._grams.serves(null, block.lambdas / spec.problem.response.unit, most_features)
            penalised, paths = solve_with_penalised(
                spec,
                null,
                block.lambdas,
                block.relax,
                watch,
                max_features=self._max_features,
                automatic=trial is None and self._grid.automatic,
                start=None if trial is None else trial.penalised[-1],
            )
            if trial is not None:
                trial.extend(penalised, paths)
            elif len(paths[0]):
                block.trial = Trial(block.spec, self._grid.extended(block.lambdas), penalised, paths)
                self._trials.append(block.trial)
            else:
                raise InputError(f"the path of {spec.problem.penalty} is empty: it ends by {paths[0].stop_reason}")
            block.paths = paths
        self._bar.total = sum(len(trial.penalised) for trial in self._trials) * (len(self._folds) + 1)

    def _training_weights(self, number: int) -> Vector:
        return self._folds[number].training_weights(self._spec.problem.weights)

    def _request(self, block: Block, number: int, fit: Fit) -> Request:
        """A fold's path is at the lambdas of the path on all rows.

        In lock step, that path is being solved meanwhile. The fold follows its grid until it is known where it ends.
        """

        def has_passed_the_end(path: SubsetPath, segment: PathSegment) -> bool:
            fit.check()
            self._bar.show(path)
            fit.wait_until(lambda: True)
            return block.is_covered_by(path.count)

        lambdas = block.lambdas if block.paths is None else block.paths[0].lambdas
        assert lambdas is not None
        start = None if block.trial is None else block.trial.fold_ends.get(number)
        return Request(lambdas, self._spec.tol, has_passed_the_end, relaxed=any(block.relax), start=start)

    def _test(self, block: Block, number: int, fold: FitSpec, fit: Fit, traced: Traced, on_gram: bool) -> None:
        """Score a fold's models, as far as the path on all rows goes."""
        assert block.trial is not None
        assert block.paths is not None
        count = len(block.paths[0])
        split = self._folds[number]
        shrunk = traced.penalised.models(count)
        refits = traced.refits.models(count) if traced.refits.count else None
        tested = None
        if on_gram and self._grams is not None:
            tested = self._held_out.from_sums(self._grams, split, shrunk, refits, block.relax)
        if tested is None:
            tested = self._held_out.from_rows(fold, fit.design, split, shrunk, refits, block.relax)
        for relax, scored in tested.items():
            block.trial.record(relax, number, scored)
        if self._grid.automatic:  # or else it is never extended
            block.trial.fold_ends[number] = traced.penalised.end(count)
            block.trial.fold_penalties[number] = fold.problem.penalty
        block.finished_folds.add(number)

    def _solve_on_gram(self, blocks: list[Block], number: int, fit: Fit) -> bool | None:
        """Solve and score the blocks that a fold's Gram matrix can prove. None if any are left."""
        assert self._grams is not None
        split = self._folds[number]
        if number in self.subsets.skipped or self._score.obstacle(split.test):
            return None
        gram = self._grams.gram(fit.design, split)
        for block in blocks:
            posed = self._grams.set_up(block.spec, gram, fit) if gram is not None and block.suits_gram else None
            if posed is not None and (traced := trace_on_gram(*posed, self._request(block, number, fit))) is not None:
                self._test(block, number, self._spec, fit, traced, on_gram=True)
        return all(number in block.finished_folds for block in blocks) or None

    def _solve_in_fold(self, blocks: list[Block], number: int, fold: FitSpec, fit: Fit) -> bool:
        if obstacle := self.subsets.skipped.get(number) or self._score.obstacle(self._folds[number].test):
            raise InputError(obstacle)
        for block in blocks:
            if number not in block.finished_folds:
                piloted = None if block.trial is None else block.trial.fold_penalties.get(number)
                self._solve_on_x(block, number, fold.with_penalty(block.spec.penalty, piloted), fit)
        return True

    def _solve_on_x(self, block: Block, number: int, fold: FitSpec, fit: Fit) -> None:
        null = fit.interruptible(NullModel(fold.problem))
        fit.wait_until(lambda: block.lambdas is not None)
        if block.is_covered_by(0):
            return
        if block.paths is None and self._max_features is not None:
            pause_beyond(null, _OVERSHOOT_FACTOR * self._max_features + _OVERSHOOT_FEATURES)
        traced = trace_on_x(null, self._request(block, number, fit))
        del null  # to free its working set while this fold waits
        fit.wait_until(lambda: block.paths is not None)
        if not block.is_covered_by(0):
            self._test(block, number, fold, fit, traced, on_gram=False)

    def _candidates_of(self, trial: Trial) -> list[Candidate]:
        folds = self.scored_folds()
        first_position = self._trials.index(trial) * len(trial.paths)
        candidates = []
        for position, relax in enumerate(trial.paths, first_position):
            path = trial.scored_path(relax, folds)
            if not len(path):
                continue
            tested = trial.tested[relax]
            scores, gaps = np.full((2, len(self._folds), len(path)), np.nan)
            for number in folds:
                scores[number] = tested[number].scores.values[: len(path)]
                gaps[number] = tested[number].gaps[: len(path)]
            cv = CrossValidation(path, self._score.name, scores, gaps, self._fold_weights, None, position=position)
            candidates.append(Candidate(cv, {number: tested[number].scores for number in folds}))
        return candidates

    def _predictions(self, trial: Trial, path: Path) -> Reals | None:
        parts = []
        for number in self.scored_folds():
            predictions = trial.tested[path.relax][number].predictions
            if predictions is not None:
                parts.append((self._folds[number].test, predictions[:, : len(path)]))
        return out_of_fold(parts, len(self._score.weights)) if parts else None
