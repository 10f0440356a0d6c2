"""The bodies that programs post to the live view."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

GUARD_PATH = "/api/guards/check"
MAX_ENCLOSING = 32
_SpanId = Annotated[str, Meta(pattern=r"^[0-9a-f]{16}$")]


class Signed(Struct, frozen=True):
    """Who takes an action, and why."""

    by: Annotated[str, Meta(pattern=r"\S", max_length=80)]
    note: Annotated[str, Meta(max_length=500)] = ""


class GuardCheck(Struct, frozen=True, kw_only=True):
    """A guard's question: has anyone asked for its run to be stopped?"""

    trace_id: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}$")]
    span_id: _SpanId
    # The spans around the work that it guards, nearest first.
    enclosing: Annotated[tuple[_SpanId, ...], Meta(max_length=MAX_ENCLOSING)] = ()
    # True once it has stopped the run.
    picked_up: bool = False


class StopOrder(Struct, frozen=True):
    """A person's request to stop a run."""

    by: str
    note: str = ""


class GuardAnswer(Struct, frozen=True):
    """What a guard is told."""

    stop: StopOrder | None = None
