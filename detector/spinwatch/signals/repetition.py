"""Repetition: the agent goes on acting, and learns or changes nothing.

One number, the level, sums it up. A repeated attempt adds its weight and a new outcome takes some
away, so a cycle of any period raises it, while repeats spread through real work do not.
"""

from __future__ import annotations

from spinwatch.model.findings import Evidence
from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.signals.base import Observation, Repeat
from spinwatch.signals.outcomes import CHANGE, NEW
from spinwatch.signals.repeats import RECOVERY
from spinwatch.text.basics import clip, ends
from spinwatch.text.replies import ResultKind, classify, shows_an_edit
from spinwatch.text.similarity import COMPARED_CHARS

# From this many medians on, patience falls as cost rises, down to this share.
_COSTLY_RATIO = 2.0
_MIN_PATIENCE = 0.5
_TOOLS_NAMED = 4
_EXCERPT_CHARS = 1_000


class Repetition:
    """Holds while one agent's level of repeats is above the warning threshold."""

    __slots__ = ("_carried", "_evidence", "_fresh", "_level", "_level_before", "_since", "_tools")

    def __init__(self) -> None:
        self._level = 0.0
        # The level before the current attempt.
        self._level_before = 0.0
        self._evidence: Evidence | None = None
        self._fresh = 0
        # The run's steps and tokens at the last progress.
        self._since = (0, 0)
        self._tools: dict[str, tuple[Repeat, dict[str, str]]] = {}
        self._carried = False

    def carry_over(self) -> None:
        """Go on in the next run of a conversation, whose steps and tokens count from zero."""
        self._since = (0, 0)
        self._evidence = None
        self._carried = True

    def observe(self, observation: Observation) -> Evidence | None:
        if not observation.settings.repetition.enabled:
            return None
        if observation.new_request:
            self._carried = False
        if observation.new_request or (observation.trend and observation.trend.improved):
            self._progress(observation)
        if observation.repeat is not None:
            self._count(observation.repeat, observation)
        return self._evidence

    def _count(self, repeat: Repeat, observation: Observation) -> None:
        """Set the level for the current attempt, which weighs as much as its least repeated call."""
        settings = observation.settings.repetition
        if not observation.in_batch:
            self._level_before = self._level
        if not repeat.weight:
            self._fresh += 1
            self._level = self._level_before and max(
                self._level_before - _is_informative(repeat, observation.step), 0.0
            )
            if self._level == 0 or self._fresh >= RECOVERY:
                self._progress(observation)
            return
        self._fresh = 0
        self._level = self._level_before + repeat.weight
        subject, content = _subject(observation.step)
        if len(self._tools) < _TOOLS_NAMED or subject in self._tools:
            self._tools[subject] = repeat, {name: clip(text, _EXCERPT_CHARS) for name, text in content.items() if text}
        level = self._level / _patience(observation) + 1e-9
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

    def _progress(self, observation: Observation) -> None:
        self._level = 0.0
        self._level_before = 0.0
        self._evidence = None
        self._since = observation.number, observation.tokens
        self._tools.clear()


def _subject(step: object) -> tuple[str, dict[str, str | None]]:
    if isinstance(step, ToolCall):
        return step.name, {"arguments": step.arguments, "result": step.result}
    text = step.text if isinstance(step, ModelCall) else None
    return "the model", {"text": ends(text or "", COMPARED_CHARS)}


def _patience(observation: Observation) -> float:
    costly = _COSTLY_RATIO * observation.median if observation.median else observation.cost
    return max(costly / observation.cost, _MIN_PATIENCE) if observation.cost > costly else 1.0


def _is_informative(repeat: Repeat, step: object) -> bool:
    """Another error, or another "saved", does not yet show that the agent is getting anywhere."""
    if isinstance(step, ToolCall) and step.result is not None and step.state is None and repeat is NEW:
        reply = classify(step.result, failed=step.failed)
        return reply not in (ResultKind.FAILURE, ResultKind.ACKNOWLEDGEMENT) and not shows_an_edit(step.result)
    return repeat is not CHANGE


def _sentence(repeat: Repeat, subject: str, others: list[str]) -> str:
    outcome = "failed in the same way" if repeat.failing else "returned the same result"
    times = f"{repeat.times} times"
    calls = repeat.calls
    sentence = {
        "same_call": f"{subject} {outcome} {times} for {'the same call' if calls == 1 else f'{calls} different calls'}",
        "reworded_call": f"{subject} {outcome} {times} for reworded calls",
        "same_state": f"{subject} left its state unchanged {times}",
        "waiting": f"{subject} said to wait or retry {times}, with nothing else changing",
        "restated_text": f"{subject} said the same thing {times} without calling a tool",
    }.get(repeat.kind, f"{subject} {outcome} {times} for different calls")
    return f"{sentence}, in a cycle with {' and '.join(others)}" if others else sentence
