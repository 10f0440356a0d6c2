"""How a call differs from the tool's call before: in its wording, in a counter, or in what it is about."""

from __future__ import annotations

import re
from collections.abc import Callable
from os.path import commonprefix
from string import ascii_letters, digits

from spinwatch.signals.repetition.features import Variation
from spinwatch.text.arguments import values_of
from spinwatch.text.basics import parse_json
from spinwatch.text.masking import without_digits
from spinwatch.text.similarity import UNSPACED, Similarity, identifiers, tokens

_NUMBER = re.compile(r"[0-9]{1,18}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
_PAGING = re.compile(r"(?<![a-z])(?:page|offset|skip|start)\W{1,4}\d")
_WORDS = re.compile(rf"[^\W\d_] [^\W\d_]|[{UNSPACED}]{{4}}")
_CODE = re.compile(r'\w\(|[|=*]| --?[a-z]|\w/\w+\.\w|"(?:command|cmd|code|sql)":')
_COMMAND = re.compile(r'"(?:command|cmd|code)": ?[^,]*[ /]')
_PRINTS = re.compile(r'"(?:echo|printf?|console\.log|Write-\w+)[ (][^|>;&]*$')
_PICTURE = re.compile(r"[A-Za-z0-9+/]{200}")
_READ_CHARS = 600
# Rewordings of a short query share its subject and little else.
_MIN_REWORDING = 0.2
_NAME_WORDS = 3
_SENTENCE_WORDS = 4
_NEAR_PIXELS = 10
_MIN_COORDINATE = 30


def in_numbers(before: str, arguments: str, calls: int) -> Variation:
    """How a call differs, as far as that is quick to tell. OTHER if its words differ. `calls` came before it."""
    if not (before and arguments):
        return Variation.OTHER
    if before == arguments:
        return Variation.NONE
    new = _NUMBER.findall(arguments)
    old = _NUMBER.findall(before) if new else new
    if old == new or len(old) != len(new):
        return Variation.OTHER
    moves = [(int(first), int(second)) for first, second in zip(old, new, strict=True) if first != second]
    counts = all(second == first + 1 <= calls + 3 for first, second in moves) and not _DATE.search(arguments)
    # Ids may count up too, so the call must do nothing but say something.
    if counts and (is_remark(arguments) or _PRINTS.search(arguments)):
        return Variation.COUNTED
    if without_digits(before) != without_digits(arguments):
        return Variation.OTHER
    if _PAGING.search(arguments) and all(second > first for first, second in moves):
        return Variation.PAGED
    is_near = all(abs(second - first) <= _NEAR_PIXELS and second >= _MIN_COORDINATE for first, second in moves)
    is_a_point = is_near and sum(int(number) >= _MIN_COORDINATE for number in new) == 2
    return Variation.NUDGED if is_a_point and not _DATE.search(arguments) else Variation.NEXT_ITEM


def in_words(
    before: str, arguments: str, was_given: Callable[[str], bool | None], alike: Similarity, *, may_guess: bool
) -> Variation:
    """`was_given` tells whether the user or an earlier result may have named an item.

    Unless `may_guess`, a question that keeps its subject is reworded, however few of its words change.
    """
    if not (before and arguments):
        return Variation.OTHER
    old_values = values_of(before)
    new_values = values_of(arguments)
    changed = [(old, new) for old, new in zip(old_values, new_values, strict=False) if old != new]
    swaps = [_differing_parts(old, new) for old, new in changed]
    is_guess = False
    for gone, come in swaps:
        gone_words = tokens(gone)
        come_words = tokens(come)
        if gone_words and come_words:
            is_name = max(len(gone_words), len(come_words)) <= _NAME_WORDS and set(gone_words).isdisjoint(come_words)
            given = was_given(come)
            # A request that is unknown may have listed any name.
            if given or (given is None and (is_name or not _WORDS.search(come))):
                return Variation.NEXT_ITEM
            is_guess = is_name
    if len(changed) != 1:
        return Variation.OTHER
    if is_guess and may_guess:
        return Variation.GUESS
    old, new = changed[0]
    if has_words(arguments) and identifiers(new) <= identifiers(old) and alike(old, new) >= _MIN_REWORDING:
        return Variation.REWORDED
    return Variation.GUESS if is_guess else Variation.OTHER


def is_remark(arguments: str, *, alone: bool = False) -> bool:
    """Whether a call holds a sentence and no code, as a plan or a note does. `alone`: and nothing to apply it to."""
    text = arguments[:_READ_CHARS]
    if _CODE.search(text) or len(_WORDS.findall(text)) < _SENTENCE_WORDS:
        return False
    fields = parse_json(arguments) if alone else None
    return not (isinstance(fields, dict) and len(fields) > 1)


def is_command(arguments: str) -> bool:
    return _COMMAND.search(arguments, 0, _READ_CHARS) is not None


def is_picture(result: str) -> bool:
    return _PICTURE.search(result, 0, _READ_CHARS) is not None


def has_content(arguments: str) -> bool:
    """Whether a call sends words or a script. A call that only names a job or a gauge may be watching it."""
    return "\\n" in arguments or has_words(arguments)


def has_words(arguments: str) -> bool:
    return _WORDS.search(arguments, 0, _READ_CHARS) is not None and not _CODE.search(arguments, 0, _READ_CHARS)


def _differing_parts(old: str, new: str) -> tuple[str, str]:
    """Both texts without the whole words that they begin and end with alike."""
    for _ in range(2):
        shared = commonprefix([old, new]).rstrip(ascii_letters + digits)  # noqa: RUF071 - these are no paths
        old = old[len(shared) :][::-1]
        new = new[len(shared) :][::-1]
    return old, new
