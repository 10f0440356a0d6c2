"""The record of a run, which the engine makes, the store keeps and the pages show.

The store keeps these values as JSON, so a new field needs a default.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.model.actions import RunId
from spinwatch.model.findings import Episode, Finding, Severity, highest, leading
from spinwatch.model.gate import UNDECIDED, Decision, GateState, Verdict
from spinwatch.model.rulings import RUNGS, Intervention, Outcome, Rung
from spinwatch.model.steps import Usage
from spinwatch.model.timeline import Timeline, TranscriptStep

State = Literal["open", "finished", "cut_off"]
"""A run is cut off if it was given up, evicted or shut down before it was seen to finish."""
Redact = Callable[[str], str]
"""Makes a text fit to store or to show. Where it is None, the user did not opt in to content."""


class Tokens(Struct, frozen=True):
    """The tokens of a run so far. Cached tokens are part of the input, and estimated ones part of the total."""

    input: int = 0
    output: int = 0
    cached: int = 0
    estimated: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(
            input=self.input + other.input,
            output=self.output + other.output,
            cached=self.cached + other.cached,
            estimated=self.estimated + other.estimated,
        )


class Totals(Struct, frozen=True, omit_defaults=True):
    """What a run, or a part of one, adds up to."""

    steps: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    evaluations: int = 0
    tokens: Tokens = Tokens()
    # The tokens by model, from which dollars are worked out. "" stands for a model with no name.
    by_model: Mapping[str, Usage] = {}
    # Tokens that were spent under any finding.
    wasted_tokens: int = 0

    def __add__(self, other: Totals) -> Totals:
        by_model = dict(self.by_model)
        for model, usage in other.by_model.items():
            by_model[model] = by_model.get(model, Usage()) + usage
        return Totals(
            steps=self.steps + other.steps,
            model_calls=self.model_calls + other.model_calls,
            tool_calls=self.tool_calls + other.tool_calls,
            evaluations=self.evaluations + other.evaluations,
            tokens=self.tokens + other.tokens,
            by_model=by_model,
            wasted_tokens=self.wasted_tokens + other.wasted_tokens,
        )


class RunRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A run at one moment. Later steps do not change it."""

    trace_id: int
    # The root span if the run is one job of its trace; 0 if the trace is the run.
    job_id: int = 0
    # The root span, or 0 if that is unknown.
    root_id: int = 0
    # The latest span, or 0 if that is in another trace of a client loop.
    latest_span_id: int = 0
    # In a client loop, the trace of the latest call; otherwise 0.
    last_trace_id: int = 0
    service: str
    # The process that ran it: its `service.instance.id`, or else its host.
    instance: str | None = None
    task_type: str
    # Whether the task type is sure enough to hold the run to its median.
    task_type_certain: bool = True
    scope: str
    conversation: str | None = None

    start: float
    end: float
    # Whether more steps are expected.
    open: bool = False
    finished: bool = True
    # Whether it was seen whole, and ended neither in an error nor in a loop. Only such a run teaches the median.
    finished_cleanly: bool = False
    # Whether it may have taken steps before the first that was seen.
    missed_start: bool = False

    totals: Totals = Totals()
    # The first span that was seen of it. It tells apart the parts of a run that several processes saw.
    first_span_id: int = 0
    # Those parts, if there are several. The rest of the record is then their sum.
    parts: tuple[RunRecord, ...] = ()
    # Tokens with the cached ones weighted as configured, and the median of that which the run was last held to.
    cost: float = 0.0
    median: float | None = None
    # The number of steps that lacked what a signal needs, by blind spot.
    blind: Mapping[str, int] = {}

    # Every finding as it was raised, those that hold now, and those that were resolved.
    findings: tuple[Finding, ...] = ()
    active: tuple[Finding, ...] = ()
    episodes: tuple[Episode, ...] = ()
    # If its last attempt failed: a digest of its request, calls and outcomes, to compare later turns with.
    failure: int = 0
    timeline: Timeline = Timeline()
    # What guards did about it.
    interventions: tuple[Intervention, ...] = ()
    # The steps with their texts, for a scan's report and a guard's handoff. It is never stored.
    transcript: tuple[TranscriptStep, ...] = ()

    # Each evaluator's latest verdict, the gate's latest decision, and what it needs to decide again.
    verdicts: tuple[Verdict, ...] = ()
    decision: Decision = UNDECIDED
    gate: GateState = GateState()
    # How many entries it was given, and how many of them were withdrawn. One at most stands.
    entries: int = 0
    withdrawals: int = 0

    @property
    def id(self) -> RunId:
        return RunId(self.trace_id, self.job_id)

    @property
    def state(self) -> State:
        if self.open:
            return "open"
        return "finished" if self.finished else "cut_off"

    @property
    def tokens(self) -> Tokens:
        return self.totals.tokens

    @property
    def stalled_tokens(self) -> int:
        """The tokens since the last progress, by the finding that has held longest."""
        total = self.tokens.total
        return total - min([total, *(finding.evidence.since_tokens for finding in self.active)])

    @property
    def severity(self) -> Severity | None:
        """The highest severity among the findings that hold now."""
        return highest(self.active)

    @property
    def peak_severity(self) -> Severity | None:
        return highest(self.findings)

    @property
    def looping(self) -> bool:
        return self.open and bool(self.active)

    @property
    def headline(self) -> Finding | None:
        """The finding that says most, among those that hold if any do."""
        findings = self.active or [episode.last for episode in reversed(self.episodes)]
        return leading(findings) if findings else None

    @property
    def unresolved(self) -> tuple[Finding, ...]:
        """The findings that hold, or that held when the run was cut off."""
        cut_short = (each.last for each in self.episodes if each.reason in ("idle", "shutdown"))
        return () if self.finished else (*self.active, *cut_short)

    def first_raised(self, finding: Finding) -> Finding:
        """A finding that holds or held, as it was before any escalation."""
        since = finding.evidence.since_step
        return next((each for each in self.findings if each.signal == finding.signal and each.step >= since), finding)

    @property
    def has_entry(self) -> bool:
        return self.entries > self.withdrawals

    @property
    def unconfirmed(self) -> bool:
        """Whether it is suspect, and no independent evaluator has judged any of it."""
        return self._suspect and self.decision.reason in ("not_evaluated", "not_independent")

    @property
    def pending(self) -> bool:
        """Whether it is suspect, and no independent evaluator has judged its last work."""
        return self.unconfirmed or (self._suspect and self.decision.reason == "stale")

    @property
    def _suspect(self) -> bool:
        """Whether it was flagged, or judged itself to have failed."""
        return bool(self.findings) or any(not (each.passed or each.independent) for each in self.verdicts)

    def outcome_of(self, rung: Rung) -> Outcome | None:
        """What followed the last time that a finished run was nudged, or blocked. None if it never was.

        It went on if a higher rung followed, or if it repeated itself again and ended with the finding still in force.
        """
        rungs = [each.rung for each in self.interventions]
        if rung not in rungs:
            return None
        last, *later = self.interventions[len(rungs) - 1 - rungs[::-1].index(rung) :]
        if any(RUNGS.index(each.rung) > RUNGS.index(rung) for each in later):
            return "went_on"
        repeated = any(step.number > last.step and step.tool and step.repeat_weight for step in self.timeline.steps())
        failed = any(score.step > last.step and score.passed is False for score in self.timeline.scores())
        still_holds = any(finding.signal == last.signal for finding in self.active)
        return "went_on" if still_holds and (repeated or failed) else "recovered"

    def redacted(self, redact: Redact | None) -> RunRecord:
        """The record with its findings' content redacted, or without `redact` left out."""
        return replace(
            self,
            findings=tuple(finding.redacted(redact) for finding in self.findings),
            active=tuple(finding.redacted(redact) for finding in self.active),
            episodes=tuple(
                Episode(each.first.redacted(redact), each.last.redacted(redact), each.reason) for each in self.episodes
            ),
            parts=tuple(part.redacted(redact) for part in self.parts),
        )
