"""Start the listeners, run until told to stop, and drain."""

from __future__ import annotations

import asyncio
import ipaddress
import logging
import os
import signal
import ssl
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import Any

from aiohttp import web
from msgspec.structs import replace

from spinwatch.errors import UserError
from spinwatch.receiver import over_grpc, over_http
from spinwatch.receiver.admission import Admission
from spinwatch.runtime import exporters
from spinwatch.runtime.baseline_sync import exchange_for
from spinwatch.runtime.detector import Detector
from spinwatch.runtime.reloading import reload_settings
from spinwatch.settings import Server, Settings, split_address
from spinwatch.storage.store import MAX_TRANSACTIONS
from spinwatch.text.embeddings import similarity_for
from spinwatch.web.app import LiveView
from spinwatch.web.protocol import GUARD_PATH

_TICK_SECONDS = 0.1
# Together these stay under the 30 s that Kubernetes allows after SIGTERM.
_REQUEST_GRACE_SECONDS = 5
_EXPORT_GRACE_SECONDS = 10


async def serve(load_settings: Callable[[], Settings], settings: Settings, say: Callable[[str], None]) -> None:
    """`settings` are what `load_settings` gave at the start. It is called again on SIGHUP."""
    refuse_open_ports(settings)
    server = settings.server
    tls = _tls(server)
    similarity_for(settings)  # refuses a model that cannot be loaded
    # The metrics are served below, with TLS, so the exporter must open no port of its own.
    portless = replace(settings, prometheus=replace(settings.prometheus, address="off"))
    loaded: list[Any] = exporters.load(["prometheus", *settings.exporters, *exporters.implied_by(settings)], portless)
    detector = Detector(settings, loaded, exchange_for(settings), serves_view=True)
    if detector.store is not None:
        detector.store.refuse_later_version()
    admission = Admission(detector)
    view = LiveView(detector, loaded[0].render, trusted=True)

    def drain() -> None:
        admission.draining = True

    def reload() -> None:
        if reload_settings(detector, load_settings):
            say("reloaded the settings")

    loop = asyncio.get_running_loop()
    # More than can wait for the store, so that some are always left for /metrics and the guards.
    loop.set_default_executor(ThreadPoolExecutor(2 * MAX_TRANSACTIONS))
    with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels this task instead
        loop.add_signal_handler(signal.SIGTERM, drain)
        loop.add_signal_handler(signal.SIGINT, drain)
        loop.add_signal_handler(signal.SIGHUP, reload)
    # A malformed request is counted, and would otherwise be logged with a traceback.
    logging.getLogger("aiohttp.server").addFilter(_is_ours)
    health = over_http.health_routes(admission)
    # A guard can ask where its spans go, and so reaches the receiver that has its run.
    guards = over_http.view_route(view, GUARD_PATH, server.read_timeout_seconds)
    all_else = over_http.view_route(view, "/{path:.*}", server.read_timeout_seconds)
    sites = [
        ("OTLP/HTTP", server.otlp_http, [*health, *over_http.otlp_routes(admission, detector), guards]),
        ("the live view and /metrics", settings.prometheus.address, [*health, all_else]),
    ]
    async with AsyncExitStack() as stack:
        detector.start()
        stack.push_async_callback(_drain, admission, detector)
        listening = []
        for name, address, routes in sites:
            if address != "off":
                listener = _Listener(routes, server)
                stack.push_async_callback(listener.close)
                listening.append(f"{name} on {_shown(address, await listener.start(address, tls))}")
        if server.otlp_grpc != "off":
            grpc_server, port = await over_grpc.listen(admission, server.otlp_grpc)
            stack.push_async_callback(grpc_server.stop, _REQUEST_GRACE_SECONDS)
            listening.append(f"OTLP/gRPC on {_shown(server.otlp_grpc, port)}")
        say(f"listening{' with TLS' if tls else ''}: {'; '.join(listening)}")
        while not admission.draining:
            await admission.tick()
            await asyncio.sleep(_TICK_SECONDS)


def refuse_open_ports(settings: Settings) -> None:
    """Raises UserError if other machines could send and read with no token, and the user has not chosen that."""
    server = settings.server
    if server.token or server.allow_anonymous:
        return
    for address in (server.otlp_http, server.otlp_grpc, settings.prometheus.address):
        if address != "off" and not _is_loopback(split_address(address)[0]):
            raise UserError(
                f"{address} would be open to the network with no token; set SPINWATCH_SERVER_TOKEN, "
                "or SPINWATCH_SERVER_ALLOW_ANONYMOUS=true on a network that you trust"
            )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _Listener:
    """One HTTP port. aiohttp waits for ever for a connection's first headers, so this closes those that send none."""

    def __init__(self, routes: list[web.RouteDef], settings: Server) -> None:
        @web.middleware
        async def note(request: web.Request, handler: Any) -> Any:
            self._spoke.add(request.protocol)
            return await handler(request)

        self._spoke: set[object] = set()
        self._patience = settings.read_timeout_seconds
        app = web.Application(middlewares=[note])
        app.add_routes(routes)
        self._runner = web.AppRunner(
            app, access_log=None, auto_decompress=False, keepalive_timeout=75, shutdown_timeout=_REQUEST_GRACE_SECONDS
        )
        self._sweeper = asyncio.create_task(self._sweep())

    async def start(self, address: str, tls: ssl.SSLContext | None) -> int:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, *split_address(address), ssl_context=tls).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or "no such address"
            raise UserError(f"cannot listen on {address} ({cause})") from None
        return int(self._runner.addresses[0][1])

    async def close(self) -> None:
        self._sweeper.cancel()
        await self._runner.cleanup()

    async def _sweep(self) -> None:
        silent: set[Any] = set()
        while True:
            await asyncio.sleep(self._patience)
            connections = set(self._runner.server.connections if self._runner.server else ())
            self._spoke &= connections
            before = silent
            silent = connections - self._spoke
            for connection in before & silent:
                connection.force_close()


async def _drain(admission: Admission, detector: Detector) -> None:
    await admission.tick(everything=True)
    detector.close()
    detector.join(time.monotonic() + _EXPORT_GRACE_SECONDS)


def _is_ours(record: logging.LogRecord) -> bool:
    return not (record.exc_info and type(record.exc_info[1]).__module__.startswith("aiohttp"))


def _shown(address: str, port: int) -> str:
    return f"{address.rpartition(':')[0] or '127.0.0.1'}:{port}"


def _tls(settings: Server) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise UserError(f"cannot use {settings.tls_cert} and {settings.tls_key} for TLS ({error.strerror})") from None
    return context
