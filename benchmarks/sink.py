"""What Spinwatch is compared with: the SDK's batch export."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

# Long enough to drop nothing.
_QUEUE_SIZE = 100_000
_SINK = """
import collections
from tests.support.programs import Endpoint
with Endpoint() as sink:
    sink.requests = collections.deque(maxlen=1)
    print(sink.url, flush=True)
    input()
"""


class _Encoder(SpanExporter):
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        encode_spans(spans).SerializeToString()
        return SpanExportResult.SUCCESS


def batch_export() -> BatchSpanProcessor:
    """Encodes spans as OTLP and sends them nowhere, which is the least that any export costs."""
    return BatchSpanProcessor(_Encoder(), max_queue_size=_QUEUE_SIZE)


@contextmanager
def http_export() -> Iterator[Callable[[], BatchSpanProcessor]]:
    """Yields a maker of processors that send to another process, which discards the spans."""
    command = [sys.executable, "-c", _SINK]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sink:
        url = sink.stdout.readline().strip()
        try:
            yield lambda: BatchSpanProcessor(OTLPSpanExporter(url), max_queue_size=_QUEUE_SIZE)
        finally:
            sink.communicate("\n")
