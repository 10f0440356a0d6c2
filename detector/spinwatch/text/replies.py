"""What a tool's reply amounts to. Tools rarely say so in a field, so this looks for the phrases in `phrases.toml`."""

from __future__ import annotations

import re
import string
import tomllib
from functools import lru_cache
from importlib.resources import files

import msgspec
from msgspec import Struct

from spinwatch.text.basics import encode

_OPENING_CHARS = 50
_SHORT_CHARS = 300
_MAX_OBJECT_CHARS = 16_000
# A phrase that is denied, or that is the name of an empty field or of a file, does not mean it.
_NOT_DENIED = r"(?<!\bno )(?<!\b0 )(?<!\bnot )(?<!\bnon )(?<!/)"
_NOT_EMPTY = r"""(?!(?: count| code)?["']? ?[:=] ?(?:null|none|false|0\b|\[\]|\{\}|""|'')|\.[a-z])"""
_STATUS_UNDER_WAY = re.compile(r"""\b(?:status|state|phase)["']? ?[:=] ?["']?(?!miss|fail)[a-z]{3,12}ing\b""")
_PUNCTUATION_AS_SPACE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_EXCEPTION = re.compile(r"^\W{0,4}[\w.]{1,80}(?:Error|Exception)(?::|$)", re.M)


class ReplyKind(Struct, frozen=True):
    """Which of the lists of phrases a reply matches."""

    waiting: bool
    failure: bool
    nothing: bool
    receipt: bool


PLAIN_REPLY = ReplyKind(waiting=False, failure=False, nothing=False, receipt=False)


class _Status(Struct):
    """The fields in which an object says how a job stands."""

    status: object = None
    state: object = None
    phase: object = None


_decode_status = msgspec.json.Decoder(_Status).decode


class _Phrases:
    """One of the lists of phrases."""

    def __init__(self, phrases: list[str]) -> None:
        choices = "|".join(map(re.escape, phrases))
        self._pattern = re.compile(
            rf"(?<![a-zа-я0-9])(?=(?:{choices})){_NOT_DENIED}(?:{choices})(?![a-zа-я0-9]){_NOT_EMPTY}"
        )
        self._longest_words = {max(_words(phrase), key=len) for phrase in phrases}

    def are_in(self, text: str, words: list[bytes]) -> bool:
        """A look at its `words` spares most texts the pattern. That needs a script with spaces."""
        if text.isascii() and self._longest_words.isdisjoint(words):
            return False
        return self._pattern.search(text) is not None


def _words(text: str) -> list[bytes]:
    return encode(text).translate(_PUNCTUATION_AS_SPACE).split()


_PHRASES = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8"))
_WAITING = _Phrases(_PHRASES["waiting"])
_FAILURE = _Phrases(_PHRASES["failure"])
_NOTHING = _Phrases(_PHRASES["nothing"])
_RECEIPT = _Phrases(_PHRASES["receipt"])


def kind_of(reply: str) -> ReplyKind:
    if len(reply) <= _SHORT_CHARS:
        return _kind(reply)
    opening = reply[:_OPENING_CHARS].lstrip().partition("\n")[0]
    return _kind(f"{opening}\n{_status_field(reply)}\n{_last_line(reply)}")


def final_error(reply: str) -> str | None:
    """The exception that a report of several lines ends with. What a traceback quotes above it varies with the call."""
    line = _last_line(reply)
    return line if _EXCEPTION.match(line) else None


def _status_field(reply: str) -> str:
    """The status of a JSON object, wherever among its fields that stands."""
    if reply[0] != "{" or len(reply) > _MAX_OBJECT_CHARS:
        return ""
    try:
        found = _decode_status(reply)
    except (ValueError, RecursionError):
        return ""
    status = found.status or found.state or found.phase
    return f"status: {status[:_OPENING_CHARS]}" if isinstance(status, str) else ""


def _last_line(reply: str) -> str:
    _, newline, line = reply[-_SHORT_CHARS:].rstrip().rpartition("\n")
    return line if newline else ""


@lru_cache(maxsize=256)
def _kind(reply: str) -> ReplyKind:
    text = reply.lower().replace("_", " ").replace("-", " ")
    words = _words(text)
    under_way = ("stat" in text or "phase" in text) and _STATUS_UNDER_WAY.search(text) is not None
    raised = ("error" in text or "exception" in text) and _EXCEPTION.search(reply) is not None
    return ReplyKind(
        waiting=under_way or _WAITING.are_in(text, words),
        failure=raised or _FAILURE.are_in(text, words),
        nothing=_NOTHING.are_in(text, words) or reply.strip() == "[]",
        receipt=_RECEIPT.are_in(text[:_OPENING_CHARS], words),
    )
