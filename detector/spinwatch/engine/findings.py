"""Turn the signals' evidence into findings: raised once, escalated once, then resolved."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.model.findings import Evidence, Finding, Severity

_KEPT = 100


class Active(Struct):
    # As it was first raised, and as it was last announced.
    first: Finding
    finding: Finding
    # The signal's latest evidence, which goes on growing after the finding.
    evidence: Evidence
    # Whose evidence it is: a lane, or None for the whole run.
    source: object
    # The run's tokens when the evidence last held.
    tokens: int

    @property
    def current(self) -> Finding:
        """The finding as it stands now."""
        wasted = max(self.tokens - self.evidence.since_tokens, 0)
        return replace(self.finding, evidence=self.evidence, wasted_tokens=wasted)


class Findings:
    __slots__ = ("active", "episodes", "raised")

    def __init__(self) -> None:
        self.active: dict[str, Active] = {}
        self.raised: list[Finding] = []
        # Each resolved finding as it was first raised, and as it last stood.
        self.episodes: list[tuple[Finding, Finding]] = []

    def review(
        self,
        reports: Iterator[tuple[str, object, Evidence | None]],
        make: Callable[[str, Severity, Evidence], Finding],
        tokens: int,
    ) -> tuple[list[Finding], list[Finding]]:
        """Take in the latest evidence by signal and source; return the findings raised and those resolved."""
        begun: dict[str, tuple[object, Evidence]] = {}
        resolved = []
        for signal, source, evidence in reports:
            active = self.active.get(signal)
            if active is None:
                if evidence is not None:
                    begun[signal] = source, evidence
            elif evidence is None:
                if active.source is source:
                    resolved.append(self._close(signal))
            elif active.source is source or (evidence.prolonged and not active.evidence.prolonged):
                active.source, active.evidence = source, evidence
        agree = len(self.active) + len(begun) > 1
        raised = []
        for signal, active in self.active.items():
            active.tokens = tokens
            if active.finding.severity == "warning" and (agree or active.evidence.prolonged):
                active.finding = make(signal, "critical", active.evidence)
                raised.append(active.finding)
        for signal, (source, evidence) in begun.items():
            raised.append(make(signal, "critical" if agree or evidence.prolonged else "warning", evidence))
            self.active[signal] = Active(raised[-1], raised[-1], evidence, source, tokens)
        self.raised += raised
        del self.raised[_KEPT // 2 : -_KEPT // 2]
        return raised, resolved

    def resolve(self, ended: Callable[[object], bool]) -> list[Finding]:
        """Resolve the findings whose source has ended."""
        signals = [signal for signal, active in self.active.items() if ended(active.source)]
        return [self._close(signal) for signal in signals]

    def _close(self, signal: str) -> Finding:
        active = self.active.pop(signal)
        self.episodes.append((active.first, active.current))
        del self.episodes[_KEPT // 2 : -_KEPT // 2]
        return active.current
