import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bgpath as bg
from bgpath.cli.penalties import parse_penalty
from tests.support.genotypes import write_plink
from tests.support.oracles import assert_same_path

SECOND = "x.csv --response traits.csv --n-lambdas 8 --lambda-min-ratio 0.1 --tol 1e-11 --out fit.npz"
GRID = {"n_lambdas": 8, "lambda_min_ratio": 0.1, "tol": 1e-11}


def test_help_loads_nothing_heavy():
    program = """if True:
        import sys
        from bgpath.cli.main import main
        try:
            main(["fit", "--help"])
        finally:
            assert not {"numba", "numpy", "scipy", "pandas"} & set(sys.modules)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "logistic:alpha=X" in done.stdout


def test_simulate_then_fit(bgpath):
    bgpath("simulate --out s.npz -n 30 -d 50 --seed 4")
    shown = bgpath("fit s.npz --penalty Logistic:alpha=2 --out fit.npz --json").json
    X, y, _ = bg.simulate(30, 50, seed=4)
    expected = bg.fit_path(X, y, bg.Logistic(2))
    assert_same_path(bg.load("fit.npz"), expected)
    assert shown["n_nonzero"] == expected.n_nonzero.tolist()


@pytest.mark.parametrize(
    ("line", "target", "options"),
    [
        ("--weights w --offset known", "y", lambda t: {"sample_weight": t.w, "offset": t.known}),
        ("--no-intercept --no-standardize", "y", lambda t: {"fit_intercept": False, "standardize": False}),
        ("--lower 0 --upper 0.5 --max-features 3", "y", lambda t: {"lower": 0, "upper": 0.5, "max_features": 3}),
        ("--target ill --family binomial", "ill", lambda t: {"family": "binomial"}),
        ("--target count --family Poisson", "count", lambda t: {"family": "poisson"}),
        (
            "--target time --event died --strata site --ties breslow --family cox",
            ["time", "died"],
            lambda t: {"family": bg.Cox("breslow", t.site.to_numpy(str))},
        ),
    ],
)
def test_options_reach_the_solver_with_rows_matched_by_id(bgpath, study, line, target, options):
    X, traits = study
    bgpath(f"fit {SECOND} {line}")
    assert_same_path(bg.load("fit.npz"), bg.fit_path(X.to_numpy(), traits[target], **GRID, **options(traits)))


@pytest.mark.parametrize(
    ("line", "goal"),
    [
        ("--k 3", {"k": 3}),
        ("--tau 2", {"tau": 2}),
        ("--lambda 0.3 --relax 0.5", {"lam": 0.3, "relax": 0.5}),
        ("--lambda theory --sigma 1", {"lam": "theory", "sigma": 1}),
    ],
)
def test_a_single_model(bgpath, study, line, goal):
    assert "At lambda" in bgpath(f"fit data.csv {line} --out fit.npz").out
    expected = bg.fit(study[0], study[1].y, **goal)
    assert len(expected.support)
    np.testing.assert_allclose(bg.load("fit.npz").coef, expected.coef, atol=1e-6)


def test_values_by_feature_come_by_name_or_in_order(bgpath, study):
    X, traits = study
    Path("factors.csv").write_text("feature;factor\nC;0\na;2,5\n")
    np.savetxt("weights.txt", np.arange(1.0, 9))
    bgpath(f"fit {SECOND} --penalty-factor factors.csv --penalty weighted-l1:weights=weights.txt")
    penalty, factors = bg.WeightedL1(np.arange(1.0, 9)), [2.5, 1, 0, 1, 1, 1, 1, 1]
    assert_same_path(bg.load("fit.npz"), bg.fit_path(X.to_numpy(), traits.y, penalty, penalty_factor=factors, **GRID))


GROUPS, PIECES = list("qqpprrrp"), np.array([np.arange(1.0, 9), np.full(8, 4)])


@pytest.mark.parametrize(
    ("spelling", "penalty"),
    [
        ("l1-plus-lp:alpha=0.5,p=3", bg.L1PlusLp(0.5, 3)),
        ("SLOPE:q=0.2", bg.SortedL1.bh(8, 0.2)),
        ("oscar:ratio=0.1", bg.SortedL1.oscar(8, 0.1)),
        ("sorted_l1:weights=ranks.npy", bg.SortedL1(np.arange(8.0, 0, -1))),
        ("max-linear:V=V.csv", bg.MaxLinear(PIECES)),
        ("group-lasso:groups=groups.csv,group_weights=sizes.tsv", bg.SparseGroup(GROUPS, 0, [1, 2, 3])),
        ("sparse-group:groups=groups.csv,l1_ratio=0.3", bg.SparseGroup(GROUPS, 0.3)),
        ("logistic:alpha=2,power=1.5", bg.Composed.power(bg.Logistic(2), 1.5)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_coupled_penalties_and_their_files(bgpath, study, spelling, penalty):
    X, traits = study
    np.save("ranks.npy", np.arange(8.0, 0, -1))
    pd.DataFrame(PIECES, columns=X.columns).iloc[:, ::-1].to_csv("V.csv", index=False)
    pd.Series(GROUPS, X.columns, name="pathway").iloc[::-1].to_csv("groups.csv")
    Path("sizes.tsv").write_text("group\tweight\nr\t3\np\t1\nq\t2\n")
    bgpath(f"fit {SECOND} --penalty {spelling}")
    assert_same_path(bg.load("fit.npz"), bg.fit_path(X.to_numpy(), traits.y, penalty, **GRID))


def test_a_penalty_from_a_script(tmp_path):
    (tmp_path / "own.py").write_text("import bgpath\npenalty = bgpath.Arctan(1, 2)\n")
    assert repr(parse_penalty("python:script=own.py", 3, folder=tmp_path)) == repr(bg.Arctan(1, 2))


def test_rows_without_a_response_are_left_out_only_on_request(bgpath, study):
    X, traits = study
    traits.loc["s5", "y"] = np.nan
    traits.drop("s9").to_csv("traits.csv")
    assert "lacks 1 of the samples in x.csv, such as 's9'" in bgpath(f"fit {SECOND}", 2).err
    assert "left out 2 of 60" in bgpath(f"fit {SECOND} --missing drop").err
    X, y = X.drop(["s5", "s9"]).to_numpy(), traits.y.drop(["s5", "s9"])
    assert_same_path(bg.load("fit.npz"), bg.fit_path(X, y, **GRID))


def test_plink_with_a_phenotype_file(bgpath):
    X = write_plink(Path("set.bed"), 40, 30, fid=[f"f{i // 2}" for i in range(40)], iid=["a", "b"] * 20)
    y = X[:, 3] + np.cos(np.arange(40))
    lines = [f"f{i // 2} {'ab'[i % 2]} {y[i] if i else -9}" for i in reversed(range(40))]
    Path("height.txt").write_text("\n".join(["#FID IID height", *lines]))
    bgpath("fit set.bed --response height.txt --missing mean --tol 1e-12 --out fit.npz")
    assert_same_path(bg.load("fit.npz"), bg.fit_path(X[1:], y[1:], tol=1e-12))


@pytest.mark.filterwarnings("default::bgpath.ConvergenceWarning")
def test_an_unconverged_path_is_saved_and_flagged(bgpath, study):
    assert "bgpath: warning:" in bgpath("fit data.csv --tol 1e-30 --n-lambdas 3 --out fit.npz", 3).err
    assert len(bg.load("fit.npz")) == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nothing.csv", "there is no file nothing.csv"),
        ("x.csv", "--target"),
        ("x.csv --response traits.csv --target cont", "did you mean 'count'"),
        ("x.csv --response traits.csv --target ill", "is not a number; correct it, or give --family binomial"),
        ("x.csv --response traits.csv --target kind", "is not a number; correct it, or give --family multinomial"),
        ("data.csv --response traits.csv", "would predict itself"),
        ("data.csv --drop z", "no column 'z'"),
        ("data.csv --penalty logistic", "needs alpha"),
        ("data.csv --penalty logistic:alpha=0,5", "must be a number"),
        ("data.csv --penalty logistic:alpha=-1", "alpha must be above 0"),
        ("data.csv --penalty bridge", "no penalty 'bridge'"),
        ("data.csv --lambda 1 --n-lambdas 3", "cannot be combined"),
        ("data.csv --penalty-factor 0 --max-features 1", "the path is empty"),
        ("data.csv --event a", "for --family cox"),
        ("data.csv --family cox", "--event"),
        ("data.csv --out data.csv", "will not write"),
        ("data.csv --out no/fit.npz", "no folder"),
        ("data.csv --memory-limit lots", "not a size"),
    ],
)
def test_bad_input_is_status_2_with_its_cause(bgpath, study, line, cause):
    ran = bgpath(f"fit {line}", 2)
    assert cause in ran.err
    assert not ran.out


def test_users_text_stays_text(bgpath, study):
    X, traits = study
    names = ["=cmd()", "+1+1", "@x", "-a", "\x1b[31m", 'say "a;=b"', "1", "é"]
    X.set_axis(names, axis=1).assign(y=traits.y).to_csv("odd.csv")
    assert "\x1b" not in bgpath("fit odd.csv --lambda 1e-5 --coefficients c.csv").out
    written = set(pd.read_csv("c.csv").feature)
    assert written == {"(intercept)", *(f"'{name}" for name in names[:4]), *names[4:]}


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["1", "2", "3 kg"], "--target t"),
        (["no", "yes", "no"], "--target a --weights t"),
        (["no", "yes", "no"], "--target t --family cox --event a"),
    ],
)
def test_no_family_is_suggested_where_none_would_help(bgpath, cells, options):
    pd.DataFrame({"a": [0, 1] * 3, "b": range(6), "t": cells * 2}).to_csv("data.csv", index=False)
    assert bgpath(f"fit data.csv {options}", 2).err.endswith("is not a number; correct it\n")


def test_ctrl_c_while_writing_leaves_the_older_file_and_no_other(bgpath, study, monkeypatch):
    def rows(*_):
        yield from [("feature", 1.0)] * 10_000
        raise KeyboardInterrupt

    monkeypatch.setattr("bgpath.cli.report.coefficient_rows", rows)
    Path("out.csv").write_text("older")
    before = set(Path().iterdir())
    assert not bgpath("fit data.csv --coefficients out.csv", 130).out
    assert (Path("out.csv").read_text(), set(Path().iterdir())) == ("older", before)


def test_labels_may_come_before_their_features(bgpath, study):
    groups = pd.DataFrame({"group": list("ppqqqrrp"), "feature": list("abcdefgh")})
    groups[::-1].to_csv("groups.csv", index=False)
    bgpath(f"fit {SECOND} --penalty group-lasso:groups=groups.csv")
    expected = bg.fit_path(study[0].to_numpy(), study[1].y, bg.SparseGroup(groups.group, 0), **GRID)
    assert_same_path(bg.load("fit.npz"), expected)


def test_a_value_without_a_name_is_refused(bgpath, study):
    Path("factors.csv").write_text("a,0\n,2\nb,1\n")
    assert "the value '2' with no name" in bgpath("fit data.csv --penalty-factor factors.csv", 2).err
