"""Turn the signals' evidence into findings: raised once, escalated once, then resolved."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.model.findings import Change, Episode, Evidence, Finding, Severity, highest, most_severe_first

# Of a run with more findings, the first and the last are kept.
_KEPT_AT_EACH_END = 50
# The source of a finding from another process, until a signal here bears it out.
_ON_PROBATION = object()


class Reading(Struct, frozen=True):
    """What one instance of a signal says now."""

    signal: str
    # The agent that the instance follows, or None if it follows the whole run.
    source: object
    evidence: Evidence | None


class _Active(Struct):
    """A finding that holds."""

    # As it was first raised, and as it was last announced.
    first: Finding
    announced: Finding
    # The signal's latest evidence, which goes on growing after the finding.
    evidence: Evidence
    source: object
    # The run's tokens when the evidence last held.
    tokens: int
    # If another process raised it: the evidence there, which says when it began.
    inherited: Evidence | None = None

    def follow(self, source: object, evidence: Evidence) -> None:
        self.source = source
        self.evidence = evidence
        if self.inherited is not None:
            uncounted = "" if source is None else ", not counting the steps that another process saw"
            self.evidence = replace(
                evidence,
                sentence=evidence.sentence + uncounted,
                prolonged=evidence.prolonged or self.inherited.prolonged,
                since_step=self.inherited.since_step,
                since_tokens=min(evidence.since_tokens, self.inherited.since_tokens),
            )

    @property
    def current(self) -> Finding:
        wasted = max(self.tokens - self.evidence.since_tokens, 0)
        return replace(self.announced, evidence=self.evidence, wasted_tokens=wasted)


class Findings:
    """One run's findings, at most one at a time for each signal, and the tokens that were spent under them."""

    __slots__ = (
        "_active",
        "_closed_stuck",
        "_wasted_from",
        "_wasted_to",
        "episodes",
        "raised",
        "severity",
        "wasted_tokens",
    )

    def __init__(self) -> None:
        self.raised: list[Finding] = []
        self.episodes: list[Episode] = []
        self.wasted_tokens = 0
        # The highest of those that hold now, or None if none does.
        self.severity: Severity | None = None
        self._active: dict[str, _Active] = {}
        self._closed_stuck = False
        # The latest stretch of the run's tokens that was counted as wasted.
        self._wasted_from = 0
        self._wasted_to = 0

    @property
    def current(self) -> tuple[Finding, ...]:
        return tuple(active.current for active in self._active.values())

    @property
    def ends_stuck(self) -> bool:
        """Whether the run is critical for more than its cost, or was so when it was closed."""
        critical = self.severity == "critical" and any(signal != "cost" for signal in self._active)
        return critical or self._closed_stuck

    def stalled_tokens(self, tokens: int) -> int:
        """The tokens since the last progress, by the finding that has held longest."""
        since = tokens
        for active in self._active.values():
            since = min(since, active.evidence.since_tokens)
        return tokens - since

    def review(
        self, readings: Iterable[Reading], make: Callable[[str, Severity, Evidence], Finding], tokens: int
    ) -> list[Change]:
        """Take in the latest readings. `make` builds a finding that names the run's current step."""
        begun: dict[str, tuple[object, Evidence]] = {}
        changes = []
        for reading in readings:
            active = self._active.get(reading.signal)
            evidence = reading.evidence
            if active is None:
                if evidence is not None:
                    begun[reading.signal] = reading.source, evidence
            elif evidence is None:
                if active.source is reading.source:
                    changes.append(self._close(reading.signal, "progress"))
            elif active.source in (reading.source, _ON_PROBATION) or evidence.prolonged > active.evidence.prolonged:
                active.follow(reading.source, evidence)
        signals_agree = len(self._active) + len(begun) > 1
        for signal, active in self._active.items():
            active.tokens = tokens
            if active.announced.severity == "warning" and (signals_agree or active.evidence.prolonged):
                active.announced = make(signal, "critical", active.evidence)
                changes.append(self._raise(active.announced))
        for signal, (source, evidence) in begun.items():
            finding = make(signal, "critical" if signals_agree or evidence.prolonged else "warning", evidence)
            self._active[signal] = _Active(finding, finding, evidence, source, tokens)
            changes.append(self._raise(finding))
        if stalled := self.stalled_tokens(tokens):
            self._count_waste(max(tokens - stalled, 0), tokens)
        return changes

    def resolve(self, reason: str, sources: list[object] | None = None) -> list[Change]:
        """Resolve the findings of these sources, or else all."""
        if sources is None:
            self._closed_stuck = self.ends_stuck
        signals = [name for name, active in self._active.items() if sources is None or active.source in sources]
        return [self._close(signal, reason) for signal in signals]

    def resolve_unfounded(self, readings: Iterable[Reading]) -> list[Change]:
        """After a reload, resolve what no longer holds as gravely. The next review raises what is now a warning."""
        changes = []
        for reading in readings:
            active = self._active.get(reading.signal)
            if active is None or active.source is not reading.source:
                continue
            if reading.evidence is None:
                changes.append(self._close(reading.signal, "reloaded"))
            else:
                active.follow(reading.source, reading.evidence)
        if len(self._active) == 1:
            ((signal, alone),) = self._active.items()
            if alone.announced.severity == "critical" and not alone.evidence.prolonged:
                changes.append(self._close(signal, "reloaded"))
        return changes

    def inherit(self, earlier: Episode, *, on_probation: bool) -> None:
        """Take over a finding that another process raised. One that was raised here meanwhile is the same finding."""
        last = earlier.last
        active = _Active(earlier.first, last, last.evidence, _ON_PROBATION if on_probation else None, 0, last.evidence)
        if (own := self._active.get(last.signal)) is not None:
            active.follow(own.source, own.evidence)
            active.announced = most_severe_first([last, own.announced])[0]
        self._active[last.signal] = active
        self.severity = highest(each.announced for each in self._active.values())

    def resolve_inherited(self, signals: Iterable[str]) -> list[Change]:
        """Resolve the findings of these signals that are still on probation."""
        on_probation = [name for name in signals if name in self._active and self._active[name].source is _ON_PROBATION]
        return [self._close(signal, "progress") for signal in on_probation]

    def hand_over(self, source: object, heir: object) -> None:
        """From now on `heir` says whether the findings of `source` hold."""
        for active in self._active.values():
            if active.source is source:
                active.source = heir

    def _raise(self, finding: Finding) -> Change:
        self.raised.append(finding)
        del self.raised[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
        self.severity = highest(each.announced for each in self._active.values())
        return Change(finding)

    def _close(self, signal: str, reason: str) -> Change:
        active = self._active.pop(signal)
        self.severity = highest(each.announced for each in self._active.values())
        self.episodes.append(Episode(active.first, active.current, reason))
        del self.episodes[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
        return Change(active.current, reason)

    def _count_waste(self, start: int, end: int) -> None:
        """Count the tokens between two points of the run, unless they were counted before."""
        if start > self._wasted_to:
            self._wasted_from = start
            self._wasted_to = start
        added = max(self._wasted_from - start, 0) + max(end - self._wasted_to, 0)
        self._wasted_from = min(start, self._wasted_from)
        self._wasted_to = max(end, self._wasted_to)
        self.wasted_tokens = max(min(self.wasted_tokens + added, end), self.wasted_tokens)
