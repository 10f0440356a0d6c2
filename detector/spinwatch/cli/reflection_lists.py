"""`spinwatch reflections pending`, `groups` and `lessons`: what to judge, what to work on, and what came of it."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from spinwatch.analysis.intervals import difference, wilson
from spinwatch.cli.common import AsJson, Config, StateDir, StoreUrl, load_settings, print_json, results, say
from spinwatch.model.actions import RunId
from spinwatch.model.events import iso_time
from spinwatch.model.findings import leading
from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import trace_hex
from spinwatch.reflections.effect import Effect, Occurrence
from spinwatch.reflections.groups import groups_of
from spinwatch.reflections.workflow import Workflow
from spinwatch.report.prices import cost_of
from spinwatch.report.terminal import print_rows
from spinwatch.settings import Settings
from spinwatch.storage import existing_store
from spinwatch.storage.query import Query
from spinwatch.text.basics import plural

Scope = Annotated[str | None, typer.Option(metavar="SERVICE/TASK", help="Only this scope.")]

_CAVEAT = "this is no controlled comparison: whatever else changed at the time counts too; see spinwatch compare"


def open_workflow(state_dir: Path | None, store: str | None, config: Path | None) -> Workflow:
    settings = load_settings(config, state_dir=state_dir, store=store)
    return Workflow(existing_store(settings), settings=settings)


def pending(
    task_type: Annotated[str | None, typer.Option(metavar="NAME", help="Only this task type.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=30_000, metavar="N", help="At most this many.")] = 50,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """List the flagged and self-judged failed runs whose last work has no independent verdict, most tokens first."""
    settings = load_settings(config, state_dir=state_dir, store=store)
    with existing_store(settings).read() as tx:
        page = tx.lists.page(Query(only="pending", sort="tokens", task_type=task_type, limit=limit))
    runs = page.runs
    listed = [_pending_run(run, settings) for run in runs]
    if as_json:
        for run in listed:
            print_json(run)
    else:
        print_rows(results(), [row for run in listed for row in _pending_rows(run)])
    if not runs:
        say("no run waits for a verdict")
    elif not as_json:
        say("give each its verdict with: spinwatch verdict TRACE_ID --fail (or --pass) --by NAME --type human")
    if page.next is not None:
        say(f"more than these {limit:,} runs wait; raise --limit to see them")


def groups(
    scope: Scope = None,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """List the standing entries by fingerprint, the largest group first. Each group is one piece of work."""
    stored = open_workflow(state_dir, store, config).read()
    found = [group for group in groups_of(stored) if scope in (None, group.scope)]
    rows = []
    for group in found:
        records = [{"id": record.id, "state": record.state} for record in group.records]
        if as_json:
            names = {"fingerprint": group.fingerprint, "scope": group.scope, "symptom": group.latest["symptom"]}
            totals = {"count": len(group.entries), "tokens": group.tokens, "latest": group.latest["time"]}
            print_json({**names, **totals, "entries": [each["id"] for each in group.entries], "records": records})
        work = ", ".join(f"{each['id']} {each['state']}" for each in records) or "no record yet"
        size = f"{plural(len(group.entries), 'failure')}, {plural(group.tokens, 'token')}"
        rows.append((group.fingerprint, f"{group.scope}: {size}, the last on {group.latest['time'][:10]}; {work}"))
        rows.append(("", group.latest["symptom"]))
    if not found:
        say("no entry stands")
    elif not as_json:
        print_rows(results(), rows)
        say("work on one with: spinwatch reflections start FINGERPRINT")


def lessons(
    scope: Scope = None,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """List the lessons in force, with how often each one's symptom occurred before and after it was accepted."""
    workflow = open_workflow(state_dir, store, config)
    in_force = workflow.lessons(scope)
    rows = []
    for record in in_force:
        lesson = record.lesson
        effect = workflow.effect(record)
        if as_json:
            rates = {"before": _rate(effect.before), "after": _rate(effect.after), "change": _change(effect)}
            print_json({**lesson, **rates, "controlled": False})
        rows += [
            (record.id, f"{lesson['scope']}, until {lesson['expires']}: {lesson['reflection']['proposed_change']}"),
            ("  symptom", lesson["reflection"]["symptom"]),
            ("  before", _rate_in_words(effect.before)),
            ("  after", _rate_in_words(effect.after)),
        ]
        if change := _change(effect):
            points, low, high = (f"{100 * each:+.1f}" for each in (change["difference"], *change["interval"]))
            rows.append(("  change", f"{points} points (95% interval {low} to {high})"))
    if not as_json:
        print_rows(results(), rows)
    say(_CAVEAT if in_force else "no lesson is in force")


def _pending_run(run: RunRecord, settings: Settings) -> dict[str, Any]:
    suspicions = [f"{each.evaluation.name} failed, but {each.why}" for each in run.verdicts if not each.passed][-1:]
    if run.decision.reason == "stale":
        suspicions = [run.decision.explanation]
    if run.findings:
        suspicions.append(leading([each.last for each in run.episodes] or run.findings).summary)
    dollars = cost_of(run.totals.by_model, settings.prices)
    return {
        "run": str(RunId(run.trace_id, run.job_id)),
        "trace_id": trace_hex(run.trace_id),
        "scope": run.scope,
        "task_type": run.task_type,
        "conversation": run.conversation,
        "ended": iso_time(run.end),
        "finished": run.finished,
        "tokens": run.totals.tokens.total,
        "usd": dollars and dollars.usd,
        "usd_complete": dollars and dollars.complete,
        "dollars": dollars and str(dollars),
        "reason": run.decision.reason,
        "why": "; ".join(suspicions),
    }


def _pending_rows(run: dict[str, Any]) -> list[tuple[str, str]]:
    facts = [run["scope"], plural(run["tokens"], "token"), run["dollars"], run["ended"][:10]]
    if not run["finished"]:
        facts.append("not seen to finish")
    return [(run["run"], ", ".join(filter(None, facts))), ("", run["why"])]


def _rate(counts: Occurrence) -> dict[str, Any]:
    if not counts.runs:
        return {**asdict(counts), "rate": None, "interval": None}
    rate = counts.with_symptom / counts.runs
    return {**asdict(counts), "rate": rate, "interval": wilson(counts.with_symptom, counts.runs)}


def _rate_in_words(counts: Occurrence) -> str:
    if not counts.runs:
        return "no run in the history could show it"
    rate = _rate(counts)
    low, high = rate["interval"]
    share = f"{rate['rate']:.1%}, 95% interval {low:.1%} to {high:.1%}"
    return f"in {counts.with_symptom:,} of {plural(counts.runs, 'run')} ({share})"


def _change(effect: Effect) -> dict[str, Any] | None:
    before = effect.before
    after = effect.after
    if not (before.runs and after.runs):
        return None
    interval = difference((before.with_symptom, before.runs), (after.with_symptom, after.runs))
    return {"difference": _rate(after)["rate"] - _rate(before)["rate"], "interval": interval}
