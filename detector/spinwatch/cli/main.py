"""The `spinwatch` command."""

from __future__ import annotations

import io
import logging
import os
import sys
from typing import Annotated

import typer

from spinwatch import __version__
from spinwatch.cli import hooks, reflections, runs, store
from spinwatch.cli.calibrate import calibrate
from spinwatch.cli.common import say
from spinwatch.cli.compare import compare
from spinwatch.cli.demo import demo
from spinwatch.cli.doctor import doctor
from spinwatch.cli.monitoring import monitoring
from spinwatch.cli.scan import scan
from spinwatch.cli.serve import serve
from spinwatch.cli.verdict import verdict
from spinwatch.errors import UserError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (demo, scan, doctor, calibrate, serve, monitoring, verdict, compare):
    app.command()(command)
app.add_typer(reflections.app, name="reflections")
app.add_typer(runs.app, name="runs")
app.add_typer(hooks.app, name="hooks")
app.add_typer(store.app, name="store")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"spinwatch {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Notice when an LLM agent has stopped making progress."""


def main() -> None:
    logging.basicConfig(format="%(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="spinwatch")
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        say(str(error))
        sys.exit(2)
