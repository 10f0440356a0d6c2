"""A run's tokens: counted where a span has the count, and estimated where it has none."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.engine.counters import TaskCounters
from spinwatch.model.steps import ModelCall, Step, Usage
from spinwatch.text.basics import CHARS_PER_TOKEN

_RECENT_CALLS = 6
_PARALLEL_CALLS = 128
_MODELS = 16


class Tokens(Struct, frozen=True):
    """The tokens of a run so far. Cached tokens are part of the input, and estimated ones part of the total."""

    input: int = 0
    output: int = 0
    cached: int = 0
    estimated: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output


class CountedCall(Struct, gc=False):
    """A model call that was counted. Further records of the same call may complete it."""

    # The span around the outermost record of it so far.
    parent_id: int
    start: float
    end: float
    model: str | None
    usage: Usage
    estimated: bool
    had_content: bool


class TokenCounter:
    """Adds up one run's model calls."""

    __slots__ = ("_first", "_last", "_published", "_recent", "by_model", "calls", "tokens")

    def __init__(self) -> None:
        self.calls = 0
        self.tokens = Tokens()
        # Calls with no model's name, and models beyond the cap, are under "".
        self.by_model: dict[str, Usage] = {}
        self._published = self.tokens
        self._recent: list[CountedCall] = []
        # The first and the latest call with a recorded count: the call's number and its usage.
        self._first: tuple[int, Usage] | None = None
        self._last: tuple[int, Usage] | None = None

    def call_inside(self, span_id: int) -> CountedCall | None:
        """The latest call that is a direct child of this span."""
        for counted in reversed(self._recent):
            if counted.parent_id == span_id:
                return counted
        return None

    def has_call_since(self, start: float) -> bool:
        return any(counted.start >= start for counted in self._recent)

    def count(self, step: Step, call: ModelCall) -> CountedCall:
        self.calls += 1
        if call.usage is not None:
            self._last = self.calls, call.usage
            self._first = self._first or self._last
        counted = CountedCall(
            parent_id=step.parent_id,
            start=step.start,
            end=step.end,
            model=call.model,
            usage=call.usage or self._estimate(call, dropped=step.dropped_attributes),
            estimated=call.usage is None,
            had_content=call.text is not None or call.requests_tools,
        )
        self._add(counted, 1)
        self._remember(counted)
        return counted

    def correct(self, counted: CountedCall, usage: Usage | None) -> None:
        """Replace an estimate with the count that another span recorded."""
        if counted.estimated and usage is not None:
            self._add(counted, -1)
            counted.usage = usage
            counted.estimated = False
            self._add(counted, 1)
            self._last = self.calls, usage

    def publish(self, task: TaskCounters, model: str | None) -> None:
        """Add the new tokens to the task type's totals, which never go down when an estimate is corrected."""
        before = self._published
        now = Tokens(
            max(self.tokens.input, before.input),
            max(self.tokens.output, before.output),
            max(self.tokens.cached, before.cached),
            max(self.tokens.estimated, before.estimated),
        )
        task.add_usage(model, Usage(now.input - before.input, now.output - before.output, now.cached - before.cached))
        task.estimated_tokens += now.estimated - before.estimated
        self._published = now

    def _remember(self, counted: CountedCall) -> None:
        recent = self._recent
        recent.append(counted)
        # Calls that ran side by side all stay, since the spans around them have yet to end.
        while len(recent) > _RECENT_CALLS and (recent[0].end <= counted.start or len(recent) > _PARALLEL_CALLS):
            del recent[0]

    def _add(self, counted: CountedCall, sign: int) -> None:
        usage = counted.usage
        has_room = counted.model in self.by_model or len(self.by_model) < _MODELS
        name = counted.model if counted.model and has_room else ""
        known = self.by_model.get(name) or Usage()
        self.by_model[name] = Usage(
            input=known.input + sign * usage.input,
            output=known.output + sign * usage.output,
            cached=known.cached + sign * usage.cached,
        )
        estimated = usage.input + usage.output if counted.estimated else 0
        self.tokens = Tokens(
            self.tokens.input + sign * usage.input,
            self.tokens.output + sign * usage.output,
            self.tokens.cached + sign * usage.cached,
            self.tokens.estimated + sign * estimated,
        )

    def _estimate(self, call: ModelCall, *, dropped: bool) -> Usage:
        if call.failed:
            return Usage()
        if dropped and self._first and self._last:
            # The history that overflowed the span goes on growing as it did before.
            first_call, first = self._first
            last_call, last = self._last
            growth = max(last.input - first.input, 0) / max(last_call - first_call, 1)
            return Usage(last.input + round(growth * (self.calls - last_call)), last.output)
        return Usage(call.prompt.characters // CHARS_PER_TOKEN, len(call.text or "") // CHARS_PER_TOKEN)
