"""Draw a saved path or cross-validation curve into a picture file.

Examples:
  bgpath plot fit.npz --out path.png --labels 5
  bgpath plot cv.npz --out curve.pdf
"""

from __future__ import annotations

import argparse
from pathlib import Path

import bgpath
from bgpath._common.extras import need
from bgpath.cli.choosing import add_model
from bgpath.cli.output import check_outputs
from bgpath.cli.settings import whole
from bgpath.cli.status import DONE
from bgpath.errors import InputError

_FORMATS = ("png", "svg", "pdf")


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("--out", type=Path, metavar="FILE", required=True, help="a .png, .svg or .pdf file")
    add("--path", action="store_true", help="after cv, draw the coefficients in place of the curve")
    add("--labels", type=whole(0), metavar="N", help="how many features to name (default: 10)")
    add("--against", type=str.lower, choices=("lambda", "tau", "deviance"), help="(default: lambda)")
    add("--by", type=str.lower, choices=("feature", "group"), help="what each line stands for (default: feature)")
    add("--class", dest="of_class", metavar="LABEL", help="of a path with several classes or responses, only this one")


def run(options: argparse.Namespace) -> int:
    import numpy as np

    from bgpath._common.files import atomic

    if (kind := options.out.suffix.lower()[1:]) not in _FORMATS:
        raise InputError(f"--out must end in .png, .svg or .pdf, unlike {options.out}")
    check_outputs([options.out], [options.model])
    pyplot = need("matplotlib.pyplot", "plots", "matplotlib")
    pyplot.switch_backend("agg")  # a compute node has no screen
    result = bgpath.load(options.model)
    style = {
        name: value for name in ("labels", "against", "of_class", "by") if (value := getattr(options, name)) is not None
    }
    if isinstance(result, bgpath.CrossValidation) and (options.path or style):
        result = result.path
    if not (isinstance(result, bgpath.Path) or (hasattr(result, "plot") and not style)):
        raise InputError(f"{options.model} holds a {type(result).__name__}, which has no path to draw")
    if "of_class" in style and result.outputs is not None:
        style["of_class"] = {str(label): label for label in result.outputs}.get(options.of_class, options.of_class)
    figure = np.ravel(result.plot(**style))[0].figure
    with atomic(options.out) as stream:
        figure.savefig(stream, format=kind, dpi=150)
    pyplot.close(figure)
    return DONE
