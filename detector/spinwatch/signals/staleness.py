"""How far one step repeats what an agent already did."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.bounded import Recent
from spinwatch.model.steps import ToolCall
from spinwatch.signals.base import Moment
from spinwatch.signals.novelty import Novelty
from spinwatch.text import arguments
from spinwatch.text.basics import ends
from spinwatch.text.masking import call_digest, result_digest
from spinwatch.text.replies import Reply, classify
from spinwatch.text.similarity import COMPARED_CHARS, numbers

_OUTCOMES = 64
_CALLS_PER_OUTCOME = 16
_WORDINGS = 3
_TEXTS = 4
# Shorter replies ("yes", a label) repeat in healthy work.
_MIN_RESTATED_CHARS = 20
# An unrelated call can meet the same long result or error by chance, so it counts for less.
_WEAK = 0.7
_LONG_RESULT_CHARS = 200
# A model's own latency puts a second or two between calls; more than this is deliberate.
_PACED_SECONDS = 4.0


class Repeat(Struct, frozen=True):
    """One step's likeness to earlier ones."""

    weight: float
    kind: str = ""
    # Steps with this outcome so far, and how many different calls they were.
    times: int = 1
    calls: int = 1
    # The step that last had this outcome.
    previous_step: int = 0
    failing: bool = False


NEW = Repeat(0.0)


class _Outcome(Struct):
    """One result of one tool, and the calls that led to it."""

    exact: int
    calls: list[int]
    wordings: list[str]
    step: int
    end: float
    times: int = 1
    reply: Reply | None = None


class Memory:
    """What one agent has tried, and what came of it."""

    __slots__ = ("_calls", "_outcomes", "_results", "_texts")

    def __init__(self) -> None:
        self._calls = Novelty()
        self._results = Novelty()
        self._outcomes: Recent[tuple[str, int], _Outcome] = Recent(_OUTCOMES)
        self._texts: list[tuple[str, int, int]] = []

    @property
    def has_text(self) -> bool:
        return bool(self._texts)

    def call_identity(self, call: ToolCall) -> int | None:
        return None if call.arguments is None else self._calls.identify(call.arguments, call_digest)[0]

    def tool_step(self, call: ToolCall, call_id: int | None, moment: Moment) -> Repeat | None:
        """Remember a tool call and say how stale it is; None if its outcome is unknown."""
        given = call.arguments
        if call.state is not None:
            result_id = exact = hash(call.state)
        elif call.result is not None:
            result_id, exact = self._results.identify(
                call.result, lambda text: result_digest(text, arguments.echoes(given))
            )
        else:
            return None
        key = call.name, result_id
        outcome = self._outcomes.get(key)
        if outcome is None:
            repeat, outcome = NEW, _Outcome(exact, [], [], moment.step, moment.end)
        else:
            repeat = _judge(call, call_id, exact, outcome, moment)
            outcome.exact, outcome.step, outcome.end = exact, moment.step, moment.end
            outcome.times += 1
        if given is not None and call_id is not None and call_id not in outcome.calls:
            outcome.calls = [*outcome.calls[1 - _CALLS_PER_OUTCOME :], call_id]
            outcome.wordings = [*outcome.wordings[1 - _WORDINGS :], given[:COMPARED_CHARS]]
        self._outcomes.put(key, outcome)
        return repeat

    def model_text(self, text: str, moment: Moment) -> Repeat | None:
        """Remember what the model said without calling a tool, and say whether it said it before."""
        if len(text) < _MIN_RESTATED_CHARS:
            return None
        text, repeat = ends(text, COMPARED_CHARS), NEW
        threshold = moment.settings.repetition.similarity
        for earlier, times, step in reversed(self._texts):
            if moment.similarity(earlier, text) >= threshold and numbers(earlier) == numbers(text):
                repeat = Repeat(1.0, "restated_text", times + 1, previous_step=step)
                break
        self._texts = [*self._texts[1 - _TEXTS :], (text, repeat.times, moment.step)]
        return repeat


def _judge(call: ToolCall, call_id: int | None, exact: int, outcome: _Outcome, moment: Moment) -> Repeat:
    result = call.result or ""
    reply = outcome.reply = outcome.reply or classify(result, failed=call.failed)
    same_call = call_id in outcome.calls
    if same_call:
        weight, kind = 1.0, "same_call"
    elif call.state is not None:
        weight, kind = 1.0, "same_state"
    elif reply is Reply.ACKNOWLEDGEMENT or _may_be_cut(result):
        return NEW
    elif call.arguments and any(arguments.reworded(call.arguments, old, moment.similarity) for old in outcome.wordings):
        weight, kind = 1.0, "reworded_call"
    elif reply is Reply.FAILURE or call.failed:
        weight, kind = _WEAK, "same_error"
    elif exact == outcome.exact and len(result) >= _LONG_RESULT_CHARS:
        weight, kind = _WEAK, "same_result"
    else:
        return NEW
    tool = moment.settings.tools.get(call.name)
    if tool is not None and tool.patience is not None:
        weight /= tool.patience
    elif reply is Reply.WAITING:
        patience = moment.settings.repetition.patience
        weight /= patience if moment.end - outcome.end >= _PACED_SECONDS else min(patience, 2.0)
        kind = "waiting"
    calls = len(outcome.calls) + (not same_call)
    return Repeat(weight, kind, outcome.times + 1, calls, outcome.step, reply is Reply.FAILURE or call.failed)


def _may_be_cut(result: str) -> bool:
    """Length limits are round numbers, and different results look alike once one has cut them."""
    size = len(result)
    return size >= 64 and (size & (size - 1) == 0 or size % 500 == 0 or size in (100, 200, 250))
