"""Each agent of a run has a lane: its own signals, so that sub-agents are judged apart."""

from __future__ import annotations

from spinwatch.bounded import BoundedDict
from spinwatch.model.findings import Evidence
from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.signals import PER_AGENT
from spinwatch.signals.base import Moment
from spinwatch.signals.repetition import Repetition
from spinwatch.text.masking import result_digest

_LANES = 128
# A wrapper span holds one turn. A lane that grows past this belongs to an agent.
_REPLAYED_MOMENTS = 8

LaneKey = tuple[int, str | None]


class Lane:
    __slots__ = ("deeds", "evidence", "replay", "signals", "staleness")

    def __init__(self) -> None:
        self.signals = {name: make() for name, make in PER_AGENT.items()}
        self.evidence: dict[str, Evidence | None] = {}
        # How stale the latest step was.
        self.staleness = 0.0
        # A digest of everything that the agent was told, said and did; None once a part of that is unknown.
        self.deeds: int | None = 0
        # While the lane's owner is unknown: its moments, in case it turns out to be a mere wrapper.
        self.replay: list[Moment] | None = None

    @property
    def repetition(self) -> Repetition:
        signal = self.signals["repetition"]
        assert isinstance(signal, Repetition)  # noqa: S101 - narrows the type
        return signal

    def observe(self, moment: Moment) -> None:
        for name, signal in self.signals.items():
            self.evidence[name] = signal.observe(moment)
        if self.deeds is not None:
            self.deeds = _with(self.deeds, moment.what)
        if self.replay is not None:
            self.replay.append(moment)
            if len(self.replay) > _REPLAYED_MOMENTS:
                self.replay = None


def _with(deeds: int, step: object) -> int | None:
    if isinstance(step, ToolCall):
        known = step.arguments is not None and step.result is not None
        result = result_digest(step.result) if step.failed and step.result else step.result
        return hash((deeds, step.name, step.arguments, result, step.state)) if known else None
    if isinstance(step, ModelCall):
        known = step.text is not None or step.requests_tools
        return hash((deeds, step.prompt.turn, None if step.requests_tools else step.text)) if known else None
    return deeds


class Lanes:
    __slots__ = ("_lanes", "main")

    def __init__(self, earlier: Lane | None) -> None:
        self._lanes: BoundedDict[LaneKey, Lane] = BoundedDict(_LANES)
        # The first lane. It inherits the memory of repeats from the conversation's run before.
        self.main = Lane()
        if earlier is not None:
            self.main.signals["repetition"] = earlier.repetition
            earlier.repetition.carry_over()
            earlier.signals["repetition"] = Repetition()

    def __contains__(self, lane: object) -> bool:
        return lane is self.main or lane in self._lanes.values()

    def get(self, key: LaneKey, *, provisional: bool) -> Lane:
        lane = self._lanes.get(key)
        if lane is not None and len(self._lanes) == 1:
            return lane
        if lane is None:
            lane = Lane() if self.main.evidence else self.main
            lane.replay = [] if provisional else None
        self._lanes.put(key, lane)
        return lane

    def close(self, owner: int) -> list[Lane]:
        """Forget the lanes of an agent that has ended."""
        return [self._lanes.pop(key) for key in [key for key in self._lanes if key[0] == owner]]

    def move(self, wrapper: int, owner: int) -> list[Lane]:
        """Hand the steps under a span that turned out not to be an agent to the agent above it."""
        joined = []
        for key in [key for key in self._lanes if key[0] == wrapper]:
            lane, target = self._lanes.pop(key), self._lanes.get((owner, key[1]))
            if target is None or lane.replay is None:
                self._lanes.put((owner, key[1]), lane)
                continue
            for moment in lane.replay:
                target.observe(moment)
            joined.append(target)
        return joined
