"""Whether a verdict still describes the run: it is stale once more work has followed what it judged."""

from __future__ import annotations

import math
import re

from msgspec import Struct

from spinwatch.gate.drafts import Reply, only_closes, reply_of
from spinwatch.gate.span_index import SpanIndex
from spinwatch.model.steps import Evaluation, ModelCall, ToolCall
from spinwatch.settings import Settings

_FINAL_ANSWER = re.compile(r"final[_ -]?(?:answer|result|output|response)\w{0,40}|finish|submit(?:_answer)?", re.I)


class _Judged(Struct, frozen=True):
    """The work that an evaluation is about."""

    end: float
    # The model's reply, if the work was a draft.
    draft: Reply | None = None


class Freshness:
    """When one run last did work, which is all that it takes to tell a fresh verdict from a stale one."""

    __slots__ = ("_first_start", "_last_work", "_replies", "_spans", "_work_before")

    def __init__(self, spans: SpanIndex) -> None:
        self._spans = spans
        self._first_start = math.inf
        # When the last two tool calls that did work ended.
        self._last_work = -math.inf
        self._work_before = -math.inf
        # The last two replies that asked for no tool.
        self._replies: list[Reply] = []

    def add_model_call(self, call: ModelCall, start: float, end: float) -> None:
        self._first_start = min(self._first_start, start)
        if not (call.requests_tools or call.failed):
            self._replies = sorted([*self._replies, reply_of(call, end)])[-2:]

    def add_tool_call(self, call: ToolCall, start: float, end: float, settings: Settings) -> None:
        self._first_start = min(self._first_start, start)
        tool = settings.tools.get(call.name)
        read_only = tool is not None and tool.read_only
        if read_only or _FINAL_ANSWER.fullmatch(call.name):
            return
        self._work_before = max(self._work_before, min(self._last_work, end))
        self._last_work = max(self._last_work, end)

    def is_current(self, evaluation: Evaluation) -> bool:
        """Whether no tool call or new draft follows the work that an evaluation judged."""
        judged = self._judged(evaluation)
        later = [reply for reply in self._replies if reply.end > judged.end]
        if self._last_work > judged.end or len(later) > 1:
            return False
        return judged.draft is None or all(only_closes(reply, judged.draft) for reply in later)

    def why_stale(self, evaluation: Evaluation, settings: Settings, now: float) -> str | None:
        age = now - min(evaluation.time, self._judged(evaluation).end)
        if age > settings.gate.max_age_seconds:
            return f"the verdict of {evaluation.name} is older than gate.max_age_seconds"
        if not self.is_current(evaluation):
            return f"more work followed the verdict of {evaluation.name}"
        return None

    def _judged(self, evaluation: Evaluation) -> _Judged:
        if not self._spans.is_whole_run(evaluation.span_id):
            span = self._spans.get(evaluation.span_id)
            if span is not None:
                return _Judged(span.end, self._draft_before(span.start, span.end))
            if self._spans.has_forgotten:
                return _Judged(-math.inf)  # the span was forgotten, so much has followed it
        if evaluation.time <= self._first_start:
            return _Judged(math.inf)
        # A verdict given in mid-run is about what came before it, whichever span carries it.
        return _Judged(evaluation.time, self._draft_before(evaluation.time, evaluation.time))

    def _draft_before(self, start: float, end: float) -> Reply | None:
        """The last reply before a check ended, unless other work came between the two."""
        work = self._work_before if self._last_work > start else self._last_work
        return next((reply for reply in reversed(self._replies) if work < reply.end <= end), None)
