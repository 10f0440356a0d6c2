"""`spinwatch scan`"""

from __future__ import annotations

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from spinwatch.analysis.incidents import Incidents
from spinwatch.cli.common import (
    AsJson,
    Config,
    Inputs,
    StoreUrl,
    load_settings,
    open_output,
    print_json,
    read_inputs,
    results,
    say,
)
from spinwatch.engine.baselines import Buckets, Key
from spinwatch.errors import UserError
from spinwatch.model.events import Event
from spinwatch.model.findings import Severity
from spinwatch.report import terminal
from spinwatch.report.html import TRANSCRIPT_CHARS, HtmlReport
from spinwatch.report.json_lines import run_to_dict
from spinwatch.report.summary import Summary
from spinwatch.scan.replay import Replay
from spinwatch.settings import Settings
from spinwatch.storage import open_store
from spinwatch.text.basics import plural
from spinwatch.text.redaction import Redactor


def scan(
    files: Inputs,
    as_json: AsJson = False,
    events: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the events here, as JSON Lines.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained report page.")] = None,
    fail_on: Annotated[Severity | None, typer.Option(help="Exit with 1 if a finding is this severe.")] = None,
    state_dir: Annotated[
        Path | None,
        typer.Option("--state-dir", metavar="DIR", help="Start from the baselines here. Nothing is written."),
    ] = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """Find loops in saved traces.

    Reads OTLP as JSON, JSON Lines or protobuf, the exports of Jaeger, Phoenix, Langfuse and MLflow,
    and flat lists of spans, gzipped or not. Give log files beside their trace files.
    """
    settings = load_settings(config)
    baselines = _stored_baselines(state_dir, store)
    console = results()
    summary = Summary(settings)
    redact = Redactor(settings.content)
    incidents = Incidents(redact)
    page = HtmlReport(settings)
    with read_inputs(files, settings) as (sorter, bar), ExitStack() as outputs:
        event_file, html_file = (path and outputs.enter_context(open_output(path, files)) for path in (events, html))

        def emit(event: Event) -> None:
            if event_file:
                event_file.write(json.dumps(event.to_dict()) + "\n")

        replay = Replay(
            sorter, settings, emit=emit, baselines=baselines, transcript_chars=TRANSCRIPT_CHARS if html else 0
        )
        task = bar.add_task("judging", total=sorter.spans)
        for run in replay:
            bar.update(task, completed=replay.spans)
            summary.add(run)
            if html or not as_json:
                incidents.add(run)
            if html:
                page.add(run)
            if as_json:
                print_json(run_to_dict(run, replay.engine.events, settings))
            elif run.findings or run.decision.admitted:
                terminal.print_run(console, run, settings, redact)
        counters = replay.engine.counters
        groups = incidents.grouped()
        if html_file:
            html_file.write(page.render(summary, counters, groups))
    if not as_json:
        terminal.print_summary(console, summary, counters, groups)
    elif not summary.runs:
        say("no agent runs in the input; try spinwatch doctor")
    elif summary.unseen_runs:
        say(f"{plural(summary.unseen_runs, 'run')} could not be checked for repetition; try spinwatch doctor")
    if as_json and (unmatched := counters.drops["unmatched_evaluation"]):
        say(f"{plural(unmatched, 'evaluation')} named no run in the input")
    if fail_on and (summary.flagged["critical"] or summary.flagged[fail_on]):
        raise typer.Exit(1)


def _stored_baselines(folder: Path | None, url: str | None) -> dict[Key, Buckets]:
    """Only a flag counts, so that the same input gives the same result."""
    store = open_store(Settings(state_dir=str(folder or ""), store=url).checked(), "command")
    if store is None:
        return {}
    with store.read() as tx:
        baselines = tx.baselines.all()
    if not baselines:
        raise UserError(
            f"{store.name}: has no baselines; spinwatch calibrate writes them, and so does a running detector"
        )
    return baselines
