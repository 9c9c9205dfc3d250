"""Fit a least-squares case from its sums of products alone, and judge the gaps on its rows."""

import warnings

import numpy as np

import bgpath as bg
from tests.campaign import verdicts
from tests.campaign.folds import NOT_JUDGED
from tests.support.catalogue import name_of
from tests.support.sums import sums_of

_OF_ROWS = ("family", "sample_weight", "offset")


def _from_sums(case):
    options = case.options
    y = case.y - options.get("offset", 0)
    sums = sums_of(case.X, y, options.get("sample_weight"), centred=options.get("fit_intercept", True))
    options = {name: value for name, value in options.items() if name not in _OF_ROWS}
    with warnings.catch_warnings():
        warnings.simplefilter("error", bg.RoundingWarning)
        return bg.fit_path_gram(**sums, penalty=case.penalty, **options, **case.settings)


def verdict(case):
    """As for a fit on the rows, or NOT_JUDGED for another family, or a penalty that needs the rows."""
    if name_of(case.options["family"]) not in ("gaussian", "multigaussian"):
        return NOT_JUDGED
    if case.penalty.needs_pilot:
        return NOT_JUDGED
    return verdicts.verdict(case._replace(X=np.asarray(case.X, float)), _from_sums)
