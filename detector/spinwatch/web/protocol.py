"""What the live view and its clients agree on: paths, limits, request bodies and refusals."""

from __future__ import annotations

from http import HTTPStatus
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from spinwatch.errors import UserError
from spinwatch.model.findings import Finding

GUARD_PATH = "/api/guards/check"
CLAUDE_CODE_PATH = "/hooks/claude-code"
RUN_ID_PATTERN = r"[0-9a-fA-F]{32}(?:-[0-9a-fA-F]{16})?"
MAX_BODY_BYTES = 16_384
MAX_ENCLOSING = 32
MAX_NAME_CHARS = 80
MAX_NOTE_CHARS = 500
_SpanId = Annotated[str, Meta(pattern=r"^[0-9a-f]{16}$")]


class RequestError(UserError):
    """A refused request, with the HTTP status to answer it with."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class OutdatedError(RequestError):
    """A mark from someone who has not seen another person's."""

    def __init__(self, cause: str) -> None:
        super().__init__(HTTPStatus.CONFLICT, f"{cause}, so nothing was recorded")


class ActionRequest(Struct, frozen=True):
    """The body of an action on a run: who takes it, and why."""

    by: Annotated[str, Meta(pattern=r"\S", max_length=MAX_NAME_CHARS)]
    note: Annotated[str, Meta(max_length=MAX_NOTE_CHARS)] = ""
    # The run's `mark_version` when they decided. With it, a mark cannot hide one that they have not seen.
    seen: str | None = None

    @classmethod
    def checked(cls, by: str, note: str = "", seen: str | None = None) -> ActionRequest:
        try:
            return msgspec.convert({"by": by, "note": note, "seen": seen}, cls)
        except msgspec.ValidationError:
            message = f"a name must have 1 to {MAX_NAME_CHARS} characters, and a note at most {MAX_NOTE_CHARS}"
            raise RequestError(HTTPStatus.BAD_REQUEST, message) from None


class GuardCheck(Struct, frozen=True, kw_only=True):
    """A guard's question: how does its run stand, and has anyone asked for it to be stopped?"""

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


class RunState(Struct, frozen=True):
    """What a receiver knows of a guard's run. It may know more: the median, and the turns that others served."""

    # Those that hold now, without content.
    findings: tuple[Finding, ...]
    median: float | None
    # When the latest step that it has judged ended, by the sender's clock.
    until: float


class GuardAnswer(Struct, frozen=True):
    """The answer to a guard's check."""

    stop: StopOrder | None = None
    run: RunState | None = None
