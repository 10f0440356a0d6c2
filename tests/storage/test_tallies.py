"""The sums behind the overview stay in step with the runs, in both databases."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from spinwatch.model.costs import BilledModel
from spinwatch.model.waste import DAY, HOUR, start_of, tallies_of
from spinwatch.report.overview import Overview, Window
from spinwatch.settings.storage import History
from spinwatch.storage.query import Query
from spinwatch.storage.runs import StoredRun
from tests.support.records import NOW, PRICES, SERVICES, finding, record, records
from tests.support.stores import new_place

WINDOWS = [Window.of_period("day", NOW), Window.of_period("week", NOW), Window.around([NOW - 21 * DAY, NOW], DAY)]


def save(store, runs):
    """Each takes the place of an earlier one with its id, and counts as stored when it ended."""
    with store.write() as tx:
        for run in runs:
            before = tx.runs.find(run.id)
            tx.runs.save(StoredRun(run=run, position=before.position if before else 0, saved=run.end, updated=run.end))


def prune(store, days):
    with store.write() as tx:
        tx.runs.prune(History(max_age_days=days), NOW + 1)


@pytest.fixture(scope="module")
def store(database):
    with new_place(database) as place:
        yield place.open("detector")


@settings(max_examples=20)
@given(st.lists(records(), max_size=8), st.lists(records(), max_size=4), st.sampled_from([3, 30]))
def test_rows_add_up_under_any_filter_after_runs_were_changed_and_pruned(store, first, later, days):
    prune(store, 1e-9)
    changed = [replace(new, trace_id=old.trace_id) for old, new in zip(first, later, strict=False)]
    save(store, first)
    save(store, changed)
    prune(store, days)
    kept = [run for run in (*changed, *first[len(changed) :]) if run.end >= NOW + 1 - days * DAY]
    with store.read() as tx:
        for window, service in ((window, service) for window in WINDOWS for service in (None, *SERVICES)):
            runs = [run for run in kept if service in (None, run.service) and run.end >= window.start]
            overview = Overview.of(tx.tallies.since(window.start, window.bar_seconds, service), window, PRICES)
            scanned = Overview.of((tally for run in runs for tally in tallies_of(run)), window, PRICES)
            assert sum(row.wasted.tokens for row in overview.rows) == sum(run.totals.wasted_tokens for run in runs)
            assert (overview.spent.runs, overview.spent.tokens) == (len(runs), sum(run.tokens.total for run in runs))
            assert overview.wasted.usd == pytest.approx(scanned.wasted.usd)
            assert [row.symptom for row in overview.rows] == [row.symptom for row in scanned.rows]
            for row in overview.rows[:2]:
                assert tx.lists.count(Query(fingerprint=row.symptom.fingerprint, since=window.start)) == row.wasted.runs


def test_sums_go_with_their_last_run(place):
    store = place.open("detector")
    save(store, [record([finding("search", 0, 100)], wasted=100, models=["big", "small"])])
    assert place.rows()["tallies"]
    prune(store, 1e-9)
    assert not place.rows()["tallies"]


def test_odd_names_counts_and_times_are_stored(place):
    store = place.open("detector")
    model = BilledModel("gpt-4o", provider="azure").key
    odd = record([finding("a\0b", 0, 10**30)], wasted=10**18, tokens=10**18, models=[model], service="\0", end=1e18)
    save(store, [odd, record(end=-5)])
    with store.read() as tx:
        assert {tally.model for tally in tx.tallies.since(start_of(NOW, HOUR), HOUR)} == {model}
