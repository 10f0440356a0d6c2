"""What waits to be written to the store, within a bound."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec import Struct

from spinwatch.gate.entries import GateResult, RecentEntries
from spinwatch.gate.review import RootEnd, Undecided
from spinwatch.model.actions import Action
from spinwatch.model.events import Event
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Evaluation
from spinwatch.runtime.last_resort import log_unkept

Item = RunRecord | RootEnd | Evaluation | Event | Action

BATCH = 500
_MAX_BYTES = 32 * 2**20


class Batch(Struct, frozen=True):
    """What one transaction writes."""

    items: Sequence[Item | Undecided] = ()
    # Whether the gate has decided on its runs without the store, and those decisions were counted.
    was_held: bool = False


class Backlog:
    """Items in their order, and the latest record of each undecided run. It is not thread-safe."""

    def __init__(self) -> None:
        self.entries = RecentEntries()
        # Those that the store has not been offered, and before them those that it could not take.
        self.fresh: deque[Item] = deque()
        self.held: deque[Item] = deque()
        # By trace and first span, which unlike a job's id never change. The engine bounds their number.
        self.undecided: dict[tuple[int, int], Undecided] = {}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self.fresh) + len(self.held)

    @property
    def is_full(self) -> bool:
        return self._bytes > _MAX_BYTES

    def put(self, item: Item | Undecided) -> None:
        if isinstance(item, Undecided):
            self.undecided[part_key(item.run)] = item
            return
        if isinstance(item, RunRecord):
            self.undecided.pop(part_key(item), None)
        self.fresh.append(item)
        self._bytes += _size(item)

    def take(self, *, with_undecided: bool) -> Batch:
        queue = self.held or self.fresh
        items = [queue.popleft() for _ in range(min(len(queue), BATCH))]
        self._bytes -= sum(map(_size, items))
        keys = list(islice(self.undecided, BATCH if with_undecided else 0))
        return Batch([*map(self.undecided.pop, keys), *items], was_held=queue is self.held)

    def give_back(self, batch: Batch) -> list[GateResult]:
        """Take back a batch that the store refused, and return the gate's decisions on its runs."""
        for item in batch.items:
            if isinstance(item, Undecided):
                self.undecided.setdefault(part_key(item.run), item)
        items = [item for item in batch.items if not isinstance(item, Undecided)]
        results: list[GateResult] = []
        if not batch.was_held:
            items, results = self._decided(items)
        self.held.extendleft(reversed(items))
        self._bytes += sum(map(_size, items))
        return results

    def hold(self) -> list[GateResult]:
        """Stop waiting for the store's word on the fresh runs, and return the gate's decisions on them."""
        items, results = self._decided(self.fresh)
        self._bytes += sum(map(_size, items)) - sum(map(_size, self.fresh))
        self.fresh.clear()
        self.held += items
        return results

    def shed(self) -> int:
        """Get back within the bound, and return how many items that cost. Plain runs go first, and entries last."""
        if not self.is_full:
            return 0
        lost = set()
        for item in sorted(self.held, key=_worth):
            if self._bytes > _MAX_BYTES * 7 / 8:
                self._bytes -= _size(item)
                lost.add(id(item))
        self.held = deque(item for item in self.held if id(item) not in lost)
        return len(lost)

    def _decided(self, items: Iterable[Item]) -> tuple[list[Item], list[GateResult]]:
        """The items, with each run's entry or withdrawal before it."""
        decided: list[Item] = []
        results = []
        for item in items:
            if isinstance(item, RunRecord):
                results.append(result := self.entries.act_on(item))
                if result.event is not None:
                    log_unkept(result.event, "the store cannot be written for now")
                    decided.append(result.event)
                item = result.run
            decided.append(item)
        return decided, results


def part_key(run: RunRecord) -> tuple[int, int]:
    return run.trace_id, run.first_span_id


def _worth(item: Item) -> int:
    if isinstance(item, Event | Action):
        return 3
    if isinstance(item, RunRecord):
        return 2 * bool(item.verdicts) or int(bool(item.findings))
    return 2 * isinstance(item, Evaluation)


def _size(item: Item) -> int:
    """Roughly its bytes in memory."""
    if isinstance(item, RunRecord):
        parts = len(item.findings) + len(item.episodes) + len(item.verdicts)
        return 2_000 + len(item.gate.spans.packed_ids) + len(item.timeline.packed_steps) + 1_500 * parts
    return 4_000 if isinstance(item, Event) else 1_000
