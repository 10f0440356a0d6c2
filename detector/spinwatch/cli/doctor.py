"""`spinwatch doctor`"""

from __future__ import annotations

from collections import Counter

import msgspec

from spinwatch.cli.common import AsJson, Config, Inputs, load_settings, print_json, read_inputs, results
from spinwatch.dialects.remedies import remedy
from spinwatch.report.summary import Summary
from spinwatch.report.terminal import STYLES, plain, print_rows
from spinwatch.scan.replay import Replay
from spinwatch.text.basics import plural

_TASK_TYPES_SHOWN = 5


def doctor(files: Inputs, as_json: AsJson = False, config: Config = None) -> None:
    """Say which dialect your telemetry is in, which signals can work on it, and what to switch on."""
    settings = load_settings(config)
    summary = Summary(settings)
    with read_inputs(files, settings) as (sorter, _):
        replay = Replay(sorter, settings)
        for run in replay:
            summary.add(run)
    counters = replay.engine.counters
    runs_by_task_type: Counter[str] = Counter()
    for key, task in counters.tasks.items():
        runs_by_task_type[key.task_type] += task.runs
    task_types = +runs_by_task_type
    abilities = summary.coverage(counters) if summary.runs else []
    notes = summary.notes(counters) if summary.runs else [remedy("no_steps")]
    notes += [
        f"the setting tasks.{name} matches no task type here"
        for name in settings.tasks
        if name not in runs_by_task_type
    ]
    if as_json:
        found = {"spans": replay.spans, "runs": summary.runs, "dialects": counters.dialects, "task_types": task_types}
        print_json({**found, "signals": msgspec.to_builtins(abilities), "notes": notes})
        return
    console = results()
    console.print("Found", style="bold")
    rows = [
        ("spans", f"{replay.spans:,}, making {plural(counters.steps, 'step')} in {plural(summary.runs, 'run')}"),
        ("dialect", ", ".join(name for name, _ in counters.dialects.most_common()) or "none"),
        (
            "task types",
            ", ".join(f"{name} ({runs:,})" for name, runs in task_types.most_common(_TASK_TYPES_SHOWN)) or "none",
        ),
    ]
    print_rows(console, [*rows, *(("note", note) for note in notes)])
    if abilities:
        console.print("\nCan work", style="bold")
        print_rows(console, ((each.name, plain(each.works, STYLES[each.works]), each.why) for each in abilities))
