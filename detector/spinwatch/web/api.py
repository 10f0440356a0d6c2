"""The views that programs call: the JSON API, the metrics and a guard's check."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
from werkzeug import Request, Response

from spinwatch.model.actions import ActionKind, GuardSeen, RunId
from spinwatch.model.events import SCHEMA_VERSION
from spinwatch.model.runs import Redact
from spinwatch.model.spans import trace_hex
from spinwatch.runtime.detector import Detector
from spinwatch.text.basics import printable
from spinwatch.web.access import Access
from spinwatch.web.actions import RunActions
from spinwatch.web.catalogue import Catalogue
from spinwatch.web.detail import Detail
from spinwatch.web.protocol import ActionRequest, GuardAnswer, GuardCheck, RequestError, StopOrder
from spinwatch.web.query import ListQuery, OverviewQuery, parse_query
from spinwatch.web.review import Reviews, RunReview

T = TypeVar("T")
Scrape = Callable[[str], tuple[bytes, str]]
"""From a request's Accept header to the metrics and their content type."""


class Api:
    """The views for programs. The pages read and act through it too."""

    def __init__(self, detector: Detector, access: Access, scrape: Scrape) -> None:
        self.catalogue = Catalogue(detector)
        self.reviews = Reviews(detector)
        self._actions = RunActions(detector)
        self._detector = detector
        self._access = access
        self._scrape = scrape

    def metrics(self, request: Request) -> Response:
        body, content_type = self._scrape(request.headers.get("Accept", ""))
        return Response(body, content_type=content_type)

    def looping_runs(self, request: Request) -> Response:
        return as_json(self.catalogue.looping_runs(self._redact(request)))

    def list_runs(self, request: Request) -> Response:
        return as_json(self.catalogue.listing(parse_query(request.args, ListQuery)).to_dict())

    def show_run(self, request: Request, run_id: RunId) -> Response:
        return as_json(self._run_as_dict(request, run_id))

    def act(self, request: Request, run_id: RunId, kind: ActionKind) -> Response:
        stored = self.take_action(run_id, kind, _json_body(request, ActionRequest))
        survives_restart = stored and self._detector.is_durable
        return as_json({**self._run_as_dict(request, run_id), "stored": survives_restart})

    def incidents(self, request: Request) -> Response:
        overview = self.catalogue.overview(parse_query(request.args, OverviewQuery))
        answer = {**overview.to_dict(self.reviews.lesson_ids()), "warnings": self.catalogue.warnings()}
        return as_json({"schema_version": SCHEMA_VERSION, **answer})

    def labels(self, _: Request) -> Response:
        labels = [
            {"trace_id": trace_hex(trace_id), "label": "stuck" if stuck else "healthy"}
            for trace_id, stuck in self._actions.labels().items()
        ]
        return as_json({"schema_version": SCHEMA_VERSION, "labels": labels})

    def check_guard(self, request: Request) -> Response:
        check = _json_body(request, GuardCheck)
        guard = GuardSeen(
            trace_id=int(check.trace_id, 16),
            span_id=int(check.span_id, 16),
            enclosing=tuple(int(each, 16) for each in check.enclosing),
            time=time.time(),
            remote=True,
        )
        stop = self._actions.check_in(guard)
        if stop is not None and check.picked_up:
            self._actions.pick_up(stop)
        order = None if stop is None else StopOrder(stop.by, stop.note)
        return as_json(msgspec.to_builtins(GuardAnswer(order, self._actions.state_for(guard))))

    def detail(self, request: Request, run_id: RunId) -> Detail:
        """One run, with its content only if this request may read that."""
        card = self.catalogue.find(run_id, self._redact(request))
        guard = self._actions.guard_of(card.run.id) if card.run.open else None
        return Detail(
            card=card,
            actions=self._actions.on([card.run.id])[card.run.id],
            guard=guard,
            now=time.time(),
            slow_step_seconds=self._detector.settings.prometheus.slow_step_seconds,
        )

    def review(self, request: Request, detail: Detail) -> RunReview:
        return self.reviews.of_run(detail.card.run, self._redact(request))

    def take_action(self, run_id: RunId, kind: ActionKind, asked: ActionRequest) -> bool:
        """Returns False if the action is in force but the store has yet to take it."""
        card = self.catalogue.find(run_id, redact=None)
        by, note = printable(asked.by).strip(), printable(asked.note).strip()
        if kind == "stop":
            return self._actions.stop(card.run, by, note)
        if kind != "reopen" and not card.findings:
            raise RequestError(HTTPStatus.CONFLICT, "the run has no finding, so there is nothing to mark")
        return self._actions.mark(card.run.id, kind, by, note, seen=asked.seen)

    def _run_as_dict(self, request: Request, run_id: RunId) -> dict[str, Any]:
        detail = self.detail(request, run_id)
        return {
            "schema_version": SCHEMA_VERSION,
            **detail.to_dict(timeline=True),
            **self.review(request, detail).to_dict(),
            "mark_version": detail.mark_version,
            "guarded": detail.guard is not None,
            "stopping": detail.stopping,
        }

    def _redact(self, request: Request) -> Redact | None:
        return self._detector.engine.events.redact if self._access.may_read_content(request) else None


def as_json(value: Any, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(json.dumps(value), status, mimetype="application/json")


def _json_body(request: Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(request.get_data(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RequestError(HTTPStatus.BAD_REQUEST, f"bad JSON body: {error}".replace("$.", "")) from None
