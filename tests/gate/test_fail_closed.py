"""Each way in which a failure could pass for a confirmed one, in its many forms, beside forms that are confirmed."""

import time

import pytest

from tests.gate.test_gate import FAIL, decide, verdicts
from tests.support.history import Station
from tests.support.traces import Trace, healthy

DRAFT = "Dear customer, you can return the kettle within ten days, and we will pay for the postage."
REDRAFT = "Returns are free for a whole month after delivery, so send it back whenever suits."
NO_MODELS = """claude-code-router project-gemini gemini-horoscope kimi-support-bot grok-parser minimax-solver
    jamba-juice llama-factory-export qwenta deepseeker mistral-winds codex-search o3-4f9a2c C:\\llama3\\model.gguf
    gpt4-x-13b claude-3-style-7b distil-gpt-4"""
MODELS = """claude claude-instant-v1 anthropic.claude-v2:1 claude-3-5-sonnet@20240620 gemini-pro gemini-flash-latest
    gemini-1.5-flash-8b gemma3:27b gemma-7b-it gpt-oss:20b gpt-5.1-codex codex-mini-latest chatgpt-4o-latest o1
    o4-mini-2025-04-16 o3-2025-04-16 mistral:latest open-mistral-nemo open-mixtral-8x7b codestral-2501 qwen-max
    qwq:32b Qwen/Qwen2.5-Coder-32B llama3 meta.llama3-1-70b-instruct-v1:0 llama-v3p1-8b codellama:7b deepseek-chat
    deepseek-v3.1 grok-4 grok-code-fast-1 kimi-k2 MiniMax-M2 jamba-1.5-large glm-4.6 phi4 amazon.nova-pro-v1:0"""


def judged_by(judge, worker, **gate):
    return verdicts({"label": "fail", "by": "llm_judge", "model": judge}, worker=worker, gate=gate)


@pytest.mark.parametrize("worker", NO_MODELS.split())
def test_a_brand_in_another_name_or_an_imitation_shows_no_family(worker):
    assert judged_by("command-r-plus", worker) == "not_independent"


@pytest.mark.parametrize("worker", MODELS.split())
def test_models_are_known_by_their_usual_names(worker):
    assert judged_by("command-r-plus", worker) == "admitted"


@pytest.mark.parametrize(
    ("judge", "worker", "gate"),
    [
        ("llama3.3", "DeepSeek R1 70B", {}),
        ("qwen3:8b", "moonshotai/Kimi-Dev-72B", {}),
        ("llama3.3", "gpt4-x-vicuna-13b", {}),
        ("qwen3:8b", "qwen-tuned-on-claude-4", {}),
        ("gpt-4o", "gpt-4o-distilled", {"model_families": {"distilled": "meta"}}),
        ("llama3.3", "acme", {"model_families": {"acme": "llama"}, "own_families": ["llama"]}),
    ],
)
def test_a_model_shares_every_family_that_went_into_it(judge, worker, gate):
    assert judged_by(judge, worker, **gate) == "not_independent"
    assert judged_by("command-r-plus", worker, **gate) == "admitted"


@pytest.mark.parametrize("passed_span", ["the lead agent's", "the last reply's"])
def test_a_persons_pass_counts_for_the_whole_run_below_a_requests_span(passed_span):
    trace = healthy(1)
    with trace.agent("lead"):
        with trace.agent("formatter"):
            trace.model("The order as a table, with one row for the kettle and a column for its price and weight.")
        trace.score("schema", **FAIL)
        reply = trace.model("I give up.")
    assert decide(trace) == "admitted"
    trace.score_late("helpful", on=reply if "reply" in passed_span else trace.steps[-1], label="pass", by="human")
    assert decide(trace) == "conflicting"


@pytest.mark.parametrize(
    ("name", "by", "reason"),
    [
        ("task_success", "human", "conflicting"),
        ("Sign-off", "human", "conflicting"),
        ("overall", "deterministic", "conflicting"),
        ("tone", "human", "admitted"),
        ("success", "deterministic", "admitted"),
    ],
)
def test_a_pass_in_all_respects_answers_a_failed_check_on_the_root(name, by, reason):
    assert verdicts(FAIL, {"name": name, "label": "pass", "by": by}) == reason


@pytest.mark.parametrize(
    ("answer", "reason"),
    [({"answer": REDRAFT}, "stale"), (REDRAFT, "stale"), ({"answer": DRAFT}, "admitted"), ({"days": 30}, "stale")],
)
def test_a_new_draft_may_be_handed_in_through_the_final_answer_tool(answer, reason):
    trace = Trace()
    trace.model(DRAFT)
    trace.score(**FAIL)
    trace.call("final_answer", answer, "ok")
    assert decide(trace) == reason


@pytest.mark.parametrize(("has_folder", "announced"), [(True, ["entry"]), (False, [])])
def test_tests_are_the_agents_own_if_the_start_of_its_run_is_lost(tmp_path, has_folder, announced):
    trace = Trace(start=time.time() - 60)
    trace.call("read_file", {"path": "orders.py"}, "total = 0")
    trace.call("get_total", {}, "0")
    trace.score("unit_tests", label="fail", by="deterministic")
    with Station(tmp_path if has_folder else None) as station:
        station.feed(*trace.spans[:2])
        station.restart()
        station.feed(*trace.spans[2:])
        station.wait()
        assert station.announced == announced


@pytest.mark.parametrize("closing_message", [False, True])
@pytest.mark.parametrize(("outage", "reason"), [(2, "admitted"), (60, "stale")])
def test_work_may_be_lost_in_an_outage_that_outlasts_the_senders_retries(
    tmp_path, monkeypatch, outage, reason, closing_message
):
    trace = Trace(start=time.time() - 2)
    trace.call("edit", "patch 1", "saved")
    trace.score(**FAIL)
    seen = trace.spans[:-1]
    trace.wait(outage + 5)
    if closing_message:
        trace.model("That is all.")
    with Station(tmp_path) as station:
        station.feed(*seen)
        station.stop()
        later = time.time() + outage
        monkeypatch.setattr(time, "time", lambda: later)
        station.restart()
        station.feed(*trace.spans[len(seen) :])
        station.wait()
        assert station.run(trace).decision.reason == reason
        assert station.verdict(trace, at=trace.now + 60).reason == "admitted"
