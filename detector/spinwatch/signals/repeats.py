"""Measure how far each of an agent's attempts repeats an earlier one. An attempt is a call, or a parallel batch."""

from __future__ import annotations

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.signals.base import Observation, Repeat, Trend
from spinwatch.signals.outcomes import ROUTINE, Memory
from spinwatch.text import arguments
from spinwatch.text.basics import ends
from spinwatch.text.similarity import COMPARED_CHARS

# This many new outcomes in a row are progress, whatever came before.
RECOVERY = 3
_USER_TURNS = 16
_CONVERSATION_PAUSE_SECONDS = 300
_MAX_BATCH = 256
_MAX_PAUSE_CHARS = 80


class RepeatMeter:
    """One agent's memory of what it has tried."""

    __slots__ = (
        "_batch",
        "_batch_end",
        "_batch_weight",
        "_fresh",
        "_input",
        "_memory",
        "_reply",
        "_shrunk",
        "_thinks",
        "_user_turns",
    )

    def __init__(self) -> None:
        self._memory = Memory()
        self._user_turns: BoundedDict[int, None] = BoundedDict(_USER_TURNS)
        self._batch: set[int] = set()
        self._batch_end = 0.0
        self._batch_weight = 1.0
        self._fresh = 0
        # The model's last reply, if no tool call has followed it.
        self._reply: str | None = None
        self._input = 0
        self._shrunk = 0
        self._thinks = False

    def knows_turn(self, turn: int) -> bool:
        return turn in self._user_turns

    def goes_on_at(self, start: float) -> bool:
        """Whether a run that starts then follows on from this one. A scheduled job's next run does not."""
        return 0 <= start - self._batch_end <= _CONVERSATION_PAUSE_SECONDS

    def carry_over(self) -> None:
        """Go on in the next run of a conversation."""
        self._batch = set()
        if self._fresh >= RECOVERY:
            self._user_turns.clear()  # the work got somewhere, so asking for it again is a new request

    def note_trend(self, trend: Trend) -> None:
        if trend.improved or trend.rounds:
            self._memory.falling_short = not trend.improved

    def model_call(self, call: ModelCall, observation: Observation) -> Observation:
        self._thinks = True
        self._batch.clear()
        self._memory.busy += observation.end - observation.start
        turn = call.prompt.turn
        if turn is not None:
            if turn not in self._user_turns:
                observation = replace(observation, new_request=True)
                self._memory = Memory()
                self._reply = None
            self._user_turns.put(turn, None)
        input_unknown = not call.prompt.characters and turn is None
        if call.usage is not None:
            # With the input unknown, one that keeps getting shorter shows calls that each start afresh.
            self._shrunk += call.usage.input < self._input and input_unknown
            self._input = call.usage.input
        previous = self._reply
        overlaps = observation.start < self._batch_end
        self._reply = None if call.requests_tools else ends(call.text or "", COMPARED_CHARS)
        self._batch_end = observation.end
        if self._reply and self._reply[0] == "{" and input_unknown:
            self._reply = None  # equal structured answers to inputs that are unknown
        # Text is judged from the second call in a row on, since a lone remark may lead to a tool call.
        if previous is None or not self._reply or overlaps or self._shrunk:
            return observation
        if not self._memory.has_text:
            self._memory.model_text(previous, observation)
        repeat = self._memory.model_text(self._reply, observation)
        return observation if repeat is None else self._measured(observation, repeat, in_batch=False)

    def tool_call(self, call: ToolCall, observation: Observation) -> Observation:
        self._reply = None
        self._shrunk = 0
        seconds = observation.end - observation.start
        tool = observation.settings.tools.get(call.name)
        if (tool is not None and tool.ignore) or _is_pause(call, seconds):
            return observation
        self._memory.busy += seconds
        repeat = self._memory.tool_step(call, observation)
        if repeat is None or repeat is ROUTINE:
            return observation
        key = hash((call.name, call.arguments))
        overlaps = observation.start < self._batch_end
        in_batch = bool(self._batch) and (overlaps or (self._thinks and key not in self._batch))
        if in_batch:
            self._batch_end = max(self._batch_end, observation.end)
        else:
            self._batch.clear()
            self._batch_end = observation.end
        if len(self._batch) < _MAX_BATCH:
            self._batch.add(key)
        if in_batch and repeat.weight >= self._batch_weight:
            return observation
        return self._measured(observation, repeat, in_batch=in_batch)

    def _measured(self, observation: Observation, repeat: Repeat, *, in_batch: bool) -> Observation:
        self._batch_weight = repeat.weight
        self._fresh = 0 if repeat.weight else self._fresh + 1
        return replace(observation, repeat=repeat, in_batch=in_batch)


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
