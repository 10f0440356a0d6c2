"""What both transports do with a request: admit it, decode it and hand it on, or refuse it."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from typing import Literal, get_args

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from spinwatch.formats import otlp_json, otlp_protobuf
from spinwatch.formats.batch import Batch, DecodeError
from spinwatch.receiver.reorder_buffer import ReorderBuffer
from spinwatch.runtime.detector import Detector
from spinwatch.web.access import bears_token

Outcome = Literal["accepted", "malformed", "unauthorized", "too_large", "unsupported", "slow", "busy"]
Kind = Literal["traces", "logs"]
Response = ExportTraceServiceResponse | ExportLogsServiceResponse

# Exporters give up on a batch if they are told to wait long.
RETRY_SECONDS = 1
# A request of tiny parts decodes to a hundred times its size. Real ones hold one part in every 25 bytes or more.
_BYTES_PER_PART = 20
_MIN_PARTS = 1_000_000
# Every small protobuf message has a tag or a length among these.
_STRUCTURE = bytes(byte for byte in range(32) if byte != ord("\n"))
_MAX_WAITING = 64


class RefusalError(Exception):
    """A request that is turned away. Each transport answers the outcome in its own way."""

    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome


class Admission:
    """Admits or refuses requests. It is called on the event loop; decoding and judging happen on one other thread."""

    def __init__(self, detector: Detector) -> None:
        self.settings = detector.settings.server
        self.draining = False
        self._detector = detector
        self._view_token = detector.settings.view.token
        self._buffer = ReorderBuffer(detector)
        self._thread = ThreadPoolExecutor(1, "spinwatch-admission")
        self._held = 0
        self._waiting = 0
        detector.requests.update(dict.fromkeys(product(("http", "grpc"), get_args(Outcome)), 0))

    def _authorize_sender(self, header: str | bytes | None) -> None:
        token = self.settings.token
        if token and not bears_token(header, token):
            raise RefusalError("unauthorized", "send the header Authorization: Bearer <token>")

    def _authorize_judge(self, header: str | bytes | None) -> None:
        """A verdict can admit a run or withdraw its entry, so the token that every agent holds is not enough."""
        if self._view_token is None and self.settings.token is None:
            return
        if self._view_token is None or not bears_token(header, self._view_token):
            raise RefusalError("unauthorized", "verdicts take the receiver's view.token")

    @contextmanager
    def request(
        self, transport: str, authorization: str | bytes | None, *, of_verdicts: bool = False
    ) -> Iterator[Callable[[int], None]]:
        """Count a request's outcome. Yields a function that reserves room for more of its bytes, or refuses."""
        own = 0

        def reserve(size: int) -> None:
            nonlocal own
            if own + size > self.settings.max_request_bytes:
                raise self.too_large()
            if self._held > own and self._held + size > self.settings.max_pending_bytes:
                raise RefusalError("busy", "too much is waiting; retry")
            own += size
            self._held += size

        try:
            if of_verdicts:
                self._authorize_judge(authorization)
            else:
                self._authorize_sender(authorization)
            if self.draining:
                raise RefusalError("busy", "shutting down; retry")
            if self._detector.backlogged:
                raise RefusalError("busy", "entries are waiting to be stored or exported; retry")
            yield reserve
        except RefusalError as refusal:
            self._detector.requests[transport, refusal.outcome] += 1
            raise
        else:
            self._detector.requests[transport, "accepted"] += 1
        finally:
            self._held -= own

    def too_large(self) -> RefusalError:
        limit = self.settings.max_request_bytes
        return RefusalError("too_large", f"more than {limit:,} bytes after decompression; send smaller batches")

    def too_slow(self) -> RefusalError:
        return RefusalError("slow", f"the request did not arrive within {self.settings.read_timeout_seconds:g} s")

    async def take(self, kind: Kind, body: bytes, *, is_json: bool = False) -> Response:
        """Returns once the spans are held for the engine, from where only a kill can lose them."""
        if self._waiting >= _MAX_WAITING:
            raise RefusalError("busy", "too many requests are waiting; retry")
        self._waiting += 1
        try:
            rejected = await asyncio.wrap_future(self._thread.submit(self._take, kind, body, is_json))
        finally:
            self._waiting -= 1
        response = ExportTraceServiceResponse() if kind == "traces" else ExportLogsServiceResponse()
        if rejected:
            setattr(
                response.partial_success, "rejected_spans" if kind == "traces" else "rejected_log_records", rejected
            )
            response.partial_success.error_message = "unusable ids or times"
        return response

    async def tick(self, *, everything: bool = False) -> None:
        await asyncio.wrap_future(self._thread.submit(self._release, math.inf if everything else time.monotonic()))

    def _take(self, kind: Kind, body: bytes, is_json: bool) -> int:
        batch = self._decode(kind, body, is_json)
        with self._detector.lock:
            self._buffer.add(batch, len(body), time.monotonic())
        if batch.rejected:
            self._detector.drops["rejected"] += batch.rejected
        self._release(time.monotonic())
        return batch.rejected

    def _decode(self, kind: Kind, body: bytes, is_json: bool) -> Batch:
        limit = max(self.settings.max_request_bytes // _BYTES_PER_PART, _MIN_PARTS)
        if len(body) > limit:
            parts = (
                body.count(b"{") + body.count(b"[") if is_json else len(body) - len(body.translate(None, _STRUCTURE))
            )
            if parts > limit:
                raise RefusalError("too_large", f"more than {limit:,} parts; send smaller batches")
        try:
            if is_json:
                return otlp_json.decode(body)
            return otlp_protobuf.decode_traces(body) if kind == "traces" else otlp_protobuf.decode_logs(body)
        except DecodeError as error:
            raise RefusalError("malformed", str(error)) from None

    def _release(self, due_by: float) -> None:
        more = True
        while more:
            self._detector.advance(time.monotonic())
            with self._detector.lock:
                more = self._buffer.release(due_by)
