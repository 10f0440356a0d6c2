"""`spinwatch serve`"""

from __future__ import annotations

import asyncio
import gc
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from spinwatch.cli.common import Config, StateDir, StoreUrl, load_settings, say
from spinwatch.errors import UserError
from spinwatch.settings.root import load_from, source_of

_SWITCH_SECONDS = 0.0002


def serve(
    otlp_http: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Default: 127.0.0.1:4318. Or off.")] = None,
    otlp_grpc: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Default: 127.0.0.1:4317. Or off.")] = None,
    metrics: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Default: 127.0.0.1:9464. Or off.")] = None,
    events: Annotated[Path | None, typer.Option(metavar="FILE", help="Append the events here, as JSON Lines.")] = None,
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """Receive OTLP traces and logs from agents in any language, and serve the live view and /metrics.

    SIGHUP reloads thresholds and tool settings.
    """
    settings = load_settings(
        config,
        server={"otlp_http": otlp_http, "otlp_grpc": otlp_grpc},
        prometheus={"address": metrics},
        jsonl={"path": events},
        state_dir=state_dir,
        store=store,
    )
    # gRPC's core would repeat our own messages, less clearly.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        from spinwatch.receiver.server import serve as run_receiver  # noqa: PLC0415 - optional and heavy
    except ImportError as error:
        raise UserError(f"serve needs the `server` extra ({error}); install spinwatch[server]") from None
    server = settings.server
    address = settings.prometheus.address
    if server.otlp_http == server.otlp_grpc == "off":
        raise UserError("--otlp-http and --otlp-grpc are both off, so nothing could be received")
    if settings.jsonl.path:
        _check_writable(Path(settings.jsonl.path))
    if server.tls_cert and address != "off" and not settings.view.url:
        say("the links in alerts begin with http://, which TLS refuses; set SPINWATCH_VIEW_URL to the https:// address")
    # Requests make many objects that live for seconds and form no cycles, so collecting them often is wasted work.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    # A guard's check needs the interpreter several times, and each time waits this long for the thread that judges.
    sys.setswitchinterval(_SWITCH_SECONDS)
    asyncio.run(run_receiver(partial(load_from, source_of(settings)), settings, say))


def _check_writable(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror})") from None
