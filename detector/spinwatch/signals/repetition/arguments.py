"""What an agent has given its tools."""

from __future__ import annotations

from spinwatch.text.shingles import SeenShingles, Shingles, shingles

_SKETCH_BYTES = 1_024
_WAITING_CHARS = 300
# Stands on each side of a call's arguments, so that even a single word makes a shingle.
_EDGE = "\x01"
# A result that is half made of some arguments is at most about twice as long as they are.
_ECHO_LENGTHS = 3
_MOSTLY = 0.5


class SeenArguments:
    """A sketch of one agent's arguments. Short ones are sketched several at a time, which costs no more than one."""

    __slots__ = ("_longest", "_sketch", "_waiting")

    def __init__(self) -> None:
        self._sketch = SeenShingles(_SKETCH_BYTES)
        self._waiting = ""
        self._longest = 0

    def add(self, arguments: str) -> None:
        self._longest = max(self._longest, len(arguments))
        self._waiting += f" {_EDGE} {arguments}"
        if len(self._waiting) > _WAITING_CHARS:
            self._catch_up()

    def share(self, arguments: str) -> float:
        """The share of these arguments that was seen before. They are seen from now on."""
        self._catch_up()
        self._longest = max(self._longest, len(arguments))
        return self._sketch.share(shingles(f"{_EDGE} {arguments} {_EDGE}"))

    def are_echoed(self, result: Shingles, size: int) -> bool:
        """Whether a result of `size` characters mostly shows what the agent itself wrote."""
        if size > _ECHO_LENGTHS * self._longest:
            return False
        self._catch_up()
        return self._sketch.share(result, add=False) >= _MOSTLY

    def _catch_up(self) -> None:
        if self._waiting:
            self._sketch.share(shingles(f"{self._waiting} {_EDGE}"))
            self._waiting = ""
