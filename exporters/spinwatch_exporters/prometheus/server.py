"""`/metrics` and `/runs` inside the host's process."""

from __future__ import annotations

import json
import logging
import socket
import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from spinwatch.engine.snapshot import Snapshot
from spinwatch.settings import split_address

Render = Callable[[str], tuple[bytes, str]]
_CONNECTIONS = 16
_log = logging.getLogger("spinwatch")


class MetricsServer(socketserver.ThreadingTCPServer):
    """Serves the metrics and the looping runs from inside a host, on threads of its own."""

    allow_reuse_address = daemon_threads = True
    block_on_close = False

    def __init__(self, address: str, render: Render, snapshot: Callable[[], Snapshot | None]) -> None:
        host, port = split_address(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.render = render
        self.snapshot = snapshot
        self._room = threading.BoundedSemaphore(_CONNECTIONS)
        super().__init__((host, port), _Handler)

    @classmethod
    def listen(cls, address: str, render: Render, snapshot: Callable[[], Snapshot | None]) -> MetricsServer | None:
        """Start serving, or log why that is not possible."""
        try:
            server = cls(address, render, snapshot)
        except OSError as error:
            _log.error(
                "spinwatch: cannot serve /metrics on %s (%s), so no alert can fire; detection goes on. "
                "Set SPINWATCH_PROMETHEUS_ADDRESS to a free port",
                address,
                error.strerror,
            )
            return None
        threading.Thread(target=server.serve_forever, args=[0.1], name="spinwatch-metrics", daemon=True).start()
        return server

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._room.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._room.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up is no reason to write to the host's stderr."""
        _log.debug("spinwatch: a scrape failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    """Answers one request."""

    server: MetricsServer
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path in ("/", "/metrics"):
            body, content_type = self.server.render(self.headers.get("Accept", ""))
        elif path == "/runs" and (snapshot := self.server.snapshot()):
            # This port has no token, so it never shows content.
            body = json.dumps(snapshot.looping_runs(content=False)).encode()
            content_type = "application/json"
        else:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Scrapes are not logged."""
