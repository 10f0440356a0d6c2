"""Tell what a machine made up from what a person wrote."""

from __future__ import annotations

import re

# The start is enough to tell.
_READ_CHARS = 200
# Random letters and digits change kind about every second character, and a name in code every fifth.
_RANDOM_PIECE_CHARS = 3.0
_MIN_SHARE_OF_EACH_CASE = 0.15
_MIN_GENERATED_CHARS = 10
_LONGER_THAN_WORDS = 20

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_UNBROKEN = re.compile(r"[A-Za-z0-9]+")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)


def is_random(text: str) -> bool:
    """Whether both cases are mixed as no words or names are. A hash or an id in hex is not."""
    text = text[:_READ_CHARS]
    rarer_case = min(sum(map(str.isupper, text)), sum(map(str.islower, text)))
    if rarer_case <= _MIN_SHARE_OF_EACH_CASE * len(text):
        return False
    pieces = _PIECE.findall(text)
    return sum(map(len, pieces)) < _RANDOM_PIECE_CHARS * len(pieces)


def is_generated(text: str) -> bool:
    """Whether it may be a key, given that its prefix or its label suggests one. Hex counts here."""
    text = text[:_READ_CHARS]
    if len(text) < _MIN_GENERATED_CHARS:
        return False
    return is_random(text) or _UUID.search(text) is not None or any(map(_is_no_word, _UNBROKEN.findall(text)))


def _is_no_word(unbroken: str) -> bool:
    if unbroken.isalpha():
        return max(map(len, _PIECE.findall(unbroken))) >= _LONGER_THAN_WORDS
    return len(unbroken) >= _MIN_GENERATED_CHARS and sum(map(str.isdigit, unbroken)) > 1
