"""The views that browsers call. Links and redirects are relative, so that a proxy may serve them under any path."""

from __future__ import annotations

import re
import time
from http import HTTPStatus
from typing import Any

from werkzeug import Request, Response
from werkzeug.utils import redirect

from spinwatch.model.actions import ActionKind, RunId
from spinwatch.report.card import ACTION_TEXTS
from spinwatch.report.templating import render
from spinwatch.runtime.detector import Detector
from spinwatch.text.basics import printable
from spinwatch.web.access import Access
from spinwatch.web.api import Api
from spinwatch.web.protocol import RUN_ID_PATTERN, ActionRequest, OutdatedError
from spinwatch.web.query import ListQuery, OverviewQuery, parse_query

# Where signing in may lead: one of our pages. Anything else could be another site.
_NEXT = re.compile(rf"(?:runs/{RUN_ID_PATTERN}|overview|lessons)?(?:\?[\w%&=.+~-]+)?", re.ASCII)


class Pages:
    """The HTML pages and the forms that they post."""

    def __init__(self, detector: Detector, access: Access, api: Api) -> None:
        self._detector = detector
        self._access = access
        self._api = api

    def list_runs(self, request: Request) -> Response:
        query = parse_query(request.args, ListQuery)
        listing = self._api.catalogue.listing(query)
        return self._live_page(request, "list.html", search=query.search, query=query, listing=listing)

    def overview(self, request: Request) -> Response:
        query = parse_query(request.args, OverviewQuery)
        catalogue = self._api.catalogue
        return self._live_page(
            request,
            "overview.html",
            query=query,
            overview=catalogue.overview(query),
            services=dict.fromkeys(filter(None, (*catalogue.services(), query.service))),
            lessons=self._api.reviews.lesson_ids(),
            warnings=catalogue.warnings(),
        )

    def lessons(self, request: Request) -> Response:
        waiting = self._api.catalogue.waiting_for_a_verdict()
        return self._live_page(request, "lessons.html", waiting=waiting, backlog=self._api.reviews.backlog())

    def show_run(self, request: Request, run_id: RunId) -> Response:
        settings = self._detector.settings
        detail = self._api.detail(request, run_id)
        return self._live_page(
            request,
            "run.html",
            detail=detail,
            review=self._api.review(request, detail),
            action_texts=ACTION_TEXTS,
            actions_on=self._access.actions_on,
            notice=request.args.get("notice"),
            trace_url=settings.view.trace_url,
            captures_content=settings.content.capture,
            may_read_content=self._access.may_read_content(request),
        )

    def act(self, request: Request, run_id: RunId, kind: ActionKind) -> Response:
        try:
            notice = "" if self._api.take_action(run_id, kind, self._form(request)) else "?notice=unstored"
        except OutdatedError:
            notice = "?notice=outdated"
        return redirect(f"../{run_id}{notice}", HTTPStatus.SEE_OTHER)

    def judge(self, request: Request, run_id: RunId, verdict: str) -> Response:
        run = self._api.catalogue.find(run_id, redact=None).run
        self._api.reviews.give_verdict(run, verdict, self._form(request))
        return redirect(f"../{run_id}#review", HTTPStatus.SEE_OTHER)

    def sign_in_form(self, request: Request) -> Response:
        return _sign_in_page(request, HTTPStatus.OK, request.args.get("next", ""))

    def sign_in(self, request: Request) -> Response:
        goal = request.form.get("next", "")
        goal = goal if _NEXT.fullmatch(goal) else ""
        name = printable(request.form.get("name", "")).strip()
        token = request.form.get("token", "").strip()
        if not self._access.sessions.accepts(token):
            problem = "That is not the token of the view.token setting, nor that of server.token."
            return _sign_in_page(request, HTTPStatus.UNAUTHORIZED, goal, name, problem)
        response = redirect(f"./{goal}", HTTPStatus.SEE_OTHER)
        self._access.sessions.start(request, response, ActionRequest.checked(name).by, token)
        return response

    def sign_out(self, request: Request) -> Response:
        response = redirect("./", HTTPStatus.SEE_OTHER)
        self._access.sessions.end(request, response)
        return response

    def refusal(self, request: Request, status: HTTPStatus, message: str) -> Response:
        """An error as a page. Where signing in would help, it is the sign-in form."""
        if status == HTTPStatus.UNAUTHORIZED:
            # After an action by someone whose session expired, signing in leads back to the run's page.
            goal = _NEXT.match(request.full_path.removeprefix("/"))
            return _sign_in_page(request, status, goal[0] if goal else "")
        return _page(request, "message.html", status, updates=False, title=status.phrase, message=message)

    def _form(self, request: Request) -> ActionRequest:
        session = self._access.sessions.of(request)
        person = session.person if session else ""
        return ActionRequest.checked(person, request.form.get("note", ""), request.form.get("seen"))

    def _live_page(self, request: Request, template: str, *, search: str = "", **values: Any) -> Response:
        """A page that refreshes itself, under the header with the search box and the person's name."""
        now = time.time()
        shared = {
            "updates": True,
            "path": request.path,
            "search": search,
            "session": self._access.sessions.of(request),
            "is_durable": self._detector.is_durable,
            "now": now,
            "silent_before": now - self._detector.settings.prometheus.slow_step_seconds,
        }
        return _page(request, template, HTTPStatus.OK, **shared, **values)


def _sign_in_page(request: Request, status: HTTPStatus, goal: str, name: str = "", problem: str = "") -> Response:
    return _page(request, "sign_in.html", status, updates=False, next=goal, name=name, problem=problem)


def _page(request: Request, template: str, status: HTTPStatus, /, **values: Any) -> Response:
    root = "../" * (request.path.count("/") - 1) or "./"
    html = render(template, root=root, **values)
    return Response(html.encode(errors="replace"), status, mimetype="text/html")
