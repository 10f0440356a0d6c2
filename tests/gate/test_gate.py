import pytest

from tests.support.judging import judge
from tests.support.traces import Trace, healthy, loop

FAIL = {"label": "fail", "by": "deterministic"}
PASS = {"label": "pass", "by": "deterministic"}


def decide(trace, **settings):
    scan = judge(trace, **settings)
    reason = scan.run["reflection"]["reason"]
    assert len(scan.named("entry")) - len(scan.named("withdrawn")) == (reason == "admitted")
    return reason


def verdicts(*given, worker="gpt-4o", **settings):
    trace = Trace()
    trace.model("The answer is 42.", model=worker)
    for fields in given:
        trace.score_run(**fields)
    return decide(trace, **settings)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"label": "fail"}, "admitted"),
        ({"label": "Incorrect"}, "admitted"),
        ({"score": 0.4, "mark": 0.9}, "admitted"),
        ({"score": 3, "mark": 1, "lower": True}, "admitted"),
        ({"score": 0.0}, "not_evaluated"),
        ({"label": "needs work"}, "not_evaluated"),
        ({"score": float("nan"), "mark": 0.9}, "not_evaluated"),
        ({"label": "fail", "error": "timeout"}, "not_evaluated"),
    ],
)
def test_there_must_be_a_verdict(fields, reason):
    assert verdicts({**fields, "by": "deterministic"}) == reason


def test_a_finding_or_an_error_status_is_not_a_verdict():
    trace = loop(20)
    trace.tool("save", {}, error="disk full")
    assert decide(trace) == "not_evaluated"


def test_settings_add_labels_and_provenance():
    assert verdicts({"label": "needs work", "by": "human"}, gate={"fail_labels": ["Needs work"]}) == "admitted"
    assert verdicts({"score": 0.2}, evaluators={"check": {"type": "deterministic", "pass_mark": 1}}) == "admitted"


@pytest.mark.parametrize(
    ("fields", "worker", "reason"),
    [
        ({"by": "human"}, "gpt-4o", "admitted"),
        ({"by": "deterministic"}, "gpt-4o", "admitted"),
        ({"by": "llm_judge", "model": "claude-sonnet-4-5"}, "gpt-4o", "admitted"),
        ({"by": "deterministic", "authored": True}, "gpt-4o", "not_independent"),
        ({"by": "llm_judge", "model": "o3-mini"}, "gpt-4o", "not_independent"),
        ({"by": "llm_judge", "model": "us.anthropic.claude-3-haiku"}, "claude-opus-4", "not_independent"),
        ({"by": "llm_judge", "model": "llama-3.3-70b"}, "deepseek-r1-distill-llama-70b", "not_independent"),
        ({"by": "llm_judge", "model": "house-judge"}, "gpt-4o", "not_independent"),
        ({"by": "llm_judge", "model": "claude-opus-4"}, "house-model", "not_independent"),
        ({"by": "llm_judge"}, "gpt-4o", "not_independent"),
        ({"model": "claude-opus-4"}, "gpt-4o", "not_independent"),
    ],
)
def test_the_evaluator_must_be_independent(fields, worker, reason):
    assert verdicts({**fields, "label": "fail"}, worker=worker) == reason


def test_a_judge_must_differ_from_every_worker():
    trace = healthy()
    with trace.agent("helper"):
        trace.model("A part of the answer", model="claude-haiku-4")
    trace.score_run(label="fail", by="llm_judge", model="claude-opus-4")
    assert decide(trace) == "not_independent"


def test_an_evaluators_own_calls_are_neither_workers_nor_repeats():
    trace = healthy()
    with trace.inside("review", {"gen_ai.evaluation.name": "check"}):
        for _ in range(12):
            trace.model("The answer does not follow from the sources.", model="claude-opus-4")
    trace.score_run(label="fail", by="llm_judge", model="claude-opus-4")
    assert decide(trace) == "admitted"
    assert not judge(trace).findings


def test_the_latest_verdict_must_be_a_failure():
    assert verdicts(PASS, FAIL) == "admitted"
    assert verdicts(FAIL, PASS) == "passed"
    assert verdicts(PASS, {"label": "fail", "by": "llm_judge", "model": "gpt-4o"}) == "passed"


def test_no_independent_evaluator_may_disagree():
    assert verdicts(FAIL, {"label": "pass", "by": "human"}) == "conflicting"
    assert verdicts(FAIL, {"name": "style", "label": "pass", "by": "human"}) == "admitted"
    assert verdicts(FAIL, {"label": "pass", "by": "llm_judge", "model": "gpt-4o"}) == "admitted"


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (lambda trace: None, "admitted"),
        (lambda trace: trace.model("I could not fix it."), "admitted"),
        (lambda trace: trace.call("final_answer", {"answer": "no"}, "ok"), "admitted"),
        (lambda trace: trace.call("read_file", {"path": "a"}, "text"), "admitted"),
        (lambda trace: trace.call("edit_file", {"path": "a"}, "ok"), "stale"),
    ],
    ids=["nothing", "closing message", "final answer", "read-only tool", "tool call"],
)
@pytest.mark.parametrize("record", [Trace.score, Trace.score_run])
def test_no_work_may_follow_the_verdict(record, after, reason):
    trace = Trace()
    trace.call("run_tests", {}, "1 failed")
    record(trace, **FAIL)
    after(trace)
    assert decide(trace, tools={"read_file": {"read_only": True}}) == reason


def test_a_new_draft_makes_a_verdict_stale():
    trace = Trace()
    trace.model("Dear customer, you can return the kettle within ten days.")
    trace.score(**FAIL)
    trace.model("Dear customer, you can return the kettle within thirty days.")
    assert decide(trace) == "stale"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("You can return the kettle in thirty days.", "stale"),
        ("Returns are free for a whole month after delivery, so send it back whenever suits.", "stale"),
        ("I could not get the reply approved, and have stopped so that a colleague can take over.", "admitted"),
        ("Over to you.", "admitted"),
    ],
)
def test_after_a_reviewers_span_a_redraft_is_told_from_a_closing_message(reply, reason):
    trace = Trace()
    trace.model("Dear customer, you can return the kettle within ten days, and we will pay for the postage.")
    trace.add("review", {"gen_ai.evaluation.name": "check"})
    trace.score(**FAIL)
    trace.model(reply)
    assert decide(trace) == reason


@pytest.mark.parametrize(("name", "reason"), [("error_handling", "passed"), ("error_rate", "not_evaluated")])
def test_a_name_alone_never_turns_a_verdict(name, reason):
    assert verdicts({"name": name, "score": 0.95, "mark": 0.8, "by": "human"}) == reason


def test_a_late_verdict_on_an_early_step_is_stale():
    trace = healthy(3)
    trace.score_late(on=trace.steps[1], **FAIL)
    assert decide(trace) == "stale"


@pytest.mark.parametrize(("after", "reason"), [(3_000, "admitted"), (4_000, "stale")])
def test_the_verdict_must_be_within_the_age_limit(after, reason):
    trace = healthy()
    trace.score(**FAIL)
    trace.wait(after)
    assert decide(trace, gate={"max_age_seconds": 3_600}) == reason


def test_a_setting_can_require_a_finding():
    assert verdicts(FAIL, gate={"require_finding": True}) == "no_finding"
    trace = loop()
    trace.score_run(**FAIL)
    assert decide(trace, gate={"require_finding": True}) == "admitted"


def test_an_entry_holds_observations_and_no_content():
    trace = loop(attributes={"spinwatch.scope": "refunds"})
    trace.score_run("unit_tests", why="expected 180, got 190", **FAIL)
    (entry,) = judge(trace).named("entry")
    assert entry["scope"] == "refunds"
    assert entry["symptom"].startswith("unit_tests failed; search returned the same result")
    assert entry["independence"] == "the evaluator is a program that the agent did not write"
    assert "expected 180" not in str(entry)
    assert judge(trace).named("entry")[0]["id"] == entry["id"]
