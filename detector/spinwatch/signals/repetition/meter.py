"""Work out the features of each of one agent's attempts."""

from __future__ import annotations

from enum import Enum

from msgspec.structs import replace

from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.signals.repetition.features import CallFeatures, Features, ReplyFeatures
from spinwatch.signals.repetition.messages import MessageKind, Messages
from spinwatch.signals.repetition.pace import Pace, is_pause
from spinwatch.signals.repetition.path import PathDigest
from spinwatch.signals.repetition.results import Results
from spinwatch.text.similarity import Similarity

# After a rest this long, a request that went well before is a scheduled one, and so a new one.
_SCHEDULED_SECONDS = 20.0
# A reply that was cut off after this much news is a long answer, which the next call may continue.
_LONG_ANSWER_SHINGLES = 100
# The next draft of one piece of work has a larger share seen.
_UNLIKE = 0.3


class _Last(Enum):
    """What an agent did last."""

    NOTHING = "nothing"
    ASKED_FOR_TOOLS = "asked for tools"
    REPLIED = "replied"
    USED_A_TOOL = "used a tool"
    GOT_AN_UNKNOWN_RESULT = "got an unknown result"


class FeatureMeter:
    """One agent's memory of what it has seen, in a bounded size."""

    __slots__ = ("_answered", "_last", "_messages", "_pace", "_results", "falling_short", "path", "scored")

    def __init__(self) -> None:
        self.path = PathDigest()
        # Whether the agent has had a score, and whether its latest one failed to improve.
        self.scored = False
        self.falling_short = False
        self._messages = Messages()
        self._results = Results()
        self._pace = Pace()
        self._last = _Last.NOTHING
        # Whether the last step was a reply that said something new.
        self._answered = False

    def hand_on(self) -> None:
        """Go on as the memory of another agent. If this one gave a new answer, the other has a task of its own."""
        self.path = PathDigest(failed=self.path.failed)
        if self._answered:
            self._results.new_request()

    def knows_request(self, turn: int) -> bool:
        return self._messages.knows(turn)

    def model_call(
        self, call: ModelCall, start: float, end: float, similarity: Similarity, threshold: float
    ) -> Features | None:
        """Returns None unless the call is an attempt by itself. Otherwise its words count with its tool calls."""
        last = self._last
        self._last = _Last.ASKED_FOR_TOOLS if call.requests_tools else _Last.REPLIED
        self._pace.model_call(start, end)
        messages = self._messages
        replied_before = call.prompt.turn is not None and last is _Last.REPLIED
        messages.hear(call, self._results.latest_arguments if replied_before else "")
        said = messages.say(call, similarity, threshold)
        self._answered = said is not None and said.new_shingles > 0 and said.words < _UNLIKE
        # A request for a tool that no tool answered: the task was handed on to another agent.
        handed_on = last is _Last.ASKED_FOR_TOOLS and messages.message_share > 0
        # Whatever was added to the history after a failure, it is the same request if it fails again.
        retried = call.failed and self.path.failed and not messages.afresh
        new_request = (messages.message is MessageKind.NEW and not (handed_on or retried)) or self._is_scheduled()
        if new_request:
            self._results.new_request()
        self.path.add_model_call(call)
        if self._pace.overlaps(start, end):
            return None
        if said is not None and said.degenerate:
            return said
        if (why := _failure(call, said)) is not None:
            failure = self._results.add_failed_model_call(why, call.error, self._pace.attempt(start, end))
            self.path.add_outcome(None, 0, self._results.last_outcome, failed=call.failed)
            return failure
        if new_request:
            may_say_the_same = messages.afresh or call.requests_tools or call.prompt.attachments is not None
            words = said.words if said and not may_say_the_same else 0.0
            return ReplyFeatures(
                new_request=True, another_task=messages.afresh and messages.words_share < _UNLIKE, words=words
            )
        if replied_before and messages.message is MessageKind.ECHO and call.requests_tools:
            return ReplyFeatures(message=1.0)
        is_judged = handed_on if call.requests_tools else not messages.is_sample
        if said is None or not is_judged or last is _Last.GOT_AN_UNKNOWN_RESULT:
            return None
        return replace(said, timing=self._pace.attempt(start, end), after_tools=last is _Last.USED_A_TOOL)

    def tool_call(self, call: ToolCall, start: float, end: float, similarity: Similarity) -> CallFeatures | None:
        """Returns None if the call was only a pause, or its outcome is unknown."""
        self._last = _Last.USED_A_TOOL
        self._answered = False
        if is_pause(call, end - start):
            return None
        self._pace.work(start, end)
        if call.result is None and call.state is None:
            self._last = _Last.GOT_AN_UNKNOWN_RESULT
            self.path.lose_track()
            return None
        timing = self._pace.attempt(start, end, hash((call.name, call.arguments)))
        outcome = self._results.add(call, timing, similarity, scored=self.scored)
        self.path.add_outcome(call.name, self._results.last_call, self._results.last_outcome, failed=call.failed)
        messages = self._messages
        counts_on = not outcome.failed and (messages.counted or messages.message is MessageKind.RENUMBERED)
        return replace(
            outcome, words=messages.words_share, falling_short=self.falling_short, counted=outcome.counted or counts_on
        )

    def skip_tool_call(self) -> None:
        self._last = _Last.USED_A_TOOL

    def _is_scheduled(self) -> bool:
        return (
            self._messages.message is MessageKind.REPEATED
            and self._pace.rest >= _SCHEDULED_SECONDS
            and not self.path.failed
        )


def _failure(call: ModelCall, said: ReplyFeatures | None) -> str | None:
    """Why a model call came to nothing, if it did."""
    if call.failed:
        return "error"
    if call.finish_reason in ("length", "content_filter"):
        return None if said and said.new_shingles >= _LONG_ANSWER_SHINGLES else call.finish_reason
    return "empty" if call.text == "" and not call.requests_tools else None
