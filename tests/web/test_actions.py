"""Marks, their record, and the labels that come of them."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.live_view import BOTH_TOKENS, PORTS, SENDERS_TOKEN, TOKEN, id_of, in_process
from tests.support.programs import until
from tests.support.traces import healthy, loop


@pytest.mark.parametrize("port", PORTS)
@pytest.mark.parametrize("mark", ["acknowledge", "false_alarm", "confirm"])
def test_a_mark_ends_one_runs_page_and_outlives_a_restart(port, mark, tmp_path):
    marked = loop(20)
    other = loop(20)
    with port(tmp_path, state_dir=str(tmp_path), **BOTH_TOKENS) as served:
        served.play(marked, other, leave_open=True)
        assert served.paging() == {id_of(marked), id_of(other)}
        status, answer = served.act(id_of(marked), mark, note="On it")
        assert (status, answer["stored"], served.paging()) == (200, True, {id_of(other)})
    with port(tmp_path, state_dir=str(tmp_path), **BOTH_TOKENS) as served:
        served.play(marked, other, leave_open=True)
        assert served.paging() == {id_of(other)}
        (action,) = served.json(f"/api/runs/{id_of(marked)}")["actions"]
        assert action == {"action": mark, "by": "Ana", "note": "On it", "time": answer["actions"][0]["time"]}
        served.act(id_of(marked), "reopen")
        assert served.paging() == {id_of(marked), id_of(other)}


@pytest.mark.parametrize("port", PORTS)
def test_a_stop_of_a_run_with_no_guard_is_one_event_and_the_page_says_that_nothing_picks_it_up(port, tmp_path):
    trace = loop(20)
    with port(tmp_path, **BOTH_TOKENS) as served:
        served.play(trace, leave_open=True)
        assert "has no guard" in served.page(f"/runs/{id_of(trace)}")
        answers = [served.act(id_of(trace), "stop", note="Too dear") for _ in range(2)]
        assert all(status == 200 and "no guard to pick it up" in answer["stopping"] for status, answer in answers)
        assert served.paging() == {id_of(trace)}
        (event,) = until(lambda: served.events("stop.requested"))
    assert (event["trace_id"], event["by"], event["note"], event["guarded"]) == (id_of(trace), "Ana", "Too dear", False)


def test_an_action_that_can_do_nothing_is_refused():
    over = loop()
    quiet = healthy()
    with in_process(**BOTH_TOKENS) as served:
        served.play(over, quiet)
        assert served.act(id_of(over), "stop")[0] == 409
        assert served.act(id_of(quiet), "false_alarm")[0] == 409
        assert served.act("f" * 32, "acknowledge")[0] == 404
        assert not served.events("requested")


def test_labels_are_what_people_said_last():
    said = {
        ("false_alarm",): "healthy",
        ("confirm",): "stuck",
        ("stop",): "stuck",
        ("stop", "false_alarm"): "healthy",
        ("false_alarm", "acknowledge"): "healthy",
        ("acknowledge",): None,
        ("confirm", "reopen"): None,
        ("stop", "false_alarm", "reopen"): "stuck",
    }
    expected = {}
    with in_process(**BOTH_TOKENS) as served:
        for kinds, label in said.items():
            trace = loop()
            served.play(trace, leave_open=True)
            assert all(served.act(id_of(trace), kind)[0] == 200 for kind in kinds)
            if label is not None:
                expected[id_of(trace)] = label
        assert {label["trace_id"]: label["label"] for label in served.json("/api/labels")["labels"]} == expected


def test_a_stop_stays_in_force_among_any_number_of_marks():
    trace = loop()
    with in_process(**BOTH_TOKENS) as served:
        served.play(trace, leave_open=True)
        for kind in (*["acknowledge", "reopen"] * 8, "stop", *["reopen", "acknowledge"] * 15):
            answer = served.act(id_of(trace), kind)[1]
        assert (answer["status"], len(answer["actions"])) == ("stop requested, acknowledged", 46)
        assert "a restart forgets this" in served.page(f"/runs/{id_of(trace)}")


def test_of_marks_that_race_in_two_processes_one_is_recorded_and_the_others_are_told(place):
    trace = loop()
    with in_process(**place.settings, **BOTH_TOKENS) as one, in_process(**place.settings, **BOTH_TOKENS) as other:
        one.play(trace)
        seen = other.json(f"/api/runs/{id_of(trace)}")["mark_version"]

        def mark(number):
            return (one, other)[number % 2].act(id_of(trace), "confirm", by=f"Person {number}", seen=seen)[0]

        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(mark, range(4))) == [200, 409, 409, 409]
        assert [len(each.json(f"/api/runs/{id_of(trace)}")["actions"]) for each in (one, other)] == [1, 1]


def test_a_verdict_takes_the_peoples_token_and_a_run_that_is_over():
    over = loop()
    going = loop()
    with in_process(**BOTH_TOKENS) as served:
        served.play(over)
        served.play(going, leave_open=True)
        person, reader = (served.session(token) for token in (TOKEN, SENDERS_TOKEN))
        asked = ((over, reader), (going, person), (over, person))
        statuses = [served.request(f"/runs/{id_of(run)}/fail", "", who, anonymous=True)[0] for run, who in asked]
        assert statuses == [401, 409, 303]
        assert until(lambda: served.events("reflection.entry"))[0]["evaluations"][0]["evaluator_id"] == "Ana"


def test_a_verdicts_explanation_is_content(tmp_path):
    trace = loop()
    trace.score_run(label="fail", by="human", who="ana@example.com", why="wrong refund for sk-abcdefghijklmnop1234")
    with in_process(state_dir=str(tmp_path), content={"capture": True}, **BOTH_TOKENS) as served:
        served.play(trace)
        for token, path in itertools.product((TOKEN, SENDERS_TOKEN), ("/runs", "/api/runs")):
            text = served.request(f"{path}/{id_of(trace)}", headers=served.session(token), anonymous=True)[2]
            assert ("wrong refund" in text, "sk-abc" in text, "ana@" in text) == (token == TOKEN, False, False)


def test_a_session_that_was_ended_in_one_process_is_over_in_all(place):
    with in_process(**place.settings, **BOTH_TOKENS) as one, in_process(**place.settings, **BOTH_TOKENS) as other:
        # Behind one address, they have one cookie.
        address = {"Host": "localhost", "Origin": "http://localhost"}
        ended, kept = (one.session(TOKEN, address) for _ in range(2))
        one.request("/sign-out", "", ended, anonymous=True)
        assert [other.request("/", headers=each, anonymous=True)[0] for each in (ended, kept)] == [401, 200]
