"""The series behind paging alerts: a few for each critical run that is still spending, up to a cap."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from prometheus_client import Metric

from spinwatch.engine.publishing import Snapshot
from spinwatch.engine.publishing.looping import Critical, Looping
from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import trace_hex
from spinwatch.report.prices import Dollars
from spinwatch_exporters.prometheus.samples import metric


def runaway_families(snapshot: Snapshot, cost_of: Callable[[RunRecord], Dollars | None]) -> Iterator[Metric]:
    settings = snapshot.settings
    view_url = (settings.view.url or "").rstrip("/")
    listed = _fair_order(snapshot.runaways)[: settings.prometheus.max_runaways]
    wasted_tokens = []
    wasted_dollars = []
    seconds = []
    for runaway, critical in listed:
        run = runaway.run
        labels = {
            "run": str(runaway.id),
            "trace_id": trace_hex(run.trace_id),
            "service": run.service,
            "task_type": snapshot.key(run.service, critical.task_type).task_type,
            "signal": critical.finding.signal,
            "subject": critical.finding.evidence.subject,
            "fingerprint": critical.finding.fingerprint,
            "view_url": view_url,
        }
        wasted_tokens.append((labels, run.stalled_tokens))
        seconds.append((labels, runaway.critical_seconds))
        if dollars := cost_of(run):
            marked = labels if dollars.complete else {**labels, "partial": "true"}
            wasted_dollars.append((marked, dollars.share(run.stalled_tokens, run.tokens.total).usd))
    yield metric(
        "runaways",
        "Critical runs that are still spending and that nobody has marked, those beyond the cap included.",
        [({}, len(snapshot.runaways))],
    )
    yield metric("runaway_wasted_tokens", "One runaway's tokens since its last progress.", wasted_tokens)
    yield metric(
        "runaway_wasted_usd",
        "What those tokens cost, at the run's average price. It is partial if one of the run's models has no price.",
        wasted_dollars,
    )
    yield metric("runaway_duration_seconds", "For how long it has taken steps since it became critical.", seconds)


def _fair_order(runaways: Sequence[Looping]) -> list[tuple[Looping, Critical]]:
    """The oldest run of each fingerprint, then the second oldest of each, and so on.

    So a flood of one kind cannot hide another kind, and the choice does not change from scrape to scrape.
    """
    oldest_first = [(each, each.critical) for each in runaways if each.critical]
    oldest_first.sort(key=lambda pair: pair[1].since)
    seen: Counter[str] = Counter()
    ranked = []
    for runaway, critical in oldest_first:
        seen[critical.finding.fingerprint] += 1
        ranked.append((seen[critical.finding.fingerprint], runaway, critical))
    ranked.sort(key=lambda row: row[0])
    return [(runaway, critical) for _, runaway, critical in ranked]
