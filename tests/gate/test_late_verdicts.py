"""Verdicts that come after a run has left memory, or after a restart."""

import time

import pytest
from msgspec.structs import replace

from spinwatch.engine.lineage import Lineage
from spinwatch.reflections.workflow import Workflow
from tests.support.history import Station
from tests.support.programs import until
from tests.support.traces import Trace, failed_run, healthy

FAIL = {"label": "fail", "by": "deterministic"}
CLAUDE_FAILS = {"label": "fail", "by": "llm_judge", "model": "claude-opus-4"}
DAY = 86_400


@pytest.fixture
def station(place):
    with Station(place) as running:
        yield running


def late(station, trace, **fields):
    trace.score_late(after=DAY * (2 + len(trace.logs)), **fields)
    station.feed(trace.logs[-1])
    station.wait()


def unmatched(station):
    return station.detector.snapshot().drops.get("unmatched_evaluation", 0)


@pytest.mark.parametrize("between", [Station.restart, lambda station: station.wait(DAY), lambda station: None])
def test_a_late_verdict_gives_an_entry_withdraws_it_and_gives_a_new_one(station, between):
    trace = healthy()
    station.play(trace)
    for label in ("fail", "fail", "pass", "fail"):
        between(station)
        late(station, trace, label=label, by="human")
    first, withdrawal, second = station.memory.events
    assert station.announced == ["entry", "withdrawn", "entry"]
    assert withdrawal.data["entry_id"] == second.data["replaces"] == first.id != second.id
    assert Workflow(station.journal).read().withdrawn == {first.id}
    station.wait(100)
    assert unmatched(station) == 0


@pytest.mark.parametrize("has_folder", [True, False])
def test_a_verdict_for_an_unknown_run_is_counted_and_reported(tmp_path, caplog, has_folder):
    with Station(tmp_path if has_folder else None) as station:
        late(station, healthy(), **FAIL)
        assert unmatched(station) == 0  # its run may be on the way
        station.wait(30)
        assert unmatched(station) == 1
    assert "names a run that is not known" in caplog.text


def test_a_verdict_for_a_run_past_the_age_limit_is_counted(tmp_path):
    trace = healthy()
    with Station(tmp_path, history={"max_age_days": 1e-9}) as station:
        station.play(trace)
        station.restart()
        late(station, trace, **FAIL)
        station.wait(30)
        assert (station.announced, unmatched(station)) == ([], 1)


def test_a_detector_announces_and_counts_what_a_command_decided(station):
    trace = healthy()
    station.play(trace)
    answer = station.verdict(trace)
    assert station.verdict(healthy()).fate == "unknown_run"
    (event,) = until(lambda: station.memory.events)
    assert event.to_dict() == Workflow(station.journal).read().entries[answer.entry_id]
    until(lambda: unmatched(station))
    assert station.detector.snapshot().tasks["shop", "agent"].decisions["admitted"] == 1


def test_a_commands_pass_holds_against_a_run_that_is_still_in_memory(station):
    trace = healthy()
    station.play(trace)
    station.verdict(trace, "pass", "check")
    late(station, trace, **FAIL)
    assert (station.announced, station.run(trace).decision.reason) == ([], "conflicting")


def test_a_command_goes_by_the_detectors_gate_settings(tmp_path):
    trace = healthy()
    with Station(tmp_path, tasks={"agent": {"gate": {"require_finding": True}}}) as station:
        station.play(trace)
        assert station.verdict(trace).reason == "no_finding"
    with Station(tmp_path) as nightly_job:
        late(nightly_job, trace, **FAIL)
        assert nightly_job.run(trace).decision.reason == "no_finding"


def test_a_verdict_on_a_run_that_is_still_going_waits_for_it(station):
    trace = healthy()
    station.feed(*trace.steps)
    assert station.verdict(trace).fate == "unknown_run"
    station.feed(trace.spans[-1])
    station.wait()
    assert station.announced == ["entry"]


@pytest.mark.parametrize(("step", "reason"), [(1, "stale"), (-1, "admitted")])
def test_a_late_verdict_on_a_step_is_fresh_only_if_nothing_followed(station, step, reason):
    trace = healthy()
    station.play(trace)
    assert station.verdict(trace, span_id=trace.steps[step].span_id).reason == reason


@pytest.mark.parametrize(("reply", "reason"), [("I give up.", "admitted"), ("Send it back. " * 9, "stale")])
def test_the_history_tells_a_closing_message_from_a_draft_without_their_text(station, reply, reason):
    trace = Trace()
    draft = trace.model("Dear customer, you can return the kettle within ten days, and we will pay for the postage.")
    trace.model(reply)
    station.play(trace)
    assert station.verdict(trace, span_id=draft.span_id).reason == reason


def test_a_verdict_may_name_the_last_reply_by_its_id(station):
    trace = healthy()
    trace.model("It ships on Monday.", **{"gen_ai.response.id": "chatcmpl-7"})
    station.play(trace)
    assert station.verdict(Trace(), response_id="chatcmpl-7").run == f"{trace.trace_id:032x}"


def two_rounds(last_label):
    trace = Trace(start=time.time() - 60)
    for patch, label in enumerate(["fail", last_label]):
        trace.call("edit", f"patch {patch}", "saved")
        trace.score("rubric", label=label, by="deterministic", authored=False)
    return trace


@pytest.mark.parametrize("cut", range(1, 5))
@pytest.mark.parametrize(("label", "announced"), [("pass", []), ("fail", ["entry"])])
def test_a_run_that_a_restart_cut_is_judged_whole(station, cut, label, announced):
    trace = two_rounds(label)
    station.feed(*trace.spans[:cut])
    station.restart()
    assert station.announced == []
    station.feed(*trace.spans[cut:])
    station.wait()
    run = station.run(trace)
    assert (station.announced, run.finished, run.totals.steps, run.totals.tokens.total) == (announced, True, 4, 200)


def test_spans_that_are_sent_again_after_a_restart_change_nothing(station):
    trace = failed_run()
    station.play(trace)
    before = station.run(trace)
    for spans in (trace.spans, trace.spans[1:2]):
        station.restart()
        station.feed(*spans)
    station.restart()
    assert (station.announced, station.run(trace).totals) == (["entry"], before.totals)


@pytest.mark.parametrize(
    ("first_worker", "has_folder", "announced"),
    [("gpt-4o", True, ["entry"]), ("claude-haiku-4", True, []), ("gpt-4o", False, [])],
)
def test_a_judge_must_differ_from_the_models_that_worked_before_a_restart(
    tmp_path, first_worker, has_folder, announced
):
    trace = Trace(start=time.time() - 60)
    trace.model(calls="search", model=first_worker)
    trace.tool("search", "kettle", "found")
    trace.model("It ships on Monday.")
    trace.score_run(**CLAUDE_FAILS)
    with Station(tmp_path if has_folder else None) as station:
        station.feed(*trace.spans[:2])
        station.restart()
        station.feed(*trace.spans[2:])
        station.wait()
        assert station.announced == announced


def test_a_late_verdict_must_name_one_of_a_traces_jobs(station):
    trace = Trace("worker")
    for name in ("refund", "invoice"):
        with trace.inside("job", {"gen_ai.operation.name": "invoke_agent", "spinwatch.task.type": name}):
            trace.call("look_up", name, "found")
    root = replace(trace.spans[-1], attributes={})
    with station.detector.lock:
        spans = {span.span_id: span for span in (*trace.steps, root)}
        lineage = Lineage(lambda _, span_id: spans.get(span_id), station.detector.pipeline.reader.ancestor)
        station.detector.pipeline.add_spans([*trace.spans[:-1], root], lineage)
    station.wait()
    job = trace.steps[-1].span_id
    assert station.verdict(trace).fate == "several_runs"
    assert station.verdict(trace, span_id=job).run == f"{trace.trace_id:032x}-{job:016x}"
