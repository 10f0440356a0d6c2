"""What the commands share. Results go to stdout, and everything else to stderr."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from spinwatch.errors import UserError
from spinwatch.formats.batch import Batch
from spinwatch.scan.replay import sorted_input
from spinwatch.scan.sorter import Sorter
from spinwatch.scan.sources import Sources
from spinwatch.settings import Settings
from spinwatch.text.basics import printable

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings file. Default: ./spinwatch.toml.")
]
Inputs = Annotated[list[Path], typer.Argument(metavar="FILE", help="Trace and log files, folders, or - for stdin.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
StateDir = Annotated[Path | None, typer.Option("--state-dir", metavar="DIR", help="The folder that holds the store.")]
StoreUrl = Annotated[
    str | None, typer.Option("--store", metavar="URL", help="A PostgreSQL database, in place of a state folder.")
]

_LONG_INPUT_BYTES = 1_000_000
_PIPED_WIDTH = 140


def results() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH)


def say(message: str) -> None:
    sys.stderr.write(f"spinwatch: {printable(message)}\n")


def print_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value) + "\n")


def load_settings(config: Path | None, **flags: Any) -> Settings:
    """The settings, overridden by flags. A flag that is None was not given, and overrides nothing."""
    if flags.get("state_dir") and not flags.get("store"):
        flags["store"] = ""  # the flag outranks a store in the settings
    return Settings.load(config, **_given(flags))


@contextmanager
def read_inputs(paths: Sequence[Path], settings: Settings) -> Iterator[tuple[Sorter, Progress]]:
    """Read all the input, with a progress bar if it is long and someone is watching."""
    sources = Sources(paths, say)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    hidden = sources.total_bytes < _LONG_INPUT_BYTES or not sys.stderr.isatty()
    terminal = Console(stderr=True)
    with Progress(
        *columns, console=terminal, transient=True, disable=hidden, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("reading", total=sources.total_bytes)

        def batches() -> Iterator[Batch]:
            for batch in sources:
                bar.update(task, completed=sources.read_bytes)
                yield batch

        with sorted_input(batches(), settings) as sorter:
            bar.remove_task(task)
            yield sorter, bar


def open_output(path: Path, inputs: Sequence[Path] = ()) -> IO[str]:
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise UserError(f"{path}: is also an input, and would be overwritten")
    try:
        return path.open("w", encoding="utf-8")
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror})") from None


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _given(value) if isinstance(value, dict) else value for key, value in flags.items() if value is not None
    }
