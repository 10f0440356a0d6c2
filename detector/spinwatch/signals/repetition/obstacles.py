"""Remember the rejections, refusals and errors that an agent has not got past, however busy it is between them."""

from __future__ import annotations

import re

from msgspec import Struct

from spinwatch.model.findings import Evidence
from spinwatch.model.steps import ToolCall
from spinwatch.signals.base import Observation
from spinwatch.signals.repetition.features import CallFeatures
from spinwatch.signals.repetition.sentences import MODEL, excerpts
from spinwatch.signals.repetition.variation import is_command
from spinwatch.text.basics import ends
from spinwatch.text.masking import mask, outline
from spinwatch.text.replies import kind_of

_KEPT = 8
_READ_CHARS = 300
# An agent may rightly look into a failing check for a long time, so its failures count this many times less.
_CHECK_PATIENCE = 4.0
_CHECK = re.compile(r"test|assert|check|lint|build|compil|traceback|returncode")
# Where this many other messages come in the user's role, a rejection is one answer among many.
_MESSAGES_TO_GET_PAST = 4
# An obstacle that has stayed away for this many of its usual intervals no longer holds a finding.
_INTERVALS_TO_LAPSE = 3
_STEPS_PER_ATTEMPT = 2


class _Obstacle(Struct, eq=False):
    """One answer that keeps coming back."""

    # The tool that gives it, and the digest of the one call that meets it. Both are None in the user's role.
    tool: str | None
    only_call: int | None
    # The run's steps and tokens when it first came, and its steps when it last did.
    since_step: int
    since_tokens: int
    last_step: int = 0
    times: int = 0
    # Its returns, less any patience.
    weight: float = 0.0
    other_messages: int = 0
    excerpts: dict[str, str] = {}


class Obstacles:
    """One agent's obstacles, by their digests."""

    __slots__ = ("known", "worst")

    def __init__(self) -> None:
        self.known: dict[int, _Obstacle] = {}
        # The digest of the latest one that has come back often enough for a finding.
        self.worst: int | None = None

    def add_tool_call(self, call: ToolCall, found: CallFeatures, patience: float, now: Observation) -> None:
        """An obstacle of several calls is passed when its tool succeeds, and that of one call when the call does."""
        if not found.failed:
            for key in [key for key, each in self.known.items() if each.only_call in (None, found.call)]:
                if self.known[key].tool == found.tool:
                    del self.known[key]
            return
        is_another_miss = found.reply.nothing and found.repeats == 1 < found.times
        if found.timing.in_batch or found.screen or is_another_miss:
            return
        only_tried_again = found.after_failure and len(call.arguments or "") <= _READ_CHARS
        if found.times > 1 and not (found.reply.refusal or only_tried_again) and _is_a_check(call):
            patience *= _CHECK_PATIENCE if found.after_news and not found.after_edit else _CHECK_PATIENCE / 2
        self._meet(found.outcome, found.tool, found.call, patience, now)

    def add_message(self, message: str, now: Observation) -> bool:
        """Returns whether the message is a rejection that came before."""
        if (kind := kind_of(message)).failure:
            text = ends(message, _READ_CHARS)
            is_a_check = not kind.refusal and _CHECK.search(text.lower())
            return self._meet(outline(mask(text)), None, None, _CHECK_PATIENCE if is_a_check else 1.0, now).times > 1
        for key, obstacle in list(self.known.items()):
            obstacle.other_messages += obstacle.tool is None
            if obstacle.other_messages >= _MESSAGES_TO_GET_PAST:
                del self.known[key]
        return False

    def begin_next_run(self) -> None:
        self.worst = None
        for obstacle in self.known.values():
            obstacle.since_step = obstacle.since_tokens = obstacle.last_step = 0

    def evidence(self, now: Observation) -> Evidence | None:
        settings = now.settings.repetition
        obstacle = self.known.get(self.worst or 0)
        tool = now.settings.tools.get((obstacle and obstacle.tool) or "")
        if obstacle is None or obstacle.weight + 1e-9 < settings.warn_after or (tool and tool.ignore):
            return None
        steps = obstacle.last_step - obstacle.since_step
        if now.number - obstacle.last_step > _INTERVALS_TO_LAPSE * steps / (obstacle.times - 1):
            return None
        attempts = steps / _STEPS_PER_ATTEMPT * obstacle.weight / (obstacle.times - 1)
        what = f"{obstacle.tool} failed in the same way" if obstacle.tool else f"{MODEL} got the same rejection"
        return Evidence(
            kind="same_obstacle",
            subject=obstacle.tool or MODEL,
            sentence=f"{what} {obstacle.times} times in {steps + 1} steps, and has not got past it",
            prolonged=obstacle.weight > settings.warn_after and attempts >= settings.critical,
            since_step=obstacle.since_step + 1,
            since_tokens=obstacle.since_tokens,
            facts={"repeats": obstacle.times, "level": round(obstacle.weight, 2), "tools": [obstacle.tool or MODEL]},
            content=obstacle.excerpts,
        )

    def _meet(self, key: int, tool: str | None, call: int | None, patience: float, now: Observation) -> _Obstacle:
        obstacle = self.known.get(key)
        if obstacle is None:
            if len(self.known) == _KEPT:
                del self.known[min(self.known, key=lambda each: (self.known[each].times, self.known[each].last_step))]
            obstacle = self.known[key] = _Obstacle(tool, call, now.number, now.tokens)
        else:
            obstacle.weight += 1 / patience
        obstacle.only_call = call if call == obstacle.only_call else None
        obstacle.last_step = now.number
        obstacle.times += 1
        obstacle.other_messages = 0
        if obstacle.weight + 1e-9 >= now.settings.repetition.warn_after:
            self.worst = key
            obstacle.excerpts = excerpts(now.step, with_message=tool is None)
        return obstacle


def _is_a_check(call: ToolCall) -> bool:
    report = f"{call.name} {ends(call.result or '', _READ_CHARS)}"
    return is_command(call.arguments or "") or _CHECK.search(report.lower()) is not None
