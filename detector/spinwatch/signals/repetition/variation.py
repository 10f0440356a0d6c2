"""How a call differs from the tool's call before: in its wording, in a counter, or in what it is about."""

from __future__ import annotations

import re

from spinwatch.signals.repetition.features import Variation
from spinwatch.text.basics import encode
from spinwatch.text.masking import SHORT_CALL_CHARS
from spinwatch.text.similarity import UNSPACED, Similarity, identifiers

_KEY = re.compile(r'"[\w-]{1,60}": ?')
_TOKEN = re.compile(rf"[{UNSPACED}]|\d{{1,18}}|[^\W\d_{UNSPACED}]+")
_NUMBER = re.compile(r"[0-9]{1,18}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
_DIGITS = b"0123456789"
_PROSE = re.compile(rf"[^\W\d_] [^\W\d_]|[{UNSPACED}]{{4}}")
_CODE = re.compile(r"[=(/<|@]|\w\.\w| -\w")
_PAGING = re.compile(r"\b(?:page|offset|skip)\W{1,4}\d")
# Rewordings of a short query share its subject and little else.
_MIN_REWORDING = 0.2
_NAME_WORDS = 3
_SENTENCE_WORDS = 7
_NEAR_PIXELS = 10
_MIN_COORDINATE = 30


def variation_in_numbers(before: str, arguments: str, result: str, calls: int) -> Variation | None:
    """How a call differs, as far as that is quick to tell. None if its words differ. `calls` came before it."""
    if not before or not 0 < len(arguments) <= SHORT_CALL_CHARS:
        return Variation.OTHER
    if before == arguments:
        return Variation.NONE
    if encode(before).translate(None, _DIGITS) != encode(arguments).translate(None, _DIGITS):
        return None
    old = _NUMBER.findall(_KEY.sub("", before))
    values = _KEY.sub("", arguments)
    new = _NUMBER.findall(values)
    if old == new or len(old) != len(new):
        return None
    numbers = [(int(first), int(second)) for first, second in zip(old, new, strict=True) if first != second]
    if _DATE.findall(before) != _DATE.findall(arguments):
        return Variation.NEXT_ITEM
    paged = _PAGING.search(arguments) and all(second > first for first, second in numbers)
    if paged or _only_counts(numbers, values, result, calls):
        return Variation.RENUMBERED
    return Variation.NUDGED if _is_nearby(numbers, new) else Variation.NEXT_ITEM


def variation_in_words(before: str, arguments: str, similarity: Similarity) -> Variation:
    old_values = _KEY.sub("", before)
    new_values = _KEY.sub("", arguments)
    old = _TOKEN.findall(old_values)
    new = _TOKEN.findall(new_values)
    changes = (
        {second for first, second in zip(old, new, strict=True) if first != second} if len(old) == len(new) else ()
    )
    if len(changes) == 1 or _has_another_name(old, new):
        return Variation.NEXT_ITEM
    if (
        _PROSE.search(new_values)
        and similarity(old_values, new_values) >= _MIN_REWORDING
        and identifiers(new_values) <= identifiers(old_values)
    ):
        return Variation.REWORDED
    return Variation.OTHER


def is_remark(arguments: str) -> bool:
    """Whether a call holds prose and nothing to apply it to, as a tool for planning or thinking aloud does."""
    values = _KEY.sub("", arguments)
    return values.count(" ") >= _SENTENCE_WORDS - 1 and not _CODE.search(values)


def _only_counts(numbers: list[tuple[int, int]], values: str, result: str, calls: int) -> bool:
    """Whether the numbers count the calls. Ids may do that too, so the result must give back the count or the text."""
    if not all(second == first + 1 <= calls + 3 for first, second in numbers):
        return False
    asked = _TOKEN.findall(values)
    said = set(_TOKEN.findall(_KEY.sub("", result)))
    return said <= set(asked) or (len(asked) > _SENTENCE_WORDS and str(numbers[0][1]) in said)


def _is_nearby(numbers: list[tuple[int, int]], asked: list[str]) -> bool:
    coordinates = [number for number in asked if int(number) >= _MIN_COORDINATE]
    near = all(abs(second - first) <= _NEAR_PIXELS and second >= _MIN_COORDINATE for first, second in numbers)
    return near and len(coordinates) == 2


def _has_another_name(old: list[str], new: list[str]) -> bool:
    """Whether a few words in one place gave way to others, and all the rest stayed."""
    if abs(len(old) - len(new)) >= _NAME_WORDS:
        return False
    shared = set(old) & set(new)
    gone = [token for token in old if token not in shared]
    come = [token for token in new if token not in shared]
    if not (0 < len(gone) <= _NAME_WORDS and 0 < len(come) <= _NAME_WORDS):
        return False
    place = old.index(gone[0])
    return new == [*old[:place], *come, *old[place + len(gone) :]]
