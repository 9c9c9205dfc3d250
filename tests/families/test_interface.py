"""What every family promises, and that the rest of bgpath relies on nothing else."""

import ast
import dataclasses
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bgpath as bg
from bgpath.families import FAMILIES, resolve
from tests.support.catalogue import MODELS, regression

SOURCE = Path(bg.__file__).parent
CLASS_NAMES = {kind.__name__ for kind in FAMILIES.values()}
SHORT = {"n_lambdas": 5, "lambda_min_ratio": 0.1}


def _names_a_family(node):
    return any(
        (isinstance(part, ast.Constant) and part.value in FAMILIES)
        or getattr(part, "id", getattr(part, "attr", None)) in CLASS_NAMES
        for part in ast.walk(node)
    )


def _breaches(text):
    """The lines that branch on a family's name or class, or read the data of its loss."""
    for node in ast.walk(ast.parse(text)):
        tested = []
        if isinstance(node, ast.Compare) and re.search("'gamma' in options|'sigma', 'gamma'", ast.unparse(node)):
            continue  # the theory's constant of that name
        if isinstance(node, ast.Compare | ast.MatchValue | ast.MatchClass):
            tested = [node]
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("isinstance", "issubclass"):
            tested = node.args[1:]
        elif isinstance(node, ast.Dict):
            tested = [key for key in node.keys if key is not None]
        elif isinstance(node, ast.Subscript):
            tested = [node.slice]
        reads_data = isinstance(node, ast.Attribute) and ast.unparse(node).endswith(("loss.data", "loss.places"))
        if reads_data or any(map(_names_a_family, tested)):
            yield node.lineno


def test_no_code_outside_families_asks_which_family_it_has():
    files = [file for file in SOURCE.rglob("*.py") if file.relative_to(SOURCE).parts[0] != "families"]
    assert len(files) > 100
    assert not [f"{file}:{line}" for file in files for line in _breaches(file.read_text(encoding="utf-8"))]


@pytest.mark.parametrize(
    "line",
    [
        "path.family == 'cox'",
        "name in ('binomial', 'multinomial')",
        "isinstance(family, bgpath.Cox)",
        "type(family) is Gaussian",
        "{'poisson': 1}[name]",
        "response.loss.data[0]",
    ],
)
def test_that_scan_notices_a_breach(line):
    assert list(_breaches(line))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_goes_by_the_name_of_its_file_and_cannot_be_changed(name):
    family = resolve(name.upper())
    assert family.name == name
    assert family == pickle.loads(pickle.dumps(family))
    with pytest.raises(AttributeError, match="cannot be changed"):
        family.grouped = True


@pytest.mark.parametrize("family", [family for family in map(resolve, MODELS) if family.has_row_deviance], ids=repr)
def test_the_deviance_of_rows_is_that_of_the_loss(family):
    _, y = regression(30, 4, family=family)
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, 30)
    eta = rng.standard_normal((30, 2, 3) if family.multi_output else (30, 2))
    by_row = family.row_deviance(family.coded(y, weights)[:, None], eta)
    np.testing.assert_allclose(weights @ by_row, family.total_deviance(y, eta, weights), rtol=1e-12)


@pytest.mark.parametrize("family", [*MODELS, bg.Cox("breslow"), bg.Binomial(positive=0)], ids=str)
def test_a_family_simulates_fits_and_survives_saving(family, tmp_path):
    X, y, truth = bg.simulate(200, 12, 2, family=family)
    cv = bg.cross_validate(X, y, family=family, folds=2, lambdas=[0.1, 0.03])
    assert truth.shape == cv.best().coef.shape
    strongest = np.abs(np.atleast_2d(cv.path[0].coef)).max(axis=0).argmax()
    assert np.atleast_2d(truth)[:, strongest].all()
    cv.save(tmp_path / "cv.npz")
    loaded = bg.load(tmp_path / "cv.npz")
    assert loaded.best().family_object == resolve(family)
    assert loaded.best().family == resolve(family).name
    np.testing.assert_array_equal(loaded.predict(X), cv.predict(X))


def test_a_result_keeps_no_strata():
    X, y = regression(40, 5, family="cox")
    path = bg.fit_path(X, y, family=bg.Cox("breslow", np.arange(40) % 2), **SHORT)
    assert path.family_object == bg.Cox("breslow")


class Doubled(bg.Poisson):
    """It inherits the name of a family that predicts otherwise."""

    def mean(self, eta):
        return 2 * np.exp(eta)


def test_a_users_family_predicts_and_is_not_mistaken_for_another_once_saved(tmp_path):
    X, y = regression(40, 5, family="poisson")
    model = bg.fit(X, y, lam=0.1, family=Doubled())
    np.testing.assert_allclose(model.predict(X), 2 * bg.fit(X, y, lam=0.1, family="poisson").predict(X))
    model.save(tmp_path / "model.npz")
    bg.load(tmp_path / "model.npz").save(tmp_path / "again.npz")
    loaded = bg.load(tmp_path / "again.npz")
    np.testing.assert_array_equal(loaded.predict(X, scale="link"), model.predict(X, scale="link"))
    with pytest.raises(bg.InputError, match="not one of bgpath's own"):
        loaded.predict(X)
    np.testing.assert_array_equal(dataclasses.replace(loaded, family_object=Doubled()).predict(X), model.predict(X))


class OnlyALoss(bg.Family):
    name = "only a loss"

    def bind(self, y, weights, offset, intercept):
        return bg.Poisson().bind(y, weights, offset, intercept)

    def mean(self, eta):
        return np.exp(eta)


@pytest.mark.parametrize("metric", bg.Family.metrics)
def test_a_loss_and_a_link_suffice_for_cross_validation(metric):
    X, y = regression(60, 5, family="poisson")
    options = {"metric": metric, "folds": np.arange(60) % 3, "offset": X[:, 0] / 10, "lambdas": [0.5, 0.1]}
    ours, built_in = (bg.cross_validate(X, y, family=family, **options) for family in (OnlyALoss(), "poisson"))
    np.testing.assert_allclose(ours.fold_scores, built_in.fold_scores, rtol=1e-10)


class Undeclared(bg.Multinomial):
    multi_output = False


def test_a_family_must_declare_its_outputs():
    with pytest.raises(bg.InputError, match="must set multi_output"):
        bg.fit_path(*regression(30, 4, family="multinomial"), family=Undeclared())


NEW_FAMILY = """
from bgpath.families.gaussian import Gaussian
class LogNormal(Gaussian):
    name = "log_normal"
    def mean(self, eta):
        return 2.0 ** eta
"""
ITS_USE = """
import bgpath as bg
from bgpath.cli.settings import Settings, options_of, MODEL
from bgpath.families import resolve, restored
family = resolve("log_normal")
assert type(family) is bg.LogNormal is Settings("data", family="log_normal").family_class()
assert restored(family.name, family.to_storable()) == family
(option,) = (field for field in options_of([MODEL]) if field.name == "family")
assert "log_normal" in option.metadata["how"]["choices"]
"""


def test_one_file_and_one_export_make_a_family_known_everywhere(tmp_path):
    package = shutil.copytree(SOURCE, tmp_path / "bgpath", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "families/log_normal.py").write_text(NEW_FAMILY)
    with (package / "__init__.pyi").open("a") as stub:
        stub.write("from .families.log_normal import LogNormal as LogNormal\n")
    subprocess.run([sys.executable, "-c", ITS_USE], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("events", "message"),
    [([1, 0, 2, 1], "mixes two codings, with 0 at row 1 and 2 at row 2"), ([1, 2, 3, 1], "holds 3.0 at row 2")],
)
def test_a_bad_event_code_is_named(events, message):
    with pytest.raises(bg.InputError, match=message):
        bg.fit_path(np.eye(4), np.column_stack((np.arange(4), events)), family="cox")
