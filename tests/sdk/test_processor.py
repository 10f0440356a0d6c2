import time

import pytest

from spinwatch import LoopDetectorProcessor, Settings, record_evaluation
from tests.support.judging import SCENARIOS, Host, detections, judge_batch, scenario
from tests.support.programs import until
from tests.support.traces import failed_run, loop


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_processor_and_scan_give_the_same_findings(name):
    batch = scenario(name)
    with Host(service=batch.spans[0].resource["service.name"]) as host:
        host.play_spans(batch.spans)
        assert detections(host.events) == detections(judge_batch(batch).events)


def test_a_loop_is_reported_while_its_root_is_open_without_a_flush():
    with Host() as host:
        host.play(loop(name="support"), leave_open=True)
        (event,) = until(lambda: host.memory.events)
        assert (event.name, event.task_type) == ("spinwatch.loop.detected", "support")
        assert {"event", "schema_version", "id", "time", "trace_id", "task_type"} <= event.to_dict().keys()


def test_after_a_flush_exporters_have_the_gates_entry():
    with Host() as host:
        host.play(failed_run())
        assert [event.name for event in host.events] == ["spinwatch.reflection.entry"]


def test_shutdown_resolves_open_findings_and_may_be_called_twice():
    with Host() as host:
        host.play(loop(), leave_open=True)
        host.processor.shutdown()
    assert host.memory.events[-1].data["reason"] == "shutdown"
    assert host.processor.force_flush()


def test_a_verdict_on_a_span_that_has_ended_reaches_the_gate():
    with Host() as host:
        trace = loop(1, start=time.time() - 5)
        host.play(trace)
        assert not host.events
        root = host.span(trace.trace_id, trace.root_id)
        record_evaluation("review", passed=False, evaluator_type="human", span=root)
        assert [event.name for event in host.events] == ["spinwatch.reflection.entry"]


def test_record_evaluation_never_raises(caplog):
    record_evaluation("review", score="high")
    record_evaluation("review", passed=True)
    assert "record_evaluation" in caplog.text


def test_a_bad_setting_is_logged_and_the_host_goes_on(caplog):
    LoopDetectorProcessor(Settings(cost={"multiple": 0})).shutdown()
    assert "cost.multiple" in caplog.text


def test_missing_content_is_logged_once_with_the_remedy_and_counted(caplog):
    with Host() as host:
        trace = loop(0)
        for _ in range(10):
            trace.call("search")
        host.play(trace)
        assert host.snapshot.blind["no_content"] == 10
    assert caplog.text.count("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") == 1
