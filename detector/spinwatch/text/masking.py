"""Reduce text to what it says, without what changes on every call."""

from __future__ import annotations

import re
import string
from functools import lru_cache

import msgspec
import xxhash

from spinwatch.text.basics import digest, encode, parse_json

_DIGITS = string.digits.encode()
_HEX_DIGITS = string.hexdigits.encode()
_MASKED_END = 120
_MASKED_WHOLE = 400
_MAX_CALL_CHARS = 32_000
# An id is known by letters and digits that take turns, which they do not in a name such as `chapter12`.
_VOLATILE = re.compile(
    r"""(?<![0-9A-Za-z])(?=[A-Za-z-]{0,90}+\d|(?<=_)[A-Za-z]{20})(?:
        (?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?                       # time
      | (?:\d{1,3}m\ ?)?\d{1,9}(?:\.\d{1,9})?\ ?(?:(?:[mnuµ]?s|secs?|seconds?)\b|毫?秒|ミリ秒|мс)  # duration
      | \w{8}(?:-\w{4}){3}-\w{12}                                                    # UUID
      | (?:[0-9A-Za-z]{1,8}-){0,3}                                                   # id
        (?=[A-Za-z]++\d++[A-Za-z]|\d++[A-Za-z]++\d|[0-9a-fA-F]{8}|[0-9A-Za-z]{16})
        [0-9A-Za-z]{7,64}+(?![0-9A-Za-z+/=])
    )""",
    re.X | re.A,
)
_TIMED_FIELD = re.compile(r'":(?:(?<=[_M]s":)|(?<=_ms":)|(?<=took":)|(?<=seconds":|elapsed":|latency":)) ?[\d.]++')
# Arguments that by definition only tell one sending of a call from the next. A request's id or a timestamp may do
# that too, but may as well name what is worked on.
_TRANSPORT_KEY = re.compile(r"(?i:idempotency|(?<![a-z])nonce)|Nonce")
_CACHE_BUSTER = re.compile(r"=(?<=[?&]_=)\d+|=(?<=[?&]cb=)\d+")
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def mask(text: str) -> str:
    """Replace ids, times and durations with 0. Counts stay."""
    masked, count = _VOLATILE.subn("0", _TIMED_FIELD.sub('":0', text))
    is_a_list_of_them = count > 4 and len(masked) < 0.6 * len(text)
    return text if is_a_list_of_them else masked


def unescaped(text: str) -> str:
    """Text without JSON's escapes for line breaks, tabs and other scripts. One of many lines is no JSON string."""
    if "\\" not in text or text.count("\n", 0, 1_000) > 3:
        return text
    text = text.replace("\\n", "\n").replace("\\t", "\t")
    return text.encode("raw_unicode_escape").decode("raw_unicode_escape", "ignore") if "\\u" in text else text


def mask_ends(text: str) -> str:
    """Masking is slow, so of a long text only the ends are masked, where an envelope has its ids and times."""
    if len(text) <= _MASKED_WHOLE:
        return mask(text)
    return f"{mask(text[:_MASKED_END])}{text[_MASKED_END:-_MASKED_END]}{mask(text[-_MASKED_END:])}"


def outline(text: str) -> int:
    """A quick digest that leaves out numbers and hexadecimal ids."""
    return xxhash.xxh3_64_intdigest(encode(text).translate(None, _HEX_DIGITS))


def without_digits(text: str) -> bytes:
    return encode(text).translate(None, _DIGITS)


def call_digest(tool: str, plain_arguments: str) -> int:
    return digest(f"{tool}\n{plain_arguments}")


def plain_call(arguments: str) -> str:
    """Equal for the same call sent again. Ids and times stay, since they may name what is worked on."""
    fields = parse_json(arguments) if len(arguments) <= _MAX_CALL_CHARS else None
    if type(fields) is not dict:
        return arguments.strip()
    for key in _transport_keys(tuple(fields)):
        if not str(fields[key]).isdigit():  # a number may count real things, such as an account's transactions
            del fields[key]
    try:
        plain = _encode_sorted(fields).decode()
    except RecursionError:
        return arguments
    return _CACHE_BUSTER.sub("=", plain) if "?" in plain else plain


@lru_cache(maxsize=64)
def _transport_keys(keys: tuple[str, ...]) -> list[str]:
    """A call's only argument is what it is about, whatever its name."""
    return [key for key in keys if len(keys) > 1 and _TRANSPORT_KEY.search(key)]
