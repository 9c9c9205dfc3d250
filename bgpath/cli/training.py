"""What the verbs fit and cv share."""

from __future__ import annotations

import argparse
from pathlib import Path

from bgpath.cli import weights
from bgpath.cli.choosing import choose
from bgpath.cli.output import check_outputs, write_csv
from bgpath.cli.settings import VERBS, Settings, add_options
from bgpath.cli.status import DONE, INCOMPLETE


def configure(parser: argparse.ArgumentParser, verb: str) -> None:
    parser.set_defaults(command=verb)
    parser.usage = "%(prog)s DATA [--target COLUMN] [--penalty NAME] [--family NAME] [--out FILE] [options]"
    add_options(parser, VERBS[verb])
    output = parser.add_argument_group("output")
    add = output.add_argument
    add("--out", type=Path, metavar="FILE", help="save the result, for predict, show, plot and bgpath.load")
    add("--coefficients", type=Path, metavar="FILE", help="write the non-zero coefficients as CSV")
    weights.add_export(output)
    if verb == "cv":
        add("--best", type=str.lower, choices=("min", "1se"), help="the model to print and export (default: 1se)")
    add("--json", action="store_true", help="print JSON in place of the table")


def run(options: argparse.Namespace) -> int:
    from bgpath.cli import job, report, sums

    settings = Settings.parsed(options)
    sums.check(settings)
    job.check(settings)
    check_outputs([options.out, options.coefficients, options.plink_score], [*settings.files(), settings.checkpoint])
    posed = sums.job_of(settings, sums.data_of(settings))
    model = posed.run()
    chosen = choose(model, argparse.Namespace(best=getattr(options, "best", None)))
    if options.out:
        model.save(options.out)
        posed.clean_up()
    if options.coefficients:
        write_csv(options.coefficients, report.coefficient_rows(model, chosen))
    weights.export(options, model, chosen)
    report.report(model, chosen, as_json=options.json)
    return DONE if model.converged else INCOMPLETE
