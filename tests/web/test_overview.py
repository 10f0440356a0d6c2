"""The overview through the API and `spinwatch runs`, on both databases."""

import json
import re
import time

import pytest

from spinwatch.model.waste import DAY
from tests.support import otlp
from tests.support.live_view import id_of, in_process
from tests.support.programs import json_lines, spinwatch
from tests.support.stores import new_place
from tests.support.traces import healthy, history, loop

PRICES = {"gpt-4o": {"input": 100, "output": 100}}


def days_ago(days):
    return time.time() - days * DAY - 3_600


@pytest.fixture(scope="module")
def served(database):
    with new_place(database) as place, in_process(**place.settings, prices=PRICES) as started:
        started.traces = [
            *history(tokens=100, start=days_ago(30)),
            loop(11, start=days_ago(9)),
            loop(31, start=days_ago(3)),
            loop(6, "triage"),
            healthy(name="triage"),
        ]
        started.play(*started.traces)
        yield started


def rows(overview):
    return [(*row["task_types"], row["runs"], row["wasted_tokens"]) for row in overview["incidents"]]


def test_a_day_a_week_and_the_whole_history(served):
    day, week, whole = (served.json(f"/api/incidents?period={period}") for period in ("day", "week", "all"))
    assert (rows(day), len(day["incidents"][0]["over_time"])) == ([("triage", 1, 500)], 24)
    assert rows(week) == [("agent", 1, 3_000), ("triage", 1, 500)]
    assert [row["previous_wasted_tokens"] for row in week["incidents"]] == [1_000, 0]
    assert (week["runs"], week["flagged_runs"], week["wasted_usd"]) == (3, 2, 0.35)
    assert rows(whole) == [("agent", 2, 4_000), ("triage", 1, 500)]
    assert rows(served.json("/api/incidents?service=shop")) == rows(week)
    assert rows(served.json("/api/incidents?service=other")) == []
    assert served.request("/api/incidents?period=year")[0] == 400


def test_the_totals_equal_a_scans(served, tmp_path):
    traces = otlp.write(tmp_path / "t", *served.traces)
    scanned = json_lines(spinwatch("scan", "--json", traces, SPINWATCH_PRICES=json.dumps(PRICES)).stdout)
    whole = served.json("/api/incidents?period=all")
    assert (whole["runs"], whole["tokens"]) == (len(scanned), sum(run["input_tokens"] for run in scanned))
    for name in ("wasted_tokens", "wasted_usd", "usd"):
        assert whole[name] == pytest.approx(sum(run[name] for run in scanned))


def test_the_command_shows_rows_that_add_up_and_lead_to_their_runs(served):
    printed = spinwatch("runs", "incidents", "--limit", "1", "--url", served.url, COLUMNS="200").stdout
    assert "3,500 tokens ($0.35) without progress, in 2 flagged runs" in printed
    assert "3,000 ($0.30)  search repeats, in shop · agent: 1 run, ↑ 3.0×" in printed
    assert re.search(r"500 +1 more symptom", printed)
    fingerprint = re.search(r"[0-9a-f]{16}", printed)[0]
    listed = spinwatch("runs", "list", fingerprint, "--url", served.url).stdout
    assert "History: 2" in listed


def test_an_open_run_counts_as_it_goes_and_once_when_it_is_over():
    trace = loop(11)
    with in_process() as served:
        served.play(healthy())
        served.play(trace, leave_open=True)
        assert rows(served.json("/api/incidents")) == [("agent", 1, 1_000)]
        trace.call("search", {"query": "refund policy"}, "No article matches. Try other words.")
        served.play(trace)
        overview = served.json("/api/incidents")
        assert (rows(overview), overview["has_every_run"]) == ([("agent", 1, 1_100)], False)
        assert "only the latest flagged runs are counted" in served.page("/overview")
        assert id_of(trace) in served.page(f"/?fingerprint={overview['incidents'][0]['fingerprint']}")


def test_there_is_no_trend_against_a_time_that_the_store_has_only_a_part_of(tmp_path):
    with in_process(state_dir=str(tmp_path)) as served:
        served.play(loop(11), loop(6, start=days_ago(8)))
        assert served.json("/api/incidents")["previous_wasted_tokens"] is None
        served.play(healthy(start=days_ago(14)))
        assert served.json("/api/incidents")["previous_wasted_tokens"] == 500
