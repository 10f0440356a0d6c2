"""Whether a verdict still describes the run: it is stale once more work has followed what it judged."""

from __future__ import annotations

import math
from collections.abc import Iterable

from spinwatch.gate.drafts import only_closes, reply_of
from spinwatch.gate.span_index import SpanIndex
from spinwatch.gate.tools import is_declared_read_only, is_final_answer
from spinwatch.model.gate import NEVER, Reply, SavedFreshness
from spinwatch.model.steps import Evaluation, ModelCall, ToolCall
from spinwatch.settings import Settings
from spinwatch.text.basics import parse_json

# The machines of one trace may disagree on the time by this much, and still have sound clocks.
_SKEW_SECONDS = 1.0


class Freshness:
    """When one run last did work, which is all that it takes to tell a fresh verdict from a stale one."""

    __slots__ = ("_replies", "_spans", "first_start", "last_work")

    def __init__(self, spans: SpanIndex) -> None:
        self._spans = spans
        self.first_start = -NEVER
        # When the last tool call or sub-agent that did work ended.
        self.last_work = NEVER
        # The last two replies that asked for no tool.
        self._replies: list[Reply] = []

    def add_model_call(self, call: ModelCall, start: float, end: float, settings: Settings) -> None:
        """A tool that the reply asks for counts already, since its own span may never come."""
        self.first_start = min(self.first_start, start)
        if not (call.requests_tools or call.failed):
            self._replies = _last_two([*self._replies, reply_of(call, end)])
        for requested in call.requested:
            if requested.arguments is not None or not is_final_answer(requested.name):
                self.add_tool_call(requested, start, end, settings)

    def add_tool_call(self, call: ToolCall, start: float, end: float, settings: Settings) -> None:
        self.first_start = min(self.first_start, start)
        if is_final_answer(call.name):
            self._add_final_answer(call, end)
        elif not is_declared_read_only(call, settings):
            self.add_work(end)

    def add_sub_agent(self, start: float, end: float, *, hosted: bool) -> None:
        """Taking over is work. A hosted agent's steps are not seen, so it may have worked until its end."""
        if hosted:
            self.first_start = min(self.first_start, start)
            self.add_work(end)
        elif self.first_start < start:
            self.add_work(start)

    def add_work(self, end: float) -> None:
        self.last_work = max(self.last_work, end)

    def saved(self) -> SavedFreshness:
        replies = [Reply(reply.end, 0, "", reply.closes) for reply in self._replies]
        if len(replies) == 2 and only_closes(self._replies[1], self._replies[0]):
            replies[1] = Reply(replies[1].end, 0, "", closes=replies[0].end)
        return SavedFreshness(self.first_start, (self.last_work,), tuple(replies))

    def restore(self, saved: SavedFreshness) -> None:
        self.first_start = min(self.first_start, saved.first_start)
        self.last_work = max(self.last_work, *saved.work)
        ends_saved = {reply.end for reply in saved.replies}
        self._replies = _last_two([*(reply for reply in self._replies if reply.end not in ends_saved), *saved.replies])

    def is_current(self, evaluation: Evaluation) -> bool:
        """Whether no work follows what an evaluation judged."""
        judged = self._judged_until(evaluation)
        began_later = judged < self.first_start < -NEVER
        if began_later or self.last_work > judged:
            return False
        later = [reply for reply in self._replies if reply.end > judged]
        if len(later) != 1:
            return not later
        if len(self._replies) == 1:
            # A run's only answer reports on the tool calls that were judged. Without any, it is the work itself.
            return self.last_work > NEVER
        return only_closes(later[0], self._replies[0])

    def why_stale(self, evaluation: Evaluation, settings: Settings, end: float) -> str | None:
        """A verdict is never stale for coming late, but a run that went on for long may have done unseen work."""
        if not self.is_current(evaluation):
            return f"more work followed the verdict of {evaluation.name}"
        root = self._spans.get(self._spans.root_id)
        went_on = (end if root is None else root.end) - self._judged_until(evaluation)
        if went_on > settings.gate.max_age_seconds:
            return f"the run went on for more than gate.max_age_seconds after the work that {evaluation.name} judged"
        return None

    def _add_final_answer(self, call: ToolCall, end: float) -> None:
        """Handing in the last draft, or nothing, is no work. Whatever else is handed in is a reply."""
        if call.arguments in ("", "{}"):
            return
        answer = reply_of(ModelCall(text=_longest_text(call.arguments or "")), end)
        is_last_draft = any(answer.text.strip() == draft.text.strip() != "" for draft in self._replies[-1:])
        if not is_last_draft:
            self._replies = _last_two([*self._replies, answer])

    def _judged_until(self, evaluation: Evaluation) -> float:
        """When the work that an evaluation is about had ended."""
        if self._spans.is_whole_run(evaluation.span_id):
            root = self._spans.get(self._spans.root_id)
            if root is not None and evaluation.time < root.start - _SKEW_SECONDS:
                return math.inf  # nobody can name a run before it begins, so this time is wrong or only a date
        elif (span := self._spans.get(evaluation.span_id)) is not None:
            return span.end
        elif self._spans.has_forgotten:
            return -math.inf  # the span was forgotten, so much has followed it
        # A verdict given in mid-run is about what came before it, whichever span carries it.
        return evaluation.time


def _longest_text(arguments: str) -> str:
    parsed = parse_json(arguments)
    if isinstance(parsed, dict):
        return max((value for value in parsed.values() if isinstance(value, str)), key=len, default=arguments)
    return parsed if isinstance(parsed, str) else arguments


def _last_two(replies: Iterable[Reply]) -> list[Reply]:
    return sorted(replies, key=lambda reply: reply.end)[-2:]
