"""Which of the solver's fast paths a fit really takes, seen by wrapping the functions that lead to them."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from bgpath._fitting import few_rows, ridge
from bgpath._fitting.gram_subsets import SubsetGrams
from bgpath._solver import working_set
from bgpath._solver.screening import safe as screen
from bgpath._solver.unpenalised.supports import SupportFollower
from bgpath.designs.dense import DenseDesign

SKETCH = "int8 sketch"
ANCHORS = "scan at anchors"
BOTH_SCANS = "scan at anchors, then in full"
INT16 = "int16 columns"
APPROXIMATE = "approximate rounds"
DEFLATION = "deflation"
GRAM_ROOT = "Gram mode on the root"
GRAM_HESSIAN = "Gram mode on the identity"
GRAM_FOLDS = "folds from shared Gram matrices"
FOLLOWED = "refits from one updated factor"
THREADS = "passes split between threads"
MANY_ROWS = "100,000 rows or more"
COMPONENTS = "ridge on principal components"
PROXIMAL = "proximal gradient steps"
PACKED = "packed columns"
FAST_PATHS = (
    SKETCH,
    ANCHORS,
    BOTH_SCANS,
    INT16,
    APPROXIMATE,
    DEFLATION,
    GRAM_ROOT,
    GRAM_HESSIAN,
    GRAM_FOLDS,
    FOLLOWED,
    THREADS,
    MANY_ROWS,
    COMPONENTS,
    PROXIMAL,
    PACKED,
)


def _after(owner, name, note):
    """Call `note` with the result and the arguments of each call."""
    original = getattr(owner, name)

    def wrapped(*arguments, **options):
        result = original(*arguments, **options)
        note(result, *arguments, **options)
        return result

    return patch.object(owner, name, wrapped)


@contextmanager
def fast_paths():
    """A set, which holds the fast paths taken within the block once that has ended."""
    reached = set()
    int16_steps = []
    workers_sums = []
    proximal_scratch = []
    lambdas_with_reference = []
    radial_steps = []
    anchored = []  # for each scan so far, whether it was at anchors alone

    def scanned(_, screen, by_term, by_output, anchors=None):
        design, columns, residuals = screen.problem.design, np.concatenate(by_term), by_output[0]
        anchors = residuals if anchors is None else anchors
        design = getattr(design, "stored", design)  # the Gram mode's own design has no reader
        if len(columns) and len(anchors) < len(residuals):
            reached.add(ANCHORS)
        elif len(columns) and anchored[-1:] == [True]:
            reached.add(BOTH_SCANS)
        # Every fit starts with a scan, so only those that verify a run count.
        if len(residuals) > 2 and isinstance(design, DenseDesign) and (columns < len(design._codes)).any():
            reached.add(SKETCH)
        anchored.append(len(anchors) < len(residuals))

    def built(workspace, problem, **_):
        int16_steps.append(workspace.sub.quantized.step)  # zero until a column is rounded
        proximal_scratch.append(workspace.sub.proximal.by_variable)  # zero until a step is taken
        lambdas_with_reference.append(workspace.sub.reference.n_lambdas)
        radial_steps.append(workspace.sub.radial.columns.step)
        workspace.sub.team.sums[:] = np.nan  # until a pass is split
        workers_sums.append(workspace.sub.team.sums)
        if workspace.sub.columns.packed.dot:
            reached.add(PACKED)
        if problem.design.shape[0] >= 100_000:
            reached.add(MANY_ROWS)

    def expanded(segment, *_):
        if len(segment.lambdas):
            reached.add(COMPONENTS)

    with ExitStack() as stack:
        stack.enter_context(_after(screen.Screen, "_scan", scanned))
        stack.enter_context(_after(working_set, "build_workspace", built))
        stack.enter_context(_after(few_rows, "root_of", lambda *_: reached.add(GRAM_ROOT)))
        stack.enter_context(_after(few_rows, "from_gram", lambda *_: reached.add(GRAM_HESSIAN)))
        stack.enter_context(_after(SubsetGrams, "set_up", lambda *_: reached.add(GRAM_FOLDS)))
        stack.enter_context(_after(SupportFollower, "fit", lambda fits, *_: len(fits[1]) and reached.add(FOLLOWED)))
        stack.enter_context(_after(ridge, "_on_columns", expanded))
        yield reached
    if any(scratch.any() for scratch in proximal_scratch):
        reached.add(PROXIMAL)
    if any(steps.any() for steps in int16_steps):
        reached.add(INT16)
    if any((count > 1).any() for count in lambdas_with_reference):
        reached.add(APPROXIMATE)
    if any(steps.any() for steps in radial_steps):
        reached.add(DEFLATION)
    if not all(np.isnan(sums).all() for sums in workers_sums):
        reached.add(THREADS)
