"""The log record processor, for evaluations and content that travel as logs."""

from __future__ import annotations

import importlib
import time
from typing import Any

from spinwatch.dialects.reader import LOG_EVENTS
from spinwatch.formats.batch import NANO
from spinwatch.model import spans
from spinwatch.sdk.processor import LoopDetectorProcessor, submit_log, worker_of


def logs_module(package: str, name: str = "logs") -> Any:
    """A package's logs module, which was private before OpenTelemetry 1.46 and warns under that name since."""
    try:
        return importlib.import_module(f"{package}.{name}")
    except ImportError:
        return importlib.import_module(f"{package}._{name}")


class LogProcessor:
    """Hands the log records that Spinwatch reads to its processor.

    It has the SDK's `LogRecordProcessor` interface. `on_emit` runs on the host's threads and never raises.
    """

    def __init__(self, processor: LoopDetectorProcessor) -> None:
        self._processor = processor

    def on_emit(self, log_record: Any) -> None:
        try:
            record = log_record.log_record
            attributes = record.attributes or {}
            name = record.event_name or attributes.get("event.name")
            if isinstance(name, str) and name in LOG_EVENTS:
                when = (record.timestamp or record.observed_timestamp or time.time_ns()) * NANO
                ids = record.trace_id or 0, record.span_id or 0
                converted = spans.log_record(*ids, name=name, time=when, attributes=attributes, body=record.body)
                submit_log(self._processor, converted)
        except Exception as error:  # noqa: BLE001 - nothing reaches the host
            worker_of(self._processor).detector.errors.caught("processor", error)

    def enabled(self, *_: Any, **__: Any) -> bool:
        return True

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._processor.force_flush(timeout_millis)

    def shutdown(self, timeout_millis: float = 30_000, **_: Any) -> None:
        """The tracer provider shuts the detector down."""
