"""The live view as a WSGI application: its routes, who may use each, and how errors are answered."""

from __future__ import annotations

import string
from collections.abc import Iterable
from http import HTTPStatus
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound
from werkzeug.routing import BaseConverter, Map, Rule

from spinwatch.error_log import describe
from spinwatch.errors import UserError
from spinwatch.model.actions import RunId
from spinwatch.runtime.detector import Detector
from spinwatch.text.basics import printable
from spinwatch.web.access import Access
from spinwatch.web.api import Api, Scrape, as_json
from spinwatch.web.pages import Pages
from spinwatch.web.protocol import GUARD_PATH, MAX_BODY_BYTES, RUN_ID_PATTERN, RequestError
from spinwatch.web.sessions import Sessions

_ACTION = "<any(stop, acknowledge, false_alarm, confirm, reopen):kind>"
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    # A page's own policy covers the rest, but only a header can keep it out of another site's frame.
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class LiveView:
    """The WSGI application for one detector. Any thread may call it; it may wait for the disk, and never raises.

    Captured content takes `view.token`, unless the port is `trusted` and has no token.
    """

    def __init__(self, detector: Detector, scrape: Scrape, *, trusted: bool = False) -> None:
        self._errors = detector.errors
        self._access = access = Access(detector.settings, Sessions(detector), port_is_trusted=trusted)
        api = Api(detector, access, scrape)
        self._pages = pages = Pages(detector, access, api)
        # The method, the path, the access check and the view.
        routes = [
            ("GET", "/", access.require_reader, pages.list_runs),
            ("GET", "/overview", access.require_reader, pages.overview),
            ("GET", "/lessons", access.require_reader, pages.lessons),
            ("GET", "/runs/<run:run_id>", access.require_reader, pages.show_run),
            ("POST", "/runs/<run:run_id>/<any(pass, fail):verdict>", access.require_actor, pages.judge),
            ("POST", f"/runs/<run:run_id>/{_ACTION}", access.require_actor, pages.act),
            ("GET", "/sign-in", access.require_sign_in_on, pages.sign_in_form),
            ("POST", "/sign-in", access.require_sign_in_on, pages.sign_in),
            ("POST", "/sign-out", access.require_own_origin, pages.sign_out),
            ("GET", "/api/runs", access.require_reader, api.list_runs),
            ("GET", "/api/runs/<run:run_id>", access.require_reader, api.show_run),
            ("POST", f"/api/runs/<run:run_id>/{_ACTION}", access.require_actor, api.act),
            ("GET", "/api/incidents", access.require_reader, api.incidents),
            ("GET", "/api/labels", access.require_reader, api.labels),
            # Scrapers and guards call this server by whatever name they were given.
            ("GET", "/metrics", access.require_token, api.metrics),
            ("GET", "/runs", access.require_token, api.looping_runs),
            ("POST", GUARD_PATH, access.require_token, api.check_guard),
        ]
        rules = [Rule(path, methods=[method], endpoint=(check, view)) for method, path, check, view in routes]
        self._router = Map(rules, converters={"run": _RunIdConverter}, merge_slashes=False).bind("")

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        request.max_content_length = MAX_BODY_BYTES
        # Werkzeug raises on a query with raw bytes that are not UTF-8.
        request.query_string = quote(request.query_string, safe=string.punctuation).encode()
        response = self._answer(request)
        response.headers.update(_SECURITY_HEADERS)
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response(environ, start_response)

    def _answer(self, request: Request) -> Response:
        try:
            return self._dispatch(request)
        except RequestError as error:
            return self._refusal(request, error.status, str(error))
        except UserError as error:
            return self._refusal(request, HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except NotFound:
            return self._refusal(request, HTTPStatus.NOT_FOUND, "there is nothing at this address")
        except MethodNotAllowed as error:
            methods = " and ".join(sorted(set(error.valid_methods or ()) - {"HEAD"}))
            return self._refusal(request, HTTPStatus.METHOD_NOT_ALLOWED, f"this address takes only {methods}")
        except HTTPException as error:
            return error.get_response()
        except Exception as error:  # noqa: BLE001 - a page that fails must cost nothing else
            self._errors.caught("view", error)
            return as_json({"error": f"Spinwatch failed ({describe(error)})"}, HTTPStatus.INTERNAL_SERVER_ERROR)

    def _dispatch(self, request: Request) -> Response:
        # Closing a connection with its body unread would reset it, and the client could lose a refusal.
        request.get_data()
        if request.method not in ("GET", "HEAD"):
            self._access.require_own_origin(request)
        path = "/metrics" if _scrapes_the_root(request) else request.path
        (check, view), arguments = self._router.match(path, request.method)
        check(request)
        response: Response = view(request, **arguments)
        return response

    def _refusal(self, request: Request, status: HTTPStatus, message: str) -> Response:
        if "text/html" in request.headers.get("Accept", ""):
            return self._pages.refusal(request, status, message)
        return as_json({"error": printable(message)}, status)


class _RunIdConverter(BaseConverter):
    """Reads a run's id from a path."""

    regex = RUN_ID_PATTERN

    def to_python(self, value: str) -> RunId | None:
        return RunId.parse(value)


def _scrapes_the_root(request: Request) -> bool:
    """`/` also serves the metrics, to whoever asks for their format by name."""
    accept = request.headers.get("Accept", "")
    wants_metrics = "openmetrics" in accept or "text/plain" in accept
    return request.path == "/" and wants_metrics and "text/html" not in accept
