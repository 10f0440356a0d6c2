import sqlite3
import zlib
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.history import fill, summaries, tasks
from spinwatch.errors import UserError
from spinwatch.model.actions import Action, RunId
from spinwatch.storage.actions import Actions
from spinwatch.storage.journal import Journal
from spinwatch.storage.run_history import Query, RunHistory
from tests.support.history import Station, sqlite_steps
from tests.support.traces import Trace, healthy, loop

RUNS = list(islice(summaries(), 300))
ORDERS = {
    "ended": lambda run: run.end,
    "tokens": lambda run: run.totals.tokens.total,
    "wasted": lambda run: run.totals.wasted_tokens,
}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return RunHistory(fill(tmp_path_factory.mktemp("state"), len(RUNS)))


def stored_text(journal):
    with sqlite3.connect(journal.path) as db:
        bodies = [zlib.decompress(body) for (body,) in db.execute("SELECT body FROM runs")]
    return b"".join([*bodies, journal.path.read_bytes()]).decode(errors="replace")


def test_a_summary_says_whose_run_it_was_and_what_it_cost(tmp_path):
    trace = loop(attributes={"gen_ai.conversation.id": "chat-7"})
    with Station(tmp_path) as station:
        station.play(trace)
        run = station.run(trace)
    assert (run.service, run.task_type, run.conversation, run.totals.steps) == ("shop", "agent", "chat-7", 16)
    assert {model: usage.input for model, usage in run.totals.by_model.items()} == {"gpt-4o": 800}
    assert (run.findings[0].evidence.subject, run.decision.reason, run.pending) == ("search", "not_evaluated", True)
    assert len(run.timeline.steps()) == 16


@pytest.mark.parametrize("capture", [False, True])
def test_content_is_stored_only_if_the_user_opted_in_and_then_redacted(tmp_path, capture):
    trace = loop()
    trace.model("The kettle is lost.")
    trace.score_run(label="fail", by="human", who="ann@example.com", why="It lied to bo@example.com")
    early = Trace()
    with Station(tmp_path, content={"capture": capture}) as station:
        station.play(trace)
        station.verdict(early, explanation="It lied to bo@example.com", evaluator_id="ann@example.com")
    text = stored_text(station.journal)
    assert ["No article" in text, "It lied" in text] == [capture, capture]
    assert ["kettle" in text, "@example.com" in text] == [False, False]


@given(
    st.fixed_dictionaries(
        {"sort": st.sampled_from(list(ORDERS)), "descending": st.booleans(), "limit": st.integers(20, 100)},
        optional={
            "only": st.sampled_from(["flagged", "pending"]),
            "task_type": st.sampled_from(["task-3", "TASK-4"]),
            "tool": st.sampled_from(["search", "list_orders"]),
            "conversation": st.just("conversation-1"),
            "search": st.sampled_from(["Search", "task-3", "conversation-1", f"{RUNS[3].trace_id:032X}", "%"]),
        },
    )
)
def test_the_pages_of_a_listing_hold_each_matching_run_once_and_in_order(history, asked):
    def matches(run):
        names = {"task_type": [run.task_type], "tool": run.timeline.tools, "conversation": [run.conversation]}
        names["search"] = [f"{run.trace_id:032x}", *(name for each in names.values() for name in each)]
        needs_finding = "only" in asked or asked["sort"] == "wasted"
        return all(asked[key].lower() in names[key] for key in names if key in asked) and (
            run.findings or not needs_finding
        )

    pages = [history.page(Query(**asked))]
    while pages[-1].next:
        pages.append(history.page(Query(**asked, after=pages[-1].next)))
    expected = sorted(filter(matches, RUNS), key=ORDERS[asked["sort"]])[:: -1 if asked["descending"] else 1]
    assert [run.trace_id for page in pages for run in page.runs] == [run.trace_id for run in expected]


@pytest.mark.parametrize("after", ["", "x", "1.2.3", "9" * 19 + ".1", "1' OR 1"])
def test_a_bad_start_of_a_page_is_refused(history, after):
    with pytest.raises(UserError, match="not the start of a page"):
        history.page(Query(after=after))


def test_a_verdict_or_a_listing_takes_no_more_steps_in_a_larger_history(tmp_path, monkeypatch):
    def steps_of(runs):
        counts = {}
        for name, task in tasks(fill(tmp_path / str(runs), runs), runs).items():
            with sqlite_steps(monkeypatch) as steps:
                task()
            counts[name] = len(steps)
        return counts

    few, many = steps_of(2_500), steps_of(7_500)
    # A listing reads a thousand keys at most, and those of flagged runs are fewer here.
    assert [name for name in few if many[name] > max(1.2 * few[name], 10_000)] == []


def test_the_oldest_runs_leave_a_full_history_with_all_their_keys_and_are_counted(tmp_path):
    traces = [healthy() for _ in range(60)]
    with Station(tmp_path, history={"max_bytes": 10_000}) as station:
        for trace in traces:
            station.play(trace)
        kept = [trace for trace in traces if station.run(trace)]
        assert 5 < len(kept) < 20
        assert kept == traces[-len(kept) :]
        assert station.detector.snapshot().evictions["history"] == 60 - len(kept)
    with station.journal.transaction(write=False) as db:
        assert db.execute("SELECT count(DISTINCT run) FROM run_keys").fetchone() == (len(kept),)


def test_actions_are_kept_for_any_run_and_read_by_another_process(tmp_path):
    assert Actions(Journal(tmp_path)).since() == []
    stop = Action(run=RunId(2**127, 7), kind="stop", by="Ann", time=1.5)
    mark = Action(run=RunId(2**127), kind="false_alarm", by="Bo", time=2.5, note="paging")
    first, second = (Actions(Journal(tmp_path)).add(each) for each in (stop, mark))
    actions = Actions(Journal(tmp_path))
    assert (actions.of_run(stop.run), actions.since(first)) == ([stop], [(second, mark)])
