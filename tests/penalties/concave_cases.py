"""The problems whose answers by grpreg and skglm are stored. Each is convex along its path, so has one answer."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import bgpath as bg
from tests.support.catalogue import regression

FILE = Path(__file__).parents[1] / "references" / "concave.json"
D = 8


class Case(NamedTuple):
    peer: str  # grpreg standardises, and skglm does not
    penalty: bg.Penalty
    family: str
    X: np.ndarray
    y: np.ndarray
    lambdas: np.ndarray
    factor: np.ndarray


def _case(peer, penalty, family="gaussian", factor=None):
    X, y = regression(200, D, family=family, support=4, shared=0.2)
    if peer == "skglm":
        X = (X - X.mean(axis=0)) / X.std(axis=0) * np.linspace(1, 1.5, D)
    lambdas = np.geomspace(2, 0.02, 8) if family == "gaussian" else np.geomspace(0.15, 0.005, 8)
    return Case(peer, penalty, family, X, y, lambdas, np.ones(D) if factor is None else factor)


CASES = {
    "grpreg MCP": _case("grpreg", bg.MCP()),
    "grpreg SCAD": _case("grpreg", bg.SCAD()),
    "grpreg MCP with factors": _case("grpreg", bg.MCP(2.5), factor=np.linspace(0.3, 3, D)),
    "grpreg SCAD with factors": _case("grpreg", bg.SCAD(5), factor=np.linspace(3, 0.3, D)),
    "skglm MCP": _case("skglm", bg.MCP()),
    "skglm SCAD": _case("skglm", bg.SCAD()),
    "skglm logistic MCP": _case("skglm", bg.MCP(30), "binomial"),
}
