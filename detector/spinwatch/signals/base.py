"""The interface of a signal, and what a signal is shown."""

from __future__ import annotations

from typing import Protocol

from msgspec import Struct

from spinwatch.model.costs import UsualCost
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


class Repeat(Struct, frozen=True):
    """How far one attempt repeats earlier ones."""

    # From 0 for no repeat to 1 for a plain one.
    weight: float

    @property
    def failed(self) -> bool:
        """Whether its result reports a failure, whatever its span's status says."""
        return False


class LatestWork(Struct):
    """What is known of the work that an agent's next score is about."""

    # Whether it brought anything that the agent had not seen, and whether it counted as a repeat.
    explored: bool = True
    repeated: bool = False
    # Whether it was about another item than the work before.
    other_item: bool = False
    # Whether the agent has had a score. Until then, nothing needs to tell its items apart.
    scored: bool = False


class Round(Struct, frozen=True):
    """One piece of work that fell short, and one evaluator's answer to it."""

    start: float
    end: float
    score: float | None
    objection: str | None
    draft: int | None
    # The run's steps and tokens by then.
    step: int
    tokens: int
    # Whether the round brought anything that the agent had not seen.
    explored: bool
    # Whether no earlier round had its objection.
    new_objection: bool = False


class Trend(Struct, frozen=True):
    """How one evaluator's scores have gone, up to the latest."""

    # The rounds since the evaluator was last satisfied; none if it is satisfied now.
    rounds: tuple[Round, ...]
    # The index of the last round that got somewhere.
    last_gain: int
    improved: bool


class Observation(Struct, frozen=True):
    """One thing that an agent did or was told, and the state of its run just then."""

    # None if it shows only the state of the run.
    step: ModelCall | ToolCall | Score | None
    start: float
    end: float
    # The run's steps and tokens so far.
    number: int
    tokens: int
    # Tokens with the cached ones weighted as configured, and the task type's median of that.
    cost: float
    median: float | None
    # With the overrides of the run's task type applied.
    settings: Settings
    similarity: Similarity
    # The part of `tokens` that was read from a cache.
    cached: int = 0
    # What the task type's finished runs cost, however few they are.
    usual: UsualCost = UsualCost()
    # The rest is measured once for all signals, whichever of them are switched on.
    # For an attempt: a tool call whose outcome is known, or a model call that leads to no tool.
    repeat: Repeat | None = None
    # For a score that counts as a round.
    trend: Trend | None = None


class Signal(Protocol):
    """One way of telling that a run is stuck. An instance follows one agent or one run, and keeps bounded state."""

    def observe(self, observation: Observation) -> Evidence | None:
        """Take in the next observation, and return why the signal holds now, or None if it does not.

        Its settings decide, also about earlier steps: after a reload, a signal is shown one with no step.
        """
