"""Evaluations whose run the engine does not have: it has yet to come, or it is long over."""

from __future__ import annotations

from collections import OrderedDict

from spinwatch.bounded import BoundedLists
from spinwatch.engine.publishing import Counters, ToStore
from spinwatch.model.steps import Evaluation

_TRACES = 2_000
_PER_TRACE = 64
_MAX_BYTES = 16 * 2**20
_UNCOUNTED = 20_000


class EarlyEvaluations:
    """Keeps them by trace until their run comes, and counts those for which it does not come in time.

    Each is also offered to the store, if there is one, which answers with `found` if it has the run.
    """

    def __init__(self, counters: Counters, to_store: ToStore | None) -> None:
        self._to_store = to_store
        self._counters = counters
        self._waiting: BoundedLists[int, Evaluation] = BoundedLists(
            max_keys=_TRACES, per_key=_PER_TRACE, max_bytes=_MAX_BYTES
        )
        # Since when each has had no run, by its hash. One that `_waiting` forgets stays here, and so is counted.
        self._uncounted: OrderedDict[int, float] = OrderedDict()
        self._now = 0.0

    def __contains__(self, trace_id: int) -> bool:
        return trace_id in self._waiting

    def keep(self, evaluation: Evaluation) -> None:
        self._waiting.add(evaluation.trace_id, evaluation)
        self._uncounted.setdefault(hash(evaluation), self._now)
        if len(self._uncounted) > _UNCOUNTED:
            self._count_oldest()
        if self._to_store is not None:
            self._to_store(evaluation)

    def take(self, trace_id: int, span_id: int | None = None) -> list[Evaluation]:
        """Those of a trace, or only those that name one of its spans."""
        taken = []
        for evaluation in self._waiting.take(trace_id):
            if span_id in (None, evaluation.span_id):
                taken.append(evaluation)
                self.found(evaluation)
            else:
                self._waiting.add(trace_id, evaluation)
        return taken

    def found(self, evaluation: Evaluation) -> None:
        self._uncounted.pop(hash(evaluation), None)

    def advance(self, now: float, patience: float) -> None:
        """Count those that have waited for `patience` seconds. They still reach a run that comes after that."""
        self._now = now
        while self._uncounted and now - next(iter(self._uncounted.values())) >= patience:
            self._count_oldest()

    def give_up(self) -> None:
        """No run will come. With a store, the rest are counted once it has answered."""
        while self._uncounted and self._to_store is None:
            self._count_oldest()
        self._waiting.clear()

    def _count_oldest(self) -> None:
        self._uncounted.popitem(last=False)
        self._counters.drops["unmatched_evaluation"] += 1
