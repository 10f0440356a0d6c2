"""Each bad request gets its refusal from one receiver under a cap on memory, while good traffic goes on."""

import gzip
import json
import socket
import threading
from contextlib import ExitStack

import grpc
import pytest
from google.rpc.status_pb2 import Status

from tests.support import otlp
from tests.support.programs import fetch, until
from tests.support.receiver import JSON, PROTOBUF, Receiver, post
from tests.support.traces import healthy

TOKEN, GZIP = {"Authorization": "Bearer right"}, {"Content-Encoding": "gzip"}
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
MIB = 2**20


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    settings = {"server_token": "right", "server_read_timeout_seconds": 4, "server_reorder_seconds": 0}
    with Receiver(tmp_path_factory.mktemp("receiver"), memory=1_024 * MIB, **settings) as started:
        yield started
    _listening, *others = started.log.read_text().splitlines()
    assert others in ([], ["spinwatch: a sender's spans have unusable ids or times, and were rejected"])


@pytest.fixture(autouse=True)
def _good_traffic_goes_on(receiver):
    yield
    before = receiver.total("runs_total")
    assert post(receiver.http, healthy().spans, **TOKEN) == 200
    until(lambda: receiver.total("runs_total") > before)


def wrapped(field, body):
    size, length = len(body), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([field << 3 | 2]) + length + bytes([size]) + body


def deep_protobuf():
    value = b""
    for _ in range(5_000):
        value = wrapped(5, wrapped(1, value))
    return wrapped(1, wrapped(1, wrapped(1, wrapped(2, value))))


def connect(address, text):
    host, port = address.split(":")
    connection = socket.create_connection((host, int(port)), 60)
    connection.sendall(text)
    return connection


def head(length):
    fields = {**TOKEN, **PROTOBUF, "Host": "test", "Content-Length": length}
    return (
        "POST /v1/traces HTTP/1.1\r\n" + "".join(f"{key}: {value}\r\n" for key, value in fields.items()) + "\r\n"
    ).encode()


BAD = {
    "not protobuf": (400, PROTOBUF, lambda: b"\xff\xff\xff"),
    "not JSON": (400, JSON, lambda: b"{nope"),
    "wrong types": (400, JSON, lambda: b'{"resourceSpans": 3}'),
    "deep JSON": (400, JSON, lambda: b'{"resourceSpans":' + b"[" * 200_000),
    "deep protobuf": (400, PROTOBUF, deep_protobuf),
    "not gzip": (400, JSON | GZIP, lambda: b"{}"),
    "cut gzip": (400, JSON | GZIP, lambda: gzip.compress(b"{}" * 99)[:-9]),
    "gzip bomb": (413, JSON | GZIP, lambda: gzip.compress(b" " * 16 * MIB) * 128),
    "countless JSON parts": (
        413,
        JSON | GZIP,
        lambda: gzip.compress(b'{"resourceSpans":[' + b"{}," * 20 * MIB + b"{}]}", 1),
    ),
    "countless spans": (413, PROTOBUF | GZIP, lambda: gzip.compress(wrapped(1, wrapped(2, b"\x12\0" * 30 * MIB)), 1)),
    "other type": (415, {"Content-Type": "text/plain"}, lambda: b"{}"),
    "other encoding": (415, JSON | {"Content-Encoding": "zstd"}, lambda: b"{}"),
    "wrong token": (401, JSON | {"Authorization": "Bearer wrong"}, lambda: b"{}"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_request_gets_a_status_in_its_own_type(receiver, case):
    expected, headers, body = BAD[case]
    status, answer, reply = fetch(f"http://{receiver.http}/v1/traces", body(), TOKEN | headers)
    assert status == expected
    if headers["Content-Type"] == PROTOBUF["Content-Type"]:
        assert (answer["Content-Type"], bool(Status.FromString(reply).message)) == (PROTOBUF["Content-Type"], True)
    else:
        assert json.loads(reply)["message"]


def test_spans_with_bad_ids_are_a_partial_success_in_a_chunked_body(receiver):
    request = otlp.request(healthy().spans)
    request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"] = "nonsense"
    body = json.dumps(request).encode()
    status, _, reply = fetch(f"http://{receiver.http}/v1/traces", iter([body[:99], body[99:]]), TOKEN | JSON)
    assert (status, json.loads(reply)["partialSuccess"]["rejectedSpans"]) == (200, "1")


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (head(65 * MIB), b" 413 "),
        (head(100) + b"half", b" 408 "),
        (b"\x16\x03 not HTTP\r\n\r\n", b" 400 "),
        (head(9)[:30], b""),
    ],
    ids=["too long", "slow body", "not HTTP", "slow headers"],
)
def test_a_connection_that_misbehaves_is_answered_or_closed(receiver, sent, answer):
    with connect(receiver.http, sent) as connection:
        assert post(receiver.http, healthy().spans, **TOKEN) == 200
        assert connection.recv(13)[8:] == answer


@pytest.mark.parametrize(
    ("body", "token", "code"),
    [
        (lambda: b"\xff\xff", "right", "INVALID_ARGUMENT"),
        (deep_protobuf, "right", "INVALID_ARGUMENT"),
        (lambda: b"\0" * 65 * MIB, "right", "RESOURCE_EXHAUSTED"),
        (lambda: b"", "wrong", "UNAUTHENTICATED"),
    ],
)
def test_a_bad_grpc_request_gets_its_code(receiver, body, token, code):
    with grpc.insecure_channel(receiver.grpc) as channel, pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary(EXPORT)(
            body(), metadata=[("authorization", f"Bearer {token}")], compression=grpc.Compression.Gzip
        )
    assert refusal.value.code().name == code


def test_a_slow_grpc_request_times_out(receiver):
    release = threading.Event()
    with grpc.insecure_channel(receiver.grpc) as channel, pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
        channel.stream_unary(EXPORT)(iter(release.wait, True), metadata=[("authorization", "Bearer right")])
    release.set()


def test_under_overload_senders_are_told_to_retry_soon(tmp_path):
    body = otlp.protobuf(otlp.request(healthy().spans))
    with Receiver(tmp_path, server_max_pending_bytes=10_000) as full, ExitStack() as stack:
        stack.enter_context(connect(full.http, head(20_000) + b"x" * 9_999))
        until(lambda: post(full.http, healthy().spans) == 503)
        assert fetch(f"http://{full.http}/v1/traces", body, PROTOBUF)[1]["Retry-After"] == "1"
        with grpc.insecure_channel(full.grpc) as channel, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            channel.unary_unary(EXPORT)(body)
        stack.close()
        until(lambda: post(full.http, healthy().spans) == 200)
        assert full.total("receiver_requests_total", outcome="busy") >= 3
