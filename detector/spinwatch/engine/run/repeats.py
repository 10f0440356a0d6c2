"""The tool calls that a run is repeating just now. A guard refuses no other."""

from __future__ import annotations

import math

import msgspec

from spinwatch.model.steps import ToolCall
from spinwatch.text.basics import digest, parse_json

# The longest cycle of calls that is remembered whole.
_CALLS = 16
# After this long a call may get another answer, so waiting for one is never refused.
_SAME_ANSWER_SECONDS = 30.0


class Repeats:
    """The plain repeats since the last tool call that was not one. Any other call may have changed their results."""

    __slots__ = ("_calls", "news_at")

    def __init__(self) -> None:
        # Each call's digest, and when it ended.
        self._calls: tuple[tuple[int, float], ...] = ()
        # When the latest call ended that was no repeat at all, or the latest score came.
        self.news_at = -math.inf

    def add(self, call: ToolCall, weight: float, end: float) -> None:
        if weight >= 1 and call.arguments is not None:
            self._calls = (*self._calls[1 - _CALLS :], (_digest_of(call.name, call.arguments), end))
            return
        if not call.has_result and self.include(call.name, call.arguments or "", end):
            return  # one of them again, whose result a later record may bring
        self._calls = ()
        if weight <= 0:
            self.add_news(end)

    def add_news(self, time: float) -> None:
        self.news_at = max(self.news_at, time)

    def include(self, tool: str, arguments: str, now: float) -> bool:
        """Whether this call would be one more of them."""
        asked = _digest_of(tool, arguments)
        return any(call == asked and now - end < _SAME_ANSWER_SECONDS for call, end in self._calls)


def _digest_of(tool: str, arguments: str) -> int:
    """Instrumentations differ in the order and spacing of JSON, and some record a lone argument without its name."""
    value = parse_json(arguments or "{}")
    if value is None:
        value = arguments
    elif isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    text = value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()
    return digest(f"{tool}\n{text}")
