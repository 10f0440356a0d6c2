"""`POST /v1/verdicts`: late verdicts, each answered with the gate's decision. `spinwatch verdict` sends them."""

from __future__ import annotations

import asyncio
from http import HTTPStatus

import msgspec
from aiohttp import web

from spinwatch.errors import UserError
from spinwatch.model.verdicts import VerdictRequest
from spinwatch.runtime.detector import Detector
from spinwatch.storage.late_verdicts import give_verdicts


async def answer_verdicts(detector: Detector, body: bytes) -> web.Response:
    """The request has been admitted, as one of spans is."""
    try:
        asked = msgspec.json.decode(body, type=VerdictRequest)
    except (ValueError, RecursionError) as error:
        return _refusal(HTTPStatus.BAD_REQUEST, f"not a request of verdicts ({error})")
    if detector.store is None or not detector.store.durable:
        return _refusal(HTTPStatus.CONFLICT, "it keeps no history; start it with --state-dir or --store")
    settings = detector.engine.context.settings
    try:
        answers = await asyncio.to_thread(
            give_verdicts, detector.store, settings, asked.verdicts, count_unmatched=asked.last
        )
    except (UserError, OSError) as error:
        return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
    return web.Response(body=msgspec.json.encode(answers), content_type="application/json")


def _refusal(status: HTTPStatus, message: str) -> web.Response:
    return web.json_response({"message": message}, status=status)
