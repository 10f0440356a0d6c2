"""Two receivers behind real nginx, with real Redis or Valkey and Prometheus."""

from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support.judging import verdicts_of
from tests.support.programs import free_address, program, running, until
from tests.support.receiver import Receiver, nginx, post, prometheus
from tests.support.traces import healthy, history, loop

pytestmark = pytest.mark.integration


def test_a_fleet_reports_each_loop_once_shares_medians_and_outlives_its_parts(tmp_path):
    store, front = free_address(), free_address()
    with ExitStack() as stack:
        flags = "--bind", "127.0.0.1", "--port", store.split(":")[1], "--save", "", "--dir", tmp_path
        redis = stack.enter_context(running(program("valkey-server", "redis-server"), *flags, address=store))
        settings = {
            "baselines_redis_url": f"redis://{store}",
            "baselines_sync_seconds": 0.2,
            "server_reorder_seconds": 0,
        }
        first, second = both = [stack.enter_context(Receiver(tmp_path / name, **settings)) for name in "ab"]
        stack.enter_context(nginx(tmp_path, front, both))
        ask = stack.enter_context(prometheus(tmp_path, {"receivers": [each.metrics for each in both]}))

        def send_loops():
            """From forty senders, a span at a time."""
            traces = [loop(6, "search") for _ in range(40)]
            for spans in zip(*(trace.spans for trace in traces), strict=True):
                assert {post(front, [span], **{"X-Spinwatch-Sender": f"host-{n}"}) for n, span in enumerate(spans)} == {
                    200
                }
            return {f"{trace.trace_id:032x}" for trace in traces}

        def reports(receivers):
            return Counter(trace for each in receivers for trace, _, _ in verdicts_of(each.events))

        sent = send_loops()
        until(lambda: reports(both) == Counter(sent))
        assert all(each.events for each in both)
        until(lambda: [each["value"][1] for each in ask("sum(spinwatch_findings_total)")] == ["40"])

        post(first.http, [span for trace in history(name="report") for span in trace.spans])
        until(lambda: second.total("baseline_ready", task_type="report"))
        redis.kill()
        until(lambda: second.total("errors_total", component="state"))
        post(second.http, healthy(1, "report", tokens=15_000).spans)
        until(lambda: second.total("findings_total", signal="cost"))

        first.process.kill()
        first.process.wait()
        sent = send_loops()
        until(lambda: sent <= reports([second]).keys())
        assert set(reports(both).values()) == {1}
