"""Repetition: the agent goes on acting, and learns or changes nothing.

One number, the level, sums it up. A stale attempt adds its weight and a new outcome takes some
away, so a cycle of any period raises it, while repeats spread through real work do not.
"""

from __future__ import annotations

from spinwatch.bounded import BoundedDict
from spinwatch.model.findings import Evidence
from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.signals.base import Moment
from spinwatch.signals.staleness import CHANGE, NEW, ROUTINE, Memory, Repeat
from spinwatch.text import arguments
from spinwatch.text.basics import clip, ends
from spinwatch.text.replies import ResultKind, classify, shows_an_edit
from spinwatch.text.similarity import COMPARED_CHARS

# This many new outcomes in a row are progress, however high the level was.
_RECOVERY = 3
# From this many medians on, patience falls as cost rises, down to this share.
_COSTLY_RATIO = 2.0
_MIN_PATIENCE = 0.5
_USER_TURNS = 16
_CONVERSATION_PAUSE_SECONDS = 300
_TOOLS_NAMED = 4
_MAX_BATCH = 256
_EXCERPT_CHARS = 1_000
_MAX_PAUSE_CHARS = 80


class Repetition:
    __slots__ = (
        "_attempt",
        "_attempt_end",
        "_attempt_weight",
        "_carried",
        "_evidence",
        "_fresh",
        "_input",
        "_level",
        "_level_before",
        "_memory",
        "_reply",
        "_shrunk",
        "_since",
        "_thinks",
        "_tools",
        "_user_turns",
    )

    def __init__(self) -> None:
        self._memory = Memory()
        self._user_turns: BoundedDict[int, None] = BoundedDict(_USER_TURNS)
        self._level = self._level_before = 0.0
        self._evidence: Evidence | None = None
        # The calls of the current attempt: one call, or a parallel batch.
        self._attempt: set[int] = set()
        self._attempt_end = 0.0
        self._attempt_weight = 1.0
        self._fresh = 0
        self._since = (0, 0)
        self._tools: dict[str, tuple[Repeat, dict[str, str]]] = {}
        # The model's last reply, if no tool call has followed it.
        self._reply: str | None = None
        self._input = self._shrunk = 0
        self._thinks = self._carried = False

    def knows_turn(self, turn: int) -> bool:
        return turn in self._user_turns

    def goes_on_at(self, start: float) -> bool:
        """Whether a run that starts then follows on from this one. A scheduled job's next run does not."""
        return 0 <= start - self._attempt_end <= _CONVERSATION_PAUSE_SECONDS

    def carry_over(self) -> None:
        """Go on in the next run of a conversation, whose steps and tokens count from zero."""
        self._since, self._evidence, self._attempt = (0, 0), None, set()
        self._carried = True
        if self._fresh >= _RECOVERY:
            self._user_turns.clear()  # the work got somewhere, so asking for it again is a new request

    def observe(self, moment: Moment) -> Evidence | None:
        what = moment.what
        if not moment.settings.repetition.enabled:
            return None
        if isinstance(what, ToolCall):
            self._tool_call(what, moment)
        elif isinstance(what, ModelCall):
            self._model_call(what, moment)
        elif moment.improved:
            self._memory.falling_short = False
            self._progress(moment)
        elif moment.no_gain:
            self._memory.falling_short = True
        return self._evidence

    def _model_call(self, call: ModelCall, moment: Moment) -> None:
        self._thinks = True
        self._attempt.clear()
        self._memory.busy += moment.end - moment.start
        if (turn := call.prompt.turn) is not None:
            if turn not in self._user_turns:
                self._progress(moment)
                self._memory, self._reply, self._carried = Memory(), None, False
            self._user_turns.put(turn, None)
        if call.usage is not None:
            # With the input unknown, one that keeps getting shorter shows calls that each start afresh.
            self._shrunk += call.usage.input < self._input and not call.prompt.characters and turn is None
            self._input = call.usage.input
        previous, overlaps = self._reply, moment.start < self._attempt_end
        self._reply = None if call.requests_tools else ends(call.text or "", COMPARED_CHARS)
        self._attempt_end = moment.end
        if self._reply and self._reply[0] == "{" and not call.prompt.characters and turn is None:
            self._reply = None  # equal structured answers to inputs that are unknown
        # Text is judged from the second call in a row on, since a lone remark may lead to a tool call.
        if previous is None or not self._reply or overlaps or self._shrunk:
            return
        if not self._memory.has_text:
            self._memory.model_text(previous, moment)
        if (repeat := self._memory.model_text(self._reply, moment)) is not None:
            self._level_before, self._attempt_weight = self._level, 1.0
            self._count(repeat, "the model", {"text": self._reply}, moment)

    def _tool_call(self, call: ToolCall, moment: Moment) -> None:
        self._reply, self._shrunk = None, 0
        tool = moment.settings.tools.get(call.name)
        if (tool is not None and tool.ignore) or _is_pause(call, moment.end - moment.start):
            return
        self._memory.busy += moment.end - moment.start
        repeat = self._memory.tool_step(call, moment)
        if repeat is None or repeat is ROUTINE:
            return
        key = hash((call.name, call.arguments))
        overlaps = moment.start < self._attempt_end
        if not (self._attempt and (overlaps or (self._thinks and key not in self._attempt))):
            self._attempt.clear()
            self._level_before, self._attempt_weight = self._level, 1.0
        elif repeat.weight >= self._attempt_weight:
            self._join(key, moment)
            return
        self._join(key, moment)
        self._count(repeat, call.name, {"arguments": call.arguments, "result": call.result}, moment)

    def _join(self, key: int, moment: Moment) -> None:
        self._attempt_end = max(self._attempt_end, moment.end) if self._attempt else moment.end
        if len(self._attempt) < _MAX_BATCH:
            self._attempt.add(key)

    def _count(self, repeat: Repeat, subject: str, content: dict[str, str | None], moment: Moment) -> None:
        """Set the level for the current attempt, which is as stale as its least stale call."""
        settings = moment.settings.repetition
        self._attempt_weight = moment.staleness = repeat.weight
        if not repeat.weight:
            self._fresh += 1
            self._level = self._level_before and max(self._level_before - _is_informative(repeat, moment.what), 0.0)
            if self._level == 0 or self._fresh >= _RECOVERY:
                self._progress(moment)
            return
        self._fresh = 0
        self._level = self._level_before + repeat.weight
        if len(self._tools) < _TOOLS_NAMED or subject in self._tools:
            self._tools[subject] = repeat, {name: clip(text, _EXCERPT_CHARS) for name, text in content.items() if text}
        level = self._level / _patience(moment) + 1e-9
        if level >= settings.warn_after or self._evidence is not None:
            # One member speaks for a cycle, the same one whichever came last: a failing one if there is any.
            subject = min(self._tools, key=lambda name: (not self._tools[name][0].failing, name))
            repeat, excerpts = self._tools[subject]
            carried = ", counting earlier runs of its conversation" if self._carried else ""
            self._evidence = Evidence(
                kind=repeat.kind,
                subject=subject,
                sentence=_sentence(repeat, subject, [name for name in self._tools if name != subject]) + carried,
                prolonged=level >= settings.critical_after,
                since_step=self._since[0] + 1,
                since_tokens=self._since[1],
                facts={"repeats": repeat.times, "level": round(self._level, 2), "tools": sorted(self._tools)},
                content=excerpts,
            )

    def _progress(self, moment: Moment) -> None:
        self._level = self._level_before = 0.0
        self._evidence = None
        self._since = moment.step, moment.tokens
        self._tools.clear()


def _patience(moment: Moment) -> float:
    costly = _COSTLY_RATIO * moment.median if moment.median else moment.cost
    return max(costly / moment.cost, _MIN_PATIENCE) if moment.cost > costly else 1.0


def _is_informative(repeat: Repeat, step: object) -> bool:
    """Another error, or another "saved", does not yet show that the agent is getting anywhere."""
    if isinstance(step, ToolCall) and step.result is not None and step.state is None and repeat is NEW:
        reply = classify(step.result, failed=step.failed)
        return reply not in (ResultKind.FAILURE, ResultKind.ACKNOWLEDGEMENT) and not shows_an_edit(step.result)
    return repeat is not CHANGE


def _is_pause(call: ToolCall, seconds: float) -> bool:
    """Whether a tool only waited: it took about as long as it was told to, and had nothing to say."""
    if seconds < 0.9 or call.failed or len(call.result or "") > _MAX_PAUSE_CHARS:
        return False
    values = list(arguments.fields(call.arguments).values())
    asked = [value.removeprefix("sleep ") for value in values]
    return any(
        0.9 <= seconds * unit / float(value) <= 1.3
        for value in asked
        if len(value) < 12 and value.isascii() and value.replace(".", "", 1).isdigit() and float(value) > 0
        for unit in (1, 1_000)
    ) and all(" " in value or value[-1:].isdigit() for value in values)


def _sentence(repeat: Repeat, subject: str, others: list[str]) -> str:
    outcome = "failed in the same way" if repeat.failing else "returned the same result"
    times, calls = f"{repeat.times} times", repeat.calls
    sentence = {
        "same_call": f"{subject} {outcome} {times} for {'the same call' if calls == 1 else f'{calls} different calls'}",
        "reworded_call": f"{subject} {outcome} {times} for reworded calls",
        "same_state": f"{subject} left its state unchanged {times}",
        "waiting": f"{subject} said to wait or retry {times}, with nothing else changing",
        "restated_text": f"{subject} said the same thing {times} without calling a tool",
    }.get(repeat.kind, f"{subject} {outcome} {times} for different calls")
    return f"{sentence}, in a cycle with {' and '.join(others)}" if others else sentence
