"""The families' own options on the command line and in batches."""

import numpy as np
import pytest

import bgpath as bg

FIT = "fit x.csv --response traits.csv --lambda 0.02 --out m.npz --json"


@pytest.mark.parametrize(
    ("options", "target", "family"),
    [
        ("gamma", "time", "gamma"),
        ("tweedie --power 1.2", "count", bg.Tweedie(1.2)),
        ("negative-binomial --theta 3", "count", bg.NegativeBinomial(3)),
        ("negative_binomial", "count", "negative_binomial"),
        ("huber --delta 0.5", "y", bg.Huber(0.5)),
        ("huber", "y", "huber"),
    ],
    ids=str,
)
def test_a_family_fits_reports_its_options_and_predicts(bgpath, study, options, target, family):
    X, traits = study
    expected = bg.fit(X, traits[target], lam=0.02, family=family)
    report = bgpath(f"{FIT} --target {target} --family {options}").json
    for name, value in expected.family_object.options().items():
        assert report.get(name) == pytest.approx(value)
    np.testing.assert_allclose(bgpath("predict m.npz x.csv").frame.iloc[:, 1], expected.predict(X), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "names", "family"),
    [
        ("multinomial --target count,died --target w", ["count", "died", "w"], "multinomial"),
        ("binomial --target count,died --positive count", ["count", "died"], bg.Binomial("count")),
    ],
    ids=str,
)
def test_counts_of_classes(bgpath, study, options, names, family):
    X, traits = study
    expected = bg.fit(X, traits[names], lam=0.02, family=family)
    assert bgpath(f"{FIT} --counts --family {options}").json["classes"] == expected.classes.tolist()
    predicted = bgpath("predict m.npz x.csv").frame.iloc[:, 1:]
    np.testing.assert_allclose(predicted.squeeze(), expected.predict(X), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--power 1.5", "--power is for --family tweedie"),
        ("--family huber --theta 0", "--theta is for --family negative_binomial"),
        ("--family tweedie --power 3", "power must be at least 1 and at most 2"),
        ("--family huber --delta 0", "delta must be above 0"),
        ("--counts", "--counts is for --family binomial or multinomial"),
        ("--family binomial --counts", "a column for each class"),
        ("--family gamma", "positive for the Gamma family"),
    ],
)
def test_refusals(bgpath, study, options, message):
    assert message in bgpath(f"{FIT} --target count {options}", status=2).err


def test_a_batch(batch):
    common = 'data = "x.csv"\nresponse = "traits.csv"\nlam = 0.02\n'
    jobs = {
        "claims": 'target = "count"\nfamily = "tweedie"\npower = 1.2',
        "shares": 'target = "count,died"\nfamily = "multinomial"\ncounts = true',
    }
    text = "".join(f'[[job]]\nname = "{name}"\n{common}{own}\n' for name, own in jobs.items())
    assert list(batch(text)) == list(jobs)
