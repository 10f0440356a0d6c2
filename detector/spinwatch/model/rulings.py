"""What a guard did about a run, and how its own words are told from everyone else's."""

from __future__ import annotations

import re
from typing import Literal

from msgspec import Struct

from spinwatch.model.handoffs import HandoffData

Rung = Literal["nudge", "block", "stop"]
RUNGS: tuple[Rung, ...] = ("nudge", "block", "stop")
"""The ladder, from the lowest rung to the highest."""
Outcome = Literal["recovered", "went_on"]
"""What became of a run after a nudge or a block."""

_OPENING = "[Spinwatch]"
_CLOSING = "[/Spinwatch]"
_NOT_RUN = "This call was not run."
_NOTICE = re.compile(r"\s?\[Spinwatch\].{0,4000}?\[\\?/Spinwatch\]", re.S)
# A framework may put a few words of its own before a refusal. Further in, a result only quotes one.
_REFUSAL_WITHIN_CHARS = 120


class Intervention(Struct, frozen=True, omit_defaults=True):
    """One rung of the ladder, as the run's record keeps it."""

    rung: Rung
    # The signal that caused it, or else "budget" or "requested".
    signal: str
    tool: str | None = None
    # The number of the step that it followed.
    step: int = 0


class RecordedRuling(Struct, frozen=True):
    """What a guard's ruling span says."""

    intervention: Intervention
    handoff: HandoffData | None = None
    # The scope of the handoff's lessons.
    scope: str | None = None


def notice(text: str) -> str:
    """A guard's words for the model, marked so that no detector takes them for a user's or a tool's."""
    return f"{_OPENING} {text.replace(_CLOSING, '')} {_CLOSING}"


def refusal(text: str) -> str:
    """A notice that takes the place of a call's result."""
    return notice(f"{_NOT_RUN} {text}")


def is_refusal(result: str | None) -> bool:
    return result is not None and result.find(f"{_OPENING} {_NOT_RUN}", 0, _REFUSAL_WITHIN_CHARS) >= 0


def without_notices(text: str) -> str:
    return _NOTICE.sub("", text).strip() if _OPENING in text else text
