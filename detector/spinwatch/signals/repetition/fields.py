"""Learn which fields of a result move at every call, such as ids and clocks, and so say nothing."""

from __future__ import annotations

import re
import string
from zlib import crc32

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.signals.repetition.features import CallFeatures, Variation
from spinwatch.signals.repetition.tally import Tally
from spinwatch.signals.repetition.variation import has_content
from spinwatch.text.basics import digest, encode, ends
from spinwatch.text.masking import without_digits

_CALLS = 12
_KEPT_CHARS = 400
_CHEAP_CHARS = 3_000
_READ_CHARS = 32_000
_KEPT_VALUE_CHARS = 8_000
# A value holds a digit, or has the capitals of a random id. Between the values is the result's wording.
_VALUE = re.compile(
    r"(?<![\w-])((?=[A-Za-z_-]*+\d|[a-z_]*+[A-Z][a-z]*+[A-Z]{2}\w{6})[\w-]++(?:[.:,]\d[\w-]*+)*+)", re.A
)
_NOT_FRAME = f"{string.ascii_letters}{string.digits} .,:_-".encode()
_LABEL_BEFORE = re.compile(r"[^,\n]{0,32}$")
_LABEL_AFTER = re.compile(r" ?(?:%|[^\W\d]+(?: left| remaining| done)?)?")
_CLOCK = re.compile(r"\d:\d\d")
# Labels of what the asking itself uses up or adds to, and of ids and times that are plain numbers.
_INCIDENTAL = re.compile(
    r"(?<![a-z])(?:(?:call|request|token|credit|attempt|poll|turn|retry)s?|retries|history|budget|quota|allowance|rate.?limit"
    r"|messages?(?!.*(?:left|remain|process))"
    r"|id|seq|pid|seed|ts|time(?:stamp)?|elapsed|duration|latency|took|[mnµ]?s|sec(?:ond)?s?)(?![a-z])"
    r"|aufruf|llamada|вызов|秒|次数|额度"
)
# Labels of what counts towards an end.
_PROGRESS = re.compile(r"%|remain|left|done|progress|process|watermark|checkpoint|position|until|through|up.to")
_OUT_OF = re.compile(r" ?(?:of|/)")
# With more moving numbers than this, they are what the result is about.
_MAX_MOVING = 8
_MAX_ID_CHARS = 80
# In a shorter result, a number that goes up and down is the answer itself.
_MIN_CHARS_AROUND_NOISE = 60
_RISING = 1
_FALLING = 2


class _Reading(Struct):
    """The latest result of one call in one wording."""

    outcome: int
    # Its values, joined by spaces.
    values: str
    # By the position of a number that keeps moving: its directions while the agent made no new call.
    directions: dict[int, int]


class MovingFields:
    """Compares a result with the last one of the same call in the same wording."""

    __slots__ = ("_first_results", "_readings", "_seen")

    def __init__(self) -> None:
        # Most calls are made once, so a short first result is only taken apart when its call comes again.
        self._first_results: BoundedDict[int, tuple[str, int]] = BoundedDict(_CALLS)
        self._readings: BoundedDict[int, _Reading] = BoundedDict(_CALLS)
        self._seen = Tally()

    def outcome(self, found: CallFeatures, call: int, arguments: str, text: str, usual: int, *, idle: bool) -> int:
        """The call's last outcome if only fields that say nothing have moved, and else a new one such as `usual`.

        `idle` says that the agent has made no new call since it last made this one.
        """
        if len(text) > _KEPT_CHARS:
            if found.calls == 1:
                return usual
            # Taking a long result apart is slow. It cannot help unless one with the same punctuation came before.
            frame = crc32(encode(text).translate(None, _NOT_FRAME))
            is_first_of_its_frame = self._seen.add(call + frame)[0] == 1
            is_worth_a_guess = found.calls == 2 and len(text) <= _CHEAP_CHARS
            if (is_first_of_its_frame and not is_worth_a_guess) or self._seen.add(call + digest(text))[0] > 1:
                return usual
        elif found.calls == 1:
            self._first_results.put(call, (text, usual))
            return usual
        elif first := self._first_results.pop(call, None):
            self._compare(call, *first, idle=False, any_number=False)
        # A number is no news where a failure was only retried, or where words were only sent again.
        is_resent = (found.failed and idle) or found.variation is Variation.COUNTED or has_content(arguments)
        return self._compare(call, text, usual, idle=idle, any_number=is_resent and not found.reply.waiting)

    def _compare(self, call: int, text: str, usual: int, *, idle: bool, any_number: bool) -> int:
        parts = _VALUE.split(ends(text, _READ_CHARS))
        # The sum leaves out the order of the result's items.
        wording = sum(map(crc32, encode(" 0 ".join(parts[::2])).translate(None, b"[]{},").split()))
        key = call + wording + digest(text[_READ_CHARS // 2 : -_READ_CHARS // 2])
        now = _Reading(usual, " ".join(parts[1::2]), {})
        if (before := self._readings.get(key)) is not None:
            if _says_the_same(parts, before, now, idle=idle, any_number=any_number):
                now.outcome = before.outcome
            elif usual == before.outcome:
                now.outcome = digest(text)  # what was masked has turned out to matter
        if len(now.values) <= _KEPT_VALUE_CHARS:
            self._readings.put(key, now)
        return now.outcome


def _says_the_same(parts: list[str], before: _Reading, now: _Reading, *, idle: bool, any_number: bool) -> bool:
    """`parts` are a result's wording and its values in turn."""
    pairs = enumerate(zip(before.values.split(), parts[1::2], strict=False))
    moved = [(place, old, new) for place, (old, new) in pairs if old != new]
    size = sum(map(len, parts))
    ids = numbers = 0
    is_news = False
    for place, old, new in moved:
        label = _label(parts, place)
        has_an_end = _OUT_OF.match(parts[2 * place + 2]) is not None
        if _INCIDENTAL.search(label) and (any_number or not has_an_end):
            continue
        if without_digits(old) != without_digits(new):
            ids += len(new)
            is_news = is_news or len(old) != len(new) or len(new) > _MAX_ID_CHARS
        elif has_an_end or _PROGRESS.search(label) or numbers == _MAX_MOVING:
            return False
        elif not _CLOCK.search(new):
            numbers += 1
            now.directions[place] = before.directions.get(place, 0)
            if idle and size >= _MIN_CHARS_AROUND_NOISE:
                now.directions[place] |= _RISING if (len(new), new) > (len(old), old) else _FALLING
            is_news = is_news or not (any_number or now.directions[place] == _RISING | _FALLING)
    is_a_list_of_ids = len(moved) > 4 and ids > 0.4 * size
    return not (is_news or is_a_list_of_ids)


def _label(parts: list[str], place: int) -> str:
    """The words before a value, its own letters and its unit."""
    before = _LABEL_BEFORE.search(parts[2 * place][-32:])
    after = _LABEL_AFTER.match(parts[2 * place + 2])
    unit = parts[2 * place + 1].lstrip("0123456789.")
    return f"{before and before[0]} {unit if unit.isalpha() else ''} {after and after[0]}".lower()
