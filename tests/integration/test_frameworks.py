"""The examples, with real frameworks and their real instrumentation. Only the model is scripted."""

import sys

import pytest

from tests.support.judging import ROOT
from tests.support.model import FINE, STUCK, ScriptedModel
from tests.support.programs import fetch, free_address, json_lines, needs, program, run, total, until

pytestmark = pytest.mark.integration
EXAMPLES = {"with_pydantic_ai.py": "pydantic_ai", "with_langgraph.py": "langgraph", "with_openai_agents.py": "agents"}


@pytest.fixture
def agent(tmp_path):
    def start(example, *arguments, looks=False, **variables):
        """The example's output, its events, the model's count of tokens, and its metrics before the last answer."""
        needs(EXAMPLES.get(example, "langgraph"))
        address, events, scrapes = free_address(), tmp_path / "events.jsonl", []
        events.write_text("")
        launcher = [program("opentelemetry-instrument")] if example == "no_code.py" else []

        def scrape():
            scrapes.append(fetch(f"http://{address}/metrics")[2])
            return total(scrapes[-1], "spinwatch_runs_looping")

        with ScriptedModel(lambda: looks and until(scrape)) as model:
            done = run(
                *launcher,
                sys.executable,
                ROOT / "examples" / example,
                *arguments,
                SPINWATCH_PROMETHEUS_ADDRESS=address,
                SPINWATCH_JSONL_PATH=str(events),
                **{f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")},
                **model.environment,
                **variables,
            )
        assert done.returncode == 0, done.stderr
        done.events, done.tokens, done.metrics = json_lines(events.read_text()), model.tokens, scrapes and scrapes[-1]
        return done

    return start


@pytest.mark.parametrize("example", [*EXAMPLES, "no_code.py"])
def test_a_loop_is_reported_before_its_run_ends_under_the_right_task_type(agent, example):
    done = agent(example, STUCK, looks=True)
    assert total(done.metrics, "spinwatch_runs_looping", task_type="support") == 1
    assert {(event["task_type"], event["signal"]) for event in done.events} == {("support", "repetition")}


@pytest.mark.parametrize("example", [*EXAMPLES, "no_code.py"])
def test_a_healthy_run_is_quiet(agent, example):
    done = agent(example, FINE)
    assert (done.stdout, done.events) == ("That is all I found.\n", [])


def test_the_off_switch_holds_with_no_code(agent):
    assert agent("no_code.py", STUCK, SPINWATCH_ENABLED="false").events == []


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_guard_stops_a_looping_agent_with_a_complete_handoff(agent, example):
    done = agent(example, STUCK, "--guard")
    for part in ("# Handoff: support", STUCK, "search returned the same result 17 times", "No article matches"):
        assert part in done.stdout
    (event,) = (each for each in done.events if each["event"] == "spinwatch.handoff")
    assert (event["reason"], event["cost"]["tokens"], len(event["attempts"])) == ("no_progress", done.tokens, 17)
    assert "invoice" not in str(done.events)
    assert done.tokens == 11_900  # against 23,500 for the whole loop
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_guard_leaves_a_healthy_agent_alone(agent, example):
    done = agent(example, FINE, "--guard")
    assert (done.stdout, done.events, done.tokens) == ("That is all I found.\n", [], 5_720)


def test_the_middleware_example_is_stopped_when_it_goes_round_its_wordings_again(agent):
    done = agent("with_middleware.py", STUCK)
    assert done.stdout.count("tool: [Spinwatch] This call was not run") == 3
    assert done.stdout.splitlines()[-1].startswith("ai: This run was stopped")
    assert [each["reason"] for each in done.events if each["event"] == "spinwatch.handoff"] == ["no_progress"]
