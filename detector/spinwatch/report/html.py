"""A scan's report as one self-contained page."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from spinwatch.analysis.incidents import Incident
from spinwatch.engine.publishing import Counters
from spinwatch.model.runs import RunRecord
from spinwatch.model.timeline import TimelineScore, TranscriptStep
from spinwatch.model.waste import waste_by_symptom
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
_RUNS = 200
# The room for tables of steps, which goes to the most wasteful runs first. With more, a page is slow to open and send.
_PAGE_CHARS = 2_500_000
# The room for one run's whole texts, so that one wordy run does not take it all.
_RUN_CHARS = 250_000
# What a row of that table takes without its texts.
_ROW_CHARS = 120
# Of the steps that its findings name, for a run that has no room left.
_EXAMPLE_CHARS = 4_000


class StepText(Struct, frozen=True):
    """A step's arguments or its result."""

    excerpt: str = ""
    # The whole text, if it is longer and the page has room for it.
    full: str | None = None
    # Instead of both, another step that shows the same text.
    same_as: int | None = None


class Section(Struct, frozen=True, kw_only=True):
    """One run's section of the page."""

    card: Card
    steps: Sequence[TranscriptStep]
    scores: Sequence[TimelineScore]
    fingerprints: Sequence[str]
    # By step: its arguments and its result. If the page had no room, only the steps that findings name are here.
    texts: Mapping[int, Sequence[StepText]]
    # How many long texts have only their start, for lack of room.
    shortened: int


class HtmlReport:
    """Keeps the most wasteful of a scan's flagged runs, and renders the page."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._worst: list[tuple[int, int, RunRecord]] = []
        self._flagged = 0

    def add(self, run: RunRecord) -> None:
        if run.findings:
            self._flagged += 1
            push = heapq.heappush if len(self._worst) < _RUNS else heapq.heappushpop
            push(self._worst, (run.totals.wasted_tokens, -self._flagged, run))

    def render(self, summary: Summary, counters: Counters, incidents: Sequence[Incident]) -> str:
        writer = _SectionWriter(self._settings)
        sections = [writer.section(run) for _, _, run in sorted(self._worst, reverse=True)]
        results = defaultdict(list)
        for incident in incidents:
            if incident.quote:
                results[incident.fingerprint].append(incident)
        return render(
            "scan.html",
            summary=summary,
            overview=summary.overview(),
            results=results,
            dearest={each: section.card.run.id for section in reversed(sections) for each in section.fingerprints},
            abilities=[each for each in summary.coverage(counters) if each.works != "yes"] if summary.runs else [],
            notes=summary.notes(counters),
            sections=sections,
            left_out=self._flagged - len(sections),
            trace_url=self._settings.view.trace_url,
        )


class _SectionWriter:
    """Makes sections, and gives the page's room for text to the runs that it is given first."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # A page gets passed around, so secrets are taken out.
        self._excerpt, self._example, self._full = (
            Redactor(Content(max_chars=size, redact=settings.content.redact))
            for size in (_EXCERPT_CHARS, _EXAMPLE_CHARS, _FULL_CHARS)
        )
        self._room = _PAGE_CHARS

    def section(self, run: RunRecord) -> Section:
        card = Card.of(run, self._settings.for_task(run.task_type), self._excerpt)
        examples = {finding.example_among(run.transcript) for finding in card.findings}
        steps = sorted(run.transcript, key=lambda step: (step.number not in examples, not step.repeat_weight))
        if self._room > 0:
            texts, shortened = self._texts(steps, self._full, _RUN_CHARS)
        else:
            texts, shortened = self._texts(steps[: len(examples - {None})], self._example, 2 * _EXAMPLE_CHARS)
        return Section(
            card=card,
            steps=run.transcript,
            scores=[score for step in run.transcript for score in step.scores],
            fingerprints=[symptom.fingerprint for symptom in waste_by_symptom(run)],
            texts=texts,
            shortened=shortened,
        )

    def _texts(
        self, steps: Sequence[TranscriptStep], redact: Redactor, room: int
    ) -> tuple[dict[int, list[StepText]], int]:
        """The steps' texts, which are whole as far as `room` goes, and the number of those that are not."""
        texts: dict[int, list[StepText]] = {step.number: [] for step in steps}
        shown_at: dict[str, int] = {}
        shortened = 0
        for step in steps:
            for text in (step.arguments or "", step.output or ""):
                if len(text) <= _EXCERPT_CHARS:
                    shown = StepText(self._excerpt(text))
                elif text in shown_at:
                    shown = StepText(same_as=shown_at[text])
                elif room > 0:
                    full = redact(text)
                    room -= len(full)
                    shown = StepText(clip(full, _EXCERPT_CHARS), full)
                else:
                    shortened += 1
                    shown = StepText(self._excerpt(text))
                shown_at.setdefault(text, step.number)
                texts[step.number].append(shown)
                self._room -= len(shown.excerpt) + len(shown.full or "")
            self._room -= _ROW_CHARS
        return texts, shortened
