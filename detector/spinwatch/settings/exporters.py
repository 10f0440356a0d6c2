"""The settings of the exporters."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from spinwatch.settings.values import Count, NonNegative, Positive, Section, split_address


class Prometheus(Section, frozen=True):
    """Where metrics are served."""

    # 9464 is the port that OpenTelemetry's Prometheus exporters use.
    address: str = "127.0.0.1:9464"
    # How long a runaway's waste stays visible after it ends: several scrapes, so that a graph shows it.
    linger_seconds: NonNegative = 180.0
    # Runs that have series of their own. A person reads no more, and each trace id is a new series in Prometheus.
    max_runaways: Count = 20
    # A run that is silent for longer has stopped spending, and stops paging. Few model or tool calls take this long.
    slow_step_seconds: Positive = 240.0

    def __post_init__(self) -> None:
        if self.address != "off":
            split_address(self.address)


class Otlp(Section, frozen=True):
    """Where events go as OTLP log records."""

    # Unset, the standard OTEL_EXPORTER_OTLP_* variables decide.
    endpoint: str | None = None


class Jsonl(Section, frozen=True):
    """The file that events are appended to."""

    path: str | None = None


class Webhook(Section, frozen=True):
    """Where events are posted."""

    url: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None
    headers: dict[str, str] = {}
    timeout_seconds: Positive = 5.0
    retries: Annotated[int, Meta(ge=0, le=20)] = 3
