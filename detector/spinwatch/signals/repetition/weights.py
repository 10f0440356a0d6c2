"""The weights of the terms, and the weighing of an attempt. docs/accuracy.md says how they were fitted."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib.resources import files

from spinwatch.settings import Settings
from spinwatch.signals.base import Repeat
from spinwatch.signals.repetition.features import CallFeatures, Features
from spinwatch.signals.repetition.terms import PLAIN_REPEAT, patience_for, terms_of

Weights = Mapping[str, float]

SHIPPED: Weights = json.loads(files(__package__).joinpath("weights.json").read_bytes())
# Less than this raises the level too, but is not shown as a repeat.
_MIN_SHOWN = 0.05
# Weak signs must come close together: over a long run of healthy work, enough of them add up to anything.
_FADE = 0.12


class Attempt(Repeat, frozen=True):
    """An attempt's features, and what they do to the level."""

    # What it adds to the level, from -1 for news to 1 for a plain repeat, and the part of that from each term.
    change: float
    parts: Mapping[str, float]
    features: Features
    # The share of the level that fades before it.
    fade: float

    @property
    def failed(self) -> bool:
        return isinstance(self.features, CallFeatures) and self.features.failed


def weigh(features: Features, settings: Settings, weights: Weights) -> Attempt:
    patience = patience_for(features, settings)
    parts = {name: value * weights[name] for name, value in terms_of(features, settings, patience).items() if value}
    change = change_of(parts)
    shown = change if change >= _MIN_SHOWN else 0.0
    return Attempt(shown, change, parts, features, fade=fade_of(parts, patience))


def fade_of(parts: Mapping[str, float], patience: float) -> float:
    """Nothing fades before an attempt that is as good as a plain repeat, so that the level counts those exactly."""
    return 0.0 if sum(parts.values()) * patience >= 1 - 1e-9 else _FADE / patience


def change_of(parts: Mapping[str, float]) -> float:
    """No attempt counts for more than a plain repeat, unless it holds several."""
    most = max(parts.get(PLAIN_REPEAT, 0.0), 1.0)
    return max(min(sum(parts.values()), most), -1.0)
