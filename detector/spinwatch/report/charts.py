"""A run's charts of tokens and scores, in the units of an SVG view box."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from spinwatch.model.timeline import TimelineScore, TimelineStep, TranscriptStep
from spinwatch.report.card import Card

WIDTH = 400
HEIGHT = 150
LEFT = 44
RIGHT = 392
TOP = 18
BOTTOM = 128
_SCORE_CHARTS = 3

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
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def _share(value: float, low: float, high: float) -> float:
    return (value - low) / (high - low) if high > low else 0.5
