"""The metrics port inside the host's process."""

from __future__ import annotations

import io
import logging
import socket
import socketserver
import threading
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import WSGIApplication

from spinwatch.settings import split_address

# A browser keeps up to six open, beside the scrapers.
_CONNECTIONS = 32
_log = logging.getLogger("spinwatch")


class MetricsServer(socketserver.ThreadingMixIn, WSGIServer):
    """Serves a WSGI application on a bounded number of daemon threads."""

    daemon_threads = True
    block_on_close = False
    request_queue_size = _CONNECTIONS

    def __init__(self, address: str, app: WSGIApplication) -> None:
        host, port = split_address(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._slots = threading.BoundedSemaphore(_CONNECTIONS)
        super().__init__((host, port), _QuietHandler)
        self.set_app(app)

    @classmethod
    def listen(cls, address: str, app: WSGIApplication) -> MetricsServer | None:
        """Start serving, or log why that is not possible."""
        try:
            server = cls(address, app)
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

    def server_bind(self) -> None:
        """As the base class does, but without its DNS lookup, which could stall the host's start."""
        socketserver.TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._slots.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is no reason to write to the host's stderr."""
        _log.debug("spinwatch: a request to the metrics port failed", exc_info=True)


class _QuietHandler(WSGIRequestHandler):
    """Answers one request, and writes nothing to the host's stderr."""

    timeout = 10

    def get_stderr(self) -> io.StringIO:
        return io.StringIO()

    def log_message(self, *_: Any) -> None:
        """Requests are not logged."""
