"""The geometry of a run's charts, in the units of an SVG view box."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

WIDTH = 460
HEIGHT = 130
LEFT = 46
RIGHT = 450
TOP = 12
BOTTOM = 110

Point = tuple[float, float]


class Rule(Struct, frozen=True):
    """A level to compare with."""

    y: float
    label: str


class Chart(Struct, frozen=True):
    """One line chart, ready to be drawn."""

    title: str
    points: list[Point]
    rules: list[Rule]
    # The labels at the ends of the axes.
    low: str
    high: str
    first: str
    last: str
    dots: bool


def chart(
    title: str, values: Sequence[Point], levels: Sequence[tuple[float, str]], *, unit: str, from_zero: bool
) -> Chart:
    xs = [x for x, _ in values]
    ys = [y for _, y in (*values, *((0, level) for level, _ in levels))]
    low = 0 if from_zero else min(ys)
    high = max(ys)

    def across(x: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * _share(x, min(xs), max(xs)), 1)

    def up(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * _share(y, low, high), 1)

    return Chart(
        title,
        [(across(x), up(y)) for x, y in values],
        [Rule(up(level), label) for level, label in levels],
        short(low),
        short(high),
        f"{unit} {min(xs):g}",
        f"{unit} {max(xs):g}",
        dots=not from_zero,
    )


def short(number: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def _share(value: float, low: float, high: float) -> float:
    return (value - low) / (high - low) if high > low else 0.5
