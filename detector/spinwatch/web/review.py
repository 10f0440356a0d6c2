"""What became of runs after they ended: their verdicts and entries, and the records and lessons that came of those."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from spinwatch.errors import StoreError
from spinwatch.gate.entry_events import entry_id, fingerprint_of, verdict_to_dict
from spinwatch.gate.stored import storable
from spinwatch.gate.verdicts import evaluator_of
from spinwatch.model.events import REFLECTION_WITHDRAWN
from spinwatch.model.runs import Redact, RunRecord
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import OVERALL, LateVerdict
from spinwatch.reflections.records import Record, Records
from spinwatch.runtime.detector import Detector
from spinwatch.storage.late_verdicts import give_verdicts
from spinwatch.web.protocol import ActionRequest, RequestError

if TYPE_CHECKING:
    from spinwatch.storage.events import EntryGroup
    from spinwatch.storage.transaction import Transaction

Json = Mapping[str, Any]
_GROUPS = 100


class Entry(Struct, frozen=True):
    """One of a run's entries."""

    id: str
    symptom: str
    # The gate's explanation, if it withdrew the entry.
    withdrawn: str | None
    records: Sequence[Record]


class RunReview(Struct, frozen=True):
    """One run's way from its verdicts to a lesson."""

    # As events give them, oldest first. One that its evaluator has changed since is `replaced`.
    verdicts: Sequence[Json]
    entries: Sequence[Entry] = ()
    # Those in force for any of its symptoms, whichever run they came from.
    lessons: Sequence[Record] = ()
    # Why its entries could not be read.
    problem: str | None = None

    def to_dict(self) -> dict[str, Any]:
        entries = [
            {
                "id": entry.id,
                "symptom": entry.symptom,
                "withdrawn": entry.withdrawn,
                "records": [{"id": record.id, "state": record.state} for record in entry.records],
            }
            for entry in self.entries
        ]
        return {"verdicts": list(self.verdicts), "entries": entries, "lessons": [each.id for each in self.lessons]}


class Backlog(Struct, frozen=True):
    """The confirmed failures by symptom, and the work on them."""

    # The largest first.
    groups: Sequence[EntryGroup]
    group_count: int
    # By fingerprint.
    records: Mapping[str, Sequence[Record]]
    lessons: Sequence[Record]


class Reviews:
    """Reads a store's entries and records, and gives it people's verdicts. It waits for the store."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector

    def of_run(self, run: RunRecord, redact: Redact | None) -> RunReview:
        """Without `redact`, the verdicts have no explanations."""
        verdicts = [{**verdict_to_dict(each), "replaced": False} for each in storable(run, redact).verdicts]
        try:
            with self._detector.working_store().read() as tx:
                events = {each["id"]: each for each in tx.events.of_trace(run.trace_id)} if run.entries else {}
                stored = _records(tx)
        except StoreError as error:
            return RunReview(verdicts, problem=str(error))
        withdrawn = {each["entry_id"]: each for each in events.values() if each["event"] == REFLECTION_WITHDRAWN}
        own = [events[each] for number in range(run.entries) if (each := entry_id(run, number + 1)) in events]
        entries = [
            Entry(
                id=entry["id"],
                symptom=entry["symptom"],
                withdrawn=withdrawn.get(entry["id"], {}).get("explanation"),
                records=[record for record in stored.records.values() if record.entry["id"] == entry["id"]],
            )
            for entry in own
        ]
        symptoms = {*(finding.fingerprint for finding in run.findings), *map(fingerprint_of, own)}
        lessons = [each for each in stored.lessons() if fingerprint_of(each.entry) in symptoms]
        return RunReview(_with_replaced(verdicts, own), entries, lessons)

    def backlog(self) -> Backlog:
        with self._detector.working_store().read() as tx:
            groups, count = tx.events.entry_groups(_GROUPS)
            stored = _records(tx)
        records: dict[str, list[Record]] = {}
        for record in stored.records.values():
            records.setdefault(fingerprint_of(record.entry), []).append(record)
        return Backlog(groups, count, records, stored.lessons())

    def lesson_ids(self) -> dict[str, str]:
        """By fingerprint: the latest lesson in force."""
        with self._detector.working_store().read() as tx:
            return {fingerprint_of(each.entry): each.id for each in _records(tx).lessons()}

    def give_verdict(self, run: RunRecord, verdict: str, asked: ActionRequest) -> None:
        """A person's pass or failure of the whole run. It replaces their own earlier one, and nobody else's."""
        if run.open:
            raise RequestError(HTTPStatus.CONFLICT, "the run is still going, so it cannot be judged yet")
        evaluation = Evaluation(
            OVERALL,
            time.time(),
            run.trace_id,
            run.job_id,
            label=verdict,
            explanation=asked.note or None,
            evaluator_type="human",
            evaluator_id=asked.by,
        )
        # Said again it changes nothing, unless the run has worked on since.
        own = (each for each in run.verdicts if evaluator_of(each.evaluation) == evaluator_of(evaluation))
        if run.decision.reason != "stale" and any(each.evaluation.label == verdict for each in own):
            return
        settings = self._detector.engine.context.settings
        (answer,) = give_verdicts(self._detector.working_store(), settings, [LateVerdict(evaluation, just_given=True)])
        if answer.problem:
            raise RequestError(HTTPStatus.CONFLICT, f"the verdict was not taken: {answer.problem}")


def _records(tx: Transaction) -> Records:
    return Records(tx, datetime.now(UTC).date(), only_recorded=True)


def _with_replaced(verdicts: Sequence[Json], entries: Sequence[Json]) -> list[Json]:
    """A run keeps each evaluator's latest verdict only, but an entry keeps those that it rested on."""
    earlier = [
        {name: value for name, value in verdict.items() if name != "explanation"} | {"replaced": True}
        for entry in entries
        for verdict in entry["evaluations"]
    ]
    distinct = {(each["time"], each["name"], each["evaluator_id"]): each for each in (*earlier, *verdicts)}
    return sorted(distinct.values(), key=lambda verdict: verdict["time"])
