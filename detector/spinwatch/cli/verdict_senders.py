"""Take verdicts to the receivers that may have their runs."""

from __future__ import annotations

import urllib.error
import urllib.request
from collections.abc import Callable, Sequence
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

import msgspec

from spinwatch.errors import UserError
from spinwatch.model.verdicts import VERDICTS_PATH, VERDICTS_PER_REQUEST, Answer, LateVerdict, VerdictRequest
from spinwatch.text.basics import parse_json

_TIMEOUT_SECONDS = 60
_MAX_ANSWER_BYTES = 2**22


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would hand the token to another host."""

    def redirect_request(self, *_: Any) -> None:
        return None


def ask_receivers(
    addresses: Sequence[str], token: str | None, verdicts: Sequence[LateVerdict], say: Callable[[str], None]
) -> list[Answer]:
    """Each receiver in turn gets the verdicts whose run none before it had. One that fails is named and passed over."""
    answers = [Answer(fate="unknown_run")] * len(verdicts)
    failures = []
    for number, address in enumerate(addresses, 1):
        unknown = [index for index, answer in enumerate(answers) if answer.fate == "unknown_run"]
        try:
            for start in range(0, len(unknown), VERDICTS_PER_REQUEST):
                indexes = unknown[start : start + VERDICTS_PER_REQUEST]
                asked = VerdictRequest([verdicts[index] for index in indexes], last=number == len(addresses))
                for index, answer in zip(indexes, _post(address, token, asked), strict=False):
                    answers[index] = answer
        except UserError as error:
            failures.append(f"the receiver at {address}: {error}")
    if len(failures) == len(addresses) and all(answer.run is None for answer in answers):
        raise UserError("; ".join(failures))
    for failure in failures:
        say(failure)
    return answers


def _post(address: str, token: str | None, asked: VerdictRequest) -> list[Answer]:
    url = (address if "://" in address else f"http://{address}").rstrip("/") + VERDICTS_PATH
    headers = {"Content-Type": "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    try:
        if urlsplit(url).scheme not in ("http", "https"):
            raise UserError("give its OTLP/HTTP address, such as http://localhost:4318")
        request = urllib.request.Request(url, msgspec.json.encode(asked), headers)  # noqa: S310 - checked above
        with urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS) as response:
            return msgspec.json.decode(response.read(_MAX_ANSWER_BYTES), type=list[Answer])
    except urllib.error.HTTPError as error:
        with error:
            said = parse_json(error.read(_MAX_ANSWER_BYTES))
        message = said.get("message") if isinstance(said, dict) else "is this its OTLP/HTTP port?"
        advice = "; set SPINWATCH_VIEW_TOKEN" if error.code == 401 else ""
        raise UserError(f"HTTP {error.code}: {str(message)[:200]}{advice}") from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise UserError(getattr(cause, "strerror", None) or type(cause).__name__) from None
    except ValueError:
        raise UserError("it is no address of a receiver's OTLP/HTTP port") from None
