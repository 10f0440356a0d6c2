"""The sessions of people who have signed in.

A session is a cookie that is signed with the token that the person gave, so it works in every process and while the
store is down. The store only knows which sessions were ended early.
"""

from __future__ import annotations

import hashlib
import hmac
import secrets
import threading
import time
from contextlib import suppress

from itsdangerous import BadData, URLSafeTimedSerializer
from msgspec import Struct
from werkzeug import Request, Response

from spinwatch.bounded import BoundedDict
from spinwatch.errors import StoreError
from spinwatch.runtime.detector import Detector
from spinwatch.text.basics import encode

# A week on call.
_SESSION_SECONDS = 7 * 86_400
_ENDED_HERE = 10_000


class Session(Struct, frozen=True):
    """A person who has signed in."""

    id: str
    person: str
    # False if they gave the senders' token.
    may_act: bool


class Sessions:
    """Starts, reads and ends sessions. Any thread may call it, and with a cookie it waits for the store."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._view_token = detector.settings.view.token
        tokens = (self._view_token, detector.settings.server.token)
        self._signers = {token: _signer(token) for token in tokens if token is not None}
        self._ended_here: BoundedDict[str, None] = BoundedDict(_ENDED_HERE)
        self._lock = threading.Lock()

    def accepts(self, given: str) -> bool:
        """Whether a person may sign in with this token."""
        return any(hmac.compare_digest(encode(given), encode(token)) for token in self._signers)

    def start(self, request: Request, response: Response, person: str, token: str) -> None:
        response.set_cookie(
            _cookie_name(request),
            self._signers[token].dumps([secrets.token_hex(16), person]),
            max_age=_SESSION_SECONDS,
            secure=request.headers.get("Origin", "").startswith("https:"),
            httponly=True,
            samesite="Lax",  # the link in an alert is followed from another site
        )

    def of(self, request: Request) -> Session | None:
        """That of the request's cookie, if it was signed with one of the tokens and is not over."""
        if __name__ not in request.environ:
            signed = self._signed(request.cookies.get(_cookie_name(request), ""))
            request.environ[__name__] = None if signed is None or self._has_ended(signed) else signed
        session: Session | None = request.environ[__name__]
        return session

    def end(self, request: Request, response: Response) -> None:
        """A copy of the cookie stops working too."""
        response.delete_cookie(_cookie_name(request))
        if session := self.of(request):
            with self._lock:
                self._ended_here.put(session.id, None)
            with suppress(StoreError), self._detector.working_store().write() as tx:
                tx.end_session(session.id, expires=time.time() + _SESSION_SECONDS)

    def _signed(self, cookie: str) -> Session | None:
        for token, signer in self._signers.items():
            with suppress(BadData):
                session_id, person = signer.loads(cookie, max_age=_SESSION_SECONDS)
                return Session(str(session_id), str(person), may_act=token == self._view_token)
        return None

    def _has_ended(self, session: Session) -> bool:
        if session.id in self._ended_here:
            return True
        with suppress(StoreError), self._detector.working_store().read() as tx:
            return tx.session_has_ended(session.id)
        return False


def _signer(token: str) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(
        encode(token), salt="spinwatch session 2", signer_kwargs={"digest_method": hashlib.sha256}
    )


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between the ports of one machine, where tokens may differ."""
    port = request.headers.get("Host", "").rpartition(":")[2]
    return f"spinwatch_{port}" if port.isascii() and port.isdigit() else "spinwatch"
