"""Who may read the live view and act in it.

Every agent holds the senders' token, `server.token`, so it reads no content and takes no action. Those take
`view.token`. A program sends a token. A person gives one once, with a name, and gets a session cookie.

A browser sends that cookie for any site that asks, so two more checks keep other sites out: where a request comes from,
and by what name it calls this server. Without the second, a site could point its own name at this machine.
"""

from __future__ import annotations

import hmac
import ipaddress
import socket
from fnmatch import fnmatchcase
from functools import cache
from http import HTTPStatus
from urllib.parse import urlsplit

from werkzeug import Request

from spinwatch.settings import Settings
from spinwatch.text.basics import clip, encode
from spinwatch.web.protocol import RequestError
from spinwatch.web.sessions import Sessions

_ACTIONS_ARE_OFF = "actions are off; start the detector with SPINWATCH_VIEW_TOKEN set"
_UNAUTHORIZED = "send the header Authorization: Bearer <token>"


def bears_token(authorization: str | bytes | None, token: str) -> bool:
    scheme, _, given = str(authorization or "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(encode(given.strip()), encode(token))


class Access:
    """Checks a request's token or cookie, its origin and its host. Each `require_` method raises RequestError."""

    def __init__(self, settings: Settings, sessions: Sessions, *, port_is_trusted: bool) -> None:
        self._port_is_trusted = port_is_trusted
        self._senders_token = settings.server.token
        self._token = settings.view.token
        self.sessions = sessions
        public = urlsplit(settings.view.url or "")
        self._public_origin = f"{public.scheme}://{public.netloc}".lower()
        bound = _without_port(settings.prometheus.address)
        names = ("localhost", "*.localhost", socket.gethostname(), bound, public.hostname, *settings.view.hosts)
        self._hosts = [name.lower() for name in names if name]

    @property
    def actions_on(self) -> bool:
        return self._token is not None

    def may_read_content(self, request: Request) -> bool:
        if self._token is None and self._senders_token is None:
            return self._port_is_trusted and self._is_own_host(request)
        return self._may_act(request)

    def require_token(self, request: Request) -> None:
        """Either token or a session, if there is a senders' token at all."""
        if self._senders_token is None:
            return
        if not (_bears(request, self._senders_token) or _bears(request, self._token) or self.sessions.of(request)):
            raise RequestError(HTTPStatus.UNAUTHORIZED, _UNAUTHORIZED)

    def require_reader(self, request: Request) -> None:
        self._require_own_host(request)
        self.require_token(request)

    def require_sign_in_on(self, request: Request) -> None:
        self._require_own_host(request)
        if self._token is None and self._senders_token is None:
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

    def _may_act(self, request: Request) -> bool:
        session = self.sessions.of(request)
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
