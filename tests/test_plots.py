from dataclasses import replace
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import bgpath as bg
from bgpath import plots
from tests.catalogue import PENALTIES, example_penalty, regression

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _drawn():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def _curves(ax):
    return {tuple(line.get_ydata()) for line in ax.lines}


def test_a_path_shows_every_feature_and_names_the_first(wide):
    path = bg.fit_path(*wide, n_lambdas=30)
    names = tuple(f"$\\gene_{j}$" for j in range(120))  # as mathematics, these would not parse
    ax = replace(path, feature_names=names).plot(labels=12)
    coef = path.coef.toarray()
    assert {tuple(column) for column in coef.T if column.any()} <= _curves(ax)
    assert len(ax.texts) == 12
    assert ax.texts[0].get_text() == names[path[1].support[0]]
    ax.figure.canvas.draw()
    assert not any(a.overlaps(b) for a, b in combinations(map(Text.get_window_extent, ax.texts), 2))


@pytest.mark.parametrize("options", [{"lambdas": [1, 0.1, 0]}, {"lambdas": [0.1]}, {"lambdas": [1e9, 1e8]}])
@pytest.mark.parametrize("against", ["lambda", "tau", "deviance"])
def test_awkward_paths(narrow, options, against):
    path = bg.fit_path(*narrow, **options)
    assert len(path.plot(against=against, labels=12).texts) == path.n_nonzero.max()


def test_each_class_has_its_axes():
    path = bg.fit_path(*regression(60, 12, family="multinomial"), family="multinomial", n_lambdas=5)
    assert [ax.get_ylabel() for ax in path.plot()] == [f"coefficient for {label}" for label in range(3)]
    mine = pyplot.subplots()[1]
    assert path.plot(mine, of_class=2) is mine
    with pytest.raises(bg.InputError, match="give of_class"):
        path.plot(mine)


def test_a_curve_shows_its_rivals_and_both_lambdas(wide):
    cv = bg.cross_validate(*wide, [bg.L1(), bg.ElasticNet(0.5)], folds=3, n_lambdas=10)
    ax = cv.plot()
    assert {tuple(each.mean) for each in cv.candidates} <= _curves(ax)
    assert {(cv.lambda_min,) * 2, (cv.lambda_1se,) * 2} <= {tuple(line.get_xdata()) for line in ax.lines}


def test_stability_paths_name_the_stable_features():
    result = bg.stability_selection(*bg.simulate(100, 100, 3, snr=10)[:2], n_subsamples=10)
    assert {text.get_text() for text in result.plot().texts} == set(result.selected) != set()


def test_penalty_shapes():
    _, ball = plots.penalties(bg.L1(), bg.ElasticNet(0), *(example_penalty(name, 4) for name in PENALTIES), d=4)
    diamond, circle = (line.get_xydata() for line in ball.lines[:2])
    np.testing.assert_allclose([np.abs(diamond).sum(axis=1), np.hypot(*circle.T)], 1, rtol=1e-5)
