"""What Spinwatch is compared with: the SDK's batch export, to another process that discards the spans."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor

_SINK = """
import collections
from tests.support.programs import Endpoint
with Endpoint() as sink:
    sink.requests = collections.deque(maxlen=1)
    print(sink.url, flush=True)
    input()
"""


@contextmanager
def batch_export() -> Iterator[Callable[[], BatchSpanProcessor]]:
    """Yields a maker of processors whose queue is long enough to drop nothing."""
    command = [sys.executable, "-c", _SINK]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sink:
        url = sink.stdout.readline().strip()
        try:
            yield lambda: BatchSpanProcessor(OTLPSpanExporter(url), max_queue_size=100_000)
        finally:
            sink.communicate("\n")
