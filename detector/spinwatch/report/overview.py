"""The overview: tokens and dollars without progress, by symptom and over time.

A scan's report, the live view and its API all show this one calculation. A scan gives it the tallies of its runs, and
the live view those of the store.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple

from spinwatch.model.events import iso_time
from spinwatch.model.waste import DAY, HOUR, Symptom, Tally, start_of
from spinwatch.report.prices import Dollars, dollars
from spinwatch.settings import Price

Period = Literal["day", "week", "all"]

_MAX_BARS = 48
_TASK_TYPES_NAMED = 3
_BAR_SECONDS = (HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY)
_TITLES = {"repetition": "{} repeats", "verifier": "{} does not improve", "cost": "Cost far above the usual"}


class Window(Struct, frozen=True):
    """The time that an overview covers, as a row of bars."""

    start: int
    bar_seconds: int
    bars: int

    @classmethod
    def of_period(cls, period: Literal["day", "week"], now: float) -> Window:
        """The last 24 hours or the last 7 days in UTC, the current one included."""
        seconds, bars = {"day": (HOUR, 24), "week": (DAY, 7)}[period]
        return cls(start_of(now, seconds) - (bars - 1) * seconds, seconds, bars)

    @classmethod
    def around(cls, times: Sequence[float], min_bar_seconds: int) -> Window:
        """The finest row of bars that holds all these times."""
        last = start_of(max(times, default=0), min_bar_seconds)
        first = min(times, default=0)
        widest = ((last - start_of(first, DAY)) // DAY // _MAX_BARS + 1) * DAY
        fitting = (each for each in _BAR_SECONDS if each >= min_bar_seconds and last - first < each * _MAX_BARS)
        seconds = next(fitting, widest)
        start = start_of(first, min(seconds, DAY))
        return cls(start, seconds, (last - start) // seconds + 1)

    @property
    def previous_start(self) -> int:
        """The start of the equally long time before it."""
        return self.start - self.bars * self.bar_seconds

    @property
    def starts(self) -> range:
        return range(self.start, self.start + self.bars * self.bar_seconds, self.bar_seconds)

    def bar_of(self, time: int) -> int:
        """A run from a clock that is ahead counts in the last bar."""
        return min((time - self.start) // self.bar_seconds, self.bars - 1)


class Spend(Struct):
    """Some runs, their tokens, and what those cost."""

    runs: int = 0
    tokens: int = 0
    usd: float = 0.0
    # Whether any of its models has a price, and whether any has none.
    priced: bool = False
    unpriced: bool = False

    @classmethod
    def of(cls, tally: Tally, prices: Mapping[str, Price]) -> Spend:
        if not (tally.usage.input or tally.usage.output):
            return cls(tally.runs, tally.tokens)
        usd = dollars(tally.model, tally.usage, prices)
        return cls(tally.runs, tally.tokens, usd or 0.0, priced=usd is not None, unpriced=usd is None)

    @classmethod
    def total(cls, parts: Iterable[Spend]) -> Spend:
        total = cls()
        for part in parts:
            total.add(part)
        return total

    @property
    def dollars(self) -> Dollars | None:
        return Dollars(self.usd, complete=not self.unpriced) if self.priced else None

    def add(self, other: Spend) -> None:
        self.runs += other.runs
        self.tokens += other.tokens
        self.usd += other.usd
        self.priced |= other.priced
        self.unpriced |= other.unpriced


class Row(Struct, frozen=True):
    """One symptom's tokens without progress."""

    symptom: Symptom
    # A receiver may raise a finding before it knows the run's task type, and then several share a fingerprint.
    task_types: Sequence[str]
    wasted: Spend
    # By the number of a bar. Bars with no run are missing.
    over_time: Mapping[int, Spend]
    # In the equally long time before.
    previous_tokens: int

    @classmethod
    def of(cls, symptoms: Collection[Symptom], over_time: Mapping[int, Spend], previous_tokens: int) -> Row:
        """The symptoms have one fingerprint."""
        task_types = sorted({each.task_type for each in symptoms})
        wasted = Spend.total(over_time.values())
        return cls(min(symptoms, key=astuple), task_types, wasted, dict(over_time), previous_tokens)

    @property
    def place(self) -> str:
        return place_of(self.symptom.service, self.task_types)

    @property
    def title(self) -> str:
        return title_of(self.symptom)


class Overview(Struct, frozen=True, kw_only=True):
    """What some runs spent, and the part of it that brought no progress. The rows add up to that part."""

    window: Window
    spent: Spend
    flagged: int
    # The most wasteful first.
    rows: Sequence[Row]
    # The tokens without progress in the equally long time before; None if no run is known from then.
    previous_tokens: int | None
    # False where only flagged runs are kept, so that what all runs spent is unknown.
    has_every_run: bool = True

    @classmethod
    def of(cls, tallies: Iterable[Tally], window: Window, prices: Mapping[str, Price]) -> Overview:
        """Tallies from before the window are what it is compared with."""
        spent = Spend()
        flagged = 0
        symptoms: defaultdict[str, set[Symptom]] = defaultdict(set)
        over_time: defaultdict[str, defaultdict[int, Spend]] = defaultdict(lambda: defaultdict(Spend))
        previous: dict[str, int] = {}
        for tally in tallies:
            fingerprint = tally.symptom.fingerprint
            if tally.start < window.start:
                previous[fingerprint] = previous.get(fingerprint, 0) + tally.tokens
            elif fingerprint:
                symptoms[fingerprint].add(tally.symptom)
                over_time[fingerprint][window.bar_of(tally.start)].add(Spend.of(tally, prices))
            else:
                spent.add(Spend.of(tally, prices))
                flagged += tally.flagged
        rows = [Row.of(symptoms[each], bars, previous.get(each, 0)) for each, bars in over_time.items()]
        # Cost is no symptom of its own where other findings explain all of it.
        rows = [row for row in rows if row.wasted.tokens or not row.symptom.is_about_cost]
        rows.sort(key=lambda row: (-row.wasted.tokens, -row.wasted.runs, row.symptom.fingerprint))
        previous_tokens = None if previous.pop("", None) is None else sum(previous.values())
        return cls(window=window, spent=spent, flagged=flagged, rows=rows, previous_tokens=previous_tokens)

    @property
    def wasted(self) -> Spend:
        return wasted_in(self.rows)

    def to_dict(self, lessons: Mapping[str, str]) -> dict[str, Any]:
        """`lessons` has the ids of those in force, by fingerprint."""
        return {
            "since": iso_time(self.window.start),
            "bar_seconds": self.window.bar_seconds,
            "has_every_run": self.has_every_run,
            "runs": self.spent.runs,
            "flagged_runs": self.flagged,
            "tokens": self.spent.tokens,
            "usd": _usd(self.spent),
            **_waste_as_dict(self.wasted),
            "usd_complete": self.spent.dollars and self.spent.dollars.complete,
            "previous_wasted_tokens": self.previous_tokens,
            "incidents": [
                {**self._row_as_dict(row), "lesson": lessons.get(row.symptom.fingerprint)} for row in self.rows
            ],
        }

    def _row_as_dict(self, row: Row) -> dict[str, Any]:
        symptom = row.symptom
        return {
            "fingerprint": symptom.fingerprint,
            "title": row.title,
            "service": symptom.service,
            "task_types": list(row.task_types),
            "signal": symptom.signal,
            "subject": symptom.subject,
            "runs": row.wasted.runs,
            **_waste_as_dict(row.wasted),
            "previous_wasted_tokens": None if self.previous_tokens is None else row.previous_tokens,
            "over_time": [row.over_time.get(bar, Spend()).tokens for bar in range(self.window.bars)],
        }


def wasted_in(rows: Iterable[Row]) -> Spend:
    """The sum of some rows. Unlike its tokens, a run counts in each row that it was stuck on."""
    return Spend.total(row.wasted for row in rows)


def title_of(symptom: Symptom) -> str:
    return _TITLES.get(symptom.signal, "Other symptoms").format(symptom.subject)


def place_of(service: str, task_types: Sequence[str]) -> str:
    named = ", ".join(task_types) if len(task_types) <= _TASK_TYPES_NAMED else f"{len(task_types):,} task types"
    return f"{service} · {named}"


def trend(tokens: int, previous: int | None) -> str:
    """The change from the time before, in a word or two."""
    if previous is None or not tokens:
        return ""
    if not previous:
        return "new"
    ratio = tokens / previous
    if ratio >= 2:
        return f"↑ {ratio:,.1f}×"
    percent = round(100 * (ratio - 1))
    if percent > 0:
        return f"↑ {percent}%"
    return f"↓ {-percent}%" if percent else "level"


def _waste_as_dict(wasted: Spend) -> dict[str, Any]:
    complete = wasted.dollars and wasted.dollars.complete
    return {"wasted_tokens": wasted.tokens, "wasted_usd": _usd(wasted), "usd_complete": complete}


def _usd(spend: Spend) -> float | None:
    return round(spend.usd, 6) if spend.priced else None
