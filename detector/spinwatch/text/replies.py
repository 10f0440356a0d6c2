"""What a reply amounts to. Tools rarely say so in a field, so this looks for the phrases in `phrases.toml`."""

from __future__ import annotations

import re
import tomllib
from functools import lru_cache
from importlib.resources import files

import msgspec
from msgspec import Struct

from spinwatch.text.similarity import tokens

_OPENING_CHARS = 50
_SHORT_CHARS = 300
_MAX_OBJECT_CHARS = 16_000
# A phrase that is denied, or that is the name of an empty field or of a file, does not mean it.
_NOT_DENIED = r"(?<!\bno )(?<!\b0 )(?<!\bnot )(?<!\bnon )(?<!/)"
_NOT_EMPTY = r"""(?!(?: count| code)?["']? ?[:=] ?(?:null|none|false|0\b|\[\]|\{\}|""|'')|\.[a-z])"""
_STATUS_UNDER_WAY = re.compile(r"\b(?:status|state|phase)\W?\W?[:=>]\W{0,2}(?!miss|fail)[a-z]{3,12}ing\b")
_DECLINED = re.compile(r'"(?:ok|success|accepted|approved|valid|passed)": ?false')
_NONE_OF = re.compile(r"\b(?:no|0|zero) (?:[a-z]+ ){0,5}(?:found|match|result|return)|\b(?:found|matched) (?:no|0) ")
# Many commands say that they found nothing only by their exit code.
_NO_REASON = re.compile(r"\W*+(?:(?:error|failed|command|process|exit(?:ed)?|with|code|status|\d\b)\W*+)*+", re.I)
# A short line or two of an envelope may follow it.
_FINAL_ERROR = re.compile(r"\n(\W{0,4}[\w.]{1,80}(?:Error|Exception): .*+)(?:\n.{0,24}+){0,2}\Z")
_EXCEPTION = re.compile(r"^\W{0,4}[\w.]{1,80}(?:Error|Exception)(?::|$)", re.M)


class ReplyKind(Struct, frozen=True):
    """Which of the lists of phrases a reply matches."""

    waiting: bool = False
    failure: bool = False
    refusal: bool = False
    nothing: bool = False
    receipt: bool = False
    # It found none of something. From a search that is no answer, but from a check it is a pass.
    none_of: bool = False
    # A failure that gives no reason.
    silent: bool = False


PLAIN_REPLY = ReplyKind()
_NOTHING_FOUND = ReplyKind(nothing=True, silent=True)


class _Status(Struct):
    """The fields in which an object says how a job stands."""

    status: object = None
    state: object = None
    phase: object = None


_decode_status = msgspec.json.Decoder(_Status).decode


def _pattern(phrases: list[str]) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, phrases))
    return re.compile(rf"(?<![a-zа-я0-9])(?=(?:{choices})){_NOT_DENIED}(?:{choices})(?![a-zа-я0-9]){_NOT_EMPTY}")


_PHRASES = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8"))
_PATTERNS = {name: _pattern(phrases) for name, phrases in _PHRASES.items()}
# The longest word of each phrase. A look at its words spares most texts in ASCII the patterns.
_KEY_WORDS = {name: {max(tokens(phrase), key=len) for phrase in phrases} for name, phrases in _PHRASES.items()}


def kind_of(reply: str, *, failed: bool = False) -> ReplyKind:
    if len(reply) <= _SHORT_CHARS:
        return _NOTHING_FOUND if failed and _NO_REASON.fullmatch(reply) else _kind(reply)
    opening = reply[:_OPENING_CHARS].lstrip().partition("\n")[0]
    return _kind(f"{opening}\n{_status_field(reply)}\n{_last_line(reply)}")


def final_error(reply: str) -> str | None:
    """The exception that a report of several lines ends with. What a traceback quotes above it varies with the call."""
    found = _FINAL_ERROR.search(reply[-_SHORT_CHARS:])
    return found[1] if found else None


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
    words = set(tokens(text)) if text.isascii() else None
    possible = [name for name, key_words in _KEY_WORDS.items() if words is None or not key_words.isdisjoint(words)]
    found = {name for name in possible if _PATTERNS[name].search(text[:_OPENING_CHARS] if name == "receipt" else text)}
    if ("stat" in text or "phase" in text) and _STATUS_UNDER_WAY.search(text):
        found.add("waiting")
    if ("error" in text or "exception" in text) and _EXCEPTION.search(reply):
        found.add("failure")
    has_only_empty_lists = "[]" in text and text.count("[]") == text.count("[")
    if has_only_empty_lists and "receipt" not in found:
        found.add("nothing")
    if _NONE_OF.search(text):
        found.add("none_of")
    if "refusal" in found or ("false" in text and _DECLINED.search(text)):
        found.add("failure")
    return ReplyKind(**dict.fromkeys(found, True)) if found else PLAIN_REPLY
