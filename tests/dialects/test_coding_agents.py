"""Claude Code, Codex CLI and Gemini CLI: refused calls, task types and thinking."""

import pytest
from msgspec.structs import replace

from spinwatch.formats.batch import Batch
from tests.dialects.test_records import received
from tests.support.judging import DATA, capture_files, judge_batch, read


def without_trace_context(logs):
    return [replace(log, trace_id=0, span_id=0) for log in logs]


@pytest.mark.parametrize(
    "sent",
    [lambda both: both, lambda both: Batch(both.spans), lambda both: Batch(logs=without_trace_context(both.logs))],
    ids=["both", "spans", "logs"],
)
def test_claude_code_asking_again_for_a_call_that_needs_approval_is_a_loop(sent):
    (run,) = judge_batch(sent(read(*(DATA / "claude-code").iterdir()))).runs
    assert (run["model_calls"], run["tool_calls"], run["blind_spots"]) == (9, 8, [])
    assert run["findings"][0]["summary"].startswith("Bash failed in the same way")


@pytest.mark.parametrize("stack", ["claude-code-content", "codex-cli", "gemini-cli"])
def test_a_runs_task_type_is_the_same_before_its_root_span_comes(stack):
    whole = read(*capture_files(f"{stack}/loop.otlp.jsonl.gz"))
    parents = {span.parent_id for span in whole.spans}
    so_far = Batch([span for span in whole.spans if not (span.root and span.span_id in parents)], whole.logs)
    assert judge_batch(so_far).run["task_type"] == judge_batch(whole).run["task_type"]


def with_thinking(log, tokens):
    fields = dict(log.event.attributes)
    if "thoughts_token_count" in fields:
        fields["thoughts_token_count"] = tokens
        fields["total_token_count"] += tokens
    return replace(log, event=replace(log.event, attributes=fields))


@pytest.mark.parametrize("thinking", [5, 4_000])
@pytest.mark.parametrize("with_spans", [False, True])
def test_gemini_clis_thinking_counts_as_output_although_its_spans_leave_it_out(with_spans, thinking):
    capture = read(*capture_files("gemini-cli/loop.otlp.jsonl.gz"))
    spans = capture.spans if with_spans else []
    logs = capture.logs if with_spans else without_trace_context(capture.logs)
    plain = judge_batch(Batch(spans, logs)).run
    (run,) = judge_batch(Batch(spans, [with_thinking(log, thinking) for log in logs])).runs
    assert run["model_calls"] == plain["model_calls"] == 13
    assert run["output_tokens"] == plain["output_tokens"] + 13 * thinking


@pytest.mark.parametrize("timers", [(1, 5), (5, 1), (5, 5)])
def test_gemini_clis_thinking_counts_at_a_receiver_whichever_record_comes_first(timers):
    capture = read(*capture_files("gemini-cli/loop.otlp.jsonl.gz"))
    _, (task,) = received(Batch(capture.spans, [with_thinking(log, 4_000) for log in capture.logs]), *timers)
    assert (task.model_calls, task.output_tokens) == (13, judge_batch(capture).run["output_tokens"] + 13 * 4_000)
