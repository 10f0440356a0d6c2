"""The report for people. Text from spans is only ever printed as plain `Text`, without control characters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from spinwatch.analysis.incidents import Incident
from spinwatch.dialects.remedies import remedy
from spinwatch.engine.publishing import Counters
from spinwatch.model.runs import Redact, RunRecord
from spinwatch.model.spans import trace_hex
from spinwatch.report.prices import Dollars, cost_of
from spinwatch.report.summary import Summary
from spinwatch.settings import Price, Settings
from spinwatch.text.basics import clip, plural, printable

_BARS = "▁▂▃▄▅▆▇█"
_EXCERPT_CHARS = 160
_INCIDENTS_SHOWN = 10
_GAP = "  "
_NARROWEST = 24
STYLES = {"critical": "bold red", "warning": "yellow", "yes": "green", "partly": "yellow", "no": "red"}


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def print_rows(console: Console, rows: Iterable[Sequence[str | Text]]) -> None:
    """Print aligned columns. Only the last wraps, unless that would leave it too narrow."""
    table = [[_styled(cell, is_label=column == 0) for column, cell in enumerate(row)] for row in rows]
    widths = [max(cell.cell_len for cell in column) + len(_GAP) for column in zip(*table, strict=True)][:-1]
    indent = len(_GAP) + sum(widths)
    if console.width - indent < _NARROWEST:
        _print_folded(console, table)
    elif table:
        # Laid out here, since rich's Table takes five times as long, which shows in a scan that flags many runs.
        lines = []
        for *labels, last in table:
            line = Text(_GAP)
            for label, width in zip(labels, widths, strict=True):
                line.append(label).pad_right(width - label.cell_len)
            for part in last.wrap(console, console.width - indent, overflow="fold"):
                line.append(part).rstrip()
                lines.append(line)
                line = Text(" " * indent)
        console.print(Text("\n").join(lines), soft_wrap=True)


def _styled(cell: str | Text, *, is_label: bool) -> Text:
    if isinstance(cell, Text):
        return cell
    return plain(cell, "dim" if is_label else "")


def _print_folded(console: Console, table: Sequence[Sequence[Text]]) -> None:
    grid = Table.grid(*(Column(overflow="fold") for _ in zip(*table, strict=True)), padding=(0, len(_GAP)))
    for row in table:
        grid.add_row(*row)
    console.print(Padding.indent(grid, len(_GAP)))


def sparkline(scores: Sequence[float]) -> str:
    low = min(scores)
    high = max(scores)
    return "".join(_BARS[round((score - low) / (high - low) * 7) if high > low else 3] for score in scores)


def priced(tokens: str, dollars: Dollars | None) -> str:
    return tokens if dollars is None else f"{tokens} ({dollars})"


def cost_line(run: RunRecord, settings: Settings) -> str:
    line = plural(run.tokens.total, "token")
    if run.tokens.estimated:
        line += f" ({run.tokens.estimated:,} estimated)"
    if dollars := cost_of(run.totals.by_model, settings.prices):
        line += f", {dollars}"
    if run.median:
        return f"{line}, {run.cost / run.median:.1f} times the median of {run.median:,.0f}"
    return f"{line}; no median yet"


def gate_line(run: RunRecord) -> str:
    decision = run.decision
    outcome = "admitted" if decision.admitted else f"no entry ({decision.reason})"
    return f"{outcome}: {decision.explanation}"


def print_run(console: Console, run: RunRecord, settings: Settings, redact: Redact) -> None:
    severity = run.peak_severity or "entry"
    heading = plain(severity.upper(), STYLES.get(severity, "cyan")), "  ", plain(run.task_type, "bold")
    console.print(Text.assemble(*heading, plain(f"  trace {trace_hex(run.trace_id)}", "dim")), soft_wrap=True)
    rows = []
    for episode in run.episodes:
        last = episode.last
        evidence = last.evidence
        when = f"since step {evidence.since_step}, raised at step {episode.first.step}"
        rows.append((last.signal, f"{last.summary} ({when})"))
        for name, text in evidence.content.items():
            rows.append((f"  {name}", clip(" ".join(redact(text).split()), _EXCERPT_CHARS)))
        if scores := evidence.facts.get("scores"):
            rows.append(("  scores", f"{sparkline(scores)}  {scores[0]:g} to {scores[-1]:g}"))
    rows += [("spent", f"{plural(run.totals.steps, 'step')}, {cost_line(run, settings)}"), ("gate", gate_line(run))]
    print_rows(console, rows)
    console.print()


def print_summary(console: Console, summary: Summary, counters: Counters, incidents: Sequence[Incident]) -> None:
    if not summary.runs:
        console.print(plain(f"No agent runs: {remedy('no_steps')}. Try spinwatch doctor on the same input."))
        return
    overview = summary.overview()
    _print_incidents(console, incidents, overview.wasted.tokens, summary.prices)
    flagged = summary.flagged
    console.print("Summary", style="bold")
    runs = f"{summary.runs:,}, of which {flagged.total():,} flagged ({flagged['critical']:,} critical)"
    if summary.unseen_runs:
        runs += f" and {summary.unseen_runs:,} could not be checked for repetition"
    tokens = priced(f"{overview.spent.tokens:,}", overview.spent.dollars)
    wasted = priced(f"{overview.wasted.tokens:,}", overview.wasted.dollars)
    rows = [
        ("runs", runs),
        ("tokens", f"{tokens}, of which {wasted} without progress"),
        ("gate", ", ".join(f"{count:,} {reason}" for reason, count in summary.decisions.most_common())),
    ]
    limited = [each for each in summary.coverage(counters) if each.works != "yes" and each.name != "gate"]
    rows += [(each.name, f"{'could not work' if each.works == 'no' else 'limited'}: {each.why}") for each in limited]
    print_rows(console, [*rows, *(("note", note) for note in summary.notes(counters))])


def _print_incidents(console: Console, incidents: Sequence[Incident], wasted: int, prices: Mapping[str, Price]) -> None:
    """Those of two runs or more, and a line for what is left of the wasted tokens."""
    shown = [each for each in incidents if each.runs > 1][:_INCIDENTS_SHOWN]
    if not shown:
        return
    rows = [
        (priced(plural(each.wasted_tokens, "token"), cost_of(each.wasted_by_model, prices)), each.sentence)
        for each in shown
    ]
    if rest := wasted - sum(each.wasted_tokens for each in shown):
        rows.append((plural(rest, "token"), "in single runs and smaller incidents; --html lists every symptom"))
    console.print("Incidents", style="bold")
    print_rows(console, rows)
    console.print()
