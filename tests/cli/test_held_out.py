import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bgpath as bg
from tests.selection.interruptions import KILLS_ITSELF, status_of_child, stopped_after
from tests.support.genotypes import write_plink
from tests.support.oracles import assert_same_path

CV = "cv x.csv --response traits.csv --target y --n-lambdas 20 --out cv.npz"
MASK = np.arange(60) % 4 == 0
ON_DISK = "g.bed --response height.txt --tol 1e-11"


@pytest.fixture
def genotypes(bgpath):
    """Its family IDs are needed to tell the samples apart."""
    ids = {"fid": [f"f{i // 2}" for i in range(400)], "iid": [f"s{i % 2}" for i in range(400)]}
    X = write_plink("g.bed", 400, 3000, **ids)
    y = X[:, :5].sum(axis=1) + np.random.default_rng(0).standard_normal(400)
    table = pd.DataFrame({"FID": ids["fid"], "IID": ids["iid"], "height": y})
    table[::-1].to_csv("height.txt", sep=" ", index=False)
    table[["FID", "IID"]][::5].to_csv("ids.txt", sep=" ", index=False, header=False)
    return X, y


@pytest.mark.parametrize(("held_out", "trained"), [(1, 0), (True, False), ("val", "train"), ("Yes", "No")])
def test_a_column_marks_the_held_out_rows(bgpath, study, held_out, trained):
    X, traits = study
    traits.assign(split=np.where(MASK, held_out, trained))[::-1].to_csv("traits.csv")
    bgpath(f"{CV} --validation-column split --patience 2")
    expected = bg.validate(X, traits.y, validation=MASK, patience=2, n_lambdas=20)
    np.testing.assert_allclose(bg.load("cv.npz").mean, expected.mean, rtol=1e-6)


def test_rows_marked_test_are_left_out_and_the_column_is_no_feature(bgpath, study):
    X, traits = study
    split = np.array(["val", "train", "test", "train"] * 15)
    X.assign(y=traits.y, split=split).to_csv("data.csv")
    assert "neither fitted nor scored" in bgpath("cv data.csv --validation-column split --out cv.npz").err
    kept = split != "test"
    expected = bg.validate(X[kept], traits.y[kept], validation=MASK[kept])
    assert_same_path(bg.load("cv.npz").path, expected.path, 1e-4)


@pytest.mark.parametrize("lines", ["{}\n", "id\n{}", "#FID IID\n0 {}"])
def test_a_file_lists_the_held_out_rows(bgpath, study, lines):
    header, _, line = lines.strip().rpartition("\n")
    Path("ids.txt").write_text("\n".join([header, *map(line.format, study[0].index[MASK])]).lstrip())
    assert "not those of any sample" not in bgpath(f"{CV} --validation ids.txt").err
    np.testing.assert_array_equal(bg.load("cv.npz").held_out, MASK)


def test_a_fraction_with_rivals_and_what_is_printed(bgpath, study):
    X, traits = study
    printed = bgpath(f"{CV} --validation 0.25 --seed 3 --metric mae --rival ridge --relax auto").out
    assert "Scores are for 15 held-out rows" in printed
    assert bgpath("show cv.npz").out == printed
    best = bgpath(f"{CV} --validation 0.25 --best min --json --out best.npz").json
    assert best["model"]["lam"] == best["lambda_min"] < best["lambda_1se"]
    options = {"validation": 0.25, "seed": 3, "metric": "mae", "relax": True, "n_lambdas": 20}
    expected = bg.validate(X, traits.y, [bg.L1(), bg.ElasticNet(0)], **options)
    shown = bgpath("show cv.npz --json").json
    assert shown["held_out_rows"] == 15
    np.testing.assert_allclose(shown["se"], expected.se, rtol=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{CV} --patience 3", "--patience needs --validation"),
        (f"{CV} --validation 0.2 --folds 3", "--validation and --folds cannot be combined"),
        (f"{CV} --validation 20", "as a fraction, --validation"),
        (f"{CV} --validation nowhere.txt", "there is no file nowhere.txt"),
        (f"{CV} --validation traits.csv", "every row"),
        (f"{CV} --validation-column site", "holds 'u'"),
        (f"{CV} --checkpoint a.npz", "cannot be combined with folds"),
        (f"{CV} --validation 0.2 --checkpoint cv.npz", "uses that file for something else"),
        ("fit data.csv --k 2 --checkpoint a.npz", "cannot be combined with --k"),
        ("fit data.csv --checkpoint x.csv", "not a checkpoint"),
    ],
)
def test_refusals(bgpath, study, line, message):
    assert message in bgpath(line, 2).err


@pytest.mark.skipif(os.name != "posix", reason="it needs SIGKILL")
def test_a_killed_command_is_resumed_by_running_it_again(bgpath, genotypes, tmp_path):
    line = f"cv {ON_DISK} --validation ids.txt --out cv.npz"
    program = KILLS_ITSELF.format(count=2) + f"from bgpath.cli.main import main; main({line.split()})"
    assert status_of_child(program, tmp_path) == -signal.SIGKILL
    assert not Path("cv.npz").exists()
    assert "the path is unfinished" in bgpath("show cv.npz.checkpoint").out
    assert "differs in patience" in bgpath(f"{line} --patience 9", 2).err
    assert "resuming from cv.npz.checkpoint" in bgpath(line).err
    assert not Path("cv.npz.checkpoint").exists()
    expected = bg.validate(*genotypes, validation=np.arange(400) % 5 == 0, tol=1e-11)
    assert_same_path(bg.load("cv.npz").path, expected.path, 1e-4)


def test_a_named_checkpoint_is_kept(bgpath, study):
    with stopped_after(1):
        bgpath("fit data.csv --checkpoint so-far.npz")
    assert "resuming" in bgpath("fit data.csv --checkpoint so-far.npz --out fit.npz").err
    assert_same_path(bg.load("so-far.npz"), bg.load("fit.npz"))


def test_a_batch_keeps_its_checkpoints_in_the_folder_that_the_command_names(bgpath, genotypes):
    Path("jobs.toml").write_text('[[job]]\nname = "h"\ndata = "g.bed"\nresponse = "height.txt"\n')
    with stopped_after(2):
        bgpath("batch jobs.toml --out elsewhere")
    assert bg.load("elsewhere/h.npz.checkpoint").stop_reason == "unfinished"


@pytest.mark.parametrize("named", [False, True])
def test_a_batch_resumes_the_job_that_it_was_in(bgpath, genotypes, named):
    Path("kept").mkdir()
    job = 'name = "h"\ncommand = "cv"\ndata = "g.bed"\nresponse = "height.txt"\nvalidation = "ids.txt"\npatience = 3\n'
    Path("jobs.toml").write_text(f'out = "out"\n[[job]]\ntol = 1e-11\n{job}' + 'checkpoint = "kept"' * named)
    file = Path("kept/h.npz" if named else "out/h.npz.checkpoint")
    bgpath("batch jobs.toml --check")
    assert not file.exists()
    with stopped_after(2):
        bgpath("batch jobs.toml")
    assert bg.load(file).stop_reason == "unfinished"
    assert "resuming" in bgpath("batch jobs.toml").err
    assert file.exists() == named
    expected = bg.validate(*genotypes, validation=np.arange(400) % 5 == 0, patience=3, tol=1e-11)
    assert_same_path(bg.load("out/h.npz").path, expected.path, 1e-4)
    assert bgpath("batch jobs.toml --json").json[0]["status"] == "kept"
