"""The metrics port inside the host's process."""

from __future__ import annotations

import io
import socket
import socketserver
import threading
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import WSGIApplication

from spinwatch.error_log import log
from spinwatch.forks import forks
from spinwatch.settings import split_address

# A browser keeps up to six open, beside the scrapers.
_CONNECTIONS = 32


class Port:
    """An address, what is to be served there, and the server while this process has it."""

    def __init__(self, address: str, app: WSGIApplication) -> None:
        self.app = app
        self._address = address
        self._server: _Server | None = None
        self._has_complained = False

    @property
    def number(self) -> int | None:
        return self._server.server_address[1] if self._server else None

    def open(self, *, quietly: bool = False) -> None:
        """Start serving unless it has, or log once why that is not possible."""
        if self._server is not None:
            return
        try:
            with forks.postponed():
                server = self._server = _Server(self._address, lambda *request: self.app(*request))
        except OSError as error:
            if not (quietly or self._has_complained):
                self._has_complained = True
                log.error(
                    "spinwatch: cannot serve /metrics on %s (%s), so no alert can fire; detection goes on. "
                    "Set SPINWATCH_PROMETHEUS_ADDRESS to a free port",
                    self._address,
                    error.strerror,
                )
            return
        threading.Thread(target=server.serve_forever, args=[0.1], name="spinwatch-metrics", daemon=True).start()

    def close(self) -> None:
        if self._server is not None:
            self._server.shutdown()
        self.drop()

    def drop(self) -> None:
        """Close the socket. That is all there is to do in a forked child, which has none of the threads."""
        if self._server is not None:
            self._server.socket.close()
            self._server = None


class _Server(socketserver.ThreadingMixIn, WSGIServer):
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

    def server_bind(self) -> None:
        """As the base class does, but without its DNS lookup, which could stall the host's start."""
        socketserver.TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        threading.current_thread().name = "spinwatch-request"
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._slots.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is no reason to write to the host's stderr."""
        log.debug("spinwatch: a request to the metrics port failed", exc_info=True)


class _QuietHandler(WSGIRequestHandler):
    """Answers one request, and writes nothing to the host's stderr."""

    timeout = 10

    def get_stderr(self) -> io.StringIO:
        return io.StringIO()

    def log_message(self, *_: Any) -> None:
        """Requests are not logged."""
