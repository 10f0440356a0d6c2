"""The metrics port inside the host's process."""

from __future__ import annotations

import logging
import socket
import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from spinwatch.settings import split_address
from spinwatch.web.exchange import MAX_BODY_BYTES, Request, Response

# A browser keeps up to six open, beside the scrapers.
_CONNECTIONS = 32
_log = logging.getLogger("spinwatch")


class MetricsServer(socketserver.ThreadingTCPServer):
    """Hands each request to `answer`, on threads of its own."""

    allow_reuse_address = True
    daemon_threads = True
    block_on_close = False
    request_queue_size = _CONNECTIONS

    def __init__(self, address: str, answer: Callable[[Request], Response]) -> None:
        host, port = split_address(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.answer = answer
        self._room = threading.BoundedSemaphore(_CONNECTIONS)
        super().__init__((host, port), _Handler)

    @classmethod
    def listen(cls, address: str, answer: Callable[[Request], Response]) -> MetricsServer | None:
        """Start serving, or log why that is not possible."""
        try:
            server = cls(address, answer)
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
        """A client that hangs up is no reason to write to the host's stderr."""
        _log.debug("spinwatch: a request to the metrics port failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    """Answers one request."""

    server: MetricsServer
    timeout = 10

    def do_GET(self) -> None:
        self._answer(b"")

    def do_HEAD(self) -> None:
        self._answer(b"")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if length.isascii() and length.isdigit() and len(length) < 10 and int(length) <= MAX_BODY_BYTES:
            self._answer(self.rfile.read(int(length)))
        else:
            self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)

    def _answer(self, body: bytes) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        method = "GET" if self.command == "HEAD" else self.command
        response = self.server.answer(Request(method=method, target=self.path, headers=headers, body=body))
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    def log_message(self, *_: Any) -> None:
        """Requests are not logged."""
