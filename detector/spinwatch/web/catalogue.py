"""Find and list runs: those that are looping now, and those that are over.

The detector's lock is held only to copy a list of frozen values, so that a search never holds up detection.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from http import HTTPStatus
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.engine.publishing.board import names_of
from spinwatch.error_log import describe
from spinwatch.errors import UserError
from spinwatch.model.actions import RunId
from spinwatch.model.events import SCHEMA_VERSION
from spinwatch.model.runs import Redact, RunRecord
from spinwatch.report.card import Card
from spinwatch.runtime.detector import Detector
from spinwatch.storage.run_history import Query, RunHistory
from spinwatch.text.names import NameCleaner
from spinwatch.web.detail import Row
from spinwatch.web.protocol import RequestError
from spinwatch.web.query import ListQuery

_SORT_KEYS = {
    "wasted": attrgetter("totals.wasted_tokens"),
    "tokens": attrgetter("tokens.total"),
    "ended": attrgetter("end"),
}
_RUNS_IN_JSON = 500
# One tool that returns nothing is not a blind spot worth a warning.
_BLIND_SHARE = 0.2


class Listing(Struct, frozen=True, kw_only=True):
    """One page of the looping runs, and one of the history."""

    looping: Sequence[Row]
    # How many looping runs match, on all pages.
    looping_count: int
    next_skip: int | None
    # Runs that fell silent, recovered or just finished: the first of them, and how many match.
    flagged_earlier: Sequence[Row]
    flagged_earlier_count: int
    # For a search by trace id: its runs that are in no other list, such as open ones with no finding.
    others: Sequence[Row]
    history: Sequence[Row]
    next_after: str | None
    has_journal: bool
    # Why the lists may be empty though something is wrong.
    warnings: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "looping": [row.to_dict() for row in self.looping],
            "looping_count": self.looping_count,
            "next_skip": self.next_skip,
            "flagged_earlier": [row.to_dict() for row in self.flagged_earlier],
            "flagged_earlier_count": self.flagged_earlier_count,
            "others": [row.to_dict() for row in self.others],
            "history": [row.to_dict() for row in self.history],
            "next_after": self.next_after,
            "warnings": list(self.warnings),
        }


class Catalogue:
    """The runs of one detector. Any thread may call it, and it may wait for the disk."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._engine = detector.engine
        self._context = detector.engine.context
        self._clean = NameCleaner(detector.settings)
        self._history = RunHistory(detector.journal) if detector.journal else None

    def find(self, run_id: RunId, redact: Redact | None) -> Card:
        with self._detector.lock:
            run = self._engine.find(run_id) or self._engine.board.ended().get(run_id)
        if self._history is not None and not (run and run.open):
            # Only the journal knows of a verdict that another process gave.
            stored = self._history.get(*run_id)
            if stored is not None and (run is None or stored.end >= run.end):
                run = stored
        if run is None:
            message = f"run {run_id} is not known here; it may be too old, or belong to another instance"
            raise RequestError(HTTPStatus.NOT_FOUND, message)
        return self._card(run, redact)

    def listing(self, query: ListQuery) -> Listing:
        warnings = self._warnings()
        # A run is found by the conversation that its spans gave, even if that is shown as a digest.
        query = replace(query, search=self._clean.name(query.search))
        matching = self._looping(query.search)
        looping = self._rows(_page(matching, query, query.sort or "wasted", query.skip))
        try:
            history, next_after = self._ended(query)
        except (UserError, OSError) as error:
            # A damaged journal must not hide the runs that are looping now.
            history = []
            next_after = None
            warnings.append(f"The history cannot be read: {describe(error)}.")
        with self._detector.lock:
            earlier = self._engine.board.flagged_earlier(query.search)
        earlier_rows = self._as_they_stand_now(_page([each.run for each in earlier], query, query.sort or "wasted", 0))
        next_skip = query.skip + query.limit
        return Listing(
            looping=looping,
            looping_count=len(matching),
            next_skip=next_skip if next_skip < len(matching) else None,
            flagged_earlier=earlier_rows,
            flagged_earlier_count=len(earlier),
            others=self._others(query, listed={row.card.run.id for row in (*looping, *earlier_rows, *history)}),
            history=history,
            next_after=next_after,
            has_journal=self._history is not None,
            warnings=warnings,
        )

    def looping_runs(self, redact: Redact | None) -> dict[str, Any]:
        """The answer of `/runs`, where a run's waste and findings are only those since its last progress."""
        looping = self._looping()
        runs = []
        for run in heapq.nlargest(_RUNS_IN_JSON, looping, key=attrgetter("stalled_tokens")):
            card = self._card(run, redact)
            data = self._row(card).to_dict()
            data["findings"] = [finding for finding in data["findings"] if finding["holds"]]
            data["wasted_tokens"] = run.stalled_tokens
            data["wasted_usd"] = card.dollars and round(card.dollars.share(run.stalled_tokens, run.tokens.total).usd, 6)
            runs.append(data)
        return {"schema_version": SCHEMA_VERSION, "looping": len(looping), "runs": runs}

    def _looping(self, search: str = "") -> list[RunRecord]:
        with self._detector.lock:
            looping = self._engine.board.looping(search)
        return [each.run for each in looping]

    def _as_they_stand_now(self, runs: Sequence[RunRecord]) -> list[Row]:
        with self._detector.lock:
            found = [self._engine.find(run.id) for run in runs]
        return self._rows(filter(None, found))

    def _ended(self, query: ListQuery) -> tuple[list[Row], str | None]:
        if self._history is None:
            return self._remembered(query)
        asked = Query(
            search=query.search or None,
            only="flagged" if query.flagged_only else "all",
            sort=query.sort or "ended",
            descending=query.descending,
            after=query.after,
            limit=query.limit,
        )
        page = self._history.page(asked)
        return self._rows(page.runs), page.next

    def _remembered(self, query: ListQuery) -> tuple[list[Row], str | None]:
        """With no journal, the history is the few hundred flagged runs that the board keeps."""
        after = query.after or "0"
        if not (after.isascii() and after.isdigit() and len(after) < 10):
            raise UserError(f"{after[:40]!r} is not the start of a page")
        with self._detector.lock:
            ended = list(self._engine.board.ended().values())
        matching = [run for run in ended if not query.search or query.search.casefold() in names_of(run)]
        rows = self._rows(_page(matching, query, query.sort or "ended", int(after)))
        next_start = int(after) + query.limit
        return rows, str(next_start) if next_start < len(matching) else None

    def _others(self, query: ListQuery, listed: set[RunId]) -> list[Row]:
        wanted = RunId.parse(query.search)
        if wanted is None or query.skip or query.after:
            return []
        with self._detector.lock:
            job_ids = [wanted.job_id] if wanted.job_id else self._engine.job_ids(wanted.trace_id)
            found = [self._engine.find(RunId(wanted.trace_id, job_id)) for job_id in job_ids[-query.limit :]]
        return self._rows(run for run in found if run and run.id not in listed)

    def _warnings(self) -> list[str]:
        counters = self._engine.counters
        with self._detector.lock:
            steps = counters.steps
            blind = dict(counters.blind)
        if not steps:
            return ["No step of an agent has reached this detector yet."]
        reasons = [reason for reason, count in blind.items() if count >= _BLIND_SHARE * steps or reason == "sampled"]
        if reasons:
            return [f"Loops may go unnoticed ({', '.join(reasons)}). This process has logged the remedy."]
        return []

    def _rows(self, runs: Iterable[RunRecord]) -> list[Row]:
        return [self._row(self._card(run)) for run in runs]

    def _row(self, card: Card) -> Row:
        return Row(card, self._engine.board.actions_on(card.run.id))

    def _card(self, run: RunRecord, redact: Redact | None = None) -> Card:
        return Card.of(run, self._context.settings_for(run.task_type), redact)


def _page(runs: Sequence[RunRecord], query: ListQuery, sort: str, start: int) -> list[RunRecord]:
    first = heapq.nlargest if query.descending else heapq.nsmallest
    return first(start + query.limit, runs, key=_SORT_KEYS[sort])[start:]
