"""What a person needs in order to take over from a stopped agent."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class Review:
    """One evaluation of an attempt."""

    name: str
    score: float | None
    pass_mark: float | None
    passed: bool | None
    independent: bool
    objection: str | None


@dataclass(frozen=True, slots=True)
class Attempt:
    """One piece of work, and what the evaluators said of it."""

    number: int
    output: str | None
    reviews: tuple[Review, ...]
    repeat: bool


@dataclass(frozen=True, slots=True)
class HandoffData:
    """A stopped run, as its guard's ruling span and the `spinwatch.handoff` event carry it."""

    trace_id: str
    task_type: str
    # "budget", "no_progress" or "requested".
    reason: str
    explanation: str
    task: str | None
    attempts: tuple[Attempt, ...]
    # None if no attempt was evaluated.
    best: Attempt | None
    last: Attempt | None
    cost: Mapping[str, float]
    findings: tuple[Mapping[str, Any], ...]
    # What the agent says about its own work. Nobody has verified it.
    account: str | None
    notes: tuple[str, ...]
    left_out: tuple[str, ...]

    def redacted(self, redact: Callable[[str], str] | None) -> Self:
        """The handoff with its content redacted, or without `redact` left out."""

        def shown(text: str | None) -> str | None:
            return redact(text) if text and redact else None

        def attempt(each: Attempt) -> Attempt:
            reviews = tuple(replace(review, objection=shown(review.objection)) for review in each.reviews)
            return replace(each, output=shown(each.output), reviews=reviews)

        return replace(
            self,
            task=shown(self.task),
            attempts=tuple(map(attempt, self.attempts)),
            best=self.best and attempt(self.best),
            last=self.last and attempt(self.last),
            # An empty account says that there was one.
            account=None if self.account is None else shown(self.account) or "",
        )

    def fields(self) -> dict[str, Any]:
        """The handoff as JSON."""
        data: dict[str, Any] = json.loads(json.dumps(asdict(self)))
        if self.account is not None:
            data["account"] = {"text": self.account or None, "verified": False}
        return data
