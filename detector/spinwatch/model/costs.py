"""What a task type's runs usually cost, and what decides the price of a model's tokens."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import astuple

# No name that was read from telemetry holds a control character.
_SEPARATOR = "\t"


class UsualCost(Struct, frozen=True):
    """The costs, in tokens, of a task type's recent runs that finished cleanly."""

    # How many runs are behind the figures.
    runs: float = 0.0
    median: float = 0.0
    # One run in twenty costs this much or more.
    high: float = 0.0
    # The dearest that is still remembered.
    highest: float = 0.0

    def is_warm(self, min_runs: int) -> bool:
        """Whether there are enough runs to trust the median."""
        return self.runs >= min_runs - 1e-6  # weights are sums of floats


class BilledModel(Struct, frozen=True):
    """All that a call tells about the price of its tokens. What it does not tell is empty."""

    # The model that answered, such as `gpt-4o-2024-08-06`.
    name: str
    # The name that the request had, if it is another: an alias, or a deployment's name.
    requested: str = ""
    provider: str = ""
    # "private" if the request went to this machine or to a private network.
    network: str = ""

    @property
    def key(self) -> str:
        """The same as one text, under which tokens are added up and stored. A bare model name is a key too."""
        return _SEPARATOR.join(astuple(self)).rstrip(_SEPARATOR)

    @classmethod
    def from_key(cls, key: str) -> BilledModel:
        return cls(*key.split(_SEPARATOR)[: len(cls.__struct_fields__)])
