"""An `install()` that returns None has opened no port and started no thread."""

import threading

import pytest
from opentelemetry.sdk.trace import TracerProvider

from spinwatch import Settings, install
from tests.support.programs import fetch, free_address, listening, until


class RefusingProvider(TracerProvider):
    def add_span_processor(self, processor):
        raise RuntimeError


class RefusingLogs:
    def add_log_record_processor(self, processor):
        raise RuntimeError


@pytest.mark.parametrize(
    ("disabled", "provider", "more", "logs"),
    [
        (" TRUE", TracerProvider, [], None),
        ("false", TracerProvider, ["jsonl"], None),
        ("false", TracerProvider, ["no such exporter"], None),
        ("false", RefusingProvider, [], None),
        ("false", TracerProvider, [], RefusingLogs()),
    ],
    ids=["SDK disabled", "exporter without its setting", "unknown exporter", "provider refuses", "logs refuse"],
)
def test_after_a_refusal_the_corrected_call_gets_the_port(disabled, provider, more, logs, monkeypatch):
    address = free_address()
    threads = set(threading.enumerate())
    monkeypatch.setenv("OTEL_SDK_DISABLED", disabled)
    settings = Settings(exporters=["prometheus", *more], prometheus={"address": address})
    assert install(provider(), settings=settings, logger_provider=logs) is None
    until(lambda: set(threading.enumerate()) <= threads)
    with pytest.raises(ConnectionRefusedError):
        listening(address)
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    processor = install(TracerProvider(), settings=Settings(prometheus={"address": address}))
    assert b"spinwatch_build_info" in fetch(f"http://{address}/metrics")[2]
    processor.shutdown()
