"""How alike two texts are, in any script."""

from __future__ import annotations

import math
import re
import string
from collections.abc import Callable

from spinwatch.text.basics import ends
from spinwatch.text.masking import mask

Similarity = Callable[[str, str], float]
"""A cosine from 0 (nothing in common) to 1 (the same)."""

COMPARED_CHARS = 2_000
# Scripts written without spaces: Thai to Myanmar, Khmer, kana and the CJK ideographs.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\W_{UNSPACED}]+)")
_HAS_UNSPACED = re.compile(f"[{UNSPACED}]")
_TOKEN = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_PUNCTUATION_AS_SPACE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_NUMBER = re.compile(r"\d{1,18}")
# Order numbers, e-mail addresses, paths and names in code. A year or a version in a query is not one.
_IDENTIFIER = re.compile(
    r"(?<![\w@/.-])(?!(?:19|20)\d\d\b)(?=[\w.-]{0,40}(?:\d{3}|[@/_]|\.[a-z]{2,4}\b))[\w@/.-]{2,80}\w", re.A
)


def identifiers(text: str) -> set[str]:
    return set(_IDENTIFIER.findall(text))


def tokens(text: str) -> list[str]:
    """Words and numbers in their order; in scripts without spaces, single characters."""
    if not text.isascii():
        text = text.replace("\u2019", " ").replace("\u2014", " ")  # often all that keeps English from being ASCII
    if text.isascii():  # the same, in a fifth of the time
        return text.encode().translate(_PUNCTUATION_AS_SPACE).decode().split()
    return _TOKEN.findall(text)


def words(text: str) -> set[str]:
    """Lower-case words; in scripts without spaces, every pair of neighbouring characters."""
    text = ends(text, COMPARED_CHARS).lower()
    if text.isascii() or not _HAS_UNSPACED.search(text):
        return set(tokens(text))
    return {pair or word for pair, word in _WORD.findall(text)}


def word_similarity(first: str, second: str) -> float:
    if first == second:
        return 1.0
    left = words(first)
    right = words(second)
    return len(left & right) / math.sqrt(len(left) * len(right)) if left and right else 0.0


def numbers(text: str) -> set[str]:
    """The numbers that mean something. Texts that differ in them are different, however alike they read."""
    return set(_NUMBER.findall(mask(ends(text, COMPARED_CHARS))))
