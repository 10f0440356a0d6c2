"""`spinwatch reflections`"""

from __future__ import annotations

import json
import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from spinwatch.cli.common import AsJson, Config, StateDir, StoreUrl, print_json, results, say
from spinwatch.cli.reflection_lists import Scope, groups, lessons, open_workflow, pending
from spinwatch.errors import UserError
from spinwatch.formats.tables import read_json
from spinwatch.model.events import HANDOFF, REFLECTION_ENTRY
from spinwatch.reflections.assessment import RecordError, assess_reflection
from spinwatch.reflections.records import Record, find
from spinwatch.report.terminal import print_rows

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Turn confirmed failures into reviewed lessons.")
for command in (pending, groups, lessons):
    app.command()(command)

File = Annotated[Path, typer.Argument(metavar="FILE", help="A record as JSON, or - for stdin.")]
RecordId = Annotated[str, typer.Argument(metavar="RECORD")]
Reviewer = Annotated[str, typer.Option(metavar="NAME", help="Who decides.")]
Why = Annotated[str, typer.Option(metavar="TEXT", help="Why.")]
_SHORT_ID = 10


@app.command("list")
def list_entries(
    as_json: AsJson = False, state_dir: StateDir = None, store: StoreUrl = None, config: Config = None
) -> None:
    """List the store's entries and handoffs, and the records made from them."""
    stored = open_workflow(state_dir, store, config).read()
    rows = []
    for key, event in stored.events.items():
        if event["event"] not in (REFLECTION_ENTRY, HANDOFF):
            continue
        kind = "withdrawn" if key in stored.withdrawn else event["event"].rpartition(".")[2]
        records = [_summary(each) for each in stored.records.values() if each.entry["id"] == key]
        if as_json:
            print_json({**event, "withdrawn": key in stored.withdrawn, "records": records})
        rows.append(
            (key[:_SHORT_ID], kind, event["time"][:10], event["scope"], event.get("symptom") or event["explanation"])
        )
        rows += [
            (f"  {each['id']}", each["state"], "", "", each["status"] if each["state"] == "open" else "")
            for each in records
        ]
    if not rows:
        say("the store has no entries yet")
    elif not as_json:
        print_rows(results(), rows)


@app.command()
def show(
    item: Annotated[str, typer.Argument(metavar="ID")],
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """Print an entry, a handoff, or a record with its history, as JSON."""
    stored = open_workflow(state_dir, store, config).read()
    found: Any = find({**stored.events, **stored.records}, item, "entry, handoff or record")
    if isinstance(found, Record):
        assessment = asdict(found.assessment)
        if found.withdrawn:
            assessment["next_action"] = "none: a later verdict has withdrawn its entry"
        _print({**found.content, "state": found.state, "assessment": assessment, "history": found.history})
    else:
        _print({**found, "withdrawn": found["id"] in stored.withdrawn})


@app.command()
def start(
    entry: Annotated[str, typer.Argument(metavar="ENTRY")],
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """Start a record from an entry, or from the latest with a fingerprint, and print it for you to complete."""
    record = open_workflow(state_dir, store, config).start(entry)
    _print(record.content)
    if record.content["trace"]["observation_status"] == "stale":
        say(
            "the run is older than gate.max_age_seconds, so its observation is stale; "
            'reproduce the failure, and then set trace.observation_status to "current"'
        )
    say(f"started {record.id}; complete its reflection, then run: spinwatch reflections save FILE")


@app.command()
def assess(file: File, as_json: AsJson = False) -> None:
    """Say how far the record in a file has come, and what is next. For a stored record, use show."""
    try:
        found = asdict(assess_reflection(read_json(file)))
    except RecordError as error:
        raise UserError(f"{file}: {error}") from None
    if as_json:
        print_json(found)
    else:
        print_rows(results(), found.items())


@app.command()
def save(file: File, state_dir: StateDir = None, store: StoreUrl = None, config: Config = None) -> None:
    """Store an edited record. After a change, its check counts as not run."""
    _report(open_workflow(state_dir, store, config).revise(read_json(file)))


@app.command()
def check(
    record: RecordId,
    outcome: Annotated[Literal["passed", "failed"], typer.Argument(metavar="RESULT")],
    note: Annotated[str, typer.Option(metavar="TEXT", help="What was run, and what it showed.")] = "",
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """Store the result of a record's falsifiable check."""
    _report(open_workflow(state_dir, store, config).check(record, passed=outcome == "passed", note=note))


@app.command()
def accept(
    record: RecordId,
    reviewer: Reviewer,
    expires: Annotated[
        datetime, typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="Its last day, in UTC.")
    ],
    rollback: Annotated[str, typer.Option(metavar="TEXT", help="How to undo the change.")],
    seen: Annotated[str, typer.Option(metavar="R1,R2", help="Lessons in force that you checked for conflict.")] = "",
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """Accept an eligible record as a lesson, after seeing those in force for its scope."""
    workflow = open_workflow(state_dir, store, config)
    checked = seen.replace(",", " ").split()
    stored = workflow.read()
    scope = workflow.acceptable(stored, record, reviewer, expires.date(), rollback).entry["scope"]
    in_force = stored.lessons(scope)
    say(f"lessons in force for {scope}:{'' if in_force else ' none'}")
    for each in in_force:
        say(f"  {each.id}, until {each.lesson['expires']}: {each.content['reflection']['proposed_change']}")
    if any(each.id not in checked for each in in_force):
        checked = [each.id for each in in_force]
        if not (sys.stdin.isatty() and typer.confirm("Is it free of conflict with these?", err=True)):
            raise UserError(f"not accepted; if it conflicts with none of them, add --seen {','.join(checked)}")
    _report(workflow.accept(record, reviewer, expires.date(), rollback, checked))


@app.command()
def decline(
    record: RecordId,
    reviewer: Reviewer,
    reason: Why,
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """Close a record without a lesson."""
    _report(open_workflow(state_dir, store, config).decline(record, reviewer, reason))


@app.command()
def revoke(
    record: RecordId,
    reviewer: Reviewer,
    reason: Why,
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """Take back an accepted lesson."""
    revoked = open_workflow(state_dir, store, config).revoke(record, reviewer, reason)
    print_rows(results(), [(revoked.id, "revoked"), ("to roll back", revoked.history[-2]["rollback"])])


@app.command()
def export(scope: Scope = None, state_dir: StateDir = None, store: StoreUrl = None, config: Config = None) -> None:
    """Print the lessons in force as JSON Lines. Applying them is up to you."""
    for record in open_workflow(state_dir, store, config).lessons(scope):
        print_json(record.lesson)


def _summary(record: Record) -> dict[str, str]:
    return {"id": record.id, "state": record.state, "status": record.assessment.status}


def _report(record: Record) -> None:
    rows = asdict(record.assessment).items() if record.state == "open" else ()
    print_rows(results(), [(record.id, record.state), *rows])


def _print(value: Any) -> None:
    sys.stdout.write(json.dumps(value, indent=2) + "\n")
