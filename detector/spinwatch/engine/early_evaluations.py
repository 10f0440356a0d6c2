"""Evaluations whose run the engine does not have: it has yet to come, or it is long over."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable

from spinwatch.bounded import BoundedDict
from spinwatch.engine.counters import Counters
from spinwatch.model.steps import Evaluation

_TRACES = 2_000
_PER_TRACE = 64
_UNCOUNTED = 20_000


class EarlyEvaluations:
    """Keeps them by trace until their run comes, and counts those for which it does not come in time.

    Each is also offered to the `history`, if there is one, which answers with `found` if it has the run.
    """

    def __init__(self, counters: Counters) -> None:
        self.history: Callable[[Evaluation], None] | None = None
        self._counters = counters
        self._waiting: BoundedDict[int, list[Evaluation]] = BoundedDict(_TRACES)
        # Since when each has had no run.
        self._uncounted: OrderedDict[Evaluation, float] = OrderedDict()
        self._now = 0.0

    def __contains__(self, trace_id: int) -> bool:
        return trace_id in self._waiting

    def keep(self, evaluation: Evaluation) -> None:
        waiting = [*self._waiting.get(evaluation.trace_id, ()), evaluation]
        self._waiting.put(evaluation.trace_id, waiting[-_PER_TRACE:])
        self._uncounted.setdefault(evaluation, self._now)
        if len(self._uncounted) > _UNCOUNTED:
            self._count_oldest()
        if self.history is not None:
            self.history(evaluation)

    def take(self, trace_id: int, span_id: int | None = None) -> list[Evaluation]:
        """Those of a trace, or only those that name one of its spans."""
        waiting = self._waiting.pop(trace_id, [])
        taken = [each for each in waiting if span_id in (None, each.span_id)]
        if others := [each for each in waiting if span_id not in (None, each.span_id)]:
            self._waiting.put(trace_id, others)
        for evaluation in taken:
            self.found(evaluation)
        return taken

    def found(self, evaluation: Evaluation) -> None:
        self._uncounted.pop(evaluation, None)

    def advance(self, now: float, patience: float) -> None:
        """Count those that have waited for `patience` seconds. They still reach a run that comes after that."""
        self._now = now
        while self._uncounted and now - next(iter(self._uncounted.values())) >= patience:
            self._count_oldest()

    def give_up(self) -> None:
        """No run will come. With a history, the rest are counted once it has answered."""
        while self._uncounted and self.history is None:
            self._count_oldest()
        self._waiting.clear()

    def _count_oldest(self) -> None:
        self._uncounted.popitem(last=False)
        self._counters.drops["unmatched_evaluation"] += 1
