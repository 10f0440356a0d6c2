"""The agents of a run. Each has signals of its own, so that sub-agents are judged apart."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from spinwatch.model.findings import Evidence
from spinwatch.model.steps import ModelCall
from spinwatch.signals import PER_AGENT
from spinwatch.signals.base import Observation, Score
from spinwatch.signals.repetition import Repetition, Weights
from spinwatch.signals.scores import ScoreMeter

# A wrapper span holds one turn. A span with more observations than this below it is an agent's.
_TURN_OBSERVATIONS = 8
CONVERSATION_PAUSE_SECONDS = 300

AgentKey = tuple[int, str | None]
"""The span that owns an agent's steps, and the branch below it."""


class Agent:
    """One agent of a run. It measures what signals share, and shows each of them the same frozen observation."""

    __slots__ = ("_scores", "_signals", "delegating", "evidence", "last_end", "repetition", "turn")

    def __init__(self, repetition: Repetition | None = None) -> None:
        self.repetition = repetition or Repetition()
        # By signal: why it holds now.
        self.evidence: dict[str, Evidence | None] = {}
        self.last_end = 0.0
        # Whether its latest step asked for a tool, which may be a sub-agent.
        self.delegating = False
        # While its span may yet turn out to be a mere wrapper: what it has observed, for the agent above it.
        self.turn: list[Observation] | None = None
        self._signals = {name: make() for name, make in PER_AGENT.items()} | {"repetition": self.repetition}
        self._scores = ScoreMeter()

    def observe(self, observation: Observation, weights: Weights) -> Observation:
        """Show the signals one observation, and return it with its measures."""
        measured = self._measure(observation, weights)
        for name, signal in self._signals.items():
            self.evidence[name] = signal.observe(measured)
        self.last_end = observation.end
        self.delegating = isinstance(observation.step, ModelCall) and observation.step.requests_tools
        if self.turn is not None:
            self.turn.append(observation)
            if len(self.turn) > _TURN_OBSERVATIONS:
                self.turn = None
        return measured

    def reconsider(self, whole_run: Observation) -> None:
        """Ask the signals again, with no new step."""
        for name in self.evidence:
            self.evidence[name] = self._signals[name].observe(whole_run)

    def knows_request(self, turn: int) -> bool:
        return self.repetition.knows_request(turn)

    def goes_on_at(self, start: float) -> bool:
        """Whether a run that starts then follows on from this agent's."""
        return 0 <= start - self.last_end <= CONVERSATION_PAUSE_SECONDS

    def successor(self) -> Agent:
        """The agent of the conversation's next run."""
        return Agent(self.repetition.heir(next_run=True))

    def heir(self) -> Agent:
        """A new agent that has seen what this one has, and is as far into any loop. Scores are not handed on."""
        return Agent(self.repetition.heir())

    def _measure(self, observation: Observation, weights: Weights) -> Observation:
        step = observation.step
        repetition = self.repetition
        if step is None:
            return observation
        if isinstance(step, Score):
            return replace(observation, trend=self._scores.measure(step, observation, repetition.latest_work))
        repeat = repetition.measure(step, observation, weights)
        return observation if repeat is None else replace(observation, repeat=repeat)


class Agents:
    """The agents of one run that have not ended, by the span that owns their steps."""

    __slots__ = ("_agents", "_branches", "lead")

    def __init__(self, lead: Agent | None = None) -> None:
        # The agent that takes the run's first step.
        self.lead = lead or Agent()
        self._agents: dict[AgentKey, Agent] = {}
        # By owner: the keys of its agents, so that a span which owns none costs no search when it ends.
        self._branches: dict[int, list[AgentKey]] = {}

    def __iter__(self) -> Iterator[Agent]:
        return iter(self._agents.values())

    def __len__(self) -> int:
        return len(self._agents)

    def find(self, key: AgentKey) -> Agent | None:
        return self._agents.get(key)

    def add(self, key: AgentKey, agent: Agent) -> None:
        if key not in self._agents:
            self._branches.setdefault(key[0], []).append(key)
        agent.repetition.join(self.lead.repetition)
        self._agents[key] = agent

    def has_owner(self, span_id: int) -> bool:
        return span_id in self._branches

    def evict(self, seed: int) -> Agent:
        """Forget one agent, but not the newest. Taking the oldest would lose every one of many that take turns."""
        keys = list(self._agents)[:-1]
        key = keys[hash((seed, len(keys))) % len(keys)]
        self._branches[key[0]].remove(key)
        if not self._branches[key[0]]:
            del self._branches[key[0]]
        return self._agents.pop(key)

    def close(self, owner: int) -> list[Agent]:
        """Forget the agents of a span that has ended."""
        return [self._agents.pop(key) for key in self._branches.pop(owner, ())]

    def unwrap(self, wrapper: int, owner: int) -> list[tuple[Agent, Agent]]:
        """Hand the agents of a span that was only a wrapper to the span above it.

        Returns those whose place there was taken, each with the agent that must now observe its turn.
        """
        merged = []
        for key in self._branches.pop(wrapper, ()):
            inner = self._agents.pop(key)
            outer_key = owner, key[1]
            outer = self._agents.get(outer_key)
            if outer is None or inner.turn is None:
                self.add(outer_key, inner)
            else:
                merged.append((inner, outer))
        return merged

    def owned_by_others(self, span_id: int) -> list[Agent]:
        return [agent for (owner, _), agent in self._agents.items() if owner != span_id]
