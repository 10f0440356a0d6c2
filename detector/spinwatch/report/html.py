"""The report as one self-contained page. It has no script, and the template escapes every value."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from spinwatch.analysis.incidents import Incident
from spinwatch.engine.counters import Counters
from spinwatch.engine.history import HistoryStep
from spinwatch.engine.report import RunReport
from spinwatch.model.spans import trace_hex
from spinwatch.report import charts
from spinwatch.report.summary import Summary
from spinwatch.report.terminal import cost_line, gate_line
from spinwatch.settings import Content
from spinwatch.signals.base import Score
from spinwatch.text.basics import printable
from spinwatch.text.redaction import Redactor

_SHOWN_CHARS = 240
# More than is shown, so that a secret at the cut is still recognised.
HISTORY_CHARS = 3 * _SHOWN_CHARS
_RUNS = 200
_INCIDENTS = 20
_SCORE_CHARTS = 3


class HtmlReport:
    """Keeps the most wasteful of a scan's flagged runs, and renders the page."""

    def __init__(self, content: Content) -> None:
        # A page gets passed around, so secrets are taken out.
        self._redact = Redactor(Content(max_chars=_SHOWN_CHARS, redact=content.redact))
        self._worst: list[tuple[int, int, RunReport]] = []
        self._flagged = 0

    def add(self, run: RunReport) -> None:
        if run.findings:
            self._flagged += 1
            push = heapq.heappush if len(self._worst) < _RUNS else heapq.heappushpop
            push(self._worst, (run.wasted_tokens, -self._flagged, run))

    def render(self, summary: Summary, counters: Counters, incidents: Sequence[Incident]) -> str:
        from jinja2 import Environment, PackageLoader, StrictUndefined  # noqa: PLC0415 - only for --html

        environment = Environment(
            loader=PackageLoader("spinwatch.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=lambda value: printable(value, lines=True) if type(value) is str else value,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"count": "{:,}".format, "excerpt": self._redact, "hex": trace_hex}
        runs = [run for _, _, run in sorted(self._worst, reverse=True)]
        return environment.get_template("page.html").render(
            summary=summary,
            abilities=[each for each in summary.abilities(counters) if each.works != "yes"] if summary.runs else [],
            notes=summary.notes(counters),
            incidents=incidents[:_INCIDENTS],
            shown={run.trace_id for run in runs},
            cards=map(_card, runs),
            left_out=self._flagged - len(runs),
            box=charts,
        )


def _card(run: RunReport) -> dict[str, Any]:
    steps = run.history
    return {
        "run": run,
        "severity": run.peak_severity,
        "alarms": {finding.step: finding for finding in run.findings},
        "steps": steps,
        "charts": [*_token_chart(run, steps), *_score_charts(steps)],
        "cost": cost_line(run),
        "gate": gate_line(run),
    }


def _token_chart(run: RunReport, steps: Sequence[HistoryStep]) -> Iterator[charts.Chart]:
    if not (steps and run.tokens.total):
        return
    levels = [(run.median, f"median {charts.short(run.median)}")] if run.median else []
    multiple = run.settings.cost.multiple
    if run.median and run.tokens.total > run.median * multiple / 2:
        levels.append((run.median * multiple, f"{multiple:g} × median"))
    title = "Cumulative tokens" + ("" if run.median else " (no median yet)")
    yield charts.chart(title, [(step.number, step.tokens) for step in steps], levels, unit="step", from_zero=True)


def _plotted(score: Score) -> float:
    """A verdict with no score is drawn as 1 or 0."""
    return float(bool(score.passed)) if score.evaluation.score is None else score.evaluation.score


def _score_charts(steps: Sequence[HistoryStep]) -> Iterator[charts.Chart]:
    series: defaultdict[str, list[Score]] = defaultdict(list)
    for score in (each for step in steps for each in step.scores):
        if score.evaluation.score is not None or score.passed is not None:
            series[score.evaluation.name].append(score)
    for name, rounds in sorted(series.items(), key=lambda item: -len(item[1]))[:_SCORE_CHARTS]:
        scores = [_plotted(each) for each in rounds]
        mark = rounds[-1].evaluation.pass_mark
        levels = [] if mark is None else [(mark, f"pass mark {mark:g}")]
        title = f"Scores of {name}" + (" (no pass mark known)" if mark is None else "")
        yield charts.chart(title, list(enumerate(scores, 1)), levels, unit="round", from_zero=False)
