"""OTLP over HTTP, the health checks, and the way to the live view."""

from __future__ import annotations

import asyncio
import io
import math
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from http import HTTPStatus
from urllib.parse import unquote
from wsgiref.types import WSGIApplication, WSGIEnvironment

from aiohttp import web
from aiohttp.http import HttpProcessingError
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2
from werkzeug.test import run_wsgi_app

from spinwatch.model.verdicts import VERDICTS_PATH
from spinwatch.receiver.admission import RETRY_SECONDS, Admission, Kind, RefusalError
from spinwatch.receiver.claude_code import ClaudeCodeHooks
from spinwatch.receiver.verdicts import answer_verdicts
from spinwatch.runtime.detector import Detector
from spinwatch.text.basics import printable
from spinwatch.web.protocol import CLAUDE_CODE_PATH, MAX_BODY_BYTES

_JSON = "application/json"
_PROTOBUF = "application/x-protobuf"
_CHUNK = 2**18
_ANSWERS = {
    "malformed": (HTTPStatus.BAD_REQUEST, code_pb2.INVALID_ARGUMENT, {}),
    "unauthorized": (HTTPStatus.UNAUTHORIZED, code_pb2.UNAUTHENTICATED, {"WWW-Authenticate": "Bearer"}),
    "too_large": (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, code_pb2.RESOURCE_EXHAUSTED, {}),
    "unsupported": (HTTPStatus.UNSUPPORTED_MEDIA_TYPE, code_pb2.INVALID_ARGUMENT, {}),
    "slow": (HTTPStatus.REQUEST_TIMEOUT, code_pb2.DEADLINE_EXCEEDED, {}),
    "busy": (HTTPStatus.SERVICE_UNAVAILABLE, code_pb2.UNAVAILABLE, {"Retry-After": str(RETRY_SECONDS)}),
}


def otlp_routes(admission: Admission, detector: Detector) -> list[web.RouteDef]:
    async def export(kind: Kind, request: web.Request) -> web.Response:
        try:
            with admission.request("http", request.headers.get("Authorization")) as reserve:
                body = await _read(request, admission, reserve)
                return _answer(request, await admission.take(kind, body, is_json=request.content_type == _JSON))
        except RefusalError as refusal:
            return _refuse(request, refusal)

    async def verdicts(request: web.Request) -> web.Response:
        try:
            with admission.request("http", request.headers.get("Authorization"), of_verdicts=True) as reserve:
                return await answer_verdicts(detector, await _read(request, admission, reserve))
        except RefusalError as refusal:
            return _refuse(request, refusal)

    async def claude_code(request: web.Request) -> web.Response:
        try:
            with admission.request("http", request.headers.get("Authorization")) as reserve:
                body = await _read(request, admission, reserve)
                return web.json_response(await asyncio.to_thread(hooks.answer, body, request.query))
        except RefusalError as refusal:
            return _refuse(request, refusal)

    hooks = ClaudeCodeHooks(detector)
    return [
        web.post("/v1/traces", partial(export, "traces")),
        web.post("/v1/logs", partial(export, "logs")),
        web.post(VERDICTS_PATH, verdicts),
        web.post(CLAUDE_CODE_PATH, claude_code),
    ]


def health_routes(admission: Admission) -> list[web.RouteDef]:
    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="draining\n", status=503) if admission.draining else web.Response(text="ready\n")

    return [web.get("/healthz", healthy), web.get("/readyz", ready)]


def view_route(view: WSGIApplication, path: str, patience_seconds: float) -> web.RouteDef:
    """Hands the requests for `path` to the live view, on a thread, since it may wait for the disk."""

    async def answer(request: web.Request) -> web.Response:
        if request.body_exists and (request.content_length or math.inf) > MAX_BODY_BYTES:
            return web.Response(status=HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            body = await asyncio.wait_for(request.read(), patience_seconds)
        except TimeoutError:
            return web.Response(status=HTTPStatus.REQUEST_TIMEOUT)
        except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
            return web.Response(status=HTTPStatus.BAD_REQUEST)
        chunks, status, headers = await asyncio.to_thread(run_wsgi_app, view, _environ(request, body), buffered=True)
        return web.Response(status=int(status.split()[0]), headers=list(headers), body=b"".join(chunks))

    return web.route("*", path, answer)


def _environ(request: web.Request, body: bytes) -> WSGIEnvironment:
    """The request as WSGI has it, where text is the bytes that were sent, read as Latin-1."""
    headers = {
        "HTTP_" + name.decode("latin-1").upper().replace("-", "_"): value.decode("latin-1")
        for name, value in request.raw_headers
    }
    return headers | {
        "REQUEST_METHOD": request.method,
        "PATH_INFO": unquote(request.rel_url.raw_path, "latin-1"),
        "QUERY_STRING": request.rel_url.raw_query_string.encode(errors="surrogateescape").decode("latin-1"),
        "CONTENT_TYPE": request.content_type,
        "CONTENT_LENGTH": str(len(body)),
        "wsgi.input": io.BytesIO(body),
        "wsgi.url_scheme": request.scheme,
    }


async def _read(request: web.Request, admission: Admission, reserve: Callable[[int], None]) -> bytes:
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if request.content_type not in (_JSON, _PROTOBUF) or encoding not in ("", "identity", "gzip"):
        raise RefusalError("unsupported", f"send {_PROTOBUF} or {_JSON}, plain or with Content-Encoding: gzip")
    if (request.content_length or 0) > admission.settings.max_request_bytes:
        raise admission.too_large()
    parts = []
    gunzip = _Gunzip() if encoding == "gzip" else None
    try:
        async with asyncio.timeout(admission.settings.read_timeout_seconds):
            async for chunk in request.content.iter_chunked(_CHUNK):
                for part in gunzip.feed(chunk) if gunzip else (chunk,):
                    reserve(len(part))
                    parts.append(part)
                    await asyncio.sleep(0)
    except TimeoutError:
        raise admission.too_slow() from None
    except (zlib.error, ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise RefusalError("malformed", "the body is damaged or was cut off") from None
    if gunzip and not gunzip.complete:
        raise RefusalError("malformed", "the gzip data is cut off")
    return b"".join(parts)


class _Gunzip:
    """Unpacks in bounded pieces, so that the size limit stops a bomb before it is in memory."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(31)

    @property
    def complete(self) -> bool:
        return self._member.eof

    def feed(self, data: bytes) -> Iterator[bytes]:
        part = b""
        while data or (len(part) == _CHUNK and not self.complete):
            if self.complete:
                self._member = zlib.decompressobj(31)
            yield (part := self._member.decompress(data, _CHUNK))
            data = self._member.unused_data if self.complete else self._member.unconsumed_tail


def _answer(request: web.Request, message: Message, status: int = HTTPStatus.OK) -> web.Response:
    if request.content_type == _PROTOBUF:
        return web.Response(body=message.SerializeToString(), status=status, content_type=_PROTOBUF)
    return web.Response(
        body=json_format.MessageToJson(message, indent=None).encode(), status=status, content_type=_JSON
    )


def _refuse(request: web.Request, refusal: RefusalError) -> web.Response:
    status, code, headers = _ANSWERS[refusal.outcome]
    response = _answer(request, status_pb2.Status(code=code, message=printable(str(refusal))), status)
    response.headers.update(headers)
    if not request.content.at_eof():
        response.force_close()
    return response
