"""The query strings of a list of runs and of an overview."""

from __future__ import annotations

import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from spinwatch.report.overview import Period, Window
from spinwatch.storage.query import Only, Query, Sort
from spinwatch.text.names import NameCleaner
from spinwatch.web.protocol import RequestError

T = TypeVar("T")
MAX_LIMIT = 200
# Longer than a name is kept, since the original of a shortened one finds it too.
_Text = Annotated[str, Meta(max_length=1_000)]
_TOOL_SEARCH = re.compile(r"(stuck|called):\s*(.+)", re.I | re.S)


class ListQuery(Struct, frozen=True, kw_only=True, omit_defaults=True, rename={"search": "q"}):
    """The filters, the order and the pages of the looping runs and the history."""

    # Part of a name, or the start of an id. `stuck:TOOL` and `called:TOOL` take a tool's whole name.
    search: _Text = ""
    service: _Text = ""
    fingerprint: _Text = ""
    # Only runs whose last step was then or later, in seconds since the epoch.
    since: Annotated[int, Meta(ge=0, le=10**12)] = 0
    # Unset, the most wasteful looping runs come first, and the latest of the history.
    sort: Sort | None = None
    descending: bool = True
    # Which runs of the history. Unset, a filter finds all, and otherwise the flagged ones are listed.
    only: Only | None = None
    # Where the pages start: after so many looping runs, and at the cursor that the history's last page gave.
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_LIMIT)] = 25

    @property
    def is_filtered(self) -> bool:
        return bool(self.search or self.service or self.fingerprint or self.since)

    @property
    def shown(self) -> Only:
        return self.only or ("all" if self.is_filtered else "flagged")

    def filters(self, clean: NameCleaner) -> Query:
        """As the store takes them. A name is also looked for in the form that it was given when it was read."""
        query = Query(service=self.service, fingerprint=self.fingerprint, since=self.since or None)
        if asked := _TOOL_SEARCH.fullmatch(self.search):
            tool = clean.callee(asked[2])
            return replace(query, stuck_on=tool) if asked[1].lower() == "stuck" else replace(query, tool=tool)
        texts = (self.search, clean.attribute(self.search), clean.callee(self.search))
        return replace(query, search=tuple(dict.fromkeys(filter(None, texts))))

    def link(self, **changes: object) -> str:
        """This query with some changes. Its pages start afresh, unless the changes say where."""
        changed = replace(self, **{"skip": 0, "after": None, **changes})
        return f"./?{query_string(changed)}"


class OverviewQuery(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The time and the service that an overview covers."""

    period: Period = "week"
    # Unset, all services.
    service: _Text = ""

    def link(self, period: Period) -> str:
        return f"overview?{query_string(replace(self, period=period))}"

    def link_to_runs(self, fingerprint: str, window: Window) -> str:
        since = 0 if self.period == "all" else window.start
        return ListQuery(fingerprint=fingerprint, since=since, sort="wasted").link()


def parse_query(values: Mapping[str, str], kind: type[T]) -> T:
    given = {key: value.strip() for key, value in values.items() if value}
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise RequestError(HTTPStatus.BAD_REQUEST, f"bad query: {error}".replace("$.", "")) from None


def query_string(query: ListQuery | OverviewQuery) -> str:
    return urlencode(msgspec.to_builtins(query), errors="replace")
