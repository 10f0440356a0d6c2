"""Count each call once, however many spans recorded it, and keep the totals in step with the runs."""

from __future__ import annotations

from collections.abc import Callable

from spinwatch.bounded import BoundedDict
from spinwatch.engine.counters import Counters, TaskCounters
from spinwatch.engine.run import Run
from spinwatch.engine.task_type import Place
from spinwatch.engine.tokens import Charge
from spinwatch.model.steps import ModelCall, Role, Step, ToolCall

_RESPONSES = 8_192


class Accounts:
    def __init__(self, stats: Counters, find: Callable[[int], Run | None]) -> None:
        self._stats, self._find = stats, find
        # Recent calls by the provider's response id or, lacking one, by their usage.
        self._responses: BoundedDict[object, tuple[int, int, Charge]] = BoundedDict(_RESPONSES)

    def span_of(self, response_id: str | None) -> tuple[int, int] | None:
        known = self._responses.get(response_id)
        return known and known[:2]

    def model_call(self, run: Run, step: Step, call: ModelCall, place: Place) -> None:
        ledger = run.ledger
        if step.identity.role is Role.AGENT and ledger.any_since(step.start):
            return  # the agent's own calls were seen, so this is their total
        if (inner := ledger.inside(step.span_id)) is not None:
            inner.parent_id = step.parent_id  # a third record would enclose this one
            ledger.correct(inner, call.usage)
            self._publish(run, inner)
            if not inner.had_content and not place.evaluating and (call.text or call.requests_tools):
                inner.had_content = True
                run.restate(step, call, place)
            return
        if self.is_twin(step, call):
            return
        charge = ledger.charge(step, call)
        self._publish(run, charge).model_calls += 1
        if key := call.response_id or (None if step.root else call.usage):
            self._responses.put(key, (step.trace_id, step.span_id, charge))
        self._count(run, step, "no_tokens" if call.usage is None and not call.failed else None)
        if step.root and not charge.had_content and not call.failed:
            self._blind(run, step, "no_content")
        if not place.evaluating:
            run.model_call(step, call, place)

    def tool_call(self, run: Run, step: Step, call: ToolCall, place: Place) -> None:
        if place.evaluating:
            return
        before = run.tool_calls
        run.tool_call(step, call, place)
        self._stats.task(run.names.task_type).tool_calls += run.tool_calls - before
        self._count(run, step, "no_content" if call.result is None and call.state is None else None)

    def wrapper(self, run: Run, step: Step) -> None:
        if (charge := run.ledger.inside(step.span_id)) is None:
            return
        if step.identity.role is Role.OTHER:
            charge.parent_id = step.parent_id  # another record of the call may enclose this span
        if (receipt := step.receipt) is not None:
            run.ledger.correct(charge, receipt.usage)
            self._publish(run, charge)
            if receipt.response_id:
                self._responses.put(receipt.response_id, (step.trace_id, step.span_id, charge))

    def is_twin(self, step: Step, call: ModelCall) -> bool:
        """Whether another span already recorded this call; if so, it gets any count that it lacked."""
        known = self._responses.get(call.response_id) or (self._responses.get(call.usage) if step.root else None)
        if known is None or not known[2].is_twin_of(step, call.usage):
            return False
        if (run := self._find(known[0])) is not None:
            run.ledger.correct(known[2], call.usage)
            self._publish(run, known[2])
        self._stats.duplicates += 1
        return True

    def _count(self, run: Run, step: Step, blind: str | None) -> None:
        self._stats.steps += 1
        self._stats.dialects[step.dialect or ""] += 1
        if reason := "dropped_attributes" if step.dropped_attributes else blind:
            self._blind(run, step, reason)

    def _blind(self, run: Run, step: Step, reason: str) -> None:
        run.blind[reason] += 1
        self._stats.blind[reason] += 1
        if reason == "no_content":
            self._stats.blind_dialect = step.dialect

    def _publish(self, run: Run, charge: Charge) -> TaskCounters:
        """Add the run's new tokens to the totals, which never go down when an estimate is corrected."""
        ledger, task = run.ledger, self._stats.task(run.names.task_type)
        inputs, outputs, cached, estimated = run.published
        run.published = now = (
            max(ledger.input, inputs),
            max(ledger.output, outputs),
            max(ledger.cached, cached),
            max(ledger.estimated, estimated),
        )
        task.used(charge.model, now[0] - inputs, now[1] - outputs, now[2] - cached)
        task.estimated_tokens += now[3] - estimated
        return task
