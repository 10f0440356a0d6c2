"""Evaluations that came before the run that they judge."""

from __future__ import annotations

from spinwatch.bounded import BoundedDict
from spinwatch.engine.counters import Counters
from spinwatch.model.steps import Evaluation

_TRACES = 2_000
_PER_TRACE = 64


class EarlyEvaluations:
    """Keeps them by trace until their run comes, and counts those for which it never does."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._waiting: BoundedDict[int, list[Evaluation]] = BoundedDict(_TRACES)

    def __contains__(self, trace_id: int) -> bool:
        return trace_id in self._waiting

    def keep(self, evaluation: Evaluation) -> None:
        waiting = [*self._waiting.get(evaluation.trace_id, ()), evaluation]
        lost = max(len(waiting) - _PER_TRACE, 0)
        lost += self._waiting.put(evaluation.trace_id, waiting[-_PER_TRACE:])
        self._counters.drops["unmatched_evaluation"] += lost

    def take(self, trace_id: int, span_id: int | None = None) -> list[Evaluation]:
        """Those of a trace, or only those that name one of its spans."""
        waiting = self._waiting.pop(trace_id, [])
        if span_id is None:
            return waiting
        if others := [each for each in waiting if each.span_id != span_id]:
            self._waiting.put(trace_id, others)
        return [each for each in waiting if each.span_id == span_id]

    def give_up(self) -> None:
        self._counters.drops["unmatched_evaluation"] += sum(map(len, self._waiting.values()))
        self._waiting.clear()
