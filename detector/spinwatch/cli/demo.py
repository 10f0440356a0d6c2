"""`spinwatch demo`"""

from __future__ import annotations

import signal
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from spinwatch.cli.common import open_output, results
from spinwatch.errors import UserError
from spinwatch.sdk.providers import sdk_is_disabled
from spinwatch.settings import Prometheus, Settings, View


def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Keep running, with a runaway to stop in a browser.")] = False,
    metrics: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where --serve listens.")] = Prometheus().address,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the spans as OTLP, for scan.")] = None,
) -> None:
    """Watch a small agent with a scripted model. Needs no key and no network."""
    from spinwatch.demo.runner import Demo  # noqa: PLC0415

    Settings(prometheus={"address": metrics}).checked()  # type: ignore[arg-type]  # refuses a bad address by name
    if sdk_is_disabled():
        raise UserError("OTEL_SDK_DISABLED is true, so the demo's agent would make no spans; unset it")
    # So that `docker stop` and `kill` remove the demo's folder, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Of the user's settings, only those that say how the live view is reached.
    view = Settings.load().view if serve else View()
    with (
        tempfile.TemporaryDirectory(prefix="spinwatch-demo-") as folder,
        closing(Demo(results(), Path(folder), metrics if serve else None, view)) as running,
        suppress(KeyboardInterrupt),
    ):
        if save is not None:
            open_output(save).close()
        running.play(save)
