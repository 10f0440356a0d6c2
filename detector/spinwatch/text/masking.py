"""Reduce text to what it says, without what changes on every call."""

from __future__ import annotations

import re
import string
from functools import lru_cache
from typing import Any
from zlib import adler32

import msgspec

from spinwatch.text.arguments import echoes
from spinwatch.text.basics import digest, encode, parse_json

# Only this much of each end is masked. The middle is compared exactly, so a change there still counts.
_MASKED_END = 16_000
SHORT_CALL_CHARS = 600
"""Longer arguments are a piece of work, such as a file, and are not compared by their words."""
SHORT_RESULT_CHARS = 400
"""A shorter result is always masked. A longer one only if one with its outline came before, since masking is slow."""
_MAX_DEPTH = 20
_HEX_DIGITS = string.hexdigits.encode()
# Rows shorter than this may be a board or a table, where order is the state.
_MIN_UNORDERED_ITEM = 30

_TRANSPORT_KEYS = (
    r"(?:request|req|trace|span|correlation|call|invocation|ray)[_ -]?id|idempotency[_ -]?key|nonce|timestamp|ts"
    r"|x-[\w-]{1,30}-id"
)
_MEASURE_KEYS = (
    r"seed|pid|time|now|elapsed\w{0,9}|duration\w{0,9}|latency\w{0,9}|took|uptime\w{0,9}|ms|millis|in_sec(?:ond)?s"
    r"|rate[\w-]{0,8}remaining"
    r"|attempts?|(?:poll|check|call|request)_count|retries|retry[_ -]?(?:count|after)\w{0,9}"
    r"|(?:checked|fetched|generated|retrieved|polled|updated)_at"
    # What the asking itself adds to.
    r"|(?:messages|calls|turns|tokens|history)(?:[_ ](?:used|so[_ ]far|count|length))?"
)
_CACHE_BUSTERS = r"(?<=[?&])(?:_|cb|cachebust\w{0,3}|nocache|rand\w{0,3})"
_VALUE = r"""\\?["']?(?: ?[:=] ?\\?["']?| #?(?=\d))(?=[\w.:+-]{0,40}\d|[\w-]{8})"""
_KEYED_ARGUMENT = re.compile(
    rf"(?<![a-z0-9])(?=[a-z_])((?:{_TRANSPORT_KEYS}|{_CACHE_BUSTERS}){_VALUE})[\w.:+-]{{1,80}}", re.A | re.I
)
# These two take the character before a word, since `re` skips ahead quickly to a set that a pattern begins with.
_KEYED_RESULT = re.compile(
    rf"([^a-zA-Z0-9](?=[a-zA-Z]\w)(?i:{_TRANSPORT_KEYS}|{_MEASURE_KEYS}){_VALUE})[\w.:+-]{{1,80}}", re.A
)
_VOLATILE = re.compile(
    r"""([^0-9A-Za-z.])(?=\d|[0-9a-fA-F]{8}|(?<=[_/]))(?:
        (?=\d)(?:
            \d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?  # date and time
          | \d\d?:\d\d:\d\d(?:[.,]\d{1,9})?                                            # time of day
          | 0x[0-9a-fA-F]{6,16}                                                        # address
          | (?:\d{1,3}m\ ?)?\d{1,9}(?:\.\d{1,9})?\ ?                                   # duration
            (?:(?:[mnuµ]?s|secs?|(?:milli)?seconds?)(?![A-Za-z]|\ of\ \d|\ ?/\ ?\d)|毫秒|ミリ秒|秒|мс)
        )
      | [0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}                           # UUID
      | (?=[0-9]{0,63}[a-f])[0-9a-f]{12,64}(?![0-9A-Za-z])                             # hexadecimal id
      | (?<=[a-z]_)(?=[a-z0-9]{0,30}[A-Z])[0-9A-Za-z]{14,64}(?<![a-z]{6})(?![0-9A-Za-z])   # req_8Kq2…
      | (?<=\d:)[3-6]\d{4}(?!\d)                                                       # ephemeral port
      | (?<=/)tmp[a-z0-9_]{8}(?![0-9A-Za-z])                                           # temporary file
    )""",
    re.X,
)
_NUMBER = re.compile(r"\d(?<![\d.]\d)\d*(?!\.?\d)")
# Under these keys a time or an id says how far the work has come.
_PROGRESS = re.compile(r"(?:watermark|checkpoint|position|_until|_through|up_to)\W{1,4}([\w:.+-]{1,60})")
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def mask(text: str) -> str:
    """Replace ids, times, durations and addresses with 0, which keeps JSON valid. Counts stay."""
    text = _KEYED_RESULT.sub(_key_only, f" {text}")
    masked, count = _VOLATILE.subn(_key_only, text)
    # In a list of ids or of times, those are the message.
    is_a_list = count > 4 and len(masked) < 0.6 * len(text)
    return text[1:] if is_a_list else masked[1:]


@lru_cache(maxsize=256)
def mask_short(text: str) -> str:
    """`mask` for texts of a few lines, many of which come again and again."""
    return mask(text)


def outline(text: str) -> int:
    """A quick digest that leaves out digits and order. Results that are equal after masking nearly always share it."""
    letters = encode(text).translate(None, _HEX_DIGITS)
    return len(letters) << 16 | adler32(letters) & 0xFFFF


def result_digest(text: str, arguments: str | None = None) -> int:
    """Equal for results that differ only in volatile values, echoed arguments or the order of items."""
    middle = ""
    if len(text) > 2 * _MASKED_END:
        middle = text[_MASKED_END:-_MASKED_END]
        text = text[:_MASKED_END] + text[-_MASKED_END:]
    for echo in echoes(arguments):
        if echo in text:
            text = _without_number(text, echo) if echo.isdigit() else text.replace(echo, "0")
    masked = mask_short(text) if len(text) <= SHORT_RESULT_CHARS else mask(text)
    progress = "" if masked == text else "".join(_PROGRESS.findall(text))
    return digest(_unordered(masked) + middle + progress)


def plain_call(arguments: str) -> str:
    """Equal for the same call sent again. Ids and times stay, since they may name what is worked on."""
    if len(arguments) > 2 * _MASKED_END:
        return arguments
    keyed = len(arguments) <= SHORT_CALL_CHARS or any(
        key in arguments for key in ('_id"', 'Id"', "dempotency", "nonce")
    )
    masked = _KEYED_ARGUMENT.sub(_key_only, arguments) if keyed else arguments
    value = parse_json(masked)
    try:
        return masked.strip() if value is None else _encode_sorted(value).decode()
    except RecursionError:
        return masked


def _key_only(match: re.Match[str]) -> str:
    return f"{match[1]}0"


def _without_number(text: str, number: str) -> str:
    return _NUMBER.sub(lambda match: "0" if match[0] == number else match[0], text)


def _unordered(text: str) -> str:
    value = parse_json(text) if text[:1] in "[{" else None
    if value is None:
        lines = text.strip().splitlines()
        return "\n".join(sorted(lines) if len(text) > _MIN_UNORDERED_ITEM * len(lines) else lines)
    try:
        return _encode_sorted(_sorted_lists(value, _MAX_DEPTH)).decode()
    except RecursionError:
        return text


def _sorted_lists(value: Any, depth: int) -> Any:
    if depth and type(value) is dict:
        return {key: _sorted_lists(item, depth - 1) for key, item in value.items()}
    if depth and type(value) is list and value:
        items = [_encode_sorted(_sorted_lists(item, depth - 1)) for item in value]
        if type(value[0]) is dict or len(items[0]) > _MIN_UNORDERED_ITEM:
            items.sort()
        return [msgspec.Raw(item) for item in items]
    return value
