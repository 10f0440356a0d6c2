"""The live view's answers, as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.text import Text

from spinwatch.report.card import ACTION_TEXTS
from spinwatch.report.overview import place_of, trend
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
    over = "" if listing["history_count_is_exact"] else "over "
    console.print(f"\nHistory: {over}{listing['history_count']:,}", style="bold")
    _print_entries(console, listing["history"], now)
    if listing["next_after"]:
        console.print(plain(f"\nFor more, add --after {listing['next_after']}", "dim"))


def print_overview(console: Console, overview: Json, limit: int) -> None:
    wasted = priced(plural(overview["wasted_tokens"], "token"), _dollars(overview, "wasted_usd"))
    runs = plural(overview["flagged_runs"], "flagged run")
    console.print(plain(f"Since {moment(_seconds(overview['since']))}: {wasted} without progress, in {runs}", "bold"))
    rows = []
    for each in overview["incidents"][:limit]:
        facts = [
            plural(each["runs"], "run"),
            trend(each["wasted_tokens"], each["previous_wasted_tokens"]),
            each["lesson"] and f"lesson {each['lesson']}",
        ]
        words = f"{each['title']}, in {place_of(each['service'], each['task_types'])}: {', '.join(filter(None, facts))}"
        rows.append((each["fingerprint"], priced(f"{each['wasted_tokens']:,}", _dollars(each, "wasted_usd")), words))
    if rest := overview["incidents"][limit:]:
        tokens = sum(each["wasted_tokens"] for each in rest)
        rows.append(("", f"{tokens:,}", f"{plural(len(rest), 'more symptom')}; raise --limit to see them"))
    print_rows(console, rows)
    if rows:
        console.print(plain("\nFor a symptom's runs: spinwatch runs list FINGERPRINT", "dim"))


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
    rows += _review(run)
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


def _review(run: Json) -> Iterator[tuple[str, str]]:
    for verdict in run["verdicts"]:
        who = verdict["evaluator_id"] or verdict["evaluator_model"] or "an unnamed evaluator"
        yield "verdict", f"{moment(_seconds(verdict['time']))}, {verdict['name']}: {verdict['verdict']}, by {who}"
    for entry in run["entries"]:
        states = [f"record {each['id']} is {each['state']}" for each in entry["records"]]
        if entry["withdrawn"]:
            states.append(f"withdrawn: {entry['withdrawn']}")
        yield "entry", "; ".join([entry["id"], *states])
    for lesson in run["lessons"]:
        yield "lesson", lesson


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
