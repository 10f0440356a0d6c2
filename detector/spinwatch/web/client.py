"""Ask a live view over HTTP, as `spinwatch runs` and a guard in another process do."""

from __future__ import annotations

from http import HTTPStatus
from typing import Any

import msgspec

from spinwatch.errors import UserError
from spinwatch.http_client import HttpClient, HttpError
from spinwatch.text.basics import parse_json


class LiveViewClient(HttpClient):
    """The API of the live view at `url`."""

    def __init__(self, url: str, token: str | None, timeout_seconds: float) -> None:
        super().__init__(url.rstrip("/"), token, timeout_seconds)

    def ask(self, path: str, body: msgspec.Struct | None = None) -> dict[str, Any]:
        """Get `path`, or post `body` to it. Raises UserError, which names the cause."""
        data = None if body is None else msgspec.json.encode(body)
        try:
            answer = parse_json(self.send(path, data, {"Accept": "application/json"}))
        except UserError as error:
            raise UserError(f"{self.url}: {_cause(error)}") from None
        if not isinstance(answer, dict):
            raise UserError(f"{self.url}: the answer is not Spinwatch's")
        return answer


def url_on_this_machine(host: str, port: int, scheme: str = "http") -> str:
    """How to reach a server that listens there. One that listens on every interface is reached by loopback."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # noqa: S104 - binds nothing
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _cause(error: UserError) -> str:
    match error:
        case HttpError(status=None):
            return f"no answer ({error})"
        case HttpError(status=HTTPStatus.UNAUTHORIZED):
            return "the token is missing or wrong; people set SPINWATCH_VIEW_TOKEN, and guards SPINWATCH_SERVER_TOKEN"
        case HttpError():
            return error.explanation or f"{error}; is that the address of Spinwatch's metrics port?"
    return str(error)
