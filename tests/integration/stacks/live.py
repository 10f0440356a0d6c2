"""The real Anthropic SDK, LiteLLM, Langfuse and Logfire. Only the model is scripted.

`make test-stacks` runs this file, in an environment of its own.
"""

import sys
from pathlib import Path

import pytest

from tests.support.model import FINE, STUCK, ScriptedModel
from tests.support.programs import Endpoint, fetch, free_address, json_lines, run, total, until

CONTENT = {"ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE": "content"}
STACKS = {
    "anthropic": CONTENT,
    "anthropic_and_openinference": {},
    "anthropic_and_openllmetry": {},
    "litellm": {},
    "async_litellm": {},
    "langfuse": {},
    "logfire_and_openai": {},
    "logfire_and_streamed_anthropic": {},
}
# Nothing may leave the machine.
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "TRACELOOP_TELEMETRY": "false", "LOGFIRE_SEND_TO_LOGFIRE": "false"}


@pytest.fixture
def agent(tmp_path):
    def start(stack, question, is_ready, **variables):
        """Run the agent. The model keeps back its last answer until the metrics satisfy `is_ready`."""
        address = free_address()
        events = tmp_path / "events.jsonl"
        events.write_text("")
        seen = {}

        def scrape():
            seen["metrics"] = fetch(f"http://{address}/metrics")[2]
            seen["tokens"] = model.tokens
            seen["calls"] = model.calls
            return is_ready(seen["metrics"], model)

        with ScriptedModel(lambda: until(scrape, 20)) as model, Endpoint() as backend:
            done = run(
                sys.executable,
                Path(__file__).with_name("agent.py"),
                stack,
                question,
                cwd=tmp_path,
                SPINWATCH_PROMETHEUS_ADDRESS=address,
                SPINWATCH_JSONL_PATH=str(events),
                LANGFUSE_BASE_URL=backend.url,
                LANGFUSE_PUBLIC_KEY="none",
                LANGFUSE_SECRET_KEY="none",
                **OFFLINE,
                **model.environment,
                **variables,
            )
        assert done.returncode == 0, done.stderr
        assert "That is all I found." in done.stdout
        return {**seen, "events": json_lines(events.read_text()), "log": done.stderr}

    return start


def has_every_token(metrics, model):
    return total(metrics, "spinwatch_tokens_total") == model.tokens


@pytest.mark.parametrize("stack", STACKS)
def test_a_loop_is_reported_while_it_runs(agent, stack):
    seen = agent(stack, STUCK, lambda metrics, _: total(metrics, "spinwatch_runs_looping"), **STACKS[stack])
    assert total(seen["metrics"], "spinwatch_runs_looping") == 1
    found = [event for event in seen["events"] if event["event"] == "spinwatch.loop.detected"]
    assert {event["signal"] for event in found} == {"repetition"}
    assert len({event["trace_id"] for event in found if event["severity"] == "warning"}) == 1


@pytest.mark.parametrize("stack", STACKS)
def test_a_healthy_run_is_quiet_and_each_call_counts_once(agent, stack):
    seen = agent(stack, FINE, has_every_token, OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT="4096", **STACKS[stack])
    assert seen["events"] == []
    assert total(seen["metrics"], "spinwatch_tokens_total") == seen["tokens"]
    assert total(seen["metrics"], "spinwatch_blind_spots_total") == 0
    assert "spinwatch:" not in seen["log"]


def test_without_content_the_anthropic_sdks_own_switch_is_named(agent):
    seen = agent("anthropic", STUCK, lambda metrics, _: total(metrics, "spinwatch_blind_spots_total") > 10)
    assert seen["log"].count("ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content") == 1
