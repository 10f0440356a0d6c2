"""The names under which a run is listed. Their ids are stored, so a change here needs a new version of the store."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from spinwatch.gate.entry_events import check_fingerprint
from spinwatch.model.runs import RunRecord
from spinwatch.text.basics import digest, stable_id

Kind = Literal["fingerprint", "judged_by", "stuck_on", "instance", "signal", "tool", "task_type", "service"]
"""Each is a filter of `Query`. The first ones have the fewest runs under each name."""
FINGERPRINTS: tuple[Kind, ...] = ("fingerprint", "judged_by")

_TOOLS = 16


@lru_cache(maxsize=4_096)
def name_id(kind: Kind, name: str) -> int:
    return digest(stable_id(kind, name.casefold())) >> 1  # the databases' integers are signed


def names_of(run: RunRecord) -> dict[int, tuple[Kind, str]]:
    """By id."""
    names: list[tuple[Kind, str | None]] = [
        ("service", run.service),
        ("task_type", run.task_type),
        ("instance", run.instance),
    ]
    for tool in run.timeline.tools[:_TOOLS]:
        names.append(("tool", tool))
    for finding in (*run.findings, *run.active, *(episode.last for episode in run.episodes)):
        names += [("fingerprint", finding.fingerprint), ("signal", finding.signal)]
        if finding.signal != "cost":
            names.append(("stuck_on", finding.evidence.subject))
    for verdict in run.verdicts:
        fingerprint = check_fingerprint(run.service, run.task_type, verdict.evaluation.name)
        if verdict.independent:
            names.append(("judged_by", fingerprint))
        if verdict.independent and not verdict.passed and run.has_entry:
            names.append(("fingerprint", fingerprint))
    return {name_id(kind, name): (kind, name) for kind, name in names if name}
