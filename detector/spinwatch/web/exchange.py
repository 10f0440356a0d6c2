"""A request and its response, in one shape for the processor's server and the receiver's."""

from __future__ import annotations

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Struct

from spinwatch.errors import UserError

MAX_BODY_BYTES = 16_384


class RequestError(UserError):
    """A request that is turned away, and why."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Request(Struct, frozen=True, kw_only=True):
    """What a browser or a program asks."""

    method: str
    # The path and the query, as they were sent.
    target: str
    # By their names in lower case.
    headers: Mapping[str, str]
    body: bytes = b""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2]))

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode(errors="replace")))

    def header(self, name: str) -> str:
        return self.headers.get(name, "")


class Response(Struct, frozen=True):
    """What it is told."""

    status: HTTPStatus
    headers: Mapping[str, str]
    body: bytes = b""


# The page's own policy covers the rest, but only a header can keep it out of another site's frame.
_PRIVATE = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def as_html(page: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return _response(status, "text/html; charset=utf-8", page.encode(errors="replace"))


def as_json(value: Any, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return _response(status, "application/json", json.dumps(value).encode())


def redirect(location: str, *, cookie: str | None = None) -> Response:
    headers = {**_PRIVATE, "Location": location}
    if cookie is not None:
        headers["Set-Cookie"] = cookie
    return Response(HTTPStatus.SEE_OTHER, headers)


def _response(status: HTTPStatus, content_type: str, body: bytes) -> Response:
    headers = {**_PRIVATE, "Content-Type": content_type}
    if status == HTTPStatus.UNAUTHORIZED:
        headers["WWW-Authenticate"] = "Bearer"
    return Response(status, headers, body)
