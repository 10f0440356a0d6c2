"""The interface of a signal."""

from __future__ import annotations

from typing import Protocol

from msgspec import Struct

from spinwatch.model.findings import Evidence
from spinwatch.model.steps import Evaluation, ModelCall, ToolCall
from spinwatch.settings import Settings
from spinwatch.text.similarity import Similarity


class Score(Struct, frozen=True):
    """An evaluation, with what the run knows about it."""

    evaluation: Evaluation
    passed: bool | None
    # A digest of the work that was judged.
    draft: int | None
    # Whether the judged step brought anything that the agent had not seen.
    explored: bool
    # When the judged work started and ended.
    start: float
    end: float


class Moment(Struct):
    """One thing that happened in a run, and the state of the run just then.

    Signals see it in the order of `SIGNALS`, and may leave notes for the later ones.
    """

    what: ModelCall | ToolCall | Score | None
    start: float
    end: float
    step: int
    tokens: int
    # Tokens with the cached ones weighted as configured, and the task type's median of that.
    cost: float
    median: float | None
    settings: Settings
    similarity: Similarity
    # Note: a score improved, so the work is getting somewhere however alike its steps look.
    improved: bool = False
    # Note: a score fell short, and was no better than before.
    no_gain: bool = False
    # Note: how far this step repeats an earlier one, from 0 (new) to 1.
    staleness: float = 0.0


class Signal(Protocol):
    def observe(self, moment: Moment) -> Evidence | None:
        """Take in the next moment, and return why the signal holds now, or None if it does not."""
