import pytest

from spinwatch.gate.verdicts import passed
from spinwatch.model.steps import Evaluation
from spinwatch.settings import Gate
from tests.support.judging import judge
from tests.support.traces import Trace, healthy, history, loop

FAIL = {"label": "fail", "by": "deterministic", "authored": False}
PASS = {"label": "pass", "by": "deterministic", "authored": False}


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


@pytest.mark.parametrize(
    ("name", "label", "verdict"),
    [
        ("user_feedback", "negative", False),
        ("User feedback", "Positive", True),
        ("thumbs", "thumbs-down", False),
        ("sentiment", "negative", None),
        ("feedback_sentiment", "negative", None),
    ],
)
def test_a_thumb_is_a_verdict_only_on_feedback(name, label, verdict):
    assert passed(Evaluation(name, 0, 1, 0, label=label), Gate()) is verdict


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
        ("I could not get the reply approved, and have stopped.", "admitted"),
        ("Over to you.", "stale"),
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


def test_an_entrys_symptom_is_the_finding_that_it_is_grouped_by():
    trace = loop(40)
    trace.score_run("unit_tests", **FAIL)
    (entry,) = judge(*history(tokens=300), trace).named("entry")
    assert entry["findings"][-1]["signal"] == "cost"
    grouped_by = [each["summary"] for each in entry["findings"] if each["fingerprint"] == entry["fingerprint"]]
    assert entry["symptom"].removeprefix("unit_tests failed; ") in grouped_by


def test_an_entry_holds_observations_and_no_content():
    trace = loop(attributes={"spinwatch.scope": "refunds"})
    trace.score_run("unit_tests", why="expected 180, got 190", **FAIL)
    (entry,) = judge(trace).named("entry")
    assert entry["scope"] == "refunds"
    assert entry["symptom"].startswith("unit_tests failed; search returned the same result")
    assert entry["independence"] == "the evaluator is a program that the agent did not write"
    assert "expected 180" not in str(entry)
    assert judge(trace).named("entry")[0]["id"] == entry["id"]


@pytest.mark.parametrize(
    ("worker", "judge_model", "reason"),
    [
        ("deepseek-r1:70b", "llama3.3:70b", "not_independent"),
        ("deepseek-r1:70b", "qwen3:8b", "admitted"),
        ("ollama/deepseek-r1:8b", "qwen3:8b", "not_independent"),
        ("deepseek-r1:8b", "llama3.1:8b", "not_independent"),
        ("deepseek-r1:latest", "qwen3:8b", "not_independent"),
        ("deepseek-r1:671b", "qwen3:8b", "admitted"),
        ("deepseek-ai/DeepSeek-R1", "meta-llama/Llama-3.3-70B-Instruct", "admitted"),
        ("qwen3:8b", "deepseek-r1:32b", "not_independent"),
        ("gpt-4o-distilled-7b", "claude-opus-4", "not_independent"),
        ("us.anthropic.claude-sonnet-4-5-v1:0", "openai/o3", "admitted"),
        ("ft:gpt-4o-mini:acme::9x", "models/gemini-2.5-pro", "admitted"),
    ],
)
def test_a_model_belongs_to_its_base_family_too(worker, judge_model, reason):
    assert verdicts({"label": "fail", "by": "llm_judge", "model": judge_model}, worker=worker) == reason


@pytest.mark.parametrize(
    "name",
    [
        "TheBloke/zephyr-7B-beta-GPTQ",
        "llamafile/local-model",
        "zephyr.llamafile",
        "llama.cpp",
        "meta-llama/unnamed",
        "ollama/local",
        "gpt4all-falcon",
        "EleutherAI/gpt-j-6b",
        "profile/x8k2mfw7b5o3",
        "deployment-o3",
        "Helsinki-NLP/opus-mt-en-de",
        "command-line-helper",
        "titanic-qa",
    ],
)
def test_stray_letters_name_no_family(name):
    assert verdicts({"label": "fail", "by": "llm_judge", "model": "qwen3:8b"}, worker=name) == "not_independent"


@pytest.mark.parametrize(
    ("gate", "reason"),
    [
        ({"model_families": {"acme": "mistral"}}, "admitted"),
        ({"model_families": {"acme": "Claude"}}, "admitted"),
        ({"model_families": {"acme": "Llama"}}, "not_independent"),
        ({"model_families": {"acme": "lama"}}, "not_independent"),
        ({"model_families": {"acme": "in-house"}, "own_families": ["in-house"]}, "admitted"),
    ],
)
def test_a_declared_family_must_be_a_known_one(gate, reason):
    assert verdicts({"label": "fail", "by": "llm_judge", "model": "llama3.3"}, worker="acme-ft", gate=gate) == reason


@pytest.mark.parametrize(
    "reply",
    [
        "We are sorry. Returns are free for a whole month after delivery, so send it back whenever suits.",
        "Sorry for the wait, returns are free for a whole month after delivery. Let me know if that helps.",
        "We cannot refund a used item, but returns are free for a whole month after its delivery.",
        "I could not fix the tone. Returns are free for a whole month after delivery, so send it back whenever suits.",
        "We could not get a refund approved, but you may send it back within a month of delivery for a voucher.",
        "I could not get a refund approved, but you may send it back within a month of delivery for a voucher.",
        "We have stopped selling this model, so a voucher for its full price is on its way to your inbox.",
        "Don't give up on it yet, as a month of free returns from the day of delivery still applies here.",
    ],
)
def test_a_polite_word_does_not_make_a_draft_a_closing_message(reply):
    trace = Trace()
    trace.model("Dear customer, you can return the kettle within ten days, and we will pay for the postage.")
    trace.score(**FAIL)
    trace.model(reply)
    assert decide(trace) == "stale"


def test_a_long_reply_is_a_draft_even_if_the_judged_one_was_far_longer():
    trace = Trace()
    trace.model("Dear customer, you can return the kettle within ten days, and we will pay for the postage. " * 30)
    trace.score(**FAIL)
    trace.model("Returns are free for a whole month after delivery, so send it back whenever suits. " * 5)
    assert decide(trace) == "stale"


@pytest.mark.parametrize(
    ("later", "reason"),
    [
        ({"label": "pass", "by": "human"}, "conflicting"),
        ({"label": "fail", "by": "human"}, "admitted"),
        ({"label": "pass", "by": "llm_judge", "model": "gpt-4o"}, "admitted"),
    ],
)
def test_a_persons_pass_of_the_whole_run_outweighs_a_failed_part(later, reason):
    trace = healthy(1)
    with trace.agent("formatter"):
        trace.model("The order as a table, with one row for the kettle and a column for its price and weight.")
    trace.score("schema", **FAIL)
    trace.score_run("task_success", **later)
    assert decide(trace) == reason


def test_a_persons_overall_pass_answers_every_check():
    assert verdicts(FAIL, {"name": "overall", "label": "pass", "by": "human"}) == "conflicting"


def test_a_verdict_is_not_stale_for_being_late():
    trace = healthy()
    trace.score_late(after=10 * 86_400, **FAIL)
    assert decide(trace) == "admitted"
