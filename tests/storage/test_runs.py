import sqlite3
import zlib
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.store import add, fill, records, tasks
from spinwatch.errors import UserError
from spinwatch.model.actions import Action, RunId
from spinwatch.model.runs import Tokens, Totals
from spinwatch.storage.query import Query
from tests.support.history import Station, sqlite_steps
from tests.support.stores import Place, new_place
from tests.support.traces import Trace, healthy, loop

RUNS = list(islice(records(), 600))
ORDERS = {
    "ended": lambda run: run.end,
    "tokens": lambda run: run.totals.tokens.total,
    "wasted": lambda run: (bool(run.findings), run.totals.wasted_tokens or run.end),
}
FINGERPRINT = next(run.findings[0].fingerprint for run in RUNS if run.findings)
SEARCHES = [
    "EARC",
    "sk-1",
    "pod-",
    "repet",
    "conversation-1",
    "conv",
    f"{RUNS[3].trace_id:032X}"[:9],
    FINGERPRINT,
    "%",
    "\0",
]


@pytest.fixture(scope="module")
def filled(database):
    with new_place(database) as place:
        add(place.open(), RUNS)
        yield place


def stored_text(journal):
    with sqlite3.connect(journal.path) as db:
        bodies = [zlib.decompress(body) for (body,) in db.execute("SELECT body FROM runs")]
    return b"".join([*bodies, journal.path.read_bytes()]).decode(errors="replace")


def test_a_summary_says_whose_run_it_was_and_what_it_cost(place):
    trace = loop(attributes={"gen_ai.conversation.id": "chat-7"})
    with Station(place) as station:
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
        {"sort": st.sampled_from(list(ORDERS)), "descending": st.booleans(), "limit": st.integers(60, 200)},
        optional={
            "only": st.sampled_from(["flagged", "pending"]),
            "service": st.sampled_from(["service-1", "SERVICE-2"]),
            "task_type": st.sampled_from(["task-3", "TASK-4"]),
            "tool": st.sampled_from(["search", "list_orders"]),
            "stuck_on": st.sampled_from(["search", "list_orders"]),
            "conversation": st.just("conversation-1"),
            "since": st.just(RUNS[100].end),
            "search": st.lists(st.sampled_from(SEARCHES), min_size=1, max_size=2).map(tuple),
        },
    )
)
def test_the_pages_of_a_list_hold_each_matching_run_once_and_in_order(filled, asked):
    def matches(run):
        subjects = [finding.evidence.subject for finding in run.findings]
        names = {
            "service": [run.service],
            "task_type": [run.task_type],
            "tool": run.timeline.tools,
            "stuck_on": subjects,
        }
        words = [
            run.instance,
            *(each.signal for each in run.findings),
            *(name for each in names.values() for name in each),
        ]
        starts = [run.conversation, f"{run.trace_id:032x}", *(each.fingerprint for each in run.findings)]
        names["conversation"] = [run.conversation]
        texts = [text.lower() for text in asked.get("search", [""])]
        return (
            all(asked[key].lower() in names[key] for key in names if key in asked)
            and any(text in " ".join(words) or any(each.startswith(text) for each in starts) for text in texts)
            and (run.findings or "only" not in asked)
            and run.end >= asked.get("since", 0)
        )

    pages = [filled.page(**asked)]
    while pages[-1].next:
        pages.append(filled.page(**asked, after=pages[-1].next))
    ordered = sorted(filter(matches, RUNS), key=ORDERS[asked["sort"]])[:: -1 if asked["descending"] else 1]
    expected = [run.trace_id for run in ordered]
    assert [run.trace_id for page in pages for run in page.runs] == expected
    assert [run.trace_id for run in filled.page(**asked, skip=7).runs] == expected[7 : 7 + asked["limit"]]
    with filled.open().read() as tx:
        assert tx.lists.count(Query(**asked), at_most=200) == min(len(expected), 200)


@pytest.mark.parametrize("after", ["", "x", "1.2.3", "9" * 19 + ".1", "1' OR 1"])
def test_a_bad_start_of_a_page_is_refused(filled, after):
    with pytest.raises(UserError, match="not the start of a page"):
        filled.page(after=after)


def test_a_verdict_or_a_list_takes_no_more_steps_in_a_larger_store(tmp_path, monkeypatch):
    def steps_of(copies):
        store = Place(tmp_path / str(copies)).open()
        fill(store, 2_000 * copies, seeds=2_000)
        counts = {}
        for name, task in tasks(store, seeds=2_000).items():
            with sqlite_steps(monkeypatch) as steps:
                task()
            counts[name] = len(steps)
        return counts

    few, many = steps_of(2), steps_of(10)
    assert {name: (few[name], many[name]) for name in few if many[name] > 1.5 * few[name]} == {}


def test_the_oldest_runs_leave_a_full_store_with_all_their_rows_and_are_counted(place):
    traces = [healthy(name=f"task {number}") for number in range(40)]
    with Station(place, history={"max_bytes": 15_000}) as station:
        for trace in traces:
            station.play(trace)
        kept = [trace for trace in traces if station.run(trace)]
        assert 5 < len(kept) < 20
        assert kept == traces[-len(kept) :]
        assert station.detector.snapshot().evictions["history"] == 40 - len(kept)
    rows = place.rows()
    assert [len({row.position for row in rows[name]}) for name in ("run_names", "run_spans")] == [len(kept)] * 2
    assert sum(row.kind == "task_type" for row in rows["names"]) == len(kept)


def test_actions_are_kept_once_for_any_run(place):
    stop = Action(run=RunId(2**127, 7), kind="stop", by="Ann", time=1.5, key="stop")
    mark = Action(run=RunId(2**127), kind="false_alarm", by="Bo", time=2.5, note="paging")
    with place.open().write() as tx:
        assert [tx.actions.add([each]) for each in (stop, mark, replace(stop, by="Bo"), mark)] == [
            [stop],
            [mark],
            [],
            [],
        ]
    with place.open().read() as tx:
        assert (tx.actions.on([stop.run]), tx.actions.since(1)) == ([stop], [mark])


def test_a_run_that_cannot_be_written_costs_no_other(place):
    station = Station(place)
    for run in (*RUNS[:4], replace(RUNS[4], service="\ud800"), *RUNS[5:9]):
        station.detector._store_sync.put(run)
    station.wait()
    assert station.detector.errors.counts.pop("state")
    station.stop()
    assert len(place.page().runs) == 8


def test_extreme_times_and_counts_are_stored(place):
    huge = Totals(tokens=Tokens(2**63, 2**63))
    add(place.open(), [replace(RUNS[0], end=1e300, totals=huge), replace(RUNS[1], end=-1e300)])
    assert [run.tokens for run in place.page().runs] == [huge.tokens, RUNS[1].tokens]
