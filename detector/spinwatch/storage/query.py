"""Which runs to list, and a page of them."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from spinwatch.model.runs import RunRecord

Only = Literal["all", "flagged", "pending"]
Sort = Literal["ended", "tokens", "wasted"]


class Query(Struct, frozen=True, kw_only=True):
    """A run must meet every filter that is set. Names match in either case."""

    # Any of these: part of a name, a fingerprint, or the start of a trace id, a job's id or a conversation.
    search: tuple[str, ...] = ()
    service: str | None = None
    task_type: str | None = None
    instance: str | None = None
    conversation: str | None = None
    # A tool that the run called, and a tool or an evaluation that a finding is about.
    tool: str | None = None
    stuck_on: str | None = None
    signal: str | None = None
    # That of a finding, or of the failed check that gave the run its entry.
    fingerprint: str | None = None
    # The fingerprint of a check that judged the run independently.
    judged_by: str | None = None
    # Its last step was at or after the one, and before the other.
    since: float | None = None
    until: float | None = None
    only: Only = "all"
    # Whether it is open, has a finding that holds, and was last written after `silent_before`.
    looping: bool | None = None
    silent_before: float = 0.0

    # By waste, the runs that were never flagged come lowest, in the order of time.
    sort: Sort = "ended"
    descending: bool = True
    # Where the page starts: so many runs after the `next` of the page before.
    after: str | None = None
    skip: int = 0
    limit: int = 50


class Page(Struct, frozen=True):
    """Some runs of a list, and where the next page starts if there is one."""

    runs: tuple[RunRecord, ...] = ()
    next: str | None = None
