"""Decide what a run's signals could not see, by what they really received."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable

from msgspec import Struct

from spinwatch.engine.publishing.counters import Counters

# What a record lacks may still come: in another record of the call, or in the next call's history.
_DOUBTS = 8


class _Doubt(Struct):
    """A blind spot, unless what is lacking has come by the time that it is settled."""

    reason: str
    dialect: str | None
    still_lacking: Callable[[], bool]


class Sight:
    """The blind spots of one run."""

    __slots__ = ("_blind", "_counters", "_doubts")

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._blind: Counter[str] = Counter()
        self._doubts: deque[_Doubt] | None = None

    def blind_spots(self) -> dict[str, int]:
        """With the doubts that hold now."""
        doubted = Counter(doubt.reason for doubt in self._doubts or () if doubt.still_lacking())
        return dict(self._blind + doubted)

    def count(self, reason: str, dialect: str | None) -> None:
        self._blind[reason] += 1
        self._counters.add_blind_spot(reason, dialect)

    def doubt(self, reason: str, dialect: str | None, still_lacking: Callable[[], bool]) -> None:
        if self._doubts is None:
            self._doubts = deque()
        self._doubts.append(_Doubt(reason, dialect, still_lacking))
        if len(self._doubts) > _DOUBTS:
            self._settle(self._doubts.popleft())

    def settle(self) -> None:
        """Nothing more is expected."""
        for doubt in self._doubts or ():
            self._settle(doubt)
        self._doubts = None

    def _settle(self, doubt: _Doubt) -> None:
        if doubt.still_lacking():
            self.count(doubt.reason, doubt.dialect)
