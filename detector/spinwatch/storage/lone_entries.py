"""Entries whose run is not in the history: it is past the age limit, or version 1 of the journal kept no runs."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from itertools import product
from typing import Any

from msgspec.structs import replace

from spinwatch.gate.entry_events import entry_id
from spinwatch.gate.verdicts import judges_in_all_respects, passed, with_settings
from spinwatch.model.events import REFLECTION_ENTRY, REFLECTION_WITHDRAWN
from spinwatch.model.gate import Decision
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Evaluation
from spinwatch.settings import Settings


def run_passed_by(evaluation: Evaluation, events: Sequence[dict[str, Any]], settings: Settings) -> RunRecord | None:
    """The run, as far as its entry shows it, if the evaluation is a person's pass that answers one of `events`."""
    entries = [each for each in events if each["event"] == REFLECTION_ENTRY]
    withdrawn = {each["entry_id"] for each in events if each["event"] == REFLECTION_WITHDRAWN}
    for entry in reversed(entries):
        if not _answers(evaluation, entry, settings.for_task(entry["task_type"])):
            continue
        # An entry names its job and its number only through its id.
        for job_id, number in product((evaluation.span_id, 0), range(1, len(entries) + 1)):
            run = replace(_passed_run(entry), job_id=job_id, entries=number)
            if entry_id(run, number) == entry["id"]:
                return replace(run, withdrawals=number if entry["id"] in withdrawn else number - 1)
    return None


def _answers(given: Evaluation, entry: dict[str, Any], settings: Settings) -> bool:
    """Whether a person passed the run as a whole, or the one check that failed."""
    evaluation = with_settings(given, settings)
    if evaluation is None or (evaluation.evaluator_type or "").lower() != "human":
        return False
    if not passed(evaluation, settings.gate):
        return False
    failed = {each["name"] for each in entry["evaluations"] if each["independent"] and each["verdict"] == "fail"}
    return failed == {evaluation.name} or judges_in_all_respects(evaluation.name, by_a_person=True)


def _passed_run(entry: dict[str, Any]) -> RunRecord:
    end = datetime.fromisoformat(entry["time"]).timestamp()
    return RunRecord(
        trace_id=int(entry["trace_id"], 16),
        latest_span_id=int(entry["span_id"], 16),
        service=entry["service"],
        task_type=entry["task_type"],
        scope=entry["scope"],
        start=end,
        end=end,
        decision=Decision("passed", "a person passed the run"),
    )
