"""Events as JSON, posted to a URL."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from spinwatch import Event, Settings, SettingsError, __version__
from spinwatch.error_log import ErrorLog, describe
from spinwatch.errors import UserError
from spinwatch.http_client import HttpClient, HttpError
from spinwatch.model.events import KEPT_EVENTS
from spinwatch.runtime.detector import Detector
from spinwatch.runtime.export_queue import suppress_instrumentation
from spinwatch.settings import Webhook
from spinwatch.storage import open_store

if TYPE_CHECKING:
    from spinwatch.storage.store import Store

_FIRST_PAUSE_SECONDS = 0.5
_MAX_PAUSE_SECONDS = 60.0
# A mistaken Retry-After must not silence the webhook for days.
_MAX_RETRY_AFTER_SECONDS = 300.0
_POLL_SECONDS = 1.0
_DEFAULTS = Webhook()


class _OutboxThread:
    """The thread that empties the outbox, so that an outage or a backlog does not fill the exporter's queue."""

    def __init__(self, deliver: Callable[[], bool]) -> None:
        self._deliver = deliver
        self._changed = threading.Condition()
        self._has_more = True
        self._busy = False
        # Whether the last round of deliveries failed, or outlasted a caller's wait.
        self._behind = False
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="spinwatch-outbox", daemon=True)
        self._thread.start()

    def flush(self, seconds: float) -> None:
        """Deliver now and wait for it, so that a flush covers the outbox. While deliveries lag, return at once."""
        with self._changed:
            if not self._behind:
                self._has_more = True
                self._changed.notify_all()
                if not self._changed.wait_for(lambda: not (self._has_more or self._busy), seconds):
                    self._behind = True

    def stop(self) -> None:
        """Deliver once more and end the thread. The caller that shuts the detector down sets the time limit."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()

    def _run(self) -> None:
        suppress_instrumentation()
        closing = False
        while not closing:
            with self._changed:
                self._changed.wait_for(lambda: self._has_more or self._closing, _POLL_SECONDS)
                closing = self._closing
                self._has_more = False
                self._busy = True
            delivered = self._deliver()
            with self._changed:
                self._behind = not delivered
                self._busy = False
                self._changed.notify_all()


class WebhookExporter:
    """Posts each event with its id as `Idempotency-Key`, and tries `retries` more times.

    After an answer with `Retry-After`, it posts nothing until then.
    With a `journal`, entries, withdrawals and handoffs wait there until they are delivered, however long it takes.
    """

    def __init__(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        timeout_seconds: float = _DEFAULTS.timeout_seconds,
        retries: int = _DEFAULTS.retries,
        journal: Store | None = None,
    ) -> None:
        self.failures = 0
        self._client = HttpClient(url, None, timeout_seconds, max_bytes=0)
        self._timeout = timeout_seconds
        self._retries = retries
        self._journal = journal
        self._headers = {"User-Agent": f"spinwatch/{__version__}", **(headers or {})}
        self._errors = ErrorLog()
        self._outbox: _OutboxThread | None = None
        self._quiet_until = 0.0
        self._detector: Detector | None = None

    def attach(self, detector: Detector) -> None:
        self._detector = detector

    def start(self) -> None:
        if self._journal is not None:
            self._outbox = _OutboxThread(partial(self._deliver_outbox, self._journal))

    def export(self, event: Event) -> None:
        # If each entry waited for a store that is down, the queue would fill and slow the intake.
        store_is_down = self._detector is not None and self._detector.store_outage
        if self._journal is not None and event.name in KEPT_EVENTS and not store_is_down:
            try:
                with self._journal.write() as tx:
                    tx.events.add([event.to_dict()], owed=True)
            except UserError:
                pass  # the journal exporter reports that; without a journal the event is sent like any other
            else:
                if self._outbox is None:
                    self._deliver_outbox(self._journal)
                else:
                    self._outbox.flush(self._timeout)
                return
        for attempt in range(self._retries + 1):
            time.sleep(self._quiet_seconds())
            try:
                self._post(event.to_dict())
            except HttpError as error:
                if attempt == self._retries or not _is_retryable(error):
                    raise
                time.sleep(_pause(attempt))
            else:
                return

    def shutdown(self) -> None:
        if self._outbox is not None:
            self._outbox.stop()

    def _deliver_outbox(self, journal: Store) -> bool:
        """Post the journal's undelivered events that are due. Returns whether all of them arrived."""
        try:
            while not self._quiet_seconds():
                with journal.write() as tx:
                    claimed = tx.outbox.claim(2 * self._timeout)
                if claimed is None:
                    break
                position, attempts, body = claimed
                try:
                    self._post(body)
                except HttpError:
                    with journal.write() as tx:
                        tx.outbox.put_off(position, max(_pause(attempts), self._quiet_seconds()))
                    raise
                with journal.write() as tx:
                    tx.outbox.delivered(position)
        except Exception as error:  # noqa: BLE001 - the next round tries again
            self.failures += 1
            self._errors.once(
                type(error), f"the webhook exporter failed ({describe(error)}); the journal keeps the event"
            )
            return False
        return not self._quiet_seconds()

    def _post(self, body: Mapping[str, Any]) -> None:
        try:
            self._client.send("", json.dumps(body).encode(), {**self._headers, "Idempotency-Key": body["id"]})
        except HttpError as error:
            until = time.monotonic() + min(error.retry_after, _MAX_RETRY_AFTER_SECONDS)
            self._quiet_until = max(self._quiet_until, until)
            raise

    def _quiet_seconds(self) -> float:
        return max(self._quiet_until - time.monotonic(), 0.0)


def _is_retryable(error: HttpError) -> bool:
    if error.status is None:
        return True
    return error.status >= 500 or error.status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def _pause(attempt: int) -> float:
    return min(_FIRST_PAUSE_SECONDS * 2.0 ** min(attempt, 16), _MAX_PAUSE_SECONDS)


def from_settings(settings: Settings) -> WebhookExporter:
    given = settings.webhook
    if given.url is None:
        raise SettingsError("the webhook exporter needs the webhook.url setting")
    journal = open_store(settings)
    return WebhookExporter(
        given.url, headers=given.headers, timeout_seconds=given.timeout_seconds, retries=given.retries, journal=journal
    )
