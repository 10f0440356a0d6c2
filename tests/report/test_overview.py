"""The overview's one calculation: each token counts once."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from spinwatch.model.waste import DAY, HOUR, tallies_of, waste_by_symptom
from spinwatch.report import charts
from spinwatch.report.overview import Overview, Window, trend
from tests.support.records import NOW, PRICES, finding, record, records


def overview_of(runs, window):
    return Overview.of((tally for run in runs for tally in tallies_of(run)), window, PRICES)


def shares(*findings, wasted):
    return {symptom.subject: tokens for symptom, tokens in waste_by_symptom(record(findings, wasted=wasted)).items()}


def test_a_run_that_was_stuck_on_two_tools_in_turn_counts_under_both():
    stretches = finding("search", 0, 100), finding("read", 300, 900), finding("search", 950, 1_000)
    assert shares(*stretches, wasted=750) == {"search": 150, "read": 600}


def test_overlapping_tokens_go_to_the_earlier_finding_and_cost_gets_only_the_rest():
    dear = finding("tokens", 0, 1_000, "cost")
    stalled = finding("check", 300, 1_000, "verifier")
    assert shares(dear, stalled, finding("search", 100, 500), wasted=1_000) == {
        "search": 400,
        "check": 500,
        "tokens": 100,
    }
    assert shares(dear, finding("search", 0, 1_000), wasted=1_000) == {"search": 1_000, "tokens": 0}


def test_a_run_with_no_token_counts_still_has_its_row():
    assert shares(finding("search", 0, 0), wasted=0) == {"search": 0}


@given(st.lists(records(), max_size=12), st.sampled_from(["day", "week", "all"]))
def test_rows_and_bars_add_up_to_the_runs_totals(runs, period):
    window = Window.around([run.end for run in runs], HOUR) if period == "all" else Window.of_period(period, NOW)
    overview = overview_of(runs, window)
    within = [run for run in runs if run.end >= window.start]
    wasted = sum(run.totals.wasted_tokens for run in within)
    assert (overview.spent.runs, overview.flagged) == (len(within), sum(bool(run.findings) for run in within))
    assert overview.spent.tokens == sum(run.tokens.total for run in within)
    rows = overview.to_dict({})["incidents"]
    assert sum(row["wasted_tokens"] for row in rows) == sum(sum(row["over_time"]) for row in rows) == wasted
    for chart in charts.of_overview(overview):
        assert all(-0.01 <= block.y <= 100 and 0 <= block.x < 100 for block in chart.blocks)


@given(st.lists(st.floats(-1e18, 1e18), min_size=1, max_size=3), st.sampled_from([HOUR, DAY]))
def test_any_clock_gives_a_chart_of_a_few_dozen_bars(times, seconds):
    runs = [record([finding("search", 0, 100)], wasted=100, end=time) for time in times]
    window = Window.around([tally.start for run in runs for tally in tallies_of(run)], seconds)
    overview = overview_of(runs, window)
    assert (window.bars <= 50, overview.wasted.tokens) == (True, 100 * len(runs))
    assert charts.of_overview(overview)[0].blocks


def test_a_row_names_every_task_type_that_shares_its_fingerprint():
    run = record([finding("search", 0, 100)], wasted=100)
    (row,) = overview_of([run, replace(run, task_type="triage")], Window.of_period("week", NOW)).rows
    assert (row.place, row.wasted.runs) == ("shop · agent, triage", 2)


def test_dollars_are_a_lower_bound_where_a_model_has_no_price():
    runs = [record([finding("search", 0, 500)], wasted=500, models=models) for models in (["big"], ["unknown"])]
    week = Window.of_period("week", NOW)
    wasted = [overview_of(some, week).wasted.dollars for some in (runs[:1], runs, runs[1:])]
    assert [str(each) for each in wasted] == ["$0.50", "at least $0.50", "None"]


def test_the_time_before_is_compared_with_only_if_a_run_is_known_from_then():
    week = Window.of_period("week", NOW)
    now, before = (record([finding("search", 0, 100)], wasted=100, end=end) for end in (NOW, NOW - 8 * DAY))
    assert overview_of([now], week).previous_tokens is None
    overview = overview_of([now, now, before], week)
    assert (overview.wasted.tokens, overview.previous_tokens, overview.rows[0].previous_tokens) == (200, 100, 100)


@pytest.mark.parametrize(
    ("previous", "words"), [(None, ""), (0, "new"), (30, "↑ 3.3×"), (80, "↑ 25%"), (100, "level"), (400, "↓ 75%")]
)
def test_a_trend_in_words(previous, words):
    assert trend(100, previous) == words
