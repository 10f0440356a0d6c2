"""`spinwatch demo`"""

from __future__ import annotations

from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from spinwatch.cli.common import results
from spinwatch.settings import Prometheus, Settings


def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Keep running, and serve /metrics.")] = False,
    metrics: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where --serve listens.")] = Prometheus().address,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the spans as OTLP, for scan.")] = None,
) -> None:
    """Watch a small agent with a scripted model. Needs no key and no network."""
    from spinwatch.demo.show import Show  # noqa: PLC0415

    Settings(prometheus={"address": metrics}).checked()  # type: ignore[arg-type]  # refuses a bad address by name
    with closing(Show(results(), metrics if serve else None)) as show, suppress(KeyboardInterrupt):
        show.play(save)
