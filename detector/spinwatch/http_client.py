"""The one HTTP client, for webhooks, late verdicts and the live view's API."""

from __future__ import annotations

import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any

from spinwatch.errors import UserError
from spinwatch.text.basics import clip, parse_json


class HttpError(UserError):
    """A request that got no 2xx answer. The message leaves the URL out, since that often holds a token."""

    def __init__(
        self, message: str, status: int | None = None, explanation: str = "", retry_after: float = 0.0
    ) -> None:
        super().__init__(message)
        # None if nothing answered.
        self.status = status
        # What the server's JSON body gave as the cause, if anything.
        self.explanation = explanation
        # For how many seconds the server asked to be left alone.
        self.retry_after = retry_after


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following a redirect would turn a POST into a GET, and hand the token to another host."""

    def redirect_request(self, *_: Any) -> None:
        return None


class HttpClient:
    """Sends JSON to paths under `url`, and reads at most `max_bytes` of each answer."""

    def __init__(self, url: str, token: str | None, timeout_seconds: float, max_bytes: int = 32 * 2**20) -> None:
        self.url = url
        self._timeout = timeout_seconds
        self._max_bytes = max_bytes
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def send(self, path: str, body: bytes | None, headers: Mapping[str, str] | None = None) -> bytes:
        """Get `path`, or post `body` to it. Raises HttpError, or UserError if the request cannot be made at all."""
        if not self.url.lower().startswith(("http://", "https://")):
            raise UserError("the address must be an http:// or https:// URL")
        try:
            request = urllib.request.Request(self.url + path, body, {**self._headers, **(headers or {})})  # noqa: S310 - checked above
            with self._opener.open(request, timeout=self._timeout) as response:
                return bytes(response.read(self._max_bytes))
        except urllib.error.HTTPError as error:
            retry_after = _seconds_until(error.headers.get("Retry-After", ""))
            raise HttpError(f"HTTP {error.code}", error.code, self._explanation(error), retry_after) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise HttpError(getattr(cause, "strerror", None) or type(cause).__name__) from None
        except ValueError:
            raise UserError("the address or the token has a character that HTTP does not allow") from None

    def _explanation(self, error: urllib.error.HTTPError) -> str:
        """The live view's `error`, or the `message` of an OTLP status."""
        with error, suppress(OSError, HTTPException):
            match parse_json(error.read(self._max_bytes)):
                case {"error": str(text)} | {"message": str(text)}:
                    return clip(text, 300)
        return ""


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds or a date. Anything else asks for no wait."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(retry_after)
        return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time())
    return 0.0
