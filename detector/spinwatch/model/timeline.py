"""The shape of a run, without content: which calls it made, which were repeats, and its tokens and scores.

Every run has one, so it is packed: 14 bytes a step, and about 2 kB at most. The history stores these bytes, so a
change to their layout needs a new version of the journal.
"""

from __future__ import annotations

import math
import struct
import sys

from msgspec import Struct

# The step's number, the run's tokens by then, seconds since the first step, the tool, and failure and repeat weight.
_STEP = struct.Struct("<IIfBB")
# The step's number, the score, the pass mark, the evaluation's name, and the verdict. NaN stands for no value.
_SCORE = struct.Struct("<IffBB")
_FIRST_STEPS = 16
_LAST_STEPS = 112
_SCORES = 40
_NAMES = 32
_MODEL_CALL = 255
_BEYOND_THE_NAMES = 254
_FAILED = 0x80
_FULL_WEIGHT = 100
_MAX_COUNT = 2**32 - 1
_MAX_FLOAT = 3e38
_VERDICTS = (None, False, True)


class TimelineStep(Struct, frozen=True, kw_only=True):
    """One model call or tool call."""

    number: int
    # The tool's name, or None for a model call.
    tool: str | None
    failed: bool
    # From 0 for something new to 1 for a plain repeat.
    repeat_weight: float
    # The run's tokens by then.
    tokens: int
    # From the start of the first step to the end of this one.
    seconds: float


class TimelineScore(Struct, frozen=True, kw_only=True):
    """One evaluation, and the step that it followed."""

    step: int
    name: str
    score: float | None
    pass_mark: float | None
    passed: bool | None


class TranscriptStep(Struct, frozen=True, kw_only=True):
    """One step with its texts, as a person would want to read it. Unlike a timeline, it is never stored."""

    number: int
    span_id: int
    # The tool's name, or None for a model call.
    tool: str | None
    arguments: str | None
    output: str | None
    failed: bool
    repeat_weight: float
    tokens: int
    scores: tuple[TimelineScore, ...] = ()


class Timeline(Struct, frozen=True, array_like=True):
    """The first and the last steps of a run, and its last scores."""

    packed_steps: bytes = b""
    packed_scores: bytes = b""
    # The names of tools and evaluations, which the packed rows refer to by position.
    names: tuple[str, ...] = ()
    # Those among them that are tools, in the order of their first call.
    tools: tuple[str, ...] = ()

    def steps(self) -> list[TimelineStep]:
        return [
            TimelineStep(
                number=number,
                tool=None if name == _MODEL_CALL else self._name(name),
                failed=bool(flags & _FAILED),
                repeat_weight=(flags & ~_FAILED) / _FULL_WEIGHT,
                tokens=tokens,
                seconds=round(seconds, 3),
            )
            for number, tokens, seconds, name, flags in _STEP.iter_unpack(self.packed_steps)
        ]

    def scores(self) -> list[TimelineScore]:
        return [
            TimelineScore(
                step=step,
                name=self._name(name),
                score=_unpacked(score),
                pass_mark=_unpacked(pass_mark),
                passed=_VERDICTS[verdict],
            )
            for step, score, pass_mark, name, verdict in _SCORE.iter_unpack(self.packed_scores)
        ]

    def _name(self, position: int) -> str:
        return "(other)" if position == _BEYOND_THE_NAMES else self.names[position]


class TimelineRecorder:
    """Writes one run's timeline as its steps come."""

    __slots__ = ("_names", "_scores", "_start", "_steps", "_tools")

    def __init__(self) -> None:
        self._steps = bytearray()
        self._scores = b""
        self._names: tuple[str, ...] = ()
        self._tools: tuple[str, ...] = ()
        self._start = 0.0

    def add_step(
        self, number: int, tool: str | None, failed: bool, repeat_weight: float, tokens: int, start: float, end: float
    ) -> None:
        steps = self._steps
        if not steps:
            self._start = start
        name = _MODEL_CALL
        if tool is not None:
            name = self._position_of(tool)
            if name != _BEYOND_THE_NAMES and tool not in self._tools:
                self._tools += (self._names[name],)
        flags = _FAILED if failed else 0
        if repeat_weight > 0:
            flags |= math.ceil(min(repeat_weight, 1) * _FULL_WEIGHT)
        steps += _STEP.pack(number, min(max(tokens, 0), _MAX_COUNT), end - self._start, name, flags)
        if len(steps) > (_FIRST_STEPS + _LAST_STEPS) * _STEP.size:
            del steps[_FIRST_STEPS * _STEP.size : (_FIRST_STEPS + 1) * _STEP.size]

    def add_score(self, score: TimelineScore) -> None:
        name = self._position_of(score.name)
        verdict = _VERDICTS.index(score.passed)
        row = _SCORE.pack(score.step, _packed(score.score), _packed(score.pass_mark), name, verdict)
        self._scores = (self._scores + row)[-_SCORES * _SCORE.size :]

    def timeline(self) -> Timeline:
        return Timeline(bytes(self._steps), self._scores, self._names, self._tools)

    def _position_of(self, name: str) -> int:
        if name not in self._names:
            if len(self._names) == _NAMES:
                return _BEYOND_THE_NAMES
            # Thousands of runs call the same few tools.
            self._names += (sys.intern(str(name)),)
        return self._names.index(name)


def _packed(value: float | None) -> float:
    return math.nan if value is None else min(max(value, -_MAX_FLOAT), _MAX_FLOAT)


def _unpacked(value: float) -> float | None:
    """Four bytes hold six digits."""
    return None if math.isnan(value) else float(f"{value:.6g}")
