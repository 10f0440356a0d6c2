"""A run's tokens: counted where a span has the count, and estimated where it has none."""

from __future__ import annotations

import math

from msgspec.structs import astuple

from spinwatch.bounded import BoundedDict
from spinwatch.engine.merged import UsageCorrection
from spinwatch.engine.publishing import TaskCounters
from spinwatch.model.runs import Tokens
from spinwatch.model.steps import ModelCall, Step, Usage
from spinwatch.settings import Settings
from spinwatch.text.basics import CHARS_PER_TOKEN

_MODELS = 16
# As many calls as may run side by side, each waiting for the record that has its count.
_ESTIMATES = 128
_NONE = Usage()


class TokenCounter:
    """Adds up the model calls of one section of a run."""

    __slots__ = (
        "_estimated", "_estimates", "_first", "_last", "_latest_model", "_published", "_published_estimated",
        "by_model", "calls", "latest_start", "total", "usage",
    )  # fmt: skip

    def __init__(self) -> None:
        self.calls = 0
        self.usage = _NONE
        self.total = 0
        # By the key of a `BilledModel`. Calls with no model's name, and models beyond the cap, are under "".
        self.by_model: dict[str, Usage] = {}
        self.latest_start = -math.inf
        self._estimated = 0
        # By span: the model and the estimate of the latest calls that had no count.
        self._estimates: BoundedDict[int, tuple[str | None, Usage]] = BoundedDict(_ESTIMATES)
        # The first and the latest call with a recorded count: the call's number and its usage.
        self._first: tuple[int, Usage] | None = None
        self._last: tuple[int, Usage] | None = None
        # What the task type's totals have had of these tokens, and the model that the rest go under.
        self._published = _NONE
        self._published_estimated = 0
        self._latest_model: str | None = None

    def tokens(self) -> Tokens:
        return Tokens(self.usage.input, self.usage.output, self.usage.cached, self._estimated)

    def cost(self, settings: Settings) -> float:
        """The tokens, with the cached ones weighted as configured."""
        return self.total - self.usage.cached * (1 - settings.cost.cached_weight)

    def count(self, step: Step, call: ModelCall, task: TaskCounters | None = None) -> None:
        """Count a call here, and in `task`. Totals cannot go down, so an estimate enters them at the next call."""
        if task is not None and self._published is not self.usage:
            self.publish(task)
        self.calls += 1
        self.latest_start = max(self.latest_start, step.start)
        usage = call.usage
        if usage is None:
            usage = self._estimate(call, dropped=step.dropped_attributes)
            self._estimates.put(step.span_id, (call.billed_as, usage))
            self._estimated += usage.input + usage.output
        else:
            self._last = self.calls, usage
            self._first = self._first or self._last
        is_up_to_date = self._published is self.usage
        self._add(call.billed_as, usage)
        if task is None:
            return
        task.model_calls += 1
        if is_up_to_date and call.usage is not None:
            task.add_usage(call.billed_as, usage)
            self._published = self.usage
        elif call.usage is not None or step.root:
            self.publish(task)

    def correct(self, correction: UsageCorrection) -> bool:
        """Take the count that another record had. Returns False if it replaces an estimate that is not here."""
        if correction.is_addition:
            self._add(correction.billed_as, correction.usage)
            return True
        if correction.span_id not in self._estimates:
            return False
        model, estimate = self._estimates.pop(correction.span_id)
        self._estimated -= estimate.input + estimate.output
        self._add(model, correction.usage - estimate)
        self._last = self.calls, correction.usage
        return True

    def publish(self, task: TaskCounters) -> None:
        """Add the new tokens to the task type's totals. What an estimate had too many is made up by later calls."""
        new = self.usage - self._published
        if min(astuple(new)) < 0:
            new = Usage(*(max(count, 0) for count in astuple(new)))
            self._published += new
        else:
            self._published = self.usage
        if new != _NONE:
            task.add_usage(self._latest_model, new)
        if self._estimated > self._published_estimated:
            task.estimated_tokens += self._estimated - self._published_estimated
            self._published_estimated = self._estimated

    def _add(self, model: str | None, usage: Usage) -> None:
        has_room = model in self.by_model or len(self.by_model) < _MODELS
        name = model if model and has_room else ""
        self.by_model[name] = self.by_model.get(name, _NONE) + usage
        self.usage += usage
        self.total = self.usage.input + self.usage.output
        self._latest_model = model

    def _estimate(self, call: ModelCall, *, dropped: bool) -> Usage:
        if call.failed:
            return _NONE
        if dropped and self._first and self._last:
            # The history that overflowed the span goes on growing as it did before.
            first_call, first = self._first
            last_call, last = self._last
            growth = max(last.input - first.input, 0) / max(last_call - first_call, 1)
            return Usage(last.input + round(growth * (self.calls - last_call)), last.output)
        return Usage(call.prompt.characters // CHARS_PER_TOKEN, len(call.text or "") // CHARS_PER_TOKEN)
