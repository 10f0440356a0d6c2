"""Remove secrets and e-mail addresses from a text. Every output that shows users' text goes through it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from spinwatch.settings import Content
from spinwatch.text.basics import clip, printable
from spinwatch.text.sensitive import Place, labelled, positions, shapes
from spinwatch.text.sensitive.escapes import Unescaped

_REDACTED = "[redacted]"
# Read past the cut, so that a secret which straddles it is still recognised.
_OVERHANG = 400
# A text of this length that ends in an ellipsis was cut before it came here, perhaps amid a secret.
_MIN_CUT_CHARS = 200
_LAST_WORD = re.compile(r"(?<![!-~])[!-~]{1,200}+(?=…$)")


class Redactor:
    """Takes secrets and e-mail addresses out of a text, and cuts it short."""

    def __init__(self, settings: Content) -> None:
        self._max_chars = settings.max_chars
        self._own = [re.compile(pattern) for pattern in settings.redact]

    def __call__(self, text: str) -> str:
        """A bounded, printable excerpt of `text` without its secrets."""
        read = text[: self._max_chars + _OVERHANG]
        end = len(read)
        if len(read) < len(text):
            end = self._max_chars
        elif len(read) >= _MIN_CUT_CHARS and read.endswith("…") and (last_word := _LAST_WORD.search(read)):
            end = last_word.start()
        shown = _blanked(read[:end], self._places(read))
        if end < len(text):
            shown += "…"
        return printable(clip(shown, self._max_chars), lines=True)

    def blanked(self, text: str) -> str:
        """All of a short text, such as a name, with nothing changed but its secrets."""
        return _blanked(text, self._places(text))

    def _places(self, text: str) -> Iterator[Place]:
        for pattern in self._own:
            for match in pattern.finditer(text):
                yield match.span()
        # Both readings count: an escape may hide a label, or be a part of the secret.
        yield from _sensitive_places(text)
        unescaped = Unescaped(text)
        if unescaped.text != text:
            yield from map(unescaped.in_original, _sensitive_places(unescaped.text))


def _sensitive_places(text: str) -> Iterator[Place]:
    yield from shapes.find(text)
    yield from positions.find(text)
    yield from labelled.find(text)


def _blanked(text: str, places: Iterable[Place]) -> str:
    """Places may overlap, and may reach past the text's end."""
    parts: list[str] = []
    done = 0
    for start, end in sorted(places):
        if start == end or start >= len(text):
            continue
        if start > done or not parts:
            parts += [text[done:start], _REDACTED]
        done = max(done, end)
    return "".join(parts) + text[done:]
