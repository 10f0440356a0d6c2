import json
import socket
import ssl

import grpc
import msgspec
import pytest
import trustme
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from spinwatch.model.spans import span_hex, trace_hex
from tests.support import otlp
from tests.support.judging import CAPTURES, SCENARIOS, Host, capture_files, judge_batch, read, scenario, verdicts_of
from tests.support.programs import fetch, free_address, needs, node_project, run, running, spinwatch, until
from tests.support.receiver import JSON, PROTOBUF, Receiver, post
from tests.support.traces import healthy, history, loop

SPANS = [span for name in SCENARIOS for span in scenario(name).spans]
EXPECTED = sorted(each for name in SCENARIOS for each in verdicts_of(judge_batch(scenario(name)).events))


def send(exporter):
    with Host(processors=[BatchSpanProcessor(exporter, max_queue_size=len(SPANS))]) as host:
        host.play_spans(SPANS)


def from_python_over_http(receiver):
    send(HttpExporter(f"http://{receiver.http}/v1/traces", compression=Compression.Gzip))


def from_python_over_grpc(receiver):
    send(GrpcExporter(receiver.grpc, insecure=True, compression=grpc.Compression.Gzip))


def from_javascript(receiver):
    spans = [
        {
            **msgspec.to_builtins(span),
            "trace": trace_hex(span.trace_id),
            "id": span_hex(span.span_id),
            "parent": span.parent_id and span_hex(span.parent_id),
        }
        for span in SPANS
    ]
    done = run(
        "node", node_project() / "replay.js", f"http://{receiver.http}/v1/traces", stdin=json.dumps(spans).encode()
    )
    assert done.returncode == 0, done.stderr


def through_rotel(receiver):
    needs("rotel")
    from rotel.agent import Agent

    http = free_address()
    listen = "--otlp-grpc-endpoint", free_address(), "--otlp-http-endpoint", http
    with running(
        Agent.agent_path, "start", *listen, "--otlp-exporter-endpoint", f"http://{receiver.grpc}", address=http
    ):
        send(HttpExporter(f"http://{http}/v1/traces"))
        until(lambda: receiver.total("runs_total") == sum(span.root for span in SPANS))


@pytest.mark.integration
@pytest.mark.parametrize("sender", [from_python_over_http, from_python_over_grpc, from_javascript, through_rotel])
def test_real_senders_get_scans_verdicts_on_the_scenarios(tmp_path, sender):
    with Receiver(tmp_path) as receiver:
        sender(receiver)
    assert verdicts_of(receiver.events) == EXPECTED


def test_the_captures_get_scans_verdicts(tmp_path):
    expected = []
    with Receiver(tmp_path, cost_enabled=False) as receiver:
        for name in CAPTURES:
            batch = read(*capture_files(name))
            expected += verdicts_of(judge_batch(batch).events)
            for kind, request in {"logs": otlp.logs_request(batch.logs), "traces": otlp.request(batch.spans)}.items():
                assert fetch(f"http://{receiver.http}/v1/{kind}", json.dumps(request).encode(), JSON)[0] == 200
    # Some captures share a conversation id, so a loop can be critical from its start.
    assert set(expected) >= set(verdicts_of(receiver.events)) >= {each for each in expected if each[2] == "critical"}
    assert {each[:2] for each in verdicts_of(receiver.events)} == {each[:2] for each in expected}


def test_a_loop_is_listed_with_its_evidence_before_its_root_arrives(tmp_path):
    trace = loop()
    with Receiver(tmp_path, server_reorder_seconds=0) as receiver:
        assert post(receiver.http, trace.steps) == 200
        (listed,) = until(lambda: json.loads(fetch(f"http://{receiver.metrics}/runs")[2])["runs"])
        assert receiver.total("runs_looping") == 1
    assert int(listed["trace_id"], 16) == trace.trace_id
    assert listed["findings"][0]["summary"].startswith("search returned the same result 8 times")
    assert "refund policy" not in str(listed)


def test_a_late_verdict_over_grpc_reaches_the_gate(tmp_path):
    trace = healthy()
    trace.score_late(label="fail", by="human")
    with Receiver(tmp_path, server_reorder_seconds=0, gate_settle_seconds=0) as receiver:
        post(receiver.http, trace.spans)
        until(lambda: receiver.total("gate_decisions_total"))
        with grpc.insecure_channel(receiver.grpc) as channel:
            export = channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")
            export(otlp.protobuf(otlp.logs_request(trace.logs)))
        assert until(lambda: receiver.events)[0]["event"] == "spinwatch.reflection.entry"


def test_sigterm_judges_what_was_acknowledged_saves_baselines_and_exits(tmp_path):
    with Receiver(tmp_path, state_dir=tmp_path, server_reorder_seconds=3_600) as receiver:
        assert post(receiver.http, [span for trace in (*history(), loop()) for span in trace.spans]) == 200
    assert (receiver.process.returncode, len(receiver.events)) == (0, 2)
    with Receiver(tmp_path, state_dir=tmp_path) as again:
        assert again.total("baseline_ready") == 1


def test_tls_and_the_token_cover_every_route_that_carries_data(tmp_path):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "pem")
    with Receiver(tmp_path, server_token="right", server_tls_cert=pem, server_tls_key=pem) as receiver:
        routes = {f"{receiver.http}/v1/traces": b"", f"{receiver.http}/v1/logs": b""}
        for route, body in (routes | {f"{receiver.metrics}/metrics": None, f"{receiver.metrics}/runs": None}).items():
            tokens = ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer right"})
            assert [fetch(f"https://{route}", body, PROTOBUF | each, trusting)[0] for each in tokens] == [401, 401, 200]
        assert {fetch(f"https://{receiver.metrics}/{each}", context=trusting)[0] for each in ("healthz", "readyz")} == {
            200
        }
        with grpc.secure_channel(receiver.grpc, grpc.ssl_channel_credentials(authority.cert_pem.bytes())) as channel:
            export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
            assert export(b"", metadata=[("authorization", "Bearer right")]) == b""
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                export(b"")


@pytest.mark.parametrize("flag", ["--otlp-http", "--otlp-grpc", "--metrics"])
def test_a_taken_port_gets_one_line_and_exit_2(flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = dict.fromkeys(("--otlp-http", "--otlp-grpc", "--metrics"), "127.0.0.1:0")
        flags[flag] = f"127.0.0.1:{taken.getsockname()[1]}"
        done = spinwatch("serve", *(part for pair in flags.items() for part in pair))
    assert (done.returncode, done.stderr.count("\n"), flags[flag] in done.stderr) == (2, 1, True), done.stderr
