"""Find, list and count the runs in the journal's history."""

from __future__ import annotations

import re
import sqlite3
from heapq import merge
from itertools import groupby, islice

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.errors import UserError
from spinwatch.model.runs import RunRecord
from spinwatch.storage import run_keys
from spinwatch.storage.journal import Journal
from spinwatch.storage.run_keys import Only, Sort
from spinwatch.storage.run_rows import RunRows

# No page reads more runs than this. Only filters with no key in common, such as a conversation and a tool, get there.
_MAX_READ = 1_000
_UNDER_KEY = "SELECT value, run FROM run_keys WHERE key = ?"
_FORWARDS = f"{_UNDER_KEY} AND (value, run) > (?, ?) ORDER BY value, run LIMIT ?"
_BACKWARDS = f"{_UNDER_KEY} AND (value, run) < (?, ?) ORDER BY value DESC, run DESC LIMIT ?"
_Place = tuple[int, int]
"""A run's value in the order of a listing, and its position."""


class Query(Struct, frozen=True, kw_only=True):
    """Which runs to list, and in what order. Names must match whole, in either case."""

    # A trace id, a conversation, a task type or a tool.
    search: str | None = None
    trace_id: int | None = None
    conversation: str | None = None
    task_type: str | None = None
    # A tool that the run called, or what a finding is about.
    tool: str | None = None
    only: Only = "all"
    # Only flagged runs have wasted tokens to be sorted by.
    sort: Sort = "ended"
    descending: bool = True
    # The `next` of the page before.
    after: str | None = None
    limit: int = 50


class Page(Struct, frozen=True):
    """Some runs of a listing, and where the next page starts if there may be one."""

    runs: tuple[RunRecord, ...] = ()
    next: str | None = None


class RunHistory:
    """Reads the runs that are over. Every method waits for the disk."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def get(self, trace_id: int, job_id: int = 0) -> RunRecord | None:
        return next((run for run in self.of_trace(trace_id) if run.job_id == job_id), None)

    def of_trace(self, trace_id: int) -> list[RunRecord]:
        if not self._journal.exists:
            return []
        with self._journal.transaction(write=False) as db:
            return [stored.run for stored in RunRows(db).of_trace(trace_id)]

    def page(self, query: Query) -> Page:
        start = _start_of(query)
        if not self._journal.exists:
            return Page()
        readings = _readings(query)
        with self._journal.transaction(write=False) as db:
            rows = RunRows(db)
            ranges = [_places(db, reading, start) for reading in readings]
            places = (place for place, _ in groupby(merge(*ranges, reverse=query.descending)))
            runs: list[RunRecord] = []
            for read, place in enumerate(islice(places, _MAX_READ), 1):
                run = rows.at(place[1]).run
                if any(_matches(run, reading) for reading in readings):
                    runs.append(run)
                if len(runs) >= query.limit or read == _MAX_READ:
                    has_more = next(places, None) is not None
                    return Page(tuple(runs), f"{place[0]}.{place[1]}" if has_more else None)
            return Page(tuple(runs))


def count_runs(db: sqlite3.Connection, key: int, start: float, end: float) -> int:
    """How many runs under a key that is ordered by time ended from `start` until before `end`."""
    query = "SELECT count(*) FROM run_keys WHERE key = ? AND value >= ? AND value < ?"
    return int(db.execute(query, (key, run_keys.milliseconds(start), run_keys.milliseconds(end))).fetchone()[0])


def _start_of(query: Query) -> _Place:
    if query.after is None:
        return (2**63 - 1, 0) if query.descending else (-1, 0)
    place = re.fullmatch(r"([0-9]{1,19})\.([0-9]{1,18})", query.after)
    if place is None or int(place[1]) >= 2**63:
        raise UserError(f"{query.after[:40]!r} is not the start of a page")
    return int(place[1]), int(place[2])


def _readings(query: Query) -> list[Query]:
    """A query for each thing that the search text could be."""
    text = (query.search or "").strip()
    if not text:
        return [query]
    meanings: dict[str, object] = {"conversation": text, "task_type": text, "tool": text}
    if re.fullmatch(r"[0-9a-fA-F]{32}", text):
        meanings["trace_id"] = int(text, 16)
    possible = {name: value for name, value in meanings.items() if _same(getattr(query, name) or value, value)}
    return [replace(query, **{name: value}) for name, value in possible.items()]


def _places(db: sqlite3.Connection, query: Query, start: _Place) -> list[_Place]:
    """The range of the narrowest key that a query has."""
    if query.trace_id is not None:
        stored = RunRows(db).of_trace(query.trace_id)
        places = [(run_keys.sort_values(each.run).get(query.sort, 0), each.position) for each in stored]
        later = [place for place in places if (place < start if query.descending else place > start)]
        return sorted(later, reverse=query.descending)
    if query.conversation:
        key = run_keys.conversation_key(query.conversation, query.sort)
    else:
        key = run_keys.listing_key(query.only, query.sort, query.task_type, query.tool or None)
    # An open cursor would keep the journal's lock, so the rows are taken at once.
    return db.execute(_BACKWARDS if query.descending else _FORWARDS, (key, *start, _MAX_READ + 1)).fetchall()


def _matches(run: RunRecord, query: Query) -> bool:
    return (
        query.trace_id in (None, run.trace_id, run.last_trace_id)
        and (not query.conversation or _same(query.conversation, run.conversation or ""))
        and (not query.task_type or _same(query.task_type, run.task_type))
        and (not query.tool or query.tool.casefold() in run_keys.tools_of(run))
        and query.only in run_keys.lists_of(run)
        and query.sort in run_keys.sort_values(run)
    )


def _same(first: object, second: object) -> bool:
    return str(first).casefold() == str(second).casefold()
