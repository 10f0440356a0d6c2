"""Who may read the live view and act in it.

Every agent holds the senders' token, `server.token`, so it reads no content and takes no action. Those take
`view.token`. A program sends it. A person gives it once, with a name, and gets a signed cookie.

A browser sends that cookie for any site that asks, so two more checks keep other sites out: where a request comes from,
and by what name it calls this server. Without the second, a site could point its own name at this machine.
"""

from __future__ import annotations

import hmac
import ipaddress
import socket
import time
from fnmatch import fnmatchcase
from functools import cache
from http import HTTPStatus
from urllib.parse import urlsplit

from spinwatch.settings import Settings
from spinwatch.text.basics import clip, encode
from spinwatch.web.exchange import Request, RequestError

# A week on call.
_SESSION_SECONDS = 7 * 86_400
ACTIONS_ARE_OFF = "signing in and actions are off; start the detector with SPINWATCH_VIEW_TOKEN set"
_UNAUTHORIZED = "send the header Authorization: Bearer <token>"


def bears_token(authorization: str | bytes | None, token: str) -> bool:
    scheme, _, given = str(authorization or "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(encode(given.strip()), encode(token))


class Access:
    """Checks a request's token or cookie, its origin and its host."""

    def __init__(self, settings: Settings) -> None:
        self._senders_token = settings.server.token
        self._token = settings.view.token
        public = urlsplit(settings.view.url or "")
        self._public_origin = f"{public.scheme}://{public.netloc}".lower()
        bound = _without_port(settings.prometheus.address)
        names = ("localhost", "*.localhost", socket.gethostname(), bound, public.hostname, *settings.view.hosts)
        self._hosts = [name.lower() for name in names if name]

    @property
    def actions_on(self) -> bool:
        return self._token is not None

    def is_token(self, given: str) -> bool:
        return self._token is not None and bears_token(f"Bearer {given}", self._token)

    def may_read_content(self, request: Request, *, port_is_trusted: bool) -> bool:
        if self._token is None and self._senders_token is None:
            return port_is_trusted and self.is_own_host(request)
        return self._may_act(request)

    def require_reader(self, request: Request) -> None:
        if self._senders_token is None:
            return
        if not (self._bears(request, self._senders_token) or self._may_act(request)):
            raise RequestError(HTTPStatus.UNAUTHORIZED, _UNAUTHORIZED)

    def require_actions_on(self) -> None:
        if self._token is None:
            raise RequestError(HTTPStatus.FORBIDDEN, ACTIONS_ARE_OFF)

    def require_actor(self, request: Request) -> None:
        self.require_actions_on()
        if not self._may_act(request):
            raise RequestError(HTTPStatus.UNAUTHORIZED, _UNAUTHORIZED)
        # A browser names the origin of every form that it posts.
        if not (request.header("origin") or self._bears(request, self._token)):
            raise RequestError(HTTPStatus.FORBIDDEN, "the request does not say which page it comes from")

    def require_own_origin(self, request: Request) -> None:
        origin = request.header("origin").lower()
        host = request.header("host").lower()
        is_own = origin in ("", self._public_origin, f"http://{host}", f"https://{host}")
        if not is_own or request.header("sec-fetch-site") in ("cross-site", "same-site"):
            message = "the request comes from another site; behind a proxy, set view.url to the address that people use"
            raise RequestError(HTTPStatus.FORBIDDEN, message)

    def require_own_host(self, request: Request) -> None:
        if not self.is_own_host(request):
            host = clip(request.header("host"), 80)
            message = f"this server is not known as {host!r}; if that is its name, add it to the view.hosts setting"
            raise RequestError(HTTPStatus.FORBIDDEN, message)

    def is_own_host(self, request: Request) -> bool:
        """An IP address is always its own, since no other site can be served under it."""
        name = _without_port(request.header("host").lower())
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return any(fnmatchcase(name, known) for known in self._hosts) or name == _full_name()
        return True

    def person(self, request: Request) -> str | None:
        """The name in the request's cookie, if this server signed it and it has not expired."""
        if self._token is None:
            return None
        cookies = dict(each.strip().partition("=")[::2] for each in request.header("cookie").split(";"))
        claim, _, signature = cookies.get(_cookie_name(request), "").rpartition(".")
        if not hmac.compare_digest(encode(signature), encode(self._signature(claim))):
            return None
        name, _, expires = claim.partition(".")
        return bytes.fromhex(name).decode() if int(expires) > time.time() else None

    def cookie(self, request: Request, person: str | None) -> str:
        """The header that signs a person in or, for None, out. It does not hold the token."""
        value = ""
        seconds = 0
        if person is not None:
            seconds = _SESSION_SECONDS
            claim = f"{person.encode().hex()}.{int(time.time()) + seconds}"
            value = f"{claim}.{self._signature(claim)}"
        secure = "; Secure" if request.header("origin").startswith("https:") else ""
        # Lax, since the link in an alert is followed from another site.
        return f"{_cookie_name(request)}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}"

    def _may_act(self, request: Request) -> bool:
        return self._bears(request, self._token) or self.person(request) is not None

    def _bears(self, request: Request, token: str | None) -> bool:
        return token is not None and bears_token(request.header("authorization"), token)

    def _signature(self, claim: str) -> str:
        return hmac.new(encode(self._token or ""), encode(f"spinwatch session {claim}"), "sha256").hexdigest()


@cache
def _full_name() -> str:
    """It may wait for DNS, so it is asked only when no other name fits."""
    return socket.getfqdn().lower()


def _without_port(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdigit() else host).strip("[]")


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between the ports of one machine, where tokens may differ."""
    port = request.header("host").rpartition(":")[2]
    return f"spinwatch_{port}" if port.isascii() and port.isdigit() else "spinwatch"
