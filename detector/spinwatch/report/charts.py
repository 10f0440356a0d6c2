"""The geometry of the charts: a run's lines in the units of an SVG view box, and the overview's bars in per cent."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from operator import attrgetter

from msgspec import Struct

from spinwatch.model.timeline import TimelineScore, TimelineStep, TranscriptStep
from spinwatch.model.waste import DAY
from spinwatch.report.card import Card
from spinwatch.report.overview import Overview, Row, Spend, Window
from spinwatch.report.prices import money

WIDTH = 400
HEIGHT = 150
LEFT = 44
RIGHT = 392
TOP = 18
BOTTOM = 128
_SCORE_CHARTS = 3
COLOURS = 5
"""So many of the overview's rows have a colour of their own, and the rest share one."""
_TICKS = 4

Point = tuple[float, float]


class ReferenceLine(Struct, frozen=True):
    """A horizontal line across a chart, such as a median or a pass mark."""

    y: float
    label: str


class Chart(Struct, frozen=True):
    """One line chart, ready to be drawn."""

    title: str
    points: list[Point]
    rules: list[ReferenceLine]
    # The labels at the ends of the axes.
    low: str
    high: str
    first: str
    last: str
    dots: bool


class Block(Struct, frozen=True):
    """One symptom's part of a bar. Its place is in per cent of the chart, from the top left."""

    x: float
    y: float
    width: float
    height: float
    colour: int
    title: str


class BarChart(Struct, frozen=True):
    """Stacked bars over time."""

    title: str
    blocks: list[Block]
    rules: list[ReferenceLine]
    # The labels below it, each at the middle of its bar.
    ticks: list[tuple[float, str]]


def of_overview(overview: Overview) -> list[BarChart]:
    charts = [_bar_chart("Tokens", overview, attrgetter("tokens"), short)]
    if overview.wasted.usd:
        unit = "Known dollars" if overview.wasted.unpriced else "Dollars"
        charts.append(_bar_chart(unit, overview, attrgetter("usd"), _short_money))
    return charts


def sparkline(row: Row, window: Window) -> list[Block]:
    """One symptom over time, on a scale of its own."""
    most = max(each.tokens for each in row.over_time.values()) or 1
    heights = {bar: 15 + 85 * each.tokens / most for bar, each in row.over_time.items()}
    return [_block(window, bar, 0, height) for bar, height in heights.items()]


def _bar_chart(
    unit: str, overview: Overview, value: Callable[[Spend], float], label: Callable[[float], str]
) -> BarChart:
    window = overview.window
    layers = [(f"{row.title}, in {row.place}", [row]) for row in overview.rows[:COLOURS]]
    layers.append(("Other symptoms", list(overview.rows[COLOURS:])))
    stacks = [
        [sum(value(row.over_time[bar]) for row in rows if bar in row.over_time) for _, rows in layers]
        for bar in range(window.bars)
    ]
    top = _round_up(max(map(sum, stacks)))
    blocks = []
    for bar, stack in enumerate(stacks):
        for colour, amount in enumerate(stack):
            if amount:
                title = f"{_bar_name(window, bar)}: {label(amount)}. {layers[colour][0]}"
                blocks.append(_block(window, bar, 100 * sum(stack[:colour]) / top, 100 * amount / top, colour, title))
    every = math.ceil(window.bars / _TICKS)
    ticks = [(round(100 * (bar + 0.5) / window.bars, 2), _bar_name(window, bar)) for bar in range(window.bars)]
    rules = [ReferenceLine(0, label(top)), ReferenceLine(50, label(top / 2)), ReferenceLine(100, "0")]
    return BarChart(f"{unit} without progress, per {_bar_length(window)} (UTC)", blocks, rules, ticks[::every])


def _block(window: Window, bar: int, base: float, height: float, colour: int = 0, title: str = "") -> Block:
    slot = 100 / window.bars
    place = (slot * (bar + 0.12), 100 - base - height, slot * 0.76, height)
    x, y, width, height = (round(each, 2) for each in place)
    return Block(x, y, width, height, colour, title)


def _bar_name(window: Window, bar: int) -> str:
    start = datetime.fromtimestamp(window.starts[bar], UTC)
    seconds = window.bars * window.bar_seconds
    if seconds <= DAY:
        return f"{start:%H:%M}"
    if window.bar_seconds < DAY:
        return f"{start.day} {start:%b %H}h"
    return f"{start:%b %Y}" if seconds > 365 * DAY else f"{start.day} {start:%b}"


def _bar_length(window: Window) -> str:
    seconds = window.bar_seconds
    count, unit = (seconds // DAY, "day") if seconds >= DAY else (24 * seconds // DAY, "hour")
    return unit if count == 1 else f"{count} {unit}s"


def _round_up(value: float) -> float:
    """The next round number, whose half is round too."""
    if value <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if step * power >= value)


def _short_money(usd: float) -> str:
    return f"${short(usd)}" if usd >= 10 else money(usd)


def of_run(card: Card, steps: Sequence[TimelineStep | TranscriptStep], scores: Sequence[TimelineScore]) -> list[Chart]:
    return [*_token_chart(card, steps), *_score_charts(scores)]


def _token_chart(card: Card, steps: Sequence[TimelineStep | TranscriptStep]) -> Iterator[Chart]:
    if not (steps and card.run.tokens.total):
        return
    median = card.run.median
    levels = [(median, f"median {short(median)}")] if median else []
    if median and card.run.tokens.total > median * card.multiple / 2:
        levels.append((median * card.multiple, f"{card.multiple:g} × median"))
    title = "Tokens so far" + ("" if median else " (no median yet)")
    yield chart(title, [(step.number, step.tokens) for step in steps], levels, unit="step", from_zero=True)


def _score_charts(scores: Sequence[TimelineScore]) -> Iterator[Chart]:
    series: defaultdict[str, list[TimelineScore]] = defaultdict(list)
    for score in scores:
        if score.score is not None or score.passed is not None:
            series[score.name].append(score)
    for name, rounds in sorted(series.items(), key=lambda item: -len(item[1]))[:_SCORE_CHARTS]:
        mark = rounds[-1].pass_mark
        levels = [] if mark is None else [(mark, f"pass mark {mark:g}")]
        title = f"Scores of {name}" + (" (no pass mark known)" if mark is None else "")
        yield chart(title, list(enumerate(map(_plotted, rounds), 1)), levels, unit="round", from_zero=False)


def _plotted(score: TimelineScore) -> float:
    """A verdict with no score is drawn as 1 or 0."""
    return float(bool(score.passed)) if score.score is None else score.score


def chart(
    title: str, values: Sequence[Point], levels: Sequence[tuple[float, str]], *, unit: str, from_zero: bool
) -> Chart:
    first = min(x for x, _ in values)
    last = max(x for x, _ in values)
    ys = [y for _, y in (*values, *((0, level) for level, _ in levels))]
    low = 0 if from_zero else min(ys)
    high = max(ys)

    def across(x: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * _share(x, first, last), 1)

    def up(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * _share(y, low, high), 1)

    return Chart(
        title=title,
        points=[(across(x), up(y)) for x, y in values],
        rules=[ReferenceLine(up(level), label) for level, label in levels],
        low=short(low),
        high=short(high),
        first=f"{unit} {first:,.0f}",
        last=f"{unit} {last:,.0f}",
        dots=not from_zero,
    )


def short(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def _share(value: float, low: float, high: float) -> float:
    return (value - low) / (high - low) if high > low else 0.5
