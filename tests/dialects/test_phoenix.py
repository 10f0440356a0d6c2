"""Phoenix changes the spans that it stores. Its exports still give what the spans gave as they were sent."""

import pytest
from msgspec.structs import replace

from spinwatch import Settings
from spinwatch.dialects.reader import Reader
from spinwatch.model.steps import Role
from tests.support.judging import DATA, judge_batch, read
from tests.support.traces import Trace

STACKS = sorted(path.name.removesuffix(".json.gz") for path in (DATA / "phoenix").iterdir())


def outcome(path):
    scan = judge_batch(read(path))
    counts = ("model_calls", "tool_calls", "input_tokens", "output_tokens", "blind_spots")
    return [[run[name] for name in counts] for run in scan.runs], scan.verdicts


@pytest.mark.parametrize("stack", STACKS)
def test_an_export_gives_the_runs_counts_and_findings_of_the_capture(stack):
    runs, verdicts = outcome(DATA / "frameworks" / stack / "loop.otlp.jsonl.gz")
    assert verdicts
    assert outcome(DATA / "phoenix" / f"{stack}.json.gz") == (runs, verdicts)


def test_a_span_that_was_sent_in_both_conventions_keeps_what_only_openinference_has():
    both = {"openinference.span.kind": "TOOL", "gen_ai.tool.name": "search", "input.value": "a", "output.value": "b"}
    tool = Reader(Settings()).step(Trace().add("search", both)).tool
    assert (tool.arguments, tool.result) == ("a", "b")


def test_a_kind_that_phoenix_never_adds_is_kept():
    span = Trace().add("judge", {"openinference.span.kind": "EVALUATOR", "gen_ai.request.model": "gpt-4o"})
    assert Reader(Settings()).step(span).identity.role is Role.EVALUATOR


def test_metadata_that_was_split_into_attributes_still_names_the_agent():
    span = Trace().add("search", {"openinference.span.kind": "TOOL", "metadata.lc_agent_name": "billing"})
    assert Reader(Settings()).step(span).identity.agent == "billing"


def test_a_span_from_a_known_library_is_taken_as_it_is():
    span = Trace().add("chat", {"openinference.span.kind": "LLM", "gen_ai.request.model": "gpt-4o"})
    assert Reader(Settings()).step(replace(span, library="openinference.openai")).dialect == "OpenInference"
