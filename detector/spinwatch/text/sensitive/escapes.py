"""Undo the escapes of JSON, URLs and HTML, and a terminal's colours, which hide labels and break up keys."""

from __future__ import annotations

import html
import re

from spinwatch.text.sensitive import Place

_ESCAPE = re.compile(
    r"""(?P<colour>(?:\x1b|\\{1,15}+u001[bB])\[[\d;]{0,20}m)
      | (?:\\{1,15}+x|%(?:25){0,2})(?P<code>[0-7][0-9A-Fa-f])
      | \\{1,15}+u(?P<wide_code>[0-9A-Fa-f]{4})
      | \\{1,15}+(?P<letter>[nrt"'/])
      | &(?:quot|apos|amp|lt|gt|\#34|\#39|\#x22|\#x27);""",
    re.X,
)
_LETTERS = {"n": "\n", "r": "\r", "t": "\t"}


class Unescaped:
    """A text without its escapes, which knows where each of its characters came from."""

    def __init__(self, original: str) -> None:
        parts = []
        self._origins: list[int] = []
        done = 0
        for escape in _ESCAPE.finditer(original):
            meaning = _meaning(escape)
            parts += [original[done : escape.start()], meaning]
            self._origins += range(done, escape.start() + len(meaning))
            done = escape.end()
        self._origins += range(done, len(original) + 1)
        self.text = "".join(parts) + original[done:]

    def in_original(self, place: Place) -> Place:
        return self._origins[place[0]], self._origins[place[1]]


def _meaning(escape: re.Match[str]) -> str:
    """One character at most."""
    if escape["colour"]:
        return ""
    if code := escape["code"] or escape["wide_code"]:
        return chr(int(code, 16))
    if escape["letter"]:
        return _LETTERS.get(escape["letter"], escape["letter"])
    return html.unescape(escape[0])
