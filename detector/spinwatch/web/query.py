"""The query string of a list of runs."""

from __future__ import annotations

from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated, Literal
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct

from spinwatch.web.protocol import RequestError

Sort = Literal["wasted", "tokens", "ended"]
MAX_LIMIT = 200


class ListQuery(Struct, frozen=True, kw_only=True, omit_defaults=True, rename={"search": "q"}):
    """The search, the order and the pages of the looping runs and the history."""

    # A trace id, a conversation, a task type or a tool: the whole of it, in either case.
    search: Annotated[str, Meta(max_length=200)] = ""
    # Unset, the most wasteful looping runs come first, and the latest of the history.
    sort: Sort | None = None
    descending: bool = True
    # Which runs of the history. Unset, a search finds all, and otherwise the flagged ones are listed.
    only: Literal["flagged", "all"] | None = None
    # Where the pages start: after so many looping runs, and at the cursor that the history's last page gave.
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_LIMIT)] = 25

    @classmethod
    def parse(cls, values: Mapping[str, str]) -> ListQuery:
        given = {key: value.strip() for key, value in values.items() if value}
        try:
            return msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            raise RequestError(HTTPStatus.BAD_REQUEST, f"bad query: {error}".replace("$.", "")) from None

    @property
    def flagged_only(self) -> bool:
        return self.only == "flagged" if self.only else not self.search

    def link(self, **changes: object) -> str:
        """This query with some changes. Its pages start afresh, unless the changes say where."""
        changed = msgspec.structs.replace(self, **{"skip": 0, "after": None, **changes})
        return f"./?{urlencode(msgspec.to_builtins(changed))}"
