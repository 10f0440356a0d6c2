"""How alike two texts are, in any script."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from itertools import islice

from spinwatch.text.basics import ends
from spinwatch.text.masking import mask

Similarity = Callable[[str, str], float]
"""A cosine from 0 (nothing in common) to 1 (the same)."""

COMPARED_CHARS = 2_000
# Scripts written without spaces: Thai to Myanmar, Khmer, kana and the CJK ideographs.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\W_{UNSPACED}]+)")
_NUMBER = re.compile(r"\d{1,18}")
_FRACTION = re.compile(r"(?<![\d.])0\.\d{1,20}")
_MIN_HIT_CHARS = 100
_MIN_HALF_CHARS = 200
_MISSING_WORDS = 10
_NO_DIGITS = dict.fromkeys(b"0123456789")
# A capital within a sentence starts a name.
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][A-Za-z]{1,40}")


def words(text: str) -> set[str]:
    """Lower-case words; in scripts without spaces, every pair of neighbouring characters."""
    return {pair or word for pair, word in _WORD.findall(ends(text, COMPARED_CHARS).lower())}


def word_similarity(first: str, second: str) -> float:
    if first == second:
        return 1.0
    left = words(first)
    right = words(second)
    return len(left & right) / math.sqrt(len(left) * len(right)) if left and right else 0.0


def plainly_differ(first: str, second: str) -> bool:
    """A quick look at long texts: whether many words from the middle of the first are missing from the second."""
    middle = len(first) // 2
    if middle < _MIN_HALF_CHARS:
        return False
    missing = (
        word for word in first[middle - _MIN_HALF_CHARS : middle + _MIN_HALF_CHARS].split() if word not in second
    )
    return next(islice(missing, _MISSING_WORDS, None), None) is not None


def numbers(text: str) -> set[str]:
    """The numbers that mean something. Texts that differ in them are different, however alike they read."""
    return set(_NUMBER.findall(mask(ends(text, COMPARED_CHARS))))


def names_differ(first: str, second: str) -> bool:
    """Whether each text names someone or something that the other does not."""
    pairs = (first, second.lower()), (second, first.lower())
    return all(any(name.lower() not in other for name in _NAME.findall(text)) for text, other in pairs)


def without_relevance(text: str) -> str:
    """A list of hits without their scores, which move with every wording of the query."""
    bare, scores = _FRACTION.subn("", text)
    return bare if scores > 1 and len(bare) >= _MIN_HIT_CHARS * scores else text


def only_counts_up(first: str, second: str) -> bool:
    """Whether two texts differ only in numbers that went up by one, as counters of attempts do."""
    if abs(len(first) - len(second)) > 8 or first.translate(_NO_DIGITS) != second.translate(_NO_DIGITS):
        return False
    pairs = zip(_NUMBER.findall(mask(first)), _NUMBER.findall(mask(second)), strict=False)
    return all(int(after) - int(before) in (0, 1) for before, after in pairs)
