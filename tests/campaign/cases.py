"""One problem of the campaign, and its file."""

import json
import tempfile
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import bgpath as bg
from bgpath.families import FAMILIES
from tests.genotypes.studies import among_others
from tests.support.catalogue import REWEIGHTED, class_counts, example_penalty, name_of
from tests.support.custom import custom
from tests.support.orthonormal import example_group_lasso

# The families that a seed first draws from. Others take the place of one, so that adding them changes few problems.
FIRST_FAMILIES = ("gaussian", "binomial", "poisson", "multinomial", "cox")
GROUPED = "grouped multinomial"
COUNTED = ("binomial of counts", "multinomial of counts", "grouped multinomial of counts")
# Those that may take the place of each. A number is the family's power, theta or delta.
_RELATIVES = {
    "gaussian": ("huber", "huber", "huber 1.5", "huber 1.5", "huber 0.1", "huber 30", "custom huber"),
    "binomial": (COUNTED[0], "custom binomial"),
    "poisson": (
        *(
            "gamma",
            "gamma",
            "tweedie 1",
            "tweedie 1.05",
            "tweedie 1.5",
            "tweedie 1.95",
            "custom poisson",
            "custom gamma",
        ),
        *("negative_binomial", "negative_binomial 0.05", "negative_binomial 2", "negative_binomial 1e4"),
    ),
    "multinomial": COUNTED[1:],
}
_CHANCE_OF_A_RELATIVE = {"gaussian": 0.35, "binomial": 0.25, "poisson": 0.7, "multinomial": 0.3}


def _as_plink(X):
    """Some rows and variants of several files, whose maps outlive them."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return among_others(folder, X)


STORES = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "sparse": sp.csc_array,
    "unsketched": lambda X: bg.prepare(X, memory_limit=0),
    "int8": lambda X: X.astype(np.int8),
    "PLINK": _as_plink,
    "int8 on disk": lambda X: _on_disk(X.astype(np.int8)),
}


def _on_disk(X):
    with tempfile.TemporaryFile() as file:
        mapped = np.memmap(file, X.dtype, "w+", shape=X.shape, order="F")
    mapped[:] = X
    return bg.prepare(mapped, memory_limit=X.nbytes - 1)


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    penalty_name: str  # "ridge", or one of the catalogue's
    options: dict[str, Any]  # those that define the problem
    settings: dict[str, Any]  # the grid and the threads
    store: str
    label: str

    @property
    def penalty(self):
        if self.penalty_name == "ridge":
            return bg.ElasticNet(0)
        if self.penalty_name == "GroupLasso":
            return example_group_lasso(self.X.shape[1], self.options)
        return example_penalty(self.penalty_name, self.X.shape[1])


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def with_later_families(family, seed):
    """Now and then, a model with grouped outputs in place of its ungrouped relative, or another relative."""
    rng = np.random.default_rng([seed, 3])
    if rng.random() < _CHANCE_OF_A_RELATIVE.get(family, 0):
        return pick(rng, *_RELATIVES[family])
    chance = np.random.default_rng([seed, 2]).random()
    if family == "gaussian" and chance < 0.4:
        return "multigaussian"
    return GROUPED if family == "multinomial" and chance < 0.5 else family


def with_later_penalties(name, seed):
    """Now and then, a reweighted penalty in place of another."""
    rng = np.random.default_rng([seed, 16])
    return pick(rng, *REWEIGHTED) if rng.random() < 0.15 else name


def as_argument(family):
    """What `family=` takes for a name of the campaign's."""
    name, _, detail = family.removesuffix(" of counts").partition(" ")
    if name == "grouped":
        return bg.Multinomial(grouped=True)
    if name == "custom":
        return custom(detail)
    return FAMILIES[name](float(detail)) if detail else name


def _as_title(family):
    """The inverse of `as_argument`."""
    if isinstance(family, str | bg.CustomFamily):
        return name_of(family)
    return GROUPED if family.grouped else f"{family.name} {next(iter(family.options().values()))}"


def with_counts(title, y, seed):
    return class_counts(y, np.random.default_rng([seed, 4])) if title in COUNTED else y


def save_arrays(case, file):
    """Write the whole case to an .npz file, with all that is not an array in one entry of JSON."""
    options = dict(case.options)
    if isinstance(options["family"], bg.Cox):
        options |= {"family": "cox", "ties": options["family"].ties, "strata": options["family"].strata}
    options["family"] = _as_title(options["family"])
    arrays = {name: value for name, value in options.items() if isinstance(value, np.ndarray)}
    scalars = {name: value for name, value in options.items() if name not in arrays}
    fields = case._replace(options=scalars)._asdict()
    np.savez_compressed(file, X=fields.pop("X"), y=fields.pop("y"), fields=json.dumps(fields), **arrays)


def load_arrays(file):
    with np.load(file, allow_pickle=False) as stored:
        arrays = dict(stored)
    case = Case(arrays.pop("X"), arrays.pop("y"), **json.loads(arrays.pop("fields").item()))
    options = case.options | arrays
    if options["family"] == "cox":
        options["family"] = bg.Cox(options.pop("ties"), options.pop("strata"))
    else:
        options["family"] = as_argument(options["family"])
    return case._replace(options=options)
