"""The settings of the reflection gate."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta

from spinwatch.settings.values import NonNegative, Positive, Section

EvaluatorType = Literal["deterministic", "llm_judge", "human"]


class Gate(Section, frozen=True):
    """What the reflection gate takes for a verdict, and how long it waits for one."""

    # Evaluators that run after the agent mostly report within milliseconds.
    settle_seconds: NonNegative = 2.0
    # How long a run may go on after the work that a verdict judged, and how long an entry counts as current.
    # After more than a day, the system has probably changed.
    max_age_seconds: Positive = 86_400.0
    require_finding: bool = False
    pass_labels: tuple[str, ...] = ()
    fail_labels: tuple[str, ...] = ()
    # Part of a model's name -> its family, for private and fine-tuned models.
    model_families: dict[str, str] = {}
    # Families that Spinwatch does not know, such as one that was trained from scratch.
    own_families: tuple[str, ...] = ()


class Evaluator(Section, frozen=True):
    """What an evaluation's telemetry leaves out."""

    type: EvaluatorType | None = None
    model: str | None = None
    pass_mark: Annotated[float, Meta(ge=-1e15, le=1e15)] | None = None
    lower_is_better: bool | None = None
    # None if it is not declared.
    authored_by_agent: bool | None = None
    # For a check that the agent cannot reach. It says the same as `authored_by_agent = false`.
    held_out: bool = False
    # For a score that measures something other than whether the work is done.
    ignore: bool = False
