"""The live view's answers, as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.text import Text

from spinwatch.report.card import ACTION_TEXTS
from spinwatch.report.prices import Dollars
from spinwatch.report.templating import ago, moment
from spinwatch.report.terminal import STYLES, plain, priced, print_rows, sparkline
from spinwatch.text.basics import plural

Json = Mapping[str, Any]


def print_listing(console: Console, listing: Json, now: float) -> None:
    console.print(f"Looping now: {listing['looping_count']:,}", style="bold")
    _print_entries(console, listing["looping"], now)
    if listing["next_skip"]:
        console.print(plain(f"\nFor more, add --skip {listing['next_skip']}", "dim"))
    if listing["others"]:
        console.print("\nOther runs of this trace", style="bold")
        _print_entries(console, listing["others"], now)
    console.print("\nHistory" if listing["history"] else "\nHistory: none", style="bold")
    _print_entries(console, listing["history"], now)
    if listing["next_after"]:
        console.print(plain(f"\nFor more, add --after {listing['next_after']}", "dim"))


def print_run(console: Console, run: Json, link: str, now: float) -> None:
    _print_heading(console, run)
    rows = [
        *_findings(run),
        ("spent", _spent(run)),
        ("owner", _owner(run)),
        ("time", f"started {moment(_seconds(run['started']))}, last step {ago(now - _seconds(run['last_step']))}"),
        ("steps", "".join(_marks(run["timeline"]))),
        ("", "(. model call, + tool call, R repeat)"),
        *_scores(run["scores"]),
    ]
    if gate := run["gate"]:
        rows.append(("gate", f"{gate['reason']}: {gate['explanation']}"))
    rows.append(("stop", run["stopping"]))
    for action in run["actions"]:
        done = f"{action['by']} {ACTION_TEXTS.get(action['action'], action['action'])}"
        note = f": {action['note']}" if action["note"] else ""
        rows.append(("action", f"{moment(_seconds(action['time']))}, {done}{note}"))
    print_rows(console, [(plain(name, "dim"), text) for name, text in rows])
    # On a line of its own, since a link that is wrapped cannot be followed.
    console.print(plain(f"  {link}"), soft_wrap=True)


def _print_entries(console: Console, runs: Sequence[Json], now: float) -> None:
    for run in runs:
        console.print()
        _print_heading(console, run)
        last_step = f"last step {ago(now - _seconds(run['last_step']))}"
        for line in (run["summary"], _spent(run), f"{_owner(run)}; {last_step}"):
            if line:
                console.print(plain(f"  {line}"), soft_wrap=True)


def _print_heading(console: Console, run: Json) -> None:
    severity = run["severity"] or "no finding"
    state = ", ".join(filter(None, [run["state_text"], run["status"]]))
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


def _scores(scores: Sequence[Json]) -> Iterator[tuple[str, str]]:
    by_name: dict[str, list[float]] = {}
    for each in scores:
        if each["score"] is not None:
            by_name.setdefault(each["name"], []).append(each["score"])
    for name, values in by_name.items():
        yield "scores", f"{name}  {sparkline(values)}  {values[0]:g} to {values[-1]:g}"


def _spent(run: Json) -> str:
    tokens = priced(plural(run["tokens"], "token"), _dollars(run, "usd"))
    spent = f"{plural(run['steps'], 'step')}, {tokens}"
    if not run["wasted_tokens"]:
        return spent
    wasted = priced(f"{run['wasted_tokens']:,}", _dollars(run, "wasted_usd"))
    return f"{spent}, of which {wasted} without progress"


def _dollars(run: Json, name: str) -> Dollars | None:
    return None if run[name] is None else Dollars(run[name], run["usd_complete"])


def _owner(run: Json) -> str:
    instance = f" on {run['instance']}" if run["instance"] else ""
    conversation = f", conversation {run['conversation']}" if run["conversation"] else ""
    return f"{run['service']}{instance}{conversation}"


def _marks(steps: Sequence[Json]) -> Iterator[str]:
    for before, step in zip([None, *steps], steps, strict=False):
        if before is not None and step["number"] > before["number"] + 1:
            yield f" ({plural(step['number'] - before['number'] - 1, 'step')} left out) "
        if step["repeat_weight"]:
            yield "R"
        else:
            yield "+" if step["tool"] else "."


def _seconds(iso_time: str) -> float:
    return datetime.fromisoformat(iso_time).timestamp()
