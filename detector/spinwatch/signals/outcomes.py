"""How far one step repeats what an agent already did."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.model.steps import ToolCall
from spinwatch.signals.base import Observation, Repeat
from spinwatch.signals.novelty import Novelty
from spinwatch.text import arguments
from spinwatch.text.masking import SHORT_CALL_CHARS, call_digest
from spinwatch.text.replies import ResultKind, classify, conclusion_digest, is_receipt, is_transient
from spinwatch.text.similarity import (
    COMPARED_CHARS,
    names_differ,
    numbers,
    only_counts_up,
    plainly_differ,
    without_relevance,
)

_OUTCOMES = 64
_CALLS_PER_OUTCOME = 16
_WORDINGS = 3
_TOOLS = 4
_TEXTS = 4
# Shorter replies ("yes", a label) repeat in healthy work.
_MIN_RESTATED_CHARS = 20
# A real new try that meets the same result or error counts for less than a plain repeat.
_WEAK = 0.7
_LONG_RESULT_CHARS = 200
# Two ways to say "I found nothing" share fewer words than two statements of a fact.
_SAME_FAILURE = 0.6
# A model's own latency puts a second or two between calls; more than this is deliberate.
_PACED_SECONDS = 4.0
# For polling without a pause, and for backing off from a fault that does not invite a retry.
_SOME_PATIENCE = 3.0
# An agent that rests this long between calls is watching something, whatever the reply says.
_WATCHING_SECONDS = 20.0


NEW = Repeat(0.0, "new")
"""An outcome that the agent had not seen."""
CHANGE = Repeat(0.0, "change")
"""A new call with the usual acknowledgement: something was done, and nothing learned yet."""
ROUTINE = Repeat(0.0, "routine")
"""Neither a repeat nor news, such as a check that still passes after a change."""


class _Outcome(Struct, gc=False):
    """One result of one tool, and the calls that led to it."""

    exact: int
    # The latest short arguments, and digests of the calls. Most outcomes never come again, so a first
    # call with short arguments has no digest yet.
    wordings: tuple[str, ...] = ()
    calls: tuple[int, ...] = ()
    end: float = 0.0
    busy: float = 0.0
    # The memory's count of news and changes when this last came.
    news: int = 0
    times: int = 0
    reply: ResultKind | None = None

    def came_from(self, given: str | None) -> bool:
        """Whether this call led here before. Either way, it is noted that it now has."""
        if given is None:
            return False
        self.calls = self.calls or tuple(map(call_digest, self.wordings))
        if (call_id := call_digest(given)) in self.calls:
            return True
        self.calls = (*self.calls[1 - _CALLS_PER_OUTCOME :], call_id)
        if len(given) <= SHORT_CALL_CHARS:
            self.wordings = (*self.wordings[1 - _WORDINGS :], given)
        return False


class _Latest(Struct, gc=False):
    """A tool's latest call, for results that differ from the one before and still say the same."""

    arguments: str
    result: str
    outcome: _Outcome


class Memory:
    """What one agent has tried, and what came of it."""

    __slots__ = ("_latest", "_news", "_outcomes", "_results", "_texts", "busy", "falling_short")

    def __init__(self) -> None:
        self._results = Novelty()
        self._outcomes: BoundedDict[int, _Outcome] = BoundedDict(_OUTCOMES)
        self._latest: BoundedDict[str, _Latest] = BoundedDict(_TOOLS)
        self._texts: list[tuple[str, int]] = []
        self._news = 0
        # Seconds that the agent has spent in model and tool calls. The rest of the time it waited.
        self.busy = 0.0
        # Whether the latest score failed to improve.
        self.falling_short = False

    @property
    def has_text(self) -> bool:
        return bool(self._texts)

    def tool_step(self, call: ToolCall, observation: Observation) -> Repeat | None:
        """Remember a tool call and say how far it repeats; None if its outcome is unknown."""
        given = call.arguments
        result = call.result
        if call.state is not None:
            result_id = exact = hash(call.state)
        elif result is not None:
            result_id, exact = self._results.identify(result, given, suspect=call.failed)
        else:
            return None
        key = hash((call.name, result_id))
        if (outcome := self._outcomes.get(key)) is not None:
            repeat = self._judge(call, exact, outcome, observation)
        else:
            repeat, outcome = self._judge_unseen(call, exact, observation)
        self._news += repeat is NEW or repeat is CHANGE
        outcome.exact = exact
        outcome.end = observation.end
        outcome.busy = self.busy
        outcome.news = self._news
        outcome.times += 1
        if (
            given is not None
            and result is not None
            and len(result) <= COMPARED_CHARS
            and len(given) <= SHORT_CALL_CHARS
        ):
            self._latest.put(call.name, _Latest(given, result, outcome))
        self._outcomes.put(key, outcome)
        return repeat

    def model_text(self, text: str, observation: Observation) -> Repeat | None:
        """Remember what the model said without calling a tool, and say whether it said it before."""
        if len(text) < _MIN_RESTATED_CHARS:
            return None
        repeat = NEW
        threshold = observation.settings.repetition.similarity
        for earlier, times in reversed(self._texts):
            if observation.similarity(earlier, text) >= threshold and numbers(earlier) == numbers(text):
                repeat = Repeat(1.0, "restated_text", times + 1)
                break
        self._texts = [*self._texts[1 - _TEXTS :], (text, repeat.times)]
        return repeat

    def _judge(self, call: ToolCall, exact: int, outcome: _Outcome, observation: Observation) -> Repeat:
        """Judge a call whose outcome was seen before."""
        given = call.arguments or ""
        result = call.result or ""
        reply = outcome.reply = outcome.reply or classify(result, failed=call.failed)
        wordings = outcome.wordings
        if outcome.came_from(call.arguments):
            if exact != outcome.exact and given in ("", "{}") and is_receipt(result):
                return NEW  # it was given nothing to create, so the new id is what it fetched
            if outcome.news == self._news:
                idle = observation.end - outcome.end - (self.busy - outcome.busy)
                watching = (
                    idle >= _WATCHING_SECONDS and reply is not ResultKind.FAILURE and reply is not ResultKind.WAITING
                )
                return _repeat(1 / _SOME_PATIENCE if watching else 1.0, "same_call", call, outcome, observation)
            # Something new came between, so it is a check or a chore, unless the work is known to fall short.
            fruitless = self.falling_short or reply is ResultKind.FAILURE or reply is ResultKind.NOTHING
            return _repeat(_WEAK, "same_call", call, outcome, observation) if fruitless else ROUTINE
        if call.state is not None:
            weight = 1.0
            kind = "same_state"
        elif _may_be_cut(result):
            return NEW
        elif reply is ResultKind.ACKNOWLEDGEMENT or (
            reply is ResultKind.INFORMATION and len(result) < min(len(given), _LONG_RESULT_CHARS)
        ):
            return ROUTINE if not result.strip() and arguments.is_remark(given) else CHANGE
        elif given and any(arguments.reworded(given, old, observation.similarity) for old in wordings):
            weight = 1.0
            kind = "reworded_call"
        elif reply is ResultKind.FAILURE or (reply is ResultKind.WAITING and call.failed):
            # A short error can come twice by chance.
            weight = 1.0 if outcome.times > 1 or len(result) >= _LONG_RESULT_CHARS else _WEAK
            kind = "same_error"
        elif exact == outcome.exact and len(result) >= _LONG_RESULT_CHARS:
            weight = _WEAK
            kind = "same_result"
        else:
            return NEW
        return _repeat(weight, kind, call, outcome, observation)

    def _judge_unseen(self, call: ToolCall, exact: int, observation: Observation) -> tuple[Repeat, _Outcome]:
        """Judge a call whose result is new in its letters, and find the outcome that it belongs to."""
        ending = conclusion_digest(call.result, failed=call.failed)
        if (
            ending is not None
            and (alike := self._outcomes.get(hash((call.name, ending))))
            and not alike.came_from(call.arguments)
        ):
            return _repeat(_WEAK, "same_error", call, alike, observation), alike
        if (latest := self._latest.get(call.name)) and (kind := self._near_repeat(call, latest, observation)):
            latest.outcome.came_from(call.arguments)
            return _repeat(_WEAK, kind, call, latest.outcome, observation), latest.outcome
        outcome = _Outcome(exact)
        given = call.arguments
        if given is not None and len(given) <= SHORT_CALL_CHARS:
            outcome.wordings = (given,)
        else:
            outcome.came_from(given)
        if ending is not None:
            self._outcomes.put(hash((call.name, ending)), outcome)
        return NEW, outcome

    def _near_repeat(self, call: ToolCall, latest: _Latest, observation: Observation) -> str | None:
        """How a result repeats the tool's last one, if it does."""
        given = call.arguments
        result = call.result
        if given is None or result is None or call.state is not None or len(result) > COMPARED_CHARS:
            return None
        if given == latest.arguments:
            ticking = latest.outcome.news == self._news and only_counts_up(latest.result, result)
            return "same_call" if ticking and classify(result, failed=call.failed) is ResultKind.FAILURE else None
        if plainly_differ(latest.result, result) or not arguments.paraphrased(
            given, latest.arguments, observation.similarity
        ):
            return None
        reply = classify(result, failed=call.failed)
        if reply is ResultKind.ACKNOWLEDGEMENT:
            return None
        threshold = observation.settings.repetition.similarity if reply is ResultKind.INFORMATION else _SAME_FAILURE
        old = without_relevance(latest.result)
        new = without_relevance(result)
        alike = (
            observation.similarity(old, new) >= threshold
            and numbers(old) == numbers(new)
            and not names_differ(old, new)
        )
        return "reworded_call" if alike else None


def _repeat(weight: float, kind: str, call: ToolCall, outcome: _Outcome, observation: Observation) -> Repeat:
    reply = outcome.reply = outcome.reply or classify(call.result or "", failed=call.failed)
    tool = observation.settings.tools.get(call.name)
    patience = observation.settings.repetition.patience
    if tool is not None and tool.patience is not None:
        weight /= tool.patience
    elif reply is ResultKind.WAITING and observation.end - outcome.end >= _PACED_SECONDS:
        weight = weight / patience
        kind = "waiting"
    elif reply is ResultKind.WAITING:
        weight = weight / min(patience, _SOME_PATIENCE)
        kind = "waiting"
    elif (reply is ResultKind.FAILURE or call.failed) and is_transient(call.result or ""):
        weight = min(
            weight, 1 / min(patience, _SOME_PATIENCE) if observation.start - outcome.end >= _PACED_SECONDS else _WEAK
        )
    return Repeat(weight, kind, outcome.times + 1, len(outcome.calls), reply is ResultKind.FAILURE or call.failed)


def _may_be_cut(result: str) -> bool:
    """Length limits are round numbers, and different results look alike once one has cut them."""
    size = len(result)
    return size >= 64 and (size & (size - 1) == 0 or size % 500 == 0 or size in (100, 200, 250))
