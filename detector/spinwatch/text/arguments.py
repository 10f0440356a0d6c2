"""How two calls of one tool relate: the same question in other words, or another piece of work."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from spinwatch.text.basics import parse_json
from spinwatch.text.similarity import COMPARED_CHARS, UNSPACED, Similarity, names_differ

_MAX_FIELDS = 40
_MAX_DEPTH = 4
_MIN_ECHO = 3
# Rewordings of a short query share its subject and little else.
_MIN_REWORDING = 0.2
# A longer text is a piece of work, such as a patch, and its next version is a new try.
_MAX_QUESTION_CHARS = 300

# Arguments that tune a request and do not say what it is about.
_KNOB = re.compile(
    r"(?:^|[._])(?:page|offset|skip|start|limit|size|top_?k|k|max\w{0,12}|attempt|retry|timeout\w{0,9}|nonce"
    r"|timestamp|request_?id|idempotency_?key)$",
    re.I,
)
_PROSE = re.compile(rf"\w\W{{0,3}} \W{{0,3}}\w|[{UNSPACED}]{{4}}")
_WORDS = re.compile(rf"[^\W\d_] [^\W\d_]|[{UNSPACED}]{{4}}")
# A command line has spaces, and is no prose.
_FLAG = re.compile(r" --?[a-z]")
_DIGITS = re.compile(r"\d+")
# Order numbers, e-mail addresses and paths. A year or a version in a query is not one.
_IDENTIFIER = re.compile(
    r"(?<![\w@/.-])(?!(?:19|20)\d\d\b)(?=[\w.-]{0,40}(?:\d{3}|[@/]|\.[a-z]{2,4}\b))[\w@/.-]{3,80}", re.A
)


def fields(arguments: str | None) -> dict[str, str]:
    """A call's first leaf values by path. Arguments that are not JSON are one field."""
    if not arguments:
        return {}
    value = parse_json(arguments) if len(arguments) <= COMPARED_CHARS else None
    leaves = _leaves(arguments[:COMPARED_CHARS] if value is None else value, "", _MAX_DEPTH)
    return dict(leaf for leaf, _ in zip(leaves, range(_MAX_FIELDS), strict=False))


def echoes(arguments: str | None) -> list[str]:
    """The values that a result may merely repeat, longest first."""
    values = (
        value
        for path, value in fields(arguments).items()
        if (_KNOB.search(path) if value.isdigit() else len(value) >= _MIN_ECHO and value not in ("True", "False"))
    )
    return sorted(values, key=len, reverse=True)


def reworded(first: str, second: str, similarity: Similarity) -> bool:
    """Whether two calls differ only in wording and tuning, and name the same things."""
    left = fields(first)
    right = fields(second)
    for path in left.keys() | right.keys():
        one = left.get(path)
        other = right.get(path)
        if one == other or one is None or other is None or _KNOB.search(path):
            continue
        if (
            not (_PROSE.search(one) or _PROSE.search(other))
            or len(one) > _MAX_QUESTION_CHARS
            or names_differ(one, other)
        ):
            return False
        if _FLAG.search(one) and _FLAG.search(other):
            return False
        names = set(_IDENTIFIER.findall(one))
        other_names = set(_IDENTIFIER.findall(other))
        if (names - other_names and other_names - names) or similarity(one, other) < _MIN_REWORDING:
            return False
    return True


def paraphrased(first: str, second: str, similarity: Similarity) -> bool:
    """Whether two calls are `reworded` in their words, and not only tuned. Most calls are told apart cheaply."""
    if not _WORDS.search(first, 0, _MAX_QUESTION_CHARS) or _DIGITS.sub("", first) == _DIGITS.sub("", second):
        return False
    return reworded(first, second, similarity)


def is_remark(arguments: str) -> bool:
    """Whether a call holds one piece of prose and nothing to apply it to, as a tool for thinking aloud does."""
    values = list(fields(arguments).values())
    return len(values) == 1 and values[0].count(" ") > 4 and values[0].rstrip().endswith((".", "?", "!"))


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict | list):
        yield path, str(value)
    elif depth:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{path}.{key}", depth - 1)
