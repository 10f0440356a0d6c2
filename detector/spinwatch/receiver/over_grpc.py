"""OTLP over gRPC."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.duration_pb2 import Duration
from google.rpc import error_details_pb2, status_pb2

from spinwatch.errors import UserError
from spinwatch.receiver.admission import RETRY_SECONDS, Admission, Kind, RefusalError
from spinwatch.settings import split_address
from spinwatch.text.basics import printable

_SERVICES: dict[str, Kind] = {"trace.v1.TraceService": "traces", "logs.v1.LogsService": "logs"}
_CODES = {
    "malformed": grpc.StatusCode.INVALID_ARGUMENT,
    "unauthorized": grpc.StatusCode.UNAUTHENTICATED,
    "too_large": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "slow": grpc.StatusCode.DEADLINE_EXCEEDED,
    "busy": grpc.StatusCode.UNAVAILABLE,
}
# gRPC hands over a message only when all of it is in memory, so the number being read is bounded instead.
_MAX_READING = 32


async def listen(admission: Admission, address: str) -> tuple[grpc.aio.Server, int]:
    settings = admission.settings
    limit = min(settings.max_request_bytes, 2**31 - 1)
    server = grpc.aio.server(options=[("grpc.max_receive_message_length", limit), ("grpc.so_reuseport", 0)])
    reading = asyncio.Semaphore(_MAX_READING)
    for service, kind in _SERVICES.items():
        # Taking the one message as a stream lets the token be checked before it is read, and the read time out.
        methods: Any = {"Export": grpc.stream_unary_rpc_method_handler(_exporter(admission, kind, reading))}
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(f"opentelemetry.proto.collector.{service}", methods)]
        )
    host, port = split_address(address)
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        if settings.tls_cert and settings.tls_key:
            pair = Path(settings.tls_key).read_bytes(), Path(settings.tls_cert).read_bytes()
            port = server.add_secure_port(target, grpc.ssl_server_credentials([pair]))
        else:
            port = server.add_insecure_port(target)
    except RuntimeError:
        raise UserError(f"cannot listen on {address} for gRPC; is the port taken?") from None
    await server.start()
    return server, port


def _exporter(admission: Admission, kind: Kind, reading: asyncio.Semaphore) -> Any:
    async def export(messages: AsyncIterator[bytes], context: Any) -> bytes:
        token = next((value for key, value in context.invocation_metadata() if key == "authorization"), None)
        try:
            with admission.request("grpc", token) as reserve:
                if reading.locked():
                    raise RefusalError("busy", "too many requests are being read; retry")
                try:
                    async with reading, asyncio.timeout(admission.settings.read_timeout_seconds):
                        body = await anext(aiter(messages), None)
                except TimeoutError:
                    raise admission.too_slow() from None
                if body is None:  # gRPC has turned the message away, and has told the sender
                    raise admission.too_large()
                reserve(len(body))
                return (await admission.take(kind, body)).SerializeToString()
        except RefusalError as refusal:
            trailers = _retry_trailers() if refusal.outcome == "busy" else ()
            await context.abort(_CODES[refusal.outcome], printable(str(refusal)), trailers)
            raise

    return export


def _retry_trailers() -> tuple[tuple[str, bytes], ...]:
    retry = error_details_pb2.RetryInfo(retry_delay=Duration(seconds=RETRY_SECONDS))
    status = status_pb2.Status(code=grpc.StatusCode.UNAVAILABLE.value[0])
    status.details.add().Pack(retry)
    # The first is the standard; Python's exporter reads the second.
    return ("grpc-status-details-bin", status.SerializeToString()), (
        "google.rpc.retryinfo-bin",
        retry.SerializeToString(),
    )
