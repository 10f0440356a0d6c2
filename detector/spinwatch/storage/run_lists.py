"""List, search and count runs.

A query is answered from a few ranges of indexes that are already in the wanted order, so a page costs about the same
however many runs there are.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, get_args

from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Subquery,
    Table,
    and_,
    case,
    exists,
    false,
    func,
    or_,
    select,
    true,
    tuple_,
    union,
)

from spinwatch.errors import UserError
from spinwatch.storage.query import Page, Query, Sort
from spinwatch.storage.run_names import Kind, name_id
from spinwatch.storage.runs import bounded, folded, record_of, starts_with
from spinwatch.storage.schema import names, run_names, runs

# A search that matches more names, or more ids and conversations, is common enough to be tested on each run in turn.
_FEW_NAMES = 24
# Well above what a list counts up to, or a count would test every run before it had found them all.
_FEW_RUNS = 10_000
# Shorter texts are words more often than ids.
_ID = re.compile(r"[0-9a-f]{6}[0-9a-f-]*")
# Takes a time in milliseconds below any waste.
_BELOW_ZERO = -(2**54)
_named = run_names.alias("named")
Condition = ColumnElement[bool]


class _Range(Struct, frozen=True):
    """Some runs, which a query's other filters are then tested on."""

    table: Table
    condition: Condition
    # Set if they are one range of an index, which keeps flagged runs apart. Otherwise they are few, and are sorted.
    flagged: bool | None = None


class RunLists:
    """Reads the runs, open or over."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def page(self, query: Query) -> Page:
        places = self._places(query, query.skip + query.limit + 1)
        first = select(places).order_by(*_ordered(query, places.c.value, places.c.position))
        found = self._db.execute(first.offset(query.skip).limit(query.limit + 1)).all()
        shown = found[: query.limit]
        bodies = select(runs.c.position, runs.c.body).where(runs.c.position.in_([row.position for row in shown]))
        records = {row.position: record_of(row) for row in self._db.execute(bodies)}
        next_start = f"{shown[-1].value}.{shown[-1].position}" if len(found) > len(shown) else None
        return Page(tuple(records[row.position] for row in shown), next_start)

    def count(self, query: Query, at_most: int = 2**31) -> int:
        """It takes time with the count, so a page should give a bound."""
        count = self._db.execute(select(func.count()).select_from(self._places(query, at_most))).scalar_one()
        return min(count, at_most)

    def names(self, kind: Kind) -> list[str]:
        """Those that stored runs have, such as every service."""
        return list(self._db.scalars(select(names.c.name).where(names.c.kind == kind).order_by(names.c.folded)))

    def _places(self, query: Query, limit: int) -> Subquery:
        """The sort value and the position of each of the first runs of each range."""
        exact = [name_id(kind, name) for kind in get_args(Kind) if (name := getattr(query, kind))]
        filters = [_has_name([each]) for each in exact]
        if query.looping is False:
            filters.append(~_is_looping(query))
        few = list(_few_runs(query))
        if few:
            ranges = [_Range(runs, and_(*few))]
            filters += [_matches(query.search)] if query.search else []
        elif query.search:
            ranges = self._searched(query)
        elif exact:
            ranges = _in_order(query, run_names, run_names.c.name == exact[0])
            del filters[0]
        else:
            ranges = _in_order(query, runs, true())
        return union(*(_first_of(each, query, filters, limit) for each in ranges)).subquery()

    def _searched(self, query: Query) -> list[_Range]:
        name_ids = self._db.scalars(_names_with(query.search).limit(_FEW_NAMES + 1)).all()
        positions: list[int] = []
        for start in _starts(query.search):
            positions += self._db.scalars(select(runs.c.position).where(start).limit(_FEW_RUNS + 1))
        if len(name_ids) > _FEW_NAMES or len(positions) > _FEW_RUNS:
            return _in_order(query, runs, _matches(query.search))
        ranges = [_Range(runs, runs.c.position.in_(positions))]
        for each in (*name_ids, *_fingerprints(query.search)):
            ranges += _in_order(query, run_names, run_names.c.name == each)
        return ranges


def _few_runs(query: Query) -> Iterator[Condition]:
    """The filters that have a small index of their own."""
    if query.looping:
        yield _is_looping(query)
    if query.only == "pending":
        yield runs.c.pending == true()
    if query.conversation:
        yield runs.c.conversation == folded(query.conversation)


def _is_looping(query: Query) -> Condition:
    return and_(runs.c.looping == true(), runs.c.updated > query.silent_before)


def _in_order(query: Query, table: Table, condition: Condition) -> list[_Range]:
    return [_Range(table, condition, flagged) for flagged in (True, False) if flagged or query.only != "flagged"]


def _first_of(runs_in: _Range, query: Query, filters: list[Condition], limit: int) -> Select[Any]:
    table = runs_in.table
    key, offset = _sort_key(runs_in, query.sort)
    conditions = [runs_in.condition, *filters]
    if runs_in.flagged is not None:
        conditions.append(table.c.flagged == (true() if runs_in.flagged else false()))
    elif query.only == "flagged":
        conditions.append(table.c.flagged.is_not(false()))  # unlike an equality, this leads to no other index
    if query.since is not None:
        conditions.append(table.c.ended_ms >= bounded(1_000 * query.since))
    if query.until is not None:
        conditions.append(table.c.ended_ms < bounded(1_000 * query.until))
    if query.after is not None:
        value, position = _parse_start(query.after)
        place = tuple_(key, table.c.position)
        start = (value - offset, position)
        conditions.append(place < start if query.descending else place > start)
    if filters and table is not runs:
        conditions.append(runs.c.position == table.c.position)
    first = select((key + offset).label("value"), table.c.position).where(*conditions)
    return select(first.order_by(*_ordered(query, key, table.c.position)).limit(limit).subquery())


def _sort_key(runs_in: _Range, sort: Sort) -> tuple[ColumnElement[int], int]:
    """What a range is sorted by, and what to add to that so that it compares with other ranges."""
    columns = runs_in.table.c
    if sort != "wasted":
        return columns.ended_ms if sort == "ended" else columns.tokens, 0
    if runs_in.flagged is None:
        return case((columns.flagged, columns.wasted_tokens), else_=columns.ended_ms + _BELOW_ZERO), 0
    return (columns.wasted_tokens, 0) if runs_in.flagged else (columns.ended_ms, _BELOW_ZERO)


def _ordered(query: Query, *columns: ColumnElement[int]) -> list[ColumnElement[int]]:
    return [column.desc() if query.descending else column for column in columns]


def _parse_start(after: str) -> tuple[int, int]:
    place = re.fullmatch(r"(-?[0-9]{1,18})\.([0-9]{1,18})", after)
    if place is None:
        raise UserError(f"{after[:40]!r} is not the start of a page")
    return int(place[1]), int(place[2])


def _matches(search: tuple[str, ...]) -> Condition:
    return or_(_has_name(_names_with(search)), _has_name(_fingerprints(search)), *_starts(search))


def _has_name(ids: list[int] | Select[Any]) -> Condition:
    return exists().where(_named.c.position == runs.c.position, _named.c.name.in_(ids))


def _names_with(search: tuple[str, ...]) -> Select[Any]:
    return select(names.c.id).where(or_(*(names.c.folded.contains(folded(text), autoescape=True) for text in search)))


def _fingerprints(search: tuple[str, ...]) -> list[int]:
    return [name_id("fingerprint", text) for text in search if _ID.fullmatch(folded(text))]


def _starts(search: tuple[str, ...]) -> Iterator[Condition]:
    for text in map(folded, search):
        yield starts_with(runs.c.conversation, text)
        if _ID.fullmatch(text):
            yield from (starts_with(column, text) for column in (runs.c.id, runs.c.job_id, runs.c.last_trace_id))
