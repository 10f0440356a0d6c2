"""SIGHUP and SIGTERM, and overload by each transport."""

import asyncio
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import grpc
import pytest
from google.rpc import error_details_pb2

from spinwatch import Settings
from spinwatch.receiver.admission import Admission
from spinwatch.receiver.server import serve
from tests.support import otlp
from tests.support.programs import fetch, free_address, until
from tests.support.receiver import PROTOBUF, Receiver, post
from tests.support.traces import failed_run, loop

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@contextmanager
def over_http(http_address, grpc_address):
    """Yields a function that sends spans, and returns True, or False if it was told to retry soon."""

    def send(spans):
        status, headers, _ = fetch(f"http://{http_address}/v1/traces", otlp.protobuf(otlp.request(spans)), PROTOBUF)
        assert status == 200 or (status, headers["Retry-After"]) == (503, "1")
        return status == 200

    yield send


@contextmanager
def over_grpc(http_address, grpc_address):
    def send(spans):
        try:
            channel.unary_unary(EXPORT)(otlp.protobuf(otlp.request(spans)), timeout=60)
        except grpc.RpcError as error:
            refusal = error
        else:
            return True
        advice = dict(refusal.trailing_metadata() or ()).get("google.rpc.retryinfo-bin")
        if advice is None:
            raise ConnectionError(refusal.code())
        assert refusal.code().name == "UNAVAILABLE"
        assert error_details_pb2.RetryInfo.FromString(advice).retry_delay.seconds == 1
        return False

    with grpc.insecure_channel(grpc_address) as channel:
        yield send


TRANSPORTS = pytest.mark.parametrize("transport", [over_http, over_grpc])


def entries(receiver):
    return sorted(int(each["trace_id"], 16) for each in receiver.events if each["event"].endswith("entry"))


def test_sighup_reloads_thresholds_keeps_open_runs_and_refuses_a_bad_file_by_name(tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text("[repetition]\nwarn_after = 50\ncritical_after = 99")
    trace = loop(12)
    with Receiver(tmp_path, config=config, server_reorder_seconds=0) as receiver:

        def reload(text, expected):
            config.write_text(text)
            receiver.process.send_signal(signal.SIGHUP)
            until(lambda: expected in receiver.log.read_text())

        post(receiver.http, trace.steps[:20])
        reload("[repetition]\nwarn_after = 'soon'", "settings.toml: bad value for repetition.warn_after")
        post(receiver.http, trace.steps[20:22])
        assert (receiver.total("runs_looping"), receiver.total("errors_total", component="settings")) == (0, 1)
        reload("[repetition]\nwarn_after = 6", "reloaded the settings")
        post(receiver.http, trace.steps[22:])
        (listed,) = json.loads(fetch(f"http://{receiver.metrics}/runs")[2])["runs"]
    assert listed["steps"] == 24
    assert "restart" not in receiver.log.read_text()


@TRANSPORTS
def test_under_overload_senders_are_told_to_retry_and_every_run_is_judged_once(transport, tmp_path):
    batches = [[failed_run() for _ in range(25)] for _ in range(16)]
    with (
        Receiver(tmp_path, server_max_pending_bytes=1_000) as receiver,
        transport(receiver.http, receiver.grpc) as send,
        ThreadPoolExecutor(8) as senders,
    ):

        def deliver(batch):
            until(lambda: send([span for trace in batch for span in trace.spans]))

        list(senders.map(deliver, batches))
        assert receiver.total("receiver_requests_total", outcome="busy") > 0
    assert entries(receiver) == sorted(trace.trace_id for batch in batches for trace in batch)


@TRANSPORTS
def test_sigterm_amid_traffic_loses_no_run_that_was_acknowledged(transport, tmp_path):
    acknowledged = []
    with (
        Receiver(tmp_path, state_dir=tmp_path, server_reorder_seconds=3_600) as receiver,
        transport(receiver.http, receiver.grpc) as send,
    ):

        def traffic():
            with suppress(OSError):
                for _ in range(200):
                    batch = [failed_run() for _ in range(10)]
                    if send([span for trace in batch for span in trace.spans]):
                        acknowledged.extend(trace.trace_id for trace in batch)

        sender = threading.Thread(target=traffic)
        sender.start()
        until(lambda: len(acknowledged) >= 200)
        receiver.process.terminate()
        sender.join()
        assert receiver.process.wait(60) == 0
    assert set(acknowledged) <= set(entries(receiver))


@TRANSPORTS
def test_sigterm_ends_readiness_and_intake_while_the_backlog_is_still_being_judged(transport, monkeypatch):
    addresses = {"otlp_http": free_address(), "otlp_grpc": free_address()}
    settings = Settings(server=addresses, prometheus={"address": "off"}).checked()
    ready = f"http://{addresses['otlp_http']}/readyz"
    judging = threading.Event()
    done = threading.Event()

    def endless_backlog(*_):
        judging.set()
        done.wait(120)

    def operator():
        try:
            assert judging.wait(60)
            before = fetch(ready)[0]
            os.kill(os.getpid(), signal.SIGTERM)
            until(lambda: fetch(ready)[0] == 503)
            with transport(*addresses.values()) as send:
                return before, send(loop().spans)
        finally:
            done.set()

    monkeypatch.setattr(Admission, "_release", endless_backlog)
    with ThreadPoolExecutor(1) as other:
        seen = other.submit(operator)
        asyncio.run(serve(lambda: settings, settings, say=lambda _: None))
    assert seen.result() == (200, False)
