"""A run's tokens: counted where a span has the count, and estimated where it has none."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.engine.publishing.counters import TaskCounters
from spinwatch.model.steps import ModelCall, Step, Usage
from spinwatch.text.basics import CHARS_PER_TOKEN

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
    """A model call's share of the tokens. A further record of the call may replace an estimate."""

    model: str | None
    usage: Usage
    estimated: bool


class TokenCounter:
    """Adds up one run's model calls."""

    __slots__ = ("_first", "_last", "_published", "by_model", "calls", "tokens")

    def __init__(self) -> None:
        self.calls = 0
        self.tokens = Tokens()
        # Calls with no model's name, and models beyond the cap, are under "".
        self.by_model: dict[str, Usage] = {}
        self._published = self.tokens
        # The first and the latest call with a recorded count: the call's number and its usage.
        self._first: tuple[int, Usage] | None = None
        self._last: tuple[int, Usage] | None = None

    def count(self, step: Step, call: ModelCall) -> CountedCall:
        self.calls += 1
        if call.usage is not None:
            self._last = self.calls, call.usage
            self._first = self._first or self._last
        counted = CountedCall(
            model=call.model,
            usage=call.usage or self._estimate(call, dropped=step.dropped_attributes),
            estimated=call.usage is None,
        )
        self._add(counted, 1)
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
