"""Apply a saved model to a data file, and write its predictions as CSV.

Columns are matched by name. Labels and missing values are treated as they were when the model was fitted.

Examples:
  bgpath predict cv.npz new.csv --out predictions.csv
  bgpath predict fit.npz new.csv --features 20 --scale class
"""

from __future__ import annotations

import argparse
from pathlib import Path

from bgpath.cli.choosing import add_choice, add_model, choose
from bgpath.cli.output import check_outputs, write_csv
from bgpath.cli.settings import READING, Settings, add_options, numbers
from bgpath.cli.status import DONE


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_options(parser, [READING])
    add_choice(parser)
    add = parser.add_argument
    add("--scale", type=str.lower, choices=("response", "link", "class"), help="(default: response)")
    add("--times", type=numbers, metavar="X,X,...", help="for cox: the probability of outliving each")
    add("--response", type=Path, metavar="FILE", help="a second file, if that holds the model's offset or strata")
    add("--out", type=Path, metavar="FILE", help="by default, standard output")


def run(options: argparse.Namespace) -> int:
    from bgpath.cli.model import Model
    from bgpath.cli.predictions import prediction_rows

    settings = Settings.parsed(options)
    check_outputs([options.out], [options.model, *settings.files()])
    model = Model.load(options.model)
    write_csv(options.out, prediction_rows(model, choose(model, options), settings, options.scale, options.times))
    return DONE
