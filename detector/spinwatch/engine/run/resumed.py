"""What a run takes over from the parts of it that another process saw, or this one before a restart."""

from __future__ import annotations

from msgspec.structs import replace

from spinwatch.gate.parts import parts_of, shifted
from spinwatch.model.findings import Change, Episode, Evidence
from spinwatch.model.runs import RunRecord, Totals
from spinwatch.signals.base import Observation, Score

# Attempts in a row that must bring news, beside the first call of each tool, which is new only to this process.
_NEWS_FOR_PROGRESS = 3
_MIN_PROBATION_STEPS = 12


class Resumed:
    """The other parts' spend, and their findings that still held.

    The signals here count steps and tokens from this part's start, so an earlier finding began below zero. They do not
    know what the agent had seen, so that finding holds on probation, until they raise it again or show progress.
    """

    def __init__(self, stored: RunRecord, own: RunRecord) -> None:
        self.stored = stored
        others = [part for part in parts_of(stored) if part.first_span_id != own.first_span_id]
        earlier = [part for part in others if part.gate.freshness.first_start <= own.gate.freshness.first_start]
        self.has_others = bool(others)
        self._before = sum((part.totals for part in earlier), Totals())
        self._tokens = sum((part.totals for part in others), Totals()).tokens
        self._cost = sum(part.cost for part in others)
        self._news = 0
        self.findings: list[Episode] = []
        if earlier and not stored.finished:
            last = earlier[-1]
            for finding in last.unresolved:
                first = last.first_raised(finding)
                self.findings.append(Episode(shifted(first, last.totals, -1), shifted(finding, last.totals, -1)))

    def succeed(self, before: Resumed) -> None:
        """Take the place of an older view of the other parts. A probation that began with that goes on."""
        self.findings = before.findings
        self._news = before._news

    def with_all_spend(self, observation: Observation) -> Observation:
        tokens = self._tokens
        cost = observation.cost + self._cost
        return replace(
            observation, tokens=observation.tokens + tokens.total, cached=observation.cached + tokens.cached, cost=cost
        )

    def in_own_count(self, evidence: Evidence | None) -> Evidence | None:
        """Evidence from an observation `with_all_spend`."""
        return evidence and replace(evidence, since_tokens=evidence.since_tokens - self._tokens.total)

    def in_whole_count(self, changes: list[Change]) -> list[Change]:
        return [replace(change, finding=shifted(change.finding, self._before)) for change in changes]

    def disproved_by(self, measured: Observation) -> list[str]:
        """The signals whose earlier findings this step speaks against."""
        if measured.repeat is not None:
            self._news = 0 if measured.repeat.weight > 0 else self._news + 1
        passed = isinstance(measured.step, Score) and measured.step.passed
        improved = measured.trend is not None and measured.trend.improved
        disproved = []
        for episode in self.findings:
            evidence = episode.last.evidence
            took_steps = episode.first.step - evidence.since_step + 1
            is_overdue = measured.number > max(2 * took_steps, _MIN_PROBATION_STEPS)
            if episode.last.signal == "repetition":
                progressed = self._news >= _NEWS_FOR_PROGRESS + len(evidence.facts.get("tools", ()))
            else:
                progressed = bool(passed)
            if is_overdue or improved or progressed:
                disproved.append(episode.last.signal)
        return disproved
