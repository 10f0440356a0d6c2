"""The weights of the terms, and the weighing of an attempt. docs/accuracy.md says how they were fitted."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib.resources import files

from spinwatch.settings import Settings
from spinwatch.signals.base import Repeat
from spinwatch.signals.repetition.features import Features, ReplyFeatures
from spinwatch.signals.repetition.terms import PLAIN_REPEAT, Terms, patience_for, terms_of

Weights = Mapping[str, float]

SHIPPED: Weights = json.loads(files(__package__).joinpath("weights.json").read_bytes())
# Less than this raises the level too, but is not shown as a repeat.
_MIN_SHOWN = 0.05


class Attempt(Repeat, frozen=True):
    """An attempt's features, and what they do to the level."""

    features: Features
    terms: Terms
    # What it adds to the level, from -1 for news to 1 for a plain repeat.
    change: float
    patience: float

    @property
    def failed(self) -> bool:
        return not isinstance(self.features, ReplyFeatures) and self.features.failed


def weigh(features: Features, settings: Settings, weights: Weights) -> Attempt:
    patience = patience_for(features, settings)
    terms = terms_of(features, settings, patience)
    change = change_of(terms, weights)
    return Attempt(change if change >= _MIN_SHOWN else 0.0, features, terms, change, patience)


def change_of(terms: Terms, weights: Weights) -> float:
    """No attempt counts for more than a plain repeat, unless it holds several."""
    change = 0.0
    for name, value in terms.items():
        change += value * weights[name]
    return change if change <= 1 else max(terms.get(PLAIN_REPEAT, 0.0), 1.0)
