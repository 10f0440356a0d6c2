"""Act on the gate's decisions: give a run its reflection entry, or withdraw it."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.gate.entry_events import entry_event, withdrawal_event
from spinwatch.model.actions import RunId
from spinwatch.model.events import Event
from spinwatch.model.gate import Reason
from spinwatch.model.runs import RunRecord

_REMEMBERED_RUNS = 50_000


class GateResult(Struct, frozen=True):
    """A run after the gate has decided, and the entry or withdrawal that follows from that."""

    run: RunRecord
    # The gate's reason until now; None if this was its first decision.
    reason_before: Reason | None
    event: Event | None


def acted_on(run: RunRecord, reason_before: Reason | None) -> GateResult:
    """Make the run's entry agree with its decision.

    A withdrawn entry stays withdrawn. If the run is admitted again, it gets a new one.
    """
    if run.decision.admitted and not run.has_entry:
        run = replace(run, entries=run.entries + 1)
        return GateResult(run, reason_before, entry_event(run))
    if run.has_entry and not run.decision.admitted:
        run = replace(run, withdrawals=run.entries)
        return GateResult(run, reason_before, withdrawal_event(run))
    return GateResult(run, reason_before, None)


class _EntryCount(Struct, frozen=True, gc=False):
    """The gate's last reason for a run, and the count of its entries and withdrawals."""

    reason: Reason
    entries: int
    withdrawals: int


class RecentEntries:
    """Remembers which recent runs have an entry, where no store does. It outlives the runs, which may be resent."""

    def __init__(self) -> None:
        self._known: BoundedDict[RunId, _EntryCount] = BoundedDict(_REMEMBERED_RUNS)

    def act_on(self, run: RunRecord, reason_before: Reason | None = None) -> GateResult:
        known = self._known.get(run.id)
        if known is None:
            result = acted_on(run, reason_before)
        elif reason_before is None and run.decision.reason not in ("admitted", "passed", "conflicting"):
            return GateResult(run, run.decision.reason, None)  # a part that was sent again overturns nothing
        else:
            result = acted_on(replace(run, entries=known.entries, withdrawals=known.withdrawals), known.reason)
        self.note(result.run)
        return result

    def note(self, run: RunRecord) -> None:
        if run.entries:
            self._known.put(run.id, _EntryCount(run.decision.reason, run.entries, run.withdrawals))
