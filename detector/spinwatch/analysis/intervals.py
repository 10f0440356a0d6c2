"""95% intervals for rates."""

from __future__ import annotations

from math import hypot, sqrt
from statistics import NormalDist

from msgspec import Struct

_Z = NormalDist().inv_cdf(0.975)


class Rate(Struct, frozen=True):
    """A share, with its 95% interval."""

    value: float
    low: float
    high: float


def wilson(hits: float, count: float) -> tuple[float, float]:
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def paired_difference(both: int, only_before: int, only_after: int, neither: int) -> tuple[float, float]:
    """The interval for the change in a paired rate, by method 10 of Newcombe (1998), Statistics in Medicine 17:2635."""
    count = both + only_before + only_after + neither
    before = both + only_before
    after = both + only_after
    excess = float(both * neither - only_before * only_after)
    spread = sqrt(before * (count - before) * after * (count - after))
    if excess > 0:
        excess = max(excess - count / 2, 0)
    correlation = excess / spread if spread else 0.0
    return difference((before, count), (after, count), correlation)


def difference(before: tuple[int, int], after: tuple[int, int], correlation: float = 0) -> tuple[float, float]:
    """The interval for the change between two rates, each as (hits, count): Newcombe (1998), Stat. Med. 17:873."""

    def reach(first: float, second: float) -> float:
        return hypot(first - correlation * second, second * sqrt(max(1 - correlation**2, 0)))

    before_low, before_high = wilson(*before)
    after_low, after_high = wilson(*after)
    old = before[0] / before[1]
    new = after[0] / after[1]
    return new - old - reach(new - after_low, before_high - old), new - old + reach(after_high - new, old - before_low)
