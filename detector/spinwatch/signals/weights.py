"""The weights of the terms, and the weighing of an attempt. docs/accuracy.md says how they were fitted."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib.resources import files

from spinwatch.novelty.features import Features
from spinwatch.settings import Settings
from spinwatch.signals.base import Repeat
from spinwatch.signals.terms import PLAIN_REPEAT, terms_of

Weights = Mapping[str, float]

SHIPPED: Weights = json.loads(files(__package__).joinpath("weights.json").read_bytes())
# Less than this raises the level too, but is not shown as a repeat.
_MIN_SHOWN = 0.05


def weigh(features: Features, settings: Settings, weights: Weights) -> Repeat:
    parts = {name: value * weights[name] for name, value in terms_of(features, settings).items() if value}
    change = change_of(parts)
    return Repeat(weight=change if change >= _MIN_SHOWN else 0.0, change=change, parts=parts, features=features)


def change_of(parts: Mapping[str, float]) -> float:
    """No attempt counts for more than a plain repeat, unless it holds several."""
    most = max(parts.get(PLAIN_REPEAT, 0.0), 1.0)
    return max(min(sum(parts.values()), most), -1.0)
