"""Groups from a frame's variables and a model matrix's terms, and results that speak in them."""

import json

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix

import bgpath as bg
from bgpath.cli.main import main
from bgpath.estimators import PathRegressor

FORMULA = "y ~ site + poly(age, 3) + arm + ward + noise"
TERMS = ["Intercept", "site", "poly(age, 3)", "arm", "ward", "noise"]
GRID = {"lambdas": [0.5, 0.2, 0.02], "tol": 1e-12}


@pytest.fixture
def study():
    rng, n = np.random.default_rng(0), 150
    frame = pd.DataFrame(
        {
            "site": rng.choice(list("abcd"), n),
            "age": rng.uniform(20, 80, n),
            "arm": rng.choice(["control", "treated"], n),
            "ward": rng.choice(list("pqrst"), n),
            "noise": rng.standard_normal(n),
        }
    )
    return frame, (frame.site.map({"a": 0, "b": 3, "c": -2, "d": 0}) + frame.age / 20 + rng.standard_normal(n))


def test_some_rows_of_a_model_matrix_keep_its_terms(study):
    frame, y = study
    X = model_matrix("site + poly(age, 3) + arm:poly(noise, 2) + C(ward, contr.sum)", frame)
    whole = bg.fit_path(X, y, bg.GroupLasso(), sample_weight=np.arange(150) < 100, **GRID)
    sliced = bg.fit_path(X[:100], y[:100], bg.GroupLasso(), **GRID)
    assert sliced.groups.labels.tolist() == whole.groups.labels.tolist()
    np.testing.assert_allclose(sliced.coef.toarray(), whole.coef.toarray(), atol=1e-5)


def test_a_frames_variables_are_its_groups(study):
    frame, y = study
    path = bg.fit_path(frame, y, bg.GroupLasso(), **GRID)
    assert path.groups.labels.tolist() == list(frame)
    assert path.groups.n_features.tolist() == [4, 1, 1, 5, 1]
    assert path[0].selected_groups == ["site", "age"]
    for penalty in (bg.GroupLasso({name: name for name in frame}), bg.GroupLasso(list("edcba"))):
        np.testing.assert_allclose(
            bg.fit_path(frame, y, penalty, **GRID).predict(frame), path.predict(frame), atol=1e-5
        )


def test_weights_by_name_leave_the_other_variables_at_the_root_of_their_rank(study):
    frame, y = study
    by_name = bg.fit_path(frame, y, bg.GroupLasso(weights={"age": 0.3}), **GRID)
    in_order = bg.fit_path(frame, y, bg.GroupLasso(weights=[3**0.5, 0.3, 1, 2, 1]), **GRID)
    np.testing.assert_allclose(by_name.coef.toarray(), in_order.coef.toarray(), atol=1e-5)


@pytest.mark.parametrize("rule", ["mean", "zero", "drop"])
def test_missing_labels(study, rule):
    frame, y = study
    frame.loc[::9, "site"] = None
    model = bg.fit(frame, y, bg.GroupLasso(), lam=0.1, missing=rule)
    others = frame.assign(age=0.0, noise=0.0, arm="control", ward="p")
    assert model.converged
    assert model.group_norms[0] == pytest.approx(np.nanstd(model.predict(others)))


@pytest.mark.parametrize("output", ["pandas", "numpy", "sparse"])
def test_a_model_matrixs_terms_are_its_groups(study, output):
    frame = study[0].assign(y=study[1])
    y, X = model_matrix(FORMULA, frame, output=output)
    path = bg.fit_path(X, y, bg.GroupLasso(), **GRID)
    assert path.groups.labels.tolist() == TERMS
    assert path.feature_names == X.model_spec.column_names
    assert not path.coef[:, [0]].nnz

    other = model_matrix("C(site, contr.sum) + poly(age, 3, raw=True) + arm + C(ward, contr.helmert) + noise", frame)
    expected = bg.fit_path(other, frame.y, bg.GroupLasso(), **GRID).predict(other)
    np.testing.assert_allclose(path.predict(X.model_spec.get_model_matrix(frame[:9])), expected[:9], atol=1e-5)

    estimator = PathRegressor(bg.GroupLasso(), lam=5, penalty_factor={"ward": 0}).fit(X, y)
    assert estimator.solution_.selected_groups == ["ward"]
    assert estimator.predict(X).shape == (len(frame),)


def test_both_sides_of_a_formula_are_refused(study):
    with pytest.raises(bg.InputError, match="unpack"):
        bg.fit_path(model_matrix(FORMULA, study[0].assign(y=study[1])), study[1])


def test_tables_by_group_survive_saving(study, tmp_path):
    frame, y = study
    bg.cross_validate(frame, y, bg.GroupLasso(), folds=3, n_lambdas=12).save(tmp_path / "cv.npz")
    path = bg.load(tmp_path / "cv.npz").path
    assert path.table(by="group").group.tolist()[:2] == ["site", "age"]
    assert path.n_groups.tolist() == [len(model.selected_groups) for model in path]
    model = path.at(path.lambdas[2:4].mean())
    table = model.table(by="group").set_index("group")
    assert table.loc["site", ["n_features", "n_nonzero"]].tolist() == [4, 4]
    assert table.norm["age"] == pytest.approx(abs(model.coef[4]) * frame.age.std(ddof=0))


def test_a_sparse_groups_norms_are_of_its_standardised_coefficients_over_all_outputs():
    X, y, _ = bg.simulate(60, 12, 4, family="multigaussian")
    X *= np.arange(1, 13)
    model = bg.fit(X, y, bg.SparseGroup(np.arange(12) % 3, 0.5), family="multigaussian", lam=0.1)
    squares = ((model.coef * X.std(axis=0)) ** 2).sum(axis=0)
    np.testing.assert_allclose(model.group_norms, np.sqrt(np.bincount(np.arange(12) % 3, squares)))


def test_a_result_without_groups_says_so(study):
    path = bg.fit_path(*study, n_lambdas=3)
    assert path.groups is None
    with pytest.raises(bg.InputError, match="has no groups"):
        path.table(by="group")
    with pytest.raises(bg.InputError, match="needs a penalty with groups"):
        bg.stability_selection(*study, by="group")


def test_stability_selection_counts_groups(study, tmp_path):
    options = {"n_subsamples": 10, "max_features": 2, "penalty_factor": {"noise": 0}}
    bg.stability_selection(*study, bg.GroupLasso(), **options).save(tmp_path / "stable.npz")
    result = bg.load(tmp_path / "stable.npz")
    assert result.selected_groups == ["site", "age", "noise"]
    assert result.selected == ["site=a", "site=b", "site=c", "site=d", "age", "noise"]
    assert result.by_group.false_selections == pytest.approx(2**2 / (0.5 * 4))
    assert result.table().group.tolist() == ["site", "age", "noise"]
    assert "3 groups" in repr(result)


def test_a_sparse_group_counts_features_unless_told_otherwise(study):
    penalty = bg.SparseGroup(list(study[0]), 0.5)
    by_feature = bg.stability_selection(*study, penalty, n_subsamples=10, max_features=2)
    assert by_feature.by_group.mean_selected <= by_feature.mean_selected <= 2
    assert by_feature.by_group.probability[3] >= by_feature.probability[:4].max()
    by_group = bg.stability_selection(*study, penalty, n_subsamples=10, max_features=2, by="group")
    assert by_group.by_group.mean_selected == 2 < by_group.mean_selected


def test_plots_have_a_line_for_each_group(study):
    from matplotlib.figure import Figure

    path = bg.fit_path(*study, bg.GroupLasso(), n_lambdas=10)
    ax = path.plot(Figure().subplots(), by="group")
    assert {text.get_text() for text in ax.texts} == set(study[0])
    np.testing.assert_allclose(ax.lines[1].get_ydata(), path.group_norms.toarray()[:, 0])
    result = bg.stability_selection(*study, bg.GroupLasso(), n_subsamples=4, max_features=2)
    assert result.plot(Figure().subplots()).get_title().startswith("2 stable groups")


def test_the_command_line_takes_its_groups_from_the_file(study, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame, y = study
    frame.assign(y=y).to_csv("study.csv", index=False)
    command = ["fit", "study.csv", "--target", "y", "--penalty", "group-lasso"]
    assert main([*command, "--lambda", "0.3", "--json"]) == 0
    groups = pd.DataFrame(json.loads(capsys.readouterr().out)["model"]["groups"])
    expected = bg.fit(frame, y, bg.GroupLasso(), lam=0.3).table(by="group")
    pd.testing.assert_frame_equal(groups, expected, atol=1e-4)
    assert main([*command, "--out", "fit.npz"]) == 0
    assert main(["plot", "fit.npz", "--by", "group", "--out", "groups.png"]) == 0
    assert main(["show", "fit.npz", "--step", "20"]) == 0
    assert "4 of 4" in capsys.readouterr().out
