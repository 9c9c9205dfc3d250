"""On a file on disk, responses, outputs, folds and subsamples share each pass, and get the same answers."""

import threading

import numpy as np
import pytest

import bgpath as bg
from bgpath._fitting import driver
from tests.support.genotypes import write_plink
from tests.support.oracles import assert_same_path
from tests.support.reads import counted_npy, counted_plink

N, D, MOST = 400, 12_000, 45
KINDS = ["row-major", "column-major", "plink"]
pytestmark = pytest.mark.filterwarnings("ignore:the best score is at the last lambda")


def _responses(X, count):
    """Each depends on ten columns of its own."""
    rng = np.random.default_rng(1)
    signal = np.column_stack([X[:, rng.choice(X.shape[1], 10, replace=False)].sum(axis=1) for _ in range(count)])
    return signal / signal.std(axis=0) + rng.standard_normal(signal.shape) / 2


def _stored(kind, n, d, folder):
    """X, its design on disk, and what counts the reads of the file."""
    if kind == "plink":
        return write_plink(folder / "X.bed", n, d), *counted_plink(folder / "X.bed")
    X = np.random.default_rng(0).standard_normal((n, d))
    np.save(folder / "X.npy", np.asarray(X, order="C" if kind == "row-major" else "F"))
    return X, *counted_npy(folder / "X.npy", X.nbytes // 5)


@pytest.mark.parametrize("kind", KINDS)
def test_many_fits_take_at_most_twice_the_passes_of_one(kind, tmp_path):
    X, design, file = _stored(kind, N, D, tmp_path)
    Y = _responses(X, 20)

    def passes(fit):
        file.passes = 0.0
        paths = fit()
        assert all(path.n_nonzero[-1] > MOST / 2 and path.converged.all() for path in paths)
        assert sum(path.work.passes for path in paths) == pytest.approx(file.passes)
        return file.passes

    one = passes(lambda: [bg.fit_path(design, Y[:, 0], max_features=MOST)])
    assert 2 <= one <= 7
    assert passes(lambda: bg.fit_paths(design, Y, max_features=MOST)) <= 2 * one
    assert passes(lambda: [bg.cross_validate(design, Y[:, 0], max_features=MOST).path]) <= 2 * one
    assert passes(lambda: [bg.fit_path(design, Y, family="multigaussian", max_features=MOST)]) <= 2 * one
    file.passes = 0.0
    bg.stability_selection(design, Y[:, 0], n_subsamples=20, max_features=MOST // 3)
    assert file.passes <= 3 * one


CASES = {
    "ended by max_features": {"max_features": 12},
    "extended": {"n_lambdas": 8, "keep_predictions": True},
    "relaxed": {"relax": [0.5, 1], "n_lambdas": 8, "lambda_min_ratio": 0.1, "max_features": 25},
    "two penalties": {"penalty": [bg.L1(), bg.ElasticNet(0.5)], "n_lambdas": 10, "max_features": 20},
}


@pytest.mark.filterwarnings("ignore::bgpath.SelectionWarning")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", KINDS)
def test_cross_validation_in_lock_step_equals_that_in_memory(kind, case, tmp_path):
    X, design, _ = _stored(kind, 80, 200, tmp_path)
    y = X[:, :3].sum(axis=1) if case == "extended" else _responses(X, 1)[:, 0]
    options = CASES[case] | {"folds": 4, "tol": 1e-12}
    shared, apart = bg.cross_validate(design, y, **options), bg.cross_validate(X, y, **options)
    assert case != "extended" or len(shared.lambdas) > 8
    for first, second in zip((shared, *shared.rivals), (apart, *apart.rivals), strict=True):
        assert_same_path(first.path, second.path)
        np.testing.assert_allclose(first.error, second.error, rtol=1e-5, atol=1e-8)
    if case == "extended":
        np.testing.assert_allclose(shared.predictions, apart.predictions, atol=1e-5)


@pytest.fixture
def small(tmp_path):
    X, design, file = _stored("plink", 80, 600, tmp_path)
    return X, design, file, _responses(X, 6)


def test_stability_selection_in_lock_step_equals_that_in_memory(small):
    X, design, _, Y = small
    shared, apart = (bg.stability_selection(each, Y[:, 0], n_subsamples=10, max_features=6) for each in (design, X))
    assert shared.probability.any()
    np.testing.assert_array_equal(shared.probability, apart.probability)


def test_a_repeat_gives_the_same_bits_and_counts(small):
    _, design, _, Y = small
    first, *others = (bg.cross_validate(design, Y[:, 0], max_features=15, n_threads=2) for _ in range(4))
    for other in others:
        np.testing.assert_array_equal(other.error, first.error)
        assert other.path.work == first.path.work


@pytest.mark.parametrize("at_once", [1, 2, 4])
def test_with_little_memory_fewer_fits_go_together(small, at_once, monkeypatch):
    _, design, file, Y = small
    expected = bg.fit_paths(design, Y, max_features=15), bg.cross_validate(design, Y[:, 0], max_features=15)
    together, file.passes = file.passes, 0.0
    design.shared_memory = at_once * 4_500_000
    assert driver.fits_in_lock_step(design, driver.FitSize(1, 15, True)) == at_once
    for path, other in zip(bg.fit_paths(design, Y, max_features=15), expected[0], strict=True):
        np.testing.assert_allclose(path.deviance_ratio, other.deviance_ratio, atol=1e-4)
    np.testing.assert_allclose(bg.cross_validate(design, Y[:, 0], max_features=15).error, expected[1].error, rtol=1e-3)
    assert file.passes > together


def test_fits_go_one_by_one_if_no_thread_can_start(small, monkeypatch):
    _, design, _, Y = small
    expected = bg.cross_validate(design, Y[:, 0], max_features=15, n_threads=1)
    start, allowed = threading.Thread.start, iter(range(3))

    def limited(thread):
        if thread.name == "bgpath-fit" and next(allowed, None) is None:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    np.testing.assert_allclose(bg.cross_validate(design, Y[:, 0], max_features=15, n_threads=1).error, expected.error)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_interrupted_pass_ends_every_fit(small, error, monkeypatch):
    _, design, _, Y = small
    answer, calls = design.answer, []

    def interrupted(requests, threads):
        calls.append(len(requests))
        if len(calls) == 3:
            raise error
        return answer(requests, threads)

    monkeypatch.setattr(design, "answer", interrupted)
    with pytest.raises(error):
        bg.fit_paths(design, Y)
    for thread in threading.enumerate():
        if thread.name == "bgpath-fit":
            thread.join(60)
            assert not thread.is_alive()
    assert len(calls) == 3
