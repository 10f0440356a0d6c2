"""The agents of a run. Each has signals of its own, so that sub-agents are judged apart."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from spinwatch.engine.history_digest import extended
from spinwatch.model.findings import Evidence
from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.signals import PER_AGENT
from spinwatch.signals.base import Observation, Score
from spinwatch.signals.repeats import RepeatMeter
from spinwatch.signals.repetition import Repetition
from spinwatch.signals.scores import ScoreMeter

# A wrapper span holds one turn. A span with more observations than this below it is an agent's.
_TURN_OBSERVATIONS = 8

AgentKey = tuple[int, str | None]
"""The span that owns an agent's steps, and the branch below it."""


class Agent:
    """One agent of a run. It measures what signals share, and shows each of them the same frozen observation."""

    __slots__ = ("_explored", "_repeats", "_scores", "_signals", "evidence", "history_digest", "last_end", "turn")

    def __init__(self) -> None:
        # By signal: why it holds now.
        self.evidence: dict[str, Evidence | None] = {}
        self.history_digest: int | None = 0
        self.last_end = 0.0
        # While its span may yet turn out to be a mere wrapper: what it has observed, for the agent above it.
        self.turn: list[Observation] | None = None
        self._signals = {name: make() for name, make in PER_AGENT.items()}
        self._repeats = RepeatMeter()
        self._scores = ScoreMeter()
        # Whether the latest tool call brought anything that the agent had not seen.
        self._explored = True

    def observe(self, observation: Observation) -> Observation:
        """Show the signals one observation, and return it with its measures."""
        measured = self._measure(observation)
        for name, signal in self._signals.items():
            self.evidence[name] = signal.observe(measured)
        self.last_end = observation.end
        if self.history_digest is not None:
            self.history_digest = extended(self.history_digest, observation.step)
        if self.turn is not None:
            self.turn.append(observation)
            if len(self.turn) > _TURN_OBSERVATIONS:
                self.turn = None
        return measured

    def knows_request(self, turn: int) -> bool:
        return self._repeats.knows_turn(turn)

    def goes_on_at(self, start: float) -> bool:
        return self._repeats.goes_on_at(start)

    def successor(self) -> Agent:
        """The agent of the conversation's next run. It takes over the memory of repeats."""
        heir = Agent()
        repetition = self._signals["repetition"]
        assert isinstance(repetition, Repetition)  # noqa: S101 - narrows the type
        repetition.carry_over()
        self._repeats.carry_over()
        heir._signals["repetition"] = repetition
        heir._repeats = self._repeats
        self._signals["repetition"] = Repetition()
        self._repeats = RepeatMeter()
        return heir

    def _measure(self, observation: Observation) -> Observation:
        step = observation.step
        if isinstance(step, ToolCall):
            measured = self._repeats.tool_call(step, observation)
            self._explored = not (measured.repeat and measured.repeat.weight)
            return measured
        if isinstance(step, ModelCall):
            return self._repeats.model_call(step, observation)
        if isinstance(step, Score) and (trend := self._scores.measure(step, observation, explored=self._explored)):
            self._repeats.note_trend(trend)
            return replace(observation, trend=trend)
        return observation


class Agents:
    """The agents of one run that have not ended, by the span that owns their steps."""

    __slots__ = ("_agents", "lead")

    def __init__(self, lead: Agent | None = None) -> None:
        # The agent that takes the run's first step.
        self.lead = lead or Agent()
        self._agents: dict[AgentKey, Agent] = {}

    def __iter__(self) -> Iterator[Agent]:
        return iter(self._agents.values())

    def __len__(self) -> int:
        return len(self._agents)

    def get(self, key: AgentKey, *, provisional: bool) -> Agent:
        """The agent with this key, which is made if it is new."""
        agent = self._agents.get(key)
        if agent is None:
            agent = Agent() if self.lead.evidence else self.lead
            agent.turn = [] if provisional else None
            self._agents[key] = agent
        return agent

    def evict(self, seed: int) -> Agent:
        """Forget one agent, but not the newest. Taking the oldest would lose every one of many that take turns."""
        keys = list(self._agents)[:-1]
        return self._agents.pop(keys[hash((seed, len(keys))) % len(keys)])

    def close(self, owner: int) -> list[Agent]:
        """Forget the agents of a span that has ended."""
        return [self._agents.pop(key) for key in self._keys_of(owner)]

    def unwrap(self, wrapper: int, owner: int) -> list[Agent]:
        """Hand the steps below a span that was no agent's to the agent above it. Returns the agents that got steps."""
        changed = []
        for key in self._keys_of(wrapper):
            inner = self._agents.pop(key)
            outer_key = owner, key[1]
            outer = self._agents.get(outer_key)
            if outer is None or inner.turn is None:
                self._agents[outer_key] = inner
                continue
            for observation in inner.turn:
                outer.observe(observation)
            changed.append(outer)
        return changed

    def owned_by_others(self, span_id: int) -> list[Agent]:
        return [agent for (owner, _), agent in self._agents.items() if owner != span_id]

    def _keys_of(self, owner: int) -> list[AgentKey]:
        return [key for key in self._agents if key[0] == owner]
