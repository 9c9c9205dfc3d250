"""Validate a case, stopped at each checkpoint and resumed, and judge its path as a fit to the training rows."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import bgpath as bg
from tests.campaign import verdicts
from tests.campaign.cases import STORES
from tests.campaign.folds import NOT_JUDGED
from tests.selection.interruptions import in_stages

_NEAR_TIE = 1e-3  # of two scores, between which the tolerance may decide


def _validated(case, held_out):
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore", bg.SelectionWarning)
        X = STORES[case.store](case.X)
        fit = partial(bg.validate, X, case.y, case.penalty, validation=held_out, patience=2)
        whole = fit(**case.options, **case.settings)
        if whole.skipped:  # a row overflows, so every call starts again
            return whole.path
        resumed, _ = in_stages(partial(fit, checkpoint=Path(folder) / "so-far.npz", **case.options, **case.settings))
    count = min(len(whole.path), len(resumed.path))
    np.testing.assert_array_equal(resumed.lambdas[:count], whole.lambdas[:count])
    if whole.converged.all():
        ratios = resumed.path.deviance_ratio[:count], whole.path.deviance_ratio[:count]
        np.testing.assert_allclose(*ratios, atol=_NEAR_TIE, err_msg="the resumed path differs")
        if np.allclose(resumed.mean[:count], whole.mean[:count], rtol=1e-9):  # or else the solutions are not unique
            assert (len(resumed.path), resumed.path.stop_reason) == (len(whole.path), whole.path.stop_reason)
    return resumed.path


def verdict(case):
    """One of `verdicts.SOUND`, NOT_JUDGED, or a fault and its details."""
    held_out = np.arange(len(case.X)) % 4 == 1
    weights = np.broadcast_to(case.options.get("sample_weight", 1.0), len(case.X))
    if not (weights * held_out).any() or not (weights * ~held_out).any():
        return NOT_JUDGED
    training = case._replace(options=case.options | {"sample_weight": weights * ~held_out})
    found = verdicts.verdict(training, lambda _: _validated(case, held_out))
    return NOT_JUDGED if "offset needs a column for each class" in found else found  # one is only held out
