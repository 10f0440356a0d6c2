"""The settings of the OTLP receiver."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from spinwatch.settings.values import Count, NonNegative, Positive, Section, split_address


class Server(Section, frozen=True):
    """The receiver's ports, credentials and bounds."""

    otlp_http: str = "127.0.0.1:4318"
    otlp_grpc: str = "127.0.0.1:4317"
    # For sending spans, a guard's checks, and reading all but content.
    token: Annotated[str, Meta(min_length=1)] | None = None
    # Whether the receiver may listen beyond loopback with no token.
    allow_anonymous: bool = False
    tls_cert: str | None = None
    tls_key: str | None = None
    # The OTLP specification's recommendation; it applies after decompression.
    max_request_bytes: Count = 64 * 2**20
    # Request bodies being read or waiting their turn. Beyond it senders are told to retry.
    max_pending_bytes: Count = 128 * 2**20
    # Twice the time that OTLP exporters wait for an answer.
    read_timeout_seconds: Positive = 20.0
    # Long enough for a span's wrapper and log records to catch up with it.
    reorder_seconds: NonNegative = 2.0

    def __post_init__(self) -> None:
        for address in (self.otlp_http, self.otlp_grpc):
            if address != "off":
                split_address(address)
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("tls_cert and tls_key go together")
