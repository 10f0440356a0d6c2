"""The metrics of task types and of the detector, made from a snapshot.

Each series exists from the first step of its service's task type, at zero.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import get_args

from prometheus_client import Metric
from prometheus_client.samples import Exemplar

from spinwatch import __version__
from spinwatch.engine.publishing import Snapshot, TaskCounters, TaskKey, counters
from spinwatch.model.findings import Severity
from spinwatch.model.gate import Reason
from spinwatch.model.rulings import RUNGS, Outcome
from spinwatch.model.spans import trace_hex
from spinwatch.signals import SIGNALS
from spinwatch_exporters.prometheus.samples import Row, metric

_Tasks = Mapping[TaskKey, TaskCounters]

_SEVERITIES = get_args(Severity)
# These series exist from the start, since a counter that is first scraped at 1 shows no increase, and so no alert.
_EVICTIONS = (*counters.EVICTIONS, "fingerprint")
_FAULTS = (*counters.FAULTS, "guard", "metrics", "prices", "settings", "view")


def families(snapshot: Snapshot, ended_runaways: Sequence[tuple[TaskKey, int]], started: float) -> Iterator[Metric]:
    yield from _runs(snapshot, ended_runaways)
    yield from _findings(snapshot.tasks)
    yield from _cost(snapshot)
    yield from _gate(snapshot.tasks)
    yield from _guards(snapshot.tasks)
    yield from _health(snapshot, started)


def _each(tasks: _Tasks, value: Callable[[TaskCounters], float], **labels: str) -> list[Row]:
    return [(key._asdict() | labels, value(task)) for key, task in tasks.items()]


def _by_task(values: Mapping[TaskKey, float]) -> list[Row]:
    return [(key._asdict(), value) for key, value in values.items()]


def _by(label: str, known: Iterable[str], counts: Mapping[str, int]) -> list[Row]:
    return [({label: key}, counts.get(key, 0)) for key in dict.fromkeys((*known, *counts))]


def _runs(snapshot: Snapshot, ended_runaways: Sequence[tuple[TaskKey, int]]) -> Iterator[Metric]:
    tasks = snapshot.tasks
    looping: Counter[tuple[TaskKey, Severity]] = Counter()
    seconds = dict.fromkeys(tasks, 0.0)
    waste = dict.fromkeys(tasks, 0.0)
    for each in snapshot.looping:
        key = snapshot.key(each.run.service, each.run.task_type)
        looping[key, each.severity] += 1
        if each.critical:
            seconds[key] = max(seconds.get(key, 0), each.critical_seconds)
            waste[key] = max(waste.get(key, 0), each.run.stalled_tokens)
    for names, tokens in ended_runaways:
        key = snapshot.key(*names)
        waste[key] = max(waste.get(key, 0), tokens)
    open_runs = dict.fromkeys(tasks, 0) | dict(snapshot.open_runs)
    yield metric("runs_total", "Runs that ended.", _each(tasks, lambda task: task.runs))
    yield metric("runs_flagged_total", "Runs that had a finding.", _each(tasks, lambda task: task.flagged_runs))
    yield metric("runs_open", "Runs that are going now.", _by_task(open_runs))
    yield metric(
        "runs_looping",
        "Open runs with a finding that still holds, by their highest severity.",
        ((key._asdict() | {"severity": level}, looping[key, level]) for key, level in product(tasks, _SEVERITIES)),
    )
    yield metric(
        "critical_run_duration_seconds",
        "The longest time that an open run has gone on taking steps since it became critical.",
        _by_task(seconds),
    )
    yield metric(
        "critical_run_wasted_tokens",
        "The most tokens without progress in one critical run that is open or has just ended.",
        _by_task(waste),
    )
    models = _each(tasks, lambda t: t.model_calls, kind="model")
    tools = _each(tasks, lambda t: t.tool_calls, kind="tool")
    yield metric("steps_total", "Model calls and tool calls, each counted once.", models + tools)


def _findings(tasks: _Tasks) -> Iterator[Metric]:
    total = metric("findings_total", "Findings raised. An escalation counts again, as critical.")
    last = metric("last_finding_timestamp_seconds", "When the latest finding was raised.")
    for (key, task), signal, severity in product(tasks.items(), SIGNALS, _SEVERITIES):
        labels = key._asdict() | {"signal": signal, "severity": severity}
        example = None
        if (signal, severity) in task.latest:
            when, trace_id = task.latest[signal, severity]
            example = Exemplar({"trace_id": trace_hex(trace_id)}, 1, when)
            last.add_sample(last.name, labels, when)
        total.add_sample(f"{total.name}_total", labels, task.findings[signal, severity], exemplar=example)
    yield total
    yield last


def _cost(snapshot: Snapshot) -> Iterator[Metric]:
    tasks = snapshot.tasks
    inputs = _each(tasks, lambda task: task.input_tokens, direction="input")
    outputs = _each(tasks, lambda task: task.output_tokens, direction="output")
    yield metric("tokens_total", "Tokens, cached ones included.", inputs + outputs)
    estimated = _each(tasks, lambda t: t.estimated_tokens)
    wasted = _each(tasks, lambda t: t.wasted_tokens)
    yield metric("estimated_tokens_total", "Tokens that were estimated because a span had no count.", estimated)
    yield metric("wasted_tokens_total", "Tokens that flagged runs spent since their last progress.", wasted)
    yield _ratios(tasks)
    baselines = [({"service": each.service, "task_type": each.label}, each) for each in snapshot.baselines]
    medians = ((labels, each.median) for labels, each in baselines if each.median is not None)
    yield metric("baseline_median_tokens", "The median that runs are held to, once it is ready.", medians)
    runs = ((labels, each.runs) for labels, each in baselines)
    yield metric("baseline_runs", "Clean runs behind the median, up to 400. A runaway counts less.", runs)
    ready = ((labels, float(each.median is not None)) for labels, each in baselines)
    yield metric("baseline_ready", "1 if the median is in use, 0 while it is warming up.", ready)


def _ratios(tasks: _Tasks) -> Metric:
    name = "spinwatch_run_cost_ratio"
    family = Metric(name, "A finished run's tokens over its task type's median.", "histogram")
    for key, task in tasks.items():
        labels = key._asdict()
        count = 0
        for bucket, bound in enumerate((*map(str, counters.RATIO_BUCKETS), "+Inf")):
            count += task.ratios[bucket]
            latest = task.ratio_examples.get(bucket)
            example = Exemplar({"trace_id": trace_hex(latest[1])}, latest[0]) if latest else None
            family.add_sample(f"{name}_bucket", {**labels, "le": bound}, count, exemplar=example)
        family.add_sample(f"{name}_count", labels, count)
        family.add_sample(f"{name}_sum", labels, task.ratio_sum)
    return family


def _gate(tasks: _Tasks) -> Iterator[Metric]:
    yield metric(
        "gate_decisions_total",
        "Decisions of the reflection gate. A late verdict that changes one counts again.",
        (
            (key._asdict() | {"reason": reason}, task.decisions[reason])
            for (key, task), reason in product(tasks.items(), get_args(Reason))
        ),
    )
    withdrawals = _each(tasks, lambda t: t.withdrawals)
    unconfirmed = _each(tasks, lambda t: t.unconfirmed)
    yield metric("gate_withdrawals_total", "Entries that a late verdict overturned.", withdrawals)
    yield metric(
        "unconfirmed_failures_total",
        "Runs with a finding or a failing verdict that nobody independent judged.",
        unconfirmed,
    )


def _guards(tasks: _Tasks) -> Iterator[Metric]:
    rulings: list[Row] = []
    outcomes: list[Row] = []
    for key, task in tasks.items():
        rulings += [(key._asdict() | {"rung": rung}, task.rulings[rung]) for rung in RUNGS]
        for rung, outcome in product(RUNGS[:-1], get_args(Outcome)):
            outcomes.append((key._asdict() | {"rung": rung, "outcome": outcome}, task.outcomes[rung, outcome]))
    yield metric("guard_rulings_total", "Nudges, refused calls and stops.", rulings)
    yield metric("guard_outcomes_total", "Finished runs that were nudged or blocked, by what followed.", outcomes)


def _blind_spots(snapshot: Snapshot) -> Metric:
    """Those of the whole process, such as a sampler, have an empty service, which to Prometheus is none."""
    by_service: defaultdict[str, Counter[str]] = defaultdict(Counter)
    by_service[""].update(snapshot.blind)
    for key, task in snapshot.tasks.items():
        by_service[key.service].update(task.blind)
        by_service[""].subtract(task.blind)
    rows = (
        ({"service": service, "reason": reason}, counts[reason])
        for (service, counts), reason in product(by_service.items(), counters.BLIND_SPOTS)
    )
    return metric("blind_spots_total", "Steps that lacked what a signal needs; samplers that drop spans.", rows)


def _health(snapshot: Snapshot, started: float) -> Iterator[Metric]:
    yield _blind_spots(snapshot)
    drops = _by("reason", counters.DROPS, snapshot.drops)
    yield metric("dropped_total", "Spans and evaluations that were lost before they were judged.", drops)
    evictions = _by("kind", _EVICTIONS, snapshot.evictions)
    yield metric("evictions_total", "Runs, baselines and other state that was let go at a limit.", evictions)
    yield metric("errors_total", "Faults inside Spinwatch.", _by("component", _FAULTS, snapshot.faults))
    yield metric("exported_events_total", "Events handed to an exporter.", _by("exporter", (), snapshot.exported))
    yield metric(
        "export_failures_total",
        "Events that an exporter failed to deliver, or had no room for.",
        (({"exporter": name, "reason": reason}, count) for (name, reason), count in snapshot.export_failures.items()),
    )
    yield metric("duplicate_spans_total", "Spans that were resent or recorded twice.", [({}, snapshot.duplicates)])
    yield metric("queued_spans", "Spans that wait to be judged.", [({}, snapshot.queued)])
    if snapshot.requests:
        rows = (({"transport": way, "outcome": outcome}, count) for (way, outcome), count in snapshot.requests.items())
        yield metric("receiver_requests_total", "OTLP requests, by how the receiver answered.", rows)
    yield metric("start_time_seconds", "When this detector started.", [({}, started)])
    yield metric("build_info", "Spinwatch's version.", [({"version": __version__}, 1)])
