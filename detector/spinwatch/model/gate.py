"""What the gate knows of a run, and what it decided. These values are stored as part of the run's record."""

from __future__ import annotations

import struct
from typing import Literal

from msgspec import Struct

from spinwatch.model.steps import Evaluation

Reason = Literal[
    "admitted", "not_evaluated", "not_independent", "passed", "conflicting", "stale", "unfinished", "no_finding"
]
NEVER = -1e18
"""Before every time. Unlike an infinity, JSON can hold it."""


class Decision(Struct, frozen=True):
    """The reflection gate's answer."""

    reason: Reason
    explanation: str
    # For an admission: the failure that it rests on, and why its evaluator is independent.
    basis: Evaluation | None = None
    independence: str | None = None

    @property
    def admitted(self) -> bool:
        return self.reason == "admitted"


UNDECIDED = Decision("not_evaluated", "the gate has not decided yet")


class Verdict(Struct, frozen=True):
    """An evaluation that passed or failed the work, and how far its evaluator can be trusted."""

    evaluation: Evaluation
    passed: bool
    independent: bool
    # Why the evaluator is independent, or why not.
    why: str


class KeptEvaluation(Struct, frozen=True, omit_defaults=True):
    """An evaluation, and a digest of its evaluator, whose id may be redacted when it is stored."""

    evaluation: Evaluation
    evaluator: int


class Reply(Struct, frozen=True, gc=False, array_like=True):
    """A model's reply that asked for no tool."""

    end: float
    # In tokens; 0 if unknown.
    size: int
    text: str
    # For a stored reply, which has no text: when the draft ended that it only closes.
    closes: float | None = None


class SavedFreshness(Struct, frozen=True, array_like=True):
    """The times of a run's work as they are stored, with no text."""

    first_start: float = -NEVER
    work: tuple[float, ...] = (NEVER,)
    replies: tuple[Reply, ...] = ()


class SavedSpans(Struct, frozen=True, array_like=True):
    """A run's spans as they are stored. Work has followed most spans, so their times no longer matter."""

    root_id: int = 0
    has_forgotten: bool = False
    packed_ids: bytes = b""
    # The start and end of each of the last spans.
    times: tuple[float, ...] = ()

    def ids(self) -> list[int]:
        return [span_id for (span_id,) in struct.iter_unpack(">Q", self.packed_ids)]

    def last(self, count: int) -> list[int]:
        """The ids of the last spans that no work has followed."""
        ids = self.ids()
        return ids[len(ids) - min(count, len(self.times) // 2) :]


class GateState(Struct, frozen=True, omit_defaults=True):
    """All that the gate needs to decide on a run again."""

    spans: SavedSpans = SavedSpans()
    freshness: SavedFreshness = SavedFreshness()
    # The models that did the work. None stands for one whose name is unknown.
    workers: frozenset[str | None] = frozenset()
    verdicts: tuple[KeptEvaluation, ...] = ()
    # Whether the run and its conversation are known to have used no tool that can write files or run code.
    only_read: bool = False
    # How far, at least, the clock of the run's spans is ahead of the detector's.
    clock_lead: float = 0.0
    lost_a_pass: bool = False
    # The id of the run's last reply, by which an evaluation may name it.
    response_id: str | None = None
