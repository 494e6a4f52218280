"""The `wdbc-gd` command: arguments and printing only.

Commands import what they need when they run, so that `--help` is quick.
"""

import sys

import typer

from . import backends, bench, compare, evaluate, lab, predict, train
from .console import notices, report_mistake

app = typer.Typer(
    help="Linear models on fused CPU and GPU kernels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (train.train, evaluate.evaluate, predict.predict):
    app.command()(command)
for command in (lab.lab, backends.backends, bench.bench, compare.compare):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake gets one line and exit status 2."""
    try:
        with notices():
            status = app(arguments, prog_name="wdbc-gd", standalone_mode=False)
    except Exception as error:
        if not report_mistake(error):
            raise
        status = 2
    sys.exit(status or 0)
