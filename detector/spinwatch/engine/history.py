"""A bounded record of a run's steps, with content. Kept only for reports and handoffs, which stay with the user."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from spinwatch.model.steps import Evaluation, ModelCall, ToolCall
from spinwatch.signals.base import Moment
from spinwatch.text.basics import clip

_FIRST_STEPS = 40
_LAST_STEPS = 200
_SCORES_PER_STEP = 8


class Scored(Struct, frozen=True):
    evaluation: Evaluation
    passed: bool | None


class TrailStep(Struct):
    number: int
    span_id: int
    # The tool's name, or None for a model call.
    tool: str | None
    given: str | None
    output: str | None
    failed: bool
    staleness: float
    tokens: int
    scores: list[Scored]


class Trail:
    def __init__(self, max_chars: int) -> None:
        self.max_chars = max_chars
        self.task: str | None = None
        self.omitted = 0
        self.clipped = 0
        self._first: list[TrailStep] = []
        self._last: deque[TrailStep] = deque(maxlen=_LAST_STEPS)

    def __iter__(self) -> Iterator[TrailStep]:
        yield from self._first
        yield from self._last

    def add(self, call: ModelCall | ToolCall, span_id: int, moment: Moment) -> None:
        if isinstance(call, ToolCall):
            tool, given, output = call.name, self._clip(call.arguments), self._clip(call.result)
        else:
            tool, given, output = None, None, self._clip(call.text)
            self.task = self.task or self._clip(call.prompt.user_text)
        self.omitted += len(self._last) == _LAST_STEPS
        step = TrailStep(moment.step, span_id, tool, given, output, call.failed, moment.staleness, moment.tokens, [])
        (self._first if len(self._first) < _FIRST_STEPS else self._last).append(step)

    def score(self, scored: Scored) -> None:
        steps = list(self)
        judged = next(
            (step for step in steps if step.span_id == scored.evaluation.span_id), steps[-1] if steps else None
        )
        if judged is not None and len(judged.scores) < _SCORES_PER_STEP:
            judged.scores.append(scored)

    def _clip(self, text: str | None) -> str | None:
        self.clipped += text is not None and len(text) > self.max_chars
        return text and clip(text, self.max_chars)
