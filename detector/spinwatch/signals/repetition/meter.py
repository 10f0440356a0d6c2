"""Work out the features of each of one agent's attempts."""

from __future__ import annotations

from copy import deepcopy
from enum import Enum

from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.signals.base import LatestWork, Observation
from spinwatch.signals.repetition.features import CallFeatures, Features, ReplyFeatures, Variation
from spinwatch.signals.repetition.messages import MessageKind, Messages, is_degenerate
from spinwatch.signals.repetition.pace import Pace, waited
from spinwatch.signals.repetition.reruns import PathDigest
from spinwatch.signals.repetition.results import Results
from spinwatch.signals.repetition.tally import Tally
from spinwatch.text.basics import encode

# After a rest this long, a request that went well before is a scheduled one, and so a new one.
_SCHEDULED_SECONDS = 20.0
# A reply that was cut off after this much news is a long answer, which the next call may continue.
_LONG_ANSWER_BYTES = 600
# The next draft of one piece of work has a larger share seen.
_UNLIKE = 0.3
# Longer arguments are a piece of work and not the name of an item. A longer result says more than "done".
_SHORT_CHARS = 80


class _Last(Enum):
    """What an agent did last."""

    NOTHING = "nothing"
    ASKED_FOR_TOOLS = "asked for tools"
    REPLIED = "replied"
    USED_A_TOOL = "used a tool"
    GOT_AN_UNKNOWN_RESULT = "got an unknown result"


class _SubAgents:
    """What the sub-agents of one agent have done. They all write to the same one."""

    def __init__(self) -> None:
        self.done = Tally()
        # Since the agent's last tool call: their calls that none of them had made, less those that one had.
        self.news = 0


class FeatureMeter:
    """One agent's memory of what it has seen, in a bounded size."""

    def __init__(self) -> None:
        self.path = PathDigest()
        self.messages = Messages()
        self.work = LatestWork()
        self._results = Results()
        self._pace = Pace()
        self._last = _Last.NOTHING
        self._sub_agents = _SubAgents()
        self._siblings: _SubAgents | None = None
        # This agent's part of its siblings' news.
        self._news_reported = 0

    def heir(self) -> FeatureMeter:
        """A copy for a sub-agent or a successor."""
        heir = deepcopy(self, {id(self._sub_agents): _SubAgents()})
        heir._take_over(self._sub_agents if self._last is _Last.ASKED_FOR_TOOLS else self._siblings)  # noqa: SLF001 - of this class
        return heir

    def model_call(self, call: ModelCall, now: Observation) -> Features | None:
        """Returns None unless the call is an attempt by itself. Otherwise its words count with its tool calls."""
        last = self._last
        self._last = _Last.ASKED_FOR_TOOLS if call.requests_tools else _Last.REPLIED
        self._pace.work(now.start, now.end, by_model=True)
        messages = self.messages
        messages.add(call, self._results.arguments)
        self.work.other_item = False
        if call.finish_reason == "tool_calls" and messages.kind is MessageKind.NONE and not call.failed:
            return None  # the commonest step by far
        self.path.add_model_call(call)
        # A request for a tool that no tool answered: the task was handed on to another agent.
        handed_on = last is _Last.ASKED_FOR_TOOLS and messages.message_share > 0
        new_request = not handed_on and self._is_new_request(call)
        if new_request:
            self._begin_request(call)
        if self._pace.overlaps(now.start, now.end):
            return None
        if call.finish_reason != "stop" and is_degenerate(call.text or call.reasoning or ""):
            return ReplyFeatures(degenerate=True)
        if (why := self._failure(call)) is not None:
            failure = self._results.add_failed_model_call(why, call.error, self._pace.attempt(now.start, now.end))
            self.path.add_attempt(failure, failed=call.failed)
            return failure
        if new_request:
            may_say_the_same = call.requests_tools or messages.afresh or call.prompt.attachments is not None
            return ReplyFeatures(new_request=True, words=0.0 if may_say_the_same else messages.words_share())
        return self._reply(call, now, last, handed_on=handed_on)

    def tool_call(self, call: ToolCall, now: Observation) -> CallFeatures | None:
        """Returns None if the tool is ignored, the call was only a pause, or its outcome is unknown."""
        self._last = _Last.USED_A_TOOL
        tool = now.settings.tools.get(call.name)
        if tool is not None and tool.ignore:
            return None
        self.work.explored = True
        is_rest = waited(call, now.end - now.start)
        if is_rest and len(call.result or "") <= _SHORT_CHARS:
            return None
        self._pace.work(now.end if is_rest else now.start, now.end)
        if not call.has_result:
            self._last = _Last.GOT_AN_UNKNOWN_RESULT
            self.path.steps = None
            return None
        timing = self._pace.attempt(now.start, now.end, hash((call.name, call.arguments)))
        found = self._results.add(
            call, timing, now.similarity, scored=self.work.scored, helped=self._sub_agents.news > 0
        )
        self._sub_agents.news = 0
        if self._siblings is not None and not found.failed:
            times, _ = self._siblings.done.add(found.call + found.outcome)
            self._report_news(1 if times == 1 else -1)
        self.path.add_attempt(found, failed=call.failed)
        self.work.explored = found.times == 1
        if found.variation in (Variation.NEXT_ITEM, Variation.GUESS) and len(call.arguments or "") <= _SHORT_CHARS:
            self.work.other_item = self.work.explored and not found.failed
        found.reasoning = self.messages.reasoning_share
        if found.times > 1 or (found.arguments and (found.failed or found.screen or found.stock)):
            found.words = self.messages.words_share()
        if found.repeats > 1 and not (found.failed or found.counted):
            found.counted = self.messages.kind is MessageKind.RENUMBERED or self.messages.counts_off()
        return found

    def withdraw(self) -> None:
        """Take back what was reported to the caller: these steps turned out to be the caller's own."""
        self._report_news(-self._news_reported)

    def _report_news(self, count: int) -> None:
        if self._siblings is not None:
            self._siblings.news += count
            self._news_reported += count

    def _take_over(self, siblings: _SubAgents | None) -> None:
        """If the agent before gave a new answer, this one has a task of its own."""
        self._siblings = siblings
        self._news_reported = 0
        self.path = PathDigest(failed=self.path.failed)
        self.work = LatestWork()
        if self._last is _Last.REPLIED and (self.messages.words_share() < _UNLIKE or self.messages.names_news()):
            self._results.new_request()

    def _begin_request(self, call: ModelCall) -> None:
        self._pace.rest = 0.0  # it was the user who took the time
        self.work.other_item = self.messages.afresh and self.messages.words_share() < _UNLIKE
        is_aside = self.messages.afresh and call.text and not call.requests_tools  # such as a summary of the history
        if not is_aside:
            self._results.new_request(call.prompt.user_text)

    def _reply(self, call: ModelCall, now: Observation, last: _Last, *, handed_on: bool) -> ReplyFeatures | None:
        messages = self.messages
        if call.requests_tools and not (handed_on and call.text):
            woke_itself = last is _Last.REPLIED and messages.kind is MessageKind.ECHO
            return ReplyFeatures(message=1.0) if woke_itself else None
        if call.requests_tools:
            said = ReplyFeatures(message=messages.message_share, words=messages.words_share())
        elif not call.text or messages.is_sample or last is _Last.GOT_AN_UNKNOWN_RESULT:
            return None
        elif last is _Last.USED_A_TOOL:
            said = ReplyFeatures(after_tools=True, words=messages.words_share())
        else:
            said = messages.compare_reply(len(encode(call.text)), now.similarity, now.settings.repetition.similarity)
        said.handed_on = messages.kind is MessageKind.HANDED_ON
        said.timing = self._pace.attempt(now.start, now.end)
        return said

    def _failure(self, call: ModelCall) -> str | None:
        """Why a model call came to nothing, if it did."""
        if call.failed:
            return "error"
        if call.finish_reason in ("length", "content_filter"):
            new_bytes = len(encode(call.text or "")) * (1 - self.messages.words_share())
            return None if new_bytes >= _LONG_ANSWER_BYTES and not call.requests_tools else call.finish_reason
        return "empty" if call.text == "" and not call.requests_tools else None

    def _is_new_request(self, call: ModelCall) -> bool:
        kind = self.messages.kind
        if kind is MessageKind.NEW:
            # Whatever was added to the history after a failure, it is the same request if it fails again.
            return not (call.failed and self.path.failed) or self.messages.afresh
        is_routine = kind is MessageKind.REPEATED or kind is MessageKind.RENUMBERED
        return is_routine and self._pace.rest >= _SCHEDULED_SECONDS and not self.path.failed
