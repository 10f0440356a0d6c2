"""Find, list and add up the runs in the store, whichever process has them."""

from __future__ import annotations

import heapq
import time
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.errors import StoreError, UserError
from spinwatch.model.actions import RunId
from spinwatch.model.events import SCHEMA_VERSION
from spinwatch.model.runs import Redact, RunRecord
from spinwatch.model.waste import DAY, waste_by_symptom
from spinwatch.report.card import Card
from spinwatch.report.overview import Overview, Window, title_of
from spinwatch.runtime.detector import Detector
from spinwatch.storage.query import Query
from spinwatch.text.names import NameCleaner
from spinwatch.web.actions import RunActions
from spinwatch.web.detail import Row
from spinwatch.web.protocol import RequestError
from spinwatch.web.query import ListQuery, OverviewQuery

_RUNS_IN_JSON = 500
_WAITING_SHOWN = 5
# A count takes time with the runs that it counts.
_COUNTED = 1_000
_CATCH_UP_SECONDS = 0.5
# One tool that returns nothing is not a blind spot worth a warning.
_BLIND_SHARE = 0.2


class History(Struct, frozen=True, kw_only=True):
    """One page of the runs that are not looping."""

    rows: Sequence[Row] = ()
    # How many match, on all pages. Counting stops at one more than `_COUNTED`.
    count: int = 0
    # Where the pages before and after it start. None stands for the first page, and for no further one.
    previous: str | None = None
    next: str | None = None

    @property
    def count_text(self) -> str:
        return f"over {_COUNTED:,}" if self.count > _COUNTED else f"{self.count:,}"


class Listing(Struct, frozen=True, kw_only=True):
    """One page of the looping runs, and one of all the others, which are the history."""

    looping: Sequence[Row]
    # How many looping runs match, on all pages.
    looping_count: int
    next_skip: int | None
    # For a search by trace id: its runs that are in no other list, such as open ones with no finding.
    others: Sequence[Row]
    history: History
    # Why the lists may be empty though something is wrong.
    warnings: Sequence[str]

    def symptom_title(self, fingerprint: str) -> str:
        """In words, if a listed run has a finding with that fingerprint."""
        symptoms = (each for row in (*self.looping, *self.history.rows) for each in waste_by_symptom(row.card.run))
        return next((title_of(each) for each in symptoms if each.fingerprint == fingerprint), fingerprint)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "looping": [row.to_dict() for row in self.looping],
            "looping_count": self.looping_count,
            "next_skip": self.next_skip,
            "others": [row.to_dict() for row in self.others],
            "history": [row.to_dict() for row in self.history.rows],
            "history_count": min(self.history.count, _COUNTED),
            "history_count_is_exact": self.history.count <= _COUNTED,
            "next_after": self.history.next,
            "warnings": list(self.warnings),
        }


class Catalogue:
    """The runs of a detector's store. Any thread may call it, and it waits for the store.

    While that is down, it has the runs that are looping in this process, so that an alert's link still works.
    """

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._engine = detector.engine
        self._context = detector.engine.context
        self._actions = RunActions(detector)
        self._clean = NameCleaner(detector.settings)

    def find(self, run_id: RunId, redact: Redact | None) -> Card:
        with self._detector.lock:
            run = self._engine.find(run_id)
        self._detector.flush_store(_CATCH_UP_SECONDS)
        try:
            with self._detector.working_store().read() as tx:
                stored = tx.runs.get(run.id if run else run_id)
        except StoreError:
            if run is None:
                raise
            stored = None
        # Only the store knows of steps and verdicts that went to another process.
        if stored is not None and (run is None or stored.end > run.end or (stored.end == run.end and not run.open)):
            run = stored
        if run is None:
            message = f"run {run_id} is not known here; it may be too old, or be open elsewhere with no finding"
            raise RequestError(HTTPStatus.NOT_FOUND, message)
        return self._card(run, redact)

    def listing(self, query: ListQuery) -> Listing:
        warnings = self.warnings()
        asked = replace(query.filters(self._clean), descending=query.descending, limit=query.limit)
        looping, count = self._looping(replace(asked, sort=query.sort or "wasted", skip=query.skip))
        rest = self._among(replace(asked, sort=query.sort or "ended", only=query.shown), looping=False)
        try:
            history = self._history(rest, query.after)
        except UserError as error:
            history = History()
            warnings.append(f"The history cannot be read, and other processes' runs may be missing: {error}.")
        next_skip = query.skip + query.limit
        return Listing(
            looping=self._rows(looping),
            looping_count=count,
            next_skip=next_skip if next_skip < count else None,
            others=self._others(
                query, listed={*(run.id for run in looping), *(row.card.run.id for row in history.rows)}
            ),
            history=history,
            warnings=warnings,
        )

    def waiting_for_a_verdict(self) -> History:
        """The dearest few."""
        return self._history(Query(only="pending", sort="tokens", limit=_WAITING_SHOWN), after=None)

    def overview(self, query: OverviewQuery) -> Overview:
        self._detector.flush_store(_CATCH_UP_SECONDS)
        now = time.time()
        window = Window.of_period("week" if query.period == "all" else query.period, now)
        since = 0 if query.period == "all" else window.previous_start
        with self._detector.working_store().read() as tx:
            # Against a time that the store has only a part of, everything would seem to be rising.
            if since and not tx.tallies.reach_back_to(since, window.bar_seconds):
                since = window.start
            tallies = tx.tallies.since(since, window.bar_seconds, query.service)
        if query.period == "all":
            window = Window.around([min([window.start, *(each.start for each in tallies)]), now], DAY)
        overview = Overview.of(tallies, window, self._context.settings.prices)
        return replace(overview, has_every_run=self._detector.is_durable)

    def services(self) -> list[str]:
        with self._detector.working_store().read() as tx:
            return tx.lists.names("service")

    def looping_runs(self, redact: Redact | None) -> dict[str, Any]:
        """The answer of `/runs`, where a run's waste and findings are only those since its last progress."""
        looping, count = self._looping(Query(sort="wasted", limit=_RUNS_IN_JSON))
        runs = []
        for row in self._rows(sorted(looping, key=lambda run: -run.stalled_tokens), redact):
            run = row.card.run
            dollars = row.card.dollars
            data = row.to_dict()
            data["findings"] = [finding for finding in data["findings"] if finding["holds"]]
            data["wasted_tokens"] = run.stalled_tokens
            data["wasted_usd"] = dollars and round(dollars.share(run.stalled_tokens, run.tokens.total).usd, 6)
            runs.append(data)
        return {"schema_version": SCHEMA_VERSION, "looping": count, "runs": runs}

    def _looping(self, query: Query) -> tuple[Sequence[RunRecord], int]:
        """A page of the looping runs, and their number."""
        self._detector.flush_store(_CATCH_UP_SECONDS)
        query = self._among(query, looping=True)
        with suppress(StoreError), self._detector.working_store().read() as tx:
            return tx.lists.page(query).runs, tx.lists.count(query)
        own = [each.run for each in self._detector.snapshot().looping]
        return heapq.nlargest(query.skip + query.limit, own, key=attrgetter("stalled_tokens"))[query.skip :], len(own)

    def _history(self, query: Query, after: str | None) -> History:
        with self._detector.working_store().read() as tx:
            page = tx.lists.page(replace(query, after=after))
            count = tx.lists.count(query, _COUNTED + 1)
            # One page backwards from where this one starts ends where the page before starts.
            previous = after and tx.lists.page(replace(query, after=after, descending=not query.descending)).next
        return History(rows=self._rows(page.runs), count=count, previous=previous, next=page.next)

    def _among(self, query: Query, *, looping: bool) -> Query:
        """A run whose process has died goes to the history after as long a silence as any other."""
        return replace(query, looping=looping, silent_before=time.time() - self._detector.settings.limits.idle_seconds)

    def _others(self, query: ListQuery, listed: set[RunId]) -> list[Row]:
        wanted = RunId.parse(query.search)
        if wanted is None or query.skip or query.after:
            return []
        with self._detector.lock:
            job_ids = [wanted.job_id] if wanted.job_id else self._engine.job_ids(wanted.trace_id)
            found = [self._engine.find(RunId(wanted.trace_id, job_id)) for job_id in job_ids[-query.limit :]]
        return self._rows([run for run in found if run and run.id not in listed])

    def warnings(self) -> list[str]:
        """Why a page may show nothing though something is wrong."""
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

    def _rows(self, runs: Sequence[RunRecord], redact: Redact | None = None) -> list[Row]:
        actions = self._actions.on([run.id for run in runs]) if runs else {}
        return [Row(self._card(run, redact), actions[run.id]) for run in runs]

    def _card(self, run: RunRecord, redact: Redact | None = None) -> Card:
        return Card.of(run, self._context.settings_for(run.task_type), redact)
