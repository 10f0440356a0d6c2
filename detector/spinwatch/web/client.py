"""Ask a live view over HTTP, as `spinwatch runs` and a guard in another process do."""

from __future__ import annotations

import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any

import msgspec

from spinwatch.errors import UserError
from spinwatch.text.basics import clip, parse_json

_MAX_ANSWER_BYTES = 32 * 2**20


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would hand the token to another host."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Client:
    """The API of the live view at `url`."""

    def __init__(self, url: str, token: str | None, timeout_seconds: float) -> None:
        self.url = url.rstrip("/")
        self._timeout = timeout_seconds
        self._headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if token is not None:
            self._headers["Authorization"] = f"Bearer {token}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def ask(self, path: str, body: msgspec.Struct | None = None) -> dict[str, Any]:
        """Get `path`, or post `body` to it. Raises UserError, which names the cause."""
        data = None if body is None else msgspec.json.encode(body)
        try:
            request = urllib.request.Request(self.url + path, data, self._headers)  # noqa: S310 - the user's URL
            with self._opener.open(request, timeout=self._timeout) as response:
                answer = parse_json(response.read(_MAX_ANSWER_BYTES))
        except urllib.error.HTTPError as error:
            raise UserError(f"{self.url}: {_refusal(error)}") from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise UserError(f"{self.url}: no answer ({getattr(cause, 'strerror', None) or cause})") from None
        except ValueError:
            raise UserError(f"{self.url}: the address or the token has a character that HTTP does not allow") from None
        if not isinstance(answer, dict):
            raise UserError(f"{self.url}: the answer is not Spinwatch's")
        return answer


def url_on_this_machine(host: str, port: int, scheme: str = "http") -> str:
    """How to reach a server that listens there. One that listens on every interface is reached by loopback."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # noqa: S104 - binds nothing
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _refusal(error: urllib.error.HTTPError) -> str:
    with error:
        if error.code == 401:
            return "the token is missing or wrong; people set SPINWATCH_VIEW_TOKEN, and guards SPINWATCH_SERVER_TOKEN"
        try:
            answer = parse_json(error.read(4_096))
        except (OSError, HTTPException):
            answer = None
    if isinstance(answer, dict) and isinstance(answer.get("error"), str):
        return clip(answer["error"], 300)
    return f"HTTP {error.code}; is that the address of Spinwatch's metrics port?"
