"""A result, with what the command line must remember in order to apply it to another file.

On disk it is the result's own .npz file with one more member, `recipe`, which `bgpath.load` passes over.
"""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import bgpath
from bgpath.errors import InputError
from bgpath.files import atomic, read_npz
from bgpath.readers.coding import Coding, Source
from bgpath.readers.table import Array
from bgpath.results import Solution

_VERSION = 1


def fitted_part(result: Any) -> Any:
    """The `Path` or `Solution` in a result."""
    return getattr(result, "path", result)


def used_features(result: Any) -> Array:
    if isinstance(fitted := fitted_part(result), Solution):
        return fitted.support
    return np.unique(fitted.used.indices)


def read_recipe(file: Path) -> dict[str, Any]:
    """Empty if the result was saved from Python."""
    with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
        return json.loads(arrays["recipe"].tobytes()) if "recipe" in arrays else {}


@dataclass(frozen=True)
class Model:
    result: Any  # a Path, a Solution or a cross-validation
    coding: Coding
    facts: dict[str, Any]  # about the data: the names of the file and its columns, and the number of rows

    @property
    def fitted(self) -> Any:
        return fitted_part(self.result)

    @property
    def converged(self) -> bool:
        return bool(np.all(self.result.converged))

    def name(self, feature: int) -> str:
        return str(feature) if self.fitted.feature_names is None else self.fitted.feature_names[feature]

    def save(self, file: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self.result.save(Path(folder) / "result.npz")
            arrays = read_npz(Path(folder) / "result.npz")
        recipe = {"version": _VERSION, "coding": vars(self.coding), "facts": self.facts}
        with atomic(file) as stream:
            np.savez(stream, **arrays, recipe=np.frombuffer(json.dumps(recipe).encode(), np.uint8))

    @classmethod
    def load(cls, file: Path) -> Model:
        result = bgpath.load(file)
        fitted = fitted_part(result)
        if not isinstance(result, bgpath.Path | Solution | bgpath.CrossValidation):
            raise InputError(f"{file} holds a {type(result).__name__}, not a model; open it with bgpath.load")
        if isinstance(fitted, bgpath.Path) and not len(fitted):
            raise InputError(f"{file} holds an empty path")
        d, used = (fitted.coef if isinstance(fitted, Solution) else fitted.used).shape[-1], used_features(result)
        try:
            if not (recipe := read_recipe(file)):
                return cls(result, Coding.plain(d, fitted.feature_names, used), {})
            if recipe["version"] > _VERSION:
                raise ValueError("it needs a newer bgpath")
            coding = Coding(**recipe["coding"] | {"sources": [Source(*row) for row in recipe["coding"]["sources"]]})
            if coding.features != d or [source.feature for source in coding.sources] != used.tolist():
                raise ValueError("it describes other features than the model's")
            return cls(result, coding, dict(recipe["facts"]))
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{file} has a recipe that cannot be used: {error}") from None
