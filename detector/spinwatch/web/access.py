"""Who may read the live view and act in it.

Every agent holds the senders' token, `server.token`, so it reads no content and takes no action. Those take
`view.token`. A program sends a token. A person gives one once, with a name, and gets a cookie that is signed with it.

A browser sends that cookie for any site that asks, so two more checks keep other sites out: where a request comes from,
and by what name it calls this server. Without the second, a site could point its own name at this machine.
"""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import secrets
import socket
from fnmatch import fnmatchcase
from functools import cache
from http import HTTPStatus
from urllib.parse import urlsplit

from itsdangerous import BadData, URLSafeTimedSerializer
from msgspec import Struct
from werkzeug import Request, Response

from spinwatch.settings import Settings
from spinwatch.text.basics import clip, encode
from spinwatch.web.protocol import RequestError

# A week on call.
_SESSION_SECONDS = 7 * 86_400
_ACTIONS_ARE_OFF = "actions are off; start the detector with SPINWATCH_VIEW_TOKEN set"
_UNAUTHORIZED = "send the header Authorization: Bearer <token>"


def bears_token(authorization: str | bytes | None, token: str) -> bool:
    scheme, _, given = str(authorization or "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(encode(given.strip()), encode(token))


class Session(Struct, frozen=True):
    """A person who has signed in."""

    id: str
    person: str
    # False if they gave the senders' token.
    may_act: bool


class Access:
    """Checks a request's token or cookie, its origin and its host. Each `require_` method raises RequestError."""

    def __init__(self, settings: Settings, *, port_is_trusted: bool) -> None:
        self._port_is_trusted = port_is_trusted
        self._senders_token = settings.server.token
        self._token = settings.view.token
        self._signers = {token: _signer(token) for token in (self._token, self._senders_token) if token is not None}
        public = urlsplit(settings.view.url or "")
        self._public_origin = f"{public.scheme}://{public.netloc}".lower()
        bound = _without_port(settings.prometheus.address)
        names = ("localhost", "*.localhost", socket.gethostname(), bound, public.hostname, *settings.view.hosts)
        self._hosts = [name.lower() for name in names if name]

    @property
    def actions_on(self) -> bool:
        return self._token is not None

    def is_token(self, given: str) -> bool:
        return any(hmac.compare_digest(encode(given), encode(token)) for token in self._signers)

    def may_read_content(self, request: Request) -> bool:
        if self._token is None and self._senders_token is None:
            return self._port_is_trusted and self._is_own_host(request)
        return self._may_act(request)

    def require_token(self, request: Request) -> None:
        """Either token or a session, if there is a senders' token at all."""
        if self._senders_token is None:
            return
        if not (any(_bears(request, token) for token in self._signers) or self.session(request)):
            raise RequestError(HTTPStatus.UNAUTHORIZED, _UNAUTHORIZED)

    def require_reader(self, request: Request) -> None:
        self._require_own_host(request)
        self.require_token(request)

    def require_sign_in_on(self, request: Request) -> None:
        self._require_own_host(request)
        if not self._signers:
            raise RequestError(HTTPStatus.FORBIDDEN, f"there is no token to sign in with, and {_ACTIONS_ARE_OFF}")

    def require_actor(self, request: Request) -> None:
        self._require_own_host(request)
        if not self.actions_on:
            raise RequestError(HTTPStatus.FORBIDDEN, _ACTIONS_ARE_OFF)
        if not self._may_act(request):
            raise RequestError(HTTPStatus.UNAUTHORIZED, _UNAUTHORIZED)
        # A browser names the origin of every form that it posts.
        if not (request.origin or _bears(request, self._token)):
            raise RequestError(HTTPStatus.FORBIDDEN, "the request does not say which page it comes from")

    def require_own_origin(self, request: Request) -> None:
        origin = request.headers.get("Origin", "").lower()
        is_own = origin in ("", self._public_origin, f"http://{_host(request)}", f"https://{_host(request)}")
        if not is_own or request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            message = "the request comes from another site; behind a proxy, set view.url to the address that people use"
            raise RequestError(HTTPStatus.FORBIDDEN, message)

    def session(self, request: Request) -> Session | None:
        """That of the request's cookie, if it was signed with one of the tokens and has not expired."""
        cookie = request.cookies.get(_cookie_name(request), "")
        for token, signer in self._signers.items():
            try:
                session_id, person = signer.loads(cookie, max_age=_SESSION_SECONDS)
            except BadData:
                continue
            return Session(str(session_id), str(person), may_act=token == self._token)
        return None

    def start_session(self, request: Request, response: Response, person: str, token: str) -> None:
        response.set_cookie(
            _cookie_name(request),
            self._signers[token].dumps([secrets.token_hex(16), person]),
            max_age=_SESSION_SECONDS,
            secure=request.headers.get("Origin", "").startswith("https:"),
            httponly=True,
            samesite="Lax",  # the link in an alert is followed from another site
        )

    def end_session(self, request: Request, response: Response) -> None:
        response.delete_cookie(_cookie_name(request))

    def _may_act(self, request: Request) -> bool:
        session = self.session(request)
        return _bears(request, self._token) or (session is not None and session.may_act)

    def _require_own_host(self, request: Request) -> None:
        if not self._is_own_host(request):
            host = clip(_host(request), 80)
            message = f"this server is not known as {host!r}; if that is its name, add it to the view.hosts setting"
            raise RequestError(HTTPStatus.FORBIDDEN, message)

    def _is_own_host(self, request: Request) -> bool:
        """An IP address is always its own, since no other site can be served under it."""
        name = _without_port(_host(request))
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return any(fnmatchcase(name, known) for known in self._hosts) or name == _full_name()
        return True


def _signer(token: str) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(
        encode(token), salt="spinwatch session 2", signer_kwargs={"digest_method": hashlib.sha256}
    )


def _bears(request: Request, token: str | None) -> bool:
    # WSGI reads a header as Latin-1, which is how Python's clients send a token. Prometheus and curl send UTF-8.
    as_latin1 = request.headers.get("Authorization", "")
    as_utf8 = as_latin1.encode("latin-1").decode(errors="surrogateescape")
    return token is not None and (bears_token(as_latin1, token) or bears_token(as_utf8, token))


def _host(request: Request) -> str:
    """The Host header as it was sent. `request.host` would put the server's own name in place of a missing one."""
    return request.headers.get("Host", "").lower()


@cache
def _full_name() -> str:
    """It may wait for DNS, so it is asked only when no other name fits."""
    return socket.getfqdn().lower()


def _without_port(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdigit() else host).strip("[]")


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between the ports of one machine, where tokens may differ."""
    port = _host(request).rpartition(":")[2]
    return f"spinwatch_{port}" if port.isascii() and port.isdigit() else "spinwatch"
