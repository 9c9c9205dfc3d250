"""Parse the arguments, run a verb, and turn its outcome into an exit status."""

from __future__ import annotations

import argparse
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

import bgpath
from bgpath.cli import commands
from bgpath.cli.status import BAD_INPUT, DONE, INTERRUPTED
from bgpath.errors import InputError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bgpath",
        description=bgpath.__doc__,
        epilog="Exit status: 0 done, 2 bad input, 3 finished with an unconverged lambda or a failed job.",
    )
    parser.add_argument("--version", action="version", version=f"bgpath {bgpath.__version__}")
    verbs = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        verb = import_module(f"{commands.__name__}.{found.name}")
        summary = str(verb.__doc__)
        options = verbs.add_parser(found.name, help=summary.splitlines()[0], description=summary)
        options.set_defaults(run=verb.run)
        verb.configure(options)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"bgpath: warning: {message}", file=sys.stderr)
            status: int = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return DONE
    except (InputError, OSError) as error:
        print(f"bgpath: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
