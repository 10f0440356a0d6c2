"""Whether a verdict still describes the run: it is stale once more work has followed what it judged."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from msgspec import Struct

from spinwatch.gate.drafts import Reply, only_closes, reply_of
from spinwatch.gate.span_index import NEVER, SpanIndex
from spinwatch.model.steps import Evaluation, ModelCall, ToolCall
from spinwatch.settings import Settings
from spinwatch.text.basics import parse_json

_FINAL_ANSWER = re.compile(r"final[_ -]?(?:answer|result|output|response)\w{0,40}|finish|submit(?:_answer)?", re.I)


class _Judged(Struct, frozen=True):
    """The work that an evaluation is about."""

    end: float
    # The model's reply, if the work was a draft.
    draft: Reply | None = None


class SavedFreshness(Struct, frozen=True, array_like=True):
    """The times of a run's work as they are stored, with no text."""

    first_start: float
    work: tuple[float, ...]
    replies: tuple[Reply, ...]


class Freshness:
    """When one run last did work, which is all that it takes to tell a fresh verdict from a stale one."""

    __slots__ = ("_replies", "_spans", "_work_before", "first_start", "last_work")

    def __init__(self, spans: SpanIndex) -> None:
        self._spans = spans
        self.first_start = -NEVER
        # When the last two tool calls that did work ended.
        self.last_work = NEVER
        self._work_before = NEVER
        # The last two replies that asked for no tool.
        self._replies: list[Reply] = []

    def add_model_call(self, call: ModelCall, start: float, end: float) -> None:
        self.first_start = min(self.first_start, start)
        if not (call.requests_tools or call.failed):
            self._replies = _last_two([*self._replies, reply_of(call, end)])

    def add_tool_call(self, call: ToolCall, start: float, end: float, settings: Settings) -> None:
        self.first_start = min(self.first_start, start)
        tool = settings.tools.get(call.name)
        if _FINAL_ANSWER.fullmatch(call.name):
            self._add_final_answer(call, end)
        elif tool is None or not tool.read_only:
            self.add_work(end)

    def add_work(self, end: float) -> None:
        self._work_before = max(self._work_before, min(self.last_work, end))
        self.last_work = max(self.last_work, end)

    def saved(self) -> SavedFreshness:
        replies = [Reply(reply.end, 0, "", reply.closes) for reply in self._replies]
        if len(replies) == 2 and only_closes(self._replies[1], self._replies[0]):
            replies[1] = Reply(replies[1].end, 0, "", closes=replies[0].end)
        return SavedFreshness(self.first_start, (self._work_before, self.last_work), tuple(replies))

    def restore(self, saved: SavedFreshness) -> None:
        self.first_start = min(self.first_start, saved.first_start)
        ends = sorted({*saved.work, self._work_before, self.last_work})
        self._work_before, self.last_work = [NEVER, *ends][-2:]
        ends_saved = {reply.end for reply in saved.replies}
        self._replies = _last_two([*(reply for reply in self._replies if reply.end not in ends_saved), *saved.replies])

    def is_current(self, evaluation: Evaluation) -> bool:
        """Whether no tool call or new draft follows the work that an evaluation judged."""
        judged = self._judged(evaluation)
        later = [reply for reply in self._replies if reply.end > judged.end]
        if self.last_work > judged.end or len(later) > 1:
            return False
        return judged.draft is None or all(only_closes(reply, judged.draft) for reply in later)

    def why_stale(self, evaluation: Evaluation, settings: Settings, end: float) -> str | None:
        """A verdict is never stale for coming late, but a run that went on for long may have done unseen work."""
        if not self.is_current(evaluation):
            return f"more work followed the verdict of {evaluation.name}"
        root = self._spans.get(self._spans.root_id)
        went_on = (end if root is None else root.end) - self._judged(evaluation).end
        if went_on > settings.gate.max_age_seconds:
            return f"the run went on for more than gate.max_age_seconds after the work that {evaluation.name} judged"
        return None

    def _add_final_answer(self, call: ToolCall, end: float) -> None:
        """Handing in the last draft, or signing off, is no work. Handing in another text is a new draft."""
        draft = self._replies[-1] if self._replies else None
        if draft is None or draft.end < self.last_work:
            return
        text = _longest_text(call.arguments or "")
        answer = reply_of(ModelCall(text=text), end)
        if text and answer.text.strip() != draft.text.strip() and not only_closes(answer, draft):
            self._replies = _last_two([*self._replies, answer])

    def _judged(self, evaluation: Evaluation) -> _Judged:
        if not self._spans.is_whole_run(evaluation.span_id):
            span = self._spans.get(evaluation.span_id)
            if span is not None:
                return _Judged(span.end, self._draft_before(span.start, span.end))
            if self._spans.has_forgotten:
                return _Judged(-math.inf)  # the span was forgotten, so much has followed it
        if evaluation.time <= self.first_start:
            return _Judged(math.inf)
        # A verdict given in mid-run is about what came before it, whichever span carries it.
        return _Judged(evaluation.time, self._draft_before(evaluation.time, evaluation.time))

    def _draft_before(self, start: float, end: float) -> Reply | None:
        """The last reply before a check ended, unless other work came between the two."""
        work = self._work_before if self.last_work > start else self.last_work
        return next((reply for reply in reversed(self._replies) if work < reply.end <= end), None)


def _longest_text(arguments: str) -> str:
    parsed = parse_json(arguments)
    if isinstance(parsed, dict):
        return max((value for value in parsed.values() if isinstance(value, str)), key=len, default="")
    return parsed if isinstance(parsed, str) else arguments


def _last_two(replies: Iterable[Reply]) -> list[Reply]:
    return sorted(replies, key=lambda reply: reply.end)[-2:]
