"""The option --plink-score, which several commands have."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bgpath._results.solution import Solution
    from bgpath.cli.model import Model


def add_export(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--plink-score", type=Path, metavar="FILE", help="write variants' weights for plink2 --score")


def export(options: argparse.Namespace, model: Model, chosen: Solution | None) -> None:
    if options.plink_score:
        (model.fitted if chosen is None else chosen).to_plink_score(options.plink_score)
