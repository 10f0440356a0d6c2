"""Events as JSON, posted to a URL."""

from __future__ import annotations

import json
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

from spinwatch import Event, Settings, SettingsError, __version__
from spinwatch.error_log import ErrorLog, describe
from spinwatch.errors import UserError
from spinwatch.settings import Webhook
from spinwatch.storage.journal import KEPT_EVENTS, Journal

_FIRST_PAUSE_SECONDS = 0.5
_MAX_PAUSE_SECONDS = 60.0
_POLL_SECONDS = 1.0
_DEFAULTS = Webhook()


class _DeliveryError(UserError):
    """A post that got no 2xx answer."""

    def __init__(self, cause: str, *, retryable: bool) -> None:
        super().__init__(cause)
        self.retryable = retryable


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would turn the POST into a GET, and hand the headers to another host."""

    def redirect_request(self, *_: Any) -> None:
        return None


class WebhookExporter:
    """Posts each event with its id as `Idempotency-Key`, and tries `retries` more times.

    With a `journal`, entries, withdrawals and handoffs wait there until they are delivered, however long it takes.
    """

    def __init__(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        timeout_seconds: float = _DEFAULTS.timeout_seconds,
        retries: int = _DEFAULTS.retries,
        journal: Journal | None = None,
    ) -> None:
        self.failures = 0
        self._url = url
        self._timeout = timeout_seconds
        self._retries = retries
        self._journal = journal
        self._headers = {
            "Content-Type": "application/json",
            "User-Agent": f"spinwatch/{__version__}",
            **(headers or {}),
        }
        self._errors = ErrorLog()
        self._closing = threading.Event()

    def start(self) -> None:
        self._closing = threading.Event()
        if self._journal is not None:
            threading.Thread(target=self._courier, args=[self._journal], name="spinwatch-outbox", daemon=True).start()

    def export(self, event: Event) -> None:
        if self._journal is not None and event.name in KEPT_EVENTS:
            try:
                self._journal.add(event, owed=True)
            except (UserError, OSError):
                pass  # the journal exporter reports that; without a journal the event is sent like any other
            else:
                self._deliver_owed(self._journal)
                return
        for attempt in range(self._retries + 1):
            try:
                self._post(event.to_dict())
            except _DeliveryError as error:
                if attempt == self._retries or not error.retryable:
                    raise
                time.sleep(_pause(attempt))
            else:
                return

    def shutdown(self) -> None:
        self._closing.set()

    def _courier(self, journal: Journal) -> None:
        self._deliver_owed(journal)
        while not self._closing.wait(_POLL_SECONDS):
            self._deliver_owed(journal)

    def _deliver_owed(self, journal: Journal) -> None:
        try:
            while claimed := journal.claim(2 * self._timeout):
                position, attempts, body = claimed
                try:
                    self._post(body)
                except _DeliveryError:
                    journal.put_off(position, _pause(attempts))
                    raise
                journal.delivered(position)
        except Exception as error:  # noqa: BLE001 - the next round tries again
            self.failures += 1
            self._errors.once(
                type(error), f"the webhook exporter failed ({describe(error)}); the journal keeps the event"
            )

    def _post(self, body: Mapping[str, Any]) -> None:
        headers = {**self._headers, "Idempotency-Key": body["id"]}
        request = urllib.request.Request(self._url, json.dumps(body).encode(), headers)  # noqa: S310 - the user's URL
        # Messages leave the URL out, since it often holds a token.
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=self._timeout).close()
        except urllib.error.HTTPError as error:
            error.close()
            busy = error.code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
            raise _DeliveryError(f"HTTP {error.code}", retryable=busy or error.code >= 500) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise _DeliveryError(getattr(cause, "strerror", None) or type(cause).__name__, retryable=True) from None


def _pause(attempt: int) -> float:
    return min(_FIRST_PAUSE_SECONDS * 2.0 ** min(attempt, 16), _MAX_PAUSE_SECONDS)


def from_settings(settings: Settings) -> WebhookExporter:
    given = settings.webhook
    if given.url is None:
        raise SettingsError("the webhook exporter needs the webhook.url setting")
    journal = Journal(settings.state_dir, settings.limits.max_journal_events) if settings.state_dir else None
    return WebhookExporter(
        given.url, headers=given.headers, timeout_seconds=given.timeout_seconds, retries=given.retries, journal=journal
    )
