"""Events as OpenTelemetry log records that carry the run's trace context."""

from __future__ import annotations

import netrc  # noqa: F401 - or `requests` would import it in the middle of a request, where a fork could fall
import os
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource

from spinwatch import Event, Settings
from spinwatch.bounded import BoundedDict
from spinwatch.errors import UserError
from spinwatch.forks import forks
from spinwatch.sdk.logs import logs_module

_SERVICES = 64
_api = logs_module("opentelemetry")
_SEVERITIES = {"warning": _api.SeverityNumber.WARN, "critical": _api.SeverityNumber.ERROR}


class OtlpExporter:
    """Sends to `endpoint`, or where the `OTEL_EXPORTER_OTLP_*` variables say.

    Given a `logger_provider`, it emits through that instead.
    """

    def __init__(self, endpoint: str | None = None, *, logger_provider: Any = None) -> None:
        self._endpoint = endpoint
        self._provider = logger_provider
        self._sender: _Sender | None = None
        self._loggers: BoundedDict[str, Any] = BoundedDict(_SERVICES)

    def start(self) -> None:
        """A forked child must not share its parent's connection."""
        self._sender = None
        self._loggers.clear()

    def export(self, event: Event) -> None:
        fields = {key: value for key, value in event.to_dict().items() if value is not None}
        context = trace.SpanContext(int(event.trace_id, 16), int(event.span_id, 16), is_remote=True)
        detected = event.name.endswith(".detected")
        severity = _SEVERITIES[fields["severity"]] if detected else _api.SeverityNumber.INFO
        self._logger(event.service).emit(
            timestamp=min(max(int(event.time * 1e9), 0), 2**63),
            context=trace.set_span_in_context(trace.NonRecordingSpan(context)),
            event_name=event.name,
            severity_number=severity,
            severity_text=severity.name,
            body=fields.get("summary") or fields.get("symptom") or event.name,
            attributes={f"spinwatch.{key}": value for key, value in fields.items() if key != "event"},
        )
        if self._sender is not None:
            self._sender.send()

    def shutdown(self) -> None:
        if self._sender is not None:
            self._sender.exporter.shutdown()

    def _logger(self, service: str) -> Any:
        if self._provider is not None:
            return self._provider.get_logger("spinwatch")
        if service not in self._loggers:
            with forks.postponed():  # both may import
                self._sender = self._sender or _Sender(_log_exporter(self._endpoint))
                sdk = logs_module("opentelemetry.sdk")
            provider = sdk.LoggerProvider(resource=Resource.create({SERVICE_NAME: service}), shutdown_on_exit=False)
            provider.add_log_record_processor(self._sender)
            self._loggers.put(service, provider.get_logger("spinwatch"))
        return self._loggers[service]


class _Sender:
    """A log record processor that holds records until `send`, since the SDK's own ones hide a failed export."""

    def __init__(self, exporter: Any) -> None:
        self.exporter = exporter
        self._records: list[Any] = []

    def on_emit(self, record: Any) -> None:
        self._records.append(record)

    def enabled(self, *_: Any, **__: Any) -> bool:
        return True

    def send(self) -> None:
        records = self._records
        self._records = []
        if records and self.exporter.export(records).name != "SUCCESS":
            raise UserError("the OTLP endpoint did not take the event")


def _log_exporter(endpoint: str | None) -> Any:
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if protocol == "grpc" and endpoint is None:
        return logs_module("opentelemetry.exporter.otlp.proto.grpc", "log_exporter").OTLPLogExporter()
    if endpoint is not None and urlsplit(endpoint).path in ("", "/"):
        endpoint = f"{endpoint.rstrip('/')}/v1/logs"
    return logs_module("opentelemetry.exporter.otlp.proto.http", "log_exporter").OTLPLogExporter(endpoint=endpoint)


def from_settings(settings: Settings) -> OtlpExporter:
    return OtlpExporter(settings.otlp.endpoint)
