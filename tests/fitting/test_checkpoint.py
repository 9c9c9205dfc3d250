import os
import signal
from functools import partial

import numpy as np
import pandas as pd
import pytest

import bgpath as bg
from bgpath._fitting import checkpoint
from tests.selection.interruptions import in_stages, status_of_child, stopped_after
from tests.support.catalogue import ALL_PENALTIES, MODELS, STORAGES, example_options, example_penalty, regression
from tests.support.oracles import assert_same_path, certify

GRID = {"n_lambdas": 40, "lambda_min_ratio": 0.1, "tol": 1e-11}
pytestmark = [pytest.mark.usefixtures("screened"), pytest.mark.filterwarnings("ignore:.*lambda_min_ratio ends")]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "so-far.npz"


def _resumed_as_whole(file, X, y, penalty=None, **options):
    """The path after a stop at every checkpoint, which must be that of one go."""
    fit = partial(bg.fit_path, X, y, penalty or bg.L1(), **GRID | options)
    path, n_stops = in_stages(partial(fit, checkpoint=file))
    whole = fit()
    assert n_stops >= 2
    assert path.stop_reason == whole.stop_reason
    np.testing.assert_array_equal(path.lambdas, whole.lambdas)
    assert_same_path(path, whole, 1e-4)
    for name in ("deviance_ratio", "tau", "degrees_of_freedom"):
        np.testing.assert_allclose(getattr(path, name), getattr(whole, name), rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(path.schema.used, whole.schema.used)
    assert path.family_object == whole.family_object
    return path, whole


@pytest.mark.parametrize("family", [*MODELS, "huber", "negative_binomial"])
def test_every_family_with_every_option(file, family):
    X, y = regression(80, 30, family=family)
    options = example_options("everything", 80, 30, family)
    path, whole = _resumed_as_whole(file, X, y, n_lambdas=12, **options)
    certify(path, X, y, every=4, **options | {"family": path.family_object if isinstance(family, str) else family})
    if whole.baseline is not None:
        np.testing.assert_allclose(path.survival(X, [1], offset=0), whole.survival(X, [1], offset=0), atol=1e-5)


@pytest.mark.parametrize("name", ALL_PENALTIES)
def test_every_penalty(file, wide, name):
    penalty = example_penalty(name, 120)
    path, _ = _resumed_as_whole(file, *wide, penalty, n_lambdas=30)
    certify(path, *wide, penalty, every=10)


def test_a_concave_penalty_comes_to_the_same_stationary_points_and_its_file_never_shrinks(file):
    X, y = regression(200, 3000, support=40, shared=0.5, seed=3)  # on which a warm start finds others
    fit = partial(bg.fit_path, X, y, bg.MCP(), max_features=60, n_lambdas=60, n_threads=1)
    with stopped_after(6):
        fit(checkpoint=file)
    done = len(bg.load(file))
    with stopped_after(None) as saved:
        path = fit(checkpoint=file)
    assert len(saved[0].latest) > done
    assert (path.coef != fit().coef).nnz == 0


@pytest.mark.parametrize("options", [{"relax": 1}, {"relax": 0.5, "lambda_min_ratio": 1e-3}, {"max_features": 12}])
def test_relaxed_paths_and_early_ends(file, wide, options):
    _resumed_as_whole(file, *wide, bg.ElasticNet(0.8), **options)


def test_the_gram_mode_and_a_lambda_of_zero(file, tmp_path):
    X, y = regression(1200, 10)
    _resumed_as_whole(file, X, y, n_lambdas=300)
    _resumed_as_whole(tmp_path / "other.npz", X, y, lambdas=[1, 0.1, 0])


@pytest.mark.parametrize("storage", STORAGES)
def test_any_storage_of_the_same_values_resumes(file, wide, storage, tmp_path):
    X, y = wide
    with stopped_after(2):
        bg.fit_path(X, y, checkpoint=file, **GRID)
    done = len(bg.load(file))
    new = []
    path = bg.fit_path(STORAGES[storage](X, tmp_path), y, checkpoint=file, callback=new.append, n_threads=1, **GRID)
    assert 0 < len(new) == len(path) - done
    assert_same_path(path, bg.fit_path(X, y, **GRID), 1e-4)


def test_the_file_is_the_path_so_far_and_then_the_whole_path(file, wide):
    X, y = wide
    fit = partial(bg.fit_path, X, y, bg.ElasticNet(0.5), checkpoint=file, **GRID)
    with stopped_after(2):
        fit()
    so_far = bg.load(file)
    assert so_far.stop_reason == "unfinished"
    assert "unfinished" in repr(so_far)
    assert np.isnan(so_far.degrees_of_freedom).all()  # and not a count, which would be wrong
    whole = fit()
    np.testing.assert_array_equal(so_far.predict(X), whole.head(len(so_far)).predict(X))
    assert bg.load(file).stop_reason == "grid"
    content = file.read_bytes()
    again = fit()
    assert (again.work.rounds, file.read_bytes()) == (0, content)
    np.testing.assert_array_equal(again.degrees_of_freedom, whole.degrees_of_freedom)


def _with(array, place, value):
    changed = array.copy()
    changed[place] = value
    return changed


X, Y = regression(40, 30)
OTHER_FITS = {
    "X": {"X": X[:39], "y": Y[:39]},
    "the values in X": {"X": _with(X, (3, 7), X[3, 7] + 1e-3)},
    "the values in X ": {"X": _with(X, ([0, 1], 7), X[[1, 0], 7])},
    "the values in X  ": {"X": X[:, ::-1]},
    "the values in X   ": {"X": X * 2},
    "the names in X": {"X": pd.DataFrame(X).add_prefix("x")},
    "y": {"y": _with(Y, 0, Y[0] + 1e-12)},
    "penalty": {"penalty": bg.WeightedL1(_with(np.ones(30), 29, 1.001))},
    "family": {"family": "huber"},
    "the weights of the rows": {"sample_weight": np.arange(40)},
    "offset": {"offset": np.ones(40)},
    "penalty_factor": {"penalty_factor": 2},
    "lower": {"lower": 0},
    "standardize": {"standardize": False},
    "fit_intercept": {"fit_intercept": False},
    "tol": {"tol": 1e-6},
    "n_lambdas": {"n_lambdas": 6},
    "lambdas": {"lambdas": [1]},
    "relax": {"relax": 1},
    "max_features": {"max_features": 3},
}


@pytest.mark.parametrize("name", OTHER_FITS)
def test_another_fits_checkpoint_is_refused_by_name_and_left_alone(file, name):
    arguments = {"X": X, "y": Y, "penalty": bg.WeightedL1(np.ones(30)), "n_lambdas": 5, "checkpoint": file}
    bg.fit_path(**arguments)
    content = file.read_bytes()
    with pytest.raises(bg.InputError, match=f"another fit, which differs in {name.strip()};"):
        bg.fit_path(**arguments | OTHER_FITS[name])
    assert file.read_bytes() == content


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"penalty": bg.MCP(3)}, {"penalty": bg.MCP(4)}),
        ({"penalty": bg.Adaptive(1)}, {"penalty": bg.Adaptive(1, bg.ElasticNet(0))}),
        ({"penalty": bg.GroupLasso(np.arange(30) // 3)}, {"penalty": bg.GroupLasso(np.arange(30) % 10)}),
        ({"penalty": bg.Composed.power(bg.L1(), 2)}, {"penalty": bg.Composed.power(bg.L1(), 3)}),
        ({"family": bg.Huber(1)}, {"family": bg.Huber(2)}),
        ({"family": bg.Huber(1)}, {"family": bg.Huber()}),
    ],
)
def test_parameters_that_no_name_shows_are_compared_too(file, first, second):
    bg.fit_path(X, Y, n_lambdas=3, checkpoint=file, **first)
    with pytest.raises(bg.InputError, match="another fit"):
        bg.fit_path(X, Y, n_lambdas=3, checkpoint=file, **second)


def test_a_file_that_is_no_checkpoint_is_never_replaced(file, tmp_path):
    bg.fit_path(X, Y, n_lambdas=3, checkpoint=file)
    whole = file.read_bytes()
    bg.load(file).save(file)
    np.savez(tmp_path / "arrays.npz", header=np.arange(3))
    for content in (b"", b"notes", whole[:-40], file.read_bytes(), (tmp_path / "arrays.npz").read_bytes()):
        file.write_bytes(content)
        with pytest.raises(bg.InputError, match="not a checkpoint"):
            bg.fit_path(X, Y, n_lambdas=3, checkpoint=file)
        assert file.read_bytes() == content
    file.unlink()
    with pytest.raises(bg.InputError, match="not a checkpoint"):  # nor one that appears meanwhile
        bg.fit_path(X, Y, checkpoint=file, callback=lambda _: file.write_bytes(b"notes"))
    assert file.read_bytes() == b"notes"
    for name, message in ((True, "name of a file"), (tmp_path, "not a regular"), (tmp_path / "no" / "a", "no folder")):
        with pytest.raises(bg.InputError, match=message):
            bg.fit_path(X, Y, checkpoint=name)


def test_the_cost_of_writing_stays_linear(file, monkeypatch):
    monkeypatch.setattr(checkpoint, "_FREE_VALUES", 0)
    with stopped_after(None) as saved:
        path = bg.fit_path(X, Y, n_lambdas=5000, lambda_min_ratio=0.1, checkpoint=file)
    sizes = [each.latest.coef.nnz for each in saved]
    assert sizes[-1] == path.coef.nnz
    assert sum(sizes) <= 9 * sizes[-1]
    assert len(sizes) > 15


def test_ctrl_c_carries_the_finished_lambdas(wide):
    def interrupt(solution):
        if len(solution.support):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        bg.fit_path(*wide, callback=interrupt, **GRID)
    path = caught.value.path
    assert 1 < len(path) < 40
    assert f"{len(path)} finished lambdas" in caught.value.__notes__[0]
    assert_same_path(path, bg.fit_path(*wide, **GRID).head(len(path)))


@pytest.mark.parametrize("on_disk", [False, True])
def test_many_responses_have_a_file_each(wide, tmp_path, on_disk):
    X, y = wide
    stored = STORAGES["streamed from disk"](X, tmp_path) if on_disk else X
    fit = partial(bg.fit_paths, stored, np.c_[y, y + X[:, 0], X[:, 1] + X[:, 2] ** 2], **GRID)
    paths, n_stops = in_stages(partial(fit, checkpoint=tmp_path / "traits"), 2)
    assert n_stops >= 2
    for place, (path, whole) in enumerate(zip(paths, fit(), strict=True)):
        assert_same_path(path, whole, 1e-4)
        assert len(bg.load(tmp_path / "traits" / f"{place}.npz")) == len(path)


@pytest.mark.parametrize(
    ("snr", "options"),
    [
        (1, {}),
        (1, {"penalty": [bg.Adaptive(), bg.MCP()], "relax": [0, 1]}),
        (1, {"relax": 1}),
        (1e5, {"n_lambdas": 20}),
    ],
)
def test_validation_resumes_to_the_same_result(file, snr, options):
    X, y, _ = bg.simulate(150, 200, 5, snr=snr)
    fit = partial(bg.validate, X, y, tol=1e-12, **options)
    result, n_stops = in_stages(partial(fit, checkpoint=file))
    assert n_stops >= 2
    for candidate, whole in zip(result.candidates, fit().candidates, strict=True):
        assert candidate.path.stop_reason == whole.path.stop_reason
        assert_same_path(candidate.path, whole.path, 1e-4)
        np.testing.assert_allclose([candidate.mean, candidate.se], [whole.mean, whole.se], rtol=1e-3)
    for name, other in (("validation", {"seed": 1}), ("patience", {"patience": 6}), ("metric", {"metric": "mae"})):
        with pytest.raises(bg.InputError, match=f"differs in {name}"):
            fit(checkpoint=file, **other)


@pytest.mark.skipif(os.name != "posix", reason="it needs SIGKILL")
def test_a_process_that_is_killed_mid_path_is_resumed(tmp_path):
    program = """
import os, signal
import bgpath as bg
def die(solution):
    if len(solution.support) > 3:
        os.kill(os.getpid(), signal.SIGKILL)
bg.fit_path(*bg.simulate(300, 6000)[:2], tol=1e-11, checkpoint="so-far.npz", callback=die)
"""
    assert status_of_child(program, tmp_path) == -signal.SIGKILL
    X, y, _ = bg.simulate(300, 6000)
    done = len(bg.load(tmp_path / "so-far.npz"))
    new = []
    path = bg.fit_path(X, y, tol=1e-11, checkpoint=tmp_path / "so-far.npz", callback=new.append)
    assert 1 < done == len(path) - len(new) < len(path)
    assert_same_path(path, bg.fit_path(X, y, tol=1e-11), 1e-4)
    certify(path, X, y, every=30, tol=1e-11)
