"""Post late verdicts to the receivers that may have their runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from http import HTTPStatus

import msgspec

from spinwatch.errors import UserError
from spinwatch.http_client import HttpClient, HttpError
from spinwatch.model.verdicts import VERDICTS_PATH, VERDICTS_PER_REQUEST, Answer, LateVerdict, VerdictRequest

_TIMEOUT_SECONDS = 60


def ask_receivers(
    addresses: Sequence[str], token: str | None, verdicts: Sequence[LateVerdict], say: Callable[[str], None]
) -> list[Answer]:
    """Offer each verdict to one receiver after another, until one has its run. Report and skip one that fails."""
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
    url = address if "://" in address else f"http://{address}"
    client = HttpClient(url.rstrip("/"), token, _TIMEOUT_SECONDS)
    try:
        return msgspec.json.decode(client.send(VERDICTS_PATH, msgspec.json.encode(asked)), type=list[Answer])
    except HttpError as error:
        if error.status is None:
            raise
        advice = "; set SPINWATCH_VIEW_TOKEN" if error.status == HTTPStatus.UNAUTHORIZED else ""
        raise UserError(f"{error}: {error.explanation or 'is this its OTLP/HTTP port?'}{advice}") from None
    except ValueError:
        raise UserError("it is no address of a receiver's OTLP/HTTP port") from None
