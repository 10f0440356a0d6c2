"""A scan's report as one self-contained page."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from msgspec import Struct

from spinwatch.analysis.incidents import Incident
from spinwatch.engine.publishing import Counters
from spinwatch.model.runs import RunRecord
from spinwatch.model.timeline import TimelineScore, TranscriptStep
from spinwatch.report.card import Card
from spinwatch.report.summary import Summary
from spinwatch.report.templating import render
from spinwatch.settings import Content, Settings
from spinwatch.text.basics import clip
from spinwatch.text.redaction import Redactor

_EXCERPT_CHARS = 240
_FULL_CHARS = 20_000
# More than is shown, so that a secret at the cut is still recognised.
TRANSCRIPT_CHARS = _FULL_CHARS + 500
# Of full texts in all, which go to the most wasteful runs first. With more, a browser is slow to open the page.
_PAGE_CHARS = 10_000_000
_RUNS = 200
_INCIDENTS = 20


class StepText(Struct, frozen=True):
    """A step's arguments or its result."""

    excerpt: str
    # The whole text, if it is longer and the page has room for it.
    full: str | None = None
    # Instead of that, an earlier step that had the same text.
    same_as: int | None = None


class Section(Struct, frozen=True, kw_only=True):
    """One run's section of the page."""

    card: Card
    steps: Sequence[TranscriptStep]
    scores: Sequence[TimelineScore]
    # For each step, its arguments and its result.
    texts: Sequence[tuple[StepText, StepText]]
    trace_url: str | None


class HtmlReport:
    """Keeps the most wasteful of a scan's flagged runs, and renders the page."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        content = settings.content
        # A page gets passed around, so secrets are taken out.
        self._excerpt = Redactor(Content(max_chars=_EXCERPT_CHARS, redact=content.redact))
        self._full = Redactor(Content(max_chars=_FULL_CHARS, redact=content.redact))
        self._worst: list[tuple[int, int, RunRecord]] = []
        self._flagged = 0
        self._room = _PAGE_CHARS

    def add(self, run: RunRecord) -> None:
        if run.findings:
            self._flagged += 1
            push = heapq.heappush if len(self._worst) < _RUNS else heapq.heappushpop
            push(self._worst, (run.totals.wasted_tokens, -self._flagged, run))

    def render(self, summary: Summary, counters: Counters, incidents: Sequence[Incident]) -> str:
        runs = [run for _, _, run in sorted(self._worst, reverse=True)]
        sections = [self._section(run) for run in runs]
        return render(
            "scan.html",
            summary=summary,
            abilities=[each for each in summary.coverage(counters) if each.works != "yes"] if summary.runs else [],
            notes=summary.notes(counters),
            incidents=incidents[:_INCIDENTS],
            shown={run.trace_id: run.id for run in reversed(runs)},
            sections=sections,
            left_out=self._flagged - len(runs),
            texts_left_out=self._room <= 0,
        )

    def _section(self, run: RunRecord) -> Section:
        first_step_with: dict[str, int] = {}
        texts = [
            (
                self._text(step.arguments or "", step.number, first_step_with),
                self._text(step.output or "", step.number, first_step_with),
            )
            for step in run.transcript
        ]
        return Section(
            card=Card.of(run, self._settings.for_task(run.task_type), self._excerpt),
            steps=run.transcript,
            scores=[score for step in run.transcript for score in step.scores],
            texts=texts,
            trace_url=self._settings.view.trace_url,
        )

    def _text(self, text: str, step: int, first_step_with: dict[str, int]) -> StepText:
        if len(text) <= _EXCERPT_CHARS or self._room <= 0:
            return StepText(self._excerpt(text))
        if text in first_step_with:
            return StepText(self._excerpt(text), same_as=first_step_with[text])
        first_step_with[text] = step
        full = self._full(text)
        self._room -= len(full)
        return StepText(clip(full, _EXCERPT_CHARS), full)
