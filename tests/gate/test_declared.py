"""What is neither declared nor seen admits nothing: who wrote a check, what it covers, and whose clock is right."""

import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinwatch import Settings
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import LateVerdict
from spinwatch.reflections.workflow import Workflow
from spinwatch.storage.late_verdicts import give_verdicts
from tests.gate.test_gate import FAIL, PASS, decide
from tests.support.history import Station
from tests.support.judging import DATA, judge
from tests.support.stores import Place
from tests.support.traces import Trace, failed_run, healthy, message, text_of

UNDECLARED = {"label": "fail", "by": "deterministic"}
DRAFT = "Dear customer, you can return the kettle within ten days, and we will pay for the postage."


def checked_after(tool, arguments, **fields):
    trace = Trace()
    trace.call(tool, arguments, "ok")
    trace.score_run("ledger", **(UNDECLARED | fields))
    return trace


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("terminal", "cp -r fixtures/ ."),
        ("str_replace_editor", None),
        ("datei_speichern", {"pfad": "a"}),
        ("mcp__search__put", {"key": "a"}),
        ("search_replace", {"old": "a"}),
        ("findOrCreate", {}),
        ("add_to_list", {"path": "a"}),
        ("put_view", {}),
        ("get_output", {"shell_command": "make"}),
        ("fetch", {"url": "a", "options": {"save_to": "b"}}),
        ("query", {"code": "print(1)"}),
    ],
)
def test_after_a_tool_that_could_write_the_checks_author_must_be_declared(tool, arguments):
    refusal = judge(checked_after(tool, arguments)).run["reflection"]
    assert (refusal["reason"], "authored_by_agent=False" in refusal["explanation"]) == ("not_independent", True)
    assert decide(checked_after(tool, arguments, authored=False)) == "admitted"


@pytest.mark.parametrize("tool", ["web_search", "getWeather", "mcp__shop__list_orders", "Read", "kb.lookup"])
@pytest.mark.parametrize("arguments", [None, {"zip_code": "0150", "text": "run this code"}])
def test_tools_that_only_read_need_no_declaration(tool, arguments):
    assert decide(checked_after(tool, arguments)) == "admitted"


@given(st.from_regex(r"[xzq]{1,8}(_[xzq]{1,8})?", fullmatch=True))
def test_a_tool_of_an_unknown_name_could_write(tool):
    assert decide(checked_after(tool, {"id": 1})) == "not_independent"


@pytest.mark.parametrize(
    ("fields", "settings", "reason"),
    [
        ({}, {"evaluators": {"ledger": {"held_out": True}}}, "admitted"),
        ({}, {"evaluators": {"ledger": {"authored_by_agent": False}}}, "admitted"),
        ({}, {"tools": {"calculator": {"read_only": True}}}, "admitted"),
        ({}, {"evaluators": {"ledger": {"type": "deterministic"}}}, "not_independent"),
        ({"authored": ""}, {}, "not_independent"),
        ({"authored": True}, {"evaluators": {"ledger": {"held_out": True}}}, "not_independent"),
    ],
)
def test_the_settings_may_declare_it(fields, settings, reason):
    assert decide(checked_after("calculator", {}, **fields), **settings) == reason


def test_a_tool_counts_although_only_its_request_is_seen():
    trace = Trace()
    trace.model(calls="sandbox")
    trace.model("Done.")
    trace.score_run(**UNDECLARED)
    assert decide(trace) == "not_independent"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ({}, "not_independent"),
        ({"gen_ai.output.messages": text_of([{"role": "assistant", "parts": [{"type": "robot"}]}])}, "not_independent"),
        ({"gen_ai.response.finish_reasons": ["tool_calls"]}, "not_independent"),
        ({"gen_ai.response.finish_reasons": ["stop"]}, "not_independent"),
        ({"text": "I will look it up."}, "admitted"),
    ],
)
def test_a_reply_that_cannot_be_read_may_have_asked_for_a_tool_that_is_not_traced(reply, reason):
    trace = Trace()
    trace.model(**reply)
    trace.call("search", {}, "ok")
    trace.score_run(**UNDECLARED)
    assert decide(trace) == reason


def test_a_reply_that_cannot_be_read_is_explained_by_the_tool_that_follows():
    trace = Trace()
    trace.model()
    trace.tool("search")
    trace.model()
    trace.score_run(**UNDECLARED)
    assert decide(trace) == "admitted"


@pytest.mark.parametrize(
    ("before", "after", "reason"), [(0, 0, "admitted"), (1, 0, "not_independent"), (0, 1, "stale")]
)
def test_a_span_that_looks_like_a_tools_and_cannot_be_read_is_work_that_could_write(before, after, reason):
    trace = Trace()
    trace.model(DRAFT)
    for _ in range(before):
        trace.add("act", {"acme.tool_name": "search"})
    trace.score_run(**UNDECLARED, authored=False if after else None)
    for _ in range(after):
        trace.add("act", {"acme.tool_name": "search"})
    assert decide(trace) == reason


@pytest.mark.parametrize(("tool", "announced"), [("notebook", []), ("search", ["entry"])])
@pytest.mark.parametrize("restart", [False, True])
def test_the_tools_of_earlier_turns_count_however_long_ago(tmp_path, restart, tool, announced):
    turns = [Trace(start=time.time() - ago, attributes={"gen_ai.conversation.id": "c1"}) for ago in (9e4, 5e4, 2e4)]
    turns[0].call(tool, {"cell": 1}, "ok")
    turns[1].model("Anything else?")
    turns[2].model("It is finished.")
    turns[2].score_run(**UNDECLARED)
    with Station(tmp_path if restart else None) as station:
        for turn in turns:
            station.play(turn)
            if restart:
                station.restart()
        assert station.announced == announced


def test_turns_that_show_only_as_history_may_have_used_any_tool():
    history = [message("user", "Add a check"), message("assistant", "Added."), message("user", "Is it right?")]
    trace = Trace()
    trace.model("Yes.", **{"gen_ai.input.messages": text_of(history)})
    trace.score_run(**UNDECLARED)
    assert decide(trace) == "not_independent"


@pytest.mark.parametrize(("evaluator", "reason"), [({}, "not_independent"), ({"authored_by_agent": False}, "admitted")])
def test_a_command_takes_from_the_detectors_settings_only_what_they_declare(tmp_path, evaluator, reason):
    trace = Trace()
    trace.call("deploy", {}, "ok")
    with Station(tmp_path, evaluators={"smoke": {"type": "deterministic", **evaluator}}) as station:
        station.play(trace)
        assert station.verdict(trace, name="smoke", evaluator_type=None).reason == reason


def hosted(trace, model):
    trace.add("invoke_agent writer", {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": model})


@pytest.mark.parametrize(
    ("model", "reason"), [("gemini-2.5-pro", "not_independent"), (None, "not_independent"), ("grok-4", "admitted")]
)
def test_a_hosted_sub_agents_model_is_one_of_the_workers(model, reason):
    trace = healthy(1)
    hosted(trace, model)
    trace.score_run(label="fail", by="llm_judge", model="gemini-2.5-flash")
    assert decide(trace) == reason


@pytest.mark.parametrize("verdict", [FAIL, PASS])
@pytest.mark.parametrize("on_a_span", [True, False])
def test_a_check_of_the_input_covers_no_work(verdict, on_a_span):
    trace = Trace()
    if on_a_span:
        trace.add("guardrail", {})
        trace.score(**verdict)
    else:
        trace.score_run(**verdict)
    trace.model("No.")
    assert decide(trace) == "stale"


def traced_takeover(trace):
    with trace.agent("senior"):
        trace.model("I give up.")


@pytest.mark.parametrize(
    "work",
    [
        lambda trace: trace.model("Sorry, thirty days."),
        lambda trace: trace.model("I give up, it is thirty days."),
        lambda trace: trace.model("I could not get a refund and made it a voucher."),
        lambda trace: trace.model("Stimmt nicht: 30 Tage."),
        lambda trace: trace.model(),
        lambda trace: trace.model(calls="send_letter"),
        lambda trace: trace.call("final_answer", None, "ok"),
        lambda trace: hosted(trace, "gpt-4o"),
        traced_takeover,
    ],
)
@pytest.mark.parametrize("checks", [0, 3])
def test_a_second_answer_a_correction_and_a_takeover_are_work(checks, work):
    trace = Trace()
    trace.model(DRAFT)
    for number in range(checks):
        trace.call("lint", number, f"fault {number}")
    trace.score(**FAIL)
    assert decide(trace) == "admitted"
    work(trace)
    assert decide(trace) == "stale"


def ended_now(seconds, ahead):
    trace = Trace(start=time.time() - seconds - 5 + ahead)
    trace.call("edit", 1, "saved", seconds=seconds / 2)
    trace.call("edit", 2, "saved", seconds=seconds / 2)
    return trace


@pytest.mark.parametrize("ahead", [-600, 90, 600])
@pytest.mark.parametrize("seconds", [10, 3_000])
@pytest.mark.parametrize("restart", [False, True])
def test_a_later_log_record_corrects_a_verdict_whatever_the_agents_clock_says(tmp_path, restart, seconds, ahead):
    trace = ended_now(seconds, ahead)
    trace.score_run(label="fail", by="human")
    with Station(tmp_path if restart else None) as station:
        station.play(trace)
        for label in ("pass", "fail"):
            if restart:
                station.restart()
            time.sleep(0.002)  # later than the root's arrival, on the real clock
            trace.score_late(after=time.time() - trace.now, label=label, by="human")
            station.feed(trace.logs[-1])
            station.wait()
        assert station.announced == ["entry", "withdrawn", "entry"]


def test_a_verdict_from_mid_run_stays_stale_on_a_fast_clock():
    trace = ended_now(3_000, ahead=600)
    trace.score_late(after=-100, **FAIL)
    with Station(None) as station:
        station.feed(*trace.spans, *trace.logs)
        station.wait()
        assert station.announced == []


@pytest.mark.parametrize("off", [-300, 300])
def test_a_verdict_that_is_given_just_now_is_the_latest_whatever_its_senders_clock_says(tmp_path, off):
    trace = ended_now(3_000, ahead=0)
    with Station(tmp_path) as station:
        station.play(trace)
        reasons = []
        for label, error in (("fail", off), ("pass", -off)):
            said = Evaluation("overall", time.time() + error, trace.trace_id, 0, label=label, evaluator_type="human")
            reasons.append(give_verdicts(station.journal, Settings(), [LateVerdict(said, just_given=True)])[0].reason)
    assert reasons == ["admitted", "passed"]


@pytest.mark.parametrize(
    ("name", "label", "by", "withdraws"),
    [
        ("overall", "pass", "human", True),
        ("unit_tests", "pass", "human", True),
        ("style", "pass", "human", False),
        ("overall", "fail", "human", False),
        ("overall", "pass", "llm_judge", False),
    ],
)
def test_a_persons_pass_withdraws_an_entry_of_journal_version_1(tmp_path, name, label, by, withdraws):
    journal = Place(shutil.copytree(DATA / "formats" / "v1", tmp_path / "state")).open()
    entry = Workflow(journal).read().records["R1"].entry
    said = LateVerdict(Evaluation(name, time.time(), int(entry["trace_id"], 16), 0, label=label, evaluator_type=by))
    (first,) = give_verdicts(journal, Settings(), [said])
    (again,) = give_verdicts(journal, Settings(), [said])
    assert Workflow(journal).read().records["R1"].withdrawn is withdraws
    if withdraws:
        assert (first.change, first.entry_id, again.fate, again.change) == ("withdrawn", entry["id"], "known", None)


def test_a_persons_pass_withdraws_an_entry_whose_run_is_past_the_age_limit(tmp_path):
    trace = failed_run()
    with Station(tmp_path, history={"max_age_days": 1e-9}) as station:
        station.play(trace)
        station.restart()
        trace.score_late("sign_off", label="pass", by="human")
        station.feed(*trace.logs)
        station.wait()
        assert (station.run(trace), station.announced) == (None, ["entry", "withdrawn"])


def test_a_run_that_was_stored_without_its_tools_needs_the_declaration(tmp_path):
    journal = Place(shutil.copytree(DATA / "formats" / "v2", tmp_path / "state")).open()
    (entry,) = Workflow(journal).read().entries.values()
    said = Evaluation("ci", time.time(), int(entry["trace_id"], 16), 0, label="pass", evaluator_type="deterministic")
    give_verdicts(journal, Settings(), [LateVerdict(said, just_given=True)])
    run = Place(tmp_path / "state").run(said.trace_id)
    assert [each.independent for each in run.verdicts] == [True, False]
