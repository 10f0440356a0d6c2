"""From the runs that wait for a verdict to a lesson, and what came of it."""

import sys
import time
from datetime import date

import pytest

import spinwatch as library
from spinwatch.reflections.assessment import REFLECTION_FIELDS
from spinwatch.reflections.workflow import Workflow
from tests.support.history import Station
from tests.support.judging import ROOT
from tests.support.programs import json_lines, run, spinwatch
from tests.support.traces import failed_run, healthy, loop


@pytest.fixture
def station(tmp_path):
    with Station(tmp_path) as running:
        yield running


@pytest.fixture
def listed(tmp_path):
    return lambda *arguments: json_lines(spinwatch("reflections", *arguments, "--json", "--state-dir", tmp_path).stdout)


def judged(trace, label, **evaluator):
    trace.score_run("review", label=label, **(evaluator or {"by": "human"}))
    return trace


def accept(station, entry_id):
    workflow = Workflow(station.journal)
    record = workflow.start(entry_id)
    reflection = dict.fromkeys(REFLECTION_FIELDS, "stop early") | {"change_scope": "shop/agent"}
    workflow.revise({"id": record.id, "reflection": reflection})
    workflow.check(record.id, passed=True)
    workflow.accept(record.id, "Ann", date(2999, 1, 1), "revert", seen=())
    return workflow


def test_pending_lists_suspects_with_no_independent_verdict_the_dearest_first(station, listed):
    flagged = loop()
    self_judged = judged(healthy(tokens=5_000), "fail", by="llm_judge", model="gpt-4o")
    station.play(flagged, self_judged, healthy(tokens=9_000), judged(loop(), "pass"), judged(loop(), "fail"))
    first, second = listed("pending")
    assert [int(each["trace_id"], 16) for each in (first, second)] == [self_judged.trace_id, flagged.trace_id]
    assert first["why"] == "review failed, but the judge and the agent are both openai models"
    assert listed("pending", "--limit", "1") == [first]
    station.verdict(self_judged, "pass")
    assert listed("pending") == [second]


def test_a_flagged_run_that_worked_on_after_its_only_verdict_still_waits_for_one(station, listed):
    flagged = loop()
    unsuspected = healthy()
    for trace in (flagged, unsuspected):
        trace.score("review", label="fail", by="human")
        trace.call("write_answer", {"order": 7}, "saved")
    station.play(flagged, unsuspected)
    (waiting,) = listed("pending")
    assert (int(waiting["trace_id"], 16), waiting["reason"]) == (flagged.trace_id, "stale")
    assert waiting["why"].startswith("more work followed the verdict of review; search")
    station.verdict(flagged, "fail")
    assert listed("pending") == []


def test_forty_failures_with_one_symptom_are_one_piece_of_work(station, listed):
    loops = [judged(loop(), "fail") for _ in range(41)]
    station.play(*loops, failed_run(), failed_run(), judged(healthy(), "fail"))
    station.verdict(loops[0], "pass")
    largest, *others = listed("groups")
    assert [each["count"] for each in (largest, *others)] == [40, 2, 1]
    assert Workflow(station.journal).start(largest["fingerprint"]).entry["id"] == largest["entries"][-1]
    assert listed("groups")[0]["records"] == [{"id": "R1", "state": "open"}]


@pytest.mark.parametrize(("hours", "status"), [(23, "current"), (25, "stale")])
def test_an_entry_is_as_old_as_its_run_however_late_its_verdict(station, hours, status):
    trace = healthy(start=time.time() - hours * 3_600)
    station.play(trace)
    record = Workflow(station.journal).start(station.verdict(trace).entry_id)
    assert record.content["trace"]["observation_status"] == status


def test_an_application_reads_the_lessons_in_force_for_its_scope(station, tmp_path):
    trace = failed_run()
    station.play(trace)
    accept(station, station.memory.events[0].id)
    (lesson,) = library.lessons("shop/agent", state_dir=tmp_path)
    assert (lesson.id, lesson.proposed_change, lesson.expires) == ("R1", "stop early", date(2999, 1, 1))
    assert library.lessons("shop/other", state_dir=tmp_path) == []
    station.verdict(trace, "pass")
    assert library.lessons(state_dir=tmp_path) == []


def test_lessons_never_raises_and_says_why_it_has_none(tmp_path, caplog):
    assert (library.lessons("shop/agent", state_dir=tmp_path), caplog.text) == ([], "")
    (tmp_path / "journal.sqlite3").write_text("damaged, and long enough for SQLite to look at it" * 9)
    assert library.lessons("shop/agent", state_dir=tmp_path) == []
    assert "not a database" in caplog.text


def test_a_lesson_shows_its_finding_before_and_after_even_when_the_runs_before_are_gone(station, listed, tmp_path):
    station.play(judged(loop(), "fail"), *(loop() for _ in range(7)), *(healthy() for _ in range(12)))
    accept(station, listed("groups")[0]["fingerprint"])
    with Station(tmp_path, history={"max_age_days": 1e-9}) as later:
        later.play(healthy(name="other"))
    soon = {"start": time.time() + 60}
    station.play(loop(**soon), *(healthy(**soon) for _ in range(39)))
    (lesson,) = listed("lessons")
    assert [(lesson[when]["with_symptom"], lesson[when]["runs"]) for when in ("before", "after")] == [(8, 20), (1, 40)]
    assert lesson["before"]["interval"] == pytest.approx([0.2188, 0.6134], abs=1e-4)
    assert lesson["change"]["interval"] == pytest.approx([-0.5894, -0.1663], abs=1e-3)
    assert "no controlled comparison" in spinwatch("reflections", "lessons", "--state-dir", tmp_path).stderr


def test_runs_that_nobody_judged_do_not_make_a_failed_check_look_rarer(station, listed):
    station.play(judged(healthy(), "fail"), judged(healthy(), "pass"), healthy())
    accept(station, station.memory.events[0].id)
    station.play(*(healthy(start=time.time() + 60) for _ in range(9)))
    (lesson,) = listed("lessons")
    assert (lesson["before"]["rate"], lesson["after"]["runs"], lesson["change"]) == (0.5, 0, None)


def test_the_example_goes_from_a_failed_run_to_a_lesson_that_the_next_run_reads():
    done = run(sys.executable, ROOT / "examples" / "late_verdict.py")
    assert done.returncode == 0, done.stderr
    before, after = (line for line in done.stdout.splitlines() if "the agent searched" in line)
    assert ("8 times" in before, "2 times" in after, "hand over to a person" in after) == (True, True, True)
