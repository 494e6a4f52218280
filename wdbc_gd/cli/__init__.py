"""The `wdbc-gd` command: arguments and printing only.

Commands import what they need when they run, so that `--help` is quick.
"""

import atexit
import gc
import io
import sys

import typer

from . import backends, bench, compare, evaluate, lab, predict, train, warmup
from .console import notices, report_mistake

app = typer.Typer(
    help="Linear models on fused CPU and GPU kernels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(lab.lab)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(predict.predict)
app.command()(backends.backends)
app.command()(warmup.warmup)
app.command(context_settings=bench.TAKES_OPTIONS_OF_TRAIN)(bench.bench)
app.command()(compare.compare)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake gets one line and exit status 2."""
    atexit.register(gc.freeze)  # spares a last scan of every object that was imported
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's labels may be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with notices():
            status = app(arguments, prog_name="wdbc-gd", standalone_mode=False)
    except Exception as error:
        if not report_mistake(error):
            raise
        status = 2
    sys.exit(status or 0)
