"""Show a run's steps to its signals, and keep the findings that come of it."""

from __future__ import annotations

from collections.abc import Callable
from itertools import takewhile

from msgspec.structs import replace

from spinwatch.engine.attribution import Attribution
from spinwatch.engine.publishing import Counters
from spinwatch.engine.run.agents import Agent, Agents
from spinwatch.engine.run.findings import Findings, Reading
from spinwatch.engine.run.resumed import Resumed
from spinwatch.engine.run.signal_context import SignalContext
from spinwatch.model.findings import Change, Evidence, Finding, Severity
from spinwatch.model.steps import Role, Step
from spinwatch.signals import PER_RUN
from spinwatch.signals.base import Observation


class RunSignals:
    """All the signals of one run: those of each agent, and those that watch the whole."""

    __slots__ = (
        "_agents",
        "_changes",
        "_context",
        "_counters",
        "_ended",
        "_evidence",
        "_latest",
        "_signals",
        "_span",
        "_touched",
        "failure",
        "findings",
        "resumed",
    )

    def __init__(self, lead: Agent | None, context: SignalContext, counters: Counters) -> None:
        self.findings = Findings()
        # Once the root has ended: a digest of the lead agent's path, if that ended in a failure.
        self.failure = 0
        self.resumed: Resumed | None = None
        self._context = context
        self._counters = counters
        # The trace and span of the latest step.
        self._span = 0, 0
        # The sub-agent that ended last, until the next step shows whether a sibling goes on from it.
        self._ended: Agent | None = None
        # None once the run is over, to save their memory.
        self._agents: Agents | None = Agents(lead)
        self._latest: Agent | None = None
        self._signals = {name: make() for name, make in PER_RUN.items()}
        # By signal of the whole run: why it holds now.
        self._evidence: dict[str, Evidence | None] = {}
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

    def agent_of(self, step: Step, attribution: Attribution, max_agents: int) -> Agent:
        key = attribution.owner, step.identity.branch
        agent = self.agents.find(key)
        if agent is None:
            # Its earlier steps may have gone to a span that had not arrived, and is now known to be a wrapper.
            for wrapper in takewhile(lambda ancestor: ancestor.span_id != attribution.owner, attribution.ancestors):
                self.unwrap(wrapper.span_id, attribution)
            agent = self.agents.find(key)
        if agent is None:
            agent = self._new_agent(step)
            # The lead is the first, so it has nobody to hand a turn to.
            agent.turn = [] if attribution.provisional and agent is not self.agents.lead else None
            self.agents.add(key, agent)
            if len(self.agents) > max_agents:
                self._changes += self.findings.resolve("evicted", [self.agents.evict(seed=step.span_id)])
                self._counters.evictions["agent"] += 1
        if self._ended is not None and step.identity.role is not Role.AGENT:
            self._changes += self.findings.resolve("ended", [self._ended])
            self._ended = None
        self._latest = agent
        self._span = step.trace_id, step.span_id
        return agent

    def observe(self, agent: Agent, observation: Observation) -> Observation:
        if agent not in self._touched:
            self._touched.append(agent)
        measured = agent.observe(observation, self._context.weights)
        if self._context.recorder is not None:
            self._context.recorder(*self._span, measured)
        if self.resumed is not None:
            self._changes += self.findings.resolve_inherited(self.resumed.disproved_by(measured))
        return measured

    def resume(self, resumed: Resumed) -> None:
        """Findings are taken over only the first time. After that they are this process's to judge."""
        if self.resumed is None:
            for episode in resumed.findings:
                self.findings.inherit(episode, on_probation=episode.last.signal not in self._signals)
        else:
            resumed.succeed(self.resumed)
        self.resumed = resumed

    def close_agent(self, span_id: int) -> int | None:
        """Forget the agent of a span that has ended, and return a digest of the path that it took."""
        if self._agents is None or not self._agents.has_owner(span_id):
            return None
        closed = self._agents.close(span_id)
        self._changes += self.findings.resolve("ended", [*filter(None, [self._ended]), *closed[:-1]])
        self._ended = closed[-1]
        return closed[0].repetition.path.with_answer if len(closed) == 1 else None

    def unwrap(self, span_id: int, attribution: Attribution) -> None:
        if self._agents is None or not self._agents.has_owner(span_id):
            return
        for inner, outer in self._agents.unwrap(span_id, attribution.owner):
            self.findings.hand_over(inner, outer)
            self._latest = outer
            inner.repetition.meter.withdraw()
            for observation in inner.turn or ():
                self.observe(outer, observation)

    def root_ended(self, service: str, task_type: str, whole_run: Observation) -> None:
        """The run as a whole may repeat the failed runs before it."""
        if self._agents is None:
            return
        lead = self._agents.lead
        self.failure = lead.repetition.path.failure
        rerun = self._context.reruns.add((service, task_type), lead.repetition.path, whole_run, self._context.weights)
        if rerun is not None:
            self.observe(lead, replace(whole_run, repeat=rerun))

    def add_missed_turns(self, times: int, whole_run: Observation) -> None:
        if self._agents is None:
            return
        lead = self._agents.lead
        if (repeat := lead.repetition.missed_turns(times, whole_run, self._context.weights)) is not None:
            self.observe(lead, replace(whole_run, repeat=repeat))

    def reconsider(self, whole_run: Observation) -> None:
        """Ask the signals again under new settings, and resolve the findings that those would not have raised."""
        for agent in self._agents or ():
            agent.reconsider(whole_run)
            if agent not in self._touched:
                self._touched.append(agent)
        self.observe_whole(whole_run)
        self._changes += self.findings.resolve_unfounded(self._readings())

    def observe_whole(self, whole_run: Observation) -> None:
        """Show the run's totals to the signals that watch the whole."""
        for name, signal in self._signals.items():
            if self.resumed is None:
                self._evidence[name] = signal.observe(whole_run)
            else:
                self._evidence[name] = self.resumed.in_own_count(signal.observe(self.resumed.with_all_spend(whole_run)))

    def review(self, make: Callable[[str, Severity, Evidence], Finding], tokens: int) -> list[Change]:
        """Judge the run as it now stands, and return what has changed since the last review."""
        anything_holds = self.findings.severity is not None or any(self._evidence.values())
        for agent in self._touched:
            anything_holds = anything_holds or any(agent.evidence.values())
        changes = self._changes
        if anything_holds:
            changes += self.findings.review(self._readings(), make, tokens)
        self._touched.clear()
        self._changes = []
        return changes if self.resumed is None else self.resumed.in_whole_count(changes)

    def is_judging(self, agent: Agent) -> bool:
        """Whether an agent's evidence still counts."""
        return agent is self._ended or agent in (self._agents or ())

    def readings_of_whole(self) -> list[Reading]:
        return [Reading(name, None, evidence) for name, evidence in self._evidence.items()]

    def close(self, reason: str) -> list[Change]:
        self._agents = None
        self._latest = None
        self._ended = None
        changes = self.findings.resolve(reason)
        return changes if self.resumed is None else self.resumed.in_whole_count(changes)

    def reopen(self, lead: Agent) -> None:
        if self._agents is None:
            self._agents = Agents(lead.successor())

    def _new_agent(self, first: Step) -> Agent:
        """An agent inherits from the sibling that ended before it began, or else from the agent that called it."""
        if not self.agents.lead.evidence:
            return self.agents.lead
        caller = self._latest if self._latest and self._latest.delegating else None
        before = self._ended or caller
        if before is None or before.last_end > first.start:
            return Agent()
        heir = before.heir()
        if before is self._ended:
            self.findings.hand_over(before, heir)
        return heir

    def _readings(self) -> list[Reading]:
        return [*(reading for agent in self._touched for reading in readings_of(agent)), *self.readings_of_whole()]


def readings_of(agent: Agent) -> list[Reading]:
    return [Reading(name, agent, evidence) for name, evidence in agent.evidence.items()]
