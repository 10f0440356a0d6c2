"""One call, however many records; and a blind spot where no record has enough."""

import itertools
import json
import math
import time

import pytest
from msgspec.structs import replace

from spinwatch import Settings
from spinwatch.formats.batch import Batch
from spinwatch.receiver.reorder_buffer import ReorderBuffer
from spinwatch.runtime.detector import Detector
from spinwatch.testing import InMemoryExporter
from tests.dialects.captures import STREAMS
from tests.support.judging import Host, capture_files, judge, judge_batch, read, verdicts_of
from tests.support.programs import spinwatch
from tests.support.traces import START, Trace, healthy, message

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
WORDS = "I am sorry, I could not finish that. Let me try the same thing once more."


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_sibling_records_are_merged_in_any_order(order):
    parts = [
        {"gen_ai.usage.input_tokens": 100},
        {"gen_ai.input.messages": json.dumps([message("assistant", WORDS), message("user", "Go on.")])},
        {"gen_ai.output.messages": json.dumps([message("assistant", WORDS)])},
    ]
    trace = Trace()
    for number in range(12):
        start = trace.now
        for place, part in enumerate(order):
            trace.now = start - place / 1_000
            trace.add(f"record {part}", CHAT | parts[part] | {"gen_ai.response.id": f"r{number}"}, 1 + place / 100)
    run = judge(trace).run
    assert (run["model_calls"], run["input_tokens"], run["blind_spots"]) == (12, 1_200, [])
    if order[-1] == 2:
        assert run["findings"]


def test_calls_that_a_mock_gives_one_id_stay_apart():
    trace = Trace()
    for _ in range(5):
        trace.model("Fine.", **{"gen_ai.response.id": "always"})
    assert judge(trace).run["model_calls"] == 5


def test_calls_side_by_side_with_equal_counts_stay_apart():
    trace = Trace()
    start = trace.now
    for _ in range(5):
        trace.now = start
        trace.model("Fine.")
    assert judge(trace).run["model_calls"] == 5


@pytest.mark.parametrize("with_ids", [True, False])
@pytest.mark.parametrize(("calls_before", "width"), [(0, 5), (30, 5), (0, 20), (30, 100)])
def test_parallel_tools_that_a_framework_and_an_mcp_client_both_record_count_once(calls_before, width, with_ids):
    trace = healthy(calls_before)
    for turn in range(3):
        trace.model(calls="fetch")
        start = trace.now
        for call in range(width):
            name = f"{turn}-{call}"
            attributes = {"gen_ai.tool.name": "fetch", "gen_ai.tool.call.result": f"text of {name}"}
            attributes |= {"gen_ai.tool.call.id": name} if with_ids else {}
            trace.now = start + call / 10_000
            with trace.inside("execute_tool fetch", attributes):
                trace.add("tools/call fetch", attributes, seconds=2, library="mcp")
                trace.wait(0.1)  # so all the inner spans end before the first outer one
    assert judge(trace).run["tool_calls"] == calls_before + 3 * width


def test_a_further_record_adds_the_cache_counts_that_the_first_left_out():
    trace = Trace()
    cache = {"gen_ai.usage.cache_write.input_tokens": 1_000_000, "gen_ai.usage.input_tokens": 1_000_000}
    for page in range(2):
        with trace.inside("chat", CHAT | cache):
            trace.model(f"Page {page}.", model="m", tokens=1_000_000)
    run = judge(trace, prices={"m": {"input": 1, "output": 1, "cache_write": 2}}).run
    assert (run["model_calls"], run["input_tokens"], run["usd"]) == (2, 2_000_000, 4)


def test_one_prompt_that_is_given_to_two_models_at_once_is_two_calls():
    traces = Trace(), Trace()
    for trace, model, output in zip(traces, ("gpt-4o", "gpt-4o-mini"), (20, 30), strict=True):
        counts = {"gen_ai.request.model": model, "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": output}
        trace.add(f"chat {model}", CHAT | counts, parent_id=0, root=True)
    runs = judge_batch(Batch([trace.steps[0] for trace in traces])).runs
    assert sum(run["model_calls"] for run in runs) == 2


def test_litellms_asynchronous_call_is_a_model_call():
    trace = Trace()
    trace.add("litellm_request", {"gen_ai.operation.name": "acompletion", "llm.request.type": "acompletion"})
    assert judge(trace).run["model_calls"] == 1


def test_requests_for_tools_that_no_result_follows_are_a_blind_spot():
    trace = Trace()
    for _ in range(4):
        trace.model(calls="search", user="Help me.")
    assert judge(trace).run["blind_spots"] == ["no_tool_results"]


def test_spans_in_no_known_dialect_are_a_run_with_a_blind_spot():
    trace = Trace()
    for _ in range(3):
        trace.add("think", {"acme.usage.prompt_tokens": 100})
    assert judge(trace).run["blind_spots"] == ["unknown_dialect"]


def test_a_provider_with_spans_but_no_step_says_so():
    with Host() as host:
        for _ in range(10):
            host.provider.get_tracer("web").start_span("GET /").end()
        assert host.snapshot.blind == {"no_steps": 1}


@pytest.mark.parametrize("command", ["scan", "doctor"])
@pytest.mark.parametrize(
    ("case", "switch"),
    [
        ("anthropic-native-default", "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"),
        ("agent-framework-remedy", "ENABLE_SENSITIVE_DATA"),
        ("claude-code-logs", "OTEL_LOG_TOOL_CONTENT"),
    ],
)
def test_the_remedy_is_that_of_the_stack(command, case, switch):
    said = spinwatch(command, *capture_files(f"{case}/loop.otlp.jsonl.gz"), COLUMNS="400").stdout
    assert switch in said
    assert "OTEL_INSTRUMENTATION_GENAI" not in said


def received(batch, logs_every, spans_every):
    """What a receiver makes of a capture whose logs and spans are each sent on a timer of their own."""
    requests = {}
    for span in batch.spans:
        requests.setdefault(math.ceil(span.end / spans_every) * spans_every, Batch()).spans.append(span)
    for log in batch.logs:
        requests.setdefault(math.ceil(log.event.time / logs_every) * logs_every, Batch()).logs.append(log)
    memory = InMemoryExporter()
    detector = Detector(Settings(), [memory])
    detector.start()
    buffer = ReorderBuffer(detector)
    for now in range(min(requests), max(requests) + 10):
        if now in requests:
            buffer.add(requests[now], 1_000, now)
        while buffer.release(now):
            pass
        detector.pipeline.advance(now)
    tasks = detector.engine.counters.tasks.values()
    detector.close()
    detector.join(time.monotonic() + 60)
    assert not detector.errors.counts
    return verdicts_of(memory.events), list(tasks)


@pytest.mark.parametrize("timers", [(1, 5), (5, 1), (5, 5)])
@pytest.mark.parametrize("name", STREAMS)
def test_logs_and_spans_that_reach_a_receiver_apart_are_one_run(name, timers):
    expected = STREAMS[name]
    verdicts, tasks = received(read(*capture_files(name)), *timers)
    model_calls = sum(task.model_calls for task in tasks)
    tool_calls = sum(task.tool_calls for task in tasks)
    assert bool(verdicts) == (expected["expect"] == "loop" and expected["content_captured"])
    assert (model_calls, tool_calls) == (expected["llm_calls"], expected["tool_calls"])


@pytest.mark.parametrize("scenario", ["loop", "healthy"])
@pytest.mark.parametrize("case", ["codex-cli", "gemini-cli"])
def test_logs_alone_are_enough(case, scenario):
    logs = read(*capture_files(f"{case}/{scenario}.otlp.jsonl.gz")).logs
    run = judge_batch(Batch(logs=[replace(log, trace_id=0, span_id=0) for log in logs])).run
    assert (run["model_calls"], run["tool_calls"], bool(run["findings"])) == (13, 12, scenario == "loop")


def test_a_client_loop_whose_history_stays_on_the_server_is_one_run():
    spans = []
    given = [{"role": "user", "content": "Help me."}]
    for number in range(10):
        call_id = f"call_{number:024}"
        reply = [{"type": "function_call", "call_id": call_id, "name": "search", "arguments": '{"query": "refunds"}'}]
        content = {"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps(reply)}
        trace = Trace(start=START + number)
        spans.append(trace.add("chat", CHAT | content, root=True, parent_id=0))
        given = [{"type": "function_call_output", "call_id": call_id, "output": "No article matches."}]
    (run,) = judge_batch(Batch(spans)).runs
    assert run["findings"][0]["summary"].startswith("search")
