"""A run's steps with their texts. Kept only for reports and handoffs, which stay with the user."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.model.timeline import TimelineScore, TranscriptStep
from spinwatch.signals.base import Score
from spinwatch.text.basics import clip

_FIRST_STEPS = 40
_LAST_STEPS = 200
_SCORES_PER_STEP = 8


class Transcript:
    """The first and the last steps of one run, with each text cut to `max_chars`."""

    def __init__(self, max_chars: int) -> None:
        self.max_chars = max_chars
        # The first thing that the user said.
        self.task: str | None = None
        # How many steps were left out, and how many texts were cut.
        self.omitted = 0
        self.clipped = 0
        self._steps: list[TranscriptStep] = []

    def __iter__(self) -> Iterator[TranscriptStep]:
        return iter(self._steps)

    def add_call(
        self, call: ModelCall | ToolCall, number: int, span_id: int, weight: float, tokens: int, *, failed: bool
    ) -> None:
        if isinstance(call, ToolCall):
            tool = call.name
            arguments = call.arguments
            output = call.result
        else:
            tool = None
            arguments = None
            output = call.text
            self.task = self.task or self._clip(call.prompt.user_text)
        step = TranscriptStep(
            number=number,
            span_id=span_id,
            tool=tool,
            arguments=self._clip(arguments),
            output=self._clip(output),
            failed=failed,
            repeat_weight=weight,
            tokens=tokens,
        )
        self._steps.append(step)
        if len(self._steps) > _FIRST_STEPS + _LAST_STEPS:
            del self._steps[_FIRST_STEPS]
            self.omitted += 1

    def add_score(self, score: Score, point: TimelineScore) -> None:
        """Note a score on the step that it names, or else on the latest."""
        if not self._steps:
            return
        named = (index for index, step in enumerate(self._steps) if step.span_id == score.evaluation.span_id)
        index = next(named, -1)
        judged = self._steps[index]
        if len(judged.scores) < _SCORES_PER_STEP:
            self._steps[index] = replace(judged, scores=(*judged.scores, replace(point, step=judged.number)))

    def _clip(self, text: str | None) -> str | None:
        self.clipped += text is not None and len(text) > self.max_chars
        return text and clip(text, self.max_chars)
