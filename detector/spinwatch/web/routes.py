"""Every route of the metrics port. The processor's server and the receiver's both hand their requests to it."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec

from spinwatch.engine.publishing.board import GuardSeen
from spinwatch.error_log import describe
from spinwatch.errors import UserError
from spinwatch.model.actions import ActionKind, RunId
from spinwatch.model.events import SCHEMA_VERSION
from spinwatch.model.spans import trace_hex
from spinwatch.report.card import ACTION_TEXTS, Redact, RunCard
from spinwatch.report.templating import render
from spinwatch.runtime.detector import Detector
from spinwatch.text.basics import printable
from spinwatch.web.access import ACTIONS_ARE_OFF, Access
from spinwatch.web.catalogue import Catalogue
from spinwatch.web.desk import GUARD_NAME, Desk
from spinwatch.web.detail import Detail
from spinwatch.web.exchange import Request, RequestError, Response, as_html, as_json, redirect
from spinwatch.web.protocol import GUARD_PATH, GuardAnswer, GuardCheck, Signed, StopOrder
from spinwatch.web.query import ListQuery

T = TypeVar("T")
Scrape = Callable[[str], tuple[bytes, str]]
"""From a request's Accept header to the metrics and their content type."""

_RUN = r"runs/([0-9a-fA-F]{32}(?:-[0-9a-fA-F]{16})?)"
_ACTION = "(stop|acknowledge|false_alarm|confirm|reopen)"
# Where signing in may lead: a run's page or the list. Anything else could be another site.
_NEXT = re.compile(rf"(?:{_RUN})?(?:\?[\w%&=.+~-]*)?", re.ASCII)


class LiveView:
    """Answers requests about one detector. Any thread may call it; it may wait for the disk, and never raises.

    Content is shown only if it is captured. It takes `view.token`, unless the port is `trusted` and has no token.
    """

    def __init__(self, detector: Detector, scrape: Scrape, *, trusted: bool = False) -> None:
        self._desk = Desk(detector)
        self._detector = detector
        self._scrape = scrape
        self._access = Access(detector.settings)
        self._catalogue = Catalogue(detector)
        self._trusted = trusted
        self._routes: list[tuple[str, str, Callable[..., Response]]] = [
            ("GET", "/metrics", self._metrics),
            ("GET", "/runs", self._looping_runs),
            ("GET", "/", self._list_page),
            ("GET", f"/{_RUN}", self._run_page),
            ("POST", f"/{_RUN}/{_ACTION}", self._act_by_form),
            ("GET", "/sign-in", self._sign_in_form),
            ("POST", "/sign-in", self._sign_in),
            ("POST", "/sign-out", self._sign_out),
            ("GET", "/api/runs", self._list),
            ("GET", f"/api/{_RUN}", self._run),
            ("POST", f"/api/{_RUN}/{_ACTION}", self._act_by_api),
            ("GET", "/api/labels", self._labels),
            ("POST", GUARD_PATH, self._check_guard),
        ]

    def answer(self, request: Request) -> Response:
        try:
            return self._route(request)
        except RequestError as error:
            return self._refusal(request, error.status, str(error))
        except UserError as error:
            return self._refusal(request, HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except Exception as error:  # noqa: BLE001 - a page that fails must cost nothing else
            self._detector.errors.caught("view", error)
            return as_json({"error": f"Spinwatch failed ({describe(error)})"}, HTTPStatus.INTERNAL_SERVER_ERROR)

    def _route(self, request: Request) -> Response:
        if request.method != "GET":
            self._access.require_own_origin(request)
        methods = []
        for method, pattern, handler in self._routes:
            if match := re.fullmatch(pattern, request.path):
                if method == request.method:
                    return handler(request, *match.groups())
                methods.append(method)
        if methods:
            raise RequestError(HTTPStatus.METHOD_NOT_ALLOWED, f"this address takes only {' and '.join(methods)}")
        raise RequestError(HTTPStatus.NOT_FOUND, "there is nothing at this address")

    # For scrapers and guards, which call this server by whatever name they were given.

    def _metrics(self, request: Request) -> Response:
        self._access.require_reader(request)
        body, content_type = self._scrape(request.header("accept"))
        return Response(HTTPStatus.OK, {"Content-Type": content_type}, body)

    def _looping_runs(self, request: Request) -> Response:
        self._access.require_reader(request)
        return as_json(self._catalogue.looping_runs(self._redact(request)))

    def _check_guard(self, request: Request) -> Response:
        self._access.require_reader(request)
        check = _decoded(request, GuardCheck)
        guard = GuardSeen(
            trace_id=int(check.trace_id, 16),
            span_id=int(check.span_id, 16),
            enclosing=tuple(int(each, 16) for each in check.enclosing),
            time=time.time(),
            remote=True,
        )
        stop = self._desk.check_in(guard)
        if stop is not None and check.picked_up:
            self._desk.record(stop.run, "picked_up", GUARD_NAME)
        order = None if stop is None else StopOrder(stop.by, stop.note)
        return as_json(msgspec.to_builtins(GuardAnswer(order)))

    # For browsers.

    def _list_page(self, request: Request) -> Response:
        if _is_scraper(request):
            return self._metrics(request)
        self._admit_reader(request)
        query = ListQuery.parse(request.query)
        return self._page(
            "list.html", request, search=query.search, query=query, listing=self._catalogue.listing(query)
        )

    def _run_page(self, request: Request, run_id: str) -> Response:
        self._admit_reader(request)
        return self._page(
            "run.html",
            request,
            detail=self._detail(request, run_id),
            action_texts=ACTION_TEXTS,
            actions_on=self._access.actions_on,
            has_journal=self._detector.journal is not None,
            unstored="unstored" in request.query,
            trace_url=self._detector.settings.view.trace_url,
            content_withheld=self._detector.settings.content.capture and self._redact(request) is None,
        )

    def _act_by_form(self, request: Request, run_id: str, kind: ActionKind) -> Response:
        self._admit_actor(request)
        signed = Signed.checked(self._access.person(request) or "", request.form.get("note", ""))
        stored = self._act(run_id, kind, signed)
        return redirect(f"../{run_id}" if stored else f"../{run_id}?unstored=1")

    def _sign_in_form(self, request: Request) -> Response:
        self._access.require_own_host(request)
        self._access.require_actions_on()
        return _sign_in_page(request, request.query.get("next", ""), HTTPStatus.OK)

    def _sign_in(self, request: Request) -> Response:
        self._access.require_own_host(request)
        self._access.require_actions_on()
        form = request.form
        goal = form.get("next", "")
        goal = goal if _NEXT.fullmatch(goal) else ""
        name = printable(form.get("name", "")).strip()
        if not self._access.is_token(form.get("token", "")):
            problem = "That is not the token of the view.token setting."
            return _sign_in_page(request, goal, HTTPStatus.UNAUTHORIZED, name=name, problem=problem)
        return redirect(f"./{goal}", cookie=self._access.cookie(request, Signed.checked(name).by))

    def _sign_out(self, request: Request) -> Response:
        return redirect("./", cookie=self._access.cookie(request, None))

    # For programs.

    def _list(self, request: Request) -> Response:
        self._admit_reader(request)
        return as_json(self._catalogue.listing(ListQuery.parse(request.query)).to_dict())

    def _run(self, request: Request, run_id: str) -> Response:
        self._admit_reader(request)
        return as_json(self._run_as_json(request, run_id))

    def _act_by_api(self, request: Request, run_id: str, kind: ActionKind) -> Response:
        self._admit_actor(request)
        stored = self._act(run_id, kind, _decoded(request, Signed))
        survives_restart = stored and self._detector.journal is not None
        return as_json({**self._run_as_json(request, run_id), "stored": survives_restart})

    def _labels(self, request: Request) -> Response:
        self._admit_reader(request)
        labels = [
            {"trace_id": trace_hex(trace_id), "label": "stuck" if stuck else "healthy"}
            for trace_id, stuck in self._desk.labels().items()
        ]
        return as_json({"schema_version": SCHEMA_VERSION, "labels": labels})

    # What they share.

    def _admit_reader(self, request: Request) -> None:
        self._access.require_own_host(request)
        self._access.require_reader(request)

    def _admit_actor(self, request: Request) -> None:
        self._access.require_own_host(request)
        self._access.require_actor(request)

    def _act(self, run_id: str, kind: ActionKind, signed: Signed) -> bool:
        card = self._card(run_id, redact=None)
        if kind not in ("stop", "reopen") and not card.findings:
            raise RequestError(HTTPStatus.CONFLICT, "the run has no finding, so there is nothing to mark")
        return self._desk.record(card.id, kind, printable(signed.by).strip(), printable(signed.note).strip())

    def _card(self, run_id: str, redact: Redact | None) -> RunCard:
        return self._catalogue.find(RunId.parse(run_id) or RunId(0), redact)

    def _detail(self, request: Request, run_id: str) -> Detail:
        card = self._card(run_id, self._redact(request))
        guard = self._desk.guard_of(card.id) if card.state == "open" else None
        return Detail(
            card=card,
            actions=self._desk.actions_on(card.id),
            guard=guard,
            now=time.time(),
            slow_step_seconds=self._detector.settings.prometheus.slow_step_seconds,
        )

    def _run_as_json(self, request: Request, run_id: str) -> dict[str, Any]:
        detail = self._detail(request, run_id)
        return {
            "schema_version": SCHEMA_VERSION,
            **detail.to_dict(timeline=True),
            "guarded": detail.guard is not None,
            "stopping": detail.stopping,
        }

    def _redact(self, request: Request) -> Redact | None:
        may_see = self._access.may_read_content(request, port_is_trusted=self._trusted)
        return self._detector.engine.events.redact if may_see else None

    def _page(self, template: str, request: Request, *, search: str = "", **values: Any) -> Response:
        frame = {"root": _root(request), "updates": True, "person": self._access.person(request), "search": search}
        now = time.time()
        silent_before = now - self._detector.settings.prometheus.slow_step_seconds
        return as_html(render(template, now=now, silent_before=silent_before, **frame, **values))

    def _refusal(self, request: Request, status: HTTPStatus, message: str) -> Response:
        if "text/html" not in request.header("accept"):
            return as_json({"error": printable(message)}, status)
        if status == HTTPStatus.UNAUTHORIZED and not self._access.actions_on:
            message = ACTIONS_ARE_OFF
        elif status == HTTPStatus.UNAUTHORIZED:
            # After an action by someone whose session ran out, the way leads back to the run's page.
            goal = _NEXT.match(request.target.removeprefix("/"))
            return _sign_in_page(request, goal[0] if goal else "", status)
        page = render("message.html", root=_root(request), updates=False, title=status.phrase, message=message)
        return as_html(page, status)


def _sign_in_page(request: Request, goal: str, status: HTTPStatus, *, name: str = "", problem: str = "") -> Response:
    page = render("sign_in.html", root=_root(request), updates=False, next=goal, name=name, problem=problem)
    return as_html(page, status)


def _root(request: Request) -> str:
    return "../" * (request.path.count("/") - 1) or "./"


def _is_scraper(request: Request) -> bool:
    """`/` also serves the metrics, to whoever asks for their format by name."""
    accept = request.header("accept")
    return "text/html" not in accept and ("openmetrics" in accept or "text/plain" in accept)


def _decoded(request: Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(request.body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RequestError(HTTPStatus.BAD_REQUEST, f"bad JSON body: {error}".replace("$.", "")) from None
