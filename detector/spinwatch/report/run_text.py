"""The live view's answers, as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.text import Text

from spinwatch.report.prices import Dollars
from spinwatch.report.terminal import STYLES, plain, print_rows
from spinwatch.text.basics import plural

Json = Mapping[str, Any]


def print_listing(console: Console, listing: Json) -> None:
    console.print(f"Looping now: {listing['looping_count']:,}", style="bold")
    for run in listing["looping"]:
        _print_entry(console, run)
    if listing["next_skip"]:
        console.print(plain(f"\nMore: --skip {listing['next_skip']}", "dim"))
    if listing["others"]:
        console.print("\nOther runs of this trace", style="bold")
    for run in listing["others"]:
        _print_entry(console, run)
    console.print("\nHistory" if listing["history"] else "\nHistory: none", style="bold")
    for run in listing["history"]:
        _print_entry(console, run)
    if listing["next_after"]:
        console.print(plain(f"\nMore: --after {listing['next_after']}", "dim"))


def print_run(console: Console, run: Json) -> None:
    _print_heading(console, run)
    rows = [*_findings(run), ("spent", _spent(run)), ("owner", _owner(run))]
    rows.append(("time", f"{run['started']} to {run['last_step']}"))
    rows.append(("steps", f"{''.join(map(_mark, run['timeline']))}  (. model call, + tool call, R repeat)"))
    if gate := run["gate"]:
        rows.append(("gate", f"{gate['reason']}: {gate['explanation']}"))
    rows.append(("stop", run["stopping"]))
    for action in run["actions"]:
        note = f": {action['note']}" if action["note"] else ""
        rows.append(("action", f"{action['time']} {action['action']} by {action['by']}{note}"))
    print_rows(console, [(plain(name, "dim"), text) for name, text in rows])


def _print_entry(console: Console, run: Json) -> None:
    console.print()
    _print_heading(console, run)
    for line in (run["summary"], f"{_spent(run)}; last step {run['last_step']}", _owner(run)):
        if line:
            console.print(plain(f"  {line}"), soft_wrap=True)


def _print_heading(console: Console, run: Json) -> None:
    severity = run["severity"] or "no finding"
    state = ", ".join(filter(None, [run["state"].replace("_", " "), run["status"]]))
    parts = [
        plain(severity.upper(), STYLES.get(severity, "dim")),
        plain(run["task_type"], "bold"),
        plain(run["id"]),
        plain(state, "dim"),
    ]
    console.print(Text("  ").join(parts), soft_wrap=True)


def _findings(run: Json) -> Iterator[tuple[str, str]]:
    for finding in run["findings"]:
        yield finding["signal"], f"{finding['summary']} (raised at step {finding['raised_at_step']})"
        for name, text in finding.get("content", {}).items():
            yield "", f"{name}: {text}"


def _spent(run: Json) -> str:
    spent = f"{plural(run['steps'], 'step')}, {plural(run['tokens'], 'token')}"
    return spent if run["usd"] is None else f"{spent}, {Dollars(run['usd'], run['usd_complete'])}"


def _owner(run: Json) -> str:
    instance = f" on {run['instance']}" if run["instance"] else ""
    conversation = f", conversation {run['conversation']}" if run["conversation"] else ""
    return f"{run['service']}{instance}{conversation}"


def _mark(step: Json) -> str:
    if step["repeat_weight"]:
        return "R"
    return "+" if step["tool"] else "."
