"""Show a run's steps to its signals, and keep the findings that come of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from spinwatch.engine.agents import Agent, Agents
from spinwatch.engine.findings import Change, Findings, Reading
from spinwatch.engine.place import Place
from spinwatch.engine.signal_context import SignalContext
from spinwatch.model.findings import Evidence, Finding, Severity
from spinwatch.model.steps import Step
from spinwatch.signals import PER_RUN
from spinwatch.signals.base import Observation


class RunSignals:
    """All the signals of one run: those of each agent, and those that watch the whole."""

    __slots__ = ("_agents", "_changes", "_latest", "_signals", "_touched", "findings")

    def __init__(self, lead: Agent | None, context: SignalContext | None = None) -> None:
        self.findings = Findings()
        # None once the run is over, to save their memory.
        self._agents: Agents | None = Agents(lead)
        self._latest: Agent | None = None
        self._signals = {name: make() for name, make in PER_RUN.items()}
        # Since the last review: the agents that observed something, and the findings that were resolved.
        self._touched: list[Agent] = []
        self._changes: list[Change] = []

    @property
    def agents(self) -> Agents:
        if self._agents is None:
            self._agents = Agents()
        return self._agents

    @property
    def latest_agent(self) -> Agent | None:
        """The agent that took the latest step. None once the run is over."""
        if self._agents is None:
            return None
        return self._latest or self._agents.lead

    def agent_of(self, step: Step, place: Place) -> Agent:
        self._latest = self.agents.get((place.owner, step.identity.branch), provisional=place.provisional)
        return self._latest

    def observe(self, agent: Agent, observation: Observation) -> Observation:
        if agent not in self._touched:
            self._touched.append(agent)
        return agent.observe(observation)

    def close_agent(self, span_id: int) -> int | None:
        """Forget the agent of a span that has ended, and return the digest of its history."""
        closed = self._agents.close(span_id) if self._agents else []
        if closed and self.findings:
            self._changes += self.findings.resolve("ended", [*closed])
        return closed[0].history_digest if len(closed) == 1 else None

    def unwrap(self, span_id: int, place: Place) -> None:
        if self._agents:
            self._touched += self._agents.unwrap(span_id, place.owner)

    def root_ended(self, service: str, task_type: str, whole_run: Observation) -> None:
        """Hear that the run has finished."""

    def keep_within(self, max_agents: int, seed: int) -> bool:
        """Returns whether an agent had to be let go."""
        if self._agents is None or len(self._agents) <= max_agents:
            return False
        self._changes += self.findings.resolve("evicted", [self._agents.evict(seed)])
        return True

    def review(self, whole_run: Observation, make: Callable[[str, Severity, Evidence], Finding]) -> list[Change]:
        """Judge the run as it now stands, and return what has changed since the last review."""
        evidence = {name: signal.observe(whole_run) for name, signal in self._signals.items()}
        anything_holds = bool(self.findings) or any(evidence.values())
        for agent in self._touched:
            anything_holds = anything_holds or any(agent.evidence.values())
        changes = self._changes
        if anything_holds:
            changes += self.findings.review(self._readings(evidence), make, whole_run.tokens)
        self._touched.clear()
        self._changes = []
        return changes

    def close(self, reason: str) -> list[Change]:
        self._agents = None
        self._latest = None
        return self.findings.resolve(reason)

    def reopen(self, lead: Agent) -> None:
        if self._agents is None:
            self._agents = Agents(lead.successor())

    def _readings(self, of_the_run: dict[str, Evidence | None]) -> Iterator[Reading]:
        for agent in self._touched:
            for name, evidence in agent.evidence.items():
                yield Reading(name, agent, evidence)
        for name, evidence in of_the_run.items():
            yield Reading(name, None, evidence)
