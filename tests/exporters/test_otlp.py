from spinwatch.formats.otlp_protobuf import decode_logs
from spinwatch_exporters.otlp import OtlpExporter
from tests.support.judging import Host
from tests.support.programs import Endpoint
from tests.support.traces import loop


def test_events_are_log_records_with_the_runs_trace_context():
    trace = loop()
    with Endpoint() as collector, Host(OtlpExporter(collector.url)) as host:
        host.play(trace)
        first = host.events[0]
    _, path, _, body = collector.requests[0]
    (record,) = decode_logs(body).logs
    assert (path, record.event.name) == ("/v1/logs", "spinwatch.loop.detected")
    assert (record.trace_id, record.span_id) == (trace.trace_id, int(first.span_id, 16))
    assert record.event.attributes["spinwatch.evidence"]["subject"] == "search"


def test_a_refused_export_is_counted():
    with Endpoint(lambda *_: (400, b"")) as collector, Host(OtlpExporter(collector.url)) as host:
        host.play(loop())
        assert host.snapshot.export_failures["otlp", "error"] == 2
